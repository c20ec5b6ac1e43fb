"""What each column is besides time: readings, words, a counter, the quality of others, or nothing at all."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from coincide.adapters.recordings import pictures
from coincide.adapters.recordings.names import loose, without_unit
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.missing_codes import CODES, HUGE
from coincide.adapters.recordings.tables.table import HEAD_ROWS, Column, Table
from coincide.adapters.recordings.tables.time_columns import CALENDAR_NAMES, TimeColumns
from coincide.adapters.recordings.time_words import TIME_WORDS, unit_named, words_of
from coincide.fusion.values import Array

BAD_QUALITY = r"(?i)^(?:bad|uncertain|invalid|questionable|no ?data|comm\w* ?(?:fail|err))"
MIN_GOOD_QUALITY = 192
"""In OPC's codes."""

_QUALITY = re.compile(r"(?i)status|quality|validity|\bq[ac]?\b|_q[ac]?$")
_VALUE = re.compile(r"(var|tag|raw|numeric|float)?(value|val|reading|state|wert|messwert|payload)")
_UNIT = re.compile(r"units?(ofmeasure\w*)?|uom")
_COUNTER_WORDS = {"record", "index", "seq", "sequence", "frame", "row", "scan", "sample", "packet", "counter", "id"}
_COUNTER_WORDS |= {"no", "nr", "number"}
_CALENDAR_NAME = re.compile("|".join(CALENDAR_NAMES.values()))


class ColumnSurvey:
    """Reads the whole file only where its first rows leave a doubt. `missing` are the user's codes for a gap."""

    def __init__(self, table: Table, times: TimeColumns, missing: Sequence[float] | None) -> None:
        self._table = table
        self._missing = missing
        self._counts: dict[Column, Counter[str]] = {}
        self.has_several_clocks = len(times.likeliest) > 1
        self.time = [column for axis in times.likeliest for column in axis.columns]
        """The columns of the likeliest time axes."""
        stamps = {column for axis in times.proposals if axis.is_dated or len(axis.parts) > 1 for column in axis.columns}
        undated = [column for column in table.columns if not column.holds_dates]
        early = set(filter(self._has_early_readings, undated))
        counts = self.count([column for column in undated if column not in early])
        self.numeric = [column for column in undated if column in early or _holds_readings(counts[column])]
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
        self.value = [column for column in (*self.readings, *self.text) if _VALUE.fullmatch(column.loose_name)][:1]
        """The column that is called the value, if there is one."""
        self.units = [column for column in self.text if _UNIT.fullmatch(column.loose_name)]
        self.pictures = [column for column in self.text if pictures.is_picture(column.cells[0])]
        no_tags = {*self.time, *self.quality, *self.value, *self.pictures}
        self.words = [column for column in self.text if column not in no_tags]
        self.wholes = [column for column in self.numeric if column.is_whole and column not in no_tags]
        """These whole numbers, like those words, could say which sensor a row is from."""

    def count(self, columns: Sequence[Column]) -> dict[Column, Counter[str]]:
        """How many cells of each column are `filled`, and how many of those are `numbers`, or `limits` like <0.5."""
        new: dict[Column, Counter[str]] = {column: Counter() for column in set(columns) - self._counts.keys()}
        for frame, _ in self._table.frames() if new else ():
            for column, count in new.items():
                cells = frame[column.key].drop_nulls().cast(pl.String)
                rough = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
                cells = cells.filter(~self._is_code(rough.to_numpy()))
                cells = cells.filter(~cells.str.to_lowercase().is_in(numbers.MISSING))
                count["filled"] += len(cells)
                count["numbers"] += int(cells.str.contains(numbers.NUMERIC).sum())
                count["limits"] += int(cells.str.contains(numbers.LIMIT).sum())
        self._counts |= new
        return {column: self._counts[column] for column in columns}

    def _has_early_readings(self, column: Column) -> bool:
        return column.holds_values and not self._is_code(column.values).all()

    def _is_code(self, values: Array) -> Array:
        """Beyond doubt. A column of nothing but 999 may well hold readings."""
        if self._missing is not None:
            return np.isin(values, self._missing)
        return np.isin(values, CODES) & (values < 0) | (np.abs(values) >= HUGE)

    def _judged_by(self, quality: Column) -> list[Column]:
        """The columns that it is named after, or else those back to the quality before it, or else all."""
        excluded = {*self.time, *self._qualities}
        others = [column for column in self.numeric if column not in excluded]
        stem = loose(_QUALITY.sub("", quality.name))
        before = max((column.index for column in self._qualities if column.index < quality.index), default=-1)
        named = [column for column in others if loose(without_unit(column.name)) == stem]
        return named or [column for column in others if before < column.index < quality.index] or others


def _is_quality(column: Column, *, is_numeric: bool) -> bool:
    if is_numeric:
        return "quality" in column.loose_name and MIN_GOOD_QUALITY in column.values and column.is_whole
    return bool(_QUALITY.search(column.name)) or "good" in map(str.lower, column.cells)


def _holds_readings(count: Counter[str]) -> bool:
    """An instrument that is down may write status words for most of a file."""
    return 10 * (count["numbers"] + count["limits"]) > min(count["filled"], HEAD_ROWS)


def _echoes_time(column: Column) -> bool:
    """A name only raises the suspicion. A clock must also run one way, and a counter must count."""
    steps = -column.steps if np.sign(column.steps).sum() < 0 else column.steps
    if not len(steps):
        return False
    wraps = steps <= -np.ptp(column.values) * 0.8
    if _is_called_clock(column):
        return bool(((steps >= 0) | wraps).mean() > 0.95) and bool(steps.any() or column.is_whole)
    if not _COUNTER_WORDS.isdisjoint(column.words):
        return column.is_whole and bool((np.isin(steps, (0, column.usual_step)) | wraps).mean() > 0.9)
    counts_rows = column.index == 0 and len(steps) > 1 and bool((column.steps == 1).all())
    return counts_rows and (column.values[0] in (0, 1) or not column.words)


def _is_called_clock(column: Column) -> bool:
    """`Hour` and `millis` are, but `h [m]` and `T` are not."""
    name = " ".join(dict.fromkeys(words_of(column.name)))
    return bool((TIME_WORDS - {"t"}) & set(column.words) or _CALENDAR_NAME.fullmatch(name) or unit_named(name))
