"""From broken pairs to episodes, each of one sensor or of the whole rig.

A sensor is *accused* when most of its armed pairs are broken. It is *named* when one of those partners is in the
clear: not accused itself, and calm with a third sensor. Accusations that nobody can back make an episode of the whole
rig, which is all that two sensors can have.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.events import Event, EventKind
from coincide.fusion.monitoring.cusum import PairCusum
from coincide.fusion.values import Array

MARGIN_LAGS = 0.5
"""A fault is dated this long before its CUSUM left zero."""


class Alarm(NamedTuple):
    since_ns: int
    """When the fault probably began."""
    sensor: str | None
    """The culprit, if there is exactly one."""


class AlarmTracker:
    def __init__(self, sensors: tuple[str, ...]) -> None:
        self._sensors = sensors
        self.since_ns: dict[str | None, int] = {}
        """The open episodes, by culprit."""

    @property
    def alarm(self) -> Alarm | None:
        if not self.since_ns:
            return None
        return Alarm(min(self.since_ns.values()), next(iter(self.since_ns)) if len(self.since_ns) == 1 else None)

    @property
    def named(self) -> Array:
        return np.array([sensor in self.since_ns for sensor in self._sensors], dtype=bool)

    def update(self, cusum: PairCusum, now_ns: int, lag_ns: int) -> list[Event]:
        if not (self.since_ns or cusum.broken.any()):
            return []
        found = self._suspects(cusum)
        events = [_agrees(now_ns, sensor) for sensor in self.since_ns if sensor not in found and (sensor or not found)]
        events += [_disagrees(now_ns, sensor) for sensor in found if sensor not in self.since_ns]
        self.since_ns = {
            sensor: self.since_ns.get(sensor, now_ns - round((lags + MARGIN_LAGS) * lag_ns))
            for sensor, lags in found.items()
        }
        return events

    def _suspects(self, cusum: PairCusum) -> dict[str | None, float]:
        """Who should have an episode, and for how many lags their pairs have been failing."""
        named = self.named
        broken, partners = cusum.broken.sum(1), cusum.comparable.sum(1)
        named &= (broken > 0) & (2 * broken >= partners)
        # A known culprit's word against another sensor counts for nothing.
        against, comparable = cusum.broken & ~named, cusum.comparable & ~named
        accused = (2 * against.sum(1) > comparable.sum(1)) & ~named
        clear = ~accused & ~named & (comparable & cusum.calm & ~accused).any(1)
        named |= accused & (against & clear).any(1)
        raised_lags = (cusum.raised_lags * cusum.broken).max(1)
        found: dict[str | None, float] = {self._sensors[i]: float(raised_lags[i]) for i in np.flatnonzero(named)}
        if (unproven := accused & ~named).any():
            found[None] = float(raised_lags[unproven].max())
        return found


def _disagrees(now_ns: int, sensor: str | None) -> Event:
    if sensor is None:
        return Event(now_ns, EventKind.DISAGREES, message="The sensors disagree, and none can be singled out.")
    return Event(
        now_ns, EventKind.DISAGREES, sensor, message=f"{sensor} disagrees with the others, so z leaves it out."
    )


def _agrees(now_ns: int, sensor: str | None) -> Event:
    message = f"{sensor} agrees with the others again." if sensor else "The sensors agree again."
    return Event(now_ns, EventKind.AGREES, sensor, message=message)
