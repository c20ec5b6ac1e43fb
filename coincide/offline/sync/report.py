"""One HTML file without scripts: the match at every offset, and the signals before and after."""

from collections.abc import Sequence
from html import escape

import numpy as np

from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.sync.features import Signal
from coincide.fusion.sync.search import MatchScan
from coincide.fusion.sync.tracking import Track
from coincide.fusion.values import NS_PER_S, Array, Stamps
from coincide.offline.sync.devices import ClockLink, Device, Solution
from coincide.offline.sync.findings import DELAY_NOTE, config_lines, device_lines, lead_sentence

WIDTH = 1000
LANE = 80
POINTS = 1000
CLOSE_STEPS = 240
MAX_PLAIN_OFFSET_S = 10_000
COLOURS = "#3b82e6", "#e8912d"

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>coincide sync</title><style>
:root { color-scheme: light dark }
body { max-width: 1000px; margin: 24px auto; padding: 0 16px; font: 14px/1.45 system-ui, sans-serif }
h1 { font-size: 20px } h2 { font-size: 16px; margin: 28px 0 4px } p { margin: 2px 0 }
figure { margin: 16px 0 } figcaption { font-weight: 600 }
svg { display: block; width: 100%; height: 80px } pre { overflow-x: auto } body { overflow-wrap: anywhere }
path, line { fill: none; stroke-linejoin: round; vector-effect: non-scaling-stroke } line { stroke: #8884 }
.axis { position: relative; height: 1.5em; font-size: 13px; white-space: nowrap }
.axis span { position: absolute }
@media (max-width: 600px) { .axis span:nth-child(even) { display: none } }
</style><h1>coincide sync</h1>"""

Curve = tuple[str, Array, Array]
"""A label, and its points."""


def document(solution: Solution) -> str:
    parts = [_HEAD, f"<p>Offsets lead to the clock of {escape(', '.join(solution.reference))}. {DELAY_NOTE}</p>"]
    for device in solution.links:
        parts += _section(solution, device)
    lines = config_lines(solution)
    if lines:
        parts += ["<h2>In a config</h2><pre>", *map(escape, lines), "</pre>"]
    return "\n".join(parts)


def _section(solution: Solution, device: Device) -> list[str]:
    headline, *details = device_lines(solution, device)
    link = solution.links[device][0]
    if link.clock:
        details.insert(0, headline)
        headline = lead_sentence(", ".join(device), ", ".join(solution.reference), link.clock)
    parts = [f"<h2>{escape(headline)}</h2>", *(f"<p>{escape(detail)}</p>" for detail in details)]
    scan = link.match.scan
    if not scan:
        return parts
    # The offset between two epochs has more digits than an axis has room for.
    base_s = round(scan.offset_ns / NS_PER_S) if abs(scan.offset_ns) > MAX_PLAIN_OFFSET_S * NS_PER_S else 0
    base = f" from {base_s:+,}" if base_s else ""
    peaks = _peaks(scan, base_s * NS_PER_S)
    caption = f"The match with {link.via} at each offset, in seconds{base}. A lone peak is the answer."
    return [*parts, _chart(caption, [peaks]), *_signal_charts(solution, link)]


def _signal_charts(solution: Solution, link: ClockLink) -> list[str]:
    """The two signals as they were stamped and, if an offset was found, on one clock."""
    one = solution.signals[link.via]
    other = solution.signals[link.sensor]
    track = link.match.track
    close_ns = _closest_ns(track) if track else None
    channels = _alike(one, other, track.clock, close_ns) if track and close_ns is not None else (0, 0)

    def curves(one_ns: Stamps, other_ns: Stamps, clock: ClockMap) -> list[Curve]:
        return [
            (link.via, (one_ns[:-1] - one.start_ns) / NS_PER_S, one.means(one_ns)[:, channels[0]]),
            (link.sensor, (clock(other_ns)[:-1] - one.start_ns) / NS_PER_S, other.means(other_ns)[:, channels[1]]),
        ]

    one_ns, other_ns = (s.start_ns + np.linspace(0, s.duration_ns, POINTS).astype(np.int64) for s in (one, other))
    apart = other.start_ns > one.stop_ns or one.start_ns > other.stop_ns
    before = ClockMap(offset_ns=one.start_ns - other.start_ns if apart else 0)
    caption = "Before: each from its first sample, as the stamps do not overlap" if apart else "Before: as stamped"
    charts = [_chart(f"{caption}, in seconds.", curves(one_ns, other_ns, before))]
    if track and close_ns is not None:
        charts.append(_chart("After: on one clock.", curves(one_ns, other_ns, track.clock)))
        charts.append(_chart("After, where they match best.", curves(track.clock(close_ns), close_ns, track.clock)))
    return charts


def _peaks(scan: MatchScan, base_ns: int) -> Curve:
    """The highest score of each group of lags, so that no peak is lost."""
    groups = np.array_split(np.arange(len(scan.scores)), min(len(scan.scores), 2 * POINTS))
    tops = np.array([group[scan.scores[group].argmax()] for group in groups])
    return "", (scan.first_ns - base_ns + tops * scan.step_ns) / NS_PER_S, scan.scores[tops]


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
    """Curves in lanes above one axis. Only the curves are stretched to the page's width, so text keeps its size."""
    low = min(x[0] for _, x, _ in curves)
    high = max(x[-1] for _, x, _ in curves)
    places = {tick: (tick - low) / (high - low) for tick in _ticks(low, high)}
    grid = "".join(f'<line x1="{WIDTH * at:.1f}" x2="{WIDTH * at:.1f}" y2="{LANE}"/>' for at in places.values())

    parts = [f"<figcaption>{escape(caption)}</figcaption>"]
    for (label, x, y), colour in zip(curves, COLOURS, strict=False):
        parts.append(f'<div style="color: {colour}">{escape(label)}</div>')
        parts.append(f'<svg viewBox="0 0 {WIDTH} {LANE}" preserveAspectRatio="none" role="img">')
        parts.append(f"{grid}{_path((x - low) / (high - low), y, colour)}</svg>")
    # A label is moved left by the share of its width that keeps it inside the page.
    labels = [
        f'<span style="left: {at:.1%}; translate: -{at if not 0.05 < at < 0.95 else 0.5:.0%}">{tick:.13g}</span>'
        for tick, at in places.items()
    ]
    return f'<figure>{"".join(parts)}<div class="axis">{"".join(labels)}</div></figure>'


def _ticks(low: float, high: float) -> list[float]:
    """Up to ten round numbers."""
    unit = 10 ** np.floor(np.log10((high - low) / 4))
    spacing = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 10)
    ticks = np.arange(np.ceil(low / spacing), np.floor(high / spacing) + 1) * spacing
    return (ticks.round(9) + 0.0).tolist()


def _path(places: Array, values: Array, colour: str) -> str:
    known = np.isfinite(values)
    if not known.any():
        return ""
    values = values[known]
    heights = LANE * (0.95 - 0.9 * (values - values.min()) / (np.ptp(values) or 1))
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(WIDTH * places[known], heights, strict=True))
    return f'<path stroke="{colour}" d="M{points}"/>'
