"""What the lines above the data say: the columns' names and units, and the rate, start and zone of the samples."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from coincide.adapters import moments
from coincide.adapters.moments import SCALES_NS
from coincide.adapters.recordings.names import HEADER_ROW_JOINER
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.lines import COMMENT, SPACES, cells_of
from coincide.adapters.recordings.time_words import ANY_UNIT, KNOWN_UNIT, median_step, unit_in, words_of
from coincide.fusion.values import NS_PER_S, Array

MAX_HEADER_ROWS = 6
MAX_RATE_RATIO = 1.5
"""Loggers fall short of their nominal rate, but a wrong column or unit is off by a factor of 2 or more."""

_SURELY_UNIT = re.compile(
    r"[nuµμm]?s(ec(ond)?s?)?|(nano|micro|milli)seconds?|min(utes?)?|h(r|ours?)?|[\[(].*[])]", re.I
)
_UNIT = re.compile(r"[uµμmckhM]?([mgVANWlT]|Pa|Hz|bar|Nm)|Volts?|°.*|[dD]eg.*|rad|rpm|pp[mb]|%|\w{1,3}/\S{1,4}|TS")
_FILLER = re.compile(r"[\W_]*|\d+ samples|\d+[sdn]")
"""A cell of a rule, of a row of counts, or of a row of column formats such as 15s."""
_DIRECTIVE = re.compile(r"@(\s|TYPE|target|with)")
"""A line for the plotting program Grace, as GROMACS writes them. `@timestamp` is a name."""
_NUMBER = r"\d[\d.,]*(?:e[-+]?\d+)?"
_RATE = r"(?:sampl\w*|frame|data|update|scan)[ _]?(?:rate|freq\w*)|fs|at(?= \d+ Hz)"
_STEP = r"delta[ _]?[xt]|dt|increment|(?:sampl\w*|time)[ _]?(?:interval|period|step)|interval|(?=\S+ \w+/sample)"
_STATEMENT = re.compile(
    rf"(?<!\S)(?:(?P<rate>{_RATE})|{_STEP})(?: ?[\[(_](?P<before>\w+)[])]?)?(?P<gap>[ :=\t]*)"
    rf"(?P<numbers>{_NUMBER}(?:\t+{_NUMBER})*) ?"
    rf"(?:(?P<prefix>(?-i:[kKMG]?))(?:samples?|frames?|scans?|Sa?)? ?(?:/|per )(?P<per>{KNOWN_UNIT})\b"
    r"|(?P<after>[^\W\d]*))",
    re.IGNORECASE,
)
_RATES_HZ = {
    prefix + name: scale
    for prefix, scale in {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}.items()
    for name in ("Hz", "hz", "HZ", "S", "Sa", "sps", "fps")
}
_AXIS = r"(?<![a-z])(?<![a-z] )(?:(?:all|the|elapsed|relative|simulation) )?(?:time\w*?|x(?:.?axis)?|horizontal)"
"""It follows no other word, as it would in `exposure time`."""
_AXIS_UNIT = re.compile(
    rf"""
    (?: (?-x:{_AXIS}) (?: [ _]?units?[ :=\t"]+ | \ ?[\[(] | (?:\ (?:is|are|given))*\ \(?in\  )
      | \b(?:dt|time[ _]?step)[ :=\t]+{_NUMBER}\ ?(?=[pf]s)  # No stamp is fine enough for the steps of a molecule.
    )
    (?P<unit>{ANY_UNIT})\b
    (?![\])]?[ :=\t]*\d)  # A number would make it a setting, as in `Time (min): 5`.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ZONE_KEY = re.compile(r"(?:(?:time|zeit).?zone|utc.?offset|\btz\b|times? (?:are )?in\b)[ :=]*\t?([^\t\n]*)", re.I)
_ZONE_WORD = re.compile(r"(?:UTC|GMT) ?[+-][\d:]+|^[+-]?[\d:]+(?=$| ?h|\.0\b)|[A-Za-z][\w/-]+")
_BIAS = re.compile(r"(?<=\)\()-?\d+(?=\)$)")
"""Windows follows a zone's name with the minutes by which it is behind UTC, as in `(Pacific Standard Time)(480)`."""
_UNCLEAR_ZONE = re.compile(r"\b(?:[BCI]ST|Pacific|Mountain|Central|Eastern|(?!Local)\w+ (?:Standard|Daylight) Time)\b")


