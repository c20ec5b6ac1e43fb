"""Which of a topic's unstamped messages are current, on a simulated clock."""

import sched
from types import SimpleNamespace

import numpy as np
import pytest

from coincide.adapters.live import backlog
from coincide.adapters.wire.mqtt_payloads import RECEIPT, Age

START_S = 1000
WIRE_HZ = 10_000


def marked(*runs_s, payload=b"1"):
    """For messages that arrive at those times: whether each is current, and how long it was held."""
    clock = SimpleNamespace(now_s=0)
    agenda = sched.scheduler(lambda: clock.now_s, lambda wait_s: setattr(clock, "now_s", clock.now_s + wait_s))
    passed = []

    def put(message):
        received_ns, age = RECEIPT.unpack(message[1])
        passed.append((received_ns, age == Age.FRESH, clock.now_s - received_ns / 1e9))

    marker = backlog.BacklogMarker(b"a", put, b"stamped".__eq__, lambda wait_s, call: agenda.enter(wait_s, 0, call))
    times_ns = np.rint((START_S + np.concatenate(runs_s)) * 1e9).astype(int).tolist()
    for t_ns in times_ns:
        agenda.enterabs(t_ns / 1e9, 0, marker.add, (payload, t_ns), {"is_retained": False})
    agenda.run()
    received_ns, is_current, held_s = map(np.array, zip(*passed, strict=True))
    assert received_ns.tolist() == times_ns
    return is_current, held_s


def steady(rate_hz, from_s, to_s):
    return np.arange(from_s, to_s, 1 / rate_hz)


@pytest.mark.slow
@pytest.mark.parametrize("rate_hz", [0.5, 10, 250, 1000, 5000])
@pytest.mark.parametrize("jitter_s", [0, 0.01])
def test_a_steady_topic_loses_nothing_at_its_start_or_after_a_pause(rate_hz, jitter_s):
    times_s = np.concatenate([steady(rate_hz, 0, 2), steady(rate_hz, 10, 12)])
    is_current, held_s = marked(np.sort(times_s + np.random.default_rng(0).uniform(0, jitter_s, len(times_s))))
    assert is_current.all()
    assert held_s.max() < (0.006 if rate_hz < 200 else 0.11 if rate_hz < 2000 else 1.01)


def test_a_fast_topic_that_comes_in_bunches_loses_nothing():
    assert marked(steady(500, 0, 2) // 0.04 * 0.04)[0].all()


@pytest.mark.parametrize("count", [2, 51, 700, 1030, 5000])
def test_only_the_last_of_a_backlog_is_current(count):
    is_current, _ = marked(np.arange(count) / WIRE_HZ, steady(1, 1, 3))
    assert is_current.tolist() == [False] * (count - 1) + [True] * 3


def test_a_slow_topics_backlog_is_known_though_it_drains_slowly():
    is_current, _ = marked(steady(2, 0, 5), steady(300, 100, 100.5))
    assert is_current.tolist() == [True] * 10 + [False] * 149 + [True]


def test_a_fast_topic_loses_only_its_backlog():
    is_current, _ = marked(np.arange(3000) / WIRE_HZ, steady(500, 0.3, 2))
    assert is_current[3000:].all()
    assert not is_current[:2850].any()


def test_stamped_messages_never_wait():
    assert marked(np.arange(700) / WIRE_HZ, payload=b"stamped")[1].max() < 1e-6


def test_what_is_held_has_a_limit(monkeypatch):
    monkeypatch.setattr(backlog, "MAX_HELD_BYTES", 100 * backlog.OVERHEAD_BYTES)
    _, held_s = marked(np.arange(5000) / WIRE_HZ)
    assert held_s[:-100].max() <= 100 / WIRE_HZ
