"""The spacing of tuples in a rig whose sensors all report only on change.

It is that of the busiest sensor when it is busy. So it shortens as soon as changes come quickly, and lengthens only
when none have for long: every learned duration is counted in tuples, and should not swing with each night.
"""

from collections import deque

CHANGES_PER_MEASUREMENT = 32
MEASUREMENTS_PER_SENSOR = 32
"""So many are remembered."""
MIN_RATIO = 2
"""The hop changes only for a pace that is so many times quicker or slower."""


class HeldPace:
    def __init__(self, sensors: int) -> None:
        self._marks: dict[str, tuple[int, int]] = {}
        """For each sensor: how many samples it had sent when its measurement began, and the time."""
        self._periods_ns: deque[int] = deque(maxlen=MEASUREMENTS_PER_SENSOR * max(1, sensors))

    def revised(self, hop_ns: int, sensor: str, received: int, newest_ns: int) -> int:
        """The hop, now that this sensor has sent so many samples in all, up to that time."""
        count, since_ns = self._marks.setdefault(sensor, (received, newest_ns))
        if received - count < CHANGES_PER_MEASUREMENT:
            return hop_ns
        self._marks[sensor] = received, newest_ns
        if newest_ns <= since_ns:
            return hop_ns
        self._periods_ns.append((newest_ns - since_ns) // (received - count))
        pace_ns = max(1, round(float(f"{min(self._periods_ns):.2g}")))
        has_slowed = pace_ns >= MIN_RATIO * hop_ns and len(self._periods_ns) == self._periods_ns.maxlen
        return pace_ns if has_slowed or MIN_RATIO * pace_ns <= hop_ns else hop_ns
