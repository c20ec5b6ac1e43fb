"""When each recorded sample arrives, for files that did not record it.

A sample arrives at its stamp, offset applied. But arrival only rises, and samples keep their order in the file:

- A few stamps from the future arrive with the samples around them, so they hold nothing up.
- Stamps that go back a little way, or into a gap, are a resend or a backlog, and arrive at once.
- After any other jump back, arrival goes on as if there had been none. Sensors that loop together stay together, and
  a clock that returns to where it was is in step again.
- A regular sensor whose epoch is far from the others' starts when they do.

Stamps are never changed: it is for the timeline to drop a stray or to declare a reset.
"""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from coincide.adapters.moments import DAY_NS
from coincide.fusion.alignment.clock import JUMP_NS, JUMP_PERIODS, MAX_GAP_NS
from coincide.fusion.alignment.slices import Paced
from coincide.fusion.alignment.stamp_history import GAPS_KEPT
from coincide.fusion.values import NS_PER_S, Block, Stamps

MAX_STRAYS = 4
MAX_REORDERING_NS = NS_PER_S // 10
MAX_RESENT_PERIODS = 256
OPENING_SAMPLES = 4 * MAX_STRAYS + 1

OTHER_EPOCH_PERIODS = 1_000_000
MIN_OTHER_EPOCH_NS = 30 * DAY_NS
MAX_OTHER_EPOCH_NS = 7300 * DAY_NS
"""A start this much later is in another epoch: a million periods, but within these limits."""

_LIMIT_NS = 2**62 - 1  # so that the difference of any two fits in int64


class Pacing(NamedTuple):
    streams: dict[str, Iterator[Paced]]
    """A sensor without samples is left out."""
    period_ns: int
    """Of the fastest regular sensor, as it begins. 0 if that is unknown."""


