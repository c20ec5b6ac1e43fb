"""Trends as a round-robin archive at several resolutions, as in RRDtool.

Points of named series go in. Out come the mean, the lowest and the highest value of a series over any span, at a cost
that does not grow with the span. The extremes are kept so that thinning never hides a brief excursion.

1. A bucket of level k is 4**k seconds wide. One row holds every series, since a row for each would wear a flash card.
2. Points go into the finest level that their pace and their number allow. When a bucket's four children are complete,
   they are merged into it. All that this needs is in the file, so a crash leaves no hole in the coarser levels.
3. To make room, the level that has the most rows gives up its oldest. So the older a trend is, the coarser.
"""

import sqlite3
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from coincide.fusion.values import NS_PER_S, Array, Stamps

LEVELS = 11
"""The coarsest bucket is 12 days wide."""
CHILDREN = 4
MAX_SERIES = 1 << 14
MAX_BYTES_PER_S = 1200
"""Of the finest level. It gives a point a second to 33 tags, and one in 16 seconds to 500."""
THINNED_AT_ONCE = 1 / 64
MAX_POINTS = 800

_MEAN, _LOW, _HIGH = range(3)
_SERIES_BYTES = 3 * 4


class TrendPoint(NamedTuple):
    t_ns: int
    period_ns: int
    """The usual time from one row of the rig to the next."""
    names: Sequence[str]
    figures: Array
    """Of shape (series, 3): the mean, the lowest and the highest value since the last point. NaN where unknown."""


class Traces(NamedTuple):
    t_ns: Stamps
    width_ns: Stamps
    """Of the bucket that each point stands for."""
    figures: Array
    """Of shape (points, series, 3), as in a `TrendPoint`."""


class _Bucket(NamedTuple):
    t_ns: int
    """The mean time of its points."""
    weight: int
    """How many there were."""
    figures: Array


class Trends:
    """The caller commits."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def names(self) -> list[str]:
        return [name for (name,) in self._database.execute("SELECT name FROM series ORDER BY place")]

    def rename(self, old: str, new: str) -> None:
        """Series are named `KIND.SENSOR/CHANNEL`."""
        self._database.execute("UPDATE OR IGNORE series SET name = replace(name, ?, ?)", (f".{old}/", f".{new}/"))

    def add(self, points: Sequence[TrendPoint]) -> None:
        places = {name: place for place, name in enumerate(self.names())}
        for names, alike in groupby(points, lambda point: point.names):
            for name in names:
                if name not in places and len(places) < MAX_SERIES:
                    places[name] = len(places)
                    self._database.execute("INSERT INTO series VALUES (?, ?)", (places[name], name))
            own_places = np.array([places.get(name, -1) for name in names], int)
            for (level, bucket), members in groupby(alike, _bucket_of):
                laid_out = [_Bucket(point.t_ns, 1, _laid_out(point.figures, own_places)) for point in members]
                self._put(level, bucket, laid_out)

    def thin(self) -> bool:
        """Lets the oldest rows of the fullest level go. Returns whether there were any."""
        numbers = [self._numbers(level) for level in range(LEVELS)]
        level = max(range(LEVELS), key=lambda level: len(numbers[level]))
        if not numbers[level]:
            return False
        last = numbers[level][int(THINNED_AT_ONCE * len(numbers[level]))]
        self._database.execute("DELETE FROM trends WHERE level = ? AND number <= ?", (level, last))
        return True

    def extent(self) -> tuple[int, int] | None:
        """About the earliest time that there is a trend of, and that of the latest point."""
        firsts: list[int] = []
        lasts: list[int] = []
        for level in range(LEVELS):
            query = "SELECT t_ns FROM trends WHERE level = ? ORDER BY number {} LIMIT 1"
            firsts += self._database.execute(query.format("ASC"), (level,)).fetchone() or ()
            lasts += self._database.execute(query.format("DESC"), (level,)).fetchone() or ()
        return (min(firsts), max(lasts)) if firsts else None

    def read(self, names: Sequence[str], start_ns: int, stop_ns: int, max_points: int = MAX_POINTS) -> Traces:
        """At the finest resolution that is left, and that gives no more than about `max_points`."""
        known = {name: place for place, name in enumerate(self.names())}
        places = np.array([known.get(name, -1) for name in names], int)
        fitting = (level for level in range(LEVELS) if stop_ns - start_ns <= max_points * _width_ns(level))
        wanted = next(fitting, LEVELS - 1)
        points = []
        for level in range(LEVELS):
            for t_ns, blob in self._rows(level, wanted, start_ns, stop_ns):
                points.append((t_ns, _width_ns(level), _taken(_unpacked(blob), places)))
        points.sort(key=lambda point: point[0])
        return Traces(
            np.array([point[0] for point in points], np.int64),
            np.array([point[1] for point in points], np.int64),
            np.array([point[2] for point in points], np.float32).reshape(len(points), len(names), 3),
        )

    def _rows(self, level: int, wanted: int, start_ns: int, stop_ns: int) -> sqlite3.Cursor:
        """Finer levels add what has not been merged yet, and coarser ones what has been thinned away."""
        first = start_ns // _width_ns(level)
        last = stop_ns // _width_ns(level)
        if level < wanted:
            unmerged = (self._latest_bucket(level) or 0) // CHILDREN * CHILDREN
            first = max(first, unmerged)
            last = min(last, unmerged + CHILDREN - 1)
        childless = f"""AND NOT EXISTS (
            SELECT 1 FROM trends child WHERE child.level = own.level - 1
            AND child.bucket BETWEEN own.bucket * {CHILDREN} AND own.bucket * {CHILDREN} + {CHILDREN - 1})"""
        return self._database.execute(
            f"""SELECT t_ns, figures FROM trends own WHERE level = ? AND bucket BETWEEN ? AND ?
            AND t_ns BETWEEN ? AND ? {childless if level > wanted else ""}""",
            (level, first, last, start_ns, stop_ns),
        )

    def _put(self, level: int, bucket: int, members: list[_Bucket]) -> None:
        """If the sensors' clock has gone back, the new bucket takes the place of the old."""
        latest = self._latest_bucket(level)
        if latest == bucket:
            members = self._buckets(level, bucket, bucket) + members
        elif latest is not None and latest // CHILDREN != bucket // CHILDREN and level + 1 < LEVELS:
            parent = latest // CHILDREN
            self._put(level + 1, parent, self._buckets(level, parent * CHILDREN, (parent + 1) * CHILDREN - 1))
        merged = _merged(members)
        number = self._numbers(level).stop - (latest == bucket)
        row = (level, bucket, number, merged.t_ns, merged.weight, merged.figures.astype("<f4").tobytes())
        self._database.execute("INSERT OR REPLACE INTO trends VALUES (?, ?, ?, ?, ?, ?)", row)

    def _buckets(self, level: int, first: int, last: int) -> list[_Bucket]:
        query = "SELECT t_ns, weight, figures FROM trends WHERE level = ? AND bucket BETWEEN ? AND ?"
        rows = self._database.execute(query, (level, first, last))
        return [_Bucket(t_ns, weight, _unpacked(blob)) for t_ns, weight, blob in rows]

    def _latest_bucket(self, level: int) -> int | None:
        query = "SELECT bucket FROM trends WHERE level = ? ORDER BY number DESC LIMIT 1"
        row = self._database.execute(query, (level,)).fetchone()
        return row[0] if row else None

    def _numbers(self, level: int) -> range:
        """A level's rows are numbered as they are written, so that they need not be counted."""
        (first,) = self._database.execute("SELECT min(number) FROM trends WHERE level = ?", (level,)).fetchone()
        (last,) = self._database.execute("SELECT max(number) FROM trends WHERE level = ?", (level,)).fetchone()
        return range(0) if first is None else range(first, last + 1)


