"""Finds a table's time column and its unit, and reads it exactly. Where either is in doubt, it asks."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from coincide.adapters.recordings.names import HEADER_ROW_JOINER, channels_named, closest_matches, without_unit
from coincide.adapters.recordings.stream import unit_ns
from coincide.adapters.recordings.tables import dates, numbers
from coincide.adapters.recordings.tables.layout import Row, TableLayout
from coincide.config import SensorConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT

_TIME_WORDS = frozenset(
    {"t", "ts", "time", "times", "timestamp", "timestamps", "stamp", "date", "datetime", "epoch", "unix", "utc"}
    | {"elapsed", "uptime", "zeit", "zeitstempel", "datum", "uhrzeit", "temps", "tiempo", "tempo", "tijd"}
)
_UNIT_WORDS = {
    "s": r"s|secs?|seconds?|sek",
    "ms": r"ms|msecs?|millis(ec(ond)?s?)?",
    "us": r"[uµμ]s(ecs?)?|micros(ec(ond)?s?)?",
    "ns": r"ns|nsecs?|nanos(ec(ond)?s?)?",
    "min": r"mins?|minutes?",
    "h": r"h|hrs?|hours?",
}
_SCALES_NS = NS_PER_UNIT | {"min": 60 * NS_PER_S, "h": 3600 * NS_PER_S}
_UNIX_NS = (6e17, 4e18)  # 1989 to 2096
_SPREADSHEET_DAYS = (30_000, 70_000)
_SPREADSHEET_1970 = 25_569


class TimeColumn(NamedTuple):
    description: str
    stamp_ns: Callable[[Sequence[str]], int | None]
    """Of a row's cells; None if they hold no time."""


def time_columns(layout: TableLayout, wanted: str | None) -> tuple[int, ...]:
    """One column, or a day's and a clock's. Empty if no column looks like time."""
    names = layout.names
    filled = [index for index in range(len(names)) if layout.holds_values[index] and layout.column(index)]
    dated = [index for index in filled if dates.is_date(layout.column(index)[0])]
    if wanted is not None:
        found = closest_matches(wanted, names)[1] or channels_named(wanted, names)
        if len(found) != 1 or found[0] not in filled:
            problem = "holds no numbers or dates" if len(found) == 1 else f"fits {len(found)} columns"
            offer = suggestion(wanted, [names[index] for index in filled])
            raise UserError(f"{layout.path}: the time column {wanted!r} {problem}. {offer}")
    else:
        rising = [index for index in filled if index not in dated and _is_orderly(layout.column(index))]
        named = [index for index in filled if _is_time_name(names[index]) and (index in dated or index in rising)]
        named.sort(key=lambda index: len(without_unit(names[index])) == 1)  # T may be a temperature
        steady = [index for index in rising if _rises_steadily(layout.column(index), names[index].isdigit())]
        hinted = [index for index in steady if _TIME_WORDS & set(_words(names[index]))]
        found = named or dated or hinted or [index for index in steady if index == 0]
    if not found:
        return ()
    days = [index for index in dated if not dates.has_clock(layout.column(index)[-1])]
    clocks = [index for index in dated if not dates.has_day(layout.column(index)[-1])]
    return (days[0], clocks[0]) if days and clocks and found[0] in (days[0], clocks[0]) else (found[0],)


def clock_of(
    layout: TableLayout, columns: tuple[int, ...], mark: str | None, settings: SensorConfig, rows: Iterable[Row]
) -> TimeColumn:
    """`rows` are read only as far as it takes to tell days from months."""
    if not columns:
        row = layout.head[0]
        named = (
            f"{name!r} holds {cell[:40]!r}"
            for name, cell in zip(layout.names, row.cells, strict=False)
            if _is_time_name(name)
        )
        cause = next(named, f"the columns are {', '.join(layout.names[:20])}")
        raise UserError(
            f"{layout.path}, line {row.line}: no column holds rising numbers or dates to be the time; {cause}. "
            "Name it with --time-column NAME, or take time from the row number with --rate HZ."
        )
    column, head = columns[0], layout.column(columns[0])
    place = " and ".join(_label(layout.names[index]) for index in columns)
    if dates.is_date(head[0]):
        if not dates.has_day(head[0]):
            return TimeColumn(f"{place}, as time of day", _TimeOfDay(column).stamp_ns)
        order = settings.date_order or _date_order(layout, column, rows)

        def moment_ns(cells: Sequence[str]) -> int | None:
            parts = [cells[index] for index in columns]
            return dates.nanoseconds(" ".join(parts), order) if all(parts) and dates.has_day(parts[0]) else None

        return TimeColumn(f"{place}, as dates ({order}; UTC unless they give a zone)", moment_ns)

    scale_ns, zero, unit = _unit(layout, column, numbers.floats(head, mark).tolist(), settings)
    scale, digits = Decimal(scale_ns), -6 if zero else 0  # a spreadsheet's days are good to a millisecond

    def number_ns(cells: Sequence[str]) -> int | None:
        text = numbers.plain(cells[column], mark)
        return round(round((Decimal(text) - zero) * scale), digits) if text and "inf" not in text.lower() else None

    return TimeColumn(f"{place}, in {unit}", number_ns)


