"""How far apart the halves of a false pair lie."""

from typing import NamedTuple, Self

from coincide.config import RigConfig
from coincide.fusion.values import to_ns


class TimeScale(NamedTuple):
    """Nearer than the least lag, a false pair is really a true one. Past the greatest, slow drift gives it away.

    The least lag is also the rig's unit of time: the pace of learning and judging follows from it, so that a rig
    sampled once a minute needs no more settings than one sampled at 1 kHz.
    """

    least_ns: int
    greatest_ns: int

    @classmethod
    def of(cls, config: RigConfig, period_ns: int) -> Self:
        """The configured lags, or those that suit the windows and tuples this far apart."""
        settings = config.learning
        window_s = max((sensor.window_s or 0.0 for sensor in config.sensors.values()), default=0.0)
        least_ns = max(to_ns(max(2.0, window_s)), 4 * period_ns)
        if settings.min_lag_s:
            least_ns = to_ns(settings.min_lag_s)
        elif settings.max_lag_s:
            least_ns = min(least_ns, to_ns(settings.max_lag_s) // 2)
        return cls(least_ns, to_ns(settings.max_lag_s) if settings.max_lag_s else 10 * least_ns)
