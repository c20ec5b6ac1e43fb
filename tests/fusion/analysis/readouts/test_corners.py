"""A lab column that a historian has interpolated, and the true values that must not be taken for one."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from coincide.adapters.state_files import Format
from coincide.fusion.analysis.readouts.corners import Corners
from coincide.fusion.stored.readouts import CornersState, ReadOutsState
from coincide.fusion.values import NS_PER_S
from tests.fusion.analysis.readouts.feed import LAB, Feed
from tests.fusion.analysis.readouts.test_references import covered, error

ANALYSES = np.arange(0, 700, 12)
LINE = np.interp(np.arange(700), ANALYSES, LAB[ANALYSES]).round(3)
_TIME = np.arange(1000)
_NOISE = np.random.default_rng(0).normal(size=1000)


def interpolated(stop):
    feed = Feed(lab="reference")
    feed.give("lab", np.arange(stop), LINE[:stop])
    return feed


def listed(feed):
    return [entry.t_ns // NS_PER_S for entry in feed.read_out.entries("lab")]


def used(values, rows=None):
    """For each value, the rows that are used when it comes. Until the corners are found, that is its own."""
    corners = Corners(CornersState())
    result = {}
    for row, value in zip(range(len(values)) if rows is None else rows, values.tolist(), strict=True):
        passes = not corners.is_found
        due = [point.t_ns // NS_PER_S for point in corners.add(row * NS_PER_S, [value], is_used=passes)]
        result[row] = [row] if passes and not corners.is_found else due
    return result


@pytest.mark.slow
def test_only_the_corners_count_so_the_stated_error_and_the_interval_are_true():
    feed = interpolated(700)
    feed.play(0, 400)
    columns = feed.play(400, 700)
    status = feed.status("lab")
    assert listed(feed) == ANALYSES.tolist()
    assert status.interpolated == 700 - len(ANALYSES)
    assert status.quality == "useful"
    assert error(columns, slice(400, 700)) < 0.8
    assert status.error == pytest.approx(error(columns, slice(400, 700)), rel=0.6)
    assert covered(columns, slice(400, 700)) > 0.8


@pytest.mark.slow
def test_the_rows_are_the_same_if_the_values_come_singly_across_restarts(tmp_path):
    files = Format("test", ReadOutsState, "")
    whole = interpolated(90)
    expected = whole.play(0, 90)["readout.lab"]
    feed = Feed(lab="reference")
    estimates = []
    for row in range(90):
        feed.give("lab", [row], LINE[row : row + 1])
        if row in (30, 49, 61):
            schema, history, state = feed.saved()
            files.write(tmp_path / "saved", state)
            feed = Feed(saved=(schema, history, files.read(tmp_path / "saved")), lab="reference")
        estimates += feed.play(row, row + 1)["readout.lab"].tolist()
    assert estimates == pytest.approx(expected, abs=1e-3, nan_ok=True)
    assert listed(feed) == listed(whole) == list(range(0, 90, 12))


@pytest.mark.slow
def test_typed_values_stay_and_the_record_of_changes_gives_the_same_values_back():
    feed = interpolated(90)
    feed.play(0, 20)
    feed.read_out.enter("lab", str(LAB[7]), 7 * NS_PER_S)
    feed.play(20, 90)
    feed.read_out.enter("lab", str(LINE[80]), 80 * NS_PER_S)
    assert listed(feed) == sorted([7, 80, *range(0, 90, 12)])
    restored = Feed(lab="reference")
    restored.play(0, 90)
    restored.read_out.restore(feed.read_out.take_changes())
    assert restored.read_out.entries("lab") == feed.read_out.entries("lab")


@pytest.mark.slow
@pytest.mark.parametrize(("rows_apart", "decimals"), [(4, 3), (12, 2), (12, 12), (300, 4)])
def test_an_analysis_between_two_rows_counts_once(rows_apart, decimals):
    times = rows_apart * np.arange(24) + np.random.default_rng(0).uniform(0.1, 0.9, 24)
    values = np.interp(np.arange(23 * rows_apart), times, 50 + 5 * _NOISE[:24]).round(decimals)
    late = [row for rows in used(values).values() for row in rows if row > 11.5 * rows_apart]
    assert late == pytest.approx(times[12:23], abs=2)


@pytest.mark.slow
def test_corners_are_found_although_the_line_moves_by_less_than_its_rounding_in_a_row():
    times = 720 * np.arange(12)
    values = np.interp(np.arange(times[-1]), times, 50 + _NOISE[:12]).round(2)
    late = [row for rows in used(values).values() for row in rows if 5.5 < row / 720 < 9.5]
    assert late == pytest.approx(times[6:10], abs=40)


@pytest.mark.parametrize("step", [0.1, 0.25, 5])
@pytest.mark.parametrize("rows_apart", [12, 48])
def test_corners_are_found_although_analyses_differ_by_only_five_steps_of_the_rounding(rows_apart, step):
    times = rows_apart * np.arange(41)
    values = step * np.interp(np.arange(times[-1]), times, (300 + 5 * _NOISE[:41]).round()).round()
    late = np.array([row for rows in used(values).values() for row in rows if row > 19.5 * rows_apart]) / rows_apart
    assert 12 <= len(late) <= 20
    assert np.median(np.abs(late - late.round())) < 0.1


@pytest.mark.slow
def test_a_coarsely_rounded_interpolation_leaves_no_made_up_values_and_does_not_understate_the_error():
    feed = Feed(lab="reference")
    feed.give("lab", np.arange(700), 2 * np.interp(np.arange(700), ANALYSES, (LAB[ANALYSES] / 2).round()).round())
    feed.play(0, 400)
    columns = feed.play(400, 700)
    assert len(ANALYSES) / 2 < len(listed(feed)) <= len(ANALYSES)
    assert feed.status("lab").error > error(columns, slice(400, 700))


@pytest.mark.slow
def test_an_interpolation_that_is_too_coarse_to_be_found_has_a_true_error_and_interval_all_the_same():
    step = 3
    analyses = np.arange(0, 400, 4)
    feed = Feed(lab="reference")
    lab = LAB + 5 * np.resize(_NOISE, len(LAB))
    feed.give("lab", np.arange(400), step * np.interp(np.arange(400), analyses, (lab[analyses] / step).round()).round())
    feed.play(0, 200)
    columns = feed.play(200, 400)
    assert feed.status("lab").interpolated == 0
    assert feed.status("lab").error == pytest.approx(np.abs(columns["readout.lab"] - lab[200:400]).mean(), rel=0.3)
    assert np.mean((columns["low.lab"] <= lab[200:400]) & (lab[200:400] <= columns["high.lab"])) > 0.75


def test_values_that_were_stored_without_their_runs_are_still_used():
    feed = Feed(lab="reference")
    feed.give("lab", ANALYSES[:4], LAB[ANALYSES[:4]])
    feed.play(0, 20)
    saved = feed.saved()
    (target,) = saved[2].references.targets.values()
    del target.values.entered["run_start_ns"], target.values.waiting["run_start_ns"]
    feed = Feed(saved=saved, lab="reference")
    feed.play(20, 60)
    assert listed(feed) == ANALYSES[:4].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [
        pytest.param(_NOISE.round(2), id="noise"),
        pytest.param((7 + 0.1 * _NOISE.cumsum()).round(1), id="coarse"),
        pytest.param((5 * np.sin(_TIME / 60) + 0.2 * _NOISE).round(), id="flickering"),
        pytest.param(np.sin(_TIME / 40), id="smooth"),
        pytest.param((60 * gaussian_filter1d(_NOISE, 10)).round(), id="smooth and coarse"),
        pytest.param(np.sin(_TIME / 90).round(3), id="smooth and rounded"),
        pytest.param((5 * gaussian_filter1d(_NOISE, 2)).round(1), id="quick and rounded"),
        pytest.param((0.00732 * (200 * np.sin(_TIME / 23)).round()).round(4), id="quantised"),
        pytest.param(100 - _TIME % 50 / 6, id="sawtooth"),
        pytest.param(np.abs(_TIME % 80 - 40.0).clip(5, 30) * 1.37, id="ramp and hold"),
        pytest.param(np.repeat(_NOISE[:100], 10), id="filled forward"),
    ],
)
def test_true_values_are_neither_dropped_nor_delayed(values):
    assert used(values) == {row: [row] for row in range(len(values))}


def test_recorded_values_after_an_interpolated_history_are_all_used():
    sparse = [*range(200), *range(210, 400, 12)]
    result = used(np.append(LINE[:200], LAB[sparse[200:]]), sparse)
    assert all(result[row] == [row] for row in sparse[200:])
    result = used(np.append(LINE[:200], LAB[200:300]))
    assert {row for rows in result.values() for row in rows} >= set(range(200, 300))
    assert all(result[row] == [row] for row in range(206, 300))
