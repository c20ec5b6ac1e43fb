"""Faults and the negative control, for simulated streams and for users' own recordings.

Only readings are changed. Stamps, shapes and types stay as they are, so nothing but the signals can give a fault away.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, get_args

import numpy as np

from coincide.errors import UserError
from coincide.fusion.values import Array, Block, Stamps, to_ns

FaultKind = Literal["freeze", "noise", "slip", "unrelated", "bias", "drift", "gain"]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
ARITHMETIC_KINDS = ("noise", "bias", "drift", "gain")
"""These compute new readings. The others only repeat earlier ones."""

MAX_HISTORY_BYTES = 64 << 20
"""How much of a sensor's past an injector keeps, beyond one block."""
PLAYBACK_SPEED = 0.87
"""Played at its own speed, the past of a periodic signal would stay in step with the present."""
DEFAULT_GAIN = 1.1


@dataclass(frozen=True)
class Fault:
    """What goes wrong, in seconds from the start of the recording.

    `freeze` holds the last reading. `noise` has each channel's mean and spread. `slip` gives readings `slip_s` late.
    `unrelated` plays the sensor's own distant past, a little slower. `bias` adds `size`, by default each channel's
    spread. `drift` adds more and more: `size` at the stop, or without one at twice the start. `gain` multiplies by it.
    """

    kind: FaultKind
    start_s: float
    stop_s: float = math.inf
    slip_s: float = 1.0
    size: float | None = None
    channel: int | None = None
    """The only position along a sample's last axis that is spoiled."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `KIND[:SIZE]@START[-STOP]`. The size of a slip is in seconds."""
        what, _, when = text.partition("@")
        name, _, size = what.partition(":")
        start, _, stop = when.partition("-")
        try:
            fault = cls(FAULT_KINDS[FAULT_KINDS.index(name)], float(start), float(stop or "inf"))
            if 0 < fault.start_s < min(fault.stop_s, 1e9):
                if not size:
                    return fault
                if name == "slip" and 0 < float(size) < 1e9:
                    return replace(fault, slip_s=float(size))
                if name in ("bias", "drift", "gain") and math.isfinite(float(size)):
                    return replace(fault, size=float(size))
        except ValueError:
            pass
        raise UserError(
            f"{text!r} is no fault. Write KIND@START-STOP, with 0 < START < STOP in seconds from the start of the "
            f"recording, such as freeze@200-230, slip:0.5@200 or bias:-2.5@200. The kinds are {', '.join(FAULT_KINDS)}."
        )


class FaultInjector:
    """Spoils one sensor's stream, block by block. `origin_ns` is the stamp at which the recording starts."""

    def __init__(self, fault: Fault, origin_ns: int, seed: int = 0) -> None:
        self._fault = fault
        self._start_ns = origin_ns + to_ns(fault.start_s)
        self._length_ns = (fault.stop_s - fault.start_s) * 1e9
        self._rng = np.random.default_rng(seed)
        self._history: deque[Block] = deque()
        self._history_bytes = 0

    def apply(self, block: Block) -> Block:
        since_ns = block.t_ns - self._start_ns
        sound = since_ns < (self._length_ns if self._fault.kind == "slip" else 0)
        if sound.any():
            self._remember(Block(block.t_ns[sound], block.data[sound]))
        spoiled = (since_ns >= 0) & (since_ns < self._length_ns)
        if not (spoiled.any() and self._history):
            return block
        data = block.data.copy()
        readings = self._readings(block.t_ns[spoiled], block.data[spoiled])
        if np.issubdtype(data.dtype, np.integer):
            readings = np.clip(readings.round(), np.iinfo(data.dtype).min, np.iinfo(data.dtype).max)
        data[spoiled] = np.where(self._chosen(data), readings, data[spoiled])
        return block._replace(data=data)

    def _chosen(self, data: Array) -> Array | bool:
        channel = self._fault.channel
        count = data.shape[-1] if data.ndim > 1 else 1
        if channel is not None and channel >= count:
            raise UserError(f"There is no channel {channel} to spoil. The sensor has {count}, counted from 0.")
        return channel is None or np.arange(count) == channel

    def _remember(self, block: Block) -> None:
        while self._history_bytes > MAX_HISTORY_BYTES:
            self._history_bytes -= self._history.popleft().data.nbytes
        self._history.append(block)
        self._history_bytes += block.data.nbytes

    def _past(self, from_ns: int | None = None) -> Block:
        """The history as one block, less the blocks that end before `from_ns`."""
        history = self._history
        while from_ns is not None and len(history) > 1 and history[0].t_ns[-1] < from_ns:
            self._history_bytes -= history.popleft().data.nbytes
        if len(history) > 1:
            t_ns, data, _ = zip(*history, strict=True)
            joined = Block(np.concatenate(t_ns), np.concatenate(data))
            if from_ns is not None:
                return joined
            self._history = deque([joined])
        return self._history[0]

    def _readings(self, t_ns: Stamps, true: Array) -> Array:
        fault = self._fault
        match fault.kind:
            case "gain":
                return true * (DEFAULT_GAIN if fault.size is None else fault.size)
            case "bias" | "drift":
                rise_ns = self._length_ns if math.isfinite(fault.stop_s) else to_ns(fault.start_s)
                shares = (t_ns - self._start_ns) / rise_ns if fault.kind == "drift" else np.ones(len(t_ns))
                size = self._moments[1] if fault.size is None else np.full(true.shape[1:], fault.size)
                return true + np.multiply.outer(shares, size)
            case "freeze":
                return self._history[-1].data[-1]
            case "noise":
                return self._rng.normal(*self._moments, true.shape)
            case "slip":
                source_ns = t_ns - to_ns(fault.slip_s)
                past = self._past(int(source_ns[0]))
            case "unrelated":
                past = self._past()
                played_ns = (PLAYBACK_SPEED * (t_ns - self._start_ns)).astype(np.int64)
                source_ns = past.t_ns[0] + played_ns % max(1, (past.t_ns[-1] - past.t_ns[0]) // 2)
        return past.data[np.minimum(np.searchsorted(past.t_ns, source_ns), len(past.t_ns) - 1)]

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Each channel's mean and spread before the fault."""
        data = self._past().data
        some = np.ma.masked_invalid(data[:: len(data) // 1000 + 1].astype(np.float64))
        return np.ma.filled(some.mean(0), 0), np.ma.filled(some.std(0), 0)


def rotated(read: Callable[[], Iterable[Block]], share: float) -> Iterator[Block]:
    """The stream's stamps, with its readings from that share of the way through, and then from its start.

    Rotating each sensor by another share makes a negative control: no two then read the same moment. The stream is
    read several times over, and never held whole. If its samples differ in shape, only the commonest shape is kept.
    """
    counts: Counter[tuple[int, ...]] = Counter()
    for block in read():
        counts[block.data.shape[1:]] += len(block.t_ns)
    shape = max(counts, key=counts.__getitem__, default=())

    def blocks() -> Iterator[Block]:
        return (block for block in read() if block.data.shape[1:] == shape)

    skip = int(share * counts[shape])
    source = (block.data for _ in range(2) for block in blocks())
    spare: Array = np.empty(0)
    for block in blocks():
        parts = [block.data[:0]]
        wanted = len(block.t_ns)
        while wanted:
            if skip >= len(spare):
                skip -= len(spare)
                spare = next(source)
                continue
            parts.append(spare[skip : skip + wanted])
            skip += len(parts[-1])
            wanted -= len(parts[-1])
        yield block._replace(data=np.concatenate(parts))
