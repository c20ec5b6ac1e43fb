"""Fixed, causal features of every sensor at several time scales: levels, trends and the strength in each band.

1. Nothing is learned: a feature means the same after any restart, for as long as the `Layout` is equal.
2. A scale is computed only at some rows, and holds in between. Which rows does not depend on how the runs are cut.
3. An absent sensor's last reading stands in for it, and `known` says where too little of a span was really read.
4. A channel that has never been read has the features NaN.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from coincide.fusion import runs
from coincide.fusion.scoring.feature_channels import channels
from coincide.fusion.scoring.feature_terms import Terms
from coincide.fusion.stats.blocks import block_slices
from coincide.fusion.stats.columns import ColumnBuffer
from coincide.fusion.stats.decimation import NO_ROWS, Decimator
from coincide.fusion.stats.holding import held_forward
from coincide.fusion.stats.places import rearranged
from coincide.fusion.stored.scoring import FeatureHistory
from coincide.fusion.values import NS_PER_S, Array, InputSpec, SensorBatch, Stamps, Tuples

SPANS = (1, 4, 16, 64, 256, 1024)
"""The rows that each scale looks back over."""
UPDATES_PER_SPAN = 8
MAX_VALUES_PER_S = 25_000
"""The most that one scale reads for each second of data. A rig that is both fast and wide gets fewer updates."""

_HISTORY_ROWS = SPANS[-1]
_MAX_DESCRIBED_VALUES = 1 << 16  # More at a time would leave the cache.
_TAG_SPECS = (InputSpec(()), InputSpec((1,)))
MAX_STRETCH = 4  # A span that took this many times its usual time has too long a gap to be known.


class Layout(Struct, frozen=True):
    """A scale's features lie sensor by sensor, within those channel by channel, and within those term by term."""

    sensors: tuple[str, ...]
    """Sorted by name."""
    channels: tuple[int, ...]
    """Of each sensor."""
    term_channels: int
    """The number of channels that the terms were chosen for. It stays when a few sensors come or go."""

    @property
    def are_tags(self) -> bool:
        """Whether every sensor has one channel."""
        return all(width == 1 for width in self.channels)

    def terms(self, span: int) -> Terms:
        return Terms.of(span, self.term_channels)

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
    """(1 + m, features), in float64 and not standardised: what held before the run, and then each update."""
    known: Array
    """(1 + m, sensors): whether the sensor was read in at least half of the span, and the span has no long gap."""

    def index(self, rows: Array) -> Array:
        """Which of `values` and `known` holds at each of those rows of the run."""
        return self.rows.searchsorted(rows, "right")

    def part(self, start: int, stop: int) -> "Scale":
        first, last = self.rows.searchsorted([start, stop]).tolist()
        held = slice(first, last + 1)
        return Scale(self.span, self.rows[first:last] - start, self.values[held], self.known[held])


class Features(NamedTuple):
    layout: Layout
    length: int
    """The rows in the run."""
    scales: tuple[Scale, ...]
    """One for each of `SPANS`."""
    recent: FeatureHistory | None = None
    """The run's levels, after those of the longest span before it. The frame log does not keep them."""

    def part(self, start: int, stop: int) -> "Features":
        return Features(self.layout, stop - start, tuple(scale.part(start, stop) for scale in self.scales))


