"""Decides whether a clock step has put a sensor out of step with the others, and undoes it if so.

A sensor's *delay* is the driver's clock minus its stamps, for its promptest recent samples. It is the sum of the time
in transit and the error of its clock, so no single delay tells either. But a step changes only the error, and times in
transit are very unlikely to differ by just the size of a step. So, within a quarter of that size:

1. If its delay agreed with the others' before the step, its clock is now wrong. The step is taken off its stamps.
2. If its delay agrees with theirs after the step, or they all stepped alike, its clock is now right.
3. Otherwise nothing can tell, and the step stays in doubt. So it does in a file, where samples arrive at their stamps.

A small step forward looks like a gap. It is known by a delay that falls, by as much, below the shortest of late.
A step inside a longer gap shows only as a lasting change of the delay. A new link can make that too, so it is never
undone, but stays in doubt.
After a restart, a step that was undone is taken up again if the delays still differ by that much.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import Literal

from coincide.fusion.alignment.clock import STEP_PERIODS
from coincide.fusion.alignment.offsets import Shift
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.stored.timeline import StreamState

DELAYS_KEPT = 64
"""One from each review. The shortest counts, so that a backlog of under a minute changes nothing."""
SETTLING_REVIEWS = 3
"""After a step, until the delay shows it and other sensors have had time to make the same."""
REVIEWS_AFTER_GAP = 16
"""Until the delay is compared with that before the gap. A sender's backlog has usually been sent by then."""
MAX_WITNESSES = 8
JITTER_NS = 10_000_000
"""Shortest delays scatter by less than this."""

Verdict = Literal["wrong", "right", "doubtful"]


@dataclass
class Step:
    """All of a sensor's steps since its clock was last believed."""

    size_ns: int
    delays_before_ns: Mapping[SensorStream, int]
    noted_ns: int = 0
    """When the latest was seen, on the driver's clock."""
    settling: int = SETTLING_REVIEWS
    has_moved_delay: bool = False
    is_in_gap: bool = False
    """Whether it is known from the delays alone."""
    undone_ns: int = 0
    """How much is now taken off the sensor's stamps."""

    def explains(self, change_ns: float) -> bool:
        return _is_near(change_ns, self.size_ns)

    def dwarfs(self, difference_ns: float) -> bool:
        return _is_near(self.size_ns + difference_ns, self.size_ns)


@dataclass
class Gap:
    """A gap in a sensor's stamps, in which its clock may have stepped."""

    delays_before_ns: Mapping[SensorStream, int]
    reviews: int = 0
    """How many delays have been measured since."""


