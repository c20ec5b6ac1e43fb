"""What is kept of a sensor's samples for finding its offset: few channels, and a bounded number of points."""

from typing import NamedTuple

import numpy as np

from coincide.config.tags import TagSettings
from coincide.fusion.alignment.front_end import MAX_VALUE
from coincide.fusion.alignment.images import is_image
from coincide.fusion.analysis.kinds import (
    MAX_RESET_SHARE,
    MAX_WRAP_STEP,
    TURNS,
    Kind,
    circle_around,
    find_circle,
    find_kind,
)
from coincide.fusion.sync.optical_flow import global_flow
from coincide.fusion.values import NS_PER_S, Array, Stamps

MAX_CHANNELS = 64
MAX_POWERS = 16
PICTURE_SIDE = 6
FLOW_SIDES = (8, 16)
"""Flow is measured on pictures this small, since it sees only a movement that spans a pixel or two."""
UNIT_LENGTH_ERROR = 0.01


class Trace(NamedTuple):
    t_ns: Stamps
    values: Array
    powers: Array
    """Mean squared change. Sound averages to nothing and pictures to a blur, but loudness and motion remain here."""
    flows: Array
    """How a picture moves as a whole, in four columns for each of `FLOW_SIDES`. Other sensors have no such columns."""

    @property
    def period_ns(self) -> int:
        return max(1, int(np.median(np.diff(self.t_ns))))

    def take(self, rows: slice | Array) -> "Trace":
        return Trace(*(part[rows] for part in self))

    def thinned(self, bin_ns: int) -> "Trace":
        """The means of the points in each bin of time."""
        bins = self.t_ns // bin_ns
        starts = np.flatnonzero(np.append(True, bins[1:] != bins[:-1]))
        if len(starts) >= len(bins):
            return self
        sizes = np.diff(starts, append=len(bins))
        t_ns = bins[starts] * bin_ns + np.add.reduceat(self.t_ns - bins * bin_ns, starts) // sizes
        return Trace(t_ns, *(np.add.reduceat(x, starts) / sizes[:, None].astype(np.float32) for x in self[1:]))


def joined(parts: list[Trace]) -> Trace:
    return Trace(*map(np.concatenate, zip(*parts, strict=True)))


class Tracer:
    """Turns blocks of finite samples of one shape into traces, with a point midway between each two samples."""

    def __init__(self, settings: TagSettings) -> None:
        self._settings = settings
        self._last: tuple[Stamps, Array] | None = None
        self._origin: Array | None = None
        self._quaternion: slice | None = None
        self._unwrapper: _Unwrapper | None = None

    def __call__(self, t_ns: Stamps, samples: Array) -> Trace:
        if self._last:
            t_ns = np.concatenate([self._last[0], t_ns])
            samples = np.concatenate([self._last[1], samples])
        self._last = t_ns[-1:].copy(), samples[-1:].copy()
        gaps_ns = np.diff(t_ns)
        midpoints_ns = t_ns[:-1] + gaps_ns // 2
        if is_image(samples.shape[1:]):
            return self._of_pictures(midpoints_ns, _grey(samples))
        return self._of_channels(midpoints_ns, _channels(samples), gaps_ns)

    def _of_pictures(self, t_ns: Stamps, grey: Array) -> Trace:
        values, powers = _means_and_powers(self._centred(grey))
        values = _pooled(_pooled(values, PICTURE_SIDE, 1), PICTURE_SIDE, 2).reshape(-1, PICTURE_SIDE**2)
        grey = grey.clip(-MAX_VALUE, MAX_VALUE)
        flows = np.hstack([global_flow(_shrunk(grey, side)) for side in FLOW_SIDES])
        return Trace(t_ns, values, powers.mean(axis=(1, 2))[:, None], flows)

    def _of_channels(self, t_ns: Stamps, x: Array, gaps_ns: Stamps) -> Trace:
        if not self._unwrapper:
            self._unwrapper = _Unwrapper(x.shape[1], self._settings)
            self._quaternion = _find_quaternion(x)
        centred = self._centred(self._unwrapper(x))
        if self._quaternion:
            # An accelerometer at rest can pass for a quaternion, so each sample decides for itself.
            unit = np.abs(np.square(x[:, self._quaternion]).sum(axis=1) - 1) < UNIT_LENGTH_ERROR
            centred[unit, self._quaternion] = 0
        values, powers = _means_and_powers(centred)
        if self._quaternion:
            turns = _turns(x[:, self._quaternion] * unit[:, None], gaps_ns)
            values = np.hstack([values, turns])
            powers = np.hstack([powers, np.square(turns).sum(axis=1, keepdims=True)])
        no_flows = np.empty((len(t_ns), 0), np.float32)
        return Trace(t_ns, _pooled(values, MAX_CHANNELS, 1), _pooled(powers, MAX_POWERS, 1), no_flows)

    def _centred(self, x: Array) -> Array:
        """Less the first sample, since a small signal on a huge mean must keep its precision in float32."""
        if self._origin is None:
            self._origin = x[0].copy()
        return (x - self._origin).clip(-MAX_VALUE, MAX_VALUE).astype(np.float32, copy=False)


