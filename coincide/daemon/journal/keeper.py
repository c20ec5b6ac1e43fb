"""Keeps the journal on a thread of its own, so that the serving loop never waits for the disk.

1. `add` only queues a record. Whoever must know that it is on disk awaits `flush`.
2. If the disk refuses, the records wait in memory and are tried again. Trends are not worth that.
3. A damaged file is moved aside, and a new one begins with what could be read from it.
4. If there can be no file at all, this run's journal is in memory.

The status and the log tell of each of those, and the rows go on.
"""

import asyncio
import logging
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import msgspec

from coincide.adapters.journal import database
from coincide.adapters.journal.journal import Journal
from coincide.adapters.journal.records import Record
from coincide.adapters.journal.trends import TrendPoint
from coincide.config import RigConfig
from coincide.errors import UserError

MAX_WAITING_RECORDS = 100_000
MAX_WAITING_POINTS = 1024
TRENDS_EVERY_S = 30.0
RECORDS_EVERY_S = 0.25
"""Records that nobody waits for share a commit so often."""
RETRY_S = 5.0
MEMORY_BYTES = 16 << 20
"""The bound of a journal that has no file."""

Result = TypeVar("Result")

_FAILURES = (sqlite3.Error, OSError, msgspec.ValidationError)

log = logging.getLogger(__name__)


class JournalStatus(msgspec.Struct, frozen=True):
    problem: str | None
    bytes: int
    waiting: int
    lost: int


class Keeper:
    def __init__(self, config: RigConfig) -> None:
        self.path = config.state_dir / database.FILE_NAME
        self._max_bytes = database.room_within(config.journal.max_mib << 20)
        self._records: deque[Record] = deque()
        self._points: deque[TrendPoint] = deque(maxlen=MAX_WAITING_POINTS)
        self._lost = 0
        self._bytes = 0
        self._failure: str | None = None
        """Why the latest write failed."""
        self._damage: str | None = None
        self._no_file: str | None = None
        self._one_reader = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "journal")
        self._journal = self._open()
        for name, sensor in config.sensors.items():
            if sensor.was:
                self._attempt(partial(Journal.rename, old=sensor.was, new=name))

    def add(self, *records: Record) -> None:
        room = max(0, MAX_WAITING_RECORDS - len(self._records))
        self._records.extend(records[:room])
        self._lost += len(records[room:])

    def add_points(self, points: Iterable[TrendPoint]) -> None:
        """May be called from any thread."""
        self._points.extend(points)

    async def flush(self) -> None:
        """Returns once all that has been added is on disk. Raises UserError if it cannot be."""
        if self._records:
            await self._on_thread(self._write_records)
        problem = self._no_file or self._failure
        if problem:
            raise UserError(problem)

    async def read(self, query: Callable[[Journal], Result]) -> Result:
        """It sees all that has been added. Readers take turns, so a commit waits for one of them at most."""
        async with self._one_reader:
            return await self._on_thread(lambda: self._read(query))

    def read_at_start(self, query: Callable[[Journal], Result]) -> Result:
        """Before anything is served, when waiting does no harm."""
        try:
            return self._mending(query)
        except _FAILURES as error:
            self._journal.close()
            self._journal = self._do_without(error)
            return query(self._journal)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        trends_due_s = loop.time() + TRENDS_EVERY_S
        while True:
            await asyncio.sleep(RETRY_S if self._failure else RECORDS_EVERY_S)
            if self._records:
                await self._on_thread(self._write_records)
            if loop.time() >= trends_due_s or len(self._points) >= MAX_WAITING_POINTS // 4:
                trends_due_s = loop.time() + TRENDS_EVERY_S
                await self._on_thread(self._write_trends)

    def status(self) -> JournalStatus:
        problem = self._no_file or self._failure or self._damage
        return JournalStatus(problem, self._bytes, len(self._records), self._lost)

    def close(self) -> None:
        self._thread.shutdown()
        self._write_records()
        self._write_trends()
        self._journal.close()

    async def _on_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _open(self) -> Journal:
        try:
            return Journal(database.open_to_write(self.path))
        except (*_FAILURES, UserError) as error:
            return self._begin_anew(error) if database.is_damage(error) else self._do_without(error)

    def _begin_anew(self, damage: Exception) -> Journal:
        try:
            connection, aside = database.begin_anew(self.path)
        except _FAILURES as error:
            return self._do_without(error)
        self._damage = (
            f"The journal was damaged ({damage}), and has been moved to {aside}. "
            "A new one holds what could be read of it, but no trends. Check the disk, or restore a backup."
        )
        log.error("%s", self._damage)
        return Journal(connection)

    def _do_without(self, error: Exception) -> Journal:
        self._no_file = (
            f"The journal {self.path} cannot be opened ({error}), so this run's history is only in memory. "
            "Mend that, and start the daemon again."
        )
        log.error("%s", self._no_file)
        self._max_bytes = MEMORY_BYTES
        return Journal(database.open_to_write(":memory:"))

    def _mending(self, work: Callable[[Journal], Result]) -> Result:
        try:
            return work(self._journal)
        except sqlite3.DatabaseError as error:
            if not database.is_damage(error):
                raise
            self._journal.close()
            self._journal = self._begin_anew(error)
        return work(self._journal)

    def _read(self, query: Callable[[Journal], Result]) -> Result:
        self._write_records()
        self._write_trends()
        try:
            return self._mending(query)
        except _FAILURES as error:
            raise UserError(f"The journal {self.path} cannot be read: {error}.") from error

    def _write_records(self) -> None:
        records = list(self._records)
        if records and self._attempt(lambda journal: journal.write(records)):
            for _ in records:
                self._records.popleft()

    def _write_trends(self) -> None:
        points = [self._points.popleft() for _ in range(len(self._points))]
        if not (self._failure and self._records):
            self._attempt(lambda journal: journal.write_trends(points, self._max_bytes))

    def _attempt(self, write: Callable[[Journal], None]) -> bool:
        try:
            self._mending(write)
            self._bytes = self._journal.used_bytes
        except _FAILURES as error:
            failure = (
                f"The journal {self.path} cannot be written ({error}), so a crash would lose what is new. "
                "Make room there, or mend it."
            )
            if not self._failure:
                log.error("%s", failure)
            self._failure = failure
            return False
        if self._failure:
            log.info("The journal is being written again.")
        self._failure = None
        return True