class StepWatch:
    """Sensors with an automatic offset are left out, since they follow the others by their signals."""

    def __init__(self, streams: list[SensorStream], saved: Mapping[str, StreamState]) -> None:
        self.steps: dict[SensorStream, Step] = {}
        fixed = [stream for stream in streams if not stream.automatic]
        self._delays_ns = {stream: deque[int](maxlen=DELAYS_KEPT) for stream in fixed if len(fixed) > 1}
        self._gaps = {stream: deque[Gap]() for stream in self._delays_ns}
        """At most one from each of the last `REVIEWS_AFTER_GAP` reviews."""
        self._reviewed_ns: dict[SensorStream, int | None] = {}
        self._shortest_ns: Mapping[SensorStream, int] = {}
        """Each sensor's shortest delay, as of the last review. Steps keep it, so it is replaced and never changed."""
        undone_ns = {stream: saved.get(stream.name, StreamState()).undone_ns for stream in self._delays_ns}
        self._saved_ns = {stream: size_ns for stream, size_ns in undone_ns.items() if size_ns}
        """What was undone before the restart, until the delays show whether it still must be."""
        for stream in self._delays_ns:
            stream.on_step = self._note

    def undone_ns(self, stream: SensorStream) -> int:
        step = self.steps.get(stream)
        return (step.undone_ns if step else 0) or self._saved_ns.get(stream, 0)

    def forget(self, stream: SensorStream) -> None:
        """The sensor begins anew, on a clock that owes nothing to the old one."""
        step = self.steps.pop(stream, None)
        if step:
            stream.shift(stream.offset_ns + step.undone_ns)
        if stream in self._delays_ns:
            self._delays_ns[stream].clear()
            self._gaps[stream].clear()

    def review(self) -> list[Shift]:
        """The offsets that are to change."""
        for stream in self._delays_ns:
            self._look_for_step_forward(stream)
        for stream in self._delays_ns:
            self._measure_delay(stream)
        for stream, gaps in self._gaps.items():
            if gaps and gaps[0].reviews >= REVIEWS_AFTER_GAP:
                self._look_for_step_in(gaps.popleft(), stream)
        self._shortest_ns = {stream: min(delays) for stream, delays in self._delays_ns.items() if delays}
        for stream, size_ns in list(self._saved_ns.items()):
            self._take_up(stream, size_ns)
        verdicts = {stream: self._judge(stream, step) for stream, step in self.steps.items()}
        shifts = []
        for stream, verdict in verdicts.items():
            if verdict is None:
                continue
            step = self.steps.pop(stream) if verdict == "right" else self.steps[stream]
            undone_ns = step.size_ns if verdict == "wrong" else 0
            if undone_ns != step.undone_ns:
                shifts.append((stream, stream.offset_ns + step.undone_ns - undone_ns))
                step.undone_ns = undone_ns
        return shifts

    def _note(self, stream: SensorStream, size_ns: int) -> None:
        """The sensor's stamps have just stepped by so much."""
        step = self.steps.setdefault(stream, Step(0, self._shortest_ns))
        step.size_ns += size_ns
        if _is_near(size_ns - step.size_ns, size_ns):  # It has taken the earlier steps back.
            step.size_ns = 0
        step.noted_ns = stream.heard_ns or 0
        step.settling = SETTLING_REVIEWS
        expected_ns = [delay_ns - size_ns for delay_ns in self._delays_ns[stream]]
        self._delays_ns[stream] = deque(expected_ns, DELAYS_KEPT)

    def _take_up(self, stream: SensorStream, size_ns: int) -> None:
        """The clock may have been mended while the daemon was away."""
        own_ns = self._delays_ns[stream]
        others_ns = [delay_ns for other, delay_ns in self._shortest_ns.items() if other not in self._saved_ns]
        if len(own_ns) < SETTLING_REVIEWS or not others_ns:
            return
        del self._saved_ns[stream]
        if _is_near(median(others_ns) - min(own_ns), size_ns):
            before_ns = min(own_ns) + size_ns
            self._delays_ns[stream] = deque([before_ns], DELAYS_KEPT)
            self._shortest_ns = {**self._shortest_ns, stream: before_ns}
            self._note(stream, size_ns)

    def _delay_ns(self, stream: SensorStream) -> int:
        """As it would be if no step were undone."""
        step = self.steps.get(stream)
        return stream.delay_ns - (step.undone_ns if step else 0)

    def _look_for_step_forward(self, stream: SensorStream) -> None:
        gap_ns = stream.clock.take_gap_ns()
        delays_ns = self._delays_ns[stream]
        if gap_ns and delays_ns and not stream.hold:
            size_ns = gap_ns - stream.meter.period_ns
            if _is_near(min(delays_ns) - self._delay_ns(stream), size_ns):
                self._note(stream, size_ns)
            else:
                self._gaps[stream].append(Gap(self._shortest_ns))

    def _look_for_step_in(self, gap: Gap, stream: SensorStream) -> None:
        """The sensor's delay must have changed by a step's size, and that of the others must have stayed."""
        before_ns = gap.delays_before_ns
        latest_ns = self._latest_delays_ns(stream)
        step = Step(before_ns[stream] - min(latest_ns), before_ns, settling=0, is_in_gap=True)
        if stream in self.steps or abs(step.size_ns) <= stream.clock.step_ns:
            return
        witnesses = (other for other in before_ns if other is not stream and self._is_regular(other))
        falls_ns = [before_ns[other] - min(self._latest_delays_ns(other)) for other in islice(witnesses, MAX_WITNESSES)]
        if falls_ns and step.dwarfs(median(falls_ns)):
            self.steps[stream] = step
            self._delays_ns[stream] = deque(latest_ns, DELAYS_KEPT)

    def _latest_delays_ns(self, stream: SensorStream) -> list[int]:
        return list(self._delays_ns[stream])[-REVIEWS_AFTER_GAP:]

    def _measure_delay(self, stream: SensorStream) -> None:
        if stream.clock.newest_ns == self._reviewed_ns.get(stream):
            return
        self._reviewed_ns[stream] = stream.clock.newest_ns
        for gap in self._gaps[stream]:
            gap.reviews += 1
        step = self.steps.get(stream)
        if step and step.settling:
            step.settling -= 1
            if step.settling:
                return
            self._delays_ns[stream].clear()
        self._delays_ns[stream].append(self._delay_ns(stream))

    def _judge(self, stream: SensorStream, step: Step) -> Verdict | None:
        """None while there is no new evidence."""
        before_ns = step.delays_before_ns
        if not step.size_ns or self._have_all_made(stream, step):
            return "right"
        witnesses = list(islice((other for other in before_ns if self._is_witness(other, step)), MAX_WITNESSES))
        if step.settling or not witnesses or stream not in before_ns:
            return None
        now_ns = self._shortest_ns
        ahead_before_ns = median(before_ns[other] for other in witnesses) - before_ns[stream]
        ahead_now_ns = median(now_ns[other] for other in witnesses) - now_ns[stream]
        change_ns = ahead_now_ns - ahead_before_ns
        step.has_moved_delay |= step.explains(change_ns)
        if step.has_moved_delay and (step.dwarfs(ahead_now_ns) or step.dwarfs(change_ns)):
            return "right"
        if step.is_in_gap or not (step.explains(change_ns) and step.dwarfs(ahead_before_ns)):
            return "doubtful"
        # In the stamps, a step forward may include a real gap. The delays measure it alone, until clocks drift.
        is_recent = len(self._delays_ns[stream]) < DELAYS_KEPT
        if step.size_ns > 0 and is_recent and abs(change_ns - step.size_ns) > max(stream.meter.period_ns, JITTER_NS):
            step.size_ns = round(change_ns)
        return "wrong"

    def _have_all_made(self, stream: SensorStream, step: Step) -> bool:
        """Whether every regular sensor has made that step, and at least two sensors have."""
        made = 0
        for other in step.delays_before_ns:
            if other in self.steps:
                has_made = step.explains(self.steps[other].size_ns)
            else:  # The stamps of a slow sensor cannot show a small step, but its delay does.
                is_slow = other.hold or STEP_PERIODS * other.meter.period_ns >= abs(step.size_ns)
                has_made = is_slow and self._shows_in_delay(stream, step) and self._shows_in_delay(other, step)
            if not (has_made or other.hold):
                return False
            made += has_made
        return made > 1

    def _shows_in_delay(self, stream: SensorStream, step: Step) -> bool:
        """Once a step is undone, a single late sample is not enough to end that."""
        before_ns = step.delays_before_ns.get(stream)
        now_ns = self._shortest_ns.get(stream) if step.undone_ns else self._delay_ns(stream)
        return before_ns is not None and now_ns is not None and step.explains(before_ns - now_ns)

    def _is_witness(self, other: SensorStream, step: Step) -> bool:
        """Whether that sensor's clock has evidently stayed as it was."""
        is_heard_since = (other.heard_ns or 0) > step.noted_ns
        has_kept_delay = step.dwarfs(other.delay_ns - step.delays_before_ns[other])
        return self._is_regular(other) and is_heard_since and has_kept_delay

    def _is_regular(self, stream: SensorStream) -> bool:
        """Whether the sensor sends steadily, and its clock is believed."""
        return bool(self._delays_ns[stream]) and not (stream in self.steps or stream.hold or stream.stale)


def _is_near(value_ns: float, target_ns: int) -> bool:
    return 4 * abs(value_ns - target_ns) <= abs(target_ns)