class _Unwrapper:
    """Carries angles across their wraps, and totals across their resets. Each block repeats the last one's end.

    Unless its kind is given, a channel is taken for one of those from the first block in which it wraps or is reset.
    """

    def __init__(self, channels: int, settings: TagSettings) -> None:
        self._kind = settings.kind
        self._turns: dict[int, float] = {}
        if settings.kind == "angle" and settings.range:
            self._turns = dict.fromkeys(range(channels), settings.range[1] - settings.range[0])
        self._totals = set(range(channels)) if settings.kind == "total" else set()
        self._added = np.zeros(channels)

    def __call__(self, x: Array) -> Array:
        """`x` is (sample, channel). Beyond `MAX_CHANNELS` they are averaged, so none is looked at by itself."""
        changes = np.diff(x[:, :MAX_CHANNELS], axis=0)
        if self._kind in (None, "angle"):
            self._find_angles(x, changes)
        if self._kind is None:
            self._find_totals(x, changes)
        if not (self._turns or self._totals):
            return x
        unwrapped = x.copy()
        for channel, turn in self._turns.items():
            unwrapped[:, channel] = np.unwrap(x[:, channel], period=turn)
        for channel in self._totals:
            unwrapped[:, channel] = _without_resets(x[:, channel])
        unwrapped += self._added
        self._added = unwrapped[-1] - x[-1]
        return unwrapped

    def _find_angles(self, x: Array, changes: Array) -> None:
        jumps = np.abs(changes).max(axis=0, initial=0)
        for channel in set(np.flatnonzero(jumps > (1 - MAX_WRAP_STEP) * min(TURNS)).tolist()) - self._turns.keys():
            circle = circle_around(x[:, channel]) if self._kind else find_circle(x[:, channel])
            if circle:
                self._turns[channel] = circle.turn

    def _find_totals(self, x: Array, changes: Array) -> None:
        falls = (changes < 0).sum(0)
        is_candidate = (falls > 0) & (falls <= MAX_RESET_SHARE * len(changes))
        for channel in set(np.flatnonzero(is_candidate).tolist()) - self._turns.keys():
            if find_kind(x[:, channel]) == Kind.TOTAL:
                self._totals.add(channel)


def _without_resets(total: Array) -> Array:
    """At a reset it is taken to have risen as it did just before."""
    added = np.diff(total, prepend=total[0])
    is_reset = added < 0
    added[is_reset] = np.maximum(np.roll(added, 1), 0)[is_reset]
    return total[0] + np.cumsum(added)


def _means_and_powers(x: Array) -> tuple[Array, Array]:
    return (x[1:] + x[:-1]) / 2, np.square(np.diff(x, axis=0))


def _shrunk(grey: Array, side: int) -> Array:
    """The means of about equal rectangles of pixels."""
    sums = _pooled(_pooled(grey, side, 1), side, 2)
    return sums / _pooled(_pooled(np.ones(grey.shape[1:]), side, 0), side, 1)


def _grey(pictures: Array) -> Array:
    return pictures.reshape(*pictures.shape[:3], -1).astype(np.float32) @ np.ones(pictures[0, 0, 0].size, np.float32)


def _channels(samples: Array) -> Array:
    flat = samples.reshape(len(samples), -1)
    return np.hstack([flat.real, flat.imag]) if flat.dtype.kind == "c" else flat.astype(np.float64)


def _pooled(x: Array, most: int, axis: int) -> Array:
    size = x.shape[axis]
    return np.add.reduceat(x, np.arange(most) * size // most, axis=axis) if size > most else x


def _find_quaternion(x: Array) -> slice | None:
    """The four adjacent channels whose length is nearest to 1, if it is near."""
    if not 4 <= x.shape[1] <= MAX_CHANNELS:
        return None
    lengths = np.lib.stride_tricks.sliding_window_view(np.square(x), 4, axis=1).sum(axis=2)
    errors = np.quantile(np.abs(lengths - 1), 0.9, axis=0)
    first = int(errors.argmin())
    return slice(first, first + 4) if errors[first] < UNIT_LENGTH_ERROR else None


def _turns(q: Array, gaps_ns: Stamps) -> Array:
    """The exterior product of successive quaternions, per second.

    Its six parts span the turn rate in the body's frame and in the world's, whatever the quaternions' convention.
    """
    before = q[:-1]
    after = q[1:] * np.sign((q[:-1] * q[1:]).sum(axis=1, keepdims=True))
    i, j = np.triu_indices(4, 1)
    # Stamps that lie much closer than usual are in error.
    least_ns = np.median(gaps_ns) / 2 if len(gaps_ns) else 0
    gaps_s = np.maximum(gaps_ns, least_ns).clip(1)[:, None] / NS_PER_S
    product = before[:, i] * after[:, j] - before[:, j] * after[:, i]
    return (product / gaps_s).astype(np.float32)
