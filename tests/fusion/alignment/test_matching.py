from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coincide.fusion.alignment.matching import NONE, _match_few, _match_many, match
from coincide.fusion.alignment.queue import LONG_AGO_NS
from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks


def jittered(rng, count, period_ns=10 * MS):
    """Stamps with 2 ms of jitter and 2% loss, and the tick that each belongs to."""
    kept = np.flatnonzero(rng.random(count) > 0.02)
    t_ns = EPOCH + kept * period_ns + rng.normal(0, 2 * MS, len(kept)).astype(np.int64)
    return np.sort(t_ns), kept[np.argsort(t_ns)]


@pytest.mark.slow
def test_jittered_streams_are_paired_almost_without_error():
    rng = np.random.default_rng(0)
    (a, a_ticks), (b, b_ticks) = jittered(rng, 20_000), jittered(rng, 20_000)
    rig = Rig(tolerance_s=0.01).play(messages("a", a, a_ticks, size=50), messages("b", b, b_ticks, size=50)).finish()

    found = rig.complete()[1]
    right = (found["a"] == found["b"]).sum()
    assert right / len(np.intersect1d(a_ticks, b_ticks)) > 0.993
    assert 1 - right / len(found["a"]) < 0.006


STAMPS = st.lists(st.integers(0, 60), min_size=1, max_size=4, unique=True).map(sorted)


@given(STAMPS, STAMPS, st.integers(1, 20))
def test_within_the_look_ahead_no_choice_of_neighbours_gains_more(lead, other, tolerance):
    lead, other = np.array(lead) * 2, np.array(other) * 2 + 1  # no stamps are equal, so none is paired outright

    def gain(i, j):
        return tolerance**2 + 1 - (lead[i] - other[j]) ** 2

    @cache
    def best(i, taken):
        if i == len(lead):
            return 0
        after = other.searchsorted(lead[i])
        free = [j for j in (after - 1, after) if taken < j < len(other) and gain(i, j) > 0]
        return max([best(i + 1, taken), *(gain(i, j) + best(i + 1, j) for j in free)])

    partners, _ = match(lead, other, (LONG_AGO_NS, LONG_AGO_NS), tolerance, period_ns=1, overdue=len(lead))
    assert sum(gain(i, j) for i, j in enumerate(partners) if j != NONE) == best(0, -1)


MORE_STAMPS = st.lists(st.integers(0, 150), min_size=2, max_size=14, unique=True).map(sorted)


@given(MORE_STAMPS, MORE_STAMPS, st.integers(1, 20), st.integers(0, 5), st.integers(0, 2))
def test_few_samples_are_matched_as_many_are(lead, other, tolerance, near, overdue):
    gone, other = tuple(other[:2]), np.array(other[2:], np.int64)
    rest = other, gone, tolerance, near, int(np.searchsorted(lead, max([*gone, *other]), "right")), overdue
    few, many = _match_few(lead, *rest), _match_many(np.array(lead), *rest)

    assert few == (many[0].tolist(), many[1])


@pytest.mark.slow
@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    periods_ms=st.lists(st.sampled_from([4, 10, 10, 13, 33]), min_size=2, max_size=3),
    sizes=st.lists(st.sampled_from([1, 2, 7, 40]), min_size=3, max_size=3),
    delays_ms=st.lists(st.integers(0, 900), min_size=3, max_size=3),
    windowed=st.booleans(),
)
def test_the_result_depends_on_neither_messages_nor_arrival_order(seed, periods_ms, sizes, delays_ms, windowed):
    rng = np.random.default_rng(seed)
    stamps = {name: jittered(rng, 1500 // ms, ms * MS)[0] for name, ms in zip("abc", periods_ms, strict=False)}
    sensors = {name: {"window_s": 0.2} if windowed and name == "b" else {} for name in stamps}
    whole = Rig(sensors, max_wait_s=5).play(*(messages(n, t, size=len(t)) for n, t in stamps.items())).finish()
    ways = zip(stamps.items(), sizes, delays_ms, strict=False)
    split = Rig(sensors, max_wait_s=5)
    split.play(*(messages(name, t, size=size, delay=ms * MS) for (name, t), size, ms in ways)).finish()

    np.testing.assert_array_equal(split.t_ns, whole.t_ns)
    assert split.pairs() == whole.pairs()
    for name in stamps:
        np.testing.assert_array_equal(split.present(name), whole.present(name))
        np.testing.assert_array_equal(split.complete()[1][name], whole.complete()[1][name])


def test_equal_stamps_leave_at_once():
    t = ticks(100, 2)
    rig = Rig("abc").play(*(messages(name, t) for name in "abc"))

    np.testing.assert_array_equal(rig.left_at[16:], t[16:])  # the first wait for the rates to be measured


def test_samples_out_of_order_are_put_back_unless_their_time_has_passed():
    t = ticks(100, 3)
    order = np.arange(300)
    order[[100, 101]] = 101, 100
    order[200:260] = np.roll(order[200:260], -1)
    rig = Rig().play(messages("a", t, delay=50 * MS), messages("b", t[order], order, arrivals=t)).finish()

    found = rig.complete()[1]
    np.testing.assert_array_equal(found["b"], np.delete(np.arange(300), 200))
    np.testing.assert_array_equal(found["a"], found["b"])
    assert rig.dropped("b") == {"late": 1}


@pytest.mark.parametrize(
    ("rates", "sensors", "align", "lead"),
    [
        ((100, 40, 70), {}, {}, "b"),
        ((100, 97, 200), {}, {}, "a"),
        ((100, 40, 70), {"b": {"window_s": 1}}, {}, "c"),
        ((100, 40, 70), {}, {"lead": "a"}, "a"),
        ((100, 40, 70), {"b": {"window_s": 0.01}}, {"lead": "b"}, "b"),
    ],
)
def test_who_leads(rates, sensors, align, lead):
    stamps = {name: ticks(hz, 3) for name, hz in zip("abc", rates, strict=True)}
    rig = Rig({name: sensors.get(name, {}) for name in "abc"}, **align)
    rig.play(*(messages(name, t, size=4) for name, t in stamps.items())).finish()

    assert rig.timeline.status().lead == lead
    np.testing.assert_array_equal(rig.t_ns, stamps[lead])


def test_a_restart_keeps_the_lead_and_makes_tuples_at_once():
    first = Rig().play(messages("a", ticks(100, 1)), messages("b", ticks(80, 1)))
    t = ticks(100, 3, 2)
    second = Rig(saved=first.timeline.state()).play(messages("a", t), messages("b", t))

    assert second.timeline.status().lead == "b"
    np.testing.assert_array_equal(second.left_at, t)
    assert second.runs[0].segment == first.runs[0].segment + 1


def test_a_queue_sheds_its_oldest_samples_at_its_share_of_memory():
    t, frame = ticks(100, 6), np.zeros((600, 4096), np.float32)
    rig = Rig(memory={"budget_mib": 16}).play(messages("a", t), messages("b", t + 3600 * S, frame, arrivals=t))

    most = rig.config.memory.timeline_bytes // 2 // 2 // frame[0].nbytes  # half of one sensor's share
    assert most - 2 <= rig.sensor("b")["waiting"] <= most
    assert rig.dropped("b") == {"overflow": 600 - rig.sensor("b")["waiting"]}
