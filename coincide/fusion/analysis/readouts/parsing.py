"""Checks the values of a reference or a label as they come, and turns them into numbers."""

import math
import re

import numpy as np

from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array, Term

MAX_CHANNELS = 16
MAX_CLASSES = 64
MAX_CLASS_LENGTH = 64
MAX_MAGNITUDE = 1e100
_MAX_SECONDS = 2**62 / NS_PER_S
_SIDES = {"<": -1, "≤": -1, ">": 1, "≥": 1}
_DECIMAL_COMMA = re.compile(r"[<>]?[+-]?\d{1,30},\d{1,30}")


class ValueRefusal(Term):
    NOT_A_NUMBER = (
        "not-a-number",
        "A reference was given text. Send a number or a bound like <0.5, or set role = 'label' for classes.",
    )
    NOT_FINITE = "not-finite", "A value is NaN, infinite or beyond 1e100. Send nothing when there is no value."
    SHAPE = "shape", f"A label has one channel. A reference has at most {MAX_CHANNELS}, and always the same number."
    BAD_CLASS = "bad-class", f"A class is named by 1 to {MAX_CLASS_LENGTH} printable characters."
    TOO_MANY_CLASSES = (
        "too-many-classes",
        f"A label has at most {MAX_CLASSES} classes. Remove some, or set role = 'reference' for a quantity.",
    )
    TOO_OLD = (
        "too-old",
        (
            "It is from before the first readings, or older than `reach_s`. "
            "Check its date, send values sooner, or raise memory.budget_mib."
        ),
    )
    NO_TUPLE = "no-tuple", "The sensors made no tuple at its time. Check that it is stamped by their clock."
    NO_TIME = "no-time", "Its last channel is not the time at which it became known. Check `known_at_last`."
    TOO_EARLY = "too-early", "Too many values are stamped later than the latest tuple. Check their clock."


Refusals = list[tuple[ValueRefusal, Array]]
"""Reasons, each with the rows that it holds against. A row has one at most."""


def quantities(data: Array, channels: int | None) -> tuple[Array, Array, Refusals]:
    """The values, and their sides: -1 for one like `<0.5`, 1 for one like `>80`, and 0 for a plain number.

    `data` has a row for each value. `channels` is that of earlier values.
    """
    sides = np.zeros(len(data), np.int8)
    if not 0 < data.shape[1] <= MAX_CHANNELS or channels not in (None, data.shape[1]):
        return data, sides, [(ValueRefusal.SHAPE, np.ones(len(data), bool))]
    is_text = np.zeros(len(data), bool)
    if data.dtype.kind == "U":
        if data.shape[1] == 1:
            words = [word.strip() for word in data[:, 0].tolist()]
            sides = np.array([_SIDES.get(word[:1], 0) for word in words], np.int8)
            data = np.array([[word[1:].removeprefix("=") if word[:1] in _SIDES else word] for word in words])
        data = np.array([_number(word) for word in data.flat], object).reshape(data.shape)
        is_text = np.array([None in row for row in data.tolist()])
    values = data.astype(float)
    is_finite = (np.abs(values) <= MAX_MAGNITUDE).all(1)
    return values, sides, [(ValueRefusal.NOT_A_NUMBER, is_text), (ValueRefusal.NOT_FINITE, ~is_finite & ~is_text)]


def typed_channels(text: str, channels: int | None) -> list[str]:
    """What an operator has typed, channel by channel. Raises UserError if a comma may be a decimal one."""
    if channels in (None, 1) and _DECIMAL_COMMA.fullmatch(text.strip()):
        message = f"The comma in {text!r} may be a decimal mark. Write {text.replace(',', '.')} for one number."
        if channels is None:
            message += f" For two channels, put a space after the comma: '{text.replace(',', ', ')}'."
        raise UserError(message)
    return text.split(",")


def class_numbers(data: Array, classes: list[str]) -> tuple[Array, Refusals]:
    """Writes new classes into the empty places of `classes`."""
    if data.shape[1] != 1:
        return data, [(ValueRefusal.SHAPE, np.ones(len(data), bool))]
    distinct, first, rows = np.unique(data[:, 0], return_index=True, return_inverse=True)
    # New classes are numbered in the order in which they came.
    by_place = {place: _class_number(distinct.item(place), classes) for place in first.argsort().tolist()}
    outcomes = [by_place[place] for place in range(len(distinct))]
    numbers = np.array([np.nan if isinstance(outcome, ValueRefusal) else outcome for outcome in outcomes])
    reasons = np.array([str(outcome) for outcome in outcomes])[rows]
    return numbers[rows, None].astype(float), [(reason, reasons == reason) for reason in ValueRefusal]


def _class_number(value: str | float, classes: list[str]) -> int | ValueRefusal:
    if not (isinstance(value, str) or math.isfinite(value)):
        return ValueRefusal.NOT_FINITE
    name = value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
    if not (0 < len(name) <= MAX_CLASS_LENGTH and name.isprintable()):
        return ValueRefusal.BAD_CLASS
    if name not in classes:
        if "" not in classes:
            return ValueRefusal.TOO_MANY_CLASSES
        classes[classes.index("")] = name
    return classes.index(name)


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None


def known_times(data: Array) -> tuple[Array, Array]:
    """The last channel, from seconds to stamps, and which rows have such a time after at least one other channel."""
    last = data[:, -1]
    seconds = np.array([_number(word) for word in last.tolist()] if data.dtype.kind == "U" else last, float)
    has_time = (np.abs(seconds) < _MAX_SECONDS) & (data.shape[1] > 1)
    return (np.where(has_time, seconds, 0) * NS_PER_S).astype(np.int64), has_time
