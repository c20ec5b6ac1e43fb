"""The read-outs of a rig's references and labels: a few values in, an estimate for every row out.

1. A value is kept with its moment's features and raw inputs, so it outlives models, spaces and edits of the config.
2. Every value is predicted before it is learned from, and those errors calibrate the interval.
3. Rows use the reader that is there. A sensor that is absent or faulty needs no new fit.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from coincide.config import RigConfig
from coincide.config.rig import MAX_SENSORS
from coincide.errors import UserError
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.readouts.feature_rows import Columns, columns_of, flattened
from coincide.fusion.analysis.readouts.fitting import MOST_FITTED, Labelled, fit_readers, rows_of, with_estimates
from coincide.fusion.analysis.readouts.past import Past
from coincide.fusion.analysis.readouts.reader import LEAST_VALUES
from coincide.fusion.analysis.readouts.target import Target, TargetColumns, TargetState
from coincide.fusion.analysis.readouts.target_status import Entry, Quality, ReferencesStatus
from coincide.fusion.analysis.readouts.target_store import LEAST_ROOM
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.snapshot import Embedding
from coincide.fusion.values import NS_PER_S, Array, Block

_REFRESH_WAITS = 4
"""Without new values, the views and the towers are caught up with so much more rarely."""


class ReferencesState(Struct, frozen=True):
    targets: dict[str, TargetState] = {}
    """By `ROLE.NAME`."""


class ReferenceColumns(NamedTuple):
    """The Scorer's part. A faulty sensor counts as absent."""

    targets: list[TargetColumns]
    schema: Schema
    faulty: frozenset[str]

    def columns(self, frames: Frames) -> dict[str, Array]:
        is_suspect = self.faulty >= self.schema.active.keys()
        rows = None
        if any(target.reader for target in self.targets):
            features = flattened(frames.features, np.arange(len(frames.z)))
            estimates = frames.estimates
            if self.faulty and not is_suspect:
                features[:, columns_of(self.schema.features, self.faulty)] = np.nan
                is_faulty = np.array([tower in self.faulty for tower in self.schema.towers], bool)
                estimates = np.where(is_faulty[:, None, None], np.nan, estimates)
            rows = with_estimates(features, estimates)
        columns: dict[str, Array] = {}
        for target in self.targets:
            columns |= target.columns(rows, len(frames.z), is_suspect=is_suspect)
        return columns


