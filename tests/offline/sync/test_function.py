from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks import sync_cases as cases
from coincide import sync
from coincide.config.tags import TagSettings
from coincide.fusion.sync.traces import Tracer
from coincide.offline.sync import reading


def rng(seed=0):
    return np.random.default_rng(seed)


def errors_ms(first, stamps, samples, true):
    clock = sync({"a": first, "b": (stamps, samples)})["b"]
    return 1e3 * np.abs(clock.retime(stamps) - true), clock


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "most_ms"),
    [
        *[(case, 2) for case in (cases.waveform, cases.velocity, cases.orientation, cases.bouts, cases.taps)],
        *[(case, 2) for case in (cases.pictures, cases.vectors, cases.heartbeat)],
        (partial(cases.sound, seconds=10), 2),
        (cases.activity, 15),
    ],
)
def test_whatever_is_shared_gives_the_offset(case, most_ms):
    first, (t, x) = case(rng())
    t, x = t[len(t) // 10 :], x[len(t) // 10 :]
    errors, clock = errors_ms(first, 1.7e9 + t * (1 + 5e-5), x, t)

    assert errors[len(t) // 2] < most_ms
    assert errors[len(t) // 2] < 4e3 * clock.offset_error_s
    assert not clock.steps


@pytest.mark.parametrize("drift_ppm", [-300, 5000])
def test_drift(drift_ppm):
    first, (t, x) = cases.waveform(rng(), 200)
    errors, clock = errors_ms(first, 90 + t * (1 + drift_ppm / 1e6), x, t)

    assert clock.drift_ppm == pytest.approx(drift_ppm, abs=3 * clock.drift_error_ppm)
    assert errors.max() < 1


@pytest.mark.slow
def test_taps_at_both_ends_of_a_quiet_recording_give_the_drift():
    events, a, b = np.array([5, 5.7, 7.1, 7.6, 295, 296.2, 296.8]), np.arange(30_000) / 100, np.arange(19_200) / 64
    x, y = (cases.noisy(rng(len(t)), cases.bumps(t, events, 0.02), 0.01) for t in (a, b))

    assert errors_ms((a, x), 3 + b * (1 + 2e-4), y, b)[0].max() < 2


def test_an_offset_that_steps_midway():
    first, (t, x) = cases.waveform(rng(), 200)
    errors, clock = errors_ms(first, t + np.where(t < 100, 0.62, 1.12), x, t)

    assert [step.size_s for step in clock.steps] == [pytest.approx(-0.5, abs=0.002)]
    assert errors.max() < 2


def test_single_dropped_frames_are_steps_and_no_drift():
    level, a, counted = cases.wander(rng(), 201, 0.1), np.arange(20_000) / 100, np.arange(6000) / 30
    true = counted + np.searchsorted([30, 70, 150], counted) / 30
    errors, clock = errors_ms((a, cases.noisy(rng(1), level(a), 0.05)), counted, level(true), true)

    assert [step.t_s for step in clock.steps] == pytest.approx([30, 70, 150], abs=0.5)
    assert [step.size_s for step in clock.steps] == pytest.approx([1 / 30] * 3, abs=0.005)
    assert np.quantile(errors, 0.95) < 3


@pytest.mark.slow
def test_a_device_is_placed_through_another_when_it_shares_nothing_with_the_first():
    (t, x), (u, y) = cases.waveform(rng(0))
    level = cases.wander(rng(1), 60, 0.05)
    both, w = np.column_stack([y, level(u)]), cases.noisy(rng(2), level(u), 0.05)
    clocks = sync({"a": (t, x), "c": (u * (1 - 2e-4) - 500, w), "b": (u + 7 + 0.3 * (u > 30), both)})

    assert np.quantile(np.abs(clocks["c"].retime(u * (1 - 2e-4) - 500) - u), 0.95) < 0.002
    np.testing.assert_allclose(clocks["a"].retime(t), t, atol=1e-9)


@pytest.mark.parametrize("turn", [360, 2 * np.pi])
def test_a_gyroscope_against_a_heading_that_wraps(turn, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SAMPLES", 500)
    first, (t, x) = cases.heading(rng(), 30)

    assert errors_ms(first, t + 7, x * turn / 360, t)[0].max() < 10


def test_a_flow_against_a_total_that_is_reset():
    random = rng()
    t = np.arange(6000) / 100
    flow = 5 + cases.wander(random, 60, 0.3)(t)[:, 0].clip(-4)
    total = (np.cumsum(flow) - flow / 2) / 100 % 70

    assert errors_ms((t, flow + random.normal(0, 0.05, len(t))), t + 7, total, t)[0].max() < 10


def test_an_angle_in_any_unit_is_unwrapped_if_its_range_is_given():
    heading = np.linspace(0, 3, 200)[:, None]
    trace = Tracer(TagSettings(kind="angle", range=(0, 1)))(np.arange(200), heading % 1)

    assert trace.values == pytest.approx((heading[1:] + heading[:-1]) / 2)


@pytest.mark.parametrize("only_rises", [False, True])
def test_two_lists_of_edges(only_rises):
    (t, x), _ = cases.edges(rng(), 40)
    t, x = (t[::2], x[::2]) if only_rises else (t, x)
    heard = np.delete(np.arange(10, len(t)), 11)

    assert errors_ms((t, x), t[heard] + 7, x[heard], t[heard])[0].max() < 2


@pytest.mark.slow
def test_unrelated_lists_of_edges_are_refused_though_some_pulses_coincide():
    with pytest.raises(ValueError, match="b: no offset to a"):
        sync({name: cases.edges(rng([302, 11, side]))[side] for side, name in enumerate("ab")})


def test_a_long_match_wins_over_a_loud_motif():
    first, (t, x) = cases.motif(rng())

    assert errors_ms(first, t - 12, x, t)[0].max() < 20


def test_two_short_matches_at_different_lags_are_ambiguous():
    t = np.arange(3000) / 25
    x, y = rng().standard_normal((2, 3000))
    y[100:300], y[2500:2700] = 4 * x[2600:2800], x[200:400]
    with pytest.raises(ValueError, match=r"several offsets.* -9(1\.9|2\.0)\d, \+(99\.9|100\.0)"):
        sync({"a": (t, x), "b": (t, y)})


def test_a_short_clip_of_a_camera_that_pans_fast():
    first, (t, x) = cases.pictures(rng(), 8)

    assert errors_ms(first, t[60:] + 7, x[60:], t[60:])[0].max() < 10


def test_frames_with_dates_are_retimed_to_dates():
    (t, x), (u, y) = cases.waveform(rng(), 20)
    start = pd.Timestamp("2026-03-01", tz="Europe/Berlin")
    true = start + pd.to_timedelta(u, "s")
    late = pd.Series(y[:, 0], true + pd.Timedelta(hours=1))
    clock = sync({"a": pd.DataFrame(x, start + pd.to_timedelta(t, "s")), "b": late})["b"]

    assert abs(clock.retime(late.index) - true).max() < pd.Timedelta(milliseconds=3)


def test_gaps_glitches_nan_and_stray_stamps_do_no_harm():
    first, (t, x) = cases.waveform(rng())
    t, x = t[t % 20 > 4], np.column_stack([x, np.full(len(x), np.nan)])[t % 20 > 4]
    stamps = t + 5
    x[500, 0], x[900:920], stamps[[100, 2000]] = 1e6, np.nan, (0, 1e9)

    assert np.median(errors_ms(first, stamps, x, t)[0]) < 2


def test_a_long_recording_is_averaged_to_a_bounded_size(monkeypatch):
    monkeypatch.setattr(reading, "MAX_POINTS", 1500)
    first, (t, x) = cases.waveform(rng())

    assert errors_ms(first, t + 5, x, t)[0].max() < 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [cases.waveform, cases.bouts, cases.heartbeat, cases.taps, partial(cases.taps, count=1)]
)
def test_unrelated_signals_are_refused(case):
    for seed in range(2):
        with pytest.raises(ValueError, match="b: no offset to a"):
            sync({"a": case(rng(seed))[0], "b": case(rng(seed + 10))[1]})


@pytest.mark.slow
def test_a_rhythm_is_refused_with_the_offsets_that_fit():
    first, (t, x) = cases.pulses(rng())
    with pytest.raises(ValueError, match=r"several offsets.* -3\.(49|5\d), \+0\.(49|5\d), \+4\.(49|5\d)"):
        sync({"a": first, "b": (t + 3.5, x)})


@pytest.mark.slow
@pytest.mark.parametrize("gap", [False, True])
def test_the_ends_and_gaps_of_a_rhythm_are_no_events(gap):
    t = np.arange(6000) / 100
    t = t[np.abs(t - 25) > 2] if gap else t
    with pytest.raises(ValueError, match="several offsets"):
        sync({name: (t, cases.noisy(rng(ord(name)), np.sin(8 * t) ** 9, 0.005)) for name in "ab"})


T = np.arange(1000) / 100
X = rng().standard_normal(1000)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ((T, np.ones(1000)), "constant"),
        ((T[:60], X[:60]), "too short"),
        ((T[:1], X[:1]), "too short"),
        ((T, X * np.nan), "too short"),
        ((T * 0, X), "too short"),
        ((T % 5, X), "goes back after 4.9"),
        ((T, X[:-1]), r"shape \(1000,\), for samples of shape \(999,\)"),
        ((T * 1e12, X), "not all dates or seconds"),
        ((T, np.full(1000, "on")), "more than numbers"),
        (X, r"Give \(seconds, samples\)"),
        (pd.DataFrame({"time": T, "x": X}), "indexed by row number"),
        (([0, 1], [[1], [1, 2]]), "differ in shape"),
    ],
)
def test_input_that_cannot_tell_says_why(second, message):
    with pytest.raises(ValueError, match=message):
        sync({"a": (T, X), "b": second})
