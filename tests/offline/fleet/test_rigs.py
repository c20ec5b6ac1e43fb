import os
from dataclasses import replace

import pytest

from coincide.errors import UserError
from coincide.offline.fleet.driver import run_fleet
from coincide.offline.fleet.orders import Plan, fingerprint_of_plan, fingerprint_of_rig
from coincide.offline.fleet.rigs import rigs_in
from coincide.offline.options import ReadingOptions, ReplayOptions

PLAN = Plan("1.0", ReadingOptions(), ReplayOptions())


def test_each_recording_is_a_rig_with_a_name_of_its_own(tmp_path):
    for name in ("t10.csv", "t2.csv.gz", "fan.csv", "Fan.npz", ".hidden.csv", "README.txt", "marks.csv", "plan.pdf"):
        (tmp_path / name).touch()
    for name in ("site 1.2", "results"):
        (tmp_path / name).mkdir()
    rigs = rigs_in(tmp_path, [tmp_path / "results", tmp_path / "marks.csv"])
    assert list(rigs.paths) == ["Fan.npz", "fan.csv", "site 1.2", "t2", "t10"]
    assert rigs.left_out == ["README.txt", "plan.pdf"]


@pytest.mark.parametrize(("name", "words"), [(".", "holds 0 recordings"), ("missing", "cannot be read")])
def test_a_folder_without_rigs_is_a_mistake(tmp_path, name, words):
    with pytest.raises(UserError, match=words):
        rigs_in(tmp_path / name, [])


def test_results_never_go_among_the_recordings(tmp_path):
    with pytest.raises(UserError, match="among the recordings"):
        run_fleet(tmp_path / "rigs", tmp_path, PLAN, open_executor=None)


def test_a_plan_changes_with_its_options_its_release_and_the_text_of_its_config(tmp_path):
    config = tmp_path / "rig.toml"
    config.write_text("[align]")
    configured = replace(PLAN, reading=ReadingOptions(config))
    plans = [PLAN, configured, replace(PLAN, release="1.1"), replace(PLAN, options=ReplayOptions(seed=1))]
    known = list(map(fingerprint_of_plan, plans))
    assert len(set(known)) == len(plans)
    os.utime(config, (0, 0))
    assert fingerprint_of_plan(configured) == known[1]
    config.write_text("[alarm]")
    assert fingerprint_of_plan(configured) not in known


@pytest.mark.parametrize(("recording", "file"), [("rig", "rig/camera/1.png"), ("rig.hea", "rig.dat")])
def test_a_rig_changes_with_any_of_its_files(tmp_path, recording, file):
    (tmp_path / "rig/camera").mkdir(parents=True)
    (tmp_path / file).write_text("a")
    before = fingerprint_of_rig(tmp_path / recording, "")
    (tmp_path / file).write_text("ab")
    assert fingerprint_of_rig(tmp_path / recording, "") != before
