"""The durations of this package, in points: the rows that are judged, at most 32 in a least lag."""

from typing import NamedTuple, Self

LASTING_LAGS = 30
MEMORY_LAGS, MIN_MEMORY_POINTS = 300, 1500
ARMING_LAGS, MIN_ARMING_POINTS = 20, 128
MIN_WINDOW_POINTS = 5


class Spans(NamedTuple):
    window: int
    """A channel is accused when it strays at most points of a window."""
    arming: int
    """Nobody is accused before so much has been learned."""
    lasting: int
    """What goes on for so long is a change, and no passing upset."""
    memory: int

    @classmethod
    def of(cls, points_per_lag: float) -> Self:
        return cls(
            max(MIN_WINDOW_POINTS, round(points_per_lag)),
            max(MIN_ARMING_POINTS, round(ARMING_LAGS * points_per_lag)),
            round(LASTING_LAGS * points_per_lag),
            max(MIN_MEMORY_POINTS, round(MEMORY_LAGS * points_per_lag)),
        )

    @property
    def step(self) -> int:
        """Findings change only after a whole number of so many points."""
        return max(1, self.window // 4)

    def batch(self, learned: float, channels: int) -> int:
        """How many points to gather for the next fit. Fits grow rarer as they change less, and as they cost more."""
        return max(16, min(int(learned) // 8, max(self.memory // 24, channels // 2)))
