"""The values of references and labels, between the read-outs and the journal.

The journal has every change in order, each with a serial. A checkpoint has the values with their moments, and the
serial up to which it is complete. So an Analyzer that starts from a checkpoint is given the changes after that serial.
If the rows of a value's moment were lost with the crash, nothing can learn from it, but it is still listed as `stored`.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

from msgspec import to_builtins
from msgspec.structs import asdict

from coincide.adapters.journal.journal import Journal, Span
from coincide.adapters.journal.records import HeldValue, ValueRecord
from coincide.daemon.journal.keeper import Keeper
from coincide.errors import UserError
from coincide.fusion.analysis.readouts.status import Entry, ReferencesStatus
from coincide.fusion.stored.readouts import ValueChange
from coincide.fusion.values import Tree

MAX_RESTORED = 10_000

_SIGNS = {"below": "<", "above": ">"}

log = logging.getLogger(__name__)


class ValueKeeper:
    def __init__(self, keeper: Keeper, clock: Callable[[], int]) -> None:
        self.serial = keeper.read_at_start(lambda journal: journal.last_number(ValueRecord))
        """That of the latest change."""
        self._keeper = keeper
        self._clock = clock
        self._secured_serial = self.serial
        self._counts: dict[str, tuple[int, int]] = {}

    def hear(self, changes: Iterable[ValueChange], kind: type[ValueRecord] = ValueRecord) -> None:
        for change in changes:
            self.serial += 1
            self._keeper.add(kind(serial=self.serial, seen_ns=self._clock(), **asdict(change)))

    def adopt(self, name: str, entries: Iterable[Entry]) -> None:
        """Values that came by no change: those of a checkpoint from before the journal, and those that wait."""
        self.hear((ValueChange(name, entry.t_ns, _words(entry)) for entry in entries), HeldValue)

    async def secure(self, status: ReferencesStatus, entries_of: Callable[[str], Awaitable[list[Entry]]]) -> None:
        """Returns once the values that this status counts are on disk, or the journal has reported that it fails."""
        for name, read_out in status.readouts.items():
            counts = read_out.values, read_out.waiting
            # A source's value may wait an hour for its row, and only then would the Analyzer tell of it.
            if read_out.waiting and counts != self._counts.get(name):
                self.adopt(name, (entry for entry in await entries_of(name) if entry.use == "waiting"))
            self._counts[name] = counts
        serial = self.serial
        if serial != self._secured_serial:
            with suppress(UserError):
                await self._keeper.flush()
            self._secured_serial = serial

    async def remove_stored(self, order: Tree) -> bool:
        """Whether that is an order to remove a value which only the journal holds. If so, it is carried out."""
        match order:
            case {"command": "unvalue", "name": str(name), "t_ns": int(t_ns)} if name and abs(t_ns) < 2**63:
                if await self._keeper.read(lambda journal: journal.values(Span(t_ns, t_ns), name)):
                    self.hear([ValueChange(name, t_ns, None)])
                    return True
        return False

    async def changes_after(self, serial: int) -> list[ValueChange]:
        self.serial = max(self.serial, serial)  # The journal may be a new one, or an old backup.
        try:
            records = await self._keeper.read(lambda journal: journal.value_changes(serial, MAX_RESTORED))
        except UserError as error:
            log.error("%s The values since the last checkpoint are not used.", error)
            return []
        return [ValueChange(record.name, record.t_ns, record.words, record.is_withdrawn) for record in records]

    async def listed(self, name: str, entries: list[Entry], *, is_label: bool) -> list[Tree]:
        """The read-out's `entries` and the journal's others, in order of time."""
        self.adopt(name, (entry for entry in entries if entry.use == "waiting"))
        held = {entry.t_ns for entry in entries}

        def query(journal: Journal) -> list[Tree]:
            others = [_entry(record, is_label) for record in journal.values(Span(), name) if record.t_ns not in held]
            return to_builtins(sorted(entries + others, key=lambda entry: entry.t_ns))

        return await self._keeper.read(query)


def _words(entry: Entry) -> list[str]:
    channels = entry.value if isinstance(entry.value, list) else [entry.value]
    return [f"{_SIGNS.get(entry.use, '')}{channel}" for channel in channels]


def _entry(record: ValueRecord, is_label: bool) -> Entry:
    assert record.t_ns is not None
    try:
        numbers = [] if is_label else [float(word) for word in record.words or ()]
    except ValueError:  # It is a bound, such as <0.5.
        numbers = []
    return Entry(record.t_ns, numbers[0] if len(numbers) == 1 else numbers or record.value, "stored")
