"""What becomes of the model when the rig changes."""

from dataclasses import replace

import numpy as np
import pytest

from coincide.fusion.values import Block
from coincide.simulation import Fault
from tests.fusion.rigs import Run, cheap, r2, settle_after, small_rig

SOON = {"relearn_after_s": 45}


def play(rig, **tables):
    return Run(cheap(rig, learning=SOON, **tables)).play(rig)


def with_readings(rig, sensor, change):
    t_ns, data, _ = rig.streams[sensor]
    return replace(rig, streams=rig.streams | {sensor: Block(t_ns, change(t_ns[:, None] / 1e9, data))})


def assert_consumers_carry_on(rig, run, sensor, start_s, stop_s):
    assert len({rows.space for rows in run.rows if rows.t_ns[0] > 60e9}) == 1
    assert r2(rig, run.between(70, 100), run.between(start_s, stop_s, sensor)) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize(
    "rig",
    [
        small_rig(220, remounts_s={"b": 120}),
        small_rig(220, remounts_s={"b": 120}, sensors=3),
        with_readings(small_rig(220), "b", lambda t, x: np.where(t < 120, x, 30 * x)),
    ],
    ids=["remounted", "remounted, one of three", "gain changed"],
)
def test_a_changed_sensor_is_relearned_into_the_old_coordinates(rig, monkeypatch):
    # Only a settled space promises consumers anything, and these few steps would not settle it.
    settle_after(monkeypatch, 800)
    run = play(rig)
    assert [event.sensor for event in run.told("relearned")] == ["b"]
    assert run.core.status().as_tree()["alarm"] is None
    assert_consumers_carry_on(rig, run, "b", 195, 220)


@pytest.mark.slow
def test_a_change_that_either_sensor_could_have_made_starts_a_new_space():
    mirrored = with_readings(small_rig(190), "b", lambda t, x: np.where(t < 120, x, 2 * x.mean(0) - x))
    run = play(mirrored)
    (relearned,) = run.told("relearned")
    assert "which one changed" in relearned.message
    assert run.told("space")[-1].t_ns == relearned.t_ns
    assert run.rows[-1].space != run.rows[0].space


@pytest.mark.slow
def test_a_broken_sensor_is_neither_learned_nor_adopted():
    rig = small_rig(200).with_fault("b", Fault("unrelated", 120, 200))
    run = play(rig)
    assert run.told("relearning")
    assert run.told("not-relearned")
    assert not run.told("relearned")
    assert run.core.status().as_tree()["alarm"]
    assert run.core.model.trained_until_ns <= 120.5e9


@pytest.mark.slow
def test_an_added_sensor_joins_the_same_space():
    rig = small_rig(200, sensors=3)
    pair = replace(rig, streams={name: rig.streams[name] for name in "ab"})
    before = Run(cheap(pair)).play(pair, 0, 120)
    after = Run(cheap(rig), before.core.checkpoint()).play(rig, 120)
    assert [event.sensor for event in after.told("relearned")] == ["c"]
    assert after.rows[-1].space == before.rows[-1].space
    assert r2(rig, before.between(80, 120), after.between(175, 200, "c")) > 0.85


@pytest.mark.slow
def test_a_sensor_replaced_by_one_of_another_shape_joins_the_same_space():
    rig = small_rig(200)
    narrower = with_readings(rig, "b", lambda _, x: x[:, :9])
    run = Run(cheap(rig)).play(rig, 0, 120).play(narrower, 120)
    assert [event.sensor for event in run.told("relearned")] == ["b"]
    assert_consumers_carry_on(rig, run, "b", 175, 200)


@pytest.mark.slow
def test_tuples_from_before_an_offset_was_found_are_not_kept():
    rig = small_rig(70, rates_hz=(50,))
    t_ns, data, _ = rig.streams["b"]
    rig = replace(rig, streams=rig.streams | {"b": Block(t_ns + 10**9, data)})
    run = play(rig, sensors={"b": {"offset_s": "auto"}})
    (found,) = run.told("offset")
    assert min(chunk.t_ns[0] for chunk in run.core.checkpoint().buffer.values()) > found.t_ns - 2e9


@pytest.mark.slow
def test_a_slow_drift_is_followed():
    rig = with_readings(
        small_rig(240), "b", lambda t, x: x.mean(0) + (x - x.mean(0)) * (1 + t / 200) + x.std(0) * t / 100
    )
    run = play(rig)
    assert not run.told("disagrees")
    assert_consumers_carry_on(rig, run, "b", 210, 240)


@pytest.mark.slow
def test_an_idle_night_raises_no_alarm_and_washes_nothing_out():
    rig = small_rig(440, idle_s=(120, 420))
    run = play(rig)
    assert not run.told("disagrees")
    assert run.core.status().as_tree()["learning"]["buffer_tuples"] < 160 * 20
    assert_consumers_carry_on(rig, run, None, 422, 440)


@pytest.mark.slow
@pytest.mark.long
def test_a_regime_works_at_once_after_being_away_ten_times_as_long(monkeypatch):
    settle_after(monkeypatch, 450)
    rig = small_rig(1115, rates_hz=(10,), channels=(96,), regimes=[(100, 1), (1100, 0)])
    config = cheap(rig, learning=SOON | {"steps_per_s": 3}, memory={"budget_mib": 16})
    run = Run(config).play(rig)
    learning = run.core.status().as_tree()["learning"]
    assert learning["buffer_tuples"] < 1100 * 10 * 0.6
    assert [event.sensor for event in run.told("relearned")] == [None]
    first_seconds = [rows.agreement for rows in run.rows if 1100e9 < rows.t_ns[0] < 1105e9]
    assert np.concatenate(first_seconds).mean() > 0.95
    assert_consumers_carry_on(rig, run, None, 1100, 1105)
    assert not run.told("hum")
    assert not [event for event in run.told("disagrees") if event.t_ns > 1000e9]
