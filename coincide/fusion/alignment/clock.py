"""Tells a stray stamp from a gap, and a gap from a reset.

1. A step of more than a second and ten periods, either way, is a jump.
2. A jump forward is a plain gap if the driver's clock or the rig's other sensors have moved on as far.
3. After any other jump, samples are held. If the stamps return, those were strays, and nothing else is affected.
4. If they go on from where they jumped to, for four samples, half a second and two messages, the jump was real. It is a
   reset if it went back, or more than a minute forward. Otherwise it was a gap, and no sample is lost either way.
"""

from itertools import pairwise

import numpy as np

from coincide.fusion.alignment.counts import DropReason, SampleCounts
from coincide.fusion.alignment.queue import SampleQueue
from coincide.fusion.alignment.rates import RateMeter, is_possible
from coincide.fusion.values import NS_PER_S, Array, Stamps

JUMP_NS, JUMP_PERIODS = NS_PER_S, 10
CONFIRMING_SAMPLES, CONFIRMING_NS = 4, NS_PER_S // 2
LONGEST_MESSAGE_NS = 5 * NS_PER_S
LONGEST_GAP_NS = 60 * NS_PER_S
NEAR_NS = 5 * NS_PER_S


class ClockTracker:
    """Passes a sensor's samples on to its queue, once their stamps can be believed. Times are the sensor's own."""

    def __init__(self, queue: SampleQueue, meter: RateMeter, counts: SampleCounts) -> None:
        self.newest_ns: int | None = None
        self.skew_ns = 0
        """The stamps minus the driver's clock, for the promptest of the recent samples."""
        self.reset_ns: int | None = None
        """The size of a confirmed reset. Samples are held until `restart`."""
        self.held_samples = self.held_bytes = 0
        self._queue, self._meter, self._counts = queue, meter, counts
        self._held: list[tuple[Stamps, Array]] = []
        self._held_messages = 0
        self._fresh_skew_ns: int | None = None

    @property
    def held_at_ns(self) -> int | None:
        """The newest stamp that is being held."""
        return int(self._held[-1][0][-1]) if self._held else None

    def admit(self, t_ns: Stamps, data: Array, messages: int, now_ns: int, rig_ns: int | None) -> None:
        """`rig_ns` is the time of the latest tuple."""
        jump_ns = max(JUMP_NS, JUMP_PERIODS * self._meter.period_ns)
        steady = self.newest_ns is not None and not self._held and 0 < t_ns.item(0) - self.newest_ns <= jump_ns
        if steady and len(t_ns) > 1:
            steps = t_ns[1:] - t_ns[:-1]
            steady = steps.min() > 0 and steps.max() <= jump_ns
        if steady:
            self._queue.append(t_ns, data)
            self._note(t_ns.item(-1), now_ns)
            return

        sane = is_possible(t_ns)
        if not sane.all():
            self._counts.dropped[DropReason.ABSURD] += int((~sane).sum())
            t_ns, data = t_ns[sane], data[sane]
        jumps = np.flatnonzero(np.abs(np.diff(t_ns)) > jump_ns) + 1
        for start, stop in pairwise([0, *jumps.tolist(), len(t_ns)] if len(t_ns) else []):
            # Where in a joined block each message ends is not known, so a part is given its share of them.
            share = max(1, messages * (stop - start) // len(t_ns))
            self._judge(t_ns[start:stop], data[start:stop], share, jump_ns, now_ns, rig_ns)

    def restart(self, now_ns: int) -> None:
        """Takes the held samples as the start of a new time."""
        held = self._take_held()
        self.newest_ns = self.reset_ns = self._fresh_skew_ns = None
        t_ns, data = map(np.concatenate, zip(*held, strict=True))
        self.admit(t_ns, data, len(held), now_ns, None)

    def discard(self, reason: DropReason) -> None:
        """Drops the held samples."""
        self._counts.dropped[reason] += self.held_samples
        self._take_held()
        self.reset_ns = None

    def review(self) -> None:
        """Lets the skew fall as well as rise."""
        if self._fresh_skew_ns is not None:
            self.skew_ns, self._fresh_skew_ns = self._fresh_skew_ns, None

    def _judge(self, t_ns: Stamps, data: Array, messages: int, jump_ns: int, now_ns: int, rig_ns: int | None) -> None:
        """Decides on a run of stamps that has no jump in it."""
        if self.newest_ns is None:
            self.skew_ns = int(t_ns[-1]) - now_ns
            self._accept(t_ns, data, now_ns)
            return
        if self.reset_ns is not None:
            self._hold(t_ns, data, messages)
            return
        first_ns, held_at_ns = int(t_ns[0]), self.held_at_ns
        step_ns = first_ns - self.newest_ns
        if held_at_ns is not None and abs(first_ns - held_at_ns) > min(jump_ns, abs(step_ns)):
            self.discard(DropReason.STRAY)
        self._hold(t_ns, data, messages)

        start_ns = int(self._held[0][0][0])
        step_ns, span_ns = start_ns - self.newest_ns, int(t_ns[-1]) - start_ns
        unexplained_ns = start_ns - max(self.newest_ns, now_ns + self.skew_ns)
        rig_agrees = rig_ns is not None and abs(start_ns - rig_ns) <= jump_ns + NEAR_NS
        believed = step_ns >= -jump_ns and (unexplained_ns <= jump_ns or rig_agrees)
        confirmed = self.held_samples >= CONFIRMING_SAMPLES and span_ns >= (
            CONFIRMING_NS if self._held_messages > 1 else LONGEST_MESSAGE_NS
        )
        if believed or (confirmed and step_ns > 0 and unexplained_ns <= max(LONGEST_GAP_NS, 10 * jump_ns)):
            for run in self._take_held():
                self._accept(*run, now_ns)
        elif confirmed:
            self.reset_ns = step_ns

    def _hold(self, t_ns: Stamps, data: Array, messages: int) -> None:
        self._held.append((t_ns, data))
        self._held_messages += messages
        self.held_samples += len(t_ns)
        self.held_bytes += t_ns.nbytes + data.nbytes

    def _take_held(self) -> list[tuple[Stamps, Array]]:
        held, self._held = self._held, []
        self.held_samples = self.held_bytes = self._held_messages = 0
        return held

    def _accept(self, t_ns: Stamps, data: Array, now_ns: int) -> None:
        self._queue.merge(t_ns, data)
        newest_ns = int(t_ns.max())
        if self.newest_ns is None or newest_ns > self.newest_ns:
            self._note(newest_ns, now_ns)

    def _note(self, newest_ns: int, now_ns: int) -> None:
        self.newest_ns, skew_ns = newest_ns, newest_ns - now_ns
        if self._fresh_skew_ns is None or skew_ns > self._fresh_skew_ns:
            self._fresh_skew_ns = skew_ns
            self.skew_ns = max(self.skew_ns, skew_ns)
