"""Numbers as spreadsheets write them: with either decimal mark, grouped digits, or any kind of minus."""

import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from coincide.errors import UserError
from coincide.fusion.values import Array

MISSING = ("", "-", "--", "?", ".", "na", "n/a", "nan", "null", "none", "\\n", "\u2013", "\u2014")
NUMERIC = r"^[-+\u2212\u2013(]? *[.,]?\d[\d.,'\u2019\s]*(?:[eEdD][-+]?\d+)?[)-]?$|(?i)^(?:true|false)$"
"""Roughly, for counting the numbers in a column."""
LIMIT = r"^(?P<side>[<>\u2264\u2265])=?\s*(?P<number>[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?)$"
"""A laboratory's result beyond its limit of detection, such as <0.5."""
COMMA_EITHER_WAY = r"^[+-]?[1-9]\d{0,2},\d{3}$"

_PLAIN = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019Dd", "--   'ee")
_PLAIN |= {ord(char) + 0xFEE0: ord(char) for char in "0123456789+-.,"}  # the full-width forms
_USUAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_TRUTH = {"true": "1", "false": "0"}
_LEDGER_NEGATIVE = re.compile(r"^\(([\d., ]+)\)$|^([\d., ]+)-$")
_SPELLINGS = {
    mark: re.compile(
        rf"([+-] *)?(([1-9]\d{{0,2}}([{group} ']\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d{{1,3}})?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}
_WITHOUT_GROUPS = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def doubt(place: str) -> UserError:
    remedy = "Give the decimal mark, as in --set 'sensors.*.decimal=,'"
    return UserError(f"{place} may have a mark for decimals or for thousands. {remedy}")


def plain(cell: str, mark: str | None = None) -> str | None:
    """The cell as Python writes numbers, or None if it holds none. `mark` settles what can be read both ways."""
    if mark != "," and _USUAL.fullmatch(cell):
        return cell
    text = _LEDGER_NEGATIVE.sub(r"-\1\2", cell.strip().translate(_PLAIN))
    for candidate in ",." if mark == "," else ".,":
        if _SPELLINGS[candidate].fullmatch(text):
            return text.translate(_WITHOUT_GROUPS[candidate])
    return text if text.lower().lstrip("+-") in ("inf", "infinity") else _TRUTH.get(text.lower())


def array_of(cells: Iterable[str], mark: str | None = None) -> Array:
    """NaN for each cell that holds no finite number."""
    values = np.array([plain(cell, mark) or "nan" for cell in cells], float)
    return np.where(np.abs(values) < 1e300, values, np.nan)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read only one way."""
    for cell in cells:
        text = cell.translate(_PLAIN)
        marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]
        if len(marks) == 1:
            return marks[0]
    return None


def respelled(cells: pl.Series, mark: str | None) -> pl.Series:
    """Text that polars reads as the numbers meant. Only the spellings that it does not know go through Python."""
    text = cells.str.replace_many([",", "."], [".", ","]) if mark == "," else cells
    odd = cells.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls().unique()
    spelled = pl.Series([plain(cell, mark) for cell in odd], dtype=pl.String)
    return cells.replace_strict(odd, spelled, default=text)


def floats(cells: pl.Series, mark: str | None) -> pl.Series:
    return respelled(cells, mark).cast(pl.Float64, strict=False)
