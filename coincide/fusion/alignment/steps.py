"""Decides whether a clock step has put a sensor out of step with the others, and undoes it if so.

A sensor's *delay* is the driver's clock minus its stamps, for its promptest recent samples. It is the sum of the time
in transit and the error of its clock, so no single delay tells either. But a step changes only the error, and times in
transit are very unlikely to differ by just the size of a step.

A step is found by comparing the delay before a *break* in the sensor's stamps with the delay since:

- A break that the stamps alone show to be a step is reported by the sensor's clock.
- A gap is a step forward if the delay falls at once by the length of the gap.
- A gap hides a step if the delay has changed for good. A new link can do that too, so such a step is never undone.
- After a restart, a step that was being undone counts again if the delays still differ by that much.

Every step is then judged alike, at each review. Within a quarter of its size:

1. If the delay agreed with the others' before the step, the clock is now wrong. The step is taken off its stamps.
2. If the delay agrees with theirs after the step, or they all stepped alike, the clock is now right.
3. Otherwise nothing can tell, and the step stays in doubt. So it does in a file, where samples arrive at their stamps.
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
"""After a break, until the delay shows its step and other sensors have had time to make the same."""
REVIEWS_AFTER_GAP = 16
"""Until a change of the delay counts as lasting. A sender's backlog has usually been sent by then."""
MAX_WITNESSES = 8
JITTER_NS = 10_000_000
"""Shortest delays scatter by less than this."""

Verdict = Literal["wrong", "right", "doubtful"]
Delays = Mapping[SensorStream, int]


@dataclass
class Step:
    """All of a sensor's steps since its clock was last believed."""

    delays_before_ns: Delays
    is_in_gap: bool
    """Whether it is known from the delays alone."""
    size_ns: int = 0
    noted_ns: int = 0
    """When the latest was seen, on the driver's clock."""
    settling: int = 0
    """How many more reviews must pass before it is judged."""
    has_moved_delay: bool = False
    undone_ns: int = 0
    """How much is now taken off the sensor's stamps."""

    def explains(self, change_ns: float) -> bool:
        return _is_near(change_ns, self.size_ns)

    def dwarfs(self, difference_ns: float) -> bool:
        return _is_negligible(difference_ns, self.size_ns)


@dataclass
class _Break:
    """A place where a sensor's stamps did not follow on from the ones before."""

    jump_ns: int
    """How far the stamps moved, beyond their usual period."""
    delays_before_ns: Delays
    delay_since_ns: int | None
    """The sensor's shortest delay since, as measured or as expected. None if it has not had one yet."""
    reviews: int = 0
    """How many delays have been measured since."""


