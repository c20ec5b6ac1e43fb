"""One pass over a table that turns its cells into stamps and values, for all of its sensors."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from coincide.adapters.recordings.spool import Spool, Spooled
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.survey import BAD_QUALITY, MIN_GOOD_QUALITY, ColumnSurvey
from coincide.adapters.recordings.tables.table import Column, Table
from coincide.adapters.recordings.tables.tags import Tags

MAX_TEXT_CHARACTERS = 256
NO_TIME = -(2**63)
BAD_TIME = NO_TIME + 1


class CellFault(IntEnum):
    """Why a cell that is filled gives no plain value. For the last two, its value is the limit."""

    WORD = 1
    GARBLED = 2
    BAD_QUALITY = 3
    AMBIGUOUS = 4
    BELOW_LIMIT = 5
    ABOVE_LIMIT = 6


class RowBatch(NamedTuple):
    times: Spooled
    """The line, then each clock's stamps and their later readings."""
    values: Spooled
    faults: Spooled | None
    examples: dict[tuple[int, CellFault], str]
    """The first cell of a column with that fault, and its line."""
    rows: dict[str | None, slice]
    """Of each tag."""
    left_out: int


def batches_of(
    table: Table,
    survey: ColumnSurvey,
    tags: Tags,
    clocks: Sequence[TableClock],
    columns: Sequence[Column],
    as_text: bool,
) -> Iterator[RowBatch]:
    spool = Spool()
    marks = {column: column.mark for column in columns}
    for frame, left_out in table.frames():
        frame = frame.reverse() if clocks[0].runs_backwards else frame
        rows: dict[str | None, slice] = {None: slice(None)}
        if tags.found:
            frame = frame.with_columns(tags.of_each_row()).sort("tag", maintain_order=True)
            runs = frame["tag"].rle().struct.unnest().with_columns(end=pl.col("len").cum_sum())
            rows = {tag: slice(end - length, end) for length, tag, end in runs.rows()}
        times = [frame["line"], *(t_ns for clock in clocks for t_ns in _stamps(frame, clock, survey))]
        stamps = Spooled(spool, np.array([column.to_numpy() for column in times], np.int64))
        if as_text:
            yield RowBatch(stamps, Spooled(spool, _texts(frame, columns)), None, {}, rows, left_out)
        else:
            parsed = _Numbers(frame, marks, survey)
            faults = Spooled(spool, parsed.faults) if parsed.faults.any() else None
            yield RowBatch(stamps, Spooled(spool, parsed.values), faults, parsed.examples, rows, left_out)


def _stamps(frame: pl.DataFrame, clock: TableClock, survey: ColumnSurvey) -> list[pl.Series]:
    """The early and the late reading of each row's time. Where rows are counted, 0 marks those that take a turn."""
    axis = clock.axis
    if not clock.rate_hz:
        stamps = [pl.lit(t_ns) for t_ns in clock.stamps(frame)]
    else:  # A row of gaps still takes its turn, but a note does not.
        turns = [_has_digit(frame, column) for column in axis.columns or survey.numeric]
        turns += [pl.col(column.key).is_not_null() for column in survey.numeric[-1:] if not axis.parts]
        stamps = [pl.when(pl.any_horizontal(turns or True)).then(0)] * 2
    is_empty = pl.all_horizontal([pl.col(column.key).is_null() for column in axis.parts.values()] or False)
    unknown = pl.when(is_empty).then(NO_TIME).otherwise(BAD_TIME)
    known = [pl.when("slipped").then(BAD_TIME).otherwise(t_ns.cast(pl.Int64).fill_null(unknown)) for t_ns in stamps]
    return frame.select(early=known[0], late=known[1]).get_columns()


def _has_digit(frame: pl.DataFrame, column: Column) -> pl.Expr:
    cells = pl.col(column.key)
    return cells.str.contains("[0-9]") if frame[column.key].dtype == pl.String else cells.is_not_null()


def _texts(frame: pl.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    cells = pl.col(column.key for column in columns).cast(pl.String).str.head(MAX_TEXT_CHARACTERS)
    return frame.select(cells.replace(["NA", "NaN", "nan", "N/A"], "").fill_null("")).to_numpy().T.astype(str)


class _Numbers:
    """The numbers of one frame, with a row for each column. A decimal mark that was unknown is learned on the way."""

    def __init__(self, frame: pl.DataFrame, marks: dict[Column, str | None], survey: ColumnSurvey) -> None:
        self._lines = frame["line"]
        quick = frame.select(pl.col(column.key for column in marks).cast(pl.Float64, strict=False))
        self.values = quick.to_numpy(writable=True).T if marks else np.empty((0, len(frame)))
        self.faults = np.zeros(self.values.shape, np.uint8)
        self.examples: dict[tuple[int, CellFault], str] = {}
        for position, (column, mark) in enumerate(marks.items()):
            cells = frame[column.key]
            if cells.dtype == pl.String and (mark == "," or quick[column.key].null_count() > cells.null_count()):
                bare = cells.drop_nulls().str.strip_chars_start("<> ")
                marks[column] = mark or numbers.decimal_mark(bare.unique(maintain_order=True))
                self._respell(position, cells, marks[column])
        for quality, judged in survey.quality.items():
            cells = frame[quality.key].cast(pl.String)
            is_low = cells.cast(pl.Float64, strict=False) < MIN_GOOD_QUALITY
            is_bad = is_low if quality in survey.numeric else cells.str.contains(BAD_QUALITY)
            for position in (position for position, column in enumerate(marks) if column in judged):
                self._blame(position, is_bad, cells, CellFault.BAD_QUALITY)

    def _respell(self, position: int, cells: pl.Series, mark: str | None) -> None:
        floats = numbers.floats(cells, mark)
        self.values[position] = floats.to_numpy()
        is_word = floats.is_null() & ~cells.str.to_lowercase().is_in(numbers.MISSING)
        if is_word.any():
            limits = cells.str.extract_groups(numbers.LIMIT).struct.unnest()
            bounds = numbers.floats(limits["number"], mark)
            is_below = limits["side"].is_in(["<", "\u2264"])
            is_word &= bounds.is_null()
            self._blame(position, is_word, cells, CellFault.WORD)
            self._blame(position, is_word & cells.str.contains(r"^\W?[0-9]"), cells, CellFault.GARBLED)
            self._blame(position, bounds.is_not_null() & is_below, cells, CellFault.BELOW_LIMIT)
            self._blame(position, bounds.is_not_null() & ~is_below, cells, CellFault.ABOVE_LIMIT)
            self.values[position] = floats.fill_null(bounds).to_numpy()
        if not mark:
            is_ambiguous = cells.str.strip_chars_start("<> ").str.contains(numbers.COMMA_EITHER_WAY)
            self._blame(position, is_ambiguous, cells, CellFault.AMBIGUOUS)

    def _blame(self, position: int, is_faulty: pl.Series, cells: pl.Series, fault: CellFault) -> None:
        rows = is_faulty.arg_true()
        if len(rows):
            self.values[position, rows.to_numpy()] = np.nan
            self.faults[position, rows.to_numpy()] = fault
            self.examples[position, fault] = f"line {self._lines[rows[0]]}: {cells[rows[0]][:40]!r}"
