"""Which columns of a table tell the time, alone or together, and which merely repeat it."""

import re
from collections.abc import Sequence

import numpy as np

from coincide.adapters.recordings.names import channels_named, closest_matches, without_unit
from coincide.adapters.recordings.tables import dates
from coincide.adapters.recordings.tables.layout import NO_TIME_COLUMN, TableLayout
from coincide.adapters.recordings.time_words import TIME_WORDS, is_time_name, is_unix_time, unit_named, words_of
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_UNIT

Axis = dict[str, int]
"""The columns that make up one stamp, by their part in it: `date`, `clock`, `number`, `year`, `ms` and so on."""

_CALENDAR = {"year": "y(ea)?r|yy(yy)?|jahr", "month": "mo(n|nth|nat)?|mm", "day": "da?y|dd|tag", "doy": "doy|j?y?day"}
_FINER = {"h": ("hh|stunde", 24), "min": ("mm|mn", 59), "s": ("ss|sekunde", 60)}
_FRACTIONS = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_COUNTER_WORDS = {"record", "index", "seq", "sequence", "frame", "sub", "row", "scan", "doy", "year", "month", "day"}
_COUNTING_WORDS = _COUNTER_WORDS | TIME_WORDS - {"t"} | {"sample", "packet", "counter", "id", "no", "nr", "number"}


def axes_of(layout: TableLayout, wanted: str | None) -> list[Axis]:
    """One for all channels, or one before each group of them. Empty if no column looks like time."""
    names = layout.names
    filled = [index for index in range(len(names)) if layout.holds_values[index] and layout.columns[index]]
    dated = [index for index in filled if _kind(layout, index) != "number"]
    if wanted is not None:
        found = closest_matches(wanted, names)[1] or channels_named(wanted, names)
        if len(found) != 1 or found[0] not in filled:
            problem = "holds no numbers or dates" if len(found) == 1 else f"fits {len(found)} columns"
            offer = suggestion(wanted, [names[index] for index in filled])
            raise UserError(f"{layout.text.name}: the time column {wanted!r} {problem}. {offer}")
        return [_axis(layout, found[0], filled)]
    orderly = [i for i in filled if i in dated or 4 * min(counts := _ups_and_downs(layout, i)) <= max(counts)]
    named = [index for index in orderly if is_time_name(names[index])]
    named.sort(key=lambda index: len(without_unit(names[index])) == 1)  # T may be a temperature
    steady = [index for index in orderly if index not in dated and _rises_steadily(layout, index)]
    hinted = [index for index in orderly if TIME_WORDS & set(words_of(names[index]))]
    is_whole = any(_kind(layout, i) == "date" for i in dated) or any(i in steady and i in hinted for i in named)
    if not is_whole and (calendar := _calendar(layout, filled)):
        return [_refined(layout, calendar, filled)]
    may_be_split = [] if named or dated else [index for index in orderly if index < 2 or not names[index].isdigit()]
    split = [index for index in may_be_split if len(_axis(layout, index, filled)) > 1]
    found = named or dated or split or [i for i in steady if i in hinted] or [i for i in steady if i == 0]
    if not found or layout.statements.endswith(NO_TIME_COLUMN):
        return []
    first = _axis(layout, found[0], filled)
    twins = [index for index in orderly if index > found[0] and _is_twin(layout, found[0], index)]
    has_room = np.diff([found[0], *twins, len(names)]).min() > len(first)  # for channels after each
    return [first, *(_axis(layout, index, filled) for index in twins if has_room)]


def repeats_time(layout: TableLayout, index: int) -> bool:
    """A second clock, a field of the calendar, or a counter of rows."""
    words = set(words_of(without_unit(layout.names[index])))
    if (words and words <= _COUNTER_WORDS) or (words and words <= {"hour", "minute", "second"}):
        return True
    if index == 0 and len(steps := np.diff(layout.values(0))) > 1 and (steps == 1).all():
        return layout.values(0)[0] in (0, 1) or not words
    if not (words & _COUNTING_WORDS or (len(words) == 1 and is_time_name(layout.names[index]) and words != {"t"})):
        return False
    ups, downs = _ups_and_downs(layout, index)
    return 20 * min(ups, downs) < max(ups, downs) or bool(words & {"nanosec", "nsec", "nsecs"})


