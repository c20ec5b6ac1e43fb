"""One HTML file without scripts: the match at every offset, and the signals before and after."""

from collections.abc import Sequence
from html import escape

import numpy as np

from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.sync.features import Signal
from coincide.fusion.sync.search import Scan
from coincide.fusion.sync.tracking import Track
from coincide.fusion.values import NS_PER_S, Array, Stamps
from coincide.offline.sync.devices import Device, Solution
from coincide.offline.sync.findings import DELAY_NOTE, config_lines, device_lines

WIDTH, LANE, POINTS, CLOSE_STEPS = 1000, 80, 1000, 240
COLOURS = "#3b82e6", "#e8912d"

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>coincide sync</title><style>
:root { color-scheme: light dark }
body { max-width: 1000px; margin: 24px auto; padding: 0 16px; font: 14px/1.45 system-ui, sans-serif }
h1 { font-size: 20px } h2 { font-size: 16px; margin: 28px 0 4px } p { margin: 2px 0 }
figure { margin: 16px 0 } figcaption { font-weight: 600 }
svg { width: 100%; overflow: visible } text { font-size: 12px; fill: currentColor }
path { fill: none; stroke-linejoin: round } line { stroke: #8884 }
</style><h1>coincide sync</h1>"""

Curve = tuple[str, Array, Array]
"""A label, and its points."""


def document(solution: Solution) -> str:
    parts = [_HEAD, f"<p>Offsets lead to the clock of {escape(', '.join(solution.reference))}. {DELAY_NOTE}</p>"]
    for device in solution.links:
        parts += _section(solution, device)
    if lines := config_lines(solution):
        parts += ["<h2>In a config</h2><pre>", *map(escape, lines), "</pre>"]
    return "\n".join(parts)


def _section(solution: Solution, device: Device) -> list[str]:
    (headline, *details), link = device_lines(solution, device), solution.links[device][0]
    parts = [f"<h2>{escape(headline)}</h2>", *(f"<p>{escape(detail)}</p>" for detail in details)]
    if not (scan := link.match.scan):
        return parts
    parts.append(
        _chart(f"The match with {link.via} at each offset, in seconds. A lone peak is the answer.", [_peaks(scan)])
    )
    one, other, track = solution.signals[link.via], solution.signals[link.sensor], link.match.track
    close_ns = _closest_ns(track) if track else None
    channels = _alike(one, other, track.clock, close_ns) if track and close_ns is not None else (0, 0)

    def curves(one_ns: Stamps, other_ns: Stamps, clock: ClockMap, zero_ns: int) -> list[Curve]:
        first = (link.via, (one_ns[:-1] - zero_ns) / NS_PER_S, one.means(one_ns)[:, channels[0]])
        return [
            first,
            (link.sensor, (clock(other_ns)[:-1] - zero_ns) / NS_PER_S, other.means(other_ns)[:, channels[1]]),
        ]

    wholes = [s.start_ns + np.linspace(0, s.duration_ns, POINTS).astype(np.int64) for s in (one, other)]
    apart = other.start_ns > one.stop_ns or one.start_ns > other.stop_ns
    before = ClockMap(offset_ns=one.start_ns - other.start_ns if apart else 0)
    caption = "Before: each from its first sample, as the stamps do not overlap" if apart else "Before: as stamped"
    parts.append(_chart(f"{caption}, in seconds.", curves(wholes[0], wholes[1], before, one.start_ns)))
    if track and close_ns is not None:
        parts.append(_chart("After: on one clock.", curves(wholes[0], wholes[1], track.clock, one.start_ns)))
        parts.append(
            _chart("After, where they match best.", curves(track.clock(close_ns), close_ns, track.clock, one.start_ns))
        )
    return parts


def _peaks(scan: Scan) -> Curve:
    """The highest score of each group of lags, so that no peak is lost."""
    groups = np.array_split(np.arange(len(scan.scores)), min(len(scan.scores), 2 * POINTS))
    tops = np.array([group[scan.scores[group].argmax()] for group in groups])
    return "", (scan.first_ns + tops * scan.step_ns) / NS_PER_S, scan.scores[tops]


def _closest_ns(track: Track) -> Stamps:
    best = int(np.convolve(track.sigmas, np.ones(3), "same").argmax())
    middle_ns = (int(track.t_ns[best]) + int(track.t_ns[best + 1])) // 2
    return middle_ns + np.arange(-CLOSE_STEPS, CLOSE_STEPS) * track.step_ns


def _alike(one: Signal, other: Signal, clock: ClockMap, close_ns: Stamps) -> tuple[int, int]:
    """The two channels that look most alike there."""
    x, y = (np.nan_to_num(means) for means in (one.means(clock(close_ns)), other.means(close_ns)))
    x, y = ((each - each.mean(axis=0)) / (each.std(axis=0) + 1e-30) for each in (x, y))
    return divmod(int(np.abs(x.T @ y).argmax()), y.shape[1])


def _chart(caption: str, curves: Sequence[Curve]) -> str:
    """Curves in lanes above one axis."""
    low, high, height = min(x[0] for _, x, _ in curves), max(x[-1] for _, x, _ in curves), LANE * len(curves)
    scale, shapes = WIDTH / (high - low), []
    unit = 10 ** np.floor(np.log10((high - low) / 4))
    spacing = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 10)
    for tick in np.arange(np.ceil(low / spacing), np.floor(high / spacing) + 1) * spacing:
        at = f"{(tick - low) * scale:.1f}"
        shapes.append(f'<line x1="{at}" x2="{at}" y2="{height}"/>')
        shapes.append(f'<text x="{at}" y="{height + 14}" text-anchor="middle">{round(tick, 9) + 0.0:.13g}</text>')
    for lane, ((label, x, y), colour) in enumerate(zip(curves, COLOURS, strict=False)):
        x, y = x[np.isfinite(y)], y[np.isfinite(y)]
        if len(y):
            y = LANE * (lane + 0.95 - 0.9 * (y - y.min()) / (np.ptp(y) or 1))
            points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip((x - low) * scale, y, strict=True))
            shapes.append(f'<path stroke="{colour}" d="M{points}"/><text y="{LANE * lane + 14}">{escape(label)}</text>')
    svg = f'<svg viewBox="0 0 {WIDTH} {height + 18}" role="img">{"".join(shapes)}</svg>'
    return f"<figure><figcaption>{escape(caption)}</figcaption>{svg}</figure>"
