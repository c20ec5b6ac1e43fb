"""The evidence that a diagnosis rests on."""

from operator import sub
from typing import NamedTuple

from coincide.fusion.alignment.counts import DropReason
from coincide.fusion.alignment.stream import SensorStream

MIN_EVIDENCE_SAMPLES = 3


class Tally(NamedTuple):
    """A sensor's counts at one moment, or their growth since another."""

    driver_ns: int
    stream_ns: int
    received: int
    rejected: int
    present: int
    tuples: int
    bad: int
    stray: int
    repeated: int
    late: int
    overflow: int

    @classmethod
    def of(cls, stream: SensorStream, now_ns: int, tuples: int) -> "Tally":
        counts = stream.counts
        dropped = counts.dropped.get
        return cls(
            now_ns,
            stream.clock.newest_ns or 0,
            counts.received,
            sum(stream.reception.rejected.values()),
            counts.tuples,
            tuples,
            dropped(DropReason.NOT_FINITE, 0) + dropped(DropReason.ABSURD, 0),
            dropped(DropReason.STRAY, 0),
            dropped(DropReason.REPEATED, 0),
            dropped(DropReason.LATE, 0),
            dropped(DropReason.OVERFLOW, 0),
        )

    def since(self, old: "Tally") -> "Tally":
        return Tally._make(map(sub, self, old))

    @property
    def pace(self) -> float:
        """Seconds of stamps in a second of the driver's."""
        return self.stream_ns / self.driver_ns if self.driver_ns else 0.0

    def mostly(self, dropped: int) -> bool:
        """Whether that many are at least half of the samples, and the samples are enough to tell."""
        return MIN_EVIDENCE_SAMPLES <= self.received <= 2 * dropped