def _unit(layout: TableLayout, column: int, values: list[float], settings: SensorConfig) -> tuple[float, int, str]:
    """Nanoseconds in the unit, the value at time 0, and the unit in words."""
    name, typical = layout.names[column], median(values)
    if scale_ns := unit_ns(settings):
        return scale_ns, 0, f"{settings.time_unit}, as given"
    for word in reversed(_words(name)):
        if unit := _unit_named(word):
            return _SCALES_NS[unit], 0, f"{unit}, from its name"
    for unit, scale_ns in NS_PER_UNIT.items():
        if _UNIX_NS[0] < typical * scale_ns < _UNIX_NS[1]:
            return scale_ns, 0, f"{unit}, from its size as Unix time"
    step = median([step for a, b in pairwise(values) if (step := b - a) > 0] or [1])
    if _SPREADSHEET_DAYS[0] < typical < _SPREADSHEET_DAYS[1] and "dat" in name.lower():
        return dates.DAY_NS, _SPREADSHEET_1970, "a spreadsheet's days"
    if step < 0.999:
        return NS_PER_S, 0, "s, assumed from its fractions (--time-unit changes that)"
    examples = ", ".join(layout.column(column)[:3])
    raise UserError(
        f"{layout.path}, line {layout.head[0].line}: the time in {_label(name)} ({examples}, ...) has no unit: "
        f"the rate is {1 / step:.4g} Hz if it is s, and {1000 / step:.4g} Hz if it is ms. "
        "Give --time-unit (s, ms, us or ns), or another --time-column, or --rate HZ."
    )


def _date_order(layout: TableLayout, column: int, rows: Iterable[Row]) -> str:
    orders = set(dates.ORDERS)
    for row in rows:
        orders = orders & dates.possible_orders(row.cells[column]) or orders
        if len(orders) == 1:
            return orders.pop()
    raise UserError(
        f"{layout.path}, line {layout.head[0].line}: {layout.column(column)[0]!r} can be read in more than one way. "
        f"Give --set 'sensors.*.date_order=ORDER', with {' or '.join(sorted(orders))}."
    )


class _TimeOfDay:
    """Counts the midnights of a clock that has no date."""

    def __init__(self, column: int) -> None:
        self._column = column
        self._last_ns = 0

    def stamp_ns(self, cells: Sequence[str]) -> int | None:
        cell = cells[self._column]
        if dates.has_day(cell) or (t_ns := dates.nanoseconds(cell, "ymd")) is None:
            return None
        self._last_ns = t_ns + max((self._last_ns - t_ns + dates.DAY_NS // 4) // dates.DAY_NS, 0) * dates.DAY_NS
        return self._last_ns


def _label(name: str) -> str:
    return f"column {name if name.isdigit() else repr(name)}"


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())


def _unit_named(word: str) -> str | None:
    return next((unit for unit, pattern in _UNIT_WORDS.items() if re.fullmatch(pattern, word)), None)


def _is_time_name(name: str) -> bool:
    """Nothing but words for time and its units, as in `Time [s]`, `t_ns` or `millis`."""
    if re.fullmatch(r"\w\s*[\[(].*", name) and not any(map(_unit_named, _words(name)[1:])):
        return False  # T [K]
    rows = [_words(row) for row in without_unit(name).split(HEADER_ROW_JOINER)]
    return any(
        words not in ([], ["h"], ["min"]) and all(word in _TIME_WORDS or _unit_named(word) for word in words)
        for words in rows
    )


def _ups_and_downs(cells: Sequence[str]) -> tuple[int, int]:
    mark = numbers.decimal_mark(cells) or "."
    values = [Decimal(text) for cell in cells if (text := numbers.plain(cell, mark))]
    return sum(b > a for a, b in pairwise(values)), sum(b < a for a, b in pairwise(values))


def _is_orderly(cells: Sequence[str]) -> bool:
    """It rises, stands still, or falls, as in a table sorted with the newest row first."""
    return 4 * min(counts := _ups_and_downs(cells)) <= max(counts)


def _rises_steadily(cells: Sequence[str], may_repeat: bool) -> bool:
    """Enough to be taken for time without being called so."""
    ups, downs = _ups_and_downs(cells)
    return downs <= ups // 20 and ups >= (min(1, len(cells) - 1) if may_repeat else 0.9 * (len(cells) - 1))
