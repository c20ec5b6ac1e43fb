"""Reads a sensor once, into a signal of bounded size."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
import scipy

from coincide.adapters.recordings import Recording, Source
from coincide.adapters.recordings.formats import sound_track
from coincide.adapters.recordings.source import Part, source_of
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.alignment.channels import channels_problem, chosen_channels
from coincide.fusion.alignment.images import is_image, shrink
from coincide.fusion.sync.features import Signal
from coincide.fusion.sync.traces import Trace, Tracer, joined
from coincide.fusion.values import NS_PER_S, Array, Block, Stamps
from coincide.offline.sync.edges import evenly_sampled

MAX_POINTS = 2**20
MAX_VALUES = 2**24
"""Of one signal, and of all together. Beyond that, samples are averaged."""
BLOCK_SAMPLES = 2**16
DETUNING = 0.013
MAX_OVERLAPPING = 0.05
"""The share of a sensor's samples that may lie before earlier ones."""


class BrokenSignal(UserError):
    """A sensor's recording is not of one piece: its clock or its shape starts anew."""


def sound_of(sensor: str) -> str:
    """The name of a video's sound track among the signals. No sensor can have it."""
    return f"{sensor}'s sound"


def configured_channels(name: str, data: Array, settings: SensorConfig) -> Array:
    """Raises UserError if the samples lack a channel that the sensor's settings name."""
    problem = channels_problem(data, settings.channels)
    if problem:
        raise UserError(f"sensors.{name}.{problem}. Choose among those.")
    return chosen_channels(data, settings.channels)


def read_signals(recording: Recording, shifts_ns: Mapping[str, int]) -> dict[str, Signal]:
    """Of those sensors and their sound tracks, each with so much added to its stamps.

    One with no two samples to compare is left out.
    """
    inputs = []
    for name, shift_ns in shifts_ns.items():
        inputs.append((name, recording.sources[name], recording.config.sensors[name], shift_ns))
        sound = _unused_sound(recording, name)
        if sound:
            inputs.append((sound_of(name), sound, SensorConfig(), shift_ns))

    signals = {}
    for number, (name, source, settings, shift_ns) in enumerate(inputs):
        blocks = _with_edges_sampled(_usable(name, source.blocks(), settings))
        # Bins of the same width would keep their phase in two sensors, and their aliases would bias the lag.
        widening = 1 + DETUNING * (number % 16)
        trace = _trace(blocks, Tracer(settings), source.length, widening, MAX_VALUES // max(4, len(inputs)))
        trace = _in_order(name, trace) if trace else None
        if trace and len(trace.t_ns) > 1:
            signals[name] = Signal(trace._replace(t_ns=trace.t_ns + shift_ns))
    return signals


def _unused_sound(recording: Recording, name: str) -> Source | None:
    """The sound track of a video that is its file's only sensor, unless a rate has replaced the file's own stamps."""
    path = recording.sources[name].path
    is_alone = sum(source.path == path for source in recording.sources.values()) == 1
    if not path or not is_alone or recording.config.sensors[name].rate_hz:
        return None
    stream = sound_track(path)
    return source_of(name, [Part(stream)], SensorConfig()) if stream else None


def _usable(name: str, blocks: Iterator[Block], settings: SensorConfig) -> Iterator[tuple[Stamps, Array]]:
    """The finite samples, a few at a time. A channel that is NaN throughout a block counts as 0 there."""
    shape = None
    for block in blocks:
        if shape is None:
            shape = block.data.shape[1:]
        if block.data.shape[1:] != shape:
            raise BrokenSignal(
                f"The samples of {name} change shape, from {shape} to {block.data.shape[1:]}. Cut them there."
            )
        for start in range(0, len(block.t_ns), BLOCK_SAMPLES):
            t_ns = block.t_ns[start : start + BLOCK_SAMPLES]
            data = configured_channels(name, block.data[start : start + BLOCK_SAMPLES], settings)
            finite = np.isfinite(data)
            if not finite.all():
                alive = finite.any(axis=0)
                kept = (finite | ~alive).reshape(len(data), -1).all(axis=1) & alive.any()
                t_ns = t_ns[kept]
                data = np.where(alive, data[kept], 0)
            if len(t_ns) and data.size:
                yield t_ns, shrink(data, settings.image_px) if is_image(data.shape[1:]) else data


def _with_edges_sampled(blocks: Iterator[tuple[Stamps, Array]]) -> Iterator[tuple[Stamps, Array]]:
    """Only a sensor of up to `MAX_POINTS` values is held whole, and so only such a one can be a list of edges."""
    head = []
    values = 0
    for t_ns, data in blocks:
        head.append((t_ns, data))
        values += data.size
        if values > MAX_POINTS:
            return chain(head, blocks)
    if not head:
        return blocks
    all_ns, samples = map(np.concatenate, zip(*head, strict=True))
    sampled = evenly_sampled(all_ns, samples, MAX_POINTS)
    return iter([sampled] if sampled else head)


def _trace(
    blocks: Iterator[tuple[Stamps, Array]], tracer: Tracer, length: int, widening: float, max_values: int
) -> Trace | None:
    parts = []
    points = 0
    bin_ns = 0
    for t_ns, data in blocks:
        part = tracer(t_ns, data)
        most = min(MAX_POINTS, max_values // (part.values.shape[1] + part.powers.shape[1]))
        if not bin_ns and len(part.t_ns) > 1:
            bin_ns = round(part.period_ns * math.ceil(length / most) * widening) if length > most else 1
        parts.append(part.thinned(bin_ns or 1))
        points += len(parts[-1].t_ns)
        if points > 1.5 * most:  # the length was only an estimate
            whole = joined(parts)
            bin_ns = 2 * max(bin_ns, whole.period_ns)
            parts = [whole.thinned(bin_ns)]
            points = len(parts[0].t_ns)
    return joined(parts).thinned(bin_ns or 1) if points else None


def _in_order(name: str, trace: Trace) -> Trace:
    """With rising stamps, and without the few that lie far from all others."""
    ranked = np.sort(trace.t_ns)
    low = ranked.item(len(ranked) // 100)
    high = ranked.item(-1 - len(ranked) // 100)
    trace = trace.take((trace.t_ns >= 2 * low - high) & (trace.t_ns <= 2 * high - low))
    if (np.diff(trace.t_ns) > 0).all():
        return trace
    steady = scipy.ndimage.median_filter(trace.t_ns - low, 9, mode="nearest")
    behind = np.maximum.accumulate(steady) - steady > 8 * trace.period_ns
    if behind.mean() > MAX_OVERLAPPING:
        when_s = (low + int(steady[: behind.argmax()].max())) / NS_PER_S
        raise BrokenSignal(
            f"The clock of {name} goes back after {when_s:.3f} s, so it has no one offset. Cut it there."
        )
    return trace.take(trace.t_ns.argsort(kind="stable")).thinned(1)
