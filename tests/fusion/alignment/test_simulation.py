"""Whole rigs under every fault at once, and streams that follow no rule at all."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coincide.fusion.values import Block
from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks

DURATION_S, LOOP_S = 60, 35


def check_invariants(rig):
    rig.check_counts()
    for before, after in pairwise(rig.runs):
        assert (before.segment, before.t_ns[-1]) < (after.segment, after.t_ns[0])
    last = {}
    for run in rig.runs:
        assert (np.diff(run.t_ns) > 0).all()
        assert np.any([batch.present for batch in run.sensors.values()], axis=0).all()
        for name, batch in run.sensors.items():
            assert np.isfinite(batch.inputs(batch.ends[batch.present])).all()
            if not batch.spec.points:  # in order, and no sample twice
                t_ns = [*last.get((name, run.segment), []), *batch.t_ns[batch.present].tolist()]
                assert t_ns == sorted(set(t_ns))
                last[name, run.segment] = t_ns[-1:]
    for name in rig.config.sensors:
        assert rig.sensor(name)["tuples"] == (rig.present(name).sum() if rig.runs else 0)


def troubled(rng, name, hz):
    """A sensor with jitter, loss, drift, strays, reordering, bursts and a loop. Each sample holds its true time."""
    true = ticks(hz, DURATION_S) + rng.integers(S // hz)
    true = true[rng.random(len(true)) > 0.02]
    elapsed = true - EPOCH
    stamps = EPOCH + elapsed % (LOOP_S * S) + (elapsed * rng.uniform(-2e-5, 2e-5)).astype(np.int64)
    stamps += rng.normal(0, 0.1 * S / hz, len(true)).astype(np.int64)
    stamps[rng.integers(50, len(true), 3)] += rng.choice([-1, 1], 3) * 86_400 * S
    sent = []
    for arrival, _, block in messages(name, stamps, elapsed / S, size=int(rng.integers(1, 6)), arrivals=true):
        stalled = -arrival % (7 * S) if -arrival % (7 * S) < 150 * MS else 0
        sent.append((arrival + stalled + int(rng.exponential(8 * MS)), name, block))
    return sent


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_rig_with_every_fault_still_pairs_what_was_coincident(seed):
    rng = np.random.default_rng(seed)
    rig = Rig({"a": {}, "b": {}, "c": {"window_s": 0.3}})
    rig.play(troubled(rng, "a", 40), troubled(rng, "b", 60), troubled(rng, "c", 100)).finish()

    check_invariants(rig)
    true = rig.complete()[1]
    assert len(true["a"]) > 0.92 * 40 * DURATION_S
    assert np.abs(true["a"] - true["b"]).max() < 0.04
    assert np.abs(true["a"] - true["c"][:, -1]).max() < 0.1
    assert np.ptp(true["c"], axis=1).max() < 0.32
    assert sorted(rig.reported("clock-reset")) == ["a", "b", "c"]


STEPS = st.sampled_from([0, 1, MS, 10 * MS, 10 * MS, 10 * MS, 400 * MS, -15 * MS, 2 * S, -3 * S, 10**15, -(10**15)])
VALUES = st.sampled_from([0.0, 1.0, -7.0, 2.5, np.nan, 1e30])
MESSAGES = st.tuples(
    st.sampled_from("abc"),
    st.lists(st.tuples(STEPS, VALUES), max_size=12),
    st.sampled_from([2, 2, 2, 3]),
    st.sampled_from([0, MS, 50 * MS, 700 * MS, 5 * S]),
)
SETTINGS = st.sampled_from(
    [
        {},
        {"window_s": 0.03},
        {"window_s": 1, "band_hz": [1, 10]},
        {"dejitter": True, "offset_s": 0.01},
        {"offset_s": -4e9},
        {"time_source": "arrival", "notch_hz": 5},
        {"time_source": "counter", "rate_hz": 100},
    ]
)


@pytest.mark.slow
@settings(max_examples=120)
@given(st.fixed_dictionaries(dict.fromkeys("abc", SETTINGS)), st.lists(MESSAGES, min_size=8, max_size=40))
def test_every_sample_ends_in_exactly_one_outcome(sensors, sent):
    rig, now, stamps = Rig(sensors), EPOCH, dict.fromkeys("abc", EPOCH)
    offered = dict.fromkeys("abc", 0)
    for name, samples, width, pause_ns in sent:
        now += pause_ns
        t_ns = stamps[name] + np.cumsum([step for step, _ in samples], dtype=np.int64)
        stamps[name] = t_ns[-1] if samples else stamps[name]
        if "time_source" in sensors[name]:
            t_ns[:] = now
        data = np.array([[value] * width for _, value in samples])
        rejected = rig.sensor(name)["rejected"]
        rig.play([(now, name, Block(t_ns, data))]).check_counts()
        offered[name] += len(samples) * (rig.sensor(name)["rejected"] == rejected)

    check_invariants(rig.finish())
    assert {name: rig.sensor(name)["received"] for name in "abc"} == offered
