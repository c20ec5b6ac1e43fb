"""The raw signal round the longest episodes of a fast rig. The report's trends are means, which lose a waveform."""

from typing import NamedTuple

import numpy as np

from coincide.adapters.recordings import Recording
from coincide.daemon.page.columns import drawable, rounded
from coincide.fusion.analysis.faults.episodes import Episode
from coincide.fusion.events import EventKind
from coincide.fusion.values import NS_PER_S, Array, Stamps, Tree, to_ns

MAX_EXCERPTS = 4
MAX_POINTS = 3000
MAX_SAMPLES = 1 << 21
MIN_RATE_HZ = 2.0
"""The tags' chart shows enough of a slower sensor."""
MARGIN_WINDOWS = 3
MIN_MARGIN_SAMPLES = 100
MAX_MARGINS_SHOWN = 4
"""Of a longer episode, only the beginning is drawn."""


class _Stretch(NamedTuple):
    sensor: str
    episode: Episode


def excerpts(recording: Recording, summary: Tree, episodes: list[Episode]) -> list[Tree]:
    """An episode of the whole rig has one for each sensor."""
    sensors = summary["sensors"]
    drawn = [
        name
        for name in recording.config.inputs
        if (sensors[name]["rate_hz"] or 0) >= MIN_RATE_HZ and len(sensors[name]["shape"] or ()) < 2
    ]
    stretches = [
        _Stretch(name, episode)
        for episode in sorted(episodes, key=_weight, reverse=True)
        for name in drawn
        if episode.sensor in (name, None) or episode.sensor not in sensors
    ]
    found = (_excerpt(recording, sensors[each.sensor], each) for each in stretches[:MAX_EXCERPTS])
    return [excerpt for excerpt in found if excerpt]


def _weight(episode: Episode) -> tuple[bool, float]:
    stop_ns = episode.end_ns or episode.cleared_ns or np.inf
    return episode.kind == EventKind.DISAGREES, stop_ns - episode.start_ns


def _excerpt(recording: Recording, status: Tree, stretch: _Stretch) -> Tree | None:
    name, episode = stretch
    settings = recording.config.sensors[name]
    margin_ns = to_ns(max(MARGIN_WINDOWS * (settings.window_s or 0), MIN_MARGIN_SAMPLES / status["rate_hz"]))
    stop_ns = episode.end_ns
    limit_ns = episode.start_ns + MAX_MARGINS_SHOWN * margin_ns
    first_ns = episode.start_ns - margin_ns
    last_ns = max(min(stop_ns or limit_ns, limit_ns), episode.raised_ns) + margin_ns
    channel = (episode.channel or 0) if episode.sensor == name else 0
    column = settings.channels[channel] if settings.channels else channel

    stamps = []
    samples = []
    count = 0
    for block in recording.sources[name].blocks():
        t_ns = block.t_ns + to_ns(status["offset_s"] or 0)
        is_shown = (t_ns >= first_ns) & (t_ns <= last_ns)
        values = block.data.reshape(len(t_ns), -1)
        if is_shown.any() and column < values.shape[1] and values.dtype.kind in "biuf":
            stamps.append(t_ns[is_shown])
            samples.append(values[is_shown, column].astype(float))
            count += len(stamps[-1])
        elif stamps:
            break
        if count >= MAX_SAMPLES:
            break
    if not stamps:
        return None
    shown_ns, shown = _extremes(np.concatenate(stamps), np.concatenate(samples))
    return {
        "sensor": name,
        "channel": channel,
        "t_s": rounded(shown_ns / NS_PER_S, 6),
        "values": drawable(shown),
        "start_s": episode.start_ns / NS_PER_S,
        "stop_s": stop_ns and stop_ns / NS_PER_S,
    }


def _extremes(t_ns: Stamps, values: Array) -> tuple[Stamps, Array]:
    """In order of time. Of many samples, the lowest and the highest of each group stay, so that no spike is lost."""
    order = t_ns.argsort(kind="stable")
    if len(order) <= MAX_POINTS:
        return t_ns[order], values[order]
    starts = np.linspace(0, len(order), MAX_POINTS // 2, endpoint=False).astype(int)
    extremes = [each.reduceat(values[order], starts) for each in (np.fmin, np.fmax)]
    evenly = np.linspace(0, len(order), 2 * len(starts), endpoint=False).astype(int)
    return t_ns[order[evenly]], np.column_stack(extremes).ravel()
