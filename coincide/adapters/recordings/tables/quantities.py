"""Columns whose cells say what they hold, as in `21.5 °C` or `temp=21.5`. Those words move into the column's name."""

import re
from dataclasses import replace
from itertools import filterfalse

import polars as pl

from coincide.adapters.recordings.names import unit_of
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.table import Column, Frames, Table, is_value, present

_QUANTITY = re.compile(
    r"(?P<label>(?:[^\W\d][\w .()/%°]{0,30}[:=])?) *"
    r"(?P<number>[-+\u2212]?\d(?:[\d.,]*\d)?(?:[eE][-+]?\d+)?) *"
    r"(?P<unit>(?:deg )?(?:(?:[^\W\d_]|[*°%‰€£$℃])[^\s\d.,;:]{0,8}\d?)?)"
)


def quantity_in(cell: str) -> re.Match[str] | None:
    """Its `label`, `number` and `unit`."""
    found = _QUANTITY.fullmatch(cell)
    return found if found and numbers.plain(found["number"]) else None


def with_bare_numbers(table: Table, decimal: str | None) -> Table:
    """`decimal` is the mark that the user gave."""
    columns = list(table.columns)
    stripped: list[pl.Expr] = []
    for column in table.columns:
        found = _quantities_in(column)
        words = list(dict.fromkeys((each["label"], each["unit"]) for each in found))
        if len(words) == 1:
            label, unit = words[0]
            stripped.append(_bare(pl.col(column.key).cast(pl.String), label, unit))
            cells = pl.select(_bare(pl.lit(pl.Series(column.cells)), label, unit)).to_series().to_list()
            name = label[:-1].strip() or column.name
            name = name if unit in ("", unit_of(name)) else f"{name} [{unit}]"
            mark = decimal or numbers.decimal_mark(cells) or column.mark
            columns[column.index] = Column(column.index, name, cells, mark=mark)
        elif not all(each["number"].isdigit() for each in found):  # Names like 1A and 2B are no readings.
            columns[column.index] = _of_mixed_units(table, column, found)

    def frames() -> Frames:
        return ((frame.with_columns(stripped), left_out) for frame, left_out in table.frames())

    return replace(table, columns=columns, frames=frames)


def _quantities_in(column: Column) -> list[re.Match[str]]:
    """None unless they are most of its cells. A few that take turns, like 10cm and 20cm, are the names of sources."""
    if column.holds_values or column.is_rota:
        return []
    cells = present(column.cells)
    found = list(filter(None, map(quantity_in, filterfalse(is_value, cells))))
    return found if 2 * len(found) > len(cells) else []


def _bare(cells: pl.Expr, label: str, unit: str) -> pl.Expr:
    """A later cell in another unit keeps some of its letters, and so is counted as no clear number."""
    return cells.str.strip_prefix(label).str.strip_suffix(unit).str.strip_chars()


def _of_mixed_units(table: Table, column: Column, found: list[re.Match[str]]) -> Column:
    """It counts among the readings, so that it is not left out in silence."""
    examples = {(each["label"], each["unit"]): repr(each[0]) for each in found}
    doubt = (
        f"{table.place} on: column {column.name!r} mixes cells like {' and '.join(list(examples.values())[:2])}. "
        "Give each quantity a column in one unit, or choose other columns with --sensor."
    )
    bare = {each[0]: each["number"] for each in found}
    return Column(column.index, column.name, [bare.get(cell, cell) for cell in column.cells], doubt=doubt)
