"""Checks the values of a reference or a label as they come, and turns them into numbers."""

import math
from collections.abc import Iterator

import numpy as np

from coincide.fusion.values import Array, Term

MAX_CHANNELS = 16
MAX_CLASSES = 64
MAX_CLASS_LENGTH = 64
MAX_MAGNITUDE = 1e100


class Refusal(Term):
    NOT_A_NUMBER = "not-a-number", "A reference was given text. Send a number, or set role = 'label' for classes."
    NOT_FINITE = "not-finite", "A value is NaN, infinite or beyond 1e100. Send nothing when there is no value."
    SHAPE = "shape", f"A label has one channel. A reference has at most {MAX_CHANNELS}, and always the same number."
    BAD_CLASS = "bad-class", f"A class is named by 1 to {MAX_CLASS_LENGTH} printable characters."
    TOO_MANY_CLASSES = (
        "too-many-classes",
        f"A label has at most {MAX_CLASSES} classes. Remove some, or set role = 'reference' for a quantity.",
    )
    TOO_OLD = "too-old", "It is older than any moment that is kept. Send values sooner, and check their clock."
    NO_TUPLE = "no-tuple", "The sensors made no tuple at its time. Check that it is stamped by their clock."
    TOO_EARLY = "too-early", "Too many values are stamped later than the latest tuple. Check their clock."


Refusals = list[tuple[Refusal, Array]]
"""Reasons, each with the rows that it holds against. A row has one at most."""


def quantities(data: Array, channels: int | None) -> tuple[Array, Refusals]:
    """`data` has a row for each value. `channels` is that of earlier values."""
    if not 0 < data.shape[1] <= MAX_CHANNELS or channels not in (None, data.shape[1]):
        return data, [(Refusal.SHAPE, np.ones(len(data), bool))]
    text = np.zeros(len(data), bool)
    if data.dtype.kind == "U":
        parsed = np.array([_number(word) for word in data.flat], object).reshape(data.shape)
        text, data = np.array([None in row for row in parsed.tolist()]), parsed
    values = data.astype(float)
    finite = (np.abs(values) <= MAX_MAGNITUDE).all(1)
    return values, [(Refusal.NOT_A_NUMBER, text), (Refusal.NOT_FINITE, ~finite & ~text)]


def class_numbers(data: Array, classes: list[str]) -> tuple[Array, Refusals]:
    """Writes new classes into the empty places of `classes`."""
    if data.shape[1] != 1:
        return data, [(Refusal.SHAPE, np.ones(len(data), bool))]
    distinct, first, rows = np.unique(data[:, 0], return_index=True, return_inverse=True)
    outcomes = dict(_number_classes(distinct.tolist(), first.argsort(), classes))
    numbers = np.array([np.nan if isinstance(outcomes[i], Refusal) else outcomes[i] for i in range(len(distinct))])
    reasons = np.array([str(outcomes[i]) for i in range(len(distinct))])[rows]
    return numbers[rows, None].astype(float), [(reason, reasons == reason) for reason in Refusal]


def _number_classes(values: list[str | float], order: Array, classes: list[str]) -> Iterator[tuple[int, int | Refusal]]:
    for index in order.tolist():
        value = values[index]
        name = value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
        if not (isinstance(value, str) or math.isfinite(value)):
            yield index, Refusal.NOT_FINITE
        elif not (0 < len(name) <= MAX_CLASS_LENGTH and name.isprintable()):
            yield index, Refusal.BAD_CLASS
        elif name in classes:
            yield index, classes.index(name)
        elif "" in classes:
            classes[classes.index("")] = name
            yield index, classes.index(name)
        else:
            yield index, Refusal.TOO_MANY_CLASSES


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None
