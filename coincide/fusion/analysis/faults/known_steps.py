"""The steps that have lasted or lapsed before, so that the next one like them does not blind the read-outs.

A step that no other channel can check may be the process's own, such as a lamp or a hand valve. Such a channel is
often the very one that tells a quantity, and nothing can stand in for it. The first step is kept from the read-outs
like any fault. If it lapses, or ends only after a long time, a later one is still named, but it is only doubted.
"""

from collections.abc import Iterable, Mapping

from coincide.fusion.analysis.faults.findings import Accusation
from coincide.fusion.analysis.faults.readings.findings import Symptom
from coincide.fusion.scoring.withheld import Channel

MAX_SIZE_RATIO = 2
"""A step is like a known one if neither is more than so many times as large as the other."""


class KnownSteps:
    """The size of the largest such step in each channel."""

    def __init__(self, saved: Iterable[tuple[str, int, float]] = ()) -> None:
        self._sizes: dict[Channel, float] = {(sensor, number): size for sensor, number, size in saved}

    def add(self, finding: Accusation) -> None:
        if finding.symptom == Symptom.JUMP and finding.size is not None:
            channel = finding.sensors[0], finding.channel or 0
            self._sizes[channel] = max(abs(finding.size), self._sizes.get(channel, 0))

    def has_one_like(self, finding: Accusation) -> bool:
        is_lone_step = finding.symptom.is_step and len(finding.traced) == 1
        if not is_lone_step or finding.size is None or finding.looks_dead:
            return False
        (channel,) = finding.traced
        known = self._sizes.get(channel, 0)
        return known / MAX_SIZE_RATIO < abs(finding.size) <= known * MAX_SIZE_RATIO

    def renamed(self, names: Mapping[str | None, str | None]) -> "KnownSteps":
        return KnownSteps((str(names[old]), number, size) for old, number, size in self.state() if old in names)

    def state(self) -> list[tuple[str, int, float]]:
        return [(sensor, number, size) for (sensor, number), size in self._sizes.items()]
