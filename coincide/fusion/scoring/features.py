"""Fixed, causal features of every sensor at several time scales.

1. Nothing is learned: a feature means the same after any restart, for as long as the `Layout` is equal.
2. A scale is computed only at some rows, and holds in between. Which rows does not depend on how the runs are cut.
3. An absent sensor's last reading stands in for it, and `known` says where too little of a span was really read.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from coincide.fusion.scoring.feature_channels import channel_count, channels
from coincide.fusion.scoring.feature_terms import Terms
from coincide.fusion.values import NS_PER_S, Array, Stamps, Tuples

SPANS = (1, 4, 16, 64, 256, 1024)
"""The rows that each scale looks back over."""
UPDATES_PER_SPAN = 8
MOST_VALUES_PER_S = 25_000
"""That one scale reads for each second of data. A rig that is both fast and wide gets fewer updates."""

_HISTORY_ROWS = SPANS[-1]
_MOST_WINDOW_VALUES = 1 << 16  # described at a time
_NO_ROWS = np.zeros(0, np.intp)


class Layout(Struct, frozen=True):
    """A scale's features lie sensor by sensor, within those channel by channel, and within those term by term."""

    sensors: tuple[str, ...]
    """Sorted by name."""
    channels: tuple[int, ...]
    """Of each sensor. One that has not been seen yet counts as one channel."""

    def terms(self, span: int) -> Terms:
        return Terms.of(span, sum(self.channels))

    def sizes(self, span: int) -> list[int]:
        """How many features each sensor has."""
        count = self.terms(span).count
        return [width * count for width in self.channels]


class Scale(Struct, frozen=True):
    """One scale's features through a run of tuples. Nobody writes to these arrays."""

    span: int
    rows: Array
    """The m rows of the run at which it was updated."""
    values: Array
    """(1 + m, features), finite float64, not standardised: what held before the run, and then each update."""
    known: Array
    """(1 + m, sensors): whether the sensor was read in at least half of the span, and the span has no long gap."""

    def index(self, rows: Array) -> Array:
        """Which of `values` and `known` holds at each of those rows of the run."""
        return self.rows.searchsorted(rows, "right")


class Features(NamedTuple):
    layout: Layout
    length: int
    """The rows in the run."""
    scales: tuple[Scale, ...]
    """One for each of `SPANS`."""

    @classmethod
    def join(cls, runs: Sequence[Self]) -> Self:
        """Of consecutive runs. Before a change of layout, nothing is known."""
        if len(runs) == 1:
            return runs[0]
        layout, starts = runs[-1].layout, np.cumsum([0, *(run.length for run in runs)]).tolist()
        first = max((i + 1 for i, run in enumerate(runs) if run.layout != layout), default=0)
        scales = []
        for number, held in enumerate(runs[first].scales):
            parts = [(run.scales[number], start) for run, start in zip(runs[first:], starts[first:], strict=False)]
            parts = [(part, start) for part, start in parts if len(part.rows)]
            rows = np.concatenate([_NO_ROWS, *(part.rows + start for part, start in parts)])
            values = np.concatenate([held.values[:1], *(part.values[1:] for part, _ in parts)])
            known = np.concatenate([held.known[:1], *(part.known[1:] for part, _ in parts)])
            scales.append(Scale(held.span, rows, values, known))
        return cls(layout, starts[-1], tuple(scales))


