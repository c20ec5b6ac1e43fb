"""Describes the streams of a recording: rates, shapes, spans and gaps."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from coincide.adapters.recordings import Source
from coincide.adapters.times import UtcOffsets, moment
from coincide.errors import UserError
from coincide.fusion.alignment.durations import pace, span
from coincide.fusion.values import NS_PER_S, Stamps
from coincide.offline.summary import reading_lines

GAP_PERIODS = 1.75
"""A longer step has lost a sample, with room for jitter."""
MAX_CHANNELS_SHOWN = 40

_STEPS_AT_ONCE = 2048


def description(name: str, channels: tuple[str, ...], source: Source) -> list[str]:
    contents = _contents(source)
    timing = _Timing()
    for t_ns in _in_runs(source):
        timing.add(t_ns)
    more = f" and {len(channels) - MAX_CHANNELS_SHOWN} more" if len(channels) > MAX_CHANNELS_SHOWN else ""
    remarks = dict(source.notes.remarks)
    remarks.pop("fields", None)
    return [
        f"{name}: {timing.count:,} samples" + (f", {contents}" if timing.count else ""),
        *timing.lines(source.notes.utc_offsets),
        *([f"  parts: {', '.join(channels[:MAX_CHANNELS_SHOWN])}{more}"] if channels else []),
        *reading_lines(remarks, source.notes.skipped),
    ]


def _contents(source: Source) -> str:
    with suppress(UserError):
        for block in source.blocks():
            return f"shape {block.data.shape[1:]}, {block.data.dtype}"
    first = next(source.blocks(stamps_only=True), None)
    return "text" if first and first.data.dtype.kind in "US" else "stamps only"


def _in_runs(source: Source) -> Iterator[Stamps]:
    """The stamps in runs long enough for a median step."""
    run: list[Stamps] = []
    count = 0
    for block in source.blocks(stamps_only=True):
        if count >= _STEPS_AT_ONCE:
            yield np.concatenate(run)
            run = []
            count = 0
        run.append(block.t_ns)
        count += len(block.t_ns)
    if run:
        yield np.concatenate(run)


class _Timing:
    def __init__(self) -> None:
        self.count = 0
        self._first_ns = self._last_ns = 0
        self._period_ns = 0.0
        self._steady_steps = self._steady_ns = 0
        self._gaps = self._repeats = self._reversals = 0
        self._longest_gap = (0, 0)

    def add(self, t_ns: Stamps) -> None:
        joined = np.concatenate([[self._last_ns], t_ns]) if self.count else t_ns
        self._first_ns = self._first_ns if self.count else int(t_ns[0])
        self._last_ns = int(t_ns[-1])
        self.count += len(t_ns)
        steps_ns = np.diff(joined)
        if (steps_ns > 0).any() and (len(t_ns) >= _STEPS_AT_ONCE or not self._period_ns):
            self._period_ns = float(np.median(steps_ns[steps_ns > 0]))
        gaps = steps_ns > GAP_PERIODS * self._period_ns
        steady_ns = steps_ns[~gaps & (steps_ns >= 0)]
        self._steady_steps += len(steady_ns)
        self._steady_ns += int(steady_ns.sum())
        self._gaps += int(gaps.sum())
        self._repeats += int((steps_ns == 0).sum())
        self._reversals += int((steps_ns < 0).sum())
        if gaps.any():
            self._longest_gap = max(self._longest_gap, (int(steps_ns.max()), int(joined[steps_ns.argmax()])))

    def lines(self, utc_offsets: UtcOffsets) -> list[str]:
        if not self.count:
            return []
        rate = f"{pace(NS_PER_S * self._steady_steps / self._steady_ns)}, " if self._steady_ns else ""
        length_ns, at_ns = self._longest_gap
        first, last, at = (moment(t_ns, utc_offsets) for t_ns in (self._first_ns, self._last_ns, at_ns))
        extent = f"{span(self._last_ns - self._first_ns)}, from {first} to {last}"
        longest = f", the longest {span(length_ns)} at {at}" if self._gaps else ""
        faults = {"repeated stamps": self._repeats, "steps back": self._reversals}
        odd = "".join(f"; {what}: {count:,}" for what, count in faults.items() if count)
        return [f"  {rate}{extent}", f"  gaps: {self._gaps:,}{longest}{odd}"]