def _width_ns(level: int) -> int:
    return NS_PER_S * CHILDREN**level


def _bucket_of(point: TrendPoint) -> tuple[int, int]:
    """A level whose parent's buckets hold one row each would only repeat its parent."""
    min_width_ns = max(point.period_ns / CHILDREN, NS_PER_S * len(point.names) * _SERIES_BYTES / MAX_BYTES_PER_S)
    level = next((level for level in range(LEVELS) if _width_ns(level) >= min_width_ns), LEVELS - 1)
    return level, point.t_ns // _width_ns(level)


def _laid_out(figures: Array, places: Array) -> Array:
    laid_out = np.full((places.max(initial=-1) + 1, 3), np.nan, np.float32)
    is_held = np.abs(figures) <= np.finfo(np.float32).max
    laid_out[places[places >= 0]] = np.where(is_held, figures, np.nan)[places >= 0]
    return laid_out


def _taken(figures: Array, places: Array) -> Array:
    """A row from before a series began has no place for it."""
    is_there = (places >= 0) & (places < len(figures))
    taken = np.full((len(places), 3), np.nan, np.float32)
    taken[is_there] = figures[places[is_there]]
    return taken


def _unpacked(blob: bytes) -> Array:
    return np.frombuffer(blob, "<f4").reshape(-1, 3)


def _merged(members: list[_Bucket]) -> _Bucket:
    if len(members) == 1:
        return members[0]
    figures = np.full((len(members), max(len(member.figures) for member in members), 3), np.nan)
    for own, member in zip(figures, members, strict=True):
        own[: len(member.figures)] = member.figures
    weights = np.array([member.weight for member in members])
    is_known = np.isfinite(figures[..., _MEAN])
    known_weights = weights @ is_known
    means = weights @ np.where(is_known, figures[..., _MEAN], 0) / np.where(known_weights, known_weights, np.nan)
    weight = int(weights.sum())
    t_ns = sum(member.t_ns * member.weight for member in members) // weight
    extremes = [np.fmin.reduce(figures[..., _LOW]), np.fmax.reduce(figures[..., _HIGH])]
    return _Bucket(t_ns, weight, np.column_stack([means, *extremes]))
