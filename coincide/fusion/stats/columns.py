"""Arrays that grow at their end, in constant time for each row.

No row is ever written twice. So a view of the rows stays true, and another thread may go on reading it.
"""

from collections.abc import Mapping

import numpy as np

from coincide.fusion.values import Array

MIN_ROOM_ROWS = 16


class ColumnBuffer:
    """One array, whose rows lie along the first axis. It takes a wider type if a later row needs one."""

    __slots__ = ("_length", "_store")

    def __init__(self, rows: Array) -> None:
        """The first rows are not copied until more come."""
        self._store = rows
        self._length = len(rows)

    def __len__(self) -> int:
        return self._length

    @property
    def rows(self) -> Array:
        return self._store[: self._length]

    def append(self, rows: Array) -> None:
        if rows.dtype != self._store.dtype and len(rows) and not np.can_cast(rows, self._store.dtype):
            self._store = self.rows.astype(np.result_type(self._store, rows))
        if len(rows):
            self.grow(len(rows))[:] = rows

    def grow(self, count: int) -> Array:
        """Adds so many rows, and returns them for the caller to fill."""
        start = self._length
        stop = start + count
        if stop > len(self._store):
            larger = np.empty((stop + start // 2 + MIN_ROOM_ROWS, *self._store.shape[1:]), self._store.dtype)
            larger[:start] = self.rows
            self._store = larger
        self._length = stop
        return self._store[start:stop]

    def keep_last(self, count: int) -> None:
        """The memory of the others is freed when the array next grows."""
        self._store = self._store[self._length - count :]
        self._length = count


class GrowingTable:
    """Named columns of equal length."""

    def __init__(self, rows: Mapping[str, Array] | None = None) -> None:
        self._replace(rows or {})

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    @property
    def rows(self) -> dict[str, Array]:
        return {name: column.rows for name, column in self._columns.items()}

    def add(self, rows: Mapping[str, Array]) -> None:
        if not len(self):
            self._replace(rows)
            return
        for name, column in self._columns.items():
            column.append(rows[name])

    def keep(self, rows: Array) -> None:
        self._replace({name: column[rows] for name, column in self.rows.items()})

    def _replace(self, rows: Mapping[str, Array]) -> None:
        self._columns = {name: ColumnBuffer(column) for name, column in rows.items()}
