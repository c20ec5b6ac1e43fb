"""The values that pass between stages. Each holds many samples or tuples in arrays, which nobody writes to again."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

NS_PER_S = 1_000_000_000
NS_PER_UNIT = {"s": NS_PER_S, "ms": 1_000_000, "us": 1000, "ns": 1}

Array = NDArray[Any]
Stamps = NDArray[np.int64]

Tree = dict[str, Any]
"""State or mail without pickle: nested dicts with text keys, lists, text, numbers, None and numeric arrays."""


def to_ns(seconds: float) -> int:
    return round(seconds * NS_PER_S)


class Term(StrEnum):
    """A closed set of words that users see. Each is given with its meaning, for the manual."""

    meaning: str

    def __new__(cls, word: str, meaning: str) -> Self:
        term = str.__new__(cls, word)
        term._value_, term.meaning = word, meaning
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
    lapsed: bool = False
    """The source says that the last value no longer stands: its link is down, or its quality is bad."""


class InputSpec(NamedTuple):
    """What a tower is given for one tuple. A sensor whose form changes needs a new tower."""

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
    """Finite, of shape (m, *form.shape): uint8 for 8-bit images, float64 if sent wider than float32, else float32."""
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
        """The samples or windows that end at those indices, of shape (len(ends), *form.input_shape)."""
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
    similarity: dict[str, NDArray[np.float32]]
    """Each row's similarity to every named moment."""

    @property
    def row_bytes(self) -> int:
        return 12 + 4 * (self.z.shape[1] * (1 + len(self.sensors)) + len(self.similarity))

    def fields(self) -> Tree:
        """As a message holds them."""
        return {key: value for key, value in self._asdict().items() if key != "similarity" or value}

    def part(self, rows: slice | Array) -> "Rows":
        return self._replace(
            t_ns=self.t_ns[rows],
            z=self.z[rows],
            agreement=self.agreement[rows],
            sensors={name: estimate[rows] for name, estimate in self.sensors.items()},
            similarity={label: values[rows] for label, values in self.similarity.items()},
        )
