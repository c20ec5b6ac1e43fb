import numpy as np
import pytest

from benchmarks.run_downs import faded
from coincide.fusion.analysis.faults.episodes import episodes_of
from coincide.fusion.analysis.sharing.idle import fading
from coincide.fusion.values import NS_PER_S, InputSpec, SensorBatch
from coincide.simulation import Fault
from tests.fusion.analysis.sharing.bench import (
    Judge,
    as_tuples,
    config_of,
    linear_rig,
    start,
    watch,
    watch_move_out_of_range,
)

KINDS = ("idle", "active", "disagrees", "verdict")


@pytest.mark.slow
def test_a_night_raises_no_alarm_and_washes_nothing_out():
    """At rest each sensor reads a level that it never read at work, so the estimates lie far apart."""
    simulation = linear_rig(0, 420, idle_s=(60, 400))
    for t_ns, data, _ in simulation.streams.values():
        night = (t_ns >= 60 * NS_PER_S) & (t_ns < 400 * NS_PER_S)
        data[night] += 5 * data.std(0)
    tuples = as_tuples(simulation)
    session = start(simulation).play(tuples, stop_s=399)
    assert session.monitor.idle
    assert np.median(session.agreement[session.t_s > 100]) < 0.5
    session.play(tuples, start_s=399)
    assert session.said(*KINDS)[1:] == [
        ("idle", None, pytest.approx(72, abs=3)),
        ("active", None, pytest.approx(403, abs=2)),
    ]
    assert session.monitor.status().armed


@pytest.mark.slow
@pytest.mark.parametrize("sensors", [2, 3])
@pytest.mark.parametrize("dies_s", [56, 90])
def test_a_sensor_that_dies_before_or_during_a_standstill_is_a_fault(sensors, dies_s):
    simulation = linear_rig(0, 130, sensors=sensors, idle_s=(60, 115), noise=0.03)
    session = watch(simulation.with_fault("b", Fault("gain", dies_s, size=0)))
    assert len(session.said("idle")) == 1
    assert session.said("disagrees")[0][2] == pytest.approx(dies_s + 3, abs=2.9)
    assert session.monitor.alarm.sensor == "b"
    assert not session.said("agrees")


def outcomes(session):
    return [(episode.sensor, episode.outcome) for episode in episodes_of(session.events)]


@pytest.mark.slow
@pytest.mark.parametrize("sensors", [2, 3, 4])
def test_an_alarm_that_a_run_down_has_raised_is_not_left_open(sensors):
    """Before it stops, the machine passes through a state in which every sensor has another response."""
    restart_s = 130
    at_work = linear_rig(0, restart_s + 15, sensors=sensors, noise=0.03, regimes=[(60, 1), (100, 0)])
    simulation = faded(at_work, [75, 90, restart_s, restart_s + 0.1])
    tuples = as_tuples(simulation)
    session = start(simulation).play(tuples, stop_s=restart_s)
    assert session.monitor.idle
    assert session.monitor.alarm is None
    assert not session.said("changed")
    raised = session.said("disagrees")

    session.monitor = Judge(config_of(simulation), session.monitor.state())
    session.play(tuples, start_s=restart_s)
    assert session.said("disagrees") == raised
    assert {outcome for _, outcome in outcomes(session)} == {"ended"}


@pytest.mark.slow
@pytest.mark.parametrize(("sensors", "culprit"), [(2, None), (3, "b")])
@pytest.mark.parametrize(("fault_s", "stop_s"), [(100, 106), (60, 300)])
def test_a_standstill_gives_a_fault_no_all_clear(sensors, culprit, fault_s, stop_s):
    """The longer fault costs the pair its verdict."""
    faulty = linear_rig(0, stop_s + 50, sensors=sensors, noise=0.03).with_fault("b", Fault("unrelated", fault_s))
    simulation = faded(faulty, stop_s + np.array([0, 0.1, 30, 30.1]))
    session = watch(simulation)
    assert outcomes(session) == [(culprit, "lapsed"), (culprit, "raised")]
    assert session.said("disagrees")[1][2] == pytest.approx(stop_s + 34, abs=3)
    assert session.monitor.flags("b").changed == (culprit == "b" and stop_s > fault_s + 60)


def test_a_sensor_that_does_not_come_to_rest_with_the_others_stays_named():
    simulation = linear_rig(0, 100, sensors=3, idle_s=(66, 100), noise=0.03).with_fault("b", Fault("noise", 60))
    session = watch(simulation)
    assert session.monitor.idle
    assert outcomes(session) == [("b", "raised")]


def test_a_meter_that_reads_zero_when_the_machine_stops_is_sound():
    simulation = linear_rig(0, 100, idle_s=(60, 100), noise=0.03).with_fault("b", Fault("gain", 60, size=0))
    session = watch(simulation)
    assert session.monitor.idle
    assert session.monitor.alarm is None


def test_a_new_operating_point_beyond_the_towers_range_is_not_idle():
    assert not watch_move_out_of_range(60, 100).said("idle")


@pytest.mark.slow
def test_a_machine_at_low_load_is_not_idle():
    simulation = linear_rig(1, 120, noise=0.02)
    for _, data, _ in simulation.streams.values():
        data[960:] = 0.4 * data[960:] + 0.6 * data.mean(0)
    assert [kind for kind, *_ in watch(simulation).said(*KINDS)] == ["verdict"]


@pytest.mark.slow
def test_slow_signals_that_pause_are_not_idle():
    session = watch(linear_rig(2, 400, memory_s=5, noise=0.01))
    assert session.monitor.verdict == "shared"
    assert not session.said("idle")


def test_a_window_shows_the_stop_before_its_estimate_does():
    signal = np.random.default_rng(0).standard_normal(300) * np.repeat([1, 0.05], [200, 100])
    batches = [SensorBatch(InputSpec((), 100, 50.0), signal, np.array([end]), np.array([0])) for end in (199, 240, -1)]
    assert [fading(batch) for batch in batches] == [False, True, False]
