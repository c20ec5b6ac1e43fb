"""The real `coincide run`, over real sockets."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from benchmarks.live_rig import COINCIDE
from coincide.adapters.checkpoints import read_checkpoint
from coincide.cli import main
from tests.daemon.plant import Plant
from tests.daemon.processes import is_running

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit or systemd's socket")


def checkpoints(plant):
    return {path.name: path.read_bytes() for path in sorted(plant.state_dir.glob("checkpoint-*"))}


def refusal(plant, *options):
    done = subprocess.run([*COINCIDE, "run", plant.config, *options], capture_output=True, text=True, timeout=180)
    assert done.returncode == 2, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.slow
def test_status_is_one_object_over_http_zeromq_and_ctl(daemon):
    over_http, over_ctl = json.loads(daemon.get("/status")[1]), json.loads(daemon.ctl("status", "--json").stdout)
    published = daemon.wait_for(lambda: daemon.messages("status"))[-1]
    assert over_http.keys() == over_ctl.keys() == published.keys() - {"v"}
    assert over_http["run"] == published["run"] == daemon.fresh_rows()["run"]
    assert daemon.get("/readyz")[0] == daemon.get("/")[0] == 200


@pytest.mark.slow
def test_new_models_are_swapped_in_without_a_gap(daemon):
    first = daemon.fresh_rows()["model"]
    daemon.feed_until(lambda: daemon.messages("embedding")[-1]["model"] >= first + 2)
    messages = daemon.messages("embedding")
    assert (np.diff([message["seq"] for message in messages]) == 1).all()
    assert (np.diff([message["model"] for message in messages]) >= 0).all()
    assert np.diff(np.concatenate([message["t_ns"] for message in messages])).max() < 2e9 / 80


@pytest.mark.slow
def test_serving_goes_on_while_a_killed_learner_is_replaced(daemon):
    learner = daemon.wait_for(lambda: daemon.status()["service"]["learner"]["pid"])
    psutil.Process(learner).kill()
    before = daemon.fresh_rows()
    daemon.feed_until(lambda: daemon.status()["model"] >= before["model"] + 2)
    assert any(daemon.status()["service"]["learner"]["restarts"].values())
    assert daemon.fresh_rows()["space"] == before["space"]


@pytest.mark.slow
@linux_only
def test_a_full_disk_stops_saving_and_not_serving(daemon):
    process = psutil.Process(daemon.process.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (20_000, psutil.RLIM_INFINITY))
    try:
        refused = daemon.ctl("checkpoint")
        assert refused.exit_code == 2
        assert "No checkpoint could be saved" in refused.stderr
        assert daemon.fresh_rows()
        assert "coincide_checkpoint_failing 1.0" in daemon.get("/metrics")[1]
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, limits)
    assert read_checkpoint(daemon.state_dir / daemon.ctl("checkpoint").stdout.split()[-1])
    assert "coincide_checkpoint_failing 0.0" in daemon.get("/metrics")[1]


@pytest.mark.slow
def test_freezing_ends_the_learner_and_resuming_brings_one_back(daemon):
    learner = daemon.wait_for(lambda: daemon.status()["service"]["learner"]["pid"])
    assert daemon.ctl("freeze").exit_code == 0
    daemon.wait_for(lambda: not is_running(learner))
    frozen = daemon.status()["model"]
    daemon.feed(5)
    assert daemon.fresh_rows()["model"] == frozen
    assert "frozen" in daemon.ctl("status").stdout
    assert daemon.ctl("resume").exit_code == 0
    daemon.feed_until(lambda: daemon.status()["model"] > frozen)


@pytest.mark.slow
def test_reset_begins_a_new_space_and_the_version_only_rises(daemon):
    daemon.feed_until(lambda: daemon.status()["model"] >= 3)
    before = daemon.fresh_rows()
    assert daemon.ctl("rollback").exit_code == 0
    rolled_back = daemon.fresh_rows()
    assert daemon.ctl("reset").exit_code == 0
    afresh = daemon.fresh_rows()
    assert before["model"] < rolled_back["model"] < afresh["model"]
    assert afresh["space"] not in (before["space"], rolled_back["space"])


@pytest.mark.slow
def test_marks_reach_the_rows_and_can_be_taken_back(daemon):
    daemon.feed(3)
    one, other = (str(daemon.fresh_rows()["t_ns"][0]) for _ in range(2))
    for order in (["name", "[red]cavitation"], ["alike", one, other], ["unlike", "now-0.2s"]):
        assert daemon.ctl(*order).exit_code == 0
    contradiction = daemon.ctl("unlike", one, other)
    assert contradiction.exit_code == 2
    assert list(daemon.fresh_rows()["similarity"]) == ["[red]cavitation"]
    assert "[red]cavitation" in daemon.ctl("status").stdout
    assert daemon.ctl("unmark").exit_code == 2
    assert daemon.ctl("unmark", "--all").exit_code == 0
    assert "similarity" not in daemon.fresh_rows()


@pytest.mark.slow
def test_a_second_daemon_is_turned_away_and_the_first_is_none_the_worse(daemon):
    assert "Another daemon is using state_dir" in refusal(daemon)
    assert daemon.status()["run"] == daemon.fresh_rows()["run"]


@pytest.mark.parametrize(
    ("config", "complaint"),
    [('[sensors.a]\nconnect = "ipc://a"', "two or more sensors"), ('[http]\nlisten = "9464"', "HOST:PORT")],
)
def test_a_config_that_cannot_run_is_explained(tmp_path, config, complaint):
    (tmp_path / "rig.toml").write_text(config)
    result = CliRunner().invoke(main, ["run", str(tmp_path / "rig.toml")])
    assert result.exit_code == 2
    assert complaint in result.stderr


@pytest.mark.slow
@linux_only
@pytest.mark.long
def test_a_life_of_stops_crashes_and_damage():
    with Plant('log.format = "json"') as plant, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(plant.folder / "notify"))
        systemd.settimeout(60)
        plant.start(env=os.environ | {"NOTIFY_SOCKET": systemd.getsockname()})
        assert [systemd.recv(100), systemd.recv(100)] == [b"READY=1", b"WATCHDOG=1"]
        assert (plant.get("/healthz")[0], plant.get("/readyz")[0]) == (200, 503)
        first = plant.fresh_rows()
        plant.wait_for(lambda: checkpoints(plant))
        before, status = checkpoints(plant), plant.status()
        assert plant.stop() == 0
        assert not is_running(status["service"]["learner"]["pid"])
        assert max(checkpoints(plant)) > max(before)

        saved = checkpoints(plant)
        assert "dims" in refusal(plant, "--set", "learning.dims=5")
        assert checkpoints(plant) == saved

        (plant.state_dir / max(saved)).write_bytes(saved[max(saved)][:-1])
        for _ in range(2):
            plant.start("--set", "checkpoint.every_s=0.01")
            assert plant.get("/readyz")[0] == 200
            resumed = plant.fresh_rows()
            assert (resumed["space"], resumed["run"] != first["run"]) == (first["space"], True)
            plant.kill()
        entries = [json.loads(line) for line in plant.log.splitlines()]
        assert sum("is damaged. Falling back" in entry["message"] for entry in entries) == 1


@pytest.mark.slow
def test_a_model_is_served_frozen_from_the_first_sample_and_a_stop_saves_it(daemon):
    with Plant() as plant:
        model = plant.folder / "model.safetensors"
        model.write_bytes((daemon.state_dir / daemon.ctl("checkpoint").stdout.split()[-1]).read_bytes())
        plant.start("--model", model, "--frozen")
        plant.feed(5)
        plant.wait_for(lambda: plant.messages("embedding"))
        assert plant.messages("embedding")[0]["t_ns"][0] < 1e9
        assert plant.fresh_rows()["space"] == daemon.status()["space"]
        assert plant.status()["service"]["learner"]["pid"] is None
        before = plant.wait_for(lambda: checkpoints(plant))
        assert plant.ctl("stop").exit_code == 0
        assert plant.process.wait(60) == 0
        assert max(checkpoints(plant)) > max(before)