def names_in(above: Sequence[str], delimiter: str, width: int) -> list[str]:
    """From the rows of names right above the data. Empty for a column without a name."""
    rows = _header_rows(above, delimiter, width)
    names = [""] * max([width, *map(len, rows)])
    has_own_name = [False] * len(names)
    for cells, below in pairwise([*rows, []]):
        is_complete = _tell_columns_apart(names[:width])
        are_units = _are_units(cells) or (is_complete and any(map(_UNIT.fullmatch, cells)))
        cell = ""
        for index, own in enumerate(cells):
            # A group's name spans the empty cells to its right, as far as they stand over names and under none.
            is_spanned = not are_units and not has_own_name[index] and any(below[index : index + 1])
            cell = own.strip("'") or (cell if is_spanned else "")
            has_own_name[index] |= bool(own)
            if cell and names[index]:
                names[index] += f" [{_unbracketed(cell)}]" if are_units else HEADER_ROW_JOINER + cell
            elif cell:
                names[index] = cell
        if is_complete and are_units:
            break  # Further rows say how the values were made, as in Avg or Smp.
    return names


def statements_in(above: Sequence[str], delimiter: str) -> str:
    """The lines with tabs between their cells, and once more each name that has a value below it."""
    rows = [cells_of(_uncommented(line), "\t" if delimiter == SPACES else delimiter) for line in above]
    keys = [(upper, lower) for upper, lower in pairwise(rows) if not any(map(numbers.plain, upper))]
    return "\n".join(map("\t".join, [*rows, *(pair for both in keys for pair in zip(*both, strict=False))]))


def rate_in(statements: str) -> float | None:
    """In Hz, if exactly one is stated."""
    rates_hz = {rate_hz for found in _STATEMENT.finditer(statements) for rate_hz in _in_hz(found).tolist()}
    return max(rates_hz) if rates_hz and max(rates_hz) < 1.000001 * min(rates_hz) else None


def _in_hz(statement: re.Match[str]) -> Array:
    """The rates or steps that it gives. A step without a unit is in seconds, unless it is over 1."""
    fields = statement.groupdict(default="")
    values = numbers.array_of(fields["numbers"].split())
    values = values[values > 0]
    per = unit_in(fields["per"])
    if per:
        return values * _RATES_HZ[fields["prefix"] + "Hz"] * NS_PER_S / SCALES_NS[per]
    unit = fields["after"] or fields["before"]
    if unit in _RATES_HZ:
        return values * _RATES_HZ[unit]
    step_unit = unit_in(unit)
    if step_unit:
        return NS_PER_S / SCALES_NS[step_unit] / values
    if unit or not fields["gap"].strip(" "):  # FS1 and DT 2 are names.
        return np.empty(0)
    return values if fields["rate"] else 1 / values[values <= 1]


def time_unit_in(statements: str, names: Sequence[str]) -> str:
    """The unit that is stated for the time axis, or nothing. What a column's name says is only about that column."""
    own = "\t".join(names)
    return next((found["unit"] for found in _AXIS_UNIT.finditer(statements) if found[0] not in own), "")


def fits_rate(t_ns: Array, rate_hz: float) -> bool:
    """Whether the stamps can be of samples at that rate. Rows that share a stamp may be one sample or several."""
    steps_ns = np.abs(np.diff(t_ns[~np.isnan(t_ns)]))
    if not steps_ns.any():
        return True
    longest_ns = median_step(steps_ns)
    shortest_ns = longest_ns * (steps_ns > 0).mean()
    return bool(shortest_ns / MAX_RATE_RATIO <= NS_PER_S / rate_hz <= longest_ns * MAX_RATE_RATIO)


