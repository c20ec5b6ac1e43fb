"""Instruments that are polled in turn, tags that report on change, and a plant's many sensors."""

import numpy as np
import pytest
from pydantic import ValidationError

from coincide.config import SensorConfig
from coincide.fusion.alignment.aligner import MAX_HELD_HOPS
from coincide.fusion.values import Block
from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks

CHANGES = EPOCH + np.array([0, 3, 41, 45, 180, 200, 330, 338, 470, 590]) * S + 137 * MS


@pytest.mark.parametrize("period_s", [1, 60, 3600])
@pytest.mark.parametrize("after", [7 / 60, -7 / 60, 0.4])
def test_polled_instruments_are_paired_with_their_nearest(period_s, after):
    t, after_ns = EPOCH + np.arange(40) * period_s * S, round(after * period_s * S)
    rig = Rig().play(messages("a", t), messages("b", np.delete(t, 20) + after_ns)).wait(t[-1] + period_s * S)

    expected = [(stamp, stamp + after_ns) for stamp in np.delete(t, 20).tolist()]
    assert rig.pairs() in (expected, expected[1:])
    waits_ns = (rig.left_at - rig.t_ns)[rig.present("b")][3:]
    assert np.median(waits_ns) <= max(after_ns, 0) + 200 * MS
    assert (rig.reported("stale"), rig.causes()) == ([], {})


def test_a_held_tag_is_in_every_tuple_with_its_latest_value():
    t = ticks(1, 600)
    rig = Rig({"a": {"hold": True}, "b": {}}).play(messages("a", CHANGES, delay=150 * MS), messages("b", t)).finish()

    stamps, inputs = rig.complete()
    np.testing.assert_array_equal(stamps["b"], t[1:])
    np.testing.assert_array_equal(inputs["a"], CHANGES.searchsorted(t[1:], "right") - 1)
    assert (rig.sensor("a")["used"], rig.events, rig.causes()) == (10, [], {})


