from dataclasses import replace

import numpy as np
import pytest

from coincide.fusion.analysis.sharing.status import SensorTrust
from coincide.fusion.values import NS_PER_S
from coincide.simulation import Fault
from tests.fusion.analysis.sharing.bench import Judge, as_tuples, config_of, linear_rig, start, watch


def episodes(session):
    return [(kind, sensor) for kind, sensor, _ in session.said("disagrees", "agrees")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["freeze", "noise", "slip", "unrelated"])
def test_a_faulty_sensor_is_named_and_left_out(kind):
    sound = linear_rig(0, 160, sensors=3, noise=0.05)
    simulation = sound.with_fault("b", Fault(kind, 120, 140))
    session = start(simulation).play(as_tuples(simulation), stop_s=139)
    assert session.monitor.alarm.sensor == "b"
    assert session.monitor.alarm.since_ns / NS_PER_S == pytest.approx(119.5, abs=1.5)
    assert session.monitor.status().sensors["b"] == SensorTrust(weight=0, shares=True)
    assert (session.monitor.flags("b").disagrees, session.monitor.flags("b").changed) == (True, False)

    session.play(as_tuples(simulation), start_s=139)
    assert session.said("disagrees", "agrees") == [
        ("disagrees", "b", pytest.approx(122, abs=1)),
        ("agrees", "b", pytest.approx(146, abs=3)),
    ]
    (cleared,) = [event for event in session.events if event.kind == "agrees"]
    assert cleared.until_ns / NS_PER_S == pytest.approx(140, abs=1.5)
    during, unspoiled = (session.t_s > 123) & (session.t_s < 140), watch(sound).z
    assert np.abs(session.z - unspoiled)[during].mean() < 0.1 * unspoiled.std()


@pytest.mark.slow
def test_two_sensors_cannot_name_a_culprit():
    session = watch(linear_rig(1, 100).with_fault("b", Fault("noise", 60, 80)))
    assert episodes(session) == [("disagrees", None), ("agrees", None)]


def test_nor_can_three_when_one_has_gone():
    simulation = linear_rig(1, 80, sensors=3).with_fault("b", Fault("noise", 70))
    assert episodes(start(simulation).play(as_tuples(simulation, absent={"c": (60, 80)}))) == [("disagrees", None)]


@pytest.mark.slow
def test_a_change_to_every_sensor_blames_none():
    assert episodes(watch(linear_rig(2, 80, sensors=4, regimes=[(60, 1)]))) == [("disagrees", None)]


@pytest.mark.slow
def test_two_culprits_among_many_have_an_episode_each():
    simulation = linear_rig(3, 100, sensors=6).with_fault("b", Fault("freeze", 60, 80))
    session = watch(simulation.with_fault("e", Fault("noise", 65)))
    assert episodes(session) == [("disagrees", "b"), ("disagrees", "e"), ("agrees", "b")]
    assert session.monitor.alarm.sensor == "e"


@pytest.mark.slow
def test_a_long_fault_does_not_dull_the_alarm():
    simulation = linear_rig(4, 310).with_fault("b", Fault("noise", 120, 260)).with_fault("a", Fault("noise", 300))
    times = [t_s for *_, t_s in watch(simulation).said("disagrees", "agrees")]
    assert times == pytest.approx([122, 266, 302], abs=2)


def test_wild_values_for_a_moment_are_no_fault():
    simulation = linear_rig(5, 80)
    simulation.streams["b"].data[960:970] = 1e9
    session = watch(simulation)
    assert not session.said("disagrees", "idle")
    assert session.monitor.status().shared_dims == 2


@pytest.mark.slow
def test_sensitivity_trades_patience_for_speed():
    simulation = linear_rig(6, 220, noise=0.03).with_fault("b", Fault("noise", 200))
    delays = [
        [t_s - 200 for *_, t_s in watch(simulation, alarm={"sensitivity": sensitivity}).said("disagrees")]
        for sensitivity in (2, 1, 0.25, 0)
    ]
    assert 0 < delays[0][0] < delays[1][0] < 3 < delays[2][0]
    assert delays[3] == []


@pytest.mark.slow
def test_a_young_model_is_given_longer_and_a_relearned_tower_is_watched_again():
    simulation = linear_rig(7, 130, sensors=3).with_fault("b", Fault("noise", 60, 70))
    tuples = as_tuples(simulation.with_fault("b", Fault("freeze", 120)))
    session = start(simulation).play(tuples, stop_s=70)
    session.monitor.restart("b")
    session.play(tuples, start_s=70)
    assert [t_s for *_, t_s in session.said("disagrees", "agrees")] == pytest.approx([64.5, 70, 122], abs=1)
    assert session.monitor.verdict == "shared"


@pytest.mark.slow
def test_an_episode_outlives_a_restart_and_a_clock_reset():
    simulation = linear_rig(8, 90, sensors=3).with_fault("b", Fault("noise", 60, 75))
    tuples = as_tuples(simulation)
    before = start(simulation).play(tuples, stop_s=70)
    after = replace(start(simulation), monitor=Judge(config_of(simulation), before.monitor.state()))
    assert after.monitor.alarm == before.monitor.alarm
    rewound = tuples._replace(t_ns=tuples.t_ns - 70 * NS_PER_S, segment=1)
    assert after.play(rewound, 0, 1).monitor.alarm.since_ns < NS_PER_S / 10
    assert episodes(after.play(rewound, 1)) == [("agrees", "b")]


@pytest.mark.slow
def test_signals_too_regular_for_a_verdict_are_still_watched():
    simulation = linear_rig(9, 100, motion="clockwork", noise=0.03).with_fault("b", Fault("noise", 90))
    session = watch(simulation, refit_on_s=100)
    assert session.monitor.verdict == "cannot-tell"
    assert session.said("disagrees") == [("disagrees", None, pytest.approx(92, abs=1))]