def start_in(statements: str) -> str:
    """A number of seconds, a date, or nothing."""
    pattern = r"(?im)(?:^|\t)(?:start(?:[ _]?(?:date|time))*|[xt]0)(?: ?[\[(]\w+[])])?[ :=\t]+([-+]?\d[^\t\n]*)"
    return " ".join(sorted(set(re.findall(pattern, statements)), key=lambda value: ":" in value)).strip()


def zone_in(statements: str) -> str | None:
    """The zone in a line like `Time zone: Europe/Berlin`."""
    words = (word for value in _ZONE_KEY.findall(statements) for word in _ZONE_WORD.findall(value))
    return _first_zone(words)


def zone_stated_in(name: str) -> str | None:
    """A zone that a column's name gives beyond doubt: UTC, an offset from it, or a name like Europe/Berlin."""
    stated = re.findall(r"(?:UTC|GMT) ?[+-][\d:]+|[A-Z]\w+/[\w/-]+", _BIAS.sub(_as_offset, name))
    return _first_zone([*stated, *sorted({"UTC", "GMT"}.intersection(map(str.upper, words_of(name))))])


def zone_guessed_from(name: str) -> str | None:
    """Letters like `est` may name a zone, or an estimate."""
    return _first_zone(map(str.upper, words_of(name)))


def unclear_zone_in(name: str, statements: str) -> str:
    """Words that tell of a zone, but do not settle its offset."""
    found = _UNCLEAR_ZONE.search("\n".join([name, *_ZONE_KEY.findall(statements)]))
    return found[0] if found else ""


def _as_offset(bias: re.Match[str]) -> str:
    ahead_min = -int(bias[0])
    return f"UTC{int(ahead_min / 60):+03}:{abs(ahead_min) % 60:02}"


def _first_zone(words: Iterable[str]) -> str | None:
    return next(filter(moments.zone_named, words), None)


def _header_rows(above: Sequence[str], delimiter: str, width: int) -> list[list[str]]:
    """Goes up from the data, for as long as the lines look like names or units of the columns."""
    rows: list[list[str]] = []
    for line in reversed(above):
        if _DIRECTIVE.match(line):
            break
        cells = _cells(_uncommented(line), delimiter, width)
        if all(map(_FILLER.fullmatch, cells)):
            continue
        names = [row for row in rows if not _are_units(row)]
        if names and any(map(numbers.plain, cells)):
            if numbers.plain(cells[0]) or _tell_columns_apart(names[0][:width]):
                break  # These are settings, and what stands above them are the settings' names.
            continue  # These are serial numbers, under names that are still needed.
        is_comment = re.match(COMMENT, line)
        named = sum(map(bool, cells))
        fits = len(cells) >= width or not all(cells[:-1]) or (named > 1 and not rows and not is_comment)
        is_names = named >= min(2, width) or _are_units(cells) or not cells[0]
        if fits and is_names and not (is_comment and names):
            rows.insert(0, cells + [""] * (width - len(cells)))
        elif rows:
            break
    return rows[-min(max(width, 3), MAX_HEADER_ROWS) :]


def _tell_columns_apart(names: Sequence[str]) -> bool:
    return all(names[1:]) and any(names) and len(set(names)) == len(names)


def _unbracketed(unit: str) -> str:
    return re.sub(r"^[\[(](.*)[])]$", r"\1", unit)


def _uncommented(line: str) -> str:
    return re.sub(r"^\s*(#+|%+|//) *", "", line)


def _cells(line: str, delimiter: str, width: int) -> list[str]:
    if delimiter != SPACES:
        return cells_of(line, delimiter)
    # Names with spaces in them are set apart by wider gaps, or are followed by a unit in brackets.
    readings = cells_of(line, SPACES), re.split(r"\s{2,}|\t", line.strip()), re.split(r"\s+(?![\[(\s])", line.strip())
    one_short = [*readings[0], ""] if len(readings[0]) == width - 1 and line[:1] in '" ' else []
    return next((cells for cells in readings if len(cells) == width), one_short)


def _are_units(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if any(cell.lower() in ("year", "date") for cell in filled):
        return False  # Beside these, Hour and Minute are names.
    return any(map(_SURELY_UNIT.fullmatch, filled)) or 2 * sum(bool(_UNIT.fullmatch(x)) for x in filled) > len(filled)
