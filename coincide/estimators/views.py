"""A user's arrays, one for each sensor, as the towers need them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from coincide.errors import UserError
from coincide.estimators.base import finite_numbers
from coincide.estimators.frames import Columns, columns_of, in_fitted_order, require_one_index
from coincide.fusion.alignment.images import is_image
from coincide.fusion.values import Array

Views = Sequence[ArrayLike | None]

_LARGEST = 1e30


class Reader(NamedTuple):
    """Narrows one sensor's samples to float32 without losing a small signal on a large offset. Bytes stay bytes."""

    shape: tuple[int, ...]
    columns: Columns
    offset: Array | None

    @classmethod
    def suited_to(cls, view: ArrayLike, name: str) -> Self:
        x = _samples(view, name)
        if np.can_cast(x.dtype, np.float32) or not len(x):
            return cls(x.shape[1:], columns_of(view), None)
        axes = None if is_image(x.shape[1:]) else tuple(range(max(x.ndim - 1, 1)))
        return cls(x.shape[1:], columns_of(view), np.asarray(np.median(x[:: 1 + len(x) // 256], axis=axes), float))

    def __call__(self, view: ArrayLike, name: str) -> Array:
        x = in_fitted_order(_samples(view, name), columns_of(view), self.columns, name)
        if x.shape[1:] != self.shape:
            raise UserError(f"The samples in {name} have the shape {x.shape[1:]}, but fit was given {self.shape}.")
        if self.offset is None and x.dtype == np.uint8:
            return x
        narrow = np.empty(x.shape, np.float32)
        with np.errstate(over="ignore"):
            np.subtract(x, 0.0 if self.offset is None else self.offset, out=narrow, casting="unsafe")
        return narrow.clip(-_LARGEST, _LARGEST, out=narrow)


def given(views: Views, name: str, sensors: int | None = None, least: int | None = None) -> dict[int, ArrayLike]:
    """Those that are not None, by place: `least` of them, or else all. The list has a place for each sensor."""
    if not isinstance(views, list | tuple) or len(views) < 2 or len(views) != (sensors or len(views)):
        raise UserError(f"{name} must be a list of {sensors or 'two or more'} arrays, one for each sensor.")
    found = {index: view for index, view in enumerate(views) if view is not None}
    least = len(views) if least is None else least
    if len(found) < least:
        raise UserError(f"{name} holds {len(found)} arrays, beside None. Give at least {least}.")
    return found


def paired(views: Views, arrays: Sequence[Array | None], name: str, rows: int = 0) -> list[Array]:
    """Those that are not None, of the arrays made from `views`. They must have the same rows, and at least `rows`."""
    found = [x for x in arrays if x is not None]
    lengths = [len(x) for x in found]
    if len(set(lengths)) > 1:
        raise UserError(f"The arrays in {name} have {lengths} rows. Row i of each must be from the same moment.")
    if lengths[0] < rows:
        raise UserError(f"The arrays in {name} have {lengths[0]} rows. Give at least {rows}.")
    if name != "negatives":  # the halves of a false pair are from different moments, and their labels may say so
        require_one_index({f"{name}[{index}]": view for index, view in enumerate(views)})
    return found


def _samples(view: ArrayLike, name: str) -> Array:
    x = finite_numbers(view, name)
    if x.ndim == 0 or 0 in x.shape[1:]:
        raise UserError(f"{name} has the shape {x.shape}. Give it a row for each sample.")
    return x