def _kind(layout: TableLayout, index: int) -> str:
    cells, name = layout.columns[index], layout.names[index]
    if (len(cells[0]) in (8, 10, 12, 14) and cells[0].isdigit()) and not any(map(unit_named, words_of(name))):
        parts = [dates.parts_of(cell, digits=True) for cell in cells if cell.isdigit()]
        is_real = all(
            "b" in x and 0 < int(x["b"]) < 13 and 0 < int(x["c"]) < 32 and int(x.get("h", 0)) < 25 for x in parts
        )
        return (
            "date"
            if is_real and (index == 0 or TIME_WORDS & set(words_of(name)) or "yyyy" in name.lower())
            else "number"
        )
    if all(re.fullmatch(r"[012]?\d[0-5]\d[0-5]\d(\.\d+)?", cell) for cell in cells) and is_time_name(name):
        steps = np.abs(np.diff(layout.values(index)))  # 120059 is followed by 120100
        return "clock" if len(steps) and np.isclose(steps, np.median(steps) + 40, 0, 0.01).any() else "number"
    if all(re.fullmatch(r"[012]?\d\.[0-5]\d\.[0-5]\d", cell) for cell in cells) and "dat" not in name.lower():
        is_no_day = any(not 0 < int(cell[-5:-3]) < 13 for cell in cells)
        return "clock" if is_no_day or is_time_name(name) else "date"
    return "date" if "a" in (first := dates.parts_of(cells[0])) else "clock" if first else "number"


def _calendar(layout: TableLayout, filled: Sequence[int]) -> Axis:
    axis: Axis = {}
    for part, pattern in _CALENDAR.items():
        fitting = (i for i in filled if re.fullmatch(pattern, "".join(words_of(layout.names[i])[:1])))
        if (index := next((i for i in fitting if i not in axis.values()), None)) is not None:
            axis[part] = index
    if "year" in axis and "month" not in axis and (day := axis.get("doy", axis.get("day"))) is not None:
        return {"year": axis["year"], "doy": day}
    return {part: axis[part] for part in ("year", "month", "day")} if {"year", "month", "day"} <= axis.keys() else {}


def _axis(layout: TableLayout, index: int, filled: Sequence[int]) -> Axis:
    if (kind := _kind(layout, index)) == "clock":
        days = [i for i in filled if _kind(layout, i) == "date" and "h" not in _last_parts(layout, i)]
        if days:
            return _refined(layout, {"date": min(days, key=lambda i: abs(i - index + 0.5)), "clock": index}, filled)
    return _refined(layout, {kind: index}, filled)


def _refined(layout: TableLayout, axis: Axis, filled: Sequence[int]) -> Axis:
    """Adds the columns that go on where the axis ends: a time of day, then minutes, seconds, and their fraction."""
    known = set(_last_parts(layout, axis.get("clock", axis.get("date"))))
    if "number" in axis:
        is_whole = all(cell.isdigit() for cell in layout.columns[axis["number"]])
        unit = unit_named("".join(words_of(layout.names[axis["number"]])[-1:]))
        is_seconds = unit == "s" or is_unix_time(layout.values(axis["number"])[0]) or layout.names[0].isdigit()
        known = {"h", "s"} if is_whole and is_seconds else {"h"}
    free = [index for index in filled if index not in axis.values()]
    for index in sorted(free, key=lambda i: abs(i - max(axis.values()) - 0.5)) if "h" not in known else ():
        is_digits = layout.names[index].lower() in ("time", "hhmm", "hhmmss") and index == max(axis.values()) + 1
        if _kind(layout, index) == "clock" or is_digits:
            return _refined(layout, axis | {"clock": index}, filled)
    parts = [] if "number" in axis or known & {"s", "s2"} else ["s"] if "h" in known else list(_FINER)
    for part in parts:
        words = {i: "".join(words_of(layout.names[i])[:1]) for i in free if i not in axis.values()}
        fitting = [i for i, word in words.items() if unit_named(word) == part or re.fullmatch(_FINER[part][0], word)]
        if not fitting or layout.values(fitting[0]).max() > _FINER[part][1]:
            return axis
        if len(axis) == 1 and not _counts_within(layout, axis, fitting[0]):
            return axis
        axis = axis | {part: fitting[0]}
    index = max(axis.values()) + 1
    if (parts or known & {"s", "s2"}) and "fraction" not in known and index in free:
        return axis | _fraction(layout, axis, index)
    return axis


