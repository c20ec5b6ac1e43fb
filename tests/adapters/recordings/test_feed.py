"""The feed keeps file order, whatever the stamps do, and never crawls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coincide.adapters.recordings import Recording, Source
from coincide.config import RigConfig
from coincide.fusion.alignment.slices import SLICE_NS
from coincide.fusion.values import NS_PER_S, Block
from coincide.offline.replay import align
from tests.adapters.recordings.files import EPOCH_NS

DAY_NS = 86_400 * NS_PER_S


def ticks(seconds, rate_hz=100):
    return np.arange(0, seconds * NS_PER_S, NS_PER_S // rate_hz)


def recording(length=64, offsets=None, **stamps):
    def source(t_ns):
        blocks = [
            Block(t_ns[i : i + length], np.arange(len(t_ns))[i : i + length]) for i in range(0, len(t_ns), length)
        ]
        return Source(lambda _: iter(blocks), len(t_ns))

    config = RigConfig(sensors={name: {"offset_s": (offsets or {}).get(name, 0)} for name in stamps})
    return Recording(config, {name: source(np.array(t_ns, np.int64)) for name, t_ns in stamps.items()})


def arrivals(played, name):
    return np.array([now_ns for now_ns, blocks in played.slices() if name in blocks for _ in blocks[name].t_ns])


def complete_tuples(played):
    runs = []
    summary = align(played, [runs.append])
    whole = [run for run in runs if len(run.sensors) == 2]
    return sum(int((run.sensors["a"].present & run.sensors["b"].present).sum()) for run in whole), summary


STAMPS = st.lists(st.integers(-20, 20).map(lambda n: n * 10**8) | st.integers(-(2**63), 2**63 - 1), max_size=30)


@given(STAMPS, STAMPS, st.integers(1, 9))
def test_any_stamps_come_once_and_in_file_order_as_time_rises(a, b, length):
    slices = list(recording(length, a=a, b=b).slices())
    assert [now_ns for now_ns, _ in slices] == sorted({now_ns for now_ns, _ in slices})
    for name, stamps in (("a", a), ("b", b)):
        assert [t for _, blocks in slices if name in blocks for t in blocks[name].t_ns.tolist()] == stamps


@given(st.lists(st.integers(-20, 20).map(lambda n: n * 10**8), max_size=30), st.integers(1, 9))
def test_arrival_does_not_depend_on_how_the_file_is_cut_into_blocks(a, length):
    assert arrivals(recording(length, a=a), "a").tolist() == arrivals(recording(a=a), "a").tolist()


def test_a_sample_arrives_at_the_end_of_its_slice_with_the_offset_applied():
    late_ns = arrivals(recording(offsets={"a": 2.5}, a=ticks(3)), "a") - ticks(3) - 2_500_000_000
    assert late_ns.min() == 0
    assert late_ns.max() < SLICE_NS


@pytest.mark.parametrize("stray_ns", [DAY_NS, -DAY_NS, 3 * NS_PER_S, -3 * NS_PER_S])
@pytest.mark.parametrize("where", [0, 5, 63, 64, 500])
def test_a_stray_stamp_moves_no_other_sample(stray_ns, where):
    spoiled = ticks(10)
    spoiled[where] += stray_ns
    moved = arrivals(recording(a=spoiled), "a") != arrivals(recording(a=ticks(10)), "a")
    assert set(np.flatnonzero(moved)) <= {where}


def test_a_recording_that_loops_is_one_reset_a_lap_for_each_sensor():
    pairs, summary = complete_tuples(recording(a=np.tile(ticks(10), 4), b=np.tile(ticks(10, 20)[:-3], 4)))
    assert sorted(e["sensor"] for e in summary["events"] if e["kind"] == "clock-reset") == ["a"] * 3 + ["b"] * 3
    assert pairs >= 4 * 197 - 3


def test_epochs_far_apart_are_played_together_and_diagnosed():
    apart = recording(a=ticks(20), b=EPOCH_NS + ticks(20))
    assert len(list(apart.slices())) <= 202
    pairs, summary = complete_tuples(apart)
    assert pairs == 0
    assert "offset_s = -1700000000" in summary["diagnosis"][0]["message"]
    assert complete_tuples(recording(offsets={"b": -1.7e9}, a=ticks(20), b=EPOCH_NS + ticks(20)))[0] == 2000


def test_a_year_of_silence_takes_a_few_steps():
    class Restless:
        deadline_ns = 0

        def push(self, sensor, block, now_ns):
            pass

        def steady_period_ns(self, stamps_ns):
            return 0

    steps = list(recording(a=[0, 365 * DAY_NS]).drive(Restless(), lambda now_ns: now_ns))
    assert steps == sorted(set(steps))
    assert 10 < len(steps) < 40


def test_a_wide_export_is_played_some_rows_at_a_time_and_a_tag_may_begin_months_late():
    t_ns = EPOCH_NS + np.arange(60) * DAY_NS
    stamps = {f"tag{i:03}": t_ns for i in range(128)} | {"tag000": np.delete(t_ns, [21, 22]), "tag127": t_ns[40:]}
    runs = []
    summary = align(recording(**stamps), [runs.append])

    assert len(runs) < 30
    assert np.concatenate([run.t_ns for run in runs]).tolist() == t_ns.tolist()
    assert {name: sensor["tuples"] for name, sensor in summary["sensors"].items()} == {
        name: len(each) for name, each in stamps.items()
    }