def test_a_change_that_arrives_just_after_its_tuple_is_waited_for():
    t = ticks(1, 30)
    rig = Rig({"a": {}, "b": {"hold": True}}).play(messages("a", t), messages("b", t[::10], delay=150 * MS)).finish()

    np.testing.assert_array_equal(rig.complete()[1]["b"], np.arange(30) // 10)


def test_the_diagnosis_advises_hold():
    rig = Rig().play(messages("a", CHANGES), messages("b", ticks(1, 600))).finish()

    assert "sensors.a.hold = true" in rig.causes()["on-change", "a"]


def test_a_held_value_lapses_with_its_link_and_stands_again_when_it_is_sent_again():
    sent, old = messages("a", ticks(1, 30)), Block(np.array([EPOCH - 86_400 * S]), np.ones(1))
    rig = Rig({"a": {}, "b": {"hold": True}}).play([(EPOCH, "b", old)], sent[:10]).wait(EPOCH + 9500 * MS)
    reception = rig.timeline.reception["b"]
    reception.lapsed, reception.last_problem = True, "the link is down"
    assert "the link is down" in rig.play(sent[10:20]).wait(EPOCH + 19_500 * MS).causes()["stale", "b"]
    reception.lapsed = False
    rig.play([(EPOCH + 19_600 * MS, "b", old)], sent[20:]).finish()

    np.testing.assert_array_equal(rig.present("b"), np.arange(30) // 10 != 1)
    assert rig.reported("stale") == rig.reported("resumed") == ["b"]


@pytest.mark.parametrize("hop_s", [None, 2])
def test_a_rig_of_held_tags_makes_tuples_at_a_steady_pace(hop_s):
    busy = np.delete(ticks(2, 600), slice(300, 500)) + 20 * MS
    rig = Rig({name: {"hold": True} for name in "ab"}, hop_s=hop_s)
    stamps, inputs = rig.play(messages("a", CHANGES), messages("b", busy)).finish().complete()

    assert set(np.diff(rig.t_ns)) == {(hop_s or 0.5) * S}
    assert len(stamps["a"]) == len(rig.t_ns) >= 599 / (hop_s or 0.5) - 1
    np.testing.assert_array_equal(inputs["a"], CHANGES.searchsorted(rig.t_ns, "right") - 1)
    np.testing.assert_array_equal(inputs["b"], busy.searchsorted(rig.t_ns, "right") - 1)


def test_a_held_value_does_not_outlast_a_loop():
    t, changes = np.tile(ticks(1, 60), 2), np.tile(EPOCH + np.array([20, 50]) * S, 2)
    rig = Rig({"a": {}, "b": {"hold": True}})
    rig.play(
        messages("a", t, arrivals=ticks(1, 120)), messages("b", changes, arrivals=changes + np.repeat([0, 60 * S], 2))
    )

    np.testing.assert_array_equal(rig.finish().complete()[1]["b"], np.repeat([0, 1, 2, 3], [30, 10, 30, 10]))


def test_a_held_sensor_has_no_window():
    with pytest.raises(ValidationError, match="window_s needs evenly spaced samples"):
        SensorConfig(hold=True, window_s=1)


@pytest.mark.parametrize("size", [1, 15])
def test_a_row_that_lacks_the_lead_is_kept(size):
    t, blank = ticks(1 / 3600, 90 * 3600), np.isin(np.arange(90), [25, 40, 41, 42, 43, 44, 45, 46, 47, 70])
    rig = Rig("abc")
    for start in range(0, 90, size):
        rows = (np.arange(90) >= start) & (np.arange(90) < start + size)
        for name, kept in ("a", rows & ~blank), ("b", rows), ("c", rows):
            rig.timeline.push(name, Block(t[kept], np.flatnonzero(kept)), int(t[rows][-1]))
        rig.step(int(t[rows][-1]))

    np.testing.assert_array_equal(rig.finish().t_ns, t)
    np.testing.assert_array_equal(rig.present("a"), ~blank)
    assert rig.present("b").all()
    assert rig.present("c").all()


def test_a_slow_rig_is_not_woken_between_its_samples():
    rig = Rig().play(*(messages(name, ticks(1 / 3600, 20 * 3600)) for name in "ab"))

    assert rig.timeline.deadline_ns >= EPOCH + 20 * 3600 * S


HELD = {name: {"hold": True} for name in "abc"}


def changes(t_ns):
    return [messages(name, t_ns) for name in HELD]


@pytest.mark.slow
@pytest.mark.parametrize("restarts", [False, True])
def test_the_pace_of_held_tags_follows_their_changes_after_a_quiet_night(restarts):
    night = EPOCH + 600 * S * np.arange(20)
    day = night[-1] + S * np.arange(1, 901)
    rig = Rig(HELD).play(*changes(night))
    if restarts:
        rig = Rig(HELD, rig.timeline.state())

    rig.play(*changes(day)).finish()

    assert 800 <= np.count_nonzero(rig.t_ns >= day[0]) <= 900


@pytest.mark.slow
def test_a_weekend_of_standstill_is_idle_and_costs_a_bounded_number_of_tuples():
    friday = ticks(1, 300)
    monday = ticks(1, 300, epoch=friday[-1] + 60 * 3600 * S)
    rig = Rig(HELD).play(*changes(friday)).wait(friday[-1] + 3600 * S)
    assert rig.reported("idle") == [None]

    rig.play(*changes(monday)).finish()

    assert np.count_nonzero(rig.t_ns >= monday[0]) >= 299
    assert len(rig.t_ns) <= 600 + MAX_HELD_HOPS


def test_every_tag_of_a_wide_rig_is_reported_when_all_fall_silent_at_once():
    names = [f"tag{number}" for number in range(1000)]
    rig = Rig({name: {"rate_hz": 1} for name in names})
    t_ns = ticks(1, 1)
    for name in names:
        rig.timeline.push(name, Block(t_ns, np.ones(1)), t_ns.item())
    rig.step(t_ns.item())
    rig.wait(t_ns.item() + 10 * S)

    assert sorted(rig.reported("stale")) == sorted(rig.reported("diagnosis")) == sorted(names)
