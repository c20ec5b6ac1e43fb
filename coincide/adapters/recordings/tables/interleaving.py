"""Tells from the readings whether a column's values stand for devices whose rows are interleaved.

Where the column changes its value, a reading is compared with the row before, and with the last row that had the new
value. One sensor is at least as likely to be nearer to the row before. A device is nearer to its own last row. A sign
test decides between the two, for each reading.

A switch makes a reading jump in the same way. But a switch holds for a while, or other readings carry on across it.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from coincide.adapters.recordings.tables.table import Column
from coincide.fusion.values import Array

MIN_SCORE = 3.7
"""In standard deviations of the sign test. One sensor's reading passes it by chance once in 10,000 times at most."""
MIN_JUMP_RATIO = 2
"""From one device to another, a reading must also jump this many times as far as it moves within a device."""
BRISK_SHARE = 0.25
"""Values that change at this share of the rows take turns, however many there are."""


def interleaves(key: Column, tags: Sequence[Column], readings: Sequence[Column]) -> bool:
    """Whether more readings jump with the key than carry on. Only rows that have the same `tags` are compared."""
    jumping, carrying_on = count_responses(key, tags, readings)
    return jumping > carrying_on


def count_responses(key: Column, tags: Sequence[Column], readings: Sequence[Column]) -> tuple[int, int]:
    """How many readings jump where the key changes, and how many carry on."""
    before = previous_rows(tags, len(key.cells))
    own = previous_rows([*tags, key], len(key.cells))
    turns = np.flatnonzero((own >= 0) & (own != before))
    if not _are_often(len(turns), key):
        return 0, 0
    values = np.array([column.by_row for column in readings]).reshape(-1, len(key.cells))
    across = np.abs(values[:, turns] - values[:, before[turns]])
    within = np.abs(values[:, turns] - values[:, own[turns]])
    signs = np.nan_to_num(np.sign(across - within))
    scores = sign_score(signs)
    jumped = np.nansum(across * np.abs(signs), axis=1)
    moved = np.nansum(within * np.abs(signs), axis=1)
    # A reading that never moves within a device only spells the key in another way.
    jumps = (scores > MIN_SCORE) & (jumped > MIN_JUMP_RATIO * moved) & (moved > 0)
    return int(jumps.sum()), int((scores < -MIN_SCORE).sum())


def sign_score(signs: Array) -> Array:
    """Along the last axis, in standard deviations. Ties do not count."""
    return signs.sum(axis=-1) / np.sqrt(np.maximum(np.abs(signs).sum(axis=-1), 1))


def _are_often(turn_count: int, key: Column) -> bool:
    """A device that seldom reports makes few turns, but at least half as many as rows in a random order would."""
    shares = np.array(list(Counter(key.cells).values())) / len(key.cells)
    by_chance = 1 - float(shares @ shares)
    return turn_count > min(BRISK_SHARE, by_chance / 2) * len(key.cells)


def previous_rows(columns: Sequence[Column], count: int) -> Array:
    """For each row, the last one before it with the same cells in those columns, or -1."""
    latest: dict[tuple[str, ...], int] = {}
    previous = np.empty(count, int)
    for row in range(count):
        cells = tuple(column.cells[row] for column in columns)
        previous[row] = latest.get(cells, -1)
        latest[cells] = row
    return previous
