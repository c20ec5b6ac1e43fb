"""Pairs marked alike or unlike, and all that follows from them.

- Being alike is transitive, so the alike marks divide the samples into groups.
- One unlike mark between two groups makes every pair across them unlike.
- An unlike mark within a group is a contradiction.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array, csgraph

from coincide.errors import UserError
from coincide.fusion.values import Array

MAX_IMPLIED = 100_000
"""The pairs that follow grow with the square of the marks. FeatureHistory this many, a random share stands for them."""


class Contradiction(UserError):
    def __init__(self, marks: list[int]) -> None:
        super().__init__(f"The marks {marks} contradict each other.")
        self.marks = marks
        """An unlike mark, then the alike ones that lead from one of its samples to the other."""


class Constraints(NamedTuple):
    pairs: NDArray[np.intp]
    """Of shape (n, 2): indices of samples."""
    alike: NDArray[np.bool_]

    def groups(self, samples: int) -> NDArray[np.intp]:
        """The number of each sample's group. Raises Contradiction."""
        one, other = self.pairs[self.alike].T
        graph = coo_array((np.ones(len(one)), (one, other)), shape=(samples, samples))
        _, group = csgraph.connected_components(graph, directed=False)
        clashes = np.flatnonzero(~self.alike & (group[self.pairs[:, 0]] == group[self.pairs[:, 1]]))
        if len(clashes):
            raise Contradiction([int(clashes[0]), *self._chain(graph, *self.pairs[clashes[0]])])
        return group

    def closure(self, group: NDArray[np.intp], rng: np.random.Generator, limit: int = MAX_IMPLIED) -> "Constraints":
        """The marks and those that they imply: each pair of different samples once, the lower index first."""
        members = np.argsort(group, kind="stable")
        sizes = np.bincount(group)
        starts = sizes.cumsum() - sizes
        left, right = np.unique(np.sort(group[self.pairs], axis=1), axis=0).T
        # The pairs across each two related groups are numbered, so that they can be drawn without being listed.
        counts = sizes[left] * sizes[right]
        total = counts.sum()
        numbers = np.arange(total) if total <= limit else rng.choice(total, limit, replace=False)
        block = np.searchsorted(counts.cumsum(), numbers, side="right")
        row, column = np.divmod(numbers - (counts.cumsum() - counts)[block], sizes[right[block]])
        ones = members[starts[left[block]] + row]
        others = members[starts[right[block]] + column]
        implied = np.stack([ones, others], axis=1)
        low, high = np.sort(np.concatenate([self.pairs, implied]), axis=1).T
        codes = low * len(group) + high
        low, high = np.divmod(np.unique(codes[low != high]), len(group))
        return Constraints(np.stack([low, high], axis=1), group[low] == group[high])

    def with_selves(self) -> "Constraints":
        """Adds each marked sample as alike to itself, which nothing in the network's structure ensures."""
        marked = np.unique(self.pairs)
        selves = np.stack([marked, marked], axis=1)
        return Constraints(np.concatenate([self.pairs, selves]), np.append(self.alike, np.ones(len(marked), bool)))

    def _chain(self, graph: coo_array, start: int, end: int) -> list[int]:
        """The fewest alike marks that lead from one sample to another."""
        _, towards_end = csgraph.breadth_first_order(graph, end, directed=False)
        path = [start]
        while path[-1] != end:
            path.append(towards_end[path[-1]])
        mark_of = {frozenset(self.pairs[mark]): int(mark) for mark in np.flatnonzero(self.alike)}
        return [mark_of[frozenset(step)] for step in pairwise(path)]


def draw_constraints(classes: Array, kc: float, rng: np.random.Generator) -> Constraints:
    """Random marks of each kind, until the graph of each kind has `kc` times as many components as samples."""
    count = len(classes)
    kinds = len(np.unique(classes))
    components = int(kc * count)
    if not 2 <= kinds <= components < count:
        raise UserError(
            f"kc = {kc} asks for {components} components among {count} samples of {kinds} classes. "
            "Give at least two classes, and a kc below 1 that leaves a component for each."
        )
    marks = []
    for alike in (True, False):
        graph = DisjointSet(range(count))
        while graph.n_subsets > components:
            one, other = rng.integers(count, size=2).tolist()
            if one != other and (classes[one] == classes[other]) == alike:
                graph.merge(one, other)
                marks.append((one, other))
    pairs = np.array(marks)
    return Constraints(pairs, classes[pairs[:, 0]] == classes[pairs[:, 1]])
