"""What can be told from how much data: of a finished recording, and of a stream."""

from itertools import groupby

import numpy as np
import pytest
from msgspec import to_builtins
from scipy.signal import lfilter

from coincide.fusion.analysis.sharing import risks
from coincide.fusion.analysis.sharing.variables.independence import Series, p_value, p_values_of_levels
from coincide.fusion.analysis.sharing.variables.words import in_words
from tests.fusion.analysis.sharing.towerless import Rig, follows, slow

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def stages(rng, rows):
    """One of three, each of which lasts about 60 rows."""
    lengths = 15 + rng.exponential(45, rows // 15).astype(int)
    return np.repeat(rng.integers(1, 3, len(lengths)).cumsum() % 3, lengths)[:rows]


def brain_area(rng, stage):
    """Twenty noisy channels, which the stage moves no more than the area's own slow states do."""
    own = slow(rng, len(stage), 30, 3) @ rng.normal(0, 0.25, (3, 20))
    return rng.normal(0, 0.25, (3, 20))[stage] + own + rng.normal(size=(len(stage), 20))


def sleeper(seed, rows):
    rng = np.random.default_rng(seed)
    stage = stages(rng, rows)
    return {"a": brain_area(rng, stage), "b": brain_area(rng, stage), "c": slow(rng, rows, 4)}


def runner(rng, rows):
    """The phase of a heart whose rate wanders, at about twelve rows a beat."""
    return np.cumsum(0.5 + 0.06 * slow(rng, rows, 300) + 0.05 * rng.normal(size=(rows, 1)), axis=0)


def two_sensors(values):
    points, features = values.shape
    return Series(np.arange(points), values, np.ones((points, 2), bool), [features // 2] * 2)


def at_work(rows, period_s):
    """From 8 to 17 on five days of seven."""
    days, hours = np.divmod(np.arange(rows)[:, None] * period_s / 3600, 24)
    return (hours >= 8) & (hours < 17) & (days % 7 < 5)


def machine(rng, is_on, load=0.0):
    """Two channels that step when it starts, and wander by themselves."""
    return is_on * (rng.normal(0, 3, 2) + load) + 0.2 * slow(rng, len(is_on), 30, 2)


def test_the_parts_of_the_risk_make_one_per_cent():
    parts = risks.TOWERS_RISK, risks.SCALES_RISK, risks.INTERIM_RISK, risks.RECORDING_RISK
    assert min(parts) > 0
    assert sum(parts) == pytest.approx(0.01)


@pytest.mark.parametrize("memory_rows", [0.1, 10, 1000])
def test_p_values_of_unrelated_sensors_hold_however_slow_they_are(memory_rows):
    rng = np.random.default_rng(0)
    found = np.array([p_value(two_sensors(slow(rng, 300, memory_rows, 6))) for _ in range(100)])
    assert (found < 0.1).mean() <= 0.15
    assert found.min() > 1e-3


def test_a_few_hundred_samples_are_enough():
    rng = np.random.default_rng(1)
    load = slow(rng, 200, 3)
    assert Rig().survey(**{name: load + 0.5 * rng.normal(size=(200, 2)) for name in "ab"}).verdict == "shared"


@pytest.mark.slow
@pytest.mark.parametrize("sensors", ["ab", "abc"])
def test_slow_stages_are_found_in_a_recording_whatever_else_is_there(sensors):
    rig = Rig(sensors).survey(**{name: sleeper(0, 2700)[name] for name in sensors})
    assert rig.verdict == "shared"
    assert rig.status.quantities[0].sensors == ["a", "b"]
    assert 15 < rig.status.quantities[0].scale_s < 90


@pytest.mark.slow
def test_the_stages_of_two_sleepers_are_not_shared():
    assert Rig().survey(a=sleeper(0, 2700)["a"], b=sleeper(1, 2700)["b"]).verdict != "shared"


@pytest.mark.slow
def test_a_stream_finds_slow_stages_across_a_restart_and_does_not_flap(tmp_path):
    sensors = sleeper(0, 8000)
    rig = Rig("abc")
    rig.feed(**{name: x[:2000] for name, x in sensors.items()})
    rig.restart(tmp_path / "state")
    rig.feed(**{name: x[2000:] for name, x in sensors.items()})
    assert [verdict for verdict, _ in groupby(rig.verdicts)] == ["cannot-tell", "shared"]
    assert not any(scale.interim.points for scale in rig.variables.state().scales[1:4])


def test_a_pulse_that_follows_its_heartbeat_is_shared_and_another_runners_is_not():
    rng = np.random.default_rng(2)
    phase = runner(rng, 4000)
    ecg = np.cos(phase / 2) ** 16 + 0.3 * rng.normal(size=(4000, 1))
    noise = rng.normal(size=(4000, 1))
    assert Rig().survey(a=ecg, b=np.cos(np.roll(phase, 4)) + noise).verdict == "shared"
    assert Rig().survey(a=ecg, b=np.cos(runner(rng, 4000)) + noise).verdict != "shared"


def test_a_common_daily_cycle_is_not_shared_in_a_recording():
    rng = np.random.default_rng(3)
    days = np.tile(rng.normal(size=(24, 1)), (40, 1))
    assert Rig().survey(**{name: days + 0.2 * slow(rng, 960, 5, 2) for name in "ab"}).verdict == "cannot-tell"


@pytest.mark.slow
@pytest.mark.parametrize(("period_s", "days"), [(120, 6), (300, 10), (3600, 70)])
@pytest.mark.parametrize("seed", range(3))
def test_common_working_hours_are_not_shared(period_s, days, seed):
    rng = np.random.default_rng(seed)
    is_on = at_work(days * 86_400 // period_s, period_s)
    sensors = {name: machine(rng, is_on) for name in "ab"}
    assert Rig(rate_hz=1 / period_s).survey(**sensors).verdict != "shared"


def test_common_working_hours_are_not_shared_in_a_stream():
    rng = np.random.default_rng(0)
    rig = Rig(rate_hz=1 / 3600)
    rig.feed(**{name: machine(rng, at_work(1500, 3600)) for name in "ab"})
    assert "shared" not in rig.verdicts


def test_a_load_within_working_hours_is_shared():
    rng = np.random.default_rng(0)
    load = 0.3 * slow(rng, 2880, 10)
    sensors = {name: machine(rng, at_work(2880, 300), load) for name in "ab"}
    assert Rig(rate_hz=1 / 300).survey(**sensors).verdict == "shared"


def test_starts_and_stops_that_keep_no_timetable_are_shared():
    rng = np.random.default_rng(0)
    is_on = stages(rng, 2880)[:, None] > 0
    assert Rig(rate_hz=1 / 300).survey(**{name: machine(rng, is_on) for name in "ab"}).verdict == "shared"


def test_common_shutdowns_are_shared_and_each_machines_own_are_not():
    rng = np.random.default_rng(0)

    def running():
        is_on = np.ones((2880, 1), bool)
        for start in rng.integers(0, 2832, 20):
            is_on[start : start + rng.integers(12, 48)] = False
        return is_on

    site = running()
    assert Rig(rate_hz=1 / 3600).survey(**{name: machine(rng, site) for name in "ab"}).verdict == "shared"
    assert Rig(rate_hz=1 / 3600).survey(**{name: machine(rng, running()) for name in "ab"}).verdict != "shared"


def test_a_switch_that_only_follows_the_clock_proves_nothing():
    is_on = at_work(1000, 3600).astype(float)
    assert Rig(rate_hz=1 / 3600).survey(a=is_on, b=2 * is_on).verdict != "shared"


def test_a_recording_is_fitted_to_the_work_and_not_to_the_standstill():
    rng = np.random.default_rng(0)
    is_on = np.repeat(np.arange(16) % 2 == 0, rng.integers(100, 400, 16))[:, None]
    load = slow(rng, len(is_on), 5)
    sensors = {name: is_on * (load + 0.3 * rng.normal(size=load.shape)) for name in "ab"}
    rig = Rig().survey(**sensors)
    working = rig.feed(**sensors, learning=False, segment=2)[rig.first(2)][is_on[:, 0]]
    assert abs(follows(working, load[is_on])) > 0.9
    assert working.var() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("judge", [Rig.feed, Rig.survey])
@pytest.mark.parametrize(
    ("rows", "memory_rows", "verdict"),
    [(2400, 1, "nothing-shared"), (100, 1, "cannot-tell"), (2400, 300, "cannot-tell")],
)
def test_nothing_shared_is_said_only_with_power_and_otherwise_how_much_it_would_take(judge, rows, memory_rows, verdict):
    rng = np.random.default_rng(4)
    rig = Rig()
    judge(rig, a=slow(rng, rows, memory_rows, 2), b=slow(rng, rows, memory_rows, 2))
    assert rig.verdict == verdict
    if verdict == "nothing-shared":
        assert rig.status.needed_s is None
    else:
        assert rig.status.needed_s >= 100
        assert in_words(to_builtins(rig.status))[0].startswith("Telling would take at least ")


@pytest.mark.slow
def test_scales_reach_a_sleep_epoch_at_256_hz():
    rng = np.random.default_rng(5)
    rows = 256 * 1200
    depth = np.repeat(rng.normal(size=rows // 7680), 7680)[:, None]
    sensors = {name: np.exp(0.1 * depth) * rng.normal(size=(rows, 1)) for name in "ab"}
    rig = Rig(rate_hz=256, run_rows=2048).survey(**sensors)
    assert max(scale.scale_s for scale in rig.status.scales) > 30
    assert 10 < rig.status.quantities[0].scale_s < 60
    columns = rig.feed(**{name: x[: rows // 4] for name, x in sensors.items()}, learning=False, segment=2)
    assert abs(follows(columns[rig.first(16)][8192:], depth[8192 - 1500 : rows // 4 - 1500])) > 0.8


def test_uneven_timing_that_both_sensors_have_proves_nothing():
    rng = np.random.default_rng(6)
    rows = np.arange(0, 8000, 8) + rng.integers(0, 3, 1000)
    smooth = lfilter([1], np.poly([0.985] * 3), rng.normal(size=(8003, 16)), axis=0)
    assert min(p_values_of_levels(two_sensors(smooth[rows]), span=4)) > 0.01


@pytest.mark.parametrize("judge", [Rig.feed, Rig.survey])
@pytest.mark.parametrize("lost_share", [0.01, 0.05])
@pytest.mark.parametrize("are_related", [False, True])
def test_meters_that_lose_the_same_rows_are_shared_only_if_they_count_the_same_load(judge, lost_share, are_related):
    rng = np.random.default_rng(0)
    ticks = np.flatnonzero(rng.random(1200) > lost_share)
    loads = slow(rng, 1200, 30, 2)
    rates = 1 + 0.3 * (loads[:, :1] if are_related else loads) + 0.1 * slow(rng, 1200, 30, 2)
    totals = rates.cumsum(axis=0)[ticks]
    rig = Rig(ticks=ticks)
    judge(rig, a=totals[:, :1], b=totals[:, 1:])
    assert ("shared" in [*rig.verdicts, rig.verdict]) == are_related
