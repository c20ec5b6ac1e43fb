"""The read-outs of a rig's references and labels: a few values in, an estimate for every row out.

1. A value is kept with its moment's features and raw inputs, so it outlives models, spaces and edits of the config.
2. Every value is predicted before it is learned from, and those errors calibrate the interval.
3. Rows use the reader that is there. Fits are jobs, and a sensor that is absent or faulty needs none.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from coincide.config import RigConfig
from coincide.errors import UserError
from coincide.fusion.analysis.readouts.fitting import MOST_FITTED, Labelled, fit_readers, rows_of, with_estimates
from coincide.fusion.analysis.readouts.past import Past
from coincide.fusion.analysis.readouts.protocol import Conditions, Embedded, Job, ReadOut
from coincide.fusion.analysis.readouts.reader import LEAST_VALUES, Reader
from coincide.fusion.analysis.readouts.schema import Schema, flattened
from coincide.fusion.analysis.readouts.target import Target, TargetState
from coincide.fusion.analysis.readouts.target_status import Entry, Quality, ReferencesStatus
from coincide.fusion.analysis.readouts.target_store import LEAST_ROOM
from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import NS_PER_S, Array, Block, Tuples

MOST_DORMANT = 16
"""Read-outs that have left the config, and whose values are kept in case they return."""
_REFRESH_WAITS = 4
"""Without new values, the views and the towers are caught up with so much more rarely."""


class ReferencesState(Struct, frozen=True):
    targets: dict[str, TargetState] = {}
    """By `ROLE.NAME`."""


class References(ReadOut):
    """`past` is fed by the core, before `observe`."""

    def __init__(self, config: RigConfig, state: ReferencesState, past: Past, *, again: bool = False) -> None:
        """With `again`, the sources only repeat the values that `state` holds."""
        self._past, self._sensors, self._again = past, frozenset(config.inputs), again
        roles = {name: sensor.role for name, sensor in sorted(config.sensors.items()) if sensor.role != "input"}
        self._keys = {name: f"{role}.{name}" for name, role in roles.items()}
        self._dormant = dict(
            [item for item in state.targets.items() if item[0] not in self._keys.values()][-MOST_DORMANT:]
        )
        limit_bytes = self._limit_bytes = config.memory.bytes_for("references")
        self._targets = {
            name: Target(
                name, state.targets.get(key, TargetState()), is_label=roles[name] == "label", limit_bytes=limit_bytes
            )
            for name, key in self._keys.items()
        }
        self._schema: Schema | None = None
        self._faulty: frozenset[str] = frozenset()
        self._is_learning, self._is_urgent = False, True  # a fit may have been cut short by the restart
        self._fitting: set[str] = set()
        self._fitted_at = past.tuples
        self._told_useless: set[str] = set()
        self._convert()

    @property
    def has_values(self) -> bool:
        return any(target.store.channels for target in self._targets.values())

    @property
    def latest_ns(self) -> int | None:
        """The stamp of the latest tuple, which comes before the first row."""
        return self._past.latest_ns

    def columns(self, run: Embedded) -> dict[str, Array]:
        count, rows = len(run.z), None
        columns: dict[str, Array] = {}
        if any(target.reader for target in self._targets.values()) and self._past.suits(run.tuples, run.features):
            rows = self._rows(run)
        for target in self._targets.values():
            own = None if rows is None else self._for(target, rows)
            columns |= target.columns(own, count, is_suspect=self._faulty >= self._sensors)
        return columns

    def observe(self, run: Embedded, conditions: Conditions) -> list[Event]:
        self._faulty = conditions.faulty
        self._is_learning = conditions.learning
        self._convert()
        stores = [target.store for target in self._targets.values()]
        share = self._limit_bytes // max(1, sum(len(store.values) >= LEAST_ROOM * 3 // 4 for store in stores))
        for store in stores:
            store.limit_bytes = share
        return [event for target in self._targets.values() for event in self._match(target)]

    def follow(self, embed: Callable[[Tuples], Embedded], space: str) -> None:
        self._embed, self._space = embed, space

    def take_jobs(self, *, is_last: bool) -> list[Job]:
        if not self._targets or self._schema is None:
            return []
        events = [event for target in self._targets.values() if is_last for event in self._match(target, is_last=True)]
        due = self._due(is_last=is_last)
        if not due and not events:
            return []
        requests, schema = {}, self._schema
        for name, target in due.items():
            store, target.is_changed = target.store, False
            chosen = store.spread(store.values.rows, MOST_FITTED) if len(store.values) else np.zeros(0, int)
            requests[name] = Labelled(store.values.rows, chosen, store.is_label)
        self._fitting, self._fitted_at, self._is_urgent = set(due), self._past.tuples, False
        compute = partial(
            fit_readers, requests, self._past.background.rows, self._past.history.rows, schema, self._embed
        )
        return [Job(compute, partial(self._serve, schema, self._space, events))]

    def take(self, blocks: dict[str, Block]) -> list[Event]:
        """Values from the sources."""
        if self._again:
            return []
        return [event for name, block in blocks.items() for event in self._targets[name].offer(block)]

    def enter(self, name: str, text: str, t_ns: int) -> None:
        """A value that the operator has typed. Raises UserError if it cannot be used."""
        target = self._target(name)
        self._match(target)
        refused = target.store.refused.total()
        target.offer(Block(np.array([t_ns]), np.array([[text] if target.store.is_label else text.split(",")])))
        self._match(target)
        if target.store.refused.total() > refused:
            raise UserError(str(target.status(self._past).last_problem))
        self._is_urgent = True

    def entries(self, name: str) -> list[Entry]:
        return self._target(name).entries()

    def remove(self, name: str, t_ns: int | None) -> int:
        """The value with that stamp, or every value. Returns how many went."""
        removed = self._target(name).remove(t_ns)
        if t_ns is not None and not removed:
            raise UserError(f"{name} has no value at t_ns = {t_ns}. List its values, and give the t_ns of one.")
        self._fitting.discard(name)
        self._is_urgent = True
        return removed

    def status(self) -> ReferencesStatus:
        return ReferencesStatus({name: target.status(self._past) for name, target in self._targets.items()})

    def state(self) -> ReferencesState:
        own = {self._keys[name]: t.state(is_fitting=name in self._fitting) for name, t in self._targets.items()}
        return ReferencesState(self._dormant | own)

    def _target(self, name: str) -> Target:
        if name not in self._targets:
            raise UserError(
                f"{name[:80]!r} is no reference or label. These are: {', '.join(self._targets) or 'none'}. "
                "To add one, give it a table under [sensors] with role = 'reference' or 'label'."
            )
        return self._targets[name]

    def _convert(self) -> None:
        if (schema := self._past.schema) is None or schema is self._schema:
            return
        self._schema = schema
        for target in self._targets.values():
            if not (target.store.schema and schema.equals(target.store.schema)):
                target.convert(schema)
                self._is_urgent = True

    def _match(self, target: Target, *, is_last: bool = False) -> list[Event]:
        if (schema := self._schema) is None:
            return []
        events = target.match(
            self._past, lambda new: self._for(target, rows_of(new, schema, self._embed)), is_last=is_last
        )
        if target.quality == Quality.NO_BETTER and target.name not in self._told_useless:
            self._told_useless.add(target.name)
            message = f"The read-out of {target.name}: {Quality.NO_BETTER.meaning} Add values, or a sensor that tells."
            events.append(Event(self._past.latest_ns or 0, EventKind.READOUT_NO_BETTER, target.name, message=message))
        return events

    def _rows(self, run: Embedded) -> Array:
        """A faulty sensor counts as absent."""
        assert self._schema
        features, estimates = flattened(run.features, np.arange(len(run.z))), run.estimates
        if self._faulty and not self._faulty >= self._sensors:
            faulty = np.array([sensor in self._faulty for sensor in self._schema.layout.sensors])
            features[:, faulty[self._schema.columns.sensor]] = np.nan
            estimates = np.where(faulty[:, None, None], np.nan, estimates)
        return with_estimates(features, estimates, self._schema)

    def _for(self, target: Target, rows: Array) -> Array:
        """Estimates mean nothing to a reader from another space."""
        if target.reader is None or self._schema is None or target.space == self._space:
            return rows
        known = len(self._schema.columns.span)
        return np.pad(rows[:, :known], ((0, 0), (0, target.reader.probes.shape[1] - known)), constant_values=np.nan)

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

    def _serve(self, schema: Schema, space: str, events: list[Event], readers: dict[str, Reader | None]) -> list[Event]:
        names, self._fitting = sorted(self._fitting if schema is self._schema else ()), set()
        return events + [event for name in names for event in self._targets[name].serve(readers[name], space)]


def _tuples_between_fits(tuples: int, period_ns: int) -> float:
    """A quarter of all so far, up to six hours' worth. A fit costs as much as thousands of rows do."""
    per_s = NS_PER_S / period_ns
    return min(max(32, tuples / 4), max(256, 60 * per_s, min(8192, 6 * 3600 * per_s)))
