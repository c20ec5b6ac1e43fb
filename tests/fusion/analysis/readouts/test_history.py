import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from coincide.fusion.analysis.readouts.history import History


@settings(max_examples=25, deadline=None)
@given(st.integers(1, 3000), st.integers(100, 900))
def test_every_moment_within_reach_is_found_and_the_newer_the_more_exactly(total, run):
    history, total = History({}, limit_bytes=1), 5 * total
    for first in range(0, total, run):
        numbers = np.arange(first, min(first + run, total))
        numbers = numbers[history.wanted(numbers)]
        history.add({"t_ns": 10 * numbers, "segment": 0 * numbers, "number": numbers})
    asked = np.arange(max(0, total - history.reach + 1024), total)
    rows = history.find(10 * asked, 10)
    assert (rows >= 0).all()
    assert (np.abs(history.rows["number"][rows] - asked) <= (total - asked) // 2).all()
    assert len(history.rows["number"]) < 100
    assert history.find(np.array([-30, 10 * total + 100]), 10).tolist() == [-1, -1]
