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


def reported(tmp_path, *arguments, has_rows=True):
    out = tmp_path / "out.html"
    cheap = ["--set=learning.steps_per_s=1", "--set=sensors.*.tower=linear"]
    done = CliRunner().invoke(main, ["replay", *map(str, arguments), f"--report={out}", *cheap])
    assert done.exit_code == (0 if has_rows else 1), done.output
    return json.loads(re.search(r'id="data">(.*?)</script>', out.read_text(encoding="utf-8"))[1])


def as_csv(path, block, header, shift_s=0):
    table = np.column_stack([block.t_ns / NS_PER_S + shift_s, block.data])
    np.savetxt(path, table, delimiter=",", header=f"time_s,{header}", comments="", encoding="utf-8")
    return path


@pytest.mark.slow
def test_on_a_linear_rig_cca_does_as_well_and_the_control_is_at_chance(findings):
    test, control = findings["test"], findings["control"]
    assert min(test["ours"]["auc"], test["linear"]["auc"]) > 0.9
    assert control["auc"] == pytest.approx(0.5, abs=0.12)
    assert not control["fails"]
    centres, true, lagged = (test["ours"][key] for key in ("centres", "true", "lagged"))
    assert np.dot(centres, true) < 0.4 * np.dot(centres, lagged)


@pytest.mark.slow
def test_loud_channels_that_one_sensor_has_alone_carry_nothing(findings):
    _, b = findings["test"]["attribution"]
    assert sum(b["shares"][:6]) > 0.97


@pytest.mark.slow
def test_the_alarm_and_the_lag_scan_lie_where_they_should(findings):
    whole, [scan] = findings["whole"], findings["lag_scans"]
    alarmed_s = findings["origin_s"] + np.array(whole["t_s"])[np.nonzero(whole["alarm"])]
    assert 60 < alarmed_s.min() < 68 < alarmed_s.max() < 85
    assert scan["offsets_s"][np.argmax(scan["scores"])] == pytest.approx(0, abs=0.05)
    furthest = max(findings["tags"], key=lambda tag: np.nan_to_num(abs(tag["off"])))
    assert 60 < findings["origin_s"] + furthest["t_s"] < 71


@pytest.mark.slow
def test_only_the_shared_figure_lights_up():
    rig = spinning_figures(0, 80, rate_hz=15)
    small = {name: {"image_px": 27, "filters": 8} for name in rig.streams}
    config = rig.config(learning={"steps_per_s": 4, "batch_size": 32}, sensors=small)
    cam1, cam2 = (np.array(each["shares"]) for each in findings_of(config, rig.streams)["test"]["attribution"])
    assert cam1[:, 13:].sum() > 0.9
    assert cam2[:, :14].sum() > 0.9


@pytest.mark.slow
def test_the_test_set_is_bounded_and_lies_in_the_last_segment(monkeypatch):
    monkeypatch.setattr(test_set, "MAX_ROWS", 100)
    rig = vector_rig(2, 90, linear=True, rates_hz=(25, 25), channels=(8, 6))
    looped = {name: Block(block.t_ns % (50 * NS_PER_S), block.data) for name, block in rig.streams.items()}
    results = findings_of(rig.config(**CHEAP), looped)["test"]
    assert 90 < len(results["map"][0]) <= 101
    assert 9 < results["span_s"] < 20
    assert results["ours"]["auc"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stamps", "reason"),
    [
        (lambda t_ns, _: t_ns % (24 * NS_PER_S), "after the last segment began"),
        (lambda t_ns, name: t_ns[t_ns < (16 if name == "b" else 99) * NS_PER_S], "hardly a tuple has two sensors"),
    ],
)
def test_a_test_that_cannot_be_made_gives_its_true_reason(stamps, reason):
    rig = vector_rig(2, 26, linear=True, rates_hz=(25, 25), channels=(3, 3))
    t_ns = {name: stamps(block.t_ns, name) for name, block in rig.streams.items()}
    streams = {name: Block(t_ns[name], block.data[: len(t_ns[name])]) for name, block in rig.streams.items()}
    assert reason in findings_of(rig.config(**CHEAP), streams)["test"]["why_not"]


def test_a_recording_too_short_for_a_model_still_gets_its_report(tmp_path):
    findings = reported(tmp_path, vector_rig(0, 3).save(tmp_path / "rig.npz"), "--inject=b=freeze@1-2", has_rows=False)
    assert (findings["files"], findings["injected"]) == (["rig.npz"], ["b=freeze@1-2"])
    assert findings["status"]["sensors"]["a"]["received"] > 100
    assert (findings["rows"], findings["clocks"]) == (None, [])
    assert "No model was trained" in findings["test"]["why_not"]


@pytest.mark.slow
def test_files_whose_clocks_are_apart_give_their_offset_and_keep_their_names(tmp_path):
    t_ns, rng = np.arange(600) * NS_PER_S // 20, np.random.default_rng(0)
    signal = np.convolve(rng.standard_normal(604), np.ones(5), "valid")[:, None]
    pump = as_csv(tmp_path / "pump.csv", Block(t_ns, signal * [1, -2]), "Débit <b> [m³/h],Druck [bar]")
    motor = as_csv(tmp_path / "motor.csv", Block(t_ns[40:], signal[40:]), "Current", shift_s=3600)
    findings = reported(tmp_path, pump, motor, has_rows=False)
    [clock] = findings["clocks"]
    offset_s = pytest.approx(-3600, abs=0.05)
    assert clock == {"sensor": "motor", "reference": "pump", "offset_s": offset_s, "is_measured": True}
    assert findings["recordings"] == ["pump.csv", "motor.csv"]
    assert findings["status"]["sensors"]["pump"]["channels"] == ["Débit <b> [m³/h]", "Druck [bar]"]


@pytest.mark.slow
def test_a_negative_control_is_not_shifted_back_into_step_and_ranks_nothing(tmp_path):
    rig = vector_rig(0, 40, linear=True, rates_hz=(25, 25), channels=(4,)).save(tmp_path / "rig.npz")
    findings = reported(tmp_path, rig, "--negative-control")
    assert findings["is_control"]
    assert (findings["control"], findings["clocks"], findings["test"]["attribution"]) == (None, [], [])
