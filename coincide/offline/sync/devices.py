"""Brings any number of devices onto the first one's clock, each by the most precise chain of matching pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.sync.features import Signal
from coincide.fusion.sync.pair import Match, Outcome, match
from coincide.offline.sync.reading import sound_of

MAX_CHECKED_DEVICES = 6
"""Among more, a device that has a match is not compared with the rest."""
CONFLICT_SIGMAS = 6.0

Device = tuple[str, ...]
"""Sensors that share a clock."""


class ClockLink(NamedTuple):
    """The comparison of a sensor with one that is already on the first clock."""

    sensor: str
    via: str
    match: Match
    clock: ClockMap | None
    """From the sensor's stamps to the first clock."""

    @property
    def rank(self) -> tuple[int, float]:
        return list(Outcome).index(self.match.outcome), self.clock.error_ns if self.clock else 0.0


@dataclass
class Solution:
    reference: Device
    signals: Mapping[str, Signal]
    links: dict[Device, list[ClockLink]] = field(default_factory=dict)
    """For every other device, the best first."""

    @property
    def complete(self) -> bool:
        return all(links[0].clock for links in self.links.values())

    def clocks(self) -> dict[str, ClockMap]:
        """Of each sensor that could be placed."""
        found = {name: links[0].clock for device, links in self.links.items() if links[0].clock for name in device}
        return dict.fromkeys(self.reference, ClockMap()) | found

    def conflicts(self, device: Device) -> list[tuple[ClockLink, int]]:
        """The other pairs whose offset differs from the best's by more than their errors allow, and by how much."""
        best, *others = self.links[device]
        conflicts = []
        for link in others:
            if best.clock and link.clock:
                at_ns = link.clock.origin_ns
                excess_ns = link.clock.at(at_ns) - best.clock.at(at_ns)
                if abs(excess_ns) > CONFLICT_SIGMAS * (link.clock.error_ns + best.clock.error_at(at_ns)):
                    conflicts.append((link, excess_ns))
        return conflicts


def solve(signals: Mapping[str, Signal], devices: Sequence[Device]) -> Solution:
    """Dijkstra's algorithm, in which a chain's length is its error. Pairs are compared only as it reaches them."""
    solution = Solution(devices[0], signals, {device: [] for device in devices[1:]})
    placed = devices[0]
    clock = ClockMap()
    waiting = list(devices[1:])
    while waiting:
        for device in waiting:
            links = solution.links[device]
            if len(devices) <= MAX_CHECKED_DEVICES or not links or not links[0].clock:
                pairs = product(_with_sound(placed, signals), _with_sound(device, signals))
                links += [_link(signals, name, via, clock) for via, name in pairs]
                links.sort(key=lambda link: link.rank)
        placed = min(waiting, key=lambda device: solution.links[device][0].rank)
        found = solution.links[placed][0].clock
        if not found:
            break
        clock = found
        waiting.remove(placed)
    return solution


def _with_sound(device: Device, signals: Mapping[str, Signal]) -> list[str]:
    return [*device, *(sound_of(name) for name in device if sound_of(name) in signals)]


def _link(signals: Mapping[str, Signal], sensor: str, via: str, onwards: ClockMap) -> ClockLink:
    if sensor not in signals or via not in signals:
        return ClockLink(sensor, via, Match(Outcome.SHORT), None)
    found = match(signals[via], signals[sensor], any_rate=True)
    return ClockLink(sensor, via, found, found.track.clock.then(onwards) if found.track else None)