def paced(blocks: Mapping[str, Iterator[Block]], offsets_ns: Mapping[str, int], regular: Collection[str]) -> Pacing:
    """Each sensor's blocks with their arrival times. Sensors that are not `regular` may begin at any time."""
    streams = {}
    starts_ns = {}
    periods_ns = {}
    for name, stream in blocks.items():
        opening_ns, streams[name] = _opening(_without_future_strays(stream))
        if len(opening_ns):
            starts_ns[name] = int(opening_ns[len(opening_ns) // 2]) + offsets_ns[name]
            periods_ns[name] = max(0, int(np.median(np.diff(opening_ns)))) if len(opening_ns) > 1 else 0
    pacers = [name for name in starts_ns if name in regular] or list(starts_ns)
    earliest_ns = min((starts_ns[name] for name in pacers), default=0)
    period_ns = min(filter(None, (periods_ns[name] for name in pacers)), default=0)
    other_epoch_ns = min(max(OTHER_EPOCH_PERIODS * period_ns, MIN_OTHER_EPOCH_NS), MAX_OTHER_EPOCH_NS)
    laps: dict[int, int] = {}
    result: dict[str, Iterator[Paced]] = {}
    for name, start_ns in starts_ns.items():
        apart_ns = start_ns - earliest_ns if name in regular and start_ns - earliest_ns > other_epoch_ns else 0
        unwinder = _Unwinder(offsets_ns[name] - apart_ns, periods_ns[name] if name in regular else 0, laps)
        result[name] = map(unwinder.unwind, streams[name])
    return Pacing(result, period_ns)


def _opening(stream: Iterator[Paced]) -> tuple[Stamps, Iterator[Paced]]:
    """The first few arrival times, and the whole stream."""
    first: list[Paced] = []
    opening_ns = np.empty(0, np.int64)
    while len(opening_ns) < OPENING_SAMPLES and (item := next(stream, None)):
        first.append(item)
        opening_ns = np.concatenate([opening_ns, item.arrival_ns[: OPENING_SAMPLES - len(opening_ns)]])
    return opening_ns, chain(first, stream)


def _without_future_strays(blocks: Iterator[Block]) -> Iterator[Paced]:
    """Looks one block ahead, since only the samples after it tell a stray from a gap."""
    before: Stamps = np.empty(0, np.int64)
    waiting: list[Block] = []
    for block in chain(blocks, [None]):
        waiting += [block] if block is not None else []
        while waiting and (block is None or sum(len(later.t_ns) for later in waiting[1:]) >= MAX_STRAYS):
            head = waiting.pop(0)
            t_ns = np.concatenate([before, head.t_ns, *(later.t_ns[:MAX_STRAYS] for later in waiting)])
            t_ns = t_ns.clip(-_LIMIT_NS, _LIMIT_NS)
            for back in np.flatnonzero(np.diff(t_ns) < -MAX_REORDERING_NS) + 1:
                first = max(back - MAX_STRAYS - 1, 0)
                continued = np.flatnonzero(t_ns[first:back] <= t_ns[back])
                if len(continued):
                    t_ns[first + continued[-1] + 1 : back] = t_ns[back]
                elif first == 0 and len(before) <= MAX_STRAYS and back <= MAX_STRAYS:
                    t_ns[:back] = t_ns[back]
            end = len(before) + len(head.t_ns)
            yield Paced(t_ns[len(before) : end], head)
            before = t_ns[:end][-MAX_STRAYS - 1 :]


class _Unwinder:
    """Makes one sensor's time rise. `laps` is shared: what the first sensor to begin each lap added to its time."""

    def __init__(self, shift_ns: int, period_ns: int, laps: dict[int, int]) -> None:
        self._shift_ns = shift_ns
        self._jump_ns = max(JUMP_NS, JUMP_PERIODS * period_ns)
        self._resent_ns = max(MAX_GAP_NS, MAX_RESENT_PERIODS * period_ns)
        self._gap_ns = max(MAX_REORDERING_NS, 2 * period_ns)
        self._laps = laps
        self._jumps_ns: list[int] = []
        self._gaps: deque[tuple[int, int]] = deque(maxlen=GAPS_KEPT)
        self._since_jump = 0
        self._lap_starts_ns: list[int] = []
        self._last_ns: Stamps = np.empty(0, np.int64)
        self._arrival_ns = -_LIMIT_NS

    def unwind(self, item: Paced) -> Paced:
        t_ns = np.concatenate([self._last_ns, item.arrival_ns])
        steps_ns = np.diff(t_ns)
        arrival_ns = np.empty_like(t_ns)
        start = len(self._last_ns)
        self._lap_starts_ns = self._lap_starts_ns or [t_ns.item(0)]
        far = np.flatnonzero((steps_ns < -MAX_REORDERING_NS) | (steps_ns > self._gap_ns)) + 1
        for end in [*far[far >= start].tolist(), len(t_ns)]:
            arrival_ns[start:end] = t_ns[start:end] + min(max(self._shift_ns, -_LIMIT_NS), _LIMIT_NS)
            self._since_jump += end - start
            if end < len(t_ns):
                recent_ns = steps_ns[max(end - 3, 0) : end - 1].tolist()
                self._jump(t_ns.item(end - 1), t_ns.item(end), period_ns=max(min(recent_ns, default=0), 0))
            start = end
        arrival_ns = np.maximum.accumulate(arrival_ns[len(self._last_ns) :].clip(self._arrival_ns, _LIMIT_NS))
        self._last_ns = t_ns[-3:]
        self._arrival_ns = int(arrival_ns[-1])
        return Paced(arrival_ns, item.block)

    def _jump(self, from_ns: int, to_ns: int, period_ns: int) -> None:
        if to_ns > from_ns:
            if self._jumps_ns and self._returns(to_ns - from_ns):
                self._shift_ns -= self._jumps_ns.pop()
                self._laps.pop(len(self._jumps_ns), None)
                self._lap_starts_ns.pop()
            elif to_ns - from_ns > self._jump_ns:
                self._gaps.append((from_ns, to_ns))
        elif not self._catches_up(from_ns, to_ns):
            jump_ns = period_ns + from_ns - to_ns
            shared_ns = self._laps.setdefault(len(self._jumps_ns), jump_ns)
            jump_ns = shared_ns if _about(shared_ns, jump_ns) else jump_ns
            self._jumps_ns.append(jump_ns)
            self._lap_starts_ns.append(to_ns)
            self._shift_ns += jump_ns
            self._since_jump = 0

    def _catches_up(self, from_ns: int, to_ns: int) -> bool:
        """Whether a jump back is a resend, a backlog or a small step, rather than the start of a lap."""
        if from_ns - to_ns > self._jump_ns and to_ns <= self._lap_starts_ns[-1] + self._jump_ns:
            return False
        return from_ns - to_ns <= self._resent_ns or any(start < to_ns < stop for start, stop in self._gaps)

    def _returns(self, step_ns: int) -> bool:
        jump_ns = self._jumps_ns[-1]
        return _about(step_ns, jump_ns) or (step_ns > jump_ns and self._since_jump <= MAX_STRAYS)


def _about(one_ns: int, other_ns: int) -> bool:
    return abs(one_ns - other_ns) <= other_ns // 5
