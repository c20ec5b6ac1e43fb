"""Cuts a stretch of time out of a recording, for `--start` and `--stop`."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from coincide.adapters.moments import MAX_STAMP_NS, stamp_of
from coincide.adapters.recordings import Recording
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Block, to_ns


def excerpt(recording: Recording, start: str | None, stop: str | None) -> Recording:
    """Each bound is a date, or the seconds since the recording began. The stop itself is left out."""
    if start is None and stop is None:
        return recording
    start_ns = -MAX_STAMP_NS if start is None else _moment_ns(recording, "start", start)
    stop_ns = MAX_STAMP_NS if stop is None else _moment_ns(recording, "stop", stop)
    if stop_ns <= start_ns:
        raise UserError(
            f"The stop, {stop}, is not after the start, {start}. Both count from the recording's beginning."
        )

    cut = recording
    for name in recording.sources:
        offset_ns = recording.offset_ns(name)
        is_held = recording.config.sensors[name].hold
        cut = cut.transformed(name, partial(_within, start_ns - offset_ns, stop_ns - offset_ns, is_held))
    if not any(next(source.blocks(stamps_only=True), None) for source in cut.sources.values()):
        raise UserError(
            f"No sample lies from {start or 'the beginning'} to {stop or 'the end'}. Give dates, or seconds since the "
            "recording began. `coincide inspect` shows how long it is."
        )
    return cut


def _moment_ns(recording: Recording, bound: str, text: str) -> int:
    seconds = math.nan
    with suppress(ValueError):
        seconds = float(text)
    if abs(seconds) < MAX_STAMP_NS / NS_PER_S:
        return recording.start_ns() + to_ns(seconds)
    settings = next(iter(recording.config.sensors.values()))
    try:
        return stamp_of(text, settings.time_zone, settings.date_order)
    except UserError as error:
        raise UserError(f"The {bound}: {error}, or give the seconds since the recording began.") from error


def _within(start_ns: int, stop_ns: int, is_held: bool, blocks: Iterator[Block]) -> Iterator[Block]:
    """A sensor that reports only changes begins with the value that it had at the start."""
    has_begun = False
    earlier = None
    for block in blocks:
        before = np.flatnonzero(block.t_ns < start_ns)
        if is_held and len(before) and not has_begun:
            earlier = Block(np.array([start_ns]), block.data[before[-1:]])
        inside = (block.t_ns >= start_ns) & (block.t_ns < stop_ns)
        if inside.any():
            if earlier and block.t_ns[inside][0] > start_ns:
                yield earlier
            earlier = None
            has_begun = True
            yield block._replace(t_ns=block.t_ns[inside], data=block.data[inside])
    if earlier:
        yield earlier