class References:
    """`past` is fed and remapped by its owner, before this is."""

    def __init__(self, config: RigConfig, state: ReferencesState, past: Past, *, again: bool = False) -> None:
        """With `again`, the sources only repeat the values that `state` holds."""
        self._past = past
        self._again = again
        self._limit_bytes = config.memory.bytes_for("references")
        saved = dict(state.targets)
        self._targets: dict[str, Target] = {}
        for name, sensor in sorted(config.sensors.items()):
            if sensor.role != "input":
                own = saved.pop(f"{sensor.role}.{name}", None)
                if f"{sensor.role}.{sensor.was}" in saved and not (own and own.store.values):
                    own = saved.pop(f"{sensor.role}.{sensor.was}")
                self._targets[name] = Target(name, sensor.role, own or TargetState(), self._limit_bytes)
        self._dormant = [
            Target(key.partition(".")[2], key.partition(".")[0], each, self._limit_bytes)
            for key, each in list(saved.items())[-MAX_SENSORS:]
        ]
        """Read-outs that have left the config, and whose values are kept in case they return."""
        self._is_learning = False
        self._is_urgent = True
        self._fitted_at = past.tuples
        self._told_useless: set[str] = set()

    @property
    def has_values(self) -> bool:
        return any(target.store.channels for target in self._targets.values())

    @property
    def latest_ns(self) -> int | None:
        """The stamp of the latest tuple, which comes before the first row."""
        return self._past.latest_ns

    def learn(self, conditions: Conditions) -> list[Event]:
        self._is_learning = conditions.learning
        stores = [target.store for target in self._targets.values()]
        share = self._limit_bytes // max(1, sum(len(store.values) >= LEAST_ROOM * 3 // 4 for store in stores))
        for store in stores:
            store.limit_bytes = share
        return [event for target in self._targets.values() for event in self._match(target)]

    def fit(self, *, is_last: bool) -> list[Event]:
        """Gives the values whose time has come their moments, and fits the readers that are due."""
        events = [event for target in self._targets.values() for event in self._match(target, is_last=is_last)]
        due = self._due(is_last=is_last) if self._past.period_ns else {}
        if not due:
            return events
        requests = {}
        for name, target in due.items():
            store = target.store
            chosen = store.spread(store.values.rows, MOST_FITTED) if len(store.values) else np.zeros(0, int)
            requests[name] = Labelled(store.values.rows, chosen, store.is_label)
        self._fitted_at = self._past.tuples
        self._is_urgent = False
        readers = fit_readers(requests, self._past, self._embedding)
        return events + [event for name, target in due.items() for event in target.serve(readers[name], self._space)]

    def snapshot(self, faulty: frozenset[str]) -> ReferenceColumns:
        targets = [self._columns(target) for target in self._targets.values()]
        return ReferenceColumns(targets, self._past.schema, faulty)

    def follow(self, embedding: Embedding, space: str) -> None:
        self._embedding = embedding
        self._space = space

    def remap(self, change: RigChange) -> None:
        for target in (*self._targets.values(), *self._dormant):
            target.remap(change, self._past.input_specs if target.name in self._targets else change.new.tower_specs)
        self._is_urgent = True

    def take(self, blocks: dict[str, Block]) -> list[Event]:
        """Values from the sources."""
        if self._again:
            return []
        return [event for name, block in blocks.items() for event in self._targets[name].offer(block)]

    def enter(self, name: str, text: str, t_ns: int) -> list[Event]:
        """A value that the operator has typed. Raises UserError if it cannot be used."""
        target = self._target(name)
        events = self._match(target)
        refused = target.store.refused.total()
        target.offer(Block(np.array([t_ns]), np.array([[text] if target.store.is_label else text.split(",")])))
        self._match(target)
        if target.store.refused.total() > refused:
            raise UserError(str(target.status(self._past).last_problem))
        self._is_urgent = True
        return events + self.fit(is_last=False)

    def entries(self, name: str) -> list[Entry]:
        return self._target(name).entries()

    def remove(self, name: str, t_ns: int | None) -> int:
        """The value with that stamp, or every value. Returns how many went."""
        removed = self._target(name).remove(t_ns)
        if t_ns is not None and not removed:
            raise UserError(f"{name} has no value at t_ns = {t_ns}. List its values, and give the t_ns of one.")
        self._is_urgent = True
        return removed

    def status(self) -> ReferencesStatus:
        return ReferencesStatus({name: target.status(self._past) for name, target in self._targets.items()})

    def state(self) -> ReferencesState:
        targets = (*self._dormant, *self._targets.values())
        return ReferencesState({f"{target.role}.{target.name}": target.state() for target in targets})

    def _target(self, name: str) -> Target:
        if name not in self._targets:
            raise UserError(
                f"{name[:80]!r} is no reference or label. These are: {', '.join(self._targets) or 'none'}. "
                "To add one, give it a table under [sensors] with role = 'reference' or 'label'."
            )
        return self._targets[name]

    def _columns(self, target: Target) -> TargetColumns:
        """Estimates mean nothing to a reader from another space."""
        features = len(Columns.of(self._past.schema.features).span)
        return target.snapshot(None if target.space == self._space else features)

    def _match(self, target: Target, *, is_last: bool = False) -> list[Event]:
        def rows(new: dict[str, Array]) -> Array:
            return self._columns(target).readable(rows_of(new, self._past.schema, self._embedding))

        events = target.match(self._past, rows, is_last=is_last)
        if target.quality == Quality.NO_BETTER and target.name not in self._told_useless:
            self._told_useless.add(target.name)
            message = f"The read-out of {target.name}: {Quality.NO_BETTER.meaning} Add values, or a sensor that tells."
            events.append(Event(self._past.latest_ns or 0, EventKind.READOUT_NO_BETTER, target.name, message=message))
        return events

    def _due(self, *, is_last: bool) -> dict[str, Target]:
        waits = (self._past.tuples - self._fitted_at) / _tuples_between_fits(self._past.tuples, self._past.period_ns)
        is_stale = self._is_learning and (is_last or waits >= _REFRESH_WAITS) and waits > 0
        is_time = is_last or self._is_urgent or waits >= 1
        return {
            name: target
            for name, target in self._targets.items()
            if (target.reader or len(target.store.values) >= LEAST_VALUES)
            and (is_stale or (target.is_changed and is_time) or (target.reader and target.space != self._space))
        }


def _tuples_between_fits(tuples: int, period_ns: int) -> float:
    """A quarter of all so far, up to six hours' worth. A fit costs as much as thousands of rows do."""
    per_s = NS_PER_S / period_ns
    return min(max(32, tuples / 4), max(256, 60 * per_s, min(8192, 6 * 3600 * per_s)))
