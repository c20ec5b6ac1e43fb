"""Holds arrays that come in any pieces until the slices of time in which they would have arrived are complete."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from coincide.config import RigConfig, SensorConfig
from coincide.errors import UserError
from coincide.fusion.alignment.slices import SLICE_NS, Paced
from coincide.fusion.stored.pending import PendingInput, StoredBlock
from coincide.fusion.values import NS_PER_S, Array, Block, Stamps, to_ns

_MAX_S = 4.6e9  # so that the difference of any two stamps fits in int64 nanoseconds
_END_OF_TIME_NS = np.iinfo(np.int64).max


def as_blocks(samples: Any) -> dict[str, Block]:
    """Of a dict with the samples of each sensor, or of a DataFrame with a column for each."""
    if not (isinstance(samples, Mapping) or (hasattr(samples, "columns") and hasattr(samples, "index"))):
        raise UserError(
            f"The samples are a {type(samples).__name__}. Give a dict with a pandas DataFrame or (seconds, samples) "
            "for each sensor, or one DataFrame with a column for each."
        )
    names = list(samples)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UserError(f"The sensors are named {names[:8]}. Give each a name of its own, in quotes.")
    return {name: as_block(name, samples[name]) for name in names}


def as_numbers(sensor: str, block: Block, role: str = "input") -> Block:
    """Only an input must be numbers. A label is text, and so is a lab value such as `<0.5`."""
    if block.data.dtype.kind in "biufc":
        return block
    try:
        return block._replace(data=block.data.astype(np.float64 if role == "input" else str))
    except (TypeError, ValueError) as error:
        raise UserError(f"{sensor} holds more than numbers ({error}). Leave out its text.") from error


def as_block(sensor: str, samples: Any) -> Block:
    """Of `(times, values)`, or of a DataFrame or Series that is indexed by time."""
    if hasattr(samples, "to_numpy") and hasattr(samples, "index"):
        samples = samples.index, _values_of(samples)
    if not (isinstance(samples, tuple | list) and len(samples) == 2):
        raise UserError(
            f"{sensor} is a {type(samples).__name__}. Give (seconds, samples), or a DataFrame indexed by time."
        )
    try:
        times = samples[0] if hasattr(samples[0], "dtype") else np.array(samples[0])
        data = np.array(samples[1])
    except ValueError as error:
        raise UserError(f"The samples of {sensor} differ in shape. Give them all the same.") from error
    t_ns = as_stamps(sensor, times)
    if t_ns.ndim != 1 or data.shape[:1] != t_ns.shape:
        raise UserError(
            f"{sensor} has times of shape {t_ns.shape}, for samples of shape {data.shape}. Give one for each."
        )
    return Block(t_ns, data)


def _values_of(frame: Any) -> Array:
    """The holes of pandas' nullable types become NaN, like any other."""
    values = frame.to_numpy()
    return np.where(frame.isna(), np.nan, values) if values.dtype == object else values


def as_stamps(sensor: str, times: Any) -> Stamps:
    is_zoned = getattr(getattr(times, "dtype", None), "tz", None) is not None
    times = times.to_numpy("datetime64[ns]") if is_zoned else np.asarray(times)
    if times.dtype.kind in "Mm":
        _require_times(sensor, times, ~np.isnat(times))
        return times.astype(f"{times.dtype.kind}8[ns]").astype(np.int64)
    is_numeric = times.dtype.kind in "iuf"
    _require_times(sensor, times, np.abs(times) < _MAX_S if is_numeric else np.zeros(times.shape, bool))
    whole, fraction = np.divmod(times.astype(np.float64), 1)
    return whole.astype(np.int64) * NS_PER_S + np.round(fraction * NS_PER_S).astype(np.int64)


def _require_times(sensor: str, times: Array, is_sound: Array) -> None:
    if not is_sound.all():
        first = int(is_sound.argmin())
        raise UserError(
            f"The times of {sensor} are not all dates or seconds: number {first + 1:,} is {times.flat[first]}. Drop "
            "the rows without a time. Convert text and days with pandas.to_datetime, and periods with to_timestamp()."
        )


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
