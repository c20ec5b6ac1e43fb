"""Stamps that go back: resends, backlogs, steps and reboots. Each is tried live and from a recording."""

import numpy as np
import pytest

from coincide.adapters.recordings import Recording
from coincide.fusion.values import Block
from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks

T = ticks(10, 60)
NUMBERS = np.arange(len(T))


def live(blocks, sensors="ab"):
    arrivals = {name: np.maximum.accumulate(block.t_ns) for name, block in blocks.items()}
    return Rig(sensors).play(*(messages(n, *block[:2], arrivals=arrivals[n]) for n, block in blocks.items())).finish()


def recorded(blocks, sensors="ab"):
    rig = Rig(sensors)
    for _ in Recording.of(rig.config, blocks).drive(rig.timeline, rig.step):
        pass
    return rig.finish()


def in_order(sensor, order):
    return {name: Block(T[order], order) if name in sensor else Block(T, NUMBERS) for name in "ab"}


@pytest.mark.parametrize("play", [live, recorded])
@pytest.mark.parametrize("sensor", ["a", "b", "ab"])
@pytest.mark.parametrize("count", [7, 20])
def test_messages_that_are_sent_again_are_repeated(play, sensor, count):
    rig = play(in_order(sensor, np.r_[0:300, 300 - count : 600]))

    assert rig.dropped(sensor[0]) == {"repeated": count}
    assert rig.pairs() == [(stamp, stamp) for stamp in T.tolist()]
    assert ({run.segment for run in rig.runs}, rig.events) == ({0}, [])


def test_a_resend_at_the_usual_pace_is_no_reset():
    order = np.r_[0:300, 280:600]
    rig = Rig().play(*(messages(name, T[order], order, arrivals=ticks(10, 62)) for name in "ab")).finish()

    assert (rig.dropped("a"), len(rig.pairs()), rig.reported("clock-reset")) == ({"repeated": 20}, 600, [])


@pytest.mark.parametrize("play", [live, recorded])
@pytest.mark.parametrize("sensor", ["a", "b", "ab"])
def test_a_backlog_after_newer_samples_is_late_or_put_in_place(play, sensor):
    rig = play(in_order(sensor, np.r_[0:200, 300:310, 200:300, 310:600]))

    inputs = rig.complete()[1]
    np.testing.assert_array_equal(inputs["a"], inputs["b"])
    assert set(inputs["a"]) >= {*range(200), *range(310, 600)}
    assert set(rig.dropped(sensor[0])) <= {"late"}
    assert not rig.reported("clock-reset")
    assert not rig.causes()


def test_the_backlog_of_a_silent_lead_does_not_rewind_time():
    t = ticks(10, 140)
    arrivals = np.where((t >= t[200]) & (t < t[1200]), t[1200] - 50 * MS + np.arange(len(t)), t)
    rig = Rig().play(messages("a", t, arrivals=arrivals), messages("b", t)).finish()

    np.testing.assert_array_equal(rig.t_ns, t)
    assert rig.dropped("a")["late"] >= 999
    assert rig.present("a")[1200:].all()


@pytest.mark.parametrize("play", [live, recorded])
@pytest.mark.parametrize("sensor", "ab")
@pytest.mark.parametrize("step_ms", [500, 530])
def test_a_small_step_back_is_reported(play, sensor, step_ms):
    rig = play(in_order("", NUMBERS) | {sensor: Block(T - step_ms * MS * (NUMBERS >= 300), NUMBERS)})

    event, doubt = rig.events
    assert (doubt.kind, doubt.sensor, doubt.value) == ("diagnosis", sensor, "clock-step")
    assert (event.kind, event.sensor, event.value) == ("clock-step", sensor, -step_ms / 1000)


def test_a_step_forward_that_no_other_clock_shows_is_reported():
    rig = Rig().play(messages("a", T), messages("b", T + 20 * S * (NUMBERS >= 300), arrivals=T))

    assert [(e.sensor, e.value) for e in rig.events if e.kind == "clock-step"] == [("b", 20)]


def test_messages_that_overtake_each_other_are_no_step():
    sent = messages("b", T, size=10)
    sent[30] = (sent[31][0] + 1, *sent[30][1:])

    assert not Rig().play(messages("a", T, size=10), sent).reported("clock-step")


@pytest.mark.parametrize("settings", [{}, {"window_s": 1}])
def test_a_follower_that_reboots_is_counted_late_and_diagnosed(settings):
    stamps = np.where(NUMBERS < 300, T, T - T[300])
    rig = Rig({"a": {}, "b": settings}).play(messages("a", T), messages("b", stamps, arrivals=T))

    assert rig.sensor("b")["used"] == 300
    assert rig.dropped("b")["late"] > 250
    assert rig.reported("clock-reset") == rig.reported("diagnosis") == ["b"]
    assert list(rig.causes()) == [("epochs-apart", "b")]


@pytest.mark.parametrize("play", [live, recorded])
def test_stamps_in_bunches_get_advice_that_works(play):
    t, numbers = ticks(256, 8), np.arange(2048)
    blocks = {"a": Block(t, numbers), "b": Block(t[numbers // 12 * 12] + numbers % 12 * 20_000, numbers)}

    assert "sensors.b.dejitter = true" in play(blocks).causes()["bunched-stamps", "b"]
    mended = play(blocks, {"a": {}, "b": {"dejitter": True}})
    assert len(mended.pairs()) > 0.95 * len(t)
    assert not mended.causes()


@pytest.mark.parametrize("drains", [[51], [30, 21]])
def test_of_queued_messages_without_stamps_only_the_newest_are_current(drains):
    parts = np.split(np.arange(51), np.cumsum(drains)[:-1])
    queued = [(EPOCH + i * MS, "a", Block(np.full(len(part), EPOCH + i * MS), part)) for i, part in enumerate(parts)]
    rig = Rig({"a": {"time_source": "arrival"}}).play(queued, messages("a", T[1:], 50 + NUMBERS[1:])).finish()

    assert rig.complete()[1]["a"][: len(parts) + 1].tolist() == [*(part[-1] for part in parts), 51]


def test_a_block_of_random_stamps_is_all_strays_and_leaves_no_trace():
    wild = EPOCH + np.random.default_rng(0).integers(0, 10**17, 200_000)
    rig = Rig().play([(EPOCH - 1, "a", Block(wild, np.zeros(len(wild))))], messages("a", T), messages("b", T)).finish()

    assert rig.dropped("a") == {"stray": 200_000}
    assert (len(rig.pairs()), rig.sensor("a")["rate_hz"]) == (600, pytest.approx(10))


@pytest.mark.parametrize("start_s", [-1000, 0, 30, 60, 10**8])
def test_after_the_end_of_a_segment_any_stamps_may_follow(start_s):
    rig = Rig({"a": {}, "b": {"window_s": 1}, "c": {"hold": True}})
    for lap, t in enumerate([T, T + start_s * S]):
        arrivals = T + lap * 61 * S
        rig.play(
            *(messages(name, t, size=5, arrivals=arrivals) for name in "ab"),
            [(arrivals[99], "c", Block(t[99:100], NUMBERS[:1]))],
        )
        rig.timeline.end_segment()
        rig.step(int(arrivals[-1]) + 1)

    assert [len(np.concatenate([run.t_ns for run in rig.runs if run.segment == lap])) for lap in (0, 1)] == [600, 600]
    assert [rig.sensor(name)["tuples"] for name in "abc"] == [1200, 2 * 591, 2 * 501]
    assert {event.value for event in rig.events} <= {"nothing-received"}
