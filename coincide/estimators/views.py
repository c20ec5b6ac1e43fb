"""A user's arrays, one for each sensor, as the towers need them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from coincide.errors import UserError
from coincide.estimators.base import finite_numbers
from coincide.fusion.preprocess.images import is_image
from coincide.fusion.values import Array

Views = Sequence[ArrayLike | None]

_LARGEST = 1e30


class Reader(NamedTuple):
    """Narrows one sensor's samples to float32 without losing a small signal on a large offset. Bytes stay bytes."""

    shape: tuple[int, ...]
    offset: Array | None

    @classmethod
    def suited_to(cls, x: Array) -> Self:
        if np.can_cast(x.dtype, np.float32):
            return cls(x.shape[1:], None)
        axes = None if is_image(x.shape[1:]) else tuple(range(max(x.ndim - 1, 1)))
        return cls(x.shape[1:], np.median(x[:: 1 + len(x) // 256], axis=axes))

    def __call__(self, x: Array, name: str) -> Array:
        if x.shape[1:] != self.shape:
            raise UserError(f"The samples in {name} have the shape {x.shape[1:]}, but fit was given {self.shape}.")
        if self.offset is None and x.dtype == np.uint8:
            return x
        narrow = np.empty(x.shape, np.float32)
        with np.errstate(over="ignore"):
            np.subtract(x, 0.0 if self.offset is None else self.offset, out=narrow, casting="unsafe")
        return narrow.clip(-_LARGEST, _LARGEST, out=narrow)


def checked(views: Views, name: str, sensors: int | None = None) -> list[Array | None]:
    """The arrays, as finite numbers with rows. There must be as many as `sensors`, or else at least two."""
    if not isinstance(views, list | tuple) or len(views) < 2 or len(views) != (sensors or len(views)):
        raise UserError(f"{name} must be a list of {sensors or 'two or more'} arrays, one for each sensor.")
    arrays = [None if x is None else finite_numbers(x, f"{name}[{index}]") for index, x in enumerate(views)]
    for index, x in enumerate(arrays):
        if x is not None and (x.ndim == 0 or 0 in x.shape[1:]):
            raise UserError(f"{name}[{index}] has the shape {x.shape}. Give it a row for each sample.")
    return arrays


def coincident(arrays: Sequence[Array | None], name: str, *, sensors: int, rows: int = 0) -> list[Array]:
    """Those that are not None. There must be at least that many, with equally many rows and at least `rows`."""
    given = [x for x in arrays if x is not None]
    if len(given) < sensors:
        raise UserError(f"{name} holds {len(given)} arrays, beside None. Give at least {sensors}.")
    lengths = [len(x) for x in given]
    if len(set(lengths)) > 1:
        raise UserError(f"The arrays in {name} have {lengths} rows. Row i of each must be from the same moment.")
    if lengths[0] < rows:
        raise UserError(f"The arrays in {name} have {lengths[0]} rows. Give at least {rows}.")
    return given
