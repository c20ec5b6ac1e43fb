from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csgraph

from coincide.errors import UserError
from coincide.fusion.analysis.readouts.constraints import Constraints, draw_constraints

CLASSES = np.arange(60) % 3


def marked(pairs):
    pairs = np.array(pairs)
    return Constraints(pairs, np.equal(*CLASSES[pairs].T))


def as_dict(marks):
    return dict(zip(map(tuple, marks.pairs.tolist()), marks.alike.tolist(), strict=True))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=12))
def test_closure_is_what_the_two_rules_derive(pairs):
    marks = marked(pairs)
    known = {frozenset(pair): alike for pair, alike in as_dict(marks).items() if pair[0] != pair[1]}
    for _ in range(4):
        for (one, one_alike), (other, other_alike) in combinations(list(known.items()), 2):
            if one & other and (one_alike or other_alike):
                known[one ^ other] = one_alike and other_alike
    closed = marks.closure(marks.groups(10), np.random.default_rng(0))
    assert as_dict(closed) == {tuple(sorted(pair)): alike for pair, alike in known.items()}


def test_a_large_closure_is_sampled_and_keeps_the_marks():
    marks = marked([(i, i + 3) for i in range(57)] + [(0, 1), (1, 2)])
    closed = marks.closure(marks.groups(60), np.random.default_rng(0), limit=100)
    assert 59 < len(closed.pairs) <= 159
    assert as_dict(marks).items() <= as_dict(closed).items() == as_dict(marked(closed.pairs)).items()


def test_a_contradiction_names_its_marks_and_no_others():
    marks = Constraints(np.array([(0, 1), (4, 5), (2, 1), (2, 3), (0, 2)]), np.array([1, 1, 1, 1, 0], bool))
    with pytest.raises(UserError, match=r"marks \[4, 0, 2\]"):
        marks.groups(6)


@pytest.mark.parametrize("alike", [True, False])
def test_each_graph_is_drawn_down_to_kc_components(alike):
    marks = draw_constraints(CLASSES, 0.7, np.random.default_rng(0))
    edges = marks.pairs[marks.alike == alike]
    assert (np.equal(*CLASSES[edges].T) == alike).all()
    assert csgraph.connected_components(coo_array((np.ones(len(edges)), edges.T), shape=(60, 60)))[0] == 42


@pytest.mark.parametrize(("classes", "kc"), [(CLASSES, 0.01), (CLASSES, 1.0), (np.zeros(60), 0.7)])
def test_an_unreachable_kc_is_refused(classes, kc):
    with pytest.raises(UserError, match="kc"):
        draw_constraints(classes, kc, np.random.default_rng(0))
