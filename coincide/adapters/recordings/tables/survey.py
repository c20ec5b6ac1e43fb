"""What each column is besides time: readings, words, a counter, the quality of others, or nothing at all."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from coincide.adapters.recordings.names import loose
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.mending import CODES, HUGE
from coincide.adapters.recordings.tables.table import HEAD_ROWS, Column, Table
from coincide.adapters.recordings.tables.time_columns import CALENDAR_NAMES, TimeColumns
from coincide.adapters.recordings.time_words import TIME_WORDS, is_time_name

BAD_QUALITY = r"(?i)^(?:bad|uncertain|invalid|questionable|no ?data|comm\w* ?(?:fail|err))"
MIN_GOOD_QUALITY = 192
"""In OPC's codes."""
MIN_EARLY_READINGS = 5

_QUALITY = re.compile(r"(?i)status|quality|validity|\bq[ac]?\b|_q[ac]?$")
_COUNTER_WORDS = {"record", "index", "seq", "sequence", "frame", "row", "scan", "sample", "packet", "counter", "id"}
_COUNTER_WORDS |= {"no", "nr", "number"}
_CALENDAR_NAME = re.compile("|".join(CALENDAR_NAMES.values()))


class Survey:
    """Reads the whole file only where its first rows leave a doubt. `missing` are the user's codes for a gap."""

    def __init__(self, table: Table, times: TimeColumns, missing: Sequence[float] | None) -> None:
        self._table = table
        self._codes = [float(code) for code in CODES if code < 0] if missing is None else list(missing)
        self._huge = HUGE if missing is None else np.inf
        likeliest = times.with_twins(times.proposals[0]) if times.proposals else []
        self.has_several_clocks = len(likeliest) > 1
        self.time = [column for axis in likeliest for column in axis.columns]
        """The columns of the likeliest time axes."""
        stamps = {column for axis in times.proposals if axis.is_dated or len(axis.parts) > 1 for column in axis.columns}
        undated = [each for each in table.columns if times.kinds.get(each, "number") == "number" or len(each.values)]
        early = {column: self._early_readings(column) * column.holds_values for column in undated}
        counts = self.count([column for column in undated if not early[column]])
        self.numeric = [column for column in undated if early[column] or _holds_readings(counts[column])]
        self.late = {each for each in counts if self._early_readings(each) < MIN_EARLY_READINGS}
        """Columns with hardly a number in the first rows, which would leave the others' samples incomplete there."""
        self.dead = [column for column in counts if not counts[column]["filled"]]
        """Columns that never have a value."""
        no_text = {*self.numeric, *self.dead, *stamps}
        self.text = [column for column in counts if column not in no_text]
        self._qualities = [column for column in undated if _is_quality(column, is_numeric=column in no_text)]
        self.quality = {column: self._judged_by(column) for column in self._qualities}
        """The columns that each column of qualities is about."""
        self.echoes = {column for column in self.numeric if column in stamps or _echoes_time(column)}
        """Second clocks, fields of the calendar, and counters of rows."""
        no_readings = {*self.time, *self.quality, *self.echoes}
        self.readings = [column for column in self.numeric if column not in no_readings]

    def count(self, columns: Sequence[Column]) -> dict[Column, Counter[str]]:
        """How many cells of each column are `filled`, and how many of those are `numbers`, or `limits` like <0.5."""
        counts: dict[Column, Counter[str]] = {column: Counter() for column in columns}
        for frame, _ in self._table.frames() if columns else ():
            for column in columns:
                cells = frame[column.key].drop_nulls().cast(pl.String)
                rough = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
                is_code = (rough.is_in(self._codes) | (rough.abs() >= self._huge)).fill_null(False)
                cells = cells.filter(~is_code & ~cells.str.to_lowercase().is_in(numbers.MISSING))
                matching = partial(_matching, cells)
                counts[column].update(
                    filled=len(cells), numbers=matching(numbers.NUMERIC), limits=matching(numbers.LIMIT)
                )
        return counts

    def _early_readings(self, column: Column) -> int:
        return int((~np.isin(column.values, self._codes) & (np.abs(column.values) < self._huge)).sum())

    def _judged_by(self, quality: Column) -> list[Column]:
        """The columns that it is named after, or else those back to the quality before it, or else all."""
        excluded = {*self.time, *self._qualities}
        others = [column for column in self.numeric if column not in excluded]
        stem = loose(_QUALITY.sub("", quality.name))
        before = max((column.index for column in self._qualities if column.index < quality.index), default=-1)
        named = [column for column in others if column.loose_name == stem]
        return named or [column for column in others if before < column.index < quality.index] or others


def _is_quality(column: Column, *, is_numeric: bool) -> bool:
    if is_numeric:
        return "quality" in column.loose_name and MIN_GOOD_QUALITY in column.values and column.is_whole
    return bool(_QUALITY.search(column.name)) or "good" in map(str.lower, column.cells)


def _matching(cells: pl.Series, pattern: str) -> int:
    return int(cells.str.contains(pattern).sum())


def _holds_readings(count: Counter[str]) -> bool:
    """An instrument that is down may write status words for most of a file."""
    return 10 * (count["numbers"] + count["limits"]) > min(count["filled"], HEAD_ROWS)


def _echoes_time(column: Column) -> bool:
    """A name only raises the suspicion. A clock must also run one way, and a counter must count."""
    steps = column.steps * (-1 if (column.steps < 0).sum() > (column.steps > 0).sum() else 1)
    if not len(steps):
        return False
    wraps = steps <= -np.ptp(column.values) * 0.8
    if column.index == 0 and len(steps) > 1 and (column.steps == 1).all():
        return column.values[0] in (0, 1) or not column.words or _is_called_counter(column) or _is_called_clock(column)
    if _is_called_clock(column):
        return bool(((steps >= 0) | wraps).mean() > 0.95) and bool(steps.any() or column.is_whole)
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    return _is_called_counter(column) and column.is_whole and bool((np.isin(steps, (0, usual)) | wraps).mean() > 0.9)


def _is_called_clock(column: Column) -> bool:
    if len(column.words) == 1:
        return column.words != ["t"] and (is_time_name(column.name) or bool(_CALENDAR_NAME.fullmatch(column.words[0])))
    return not (TIME_WORDS - {"t"}).isdisjoint(column.words)


def _is_called_counter(column: Column) -> bool:
    return not _COUNTER_WORDS.isdisjoint(column.words)
