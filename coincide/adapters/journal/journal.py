"""Writes and reads the journal's records, and keeps its file within a bound."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec.structs import asdict

from coincide.adapters.journal.records import Action, EpisodeRecord, EventRecord, HeldValue, Record, Shelf, ValueRecord
from coincide.adapters.journal.trends import TrendPoint, Trends
from coincide.fusion.values import Tree

MAX_TEXT_CHARACTERS = 2000
BYTES_PER_EVENT = 4096
"""An event is kept for so much of the bound. One takes about a twentieth of that."""
UNLIMITED = -1

Kind = TypeVar("Kind", bound=Record)

_TABLES: dict[type, str] = {
    EpisodeRecord: "episodes",
    Shelf: "shelves",
    EventRecord: "events",
    Action: "actions",
    ValueRecord: "entered",
}
_AS_JSON = ("words", "told")
_AS_BOOL = ("is_acknowledged", "is_withdrawn")


class Span(NamedTuple):
    """In the sensors' time, with both ends."""

    start_ns: int = -(2**63)
    stop_ns: int = 2**63 - 1


class Journal:
    """Lists come oldest first. With a `limit` they hold the latest."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.trends = Trends(database)

    def close(self) -> None:
        self._database.close()

    @property
    def used_bytes(self) -> int:
        """The file never shrinks, but its free pages are used again."""
        query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, "
        return self._database.execute(query + "pragma_page_size").fetchone()[0]

    def write(self, records: Iterable[Record]) -> None:
        """All of them are on disk when it returns, or none is."""
        with self._database:
            for record in records:
                if isinstance(record, ValueRecord):
                    self._write_value(record)
                else:
                    self._insert(_TABLES[type(record)], asdict(record))

    def write_trends(self, points: Sequence[TrendPoint], max_bytes: int) -> None:
        """Old trends and old events make room. Nothing else is ever let go."""
        with self._database:
            self.trends.add(points)
            query = "DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?"
            self._database.execute(query, (max_bytes // BYTES_PER_EVENT,))
            while self.used_bytes > max_bytes and self.trends.thin():
                pass

    def rename(self, old: str, new: str) -> None:
        """A sensor's values and trends follow it. Episodes and events keep the name that it had then."""
        with self._database:
            self._database.execute("UPDATE entered SET name = ? WHERE name = ?", (new, old))
            self.trends.rename(old, new)

    def back_up(self, path: Path) -> None:
        copy = sqlite3.connect(path)
        try:
            self._database.backup(copy)
        finally:
            copy.close()

    def episodes(self, span: Span, sensor: str | None = None, limit: int = UNLIMITED) -> list[EpisodeRecord]:
        """Those that touch the span."""
        touches = "start_ns <= :stop_ns AND coalesce(end_ns, cleared_ns, :start_ns) >= :start_ns"
        return self._latest(EpisodeRecord, touches, "start_ns", span, sensor, limit)

    def episode(self, number: int) -> EpisodeRecord | None:
        return next(iter(self._select(EpisodeRecord, "WHERE id = :id", {"id": number})), None)

    def unsettled_episodes(self, limit: int) -> list[EpisodeRecord]:
        """Those that are raised, unacknowledged, or not yet seen to end."""
        condition = "WHERE end_ns IS NULL OR NOT is_acknowledged ORDER BY id DESC LIMIT :limit"
        return self._select(EpisodeRecord, condition, {"limit": limit})[::-1]

    def shelves(self) -> dict[str, Shelf]:
        return {shelf.subject: shelf for shelf in self._select(Shelf, "", {})}

    def events(self, span: Span, sensor: str | None = None, limit: int = UNLIMITED) -> list[EventRecord]:
        return self._latest(EventRecord, "t_ns BETWEEN :start_ns AND :stop_ns", "t_ns", span, sensor, limit)

    def actions(self, span: Span, sensor: str | None = None, limit: int = UNLIMITED) -> list[Action]:
        return self._latest(Action, "t_ns BETWEEN :start_ns AND :stop_ns", "t_ns", span, sensor, limit)

    def actions_on(self, episodes: Iterable[EpisodeRecord]) -> dict[int | None, list[Action]]:
        """By the episode's number."""
        numbers = {"numbers": json.dumps([episode.id for episode in episodes])}
        found: dict[int | None, list[Action]] = defaultdict(list)
        for action in self._select(Action, "WHERE episode IN (SELECT value FROM json_each(:numbers))", numbers):
            found[action.episode].append(action)
        return found

    def values(self, span: Span, name: str | None = None, limit: int = UNLIMITED) -> list[ValueRecord]:
        """Those that have not been replaced or removed."""
        named = "AND name = :name" if name else ""
        condition = f"WHERE is_current {named} AND t_ns BETWEEN :start_ns AND :stop_ns ORDER BY t_ns DESC LIMIT :limit"
        return self._select(ValueRecord, condition, span._asdict() | {"name": name, "limit": limit})[::-1]

    def value_changes(self, after_serial: int, limit: int) -> list[ValueRecord]:
        condition = "WHERE serial > :serial ORDER BY serial DESC LIMIT :limit"
        return self._select(ValueRecord, condition, {"serial": after_serial, "limit": limit})[::-1]

    def last_number(self, kind: type[Record]) -> int:
        """The highest `id` or `serial` so far."""
        return self._database.execute(f"SELECT coalesce(max(rowid), 0) FROM {_TABLES[kind]}").fetchone()[0]

    def _write_value(self, record: ValueRecord) -> None:
        twins = "is_current AND name = :name" + ("" if record.t_ns is None else " AND t_ns = :t_ns")
        key = {"name": record.name, "t_ns": record.t_ns}
        if isinstance(record, HeldValue) and self._select(ValueRecord, f"WHERE {twins}", key):
            return
        self._database.execute(f"UPDATE entered SET is_current = 0 WHERE {twins}", key)
        self._insert("entered", asdict(record) | {"is_current": record.words is not None})

    def _insert(self, table: str, row: Tree) -> None:
        query = f"INSERT OR REPLACE INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        self._database.execute(query, [_cell(value) for value in row.values()])

    def _latest(
        self, kind: type[Kind], condition: str, order: str, span: Span, sensor: str | None, limit: int
    ) -> list[Kind]:
        named = "AND sensor = :sensor" if sensor else ""
        clauses = f"WHERE {condition} {named} ORDER BY {order} DESC LIMIT :limit"
        return self._select(kind, clauses, span._asdict() | {"sensor": sensor, "limit": limit})[::-1]

    def _select(self, kind: type[Kind], clauses: str, arguments: Tree) -> list[Kind]:
        fields = kind.__struct_fields__
        records = []
        for row in self._database.execute(f"SELECT {', '.join(fields)} FROM {_TABLES[kind]} {clauses}", arguments):
            cells = dict(zip(fields, row, strict=True))
            cells |= {field: json.loads(cells[field]) for field in _AS_JSON if cells.get(field)}
            cells |= {field: bool(cells[field]) for field in _AS_BOOL if field in cells}
            records.append(msgspec.convert(cells, kind))
        return records


def _cell(value: object) -> object:
    """SQLite would take a NumPy number for bytes, and refuses text that is not valid Unicode."""
    if isinstance(value, str):
        return value[:MAX_TEXT_CHARACTERS].encode(errors="backslashreplace").decode()
    if isinstance(value, list | tuple):
        return json.dumps(value)
    return value.item() if isinstance(value, np.generic) else value
