"""From broken pairs and stray readings to episodes, each of one sensor or of the whole rig.

By the towers, a sensor is *accused* when most of its armed pairs are broken. It is *named* when one of those partners
is in the clear: not accused itself, and calm with a third sensor. Accusations that nobody can back make an episode of
the whole rig. By its readings, a sensor is named when they stray from their expected values. An episode lasts while
either holds against the sensor.

A sensor whose episode lasts, or whose tower had to be relearned, has *changed*. Only its return or `accept` ends that.
"""

from typing import NamedTuple, Self

import numpy as np

from coincide.fusion.analysis.faults.findings import Finding, Findings
from coincide.fusion.analysis.faults.pair_cusum import PairCusum
from coincide.fusion.analysis.sharing.state import AlarmState
from coincide.fusion.events import Event, EventKind
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array

MARGIN_LAGS = 0.5
"""A fault is dated this long before its CUSUM left zero."""


class Alarm(NamedTuple):
    since_ns: int
    """When the fault probably began."""
    sensor: str | None
    """The culprit, if there is exactly one."""

    @classmethod
    def of(cls, episodes: dict[str | None, int]) -> Self | None:
        return cls(min(episodes.values()), next(iter(episodes)) if len(episodes) == 1 else None) if episodes else None


class AlarmTracker:
    def __init__(self, towers: tuple[str, ...], saved: AlarmState) -> None:
        self._towers = towers
        self.since_ns: dict[str | None, int] = {}
        """The open episodes, by culprit."""
        self.changed = set(saved.changed)
        self._relearned = set(saved.relearned)
        """Their towers suit them as they now are, so what their readings show is not held against the towers."""
        self._forgiven = set(saved.forgiven)
        """Accepted or changed back, while their towers have yet to catch up."""
        self._by_towers: dict[str | None, int] = {}
        self._findings: Findings = {}
        self.blamed: dict[str | None, int] = {}
        """The episodes that keep a tower out of `z` and of learning."""
        self.named = np.zeros(len(towers), bool)
        """The same, as a mask of the towers."""

    def state(self) -> AlarmState:
        return AlarmState(sorted(self.changed), list(self._relearned), sorted(self._forgiven))

    def restore(self, episodes: dict[str | None, int], findings: Findings) -> None:
        self.since_ns, self._findings = episodes, findings
        self._by_towers = {name: t_ns for name, t_ns in episodes.items() if name not in findings}
        self._blame()

    def redate(self, start_ns: int) -> None:
        for dates in (self.since_ns, self._by_towers, self.blamed):
            dates.update({name: min(t_ns, start_ns) for name, t_ns in dates.items()})

    def update(self, cusum: PairCusum, dead_lags: Array, now_ns: int, time_scale: TimeScale) -> list[Event]:
        """`dead_lags` is for how long each sensor is known to have been dead, or 0."""
        if not (self.since_ns or cusum.broken.any() or dead_lags.any()):
            return []
        self._by_towers = {
            name: self._by_towers.get(name, now_ns - round((lags + MARGIN_LAGS) * time_scale.least_ns))
            for name, lags in self._suspects(cusum, dead_lags).items()
        }
        events = self._merge(now_ns)
        lasting = [name for name, t_ns in self.since_ns.items() if name and now_ns - t_ns >= time_scale.relearn_ns]
        return events + [event for name in lasting for event in self._latch(now_ns, name)]

    def report(self, now_ns: int, findings: Findings) -> list[Event]:
        """Takes what the readings now hold against whom."""
        returned, self._findings = self._relearned & (self._findings.keys() - findings.keys()), findings
        quietly = [name for name in returned if name and name not in self.since_ns and name in self.changed]
        for name in returned:
            self.forgive(name)
        return self._merge(now_ns) + [_agrees(now_ns, name, has_changed=False) for name in quietly]

    def note_relearned(self, now_ns: int, sensor: str | None, *, is_culprit: bool) -> list[Event]:
        """The tower of `sensor`, or every tower, now suits it. `is_culprit` is false if that proves nothing of it."""
        self._relearned |= {sensor} & self._findings.keys() if sensor else self._findings.keys()
        if not sensor or not (sensor in self.since_ns or (is_culprit and None in self.since_ns)):
            return []
        if sensor not in self._forgiven:
            self._relearned.add(sensor)
        return self._latch(now_ns, sensor)

    def forgive(self, sensor: str | None) -> None:
        self._relearned.discard(sensor)
        if sensor:
            self.changed.discard(sensor)
            self._forgiven |= {sensor} if self._by_towers.keys() & {sensor, None} else set()

    def _latch(self, now_ns: int, sensor: str) -> list[Event]:
        if sensor in self.changed or sensor in self._forgiven:
            return []
        self.changed.add(sensor)
        message = f"{sensor} has changed for good. Mend it, or take it as normal with `ctl accept {sensor}`."
        return [Event(now_ns, EventKind.CHANGED, sensor, message=message)]

    def _merge(self, now_ns: int) -> list[Event]:
        """A sensor that is off by so much stays in its episode. One that was remounted leaves it with its new tower."""
        found = self._by_towers | {
            name: finding.since_ns
            for name, finding in self._findings.items()
            if not (name and name in self._relearned and finding.offset is None)
        }
        ended = [name for name in self.since_ns if name not in found and (name or not found)]
        self.changed -= {name for name in ended if name not in self._relearned}
        self._forgiven = {name for name in self._forgiven if self._by_towers.keys() & {name, None}}
        events = [_agrees(now_ns, name, has_changed=name in self.changed) for name in ended]
        events += [_disagrees(now_ns, name, self._findings.get(name)) for name in found if name not in self.since_ns]
        self.since_ns = {name: self.since_ns.get(name, t_ns) for name, t_ns in found.items()}
        self._blame()
        return events

    def _blame(self) -> None:
        """Towers over bundles never see a tag at fault, so nothing that the readings show is held against them."""
        self.blamed = {
            name: t_ns
            for name, t_ns in self.since_ns.items()
            if name in self._by_towers
            or (name not in self._relearned and set(self._findings[name].sensors) <= set(self._towers))
        }
        self.named = np.array([tower in self.blamed for tower in self._towers], dtype=bool)

    def _suspects(self, cusum: PairCusum, dead_lags: Array) -> dict[str | None, float]:
        """Whom the towers hold something against, and for how many lags their pairs have been failing."""
        broken, partners = cusum.broken.sum(1), cusum.comparable.sum(1)
        named = (self.named & (broken > 0) & (2 * broken >= partners)) | (dead_lags > 0)
        # A known culprit's word against another sensor counts for nothing.
        known = named | (self.named & [tower in self._findings for tower in self._towers])
        against, comparable = cusum.broken & ~known, cusum.comparable & ~known
        accused = (2 * against.sum(1) > comparable.sum(1)) & ~known
        clear = ~accused & ~known & (comparable & cusum.calm & ~accused).any(1)
        named |= accused & (against & clear).any(1)
        raised_lags = np.maximum((cusum.raised_lags * cusum.broken).max(1), dead_lags)
        found: dict[str | None, float] = {self._towers[i]: float(raised_lags[i]) for i in np.flatnonzero(named)}
        if (unproven := accused & ~named).any():
            found[None] = float(raised_lags[unproven].max())
        return found


def _disagrees(now_ns: int, sensor: str | None, finding: Finding | None) -> Event:
    if finding:
        return Event(now_ns, EventKind.DISAGREES, sensor, finding.offset, finding.message, finding.channel)
    if sensor is None:
        return Event(now_ns, EventKind.DISAGREES, message="The sensors disagree, and none can be singled out.")
    return Event(
        now_ns, EventKind.DISAGREES, sensor, message=f"{sensor} disagrees with the others, so z leaves it out."
    )


def _agrees(now_ns: int, sensor: str | None, *, has_changed: bool) -> Event:
    message = f"{sensor} agrees with the others again." if sensor else "The sensors agree again."
    if has_changed:
        message = f"{sensor} agrees through its new tower. It stays `changed` until it is accepted."
    return Event(now_ns, EventKind.AGREES, sensor, message=message)