def _fraction(layout: TableLayout, axis: Axis, index: int) -> Axis:
    name, values = layout.names[index], layout.values(index)
    if not all(cell.isdigit() for cell in layout.columns[index]) or values.max() >= 10**9:
        return {}
    if name.isdigit():  # without a name, only its size tells the unit
        is_ns = np.median(values) > 1e7 and layout.holds_values[index + 1 : index + 2] == (False,)
        is_ns = is_ns and layout.values(index - 1)[0] < 4e9
        unit = next(unit for unit, bound in _FRACTIONS.items() if values.max() < bound)
        spans = np.ptp(values) > _FRACTIONS[unit] / 3 and (unit == "ns" or not layout.values(index - 1)[0] < 6e8)
        return {unit: index} if is_ns or (spans and _counts_within(layout, axis, index)) else {}
    unit = unit_named("".join(words_of(without_unit(name))[-1:])) or ""
    is_alone = len(words_of(name)) == 1 or words_of(name)[:-1] == words_of(layout.names[index - 1])[:-1]
    return {unit: index} if is_alone and values.max() < _FRACTIONS.get(unit, 0) else {}


def _counts_within(layout: TableLayout, axis: Axis, index: int) -> bool:
    """The axis repeats, and while it does the column runs one way."""
    rows = [row.cells for row in layout.head if row.cells[index].isdecimal()]
    keys = np.array([[cells[column] for column in axis.values()] for cells in rows]).reshape(len(rows), len(axis))
    steps = np.diff([int(cells[index]) for cells in rows])[(keys[1:] == keys[:-1]).all(axis=1)]
    return len(steps) > len(rows) // 4 and (steps > 0).any() != (steps < 0).any()


def _last_parts(layout: TableLayout, index: int | None) -> dict[str, str]:
    """The fields of a date or clock that any of the first rows has."""
    cells = [] if index is None else layout.columns[index][-3:]
    is_clock = index is not None and _kind(layout, index) != "date"
    parts = [dates.parts_of(f"1-1-00 {cell}" if is_clock else cell, digits=True) for cell in cells]
    return {key: value for each in parts for key, value in each.items()} | ({"h": "0"} if is_clock else {})


def _is_twin(layout: TableLayout, first: int, other: int) -> bool:
    """Another channel's time, named in the same way: `Flow time` and `Level time`, but not `time` and `GPS time`."""
    kind, names = _kind(layout, other), (layout.names[first], layout.names[other])
    moves = _rises_steadily(layout, other) if kind == "number" else len(set(layout.columns[other])) > 1
    if kind != _kind(layout, first) or not (moves or names[0] == names[1]):
        return False
    mine, theirs = (TIME_WORDS & set(words_of(name)) for name in names)
    is_alike = mine == theirs and is_time_name(names[0]) == is_time_name(names[1])
    return names[0] == names[1] or (is_alike and (bool(mine) or kind != "number"))


def _ups_and_downs(layout: TableLayout, index: int) -> tuple[int, int]:
    cells = layout.columns[index]
    is_long = cells and all(len(cell) > 15 and cell.isdecimal() for cell in cells)  # beyond what floats tell apart
    steps = np.diff(np.array(list(map(int, cells)), object) if is_long else layout.values(index))
    return int((steps > 0).sum()), int((steps < 0).sum())


def _rises_steadily(layout: TableLayout, index: int) -> bool:
    """Enough to be taken for time without being called so."""
    (ups, downs), steps = _ups_and_downs(layout, index), len(layout.columns[index]) - 1
    if is_unix := any(is_unix_time(layout.values(index)[0], scale_ns) for scale_ns in NS_PER_UNIT.values()):
        ups, downs = max(ups, downs), min(ups, downs)
    may_repeat = is_unix or layout.names[index].isdigit()
    return downs <= ups // 20 and ups >= (min(1, steps) if may_repeat else 0.9 * steps)
