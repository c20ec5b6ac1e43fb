"""The rig's own unit of time, and the durations that follow from it."""

from typing import NamedTuple, Self

from coincide.config import RigConfig
from coincide.fusion.values import NS_PER_S, to_ns

POINTS_PER_LAG = 32


class TimeScale(NamedTuple):
    """The least and the greatest lag between the halves of a false pair.

    Nearer than the least, a false pair is really a true one. Past the greatest, slow drift gives it away. The pace of
    learning and judging follows from the least lag, so a rig sampled once a minute needs no more settings than one
    sampled at 1 kHz.
    """

    least_ns: int
    greatest_ns: int

    @classmethod
    def of(cls, config: RigConfig, period_ns: int) -> Self:
        """The configured lags, or those that suit the windows and tuples this far apart."""
        settings = config.learning
        least_ns = max(to_ns(max(2.0, config.longest_window_s)), 4 * period_ns)
        if settings.min_lag_s:
            least_ns = to_ns(settings.min_lag_s)
        elif settings.max_lag_s:
            least_ns = min(least_ns, to_ns(settings.max_lag_s) // 2)
        return cls(least_ns, to_ns(settings.max_lag_s) if settings.max_lag_s else 10 * least_ns)

    def judging_ns(self, period_ns: int, *, is_calm: bool) -> int:
        """The towers' estimates are judged in batches of this length. Half a period allows for jitter.

        While no pair shows any sign of a fault the batches are longer, but still too short for an alarm to arise in.
        """
        return max(self.least_ns // (2 if is_calm else 4), min(7 * period_ns // 2, self.least_ns))

    def point_spacing_ns(self, period_ns: int) -> int:
        """Between the rows that are judged, in whole tuples. So judging costs the same however fast they come."""
        period_ns = max(1, period_ns)
        return period_ns * max(1, round(self.least_ns / POINTS_PER_LAG / period_ns))

    @property
    def quarantine_ns(self) -> int:
        """The alarm has this long to object to a tuple before it is learned from."""
        return 3 * self.least_ns

    @property
    def round_ns(self) -> int:
        """Of new tuples, for each round of training."""
        return 5 * self.least_ns // 2

    @property
    def first_round_ns(self) -> int:
        return max(min(6 * self.least_ns, 18 * NS_PER_S), 2 * self.least_ns)

    @property
    def chunk_ns(self) -> int:
        """The replay buffer keeps and evicts stretches of this length."""
        return 2 * self.greatest_ns

    @property
    def new_tower_ns(self) -> int:
        """Of tuples, from which a sensor without a tower gets one."""
        return 12 * self.least_ns

    @property
    def relearn_ns(self) -> int:
        """A disagreement that lasts this long is taken for a change of the rig."""
        return 30 * self.least_ns

    @property
    def validation_ns(self) -> int:
        """The most that is held out to validate a retrained tower."""
        return 20 * self.least_ns