class FeatureBank:
    """Give it every run of tuples once, in order. Its spans fill anew after a reset of the clock."""

    def __init__(self, layout: Layout, saved: FeatureHistory | None = None) -> None:
        self.layout = layout
        self._segment: int | None = None
        self._load(saved or self._empty_history(np.zeros(0, np.int64)))

    def _load(self, history: FeatureHistory) -> None:
        self._t_ns = ColumnBuffer(history.t_ns)
        self._levels = ColumnBuffer(history.levels)
        self._present = ColumnBuffer(history.present)
        self._count = history.count
        self._paces = [_Pace(span, self.layout) for span in SPANS[1:]]
        self._columns = block_slices(self.layout.channels)

    def add(self, tuples: Tuples, withheld: frozenset[int] = frozenset()) -> Features:
        """The `withheld` channels hold their last readings. A sensor that has no others counts as absent."""
        if tuples.segment != self._segment:
            self._begin_segment(tuples)
        count = len(tuples.t_ns)
        self._append(tuples)
        if withheld:
            self._hold(dict.fromkeys(withheld, len(self._t_ns) - count))
        t_ns = self._t_ns.rows
        levels = self._levels.rows
        present = self._present.rows
        finest = Scale(1, np.arange(count), levels[-count - 1 :], present[-count - 1 :])
        slower = [pace.update(tuples, self._count, t_ns, levels, present) for pace in self._paces]
        self._count += count
        return Features(self.layout, count, (finest, *slower), FeatureHistory(t_ns, levels, present, self._count))

    def withdraw(self, since_ns: Mapping[int, int]) -> None:
        """Takes back those channels' readings from those times on, which have turned out to be faulty."""
        # Earlier runs hold views of these arrays, so they are replaced and not written to.
        self._levels = ColumnBuffer(self._levels.rows.copy())
        self._present = ColumnBuffer(self._present.rows.copy())
        self._hold({place: max(1, int(self._t_ns.rows.searchsorted(t_ns))) for place, t_ns in since_ns.items()})

    def remap(self, layout: Layout, channel_places: Array, sensor_places: Array) -> None:
        old = self.state()
        self.layout = layout
        levels = rearranged(old.levels, channel_places, np.nan)
        self._load(FeatureHistory(old.t_ns, levels, rearranged(old.present, sensor_places), old.count))

    def state(self) -> FeatureHistory:
        t_ns, levels, present = (each.rows[-_HISTORY_ROWS:] for each in (self._t_ns, self._levels, self._present))
        return FeatureHistory(t_ns, levels, present, self._count)

    def _empty_history(self, t_ns: Stamps) -> FeatureHistory:
        levels = np.full((len(t_ns), sum(self.layout.channels)), np.nan)
        return FeatureHistory(t_ns, levels, np.zeros((len(t_ns), len(self.layout.sensors)), bool), 0)

    def _begin_segment(self, tuples: Tuples) -> None:
        """A restart begins a segment too, but if time has only gone on, the saved history still holds."""
        is_resuming = self._segment is None and len(self._t_ns) and tuples.t_ns[0] > self._t_ns.rows[-1]
        if not is_resuming:
            self._load(self._empty_history(tuples.t_ns[0] - np.arange(_HISTORY_ROWS, 0, -1) * tuples.period_ns))
        self._segment = tuples.segment

    def _hold(self, first_rows: Mapping[int, int]) -> None:
        """From its row of the history on, each of those channels keeps the reading that it had before."""
        levels = self._levels.rows
        firsts = np.full(levels.shape[1], len(levels))
        for place, first in first_rows.items():
            if first < len(levels):
                levels[first:, place] = levels[first - 1, place]
                firsts[place] = first
        first_absences = np.maximum.reduceat(firsts, [columns.start for columns in self._columns])
        for sensor in np.flatnonzero(first_absences < len(levels)).tolist():
            self._present.rows[first_absences[sensor] :, sensor] = False

    def _append(self, tuples: Tuples) -> None:
        if len(self._t_ns) > 2 * _HISTORY_ROWS:
            for column in (self._t_ns, self._levels, self._present):
                column.keep_last(_HISTORY_ROWS)
        count = len(tuples.t_ns)
        self._t_ns.append(tuples.t_ns)
        steps_ns = tuples.t_ns - self._t_ns.rows[-count - 1 : -1]
        latest = self._levels.rows[-1]
        levels = self._levels.grow(count)
        present = np.zeros((count, len(self._columns)), bool)
        tags: dict[int, SensorBatch] = {}
        for place, (name, columns) in enumerate(zip(self.layout.sensors, self._columns, strict=True)):
            batch = tuples.sensors.get(name)
            if batch and batch.spec in _TAG_SPECS:
                tags[place] = batch
                continue
            is_read = present[:, place]
            if batch:
                is_read[:] = batch.present
            read = np.count_nonzero(is_read)
            if batch and read == count:
                levels[:, columns] = channels(batch, batch.ends, steps_ns, self.layout.channels[place])
            elif batch and read:
                new = channels(batch, batch.ends[is_read], steps_ns[is_read], self.layout.channels[place])
                levels[:, columns] = np.vstack([latest[columns], new])[is_read.cumsum()]
            else:
                levels[:, columns] = latest[columns]
        if tags:
            tag_columns = [self._columns[place].start for place in tags]
            table = runs.tag_table(tags.values())
            present[:, list(tags)] = ~np.isnan(table)
            levels[:, tag_columns] = held_forward(table, latest[tag_columns])
        self._present.append(present)


class _Pace:
    """When one scale is updated, and what it holds until then."""

    def __init__(self, span: int, layout: Layout) -> None:
        self._span = span
        self._terms = layout.terms(span)
        self._offsets = np.arange(1 - span, 1)
        self._probes = self._offsets[:: -max(1, span // 16)]
        """The rows of a span at which presence is counted."""
        values = np.full((1, sum(layout.sizes(span))), np.nan)
        self._held = Scale(span, NO_ROWS, values, np.zeros((1, len(layout.sensors)), bool))
        self._hop = max(1, span // UPDATES_PER_SPAN)
        self._least_spacing_ns = max(1, span * sum(layout.channels) * NS_PER_S // MAX_VALUES_PER_S)
        self._in_time = Decimator()
        self._is_fresh = True

    def update(self, tuples: Tuples, count: int, t_ns: Stamps, levels: Array, present: Array) -> Scale:
        """`count` rows came before these tuples. The three arrays are the history, which ends with them."""
        held = self._held
        rows = self._due(tuples.t_ns, count)
        if not len(rows):
            return held
        ends = rows + (len(t_ns) - len(tuples.t_ns))
        size = max(1, _MAX_DESCRIBED_VALUES // (self._span * levels.shape[1]))
        places = ends[:, None] + self._offsets
        new = [self._terms.describe(levels.take(places[i : i + size], 0)) for i in range(0, len(rows), size)]
        is_read = 2 * present[ends[:, None] + self._probes].sum(1) >= len(self._probes)
        is_unbroken = t_ns[ends] - t_ns[places[:, 0]] <= MAX_STRETCH * self._span * tuples.period_ns
        values = np.concatenate([held.values, *new])
        known = np.concatenate([held.known, is_read & is_unbroken[:, None]])
        self._held = Scale(self._span, NO_ROWS, values[-1:], known[-1:])
        return Scale(self._span, rows, values, known)

    def _due(self, t_ns: Stamps, count: int) -> Array:
        """Every `hop`th row, as far as the time allows. A scale that holds nothing yet is due at once."""
        first = -count % self._hop
        rows = NO_ROWS
        if first < len(t_ns):
            rows = self._in_time.take(t_ns[first :: self._hop], self._least_spacing_ns)
            rows = first + self._hop * rows if len(rows) else rows
        if self._is_fresh:
            self._is_fresh = False
            return np.union1d(rows, [0])
        return rows
