import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

from coincide.adapters.recordings import Recording
from coincide.cli import main
from coincide.fusion.values import NS_PER_S, Block
from coincide.offline.replay import replay
from coincide.offline.report import Report, test_set
from coincide.simulation import spinning_figures, vector_rig
from tests.daemon.page.conftest import CHEAP


def findings_of(config, streams):
    recording = Recording.of(config, streams)
    report = Report(recording, is_control=True)
    return report.findings(replay(recording, onlooker=report.observe))


def reported(tmp_path, rig, *options):
    out = tmp_path / "out.html"
    cheap = ["--set=learning.steps_per_s=1", "--set=sensors.*.tower=linear"]
    done = CliRunner().invoke(
        main, ["replay", str(rig.save(tmp_path / "rig.npz")), f"--report={out}", *cheap, *options]
    )
    assert done.exit_code == 0, done.output
    return json.loads(re.search(r'id="data">(.*?)</script>', out.read_text(encoding="utf-8"))[1])


def test_on_a_linear_rig_cca_does_as_well_and_the_control_is_at_chance(run):
    results = run.findings["exam"]
    assert min(results["ours"]["auc"], results["linear"]["auc"]) > 0.9
    assert results["control"]["auc"] == pytest.approx(0.5, abs=0.12)
    assert results["control"]["verdict"] != "shared"
    centres, true, lagged = (results["ours"][key] for key in ("centres", "true", "lagged"))
    assert np.dot(centres, true) < 0.4 * np.dot(centres, lagged)


def test_loud_channels_that_one_sensor_has_alone_carry_nothing(run):
    _, b = run.findings["exam"]["carriers"]
    assert sum(b["shares"][:6]) > 0.97


def test_the_alarm_and_the_lag_scan_lie_where_they_should(run):
    whole, [scan] = run.findings["whole"], run.findings["lag_scans"]
    alarmed_s = run.findings["origin_s"] + np.array(whole["t_s"])[np.nonzero(whole["alarm"])]
    assert 60 < alarmed_s.min() < 68 < alarmed_s.max() < 85
    assert scan["offsets_s"][np.argmax(scan["scores"])] == pytest.approx(0, abs=0.05)


def test_only_the_shared_figure_lights_up():
    rig = spinning_figures(0, 80, rate_hz=15)
    small = {name: {"image_px": 27, "filters": 8} for name in rig.streams}
    config = rig.config(learning={"steps_per_s": 4, "batch_size": 32}, sensors=small)
    cam1, cam2 = (np.array(each["shares"]) for each in findings_of(config, rig.streams)["exam"]["carriers"])
    assert cam1[:, 13:].sum() > 0.9
    assert cam2[:, :14].sum() > 0.9


def test_the_exam_is_bounded_and_lies_in_the_last_segment(monkeypatch):
    monkeypatch.setattr(test_set, "MOST_ROWS", 100)
    rig = vector_rig(2, 90, linear=True, rates_hz=(25, 25), channels=(8, 6))
    looped = {name: Block(block.t_ns % (50 * NS_PER_S), block.data) for name, block in rig.streams.items()}
    results = findings_of(rig.config(**CHEAP), looped)["exam"]
    assert 90 < len(results["map"][0]) <= 101
    assert 9 < results["span_s"] < 20
    assert results["ours"]["auc"] > 0.9


def test_a_recording_too_short_for_a_model_still_gets_its_report(tmp_path):
    findings = reported(tmp_path, vector_rig(0, 3))
    assert findings["files"] == ["rig.npz"]
    assert findings["status"]["sensors"]["a"]["received"] > 100
    assert findings["exam"] is findings["rows"] is None


def test_a_negative_control_is_not_shifted_back_into_step(tmp_path):
    findings = reported(tmp_path, vector_rig(0, 50, linear=True, channels=(4,)), "--negative-control", "--window=0.2")
    assert findings["is_control"]
    assert findings["exam"]["control"] is None
