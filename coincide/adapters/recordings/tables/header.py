"""What the lines above the data say: the columns' names and units, and the rate, start and zone of the samples."""

import re
from collections.abc import Sequence
from itertools import pairwise

from coincide.adapters.recordings.names import HEADER_ROW_JOINER
from coincide.adapters.recordings.tables import numbers
from coincide.adapters.recordings.tables.lines import COMMENT, SPACES, cells_of
from coincide.adapters.recordings.time_words import SCALES_NS, unit_named
from coincide.fusion.values import NS_PER_S

MAX_HEADER_ROWS = 6

_SURELY_UNIT = re.compile(
    r"[nuµμm]?s(ec(ond)?s?)?|(nano|micro|milli)seconds?|min(utes?)?|h(r|ours?)?|[\[(].*[])]", re.I
)
_UNIT = re.compile(r"[uµμmckhM]?([mgVANWlT]|Pa|Hz|bar|Nm)|Volts?|°.*|[dD]eg.*|rad|rpm|pp[mb]|%|\w{1,3}/\S{1,4}")
_NUMBER = r"\d[\d.,]*(?:e[-+]?\d+)?"
_RATE = r"(?:sampl\w*|frame|data|update|scan)[ _]?(?:rate|freq\w*)|fs|at(?= \d+ Hz)"
_STEP = r"delta[ _]?[xt]|dt|increment|(?:sampl\w*|time)[ _]?(?:interval|period|step)|interval|(?=\S+ \w+/sample)"
_STATEMENT = re.compile(
    rf"(?<!\S)(?:(?P<rate>{_RATE})|{_STEP})(?: ?[\[(_](?P<before>\w+)[])]?)?(?P<gap>[ :=\t]*)"
    rf"(?P<numbers>{_NUMBER}(?:\t+{_NUMBER})*) ?(?P<after>[^\W\d]*)",
    re.IGNORECASE,
)


def names_in(above: Sequence[str], delimiter: str, width: int) -> list[str]:
    """From the rows of names right above the data. Empty for a column without a name."""
    header: list[list[str]] = []
    for line in reversed(above):
        cells, is_comment = _cells(_uncommented(line), delimiter, width), re.match(COMMENT, line)
        if not any(char.isalnum() for cell in cells for char in re.sub(r"^\d+ samples$", "", cell)):
            continue  # a rule, an empty row, or counts
        has_names = any(not _are_units(row) for row in header)
        if has_names and any(map(numbers.plain, cells)):
            if numbers.plain(cells[0]):
                break  # settings
            continue  # serial numbers
        named = sum(map(bool, cells))
        may_be_short = (named > 1 and not header) or not all(cells[:-1])
        fits = len(cells) >= width or (may_be_short and not (is_comment and all(cells)))
        is_names = named >= min(2, width) or _are_units(cells) or not cells[0]
        if fits and is_names and not (is_comment and has_names):
            header.insert(0, cells + [""] * (width - len(cells)))
        elif header:
            break
        if len(header) == min(max(width, 3), MAX_HEADER_ROWS):
            break
    names = [""] * max([width, *map(len, header)])
    for cells, below in pairwise([*header, []]):
        are_units, cell = _are_units(cells), ""
        for index, own in enumerate(cells):
            # A name spans the empty cells to its right, as far as there are names below them.
            cell = own.strip("'") or (cell if any(below[index : index + 1]) and not are_units else "")
            if cell and names[index]:
                names[index] += f" [{cell.strip('[]()')}]" if are_units else HEADER_ROW_JOINER + cell
            elif cell:
                names[index] = cell
    return names


def statements_in(above: Sequence[str], delimiter: str) -> str:
    """The lines with tabs between their cells, and once more each name that has a value below it."""
    rows = [cells_of(_uncommented(line), "\t" if delimiter == SPACES else delimiter) for line in above]
    keys = [(upper, lower) for upper, lower in pairwise(rows) if not any(map(numbers.plain, upper))]
    return "\n".join(map("\t".join, [*rows, *(pair for both in keys for pair in zip(*both, strict=False))]))


def rate_in(statements: str) -> float | None:
    """In Hz, if exactly one is stated."""
    rates_hz = set()
    for found in _STATEMENT.finditer(statements):
        unit = found["after"] or found["before"] or ""
        per_second = re.fullmatch(r"([kKMG]?)(?:[hH][zZ]|Sa?|sps|fps)", unit)
        for cell in found["numbers"].split():
            if not (value := float(numbers.plain(cell) or 0)) or not (unit or found["gap"].strip(" ")):
                continue  # FS1 and DT 2 are names
            if per_second or (found["rate"] and not unit):
                rates_hz.add(value * {"K": 1e3, "M": 1e6, "G": 1e9}.get(per_second[1].upper() if per_second else "", 1))
            elif named := unit_named(unit.lower()) or (not unit and value <= 1 and "s"):
                rates_hz.add(NS_PER_S / SCALES_NS[named] / value)
    return max(rates_hz) if rates_hz and max(rates_hz) < 1.000001 * min(rates_hz) else None


def start_in(statements: str) -> str:
    """A number of seconds, a date, or nothing."""
    pattern = r"(?im)(?:^|\t)(?:start(?:[ _]?(?:date|time))*|[xt]0)(?: ?[\[(]\w+[])])?[ :=\t]+([-+]?\d[^\t\n]*)"
    return " ".join(sorted(set(re.findall(pattern, statements)), key=lambda value: ":" in value)).strip()


def _uncommented(line: str) -> str:
    return re.sub(r"^\s*(#+|%+|//) *", "", line)


def _cells(line: str, delimiter: str, width: int) -> list[str]:
    if delimiter != SPACES:
        return cells_of(line, delimiter)
    # Names with spaces: set apart by wider gaps, or followed by a unit in brackets.
    readings = cells_of(line, SPACES), re.split(r"\s{2,}|\t", line.strip()), re.split(r"\s+(?![\[(\s])", line.strip())
    one_short = [*readings[0], ""] if len(readings[0]) == width - 1 and line[:1] in '" ' else []
    return next((cells for cells in readings if len(cells) == width), one_short)


def _are_units(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return any(map(_SURELY_UNIT.fullmatch, filled)) or 2 * sum(bool(_UNIT.fullmatch(x)) for x in filled) > len(filled)
