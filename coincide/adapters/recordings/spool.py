"""Lets any number of readers, each at its own pace, share one pass over a file."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import numpy as np

from coincide.fusion.values import Array

MEMORY_BYTES = 1 << 20


class _Place(NamedTuple):
    offset: int
    size: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Spool:
    """Batches of arrays, drawn when first asked for and then kept in a temporary file."""

    def __init__(self, batches: Iterable[Sequence[Array]]) -> None:
        self._batches = iter(batches)
        self._failure: Exception | None = None
        self._places: list[list[_Place]] = []
        self._file = SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115 - it lives as long as the spool
        weakref.finalize(self, self._file.close)

    def read(self, columns: Sequence[int]) -> Iterator[list[Array]]:
        """These arrays of each batch."""
        for number in count():
            if number == len(self._places) and not self._draw():
                return
            yield [self._load(self._places[number][column]) for column in columns]

    def _draw(self) -> bool:
        if self._failure:  # a generator that has raised would look finished to the next reader
            raise self._failure
        try:
            batch = next(self._batches, None)
        except Exception as error:
            self._failure = error
            raise
        if batch is not None:
            self._places.append([self._store(array) for array in batch])
        return batch is not None

    def _store(self, array: Array) -> _Place:
        return _Place(self._file.seek(0, 2), self._file.write(array.tobytes()), array.dtype, array.shape)

    def _load(self, place: _Place) -> Array:
        self._file.seek(place.offset)
        return np.frombuffer(self._file.read(place.size), place.dtype).reshape(place.shape)
