"""Decides which of a sensor's stamps to believe.

1. A change of more than three periods and 50 ms, either way, is a *step*; of more than ten and a second, a *jump*.
2. Stamps that go back are a resend if they bring the same values again, and a backlog if they fall in a gap. Both go
   to the queue, which drops or places them. But a jump back to where the sensor began is neither: it has started over.
3. A jump forward is a plain gap if the driver's clock or the rig's other sensors have moved on as far.
4. After any other jump, samples are held. If the stamps return, those were strays, and nothing else is affected.
5. If they go on from where they jumped to, for four samples, half a second and two messages, the jump was real. It is a
   reset if it went back, or more than a minute forward, and otherwise a clock step. No sample is lost either way.
6. A smaller step back is a clock step too, if the stamps go on from it until they pass where they were.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.alignment.queue import SampleQueue
from coincide.fusion.alignment.rates import RateMeter, is_possible
from coincide.fusion.alignment.stamp_history import GAPS_KEPT, StampHistory
from coincide.fusion.values import NS_PER_S, Array, Block, Stamps

STEP_NS = NS_PER_S // 20
STEP_PERIODS = 3
JUMP_NS = NS_PER_S
JUMP_PERIODS = 10
CONFIRMING_SAMPLES = 4
CONFIRMING_NS = NS_PER_S // 2
MAX_MESSAGE_NS = 5 * NS_PER_S
MAX_GAP_NS = 60 * NS_PER_S
NEAR_NS = 5 * NS_PER_S

MAX_JUMPS = 4096
"""A block with more jumps than this is all strays."""

_RUN_OVERHEAD_BYTES = 256


@dataclass(slots=True)
class _Rewind:
    """Samples that follow one another, from a stamp that had already been passed."""

    step_ns: int
    last_ns: int = 0
    samples: int = 0
    is_resend: bool = False


class ClockTracker:
    """Passes a sensor's samples on to its queue, once their stamps can be believed. Times are the sensor's own.

    `on_step` is told the size of each clock step. A sensor that is `irregular` has no period to judge steps by.
    """

    def __init__(
        self,
        queue: SampleQueue,
        meter: RateMeter,
        counts: SampleCounts,
        on_step: Callable[[int], None],
        *,
        irregular: bool,
    ) -> None:
        self.skew_ns = 0
        """The stamps minus the driver's clock, for the promptest of the recent samples."""
        self.held_samples = self.held_bytes = 0
        self._queue = queue
        self._meter = meter
        self._counts = counts
        self._on_step = on_step
        self._irregular = irregular
        self._held: list[Block] = []
        self._held_messages = 0
        self._unjudged: deque[Block] = deque()  # what came after a reset, until `restart`
        self._step_ns = STEP_NS
        self._jump_ns = JUMP_NS
        self._forget()

    def _forget(self) -> None:
        self.newest_ns: int | None = None
        self.reset_ns: int | None = None
        """The size of a confirmed reset. Samples are held until `restart`."""
        self._gap_ns = 0
        self._steady_ns: int | None = None  # the newest stamp, unless something is in doubt
        self._first_ns = 0
        self._fresh_skew_ns: int | None = None
        self._rewind: _Rewind | None = None
        self._history = StampHistory()

    @property
    def step_ns(self) -> int:
        """The least change of the stamps that counts as a step."""
        return self._step_ns

    @property
    def held_at_ns(self) -> int | None:
        """The newest stamp that is being held."""
        return self._held[-1].t_ns.item(-1) if self._held else None

    def admit(self, t_ns: Stamps, data: Array, messages: int, now_ns: int, rig_ns: int | None) -> None:
        """`rig_ns` is the time of the latest tuple; for an irregular sensor, the latest that can have come by now."""
        last_ns = t_ns.item(-1)
        if self._steady_ns is not None and (
            0 < last_ns - self._steady_ns <= self._step_ns if len(t_ns) == 1 else self._is_steady(t_ns, self._steady_ns)
        ):
            self._queue.append(t_ns, data)
            self._steady_ns = last_ns
            self._note(last_ns, data, now_ns)
            return
        self._follow_period()
        runs = self._split(t_ns, data, messages)
        self._unjudged += runs
        self._count_as_held(runs, 1)
        self._judge_all(now_ns, rig_ns)

    def restart(self, now_ns: int) -> None:
        """Forgets the time so far, and takes the held samples, if there are any, as the start of a new one."""
        held = self._take_held()
        self._forget()
        self._unjudged.extendleft(reversed(held))
        self._count_as_held(held, 1)
        self._judge_all(now_ns, None)

    def discard(self, reason: DropReason) -> None:
        """Drops the held samples."""
        self._counts.dropped[reason] += self.held_samples
        self._take_held()
        self._unjudged.clear()
        self.held_samples = self.held_bytes = 0
        self.reset_ns = None

    def review(self) -> None:
        """Lets the skew fall as well as rise."""
        self._follow_period()
        if self._fresh_skew_ns is not None:
            self.skew_ns = self._fresh_skew_ns
            self._fresh_skew_ns = None

    def take_gap_ns(self) -> int:
        """The longest gap in the stamps since the last call or the last step forward, or 0."""
        gap_ns = self._gap_ns
        self._gap_ns = 0
        return gap_ns

    def _follow_period(self) -> None:
        period_ns = 0 if self._irregular else self._meter.period_ns
        self._step_ns = max(STEP_NS, STEP_PERIODS * period_ns)
        self._jump_ns = max(JUMP_NS, JUMP_PERIODS * period_ns)

    def _is_steady(self, t_ns: Stamps, after_ns: int) -> bool:
        steps_ns = t_ns[1:] - t_ns[:-1]
        steps_ns.sort()  # faster than a minimum and a maximum, at the usual sizes
        return (
            0 < t_ns.item(0) - after_ns <= self._step_ns and 0 < steps_ns.item(0) <= steps_ns.item(-1) <= self._step_ns
        )

    def _split(self, t_ns: Stamps, data: Array, messages: int) -> list[Block]:
        """The runs that have no jump and no step back in them."""
        possible = is_possible(t_ns)
        if not possible.all():
            self._counts.dropped[DropReason.ABSURD] += int((~possible).sum())
            t_ns = t_ns[possible]
            data = data[possible]
        steps_ns = t_ns[1:] - t_ns[:-1]
        cuts = np.flatnonzero((steps_ns > self._jump_ns) | (steps_ns < -self._step_ns)) + 1
        if len(cuts) > MAX_JUMPS:
            self._counts.dropped[DropReason.STRAY] += len(t_ns)
            self._meter.forget()
            return []
        # Where in a joined block each message ends is not known, so a run is given its share of them.
        return [
            Block(t_ns[start:stop], data[start:stop], max(1, messages * (stop - start) // len(t_ns)))
            for start, stop in pairwise([0, *cuts.tolist(), len(t_ns)] if len(t_ns) else [])
        ]

    def _judge_all(self, now_ns: int, rig_ns: int | None) -> None:
        while self._unjudged and self.reset_ns is None:
            self._judge(self._unjudged.popleft(), now_ns, rig_ns)
        self._steady_ns = None if self._held or self._rewind else self.newest_ns

    def _judge(self, run: Block, now_ns: int, rig_ns: int | None) -> None:
        first_ns = run.t_ns.item(0)
        last_ns = run.t_ns.item(-1)
        newest_ns = self.newest_ns
        jump_ns = self._jump_ns
        held_at_ns = self.held_at_ns
        if newest_ns is None:
            self._first_ns = first_ns
            self.skew_ns = last_ns - now_ns
            newest_ns = first_ns - 1
        elif held_at_ns is not None and abs(first_ns - held_at_ns) > min(jump_ns, abs(first_ns - newest_ns)):
            self._counts.dropped[DropReason.STRAY] += sum(len(stray.t_ns) for stray in self._take_held())
            self._meter.skip()
        self._held.append(run)
        self._held_messages += run.messages
        start_ns = self._held[0].t_ns.item(0)
        step_ns = start_ns - newest_ns

        starts_over = step_ns < -jump_ns and start_ns <= self._first_ns + jump_ns
        rewind = self._follow_rewind(run, newest_ns)
        if rewind and not starts_over and (rewind.is_resend or self._history.is_in_gap(start_ns)):
            self._accept_held(now_ns, DropReason.REPEATED if rewind.is_resend else DropReason.LATE)
            return
        unexplained_ns = start_ns - max(newest_ns, now_ns + self.skew_ns)
        if step_ns >= -jump_ns and (unexplained_ns <= jump_ns or self._agrees(start_ns, rig_ns)):
            self._accept_held(now_ns, DropReason.LATE)
        elif self._is_confirmed(last_ns - start_ns):
            if step_ns > 0 and unexplained_ns <= max(MAX_GAP_NS, 10 * jump_ns):
                self._on_step(min(step_ns, last_ns - now_ns - self.skew_ns))
                self._accept_held(now_ns, DropReason.LATE)
                self._gap_ns = 0  # It has been reported as a step, and must not count twice.
            else:
                self.reset_ns = step_ns

    def _follow_rewind(self, run: Block, newest_ns: int) -> _Rewind | None:
        """The rewind that the run belongs to, if any. Reports one that has turned out to be a clock step."""
        first_ns = run.t_ns.item(0)
        last_ns = run.t_ns.item(-1)
        rewind = self._rewind
        if not rewind or abs(first_ns - rewind.last_ns) > self._step_ns:
            rewind = _Rewind(first_ns - newest_ns) if first_ns <= newest_ns else None
        self._rewind = rewind if last_ns < newest_ns else None
        if rewind:
            rewind.last_ns = last_ns
            rewind.samples += int((run.t_ns <= newest_ns).sum())
            rewind.is_resend = rewind.is_resend or self._history.has_copy(run.t_ns, run.data)
            is_step = -self._jump_ns <= rewind.step_ns < -self._step_ns and rewind.samples >= STEP_PERIODS
            # Without values, a resend cannot be told from a step of whole periods.
            explained = (rewind.is_resend and run.data.size) or self._history.is_in_gap(newest_ns + rewind.step_ns)
            if is_step and last_ns >= newest_ns and not explained:
                self._on_step(rewind.step_ns - self._meter.period_ns)
        return rewind

    def _agrees(self, stamp_ns: int, rig_ns: int | None) -> bool:
        if rig_ns is None:
            return False
        return (stamp_ns - rig_ns if self._irregular else abs(stamp_ns - rig_ns)) <= self._jump_ns + NEAR_NS

    def _is_confirmed(self, span_ns: int) -> bool:
        samples = sum(len(run.t_ns) for run in self._held[-CONFIRMING_SAMPLES:])
        enough_ns = CONFIRMING_NS if self._held_messages > 1 else MAX_MESSAGE_NS
        return samples >= CONFIRMING_SAMPLES and span_ns >= enough_ns

    def _take_held(self) -> list[Block]:
        held = self._held
        self._held = []
        self._held_messages = 0
        self._count_as_held(held, -1)
        return held

    def _count_as_held(self, runs: list[Block], sign: int) -> None:
        for t_ns, data, _ in runs:
            self.held_samples += sign * len(t_ns)
            self.held_bytes += sign * (t_ns.nbytes + data.nbytes + _RUN_OVERHEAD_BYTES)

    def _accept_held(self, now_ns: int, if_passed: DropReason) -> None:
        for t_ns, data, _ in self._take_held():
            self._queue.merge(t_ns, data, if_passed)
            before_ns = t_ns.item(0) if self.newest_ns is None else self.newest_ns
            reached_ns = np.maximum.accumulate(np.concatenate([[before_ns], t_ns]))
            for gap in np.flatnonzero(reached_ns[1:] - reached_ns[:-1] > self._step_ns)[-GAPS_KEPT:].tolist():
                self._history.gaps.append((reached_ns.item(gap), reached_ns.item(gap + 1)))
                self._gap_ns = max(self._gap_ns, reached_ns.item(gap + 1) - reached_ns.item(gap))
            if self.newest_ns is None or reached_ns[-1] > before_ns:
                self._note(reached_ns.item(-1), data[: t_ns.argmax() + 1], now_ns)

    def _note(self, newest_ns: int, data: Array, now_ns: int) -> None:
        self.newest_ns = newest_ns
        skew_ns = newest_ns - now_ns
        self._history.add(newest_ns, data)
        if self._fresh_skew_ns is None or skew_ns > self._fresh_skew_ns:
            self._fresh_skew_ns = skew_ns
            self.skew_ns = max(self.skew_ns, skew_ns)
