"""What real clocks and senders do, each against a simulated clock."""

import re

import numpy as np
import pytest

from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks


@pytest.mark.parametrize("settings", [{}, {"window_s": 0.5}])
@pytest.mark.parametrize("size", [1, 25])
def test_a_recording_that_loops_resets_once_a_sensor(settings, size):
    t = np.tile(ticks(100, 10), 2)
    rig = Rig({"a": settings, "b": settings})
    rig.play(*(messages(name, t, size=size, arrivals=ticks(100, 20)) for name in "ab")).finish()

    assert sorted(rig.reported("clock-reset")) == ["a", "b"]
    first, second = ([run.t_ns for run in rig.runs if run.segment == segment] for segment in (0, 1))
    np.testing.assert_array_equal(np.concatenate(first), np.concatenate(second))
    inputs = rig.complete()[1]
    np.testing.assert_array_equal(inputs["a"], inputs["b"])
    assert len(inputs["a"]) == 2 * (951 if settings else 1000)
    if settings:  # samples hold their numbers, so a window across the reset would hold both 999 and 1000
        assert not ((inputs["a"].min(axis=1) < 1000) & (inputs["a"].max(axis=1) >= 1000)).any()


@pytest.mark.parametrize("size", [1, 10, 600])
@pytest.mark.parametrize("sensor", "ab")
@pytest.mark.parametrize("wrong_s", [-3, 86_400])
def test_one_stray_stamp_is_dropped_and_harms_nothing(wrong_s, sensor, size):
    t = ticks(100, 6)
    stamps = {name: np.insert(t, 400, t[400] + wrong_s * S) if name == sensor else t for name in "ab"}
    arrivals = {name: np.insert(t, 400, t[400]) if name == sensor else t for name in "ab"}
    rig = Rig().play(*(messages(name, stamps[name], size=size, arrivals=arrivals[name]) for name in "ab")).finish()

    assert rig.dropped(sensor) == {"stray": 1}
    assert len(rig.pairs()) == 600
    assert not rig.reported("clock-reset")


def test_one_old_message_of_many_samples_is_no_reset():
    t = ticks(100, 10)
    sent = messages("a", t, size=100)
    again = (sent[7][0] + 1, *sent[1][1:])
    rig = Rig().play(sent, [again], messages("b", t, size=100)).finish()

    assert rig.dropped("a") == {"stray": 100}
    assert len(rig.pairs()) == 1000
    assert not rig.reported("clock-reset")


@pytest.mark.parametrize("settings", [{}, {"window_s": 1}])
@pytest.mark.parametrize("uptime", "ab")
def test_unix_time_beside_uptime_gives_the_offset_that_mends_it(uptime, settings):
    def play(sensors):
        stamps = {name: ticks(100, 6, epoch=77 * S if name == uptime else EPOCH) for name in "ab"}
        return Rig(sensors).play(*(messages(name, stamps[name], size=5, arrivals=ticks(100, 6)) for name in "ab"))

    rig = play({"a": settings, "b": settings})
    assert not (rig.present("a") & rig.present("b")).any()
    offset_s = float(re.search(rf"sensors.{uptime}.offset_s = ([-\d.]+\d)", rig.causes()["epochs-apart", "b"])[1])
    assert rig.reported("diagnosis") == ["b"]

    mended = play({name: settings | ({"offset_s": offset_s} if name == uptime else {}) for name in "ab"}).finish()
    assert len(mended.pairs()) >= (250 if settings else 600)
    assert not mended.causes()


@pytest.mark.parametrize(("scale", "unit"), [(1000, "ms"), (0.001, "us")])
def test_a_wrong_unit_is_named(scale, unit):
    t = ticks(100, 6, epoch=0)
    wrong = (t * scale).astype(np.int64)
    rig = Rig().play(messages("a", t, size=5), messages("b", wrong, size=5, arrivals=t))

    assert list(rig.causes()) == [("wrong-unit", "b")]
    assert f'sensors.b.time_unit = "{unit}"' in rig.causes()["wrong-unit", "b"]


def test_a_backlog_that_comes_a_thousand_times_as_fast_is_no_wrong_unit():
    t = ticks(0.1, 6000, epoch=EPOCH - 6000 * S)
    rig = Rig().play(*(messages(name, t, size=5, arrivals=ticks(100, 6)) for name in "ab"))

    assert not rig.causes()


def test_epoch_seconds_in_float32_are_named():
    t = ticks(100, 6)
    coarse = (t / S).astype(np.float32).astype(np.int64) * S
    rig = Rig().play(messages("a", t, size=5), messages("b", coarse, size=5, arrivals=t))

    assert "float32" in rig.causes()["repeated-stamps", "b"]


