"""The values that pass between stages. Each holds many samples or tuples in arrays, which nobody writes to again."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

NS_PER_S = 1_000_000_000
NS_PER_UNIT = {"s": NS_PER_S, "ms": 1_000_000, "us": 1000, "ns": 1}

Array = NDArray[Any]
Stamps = NDArray[np.int64]

Tree = dict[str, Any]
"""What is published as JSON or msgpack: nested dicts with text keys, lists, text, numbers, None and arrays."""


def to_ns(seconds: float) -> int:
    return round(seconds * NS_PER_S)


class Term(StrEnum):
    """A closed set of words that users see. Each is given with its meaning, for the manual."""

    meaning: str

    def __new__(cls, word: str, meaning: str) -> Self:
        term = str.__new__(cls, word)
        term._value_ = word
        term.meaning = meaning
        return term


class Block(NamedTuple):
    """Consecutive samples of one sensor, along the first axis, in the order in which they arrived."""

    t_ns: Stamps
    """In nanoseconds whatever unit was sent, and before any offset. Arrival times if the sender has no stamps."""
    data: Array
    messages: int = 1
    """How many messages the block was joined from."""


@dataclass
class Reception:
    """What befell a sensor's messages before they became blocks. The driver writes it, the diagnosis reads it."""

    rejected: Counter[str] = field(default_factory=Counter)
    """Messages, by reason."""
    last_problem: str | None = None
    """Why the latest message was rejected, with the remedy."""
    lost_messages: int | None = None
    """Gaps in `seq`. None if the sender has no counter: its loss is unknown, not zero."""
    other_topics: list[str] = field(default_factory=list)
    """A few topics that were seen on the sensor's endpoint and that no sensor takes."""
    mixed_topics: str | None = None
    """Which topics were seen to run side by side under the sensor's prefix, with the remedy."""
    lapsed: bool = False
    """The source says that the last value no longer stands: its link is down, or its quality is bad."""
    channels: Sequence[str] = ()
    units: Sequence[str] = ()
    """Both as the source gives them, for all the channels that it sends. Empty if it does not say."""


class InputSpec(NamedTuple):
    """What a tower is given for one tuple. A sensor whose spec changes needs a new tower."""

    shape: tuple[int, ...]
    """Of one sample, after the front end."""
    points: int = 0
    """Samples in a window; 0 without one."""
    grid_hz: float = 0.0
    """The rate of those samples."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.points, *self.shape) if self.points else self.shape


class SensorBatch(NamedTuple):
    """One sensor's part in a run of tuples. Overlapping windows share their samples."""

    spec: InputSpec
    samples: Array
    """Of shape (m, *spec.shape): uint8 for 8-bit images, float64 if sent wider than float32, else float32.

    They are finite, but for a channel that has never been read, which is NaN.
    """
    ends: NDArray[np.intp]
    """For each tuple, the index in `samples` of its sample or of its window's last one; -1 where it is absent."""
    t_ns: Stamps
    """For each tuple, the stamp of that sample, offset applied. Meaningless where it is absent."""
    first: int = 0
    """For windows: the running number of `samples[0]` on the grid, to show overlaps; -1 if samples were skipped."""

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.ends >= 0

    def inputs(self, ends: NDArray[np.intp]) -> Array:
        """The samples or windows that end at those indices, of shape (len(ends), *spec.input_shape)."""
        points = self.spec.points
        return self.samples.take(ends[:, None] + np.arange(1 - points, 1) if points else ends, 0)


class Tuples(NamedTuple):
    """A run of at least one tuple, with rising stamps, all in one segment."""

    t_ns: Stamps
    segment: int
    period_ns: int
    """The usual time from one tuple to the next."""
    sensors: dict[str, SensorBatch]
    """By sensor. One that is absent from the whole run may be left out."""


class Rows(NamedTuple):
    """The output for a run of tuples."""

    t_ns: Stamps
    z: NDArray[np.float32]
    agreement: NDArray[np.float32]
    sensors: dict[str, NDArray[np.float32]]
    """Each sensor's own estimate, NaN where it was absent."""
    model: int
    space: str
    segment: int
    verdict: str
    columns: dict[str, Array]
    """Those of the read-outs, with names such as `novelty` and `similarity.calm`."""

    @classmethod
    def none(cls, sensors: Iterable[str], dims: int) -> Self:
        z = np.empty((0, dims), np.float32)
        return cls(np.empty(0, np.int64), z, z[:, 0], dict.fromkeys(sensors, z), 0, "", 0, "", {})

    @property
    def row_bytes(self) -> int:
        arrays: list[Array] = [self.t_ns, self.z, self.agreement, *self.sensors.values(), *self.columns.values()]
        return sum([array.nbytes for array in arrays]) // len(self.t_ns)

    def fields(self) -> Tree:
        """As a message holds them: what stands before a column's dot is the name of a map."""
        fields = self._asdict()
        columns = fields.pop("columns")
        plain, maps = _by_kind(tuple(columns))
        fields |= {name: columns[name] for name in plain}
        return fields | {kind: {key: columns[name] for key, name in keys} for kind, keys in maps.items()}

    def table(self) -> dict[str, Array]:
        """As a file holds them: a value for each row in every column."""
        table: dict[str, Array] = {"t_ns": self.t_ns, "z": self.z, "agreement": self.agreement}
        table |= {key: np.full(len(self.t_ns), getattr(self, key)) for key in ("model", "space", "segment", "verdict")}
        return table | {f"z.{name}": estimate for name, estimate in self.sensors.items()} | self.columns

    def named(self, kind: str) -> dict[str, Array]:
        """The columns of one kind, such as `similarity`, by what follows their dot."""
        return {name.partition(".")[2]: column for name, column in self.columns.items() if name.startswith(f"{kind}.")}

    def part(self, rows: slice | Array) -> "Rows":
        return self._replace(
            t_ns=self.t_ns[rows],
            z=self.z[rows],
            agreement=self.agreement[rows],
            sensors={name: estimate[rows] for name, estimate in self.sensors.items()},
            columns={name: column[rows] for name, column in self.columns.items()},
        )


@lru_cache(8)
def _by_kind(names: tuple[str, ...]) -> tuple[list[str], dict[str, list[tuple[str, str]]]]:
    """The names without a dot, and for each kind its keys and their names. Cached, as each message needs it."""
    maps: dict[str, list[tuple[str, str]]] = {}
    for name in names:
        kind, dot, key = name.partition(".")
        if dot:
            maps.setdefault(kind, []).append((key, name))
    return [name for name in names if "." not in name], maps
