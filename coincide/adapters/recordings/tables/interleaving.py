"""Tells from the readings whether a column's values stand for devices whose rows are interleaved.

Where the column changes its value, a reading is compared with the row before, and with the last row that had the new
value. One sensor is at least as likely to be nearer to the row before. A device is nearer to its own last row. A sign
test decides between the two, for each reading.

A switch makes a reading jump in the same way. But a switch holds for a while, or other readings carry on across it.

Devices that lie within their noise of each other make no such jumps. Their levels are compared by Kruskal and Wallis's
test, once the course that they have in common is taken out. Any two related readings would pass that test, so it means
something only for a column whose values are dealt out as devices' turns are: evenly, and without holding for a while.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from coincide.adapters.recordings.tables.table import Column
from coincide.fusion.values import Array

MIN_SCORE = 3.7
"""In standard deviations of the sign test. One sensor's reading passes it by chance once in 10,000 times at most."""
MIN_JUMP_RATIO = 2
"""From one device to another, a reading must also jump this many times as far as it moves within a device."""
BRISK_SHARE = 0.25
"""Values that change at this share of the rows take turns, however many there are."""
LEVELS_RISK = 1e-4
"""That the levels of any reading differ by chance, between the values of a column that has no bearing on them."""
MIN_EVEN_SHARE = 0.6
"""Of an equal share of the rows. A flag, or the outer values of a coarse reading, come more seldom."""
MAX_HOLDING_ERRORS = 3.0
"""A value that follows itself more often than by chance, by so many standard errors, holds for a while."""
COURSE_ROUNDS = 3
"""The common course is a moving mean over so many rounds of all the values."""


def interleaves(key: Column, tags: Sequence[Column], readings: Sequence[Column]) -> bool:
    """Whether more readings jump with the key than carry on. Only rows that have the same `tags` are compared."""
    before = _previous_rows(tags, len(key.cells))
    own = _previous_rows([*tags, key], len(key.cells))
    turns = np.flatnonzero((own >= 0) & (own != before))
    if not _are_often(len(turns), key):
        return False
    values = np.array([column.by_row for column in readings]).reshape(-1, len(key.cells))
    across = np.abs(values[:, turns] - values[:, before[turns]])
    within = np.abs(values[:, turns] - values[:, own[turns]])
    signs = np.nan_to_num(np.sign(across - within))
    scores = signs.sum(axis=1) / np.sqrt(np.maximum(np.abs(signs).sum(axis=1), 1))
    jumped = np.nansum(across * np.abs(signs), axis=1)
    moved = np.nansum(within * np.abs(signs), axis=1)
    # A reading that never moves within a device only spells the key in another way.
    jumps = (scores > MIN_SCORE) & (jumped > MIN_JUMP_RATIO * moved) & (moved > 0)
    carries_on = scores < -MIN_SCORE
    return bool(jumps.sum() > carries_on.sum())


def is_dealt_out(key: Column) -> bool:
    """Whether its values come about equally often, in a rota or as if by lot."""
    cells = np.array(key.cells)
    shares = np.unique(cells, return_counts=True)[1] / len(cells)
    by_chance = float(shares @ shares)
    standard_error = np.sqrt(by_chance * (1 - by_chance) / len(cells))
    holds = np.mean(cells[1:] == cells[:-1]) > by_chance + MAX_HOLDING_ERRORS * standard_error
    return bool(shares.min() * len(shares) >= MIN_EVEN_SHARE and not holds)


def levels_differ(key: Column, readings: Sequence[Column]) -> bool:
    """Whether some reading lies higher with one of the key's values than with another."""
    groups = np.unique(key.cells, return_inverse=True)[1]
    scores = [_level_score(reading.by_row, groups) for reading in readings]
    return bool(scores) and max(scores) > -NormalDist().inv_cdf(LEVELS_RISK / len(scores))


def _level_score(values: Array, groups: Array) -> float:
    """Kruskal and Wallis's statistic, which is chi-squared, as a normal score by Wilson and Hilferty's cube root."""
    is_known = np.isfinite(values)
    values = values[is_known]
    _, firsts, groups = np.unique(groups[is_known], return_index=True, return_inverse=True)
    degrees = len(firsts) - 1
    width = COURSE_ROUNDS * len(firsts)
    # A reading that never moves within a device only spells the key in another way.
    if degrees < 1 or len(values) < 2 * width or (values == values[firsts][groups]).all():
        return 0.0
    course = np.convolve(values, np.ones(width) / width, "valid")
    middle = slice(width // 2, width // 2 + len(course))
    residuals = values[middle] - course
    ordered = np.sort(residuals)
    ranks = (ordered.searchsorted(residuals) + ordered.searchsorted(residuals, "right") - len(ordered)) / 2
    sums = np.bincount(groups[middle], ranks)
    counts = np.bincount(groups[middle]).clip(1)
    # The course takes a part of the noise with it, but nothing of what a rota's values differ by.
    noise = ranks.var() / (1 - 1 / width) + 1e-12
    statistic = (sums**2 / counts).sum() / noise
    variance = 2 / (9 * degrees)
    return float((np.cbrt(statistic / degrees) - 1 + variance) / np.sqrt(variance))


def _are_often(turn_count: int, key: Column) -> bool:
    """A device that seldom reports makes few turns, but at least half as many as rows in a random order would."""
    shares = np.array(list(Counter(key.cells).values())) / len(key.cells)
    by_chance = 1 - float(shares @ shares)
    return turn_count > min(BRISK_SHARE, by_chance / 2) * len(key.cells)


def _previous_rows(columns: Sequence[Column], count: int) -> Array:
    """For each row, the last one before it with the same cells in those columns, or -1."""
    latest: dict[tuple[str, ...], int] = {}
    previous = np.empty(count, int)
    for row in range(count):
        cells = tuple(column.cells[row] for column in columns)
        previous[row] = latest.get(cells, -1)
        latest[cells] = row
    return previous
