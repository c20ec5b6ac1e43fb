"""Lets any number of readers, each at its own pace, share one pass over a file."""

import weakref
from collections.abc import Iterable, Iterator
from itertools import count
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

import numpy as np

from coincide.fusion.values import Array

MEMORY_BYTES = 1 << 20

Item = TypeVar("Item")


class Spool:
    """A temporary file of arrays."""

    def __init__(self) -> None:
        self.file = SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 - it lives as long as the spool
        weakref.finalize(self, self.file.close)


class Spooled:
    """A matrix that was set aside, of which parts of rows are read back."""

    def __init__(self, spool: Spool, matrix: Array) -> None:
        self._spool = spool
        self._dtype = matrix.dtype
        self._width = matrix.shape[1]
        self._offset = spool.file.seek(0, 2)
        spool.file.write(matrix.tobytes())

    def row(self, index: int, part: slice = slice(None)) -> Array:
        start, stop, _ = part.indices(self._width)
        self._spool.file.seek(self._offset + (index * self._width + start) * self._dtype.itemsize)
        return np.frombuffer(self._spool.file.read((stop - start) * self._dtype.itemsize), self._dtype)


class Shared(Generic[Item]):
    """Items that are drawn when first asked for, and can then be gone through again."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._items = iter(items)
        self._drawn: list[Item] = []
        self._failure: Exception | None = None

    def __iter__(self) -> Iterator[Item]:
        for number in count():
            if number == len(self._drawn):
                if self._failure:  # a generator that has raised would look finished to the next reader
                    raise self._failure
                try:
                    self._drawn.append(next(self._items))
                except StopIteration:
                    return
                except Exception as error:
                    self._failure = error
                    raise
            yield self._drawn[number]
