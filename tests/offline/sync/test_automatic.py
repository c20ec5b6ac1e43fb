import json

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import sync_cases as cases
from coincide.cli import main

(T, X), (U, Y) = cases.waveform(np.random.default_rng(0))


def aligned(folder, a, b, *settings):
    stamps = {f"{name}.t_ns": np.rint(t * 1e9).astype(np.int64) for name, (t, _) in zip("ab", (a, b), strict=True)}
    np.savez(folder / "rig.npz", **stamps, **{"a.data": a[1], "b.data": b[1]})
    line = ["align", folder / "rig.npz", "--out", folder / "out.npz", "--summary", folder / "out.json"]
    line += [f"--set={setting}" for setting in ("sensors.b.offset_s=auto", *settings)]
    assert CliRunner().invoke(main, list(map(str, line)), catch_exceptions=False).exit_code == 0
    with np.load(folder / "out.npz") as out:
        return out["t_ns.b"] / 1e9, json.loads((folder / "out.json").read_text())


@pytest.mark.parametrize("ahead_s", [90, -8, 8, 3 * 86_400, np.where(U < 30, 0.62, 1.12)])
def test_a_recordings_offset_is_applied_from_its_first_sample(tmp_path, ahead_s):
    t, summary = aligned(tmp_path, (T, X), (U + ahead_s, Y), "align.max_offset_s=10")
    b = summary["sensors"]["b"]

    assert b["offset_s"] == pytest.approx(-np.max(ahead_s), abs=0.001)
    assert b["offset_source"] == "measured"
    assert not any(b["dropped"].values())
    assert len(t) > 0.99 * len(U)
    assert np.abs(t[:, None][::50] - U).min(axis=1).max() < 0.002
    assert [event["kind"] for event in summary["events"]] == ["offset"]


@pytest.mark.parametrize("drift_ppm", [0, 300])
def test_a_drift_is_reported_only_beyond_chance(tmp_path, drift_ppm):
    _, summary = aligned(tmp_path, (T, X), (8 + U * (1 + drift_ppm / 1e6), Y))

    assert summary["sensors"]["b"]["drift_ppm"] == pytest.approx(drift_ppm, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("ahead_s", [3.5, 3 * 86_400])
def test_a_search_that_fails_says_so(tmp_path, ahead_s):
    first, (t, x) = cases.pulses(np.random.default_rng(0), 40)
    _, summary = aligned(tmp_path, first, (t + ahead_s, x))

    assert summary["sensors"]["b"]["offset_estimate_s"] is None
    [message] = [found["message"] for found in summary["diagnosis"] if found["cause"] == "offset-unknown"]
    assert "several offsets" in message


def test_a_recording_that_starts_again_is_left_to_the_live_search(tmp_path):
    _, summary = aligned(tmp_path, (T % 30, X), (U % 30 + 0.4, Y))

    assert summary["sensors"]["b"]["offset_s"] == pytest.approx(-0.4, abs=0.002)