class StepWatch:
    """Sensors with an automatic offset are left out, since they follow the others by their signals."""

    def __init__(self, streams: list[SensorStream], saved: Mapping[str, StreamState]) -> None:
        self.steps: dict[SensorStream, Step] = {}
        fixed = [stream for stream in streams if not stream.automatic]
        self._delays_ns = {stream: deque[int](maxlen=DELAYS_KEPT) for stream in fixed if len(fixed) > 1}
        self._gaps: dict[SensorStream, deque[_Break]] = {}
        """Of the sensors that have had any lately: at most one from each of the last `REVIEWS_AFTER_GAP` reviews."""
        self._reviewed_ns: dict[SensorStream, int | None] = {}
        self._snapshot_ns: Delays | None = None
        undone_ns = {stream: saved.get(stream.name, StreamState()).undone_ns for stream in self._delays_ns}
        self._saved_ns = {stream: size_ns for stream, size_ns in undone_ns.items() if size_ns}
        """What was undone before the restart, until the delays show whether it still must be."""
        for stream in self._delays_ns:
            stream.on_step = self._take_reported_step

    def undone_ns(self, stream: SensorStream) -> int:
        step = self.steps.get(stream)
        return (step.undone_ns if step else 0) or self._saved_ns.get(stream, 0)

    def forget(self, stream: SensorStream) -> None:
        """The sensor begins anew, on a clock that owes nothing to the old one."""
        step = self.steps.pop(stream, None)
        if step:
            stream.shift(stream.offset_ns + step.undone_ns)
        self._gaps.pop(stream, None)
        if stream in self._delays_ns:
            self._delays_ns[stream].clear()

    def review(self) -> list[Shift]:
        """The offsets that are to change."""
        for stream in self._delays_ns:
            self._take_gap(stream)
        for stream in self._delays_ns:
            self._measure_delay(stream)
        for stream in list(self._gaps):
            self._examine_gaps(stream)
        self._snapshot_ns = None
        for stream, size_ns in list(self._saved_ns.items()):
            self._take_saved_step(stream, size_ns)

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

    def _delay_ns(self, stream: SensorStream) -> int:
        """The latest delay, as it would be if no step were undone."""
        step = self.steps.get(stream)
        return stream.delay_ns - (step.undone_ns if step else 0)

    def _shortest_ns(self, stream: SensorStream) -> int | None:
        return min(self._delays_ns[stream], default=None)

    def _snapshot(self) -> Delays:
        """Every sensor's shortest delay at the last review. It is made when a break needs it, and never changed."""
        if self._snapshot_ns is None:
            self._snapshot_ns = {stream: min(delays) for stream, delays in self._delays_ns.items() if delays}
        return self._snapshot_ns

    def _measure_delay(self, stream: SensorStream) -> None:
        if stream.clock.newest_ns == self._reviewed_ns.get(stream):
            return
        self._reviewed_ns[stream] = stream.clock.newest_ns
        delay_ns = self._delay_ns(stream)
        for gap in self._gaps.get(stream, ()):
            gap.reviews += 1
            if gap.delay_since_ns is None or delay_ns < gap.delay_since_ns:
                gap.delay_since_ns = delay_ns
        step = self.steps.get(stream)
        if step and step.settling:
            step.settling -= 1
            if step.settling:
                return
            self._delays_ns[stream].clear()
        self._delays_ns[stream].append(delay_ns)

    def _take_reported_step(self, stream: SensorStream, size_ns: int) -> None:
        shortest_ns = self._shortest_ns(stream)
        expected_ns = None if shortest_ns is None else shortest_ns - size_ns
        self._note(stream, size_ns, _Break(size_ns, self._snapshot(), expected_ns))

    def _take_saved_step(self, stream: SensorStream, size_ns: int) -> None:
        """The clock may have been mended while the daemon was away."""
        own_ns = self._delays_ns[stream]
        others_ns = [delay_ns for other, delay_ns in self._snapshot().items() if other not in self._saved_ns]
        if len(own_ns) < SETTLING_REVIEWS or not others_ns:
            return
        del self._saved_ns[stream]
        if _is_near(median(others_ns) - min(own_ns), size_ns):
            before_ns = {**self._snapshot(), stream: min(own_ns) + size_ns}
            self._note(stream, size_ns, _Break(size_ns, before_ns, min(own_ns)))

    def _take_gap(self, stream: SensorStream) -> None:
        gap_ns = stream.clock.take_gap_ns()
        if gap_ns and self._delays_ns[stream] and not stream.hold:
            gap = _Break(gap_ns - stream.meter.period_ns, self._snapshot(), None)
            self._gaps.setdefault(stream, deque()).append(gap)

    def _examine_gaps(self, stream: SensorStream) -> None:
        gaps = self._gaps[stream]
        for gap in gaps:
            if gap.delay_since_ns is None:
                continue
            fall_ns = gap.delays_before_ns[stream] - gap.delay_since_ns
            if gap.reviews == 1 and _is_near(fall_ns, gap.jump_ns):
                self._note(stream, gap.jump_ns, gap)
                return
            if gap.reviews >= REVIEWS_AFTER_GAP and self._has_changed_alone(stream, fall_ns, gap.delays_before_ns):
                self._note(stream, fall_ns, gap, is_in_gap=True)
                return
        if gaps[0].reviews >= REVIEWS_AFTER_GAP:
            gaps.popleft()
        if not gaps:
            del self._gaps[stream]

    def _has_changed_alone(self, stream: SensorStream, fall_ns: int, before_ns: Delays) -> bool:
        """Whether a believed clock's delay has changed by a step's size, while those of the others have stayed."""
        if stream in self.steps or abs(fall_ns) <= stream.clock.step_ns:
            return False
        witnesses = (other for other in before_ns if other is not stream and self._is_regular(other))
        falls_ns = []
        for other in islice(witnesses, MAX_WITNESSES):
            latest_ns = islice(reversed(self._delays_ns[other]), REVIEWS_AFTER_GAP)
            falls_ns.append(before_ns[other] - min(latest_ns))
        return bool(falls_ns) and _is_negligible(median(falls_ns), fall_ns)

    def _note(self, stream: SensorStream, size_ns: int, at: _Break, *, is_in_gap: bool = False) -> None:
        """The sensor's clock stepped by so much at that break. Its earlier delays and gaps no longer count."""
        step = self.steps.setdefault(stream, Step(at.delays_before_ns, is_in_gap))
        step.size_ns += size_ns
        if _is_negligible(step.size_ns, size_ns):  # It has taken the earlier steps back.
            step.size_ns = 0
        step.settling = max(0, SETTLING_REVIEWS - at.reviews)
        if step.settling:  # Otherwise the break is long past, and every live sensor has been heard since.
            step.noted_ns = stream.heard_ns or 0
        self._gaps.pop(stream, None)
        self._delays_ns[stream].clear()
        if at.delay_since_ns is not None:
            self._delays_ns[stream].append(at.delay_since_ns)

    def _judge(self, stream: SensorStream, step: Step) -> Verdict | None:
        """None while there is no new evidence."""
        before_ns = step.delays_before_ns
        if not step.size_ns or self._have_all_made(stream, step):
            return "right"
        witnesses = list(islice((other for other in before_ns if self._is_witness(other, step)), MAX_WITNESSES))
        if step.settling or not witnesses or stream not in before_ns:
            return None
        ahead_before_ns = median(before_ns[other] for other in witnesses) - before_ns[stream]
        ahead_now_ns = median(min(self._delays_ns[other]) for other in witnesses) - min(self._delays_ns[stream])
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
        now_ns = self._shortest_ns(stream) if step.undone_ns else self._delay_ns(stream)
        return before_ns is not None and now_ns is not None and step.explains(before_ns - now_ns)

    def _is_witness(self, other: SensorStream, step: Step) -> bool:
        """Whether that sensor's clock has evidently stayed as it was."""
        is_heard_since = (other.heard_ns or 0) > step.noted_ns
        has_kept_delay = step.dwarfs(other.delay_ns - step.delays_before_ns[other])
        return self._is_regular(other) and is_heard_since and has_kept_delay

    def _is_regular(self, stream: SensorStream) -> bool:
        """Whether the sensor sends steadily, and its clock is believed."""
        return bool(self._delays_ns[stream]) and not (stream in self.steps or stream.hold or stream.stale)


def _is_negligible(difference_ns: float, size_ns: int) -> bool:
    return 4 * abs(difference_ns) <= abs(size_ns)


def _is_near(value_ns: float, target_ns: int) -> bool:
    return _is_negligible(value_ns - target_ns, target_ns)
