from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from coincide.adapters.wire.trees import pack, unpack_as
from coincide.fusion import runs
from coincide.fusion.values import Tuples
from tests.fusion.rigs import PERIOD_NS, counting


def assert_each_input_is_its_own(tuples):
    ticks, windows = tuples.t_ns // PERIOD_NS, tuples.sensors["w"]
    np.testing.assert_array_equal(tuples.sensors["a"].inputs(tuples.sensors["a"].ends)[:, 0], ticks)
    np.testing.assert_array_equal(windows.inputs(windows.ends), ticks[:, None] + np.arange(-4, 1))


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8))
def test_joined_windows_store_each_sample_once(counts):
    edges = np.cumsum([0, *counts])
    joined = runs.join([counting(start, stop - start) for start, stop in pairwise(edges)])
    assert_each_input_is_its_own(joined)
    assert len(joined.sensors["w"].samples) == edges[-1] + 4


@given(st.lists(st.sets(st.integers(0, 19), min_size=1), min_size=2, max_size=5))
def test_any_selection_can_be_joined_again_and_again(choices):
    pieces = [runs.select(counting(20 * i, 20), np.array(sorted(rows))) for i, rows in enumerate(choices)]
    assert_each_input_is_its_own(runs.join([runs.join(pieces[:-1]), pieces[-1]]))


def test_a_sensor_left_out_of_a_run_is_absent_there():
    joined = runs.join([counting(0, 2), runs.without(counting(2, 2), ["w"]), counting(4, 1)])
    assert runs.presence(joined, ["w", "unknown"]).tolist() == [[True, True, False, False, True], [False] * 5]


def test_tuples_survive_being_sent():
    tuples = unpack_as(pack(counting(7, 9)), Tuples)
    assert_each_input_is_its_own(tuples)
    assert tuples.sensors["w"].spec == counting(0, 1).sensors["w"].spec
