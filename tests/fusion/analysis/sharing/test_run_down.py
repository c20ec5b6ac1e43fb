"""A machine that leaves the states which the towers know is no fault, and hides none."""

import numpy as np
import pytest

from benchmarks.run_downs import faded, slowing_machine
from benchmarks.trust import SMALL_RIG, Run
from coincide.simulation import Fault, vector_rig
from tests.fusion.analysis.sharing.bench import linear_rig, watch, watch_move_out_of_range

pytestmark = pytest.mark.slow


def turns_of(length_s):
    return 80 + np.cumsum([0, length_s, 30, length_s / 2])


def accused(session):
    return [sensor for _, sensor, _ in session.said("disagrees")]


@pytest.mark.parametrize(("sensors", "length_s"), [(2, 30), (4, 30), (3, 120)])
def test_a_slow_run_down_and_run_up_raise_no_alarm(sensors, length_s):
    turns_s = turns_of(length_s)
    session = watch(faded(linear_rig(0, turns_s[-1] + 15, sensors=sensors, noise=0.03), turns_s))
    assert [kind for kind, *_ in session.said("idle", "active", "disagrees", "changed")] == ["idle", "active"]


@pytest.mark.parametrize(("seed", "length_s"), [(1, 30), (104, 120)])
def test_the_whole_core_names_no_sound_sensor_in_a_run_down(seed, length_s):
    """In the first, one tower leaves its range early. In the second, a steady channel is not where its past puts it."""
    turns_s = 150 + np.cumsum([0, length_s, 40, length_s / 2])
    run = Run.simulated(slowing_machine(seed, turns_s[-1] + 40, 3, turns_s), seed, block_s=1.0)
    assert len(run.times("idle")) == 1
    assert not len(run.times("disagrees"))


def test_new_models_that_shift_the_estimates_of_unknown_states_do_not_add_up_to_an_alarm():
    at_work = vector_rig(302, 275, sensors=4, linear=True, **SMALL_RIG)
    run = Run.simulated(faded(at_work, [150, 180, 220, 235]), 302, block_s=1.0)
    assert len(run.times("idle")) == 1
    assert not len(run.times("disagrees"))


@pytest.mark.parametrize(("seed", "sensors", "length_s"), [(312, 4, 30), (313, 2, 120)])
def test_nonlinear_sensors_that_leave_their_usual_states_one_after_another_raise_no_alarm(seed, sensors, length_s):
    turns_s = 150 + np.cumsum([0, length_s, 40, length_s / 2])
    at_work = vector_rig(seed, turns_s[-1] + 40, sensors=sensors, linear=False, **SMALL_RIG)
    run = Run.simulated(faded(at_work, turns_s), seed, block_s=1.0)
    assert len(run.times("idle")) == 1
    assert not len(run.times("disagrees"))


@pytest.mark.parametrize("kind", ["freeze", "noise", "unrelated"])
def test_a_sensor_that_fails_in_an_unknown_state_is_named(kind):
    """The machine has been running down very slowly for 40 s."""
    at_lower_load = faded(linear_rig(0, 130, sensors=3, noise=0.03), [80, 480, 500, 501])
    session = watch(at_lower_load.with_fault("b", Fault(kind, 120)))
    assert session.said("disagrees") == [("disagrees", "b", pytest.approx(123, abs=3))]


def test_one_sensor_that_drifts_out_of_its_known_states_is_named():
    simulation = linear_rig(0, 130, sensors=3, noise=0.03).with_fault("b", Fault("drift", 80, 110))
    assert accused(watch(simulation)) == ["b"]


def test_towers_that_see_only_their_limits_at_a_new_operating_point_are_not_excused():
    """Their estimates stand still, so the gap between them is steady. Only an alarm gets them relearned."""
    assert accused(watch_move_out_of_range(80, 110)) == [None]