class FeatureBank:
    """Give it every run of tuples once, in order. After a restart, the spans fill again."""

    def __init__(self, sensors: Iterable[str], saved: Layout | None = None) -> None:
        """With the `saved` layout, a sensor that is late after a restart does not change it."""
        names, widths = tuple(sorted(sensors)), dict(zip(saved.sensors, saved.channels, strict=True)) if saved else {}
        self.layout = Layout(names, tuple(widths.get(name, 1) for name in names))
        self._segment: int | None = None

    def add(self, tuples: Tuples) -> Features:
        layout, count = self.layout, len(tuples.t_ns)
        widths = tuple(
            channel_count(tuples.sensors[name].spec, len(layout.sensors)) if name in tuples.sensors else width
            for name, width in zip(layout.sensors, layout.channels, strict=True)
        )
        if widths != layout.channels or tuples.segment != self._segment:
            self._restart(Layout(layout.sensors, widths), tuples)
        start = self._append(tuples)
        run = slice(start - 1, start + count)
        finest = Scale(1, np.arange(count), self._readings[run], self._present[run])
        slower = [self._update(pace, tuples, start) for pace in self._paces]
        self._count += count
        return Features(self.layout, count, (finest, *slower))

    def _restart(self, layout: Layout, tuples: Tuples) -> None:
        self.layout, self._segment = layout, tuples.segment
        self._t_ns = tuples.t_ns[0] - np.arange(_HISTORY_ROWS, 0, -1) * tuples.period_ns
        self._readings = np.zeros((_HISTORY_ROWS, sum(layout.channels)))
        self._present = np.zeros((_HISTORY_ROWS, len(layout.sensors)), bool)
        self._unseen = set(layout.sensors)
        self._end, self._count = _HISTORY_ROWS, 0
        self._paces = [_Pace(span, layout) for span in SPANS[1:]]

    def _append(self, tuples: Tuples) -> int:
        """Writes the run's readings after the history, and returns where they start."""
        count = len(tuples.t_ns)
        if self._end + count > len(self._t_ns):
            # New arrays, since earlier runs hold views of the old ones.
            kept, room = slice(self._end - _HISTORY_ROWS, self._end), max(4 * count, _HISTORY_ROWS)
            self._t_ns, self._readings, self._present = (
                _with_room(array[kept], room) for array in (self._t_ns, self._readings, self._present)
            )
            self._end = _HISTORY_ROWS
        start, end = self._end, self._end + count
        self._t_ns[start:end], self._end = tuples.t_ns, end
        steps_ns, column = tuples.t_ns - self._t_ns[start - 1 : end - 1], 0
        for number, (name, width) in enumerate(zip(self.layout.sensors, self.layout.channels, strict=True)):
            own, batch = self._readings[:, column : column + width], tuples.sensors.get(name)
            column += width
            present = self._present[start:end, number] = batch.present if batch else np.zeros(count, bool)
            read = np.count_nonzero(present)
            if batch and read == count:
                own[start:end] = channels(batch, batch.ends, steps_ns, len(self.layout.sensors))
            elif batch and read:
                new = channels(batch, batch.ends[present], steps_ns[present], len(self.layout.sensors))
                own[start:end] = np.vstack([own[start - 1], new])[present.cumsum()]
            else:
                own[start:end] = own[start - 1]
            if read and name in self._unseen:
                self._unseen.remove(name)
                first = start + int(present.argmax())
                own[:first] = own[first]  # rather than a step up from zero
        return start

    def _update(self, pace: "_Pace", tuples: Tuples, start: int) -> Scale:
        held, span, rows = pace.held, pace.held.span, pace.due(tuples.t_ns, self._count)
        if not len(rows):
            return held
        starts, size = rows + (start + 1 - span), max(1, _MOST_WINDOW_VALUES // (span * self._readings.shape[1]))
        places = starts[:, None] + np.arange(span)
        new = [pace.terms.describe(self._readings.take(places[i : i + size], 0)) for i in range(0, len(rows), size)]
        read = self._present[starts[:, None] + pace.probes].sum(1)
        unbroken = tuples.t_ns[rows] - self._t_ns[starts] <= 4 * span * tuples.period_ns
        values = np.concatenate([held.values, *new])
        known = np.concatenate([held.known, (2 * read >= len(pace.probes)) & unbroken[:, None]])
        pace.held = Scale(span, _NO_ROWS, values[-1:], known[-1:])
        return Scale(span, rows, values, known)


class _Pace:
    """When one scale is updated, and what it holds until then."""

    def __init__(self, span: int, layout: Layout) -> None:
        self.terms = layout.terms(span)
        self.probes = np.arange(span - 1, -1, -max(1, span // 16))
        """The rows of a span at which presence is counted."""
        values, known = np.zeros((1, sum(layout.sizes(span)))), np.zeros((1, len(layout.sensors)), bool)
        self.held = Scale(span, _NO_ROWS, values, known)
        self._hop = max(1, span // UPDATES_PER_SPAN)
        self._slot_ns = span * sum(layout.channels) * NS_PER_S // MOST_VALUES_PER_S
        self._slot: int | None = None

    def due(self, t_ns: Stamps, count: int) -> Array:
        """Of every `hop`th row, the first in each slot of time. `count` rows came before these."""
        first = -count % self._hop
        if first >= len(t_ns) or int(t_ns[-1]) // self._slot_ns == self._slot:
            return _NO_ROWS
        slots = t_ns[first :: self._hop] // self._slot_ns
        is_first = np.concatenate([[slots[0] != self._slot], slots[1:] != slots[:-1]])
        self._slot = int(slots[-1])
        return first + self._hop * is_first.nonzero()[0]


def _with_room(array: Array, rows: int) -> Array:
    larger = np.empty((len(array) + rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
