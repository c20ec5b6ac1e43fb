"""What each column is besides time: readings, words, a counter, the quality of others, or nothing at all."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from coincide.adapters.recordings.names import loose, without_unit
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.mending import CODES, HUGE
from coincide.adapters.recordings.tables.table import HEAD_ROWS, Column, Table
from coincide.adapters.recordings.tables.time_columns import CALENDAR_NAMES, TimeColumns, is_dated
from coincide.adapters.recordings.time_words import TIME_WORDS, is_time_name

BAD_QUALITY = r"(?i)^(?:bad|uncertain|invalid|questionable|no ?data|comm\w* ?(?:fail|err))"
MIN_GOOD_QUALITY = 192
"""In OPC's codes."""
MIN_EARLY_READINGS = 5

_QUALITY = re.compile(r"(?i)status|quality|validity|\bq[ac]?\b|_q[ac]?$")
_COUNTER_WORDS = {"record", "index", "seq", "sequence", "frame", "row", "scan", "sample", "packet", "counter", "id"}
_COUNTER_WORDS |= {"no", "nr", "number"}
_CALENDAR_NAME = re.compile("|".join(CALENDAR_NAMES.values()))


def key_of(column: Column) -> str:
    return loose(without_unit(column.name))


class Survey:
    """Reads the whole file only where its first rows leave a doubt. `missing` are the user's codes for a gap."""

    def __init__(self, table: Table, times: TimeColumns, missing: Sequence[float] | None) -> None:
        self._table = table
        self._codes = [float(code) for code in CODES if code < 0] if missing is None else list(missing)
        self._huge = HUGE if missing is None else np.inf
        likeliest = times.with_twins(times.proposals[0]) if times.proposals else []
        self.has_several_clocks = len(likeliest) > 1
        self.time = [column for axis in likeliest for column in axis.values()]
        """The columns of the likeliest time axes."""
        calendars = [column for axis in times.proposals if is_dated(axis) or len(axis) > 1 for column in axis.values()]
        undated = [
            column for column in table.columns if len(column.values) or not column.filled or not column.holds_values
        ]
        sure = [column for column in undated if column.holds_values and self._early_readings(column)]
        doubtful = [column for column in undated if column not in sure]
        counts = self.count(doubtful)
        self.numeric = [column for column in undated if column in sure or _holds_readings(counts[column])]
        self.late = [
            each for each in doubtful if each in self.numeric and self._early_readings(each) < MIN_EARLY_READINGS
        ]
        """Columns whose numbers begin far down, which would leave the others' samples incomplete until then."""
        self.dead = [column for column in doubtful if not counts[column]["filled"]]
        """Columns that never have a value."""
        self.text = [each for each in doubtful if each not in (*self.numeric, *self.dead, *calendars)]
        self.quality = {column: self._judged_by(column) for column in undated if self._is_quality(column)}
        """The columns that each column of qualities is about."""
        self.echoes = [column for column in self.numeric if column in calendars or _echoes_time(column)]
        """Second clocks, fields of the calendar, and counters of rows."""
        self.readings = [each for each in self.numeric if each not in (*self.time, *self.quality, *self.echoes)]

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

    def _is_quality(self, column: Column) -> bool:
        cells = {cell.lower() for cell in column.cells} - {""}
        if column in self.numeric:
            return "quality" in key_of(column) and str(MIN_GOOD_QUALITY) in cells and column.is_whole
        return bool(_QUALITY.search(column.name)) or "good" in cells

    def _judged_by(self, quality: Column) -> list[Column]:
        """The columns that it is named after, or else those back to the quality before it, or else all."""
        others = [column for column in self.numeric if column not in self.time and not self._is_quality(column)]
        stem = loose(_QUALITY.sub("", quality.name))
        earlier = (column.index for column in self._table.columns[: quality.index] if self._is_quality(column))
        before = max(earlier, default=-1)
        named = [column for column in others if key_of(column) == stem]
        return named or [column for column in others if before < column.index < quality.index] or others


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
