"""Lets any number of readers, each at its own pace, share one pass over a file."""

import os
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
    """A temporary file, which lives as long as this does."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, content: bytes) -> range:
        """Returns where it lies."""
        start = self._file.seek(0, os.SEEK_END)
        return range(start, start + self._file.write(content))

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


class Spooled:
    """A matrix that was set aside, of which parts of rows are read back."""

    def __init__(self, spool: Spool, matrix: Array) -> None:
        self._spool = spool
        self._dtype = matrix.dtype
        self._width = matrix.shape[1]
        self._offset = spool.add(matrix.tobytes()).start

    def row(self, index: int, part: slice = slice(None)) -> Array:
        start, stop, _ = part.indices(self._width)
        offset = self._offset + (index * self._width + start) * self._dtype.itemsize
        return np.frombuffer(self._spool.read(offset, (stop - start) * self._dtype.itemsize), self._dtype)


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
