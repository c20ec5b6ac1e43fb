"""Holds arrays that come in any pieces until the slices of time in which they would have arrived are complete."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy

import numpy as np

from coincide.config import RigConfig, SensorConfig
from coincide.errors import UserError
from coincide.estimators.blocks import as_numbers
from coincide.fusion.alignment.slices import SLICE_NS, Paced
from coincide.fusion.stored.pending import PendingInput, StoredBlock
from coincide.fusion.values import NS_PER_S, Block, Stamps, to_ns

_END_OF_TIME_NS = np.iinfo(np.int64).max


def _part_of(blocks: list[Block], indices: range) -> Iterator[Block]:
    """A block that is cut is copied, since a view would keep the whole of a large feed in memory."""
    first = 0
    for block in blocks:
        count = len(block.t_ns)
        start = max(indices.start - first, 0)
        stop = min(indices.stop - first, count)
        if stop - start == count:
            yield block
        elif start < stop:
            yield Block(block.t_ns[start:stop].copy(), block.data[start:stop].copy())
        first += count


def _saved_name(name: str, sensor: SensorConfig, pending: PendingInput) -> str:
    return sensor.was if sensor.was and sensor.was in pending.blocks else name


class FedSamples:
    """A sample arrives at its stamp. A slice is complete once every regular sensor has been fed up to its end."""

    def __init__(self, config: RigConfig) -> None:
        self._sensors = config.sensors
        self._limit_bytes = config.memory.intake_bytes
        self._waiting: dict[str, list[Block]] = {name: [] for name in sorted(config.sensors)}
        self._played: dict[str, list[Block]] = {name: [] for name in config.inputs}
        """What the timeline has been given and still needs. It is kept only to be saved."""
        self._offsets_ns = {
            name: 0 if s.offset_s == "auto" else to_ns(s.offset_s) for name, s in config.sensors.items()
        }
        self._fed_until_ns: dict[str, int | None] = {name: None for name, s in config.inputs.items() if not s.hold}
        self._newest_ns: dict[str, int] = {}

    def add(self, blocks: Mapping[str, Block]) -> None:
        """Takes all of them, or raises UserError and takes none."""
        blocks = {name: self._checked(name, block) for name, block in blocks.items()}
        waiting = {name: sum(block.data.nbytes for block in each) for name, each in self._waiting.items()}
        if sum(waiting.values()) > self._limit_bytes:
            slowest = min(self._fed_until_ns, key=lambda name: self._fed_until_ns[name] or -np.inf)
            if slowest not in blocks:
                raise UserError(f"Too many samples wait for {slowest}. Feed it, with empty arrays if it is silent.")
        fed = {name: block for name, block in blocks.items() if len(block.t_ns)}
        for name, block in fed.items():
            self._waiting[name].append(block)
            self._newest_ns[name] = int(block.t_ns[-1])
        ends_ns = {name: self._newest_ns[name] + self._offsets_ns[name] for name in fed}
        regular_ends_ns = [ends_ns[name] for name in fed if name in self._fed_until_ns]
        if regular_ends_ns:
            for name in blocks.keys() & self._fed_until_ns.keys():
                self._fed_until_ns[name] = ends_ns.get(name, max(regular_ends_ns))

    def take(self, played_ns: int | None, *, everything: bool = False) -> dict[str, Iterator[Paced]]:
        """The samples of all complete slices. Those that are stamped before `played_ns` arrive just after it."""
        known_ns = [until_ns for until_ns in self._fed_until_ns.values() if until_ns is not None]
        if len(known_ns) < len(self._fed_until_ns) and not everything:
            return {}
        fed_until_ns = min(known_ns or [max(self._newest_ns.values(), default=0)])
        complete_ns = _END_OF_TIME_NS if everything else fed_until_ns // SLICE_NS * SLICE_NS
        earliest_ns = -_END_OF_TIME_NS if played_ns is None else played_ns + 1
        return {name: iter(self._between(name, earliest_ns, complete_ns)) for name in self._waiting}

    def forget_spent(self, needed: Callable[[str, Stamps], range]) -> None:
        """Of each input's played samples, keeps those at the indices that `needed` gives for their stamps."""
        for name, blocks in self._played.items():
            if blocks:
                kept = needed(name, np.concatenate([block.t_ns for block in blocks]))
                self._played[name] = list(_part_of(blocks, kept))

    def state(self, played_ns: int | None, passed_ns: int | None) -> PendingInput | None:
        """None if no sample is needed any more."""
        blocks = {name: self._played.get(name, []) + waiting for name, waiting in self._waiting.items()}
        if not any(blocks.values()):
            return None
        return PendingInput(
            blocks={name: [StoredBlock.of(block) for block in each] for name, each in blocks.items()},
            newest_ns={name: newest_ns for name, newest_ns in self._newest_ns.items() if name in self._played},
            fed_until_ns=dict(self._fed_until_ns),
            played_ns=played_ns,
            passed_ns=passed_ns,
        )

    def behind(self, pending: PendingInput) -> "FedSamples":
        """A copy in which the saved samples come first. Those of sensors that the rig no longer has are left out."""
        joined = deepcopy(self)
        for name, sensor in self._sensors.items():
            old_name = _saved_name(name, sensor, pending)
            stored = pending.blocks.get(old_name, [])
            joined._waiting[name][:0] = [as_numbers(name, each.block(), sensor.role) for each in stored]
            if old_name in pending.newest_ns:
                joined._newest_ns[name] = pending.newest_ns[old_name]
            if name in self._fed_until_ns:
                joined._fed_until_ns[name] = pending.fed_until_ns.get(old_name)
        return joined

    def go_on_from(self, pending: PendingInput, blocks: Mapping[str, Block]) -> bool:
        """Whether these samples follow the saved ones. If their time goes back, they are of another recording."""
        for name in blocks.keys() & self._played.keys():
            newest_ns = pending.newest_ns.get(_saved_name(name, self._sensors[name], pending))
            if newest_ns is not None and (blocks[name].t_ns[:1] < newest_ns).any():
                return False
        return True

    def _between(self, name: str, earliest_ns: int, complete_ns: int) -> list[Paced]:
        blocks = self._waiting[name]
        taken = []
        while blocks:
            t_ns, samples, _ = blocks[0]
            arrival_ns = np.maximum(t_ns + self._offsets_ns[name], earliest_ns)
            count = arrival_ns.searchsorted(complete_ns, "right")
            if count:
                taken.append(Paced(arrival_ns[:count], Block(t_ns[:count], samples[:count])))
                earliest_ns = arrival_ns.item(count - 1)
            if count < len(t_ns):
                blocks[0] = Block(t_ns[count:], samples[count:])
                break
            del blocks[0]
        if name in self._played:
            self._played[name] += [paced.block for paced in taken]
        return taken

    def _checked(self, name: str, block: Block) -> Block:
        if name not in self._sensors:
            raise UserError(f"{name!r} is no sensor of this pipeline. Use: {', '.join(self._sensors)}.")
        role = self._sensors[name].role
        t_ns, data, _ = as_numbers(name, block, role)
        if role != "input":  # these may be late, and in any order
            order = t_ns.argsort(kind="stable")
            return Block(t_ns[order], data[order])
        stamps = np.append(self._newest_ns.get(name, t_ns[:1]), t_ns)
        back = np.flatnonzero(np.diff(stamps) < 0)
        if len(back):
            earlier, later = stamps[back[0] : back[0] + 2] / NS_PER_S
            remedy = "Sort it by time. For another recording, load a saved pipeline."
            raise UserError(f"The time of {name} goes back, from {earlier:.9g} s to {later:.9g} s. {remedy}")
        return Block(t_ns, data)
