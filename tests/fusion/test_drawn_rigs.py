"""Three rules for any rig: every sample has one true outcome, no tuple is false, every loss of trust has an event."""

from functools import cache

import numpy as np
import pytest

from coincide.config import RigConfig
from coincide.fusion.lockstep import Lockstep
from tests.fusion.alignment.driving import Rig
from tests.fusion.drawn_rigs import FAULT_ROW, ROWS, draw

SEEDS = range(24)


@cache
def played(seed):
    """The rig, its timeline, and for each sensor the true time of its part in each tuple: NaN where it is absent."""
    drawn = draw(seed)
    rig = Rig(drawn.settings).play(drawn.messages()).finish()
    true = {name: np.full(len(rig.t_ns), np.nan) for name in drawn.sensors}
    for name, times in true.items():
        batches = [run.sensors[name] for run in rig.runs if name in run.sensors]
        values = np.concatenate([batch.inputs(batch.ends[batch.present]) for batch in batches])
        is_read = np.isfinite(values)
        assert (is_read == np.logical_or.accumulate(is_read)).all()
        assert is_read[8:].all()
        times[rig.present(name)] = values[:, 0]
    return drawn, rig, true


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_every_sample_has_one_true_outcome(seed):
    drawn, rig, true = played(seed)
    for name, sensor in drawn.sensors.items():
        counts, in_tuples = rig.sensor(name), true[name][np.isfinite(true[name])]
        assert (counts["received"], counts["masked"]) == (len(sensor.true), sensor.holes)
        assert (counts["used"], counts["tuples"]) == (len(set(in_tuples)), len(in_tuples))
        assert sensor.settings or counts["used"] == counts["tuples"]
        allowed = {"resend": "repeated", "backlog": "late", "overtaken": "late", "reboot": "late"}
        if sensor.fault != "step":
            assert set(rig.dropped(name)) <= {allowed.get(sensor.fault)}
        if sensor.fault == "resend":
            assert rig.dropped(name) == {"repeated": 20}


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_tuple_is_false(seed):
    drawn, rig, true = played(seed)
    trusted = {name: times.copy() for name, times in true.items()}
    for event in rig.events:
        if event.kind == "clock-step":
            trusted[event.sensor][trusted[event.sensor] >= FAULT_ROW] = np.nan
    tag = trusted.pop("tag", None)
    times = np.ma.masked_invalid(list(trusted.values()))
    assert (times.max(0) - times.min(0)).max() < 0.5
    if tag is not None:
        changes, now = drawn.sensors["tag"].true, times.mean(0)
        known = ~np.ma.getmaskarray(now) & np.isfinite(tag)
        np.testing.assert_array_equal(tag[known], changes[changes.searchsorted(now[known].data) - 1])


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_every_loss_of_trust_has_an_event_and_nothing_else_is_lost(seed):
    drawn, rig, true = played(seed)
    expected = {
        "backlog": "stale",
        "overtaken": "stale",
        "dead": "stale",
        "reboot": "clock-reset",
        "step": "clock-step",
    }
    for name, sensor in drawn.sensors.items():
        kinds = {event.kind for event in rig.events if event.sensor == name} - {"diagnosis", "resumed"}
        assert kinds == {expected.get(sensor.fault), "masked" if sensor.holes else None} - {None}
        if sensor.fault == "none" and not sensor.settings and "reboot" not in (s.fault for s in drawn.sensors.values()):
            assert np.isfinite(true[name]).sum() >= ROWS - 8


@pytest.mark.slow
def test_the_whole_core_publishes_each_moment_once_and_passes_every_event_on():
    drawn, rig, _ = played(3)
    sensors = {name: settings | {"hidden": [8]} for name, settings in drawn.settings.items()}
    lockstep = Lockstep(RigConfig(sensors=sensors, learning={"steps_per_s": 0.01, "batch_size": 32, "dims": 2}))
    runs, events = [], []
    for now_ns, name, block in drawn.messages():
        runs += lockstep.play(now_ns, {name: block})
        events += lockstep.take_events()
    runs += lockstep.finish()

    moments = [(rows.segment, t_ns) for rows in runs for t_ns in rows.t_ns.tolist()]
    assert len(moments) > 20
    assert moments == sorted(set(moments))
    assert np.isfinite(np.concatenate([rows.z for rows in runs])).all()
    expected = {(event.kind, event.sensor) for event in rig.events if event.kind != "diagnosis"}
    assert expected <= {(event.kind, event.sensor) for event in events}