@pytest.mark.parametrize("first_ns", [EPOCH + 1, -50, -EPOCH - 1])
def test_stamps_one_nanosecond_apart_stay_exact(first_ns):
    t = first_ns + np.arange(100)
    rig = Rig().play(messages("a", t, size=7), messages("b", t, size=3)).finish()

    assert rig.pairs() == [(stamp, stamp) for stamp in t.tolist()]


@pytest.mark.parametrize("apart_ns", [MS, -MS])
@pytest.mark.parametrize("max_wait_s", [None, 0.05])
def test_slow_sensors_do_not_wait_for_their_next_sample(apart_ns, max_wait_s):
    t = ticks(1, 30)
    rig = Rig(max_wait_s=max_wait_s).play(messages("a", t), messages("b", t + apart_ns)).wait(t[-1] + S)

    assert len(rig.pairs()) == 30
    assert (rig.left_at - t).max() <= (max_wait_s or 0.5) * S
    assert not rig.events


@pytest.mark.parametrize("dead", "abc")
def test_a_dead_sensor_stops_nobody_and_rejoins(dead):
    t = ticks(50, 60)
    gone = (t >= EPOCH + 10 * S) & (t < EPOCH + 50 * S)
    sent = [m for name in "abc" for m in messages(name, t[~gone] if name == dead else t, size=5)]
    rig = Rig("abc").play(m for m in sent if m[0] < EPOCH + 45 * S)

    assert max(rig.sensor(name)["waiting"] for name in "abc") <= 5
    assert list(rig.causes()) == [("stale", dead)]
    rig.play(m for m in sent if m[0] >= EPOCH + 45 * S)
    assert not rig.causes()
    np.testing.assert_array_equal(rig.finish().t_ns, t)
    assert rig.present(dead)[~gone].mean() > 0.99
    assert all(rig.present(name).all() for name in "abc" if name != dead)
    assert rig.reported("stale") == rig.reported("resumed") == [dead]
    assert not rig.reported("clock-reset")


@pytest.mark.parametrize("late", ["fast", "slow"])
def test_every_slow_sample_gets_its_partner_when_one_sensor_is_late(late):
    stamps = {"fast": ticks(1000, 10), "slow": ticks(10, 10) + 123_456}
    sent = (messages(n, t, size=len(t) // 100, delay=300 * MS * (n == late)) for n, t in stamps.items())
    rig = Rig(stamps.keys()).play(*sent).finish()

    assert rig.pairs() == [(t - 123_456, t) for t in stamps["slow"].tolist()]


@pytest.mark.parametrize("size", [1, 4, 200])
def test_of_repeated_stamps_the_first_is_kept_and_the_rest_counted(size):
    t = ticks(100, 1)
    rig = Rig().play(messages("a", np.repeat(t, 2), size=size), messages("b", t)).finish()

    np.testing.assert_array_equal(rig.complete()[1]["a"], np.arange(0, 200, 2))
    assert rig.dropped("a") == {"repeated": 100}


def test_an_irregular_stream_keeps_its_stamps():
    steps = np.random.default_rng(0).choice([3 * MS, 40 * MS, 1500 * MS, 9 * S], 300, p=[0.5, 0.4, 0.08, 0.02])
    t = EPOCH + np.cumsum(steps)
    rig = Rig(lead="a").play(messages("a", t), messages("b", t)).finish()

    assert rig.pairs() == [(stamp, stamp) for stamp in t.tolist()]
    assert not rig.reported("clock-reset")


@pytest.mark.parametrize("timer_first", [False, True])
def test_a_pause_with_input_queued_is_no_stall(timer_first):
    t = ticks(1000, 10)
    before, during, after = t[:4000], t[4000:7000], t[7000:]
    rig = Rig().play(*(messages(name, before, size=20) for name in "ab"))
    now = int(during[-1])
    if timer_first:
        rig.step(now)
    for name in "ab":  # one sensor's whole backlog comes before any of the other's
        for _, _, block in messages(name, during, size=100):
            now += 10_000
            rig.timeline.push(name, block, now)
            rig.step(now)
    rig.play(*(messages(name, after, size=20) for name in "ab")).finish()

    assert len(rig.pairs()) == len(t)
    assert not rig.events


def test_the_end_of_an_outage_of_all_sensors_is_told_of_each_and_dated_when_it_ends():
    t_ns = np.concatenate([ticks(10, 20), ticks(10, 110, 100)])
    rig = Rig().play(messages("a", t_ns), messages("b", t_ns))
    assert [event.t_ns for event in rig.events if event.kind == "resumed"] == [t_ns[200]] * 2
