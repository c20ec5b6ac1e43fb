"""The durations of novelty, in points: the rows that are judged, at most 32 in a least lag."""

from typing import NamedTuple, Self

LASTING_LAGS = 30
MEMORY_LAGS = 300
MIN_MEMORY_POINTS = 1500
MIN_WINDOW_POINTS = 5
WATCHED_POINTS_PER_LAG = 4


class Spans(NamedTuple):
    points_per_lag: float
    window: int
    lasting: int
    """What goes on for so long is a change, and no passing upset."""
    memory: int
    thinning: int
    """The watch takes one in so many points. It is 1 on a slow rig."""

    @classmethod
    def of(cls, points_per_lag: float) -> Self:
        return cls(
            points_per_lag,
            window=max(MIN_WINDOW_POINTS, round(points_per_lag)),
            lasting=round(LASTING_LAGS * points_per_lag),
            memory=max(MIN_MEMORY_POINTS, round(MEMORY_LAGS * points_per_lag)),
            thinning=max(1, round(points_per_lag / WATCHED_POINTS_PER_LAG)),
        )

    def batch(self, learned: float, channels: int) -> int:
        """How many points to gather for the next fit. Fits grow rarer as they change less, and as they cost more."""
        return max(16, min(int(learned) // 8, max(self.memory // 24, channels // 2)))
