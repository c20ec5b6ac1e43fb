"""One pass over a table that turns its cells into stamps and values, for all of its sensors."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from coincide.adapters.recordings.spool import Spool, Spooled
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.clock import TableClock
from coincide.adapters.recordings.tables.layout import TableLayout
from coincide.adapters.recordings.tables.survey import BAD_QUALITY, Survey
from coincide.adapters.recordings.tables.time_columns import Axis

MAX_TEXT_CHARACTERS = 256
NO_TIME, BAD_TIME = -(2**63), 1 - 2**63


class Fault(IntEnum):
    """Why a cell that is filled gives no value."""

    WORD = 1
    GARBLED = 2
    BAD_QUALITY = 3
    AMBIGUOUS = 4


class Batch(NamedTuple):
    times: Spooled
    """The line, then each clock's stamps and their later readings."""
    values: Spooled
    faults: Spooled | None
    examples: dict[tuple[int, Fault], str]
    """The first cell of a column with that fault, and its line."""
    rows: dict[str | None, slice]
    """Of each tag."""
    left_out: int


def batches_of(
    layout: TableLayout,
    survey: Survey,
    clocks: Sequence[tuple[Axis, TableClock]],
    columns: Sequence[int],
    decimal: str | None,
    as_text: bool,
) -> Iterator[Batch]:
    spool = Spool()
    marks = {index: decimal or layout.marks[index] for index in columns}
    for frame, left_out in layout.frames():
        frame = frame.reverse() if clocks[0][1].runs_backwards else frame
        rows: dict[str | None, slice] = {None: slice(None)}
        if survey.tags:
            frame = frame.with_columns(survey.tag_of()).sort("tag", maintain_order=True)
            runs = frame["tag"].rle().struct.unnest().with_columns(end=pl.col("len").cum_sum())
            rows = {tag: slice(end - length, end) for length, tag, end in runs.rows()}
        times = [frame["line"], *(t for axis, clock in clocks for t in _stamps(frame, axis, clock, survey))]
        examples: dict[tuple[int, Fault], str] = {}
        if as_text:
            cells = pl.col(map(str, columns)).str.head(MAX_TEXT_CHARACTERS).replace(["NA", "NaN", "nan", "N/A"], "")
            values, faults = frame.select(cells.fill_null("")).to_numpy().T.astype(str), None
        else:
            values, faults = _numbers(frame, marks, survey, examples)
        stamps = np.array([column.to_numpy() for column in times], np.int64)
        spooled = None if faults is None or not faults.any() else Spooled(spool, faults)
        yield Batch(Spooled(spool, stamps), Spooled(spool, values), spooled, examples, rows, left_out)


def _stamps(frame: pl.DataFrame, axis: Axis, clock: TableClock, survey: Survey) -> list[pl.Series]:
    cells = pl.col(map(str, axis.values()))
    if not clock.rate_hz:
        stamps = [pl.lit(t_ns) for t_ns in clock.stamps(frame)]
    elif axis:
        stamps = [pl.when(pl.any_horizontal(cells.str.contains("[0-9]"))).then(0)] * 2
    else:  # a row of gaps still takes its turn, but a note does not
        numeric = [pl.col(str(index)) for index in survey.numeric]
        tests = [x.str.contains("[0-9]") for x in numeric] + [x.is_not_null() for x in numeric[-1:]]
        stamps = [pl.when(pl.any_horizontal(tests or True)).then(0)] * 2
    is_empty = pl.all_horizontal(cells.is_null()) if axis else pl.lit(False)
    unknown = pl.when(is_empty).then(NO_TIME).otherwise(BAD_TIME)
    known = [pl.when("slipped").then(BAD_TIME).otherwise(t_ns.cast(pl.Int64).fill_null(unknown)) for t_ns in stamps]
    return frame.select(early=known[0], late=known[1]).get_columns()


def _numbers(
    frame: pl.DataFrame, marks: dict[int, str | None], survey: Survey, examples: dict[tuple[int, Fault], str]
) -> tuple[np.ndarray, np.ndarray]:
    """A row for each column. A decimal mark that was unknown is learned on the way."""
    quick = frame.select(pl.col(map(str, marks)).cast(pl.Float64, strict=False))
    values = quick.to_numpy(writable=True).T if marks else np.empty((0, len(frame)))
    faults = np.zeros(values.shape, np.uint8)

    def blame(position: int, is_faulty: pl.Series, cells: pl.Series, fault: Fault) -> None:
        if len(rows := is_faulty.arg_true()):
            values[position, rows.to_numpy()], faults[position, rows.to_numpy()] = np.nan, fault
            examples[position, fault] = f"line {frame['line'][rows[0]]}: {cells[rows[0]][:40]!r}"

    for position, (index, mark) in enumerate(marks.items()):
        cells = frame[str(index)]
        if mark == "," or quick[str(index)].null_count() > cells.null_count():
            marks[index] = mark = mark or numbers.decimal_mark(cells.drop_nulls().unique(maintain_order=True))
            values[position] = (floats := numbers.floats(cells, mark)).to_numpy()
            is_word = floats.is_null() & ~cells.str.to_lowercase().is_in(numbers.MISSING)
            blame(position, is_word, cells, Fault.WORD)
            blame(position, is_word & cells.str.contains(r"^\W?[0-9]"), cells, Fault.GARBLED)
            if not mark:
                blame(position, cells.str.contains(numbers.COMMA_EITHER_WAY), cells, Fault.AMBIGUOUS)
    for index, judged in survey.quality.items():
        cells = frame[str(index)]
        is_bad = (
            cells.cast(pl.Int64, strict=False) < 192 if index in survey.numeric else cells.str.contains(BAD_QUALITY)
        )
        for position in (position for position, column in enumerate(marks) if column in judged):
            blame(position, is_bad, cells, Fault.BAD_QUALITY)
    return values, faults
