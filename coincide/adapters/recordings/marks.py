"""A file of marks. Each row is a time and a name, or a time, `alike` or `unlike`, and a second time.

Times are on the recording's clock: seconds or dates, or nanoseconds under the header `t_ns`. Under the header
`elapsed_s` they count from the recording's start.
"""

from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from coincide.adapters.recordings.formats import blaming
from coincide.adapters.recordings.names import loose
from coincide.adapters.recordings.stream import MAX_STAMP_NS
from coincide.adapters.recordings.tables import dates, numbers
from coincide.adapters.recordings.tables.layout import layout_of
from coincide.adapters.recordings.tables.lines import cells_of, is_comment, lines_of
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S

MAX_MARKS = 10_000


class MarkRow(NamedTuple):
    place: str
    times_ns: tuple[int, ...]
    label: str | None = None
    """None for two moments that are alike or unlike."""
    alike: bool = True


def read_marks(path: Path, start_ns: int) -> list[MarkRow]:
    with blaming(path):
        layout = layout_of(path)
        heading = loose(layout.names[0])
        unit_ns, zero_ns = 1 if heading == "tns" else NS_PER_S, start_ns if heading.startswith("elapsed") else 0
        marks = []
        for number, line in lines_of(path):
            cells = [cell for cell in cells_of(line, layout.delimiter) if cell]
            if cells and not is_comment(line) and (number >= layout.head[0].line or _is_time(cells[0])):
                marks.append(_mark(f"{path}, line {number}", cells, unit_ns, zero_ns))
            if len(marks) > MAX_MARKS:
                raise UserError(f"{path} has over {MAX_MARKS:,} rows. Is it the file of marks?")
    return marks


def _is_time(cell: str) -> bool:
    return numbers.is_number(cell) or dates.has_day(cell)


def _mark(place: str, cells: list[str], unit_ns: int, zero_ns: int) -> MarkRow:
    times_ns = tuple(_time_ns(place, cell, unit_ns, zero_ns) for cell in cells[::2])
    is_relation = len(cells) > 1 and cells[1].lower() in ("alike", "unlike")
    if len(cells) != 2 + is_relation:
        raise UserError(f"{place}: {cells} is no mark. Write TIME,NAME or TIME,alike,TIME or TIME,unlike,TIME.")
    return (
        MarkRow(place, times_ns, alike=cells[1].lower() == "alike")
        if is_relation
        else MarkRow(place, times_ns, cells[1])
    )


def _time_ns(place: str, cell: str, unit_ns: int, zero_ns: int) -> int:
    if len(orders := dates.possible_orders(cell)) == 1:
        t_ns = dates.nanoseconds(cell, orders.pop())
    else:
        number = numbers.plain(cell, numbers.decimal_mark([cell]) or ("," if "," in cell else "."))
        t_ns = zero_ns + round(Decimal(number) * unit_ns) if number and "inf" not in number.lower() else None
    if t_ns is None or abs(t_ns) > MAX_STAMP_NS:
        raise UserError(f"{place}: {cell!r} is no time. Write seconds, or a date like 2024-03-01 12:00:05.")
    return t_ns
