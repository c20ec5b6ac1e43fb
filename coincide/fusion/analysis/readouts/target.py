"""One reference or label: its values, its reader, and how well that has predicted values before they came."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.calibration import (
    LEAST_SCORES,
    MOST_SCORES,
    Scores,
    confidence_curve,
    interval_factor,
)
from coincide.fusion.analysis.readouts.moments import Moments, Specs
from coincide.fusion.analysis.readouts.past import Past
from coincide.fusion.analysis.readouts.reader import Reader
from coincide.fusion.analysis.readouts.target_status import Entry, Quality, TargetStatus
from coincide.fusion.analysis.readouts.target_store import Refused, StoreState, TargetStore
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.stats.columns import Table
from coincide.fusion.values import NS_PER_S, Array, Block

_USEFUL_SHARE = 0.9
"""Of the baseline's error, at most."""
_HALF_WIDTH_PER_MEAN_ERROR = 2.06  # of a normal distribution's 90% interval
_SUSPECT_COST = 0.5
"""In spreads or in confidence, while the sensors disagree and none can be singled out."""
_MOST_SHOWN_CHARACTERS = 80


class TargetState(Struct, frozen=True):
    store: StoreState = StoreState()
    reader: Reader | None = None
    space: str = ""
    """Of the estimates that the reader was fitted to."""
    unseen: Scores | None = None
    is_changed: bool = False
    """Whether the values have changed since a fit was last begun."""


class TargetColumns(NamedTuple):
    """The Scorer's part."""

    name: str
    reader: Reader | None
    usable_columns: int | None
    """The reader may use only so many of a row's first columns. None for all."""
    classes: Array | None
    """Their names, and then an empty one. None for a quantity."""
    confidence_curve: tuple[Array, Array]
    interval_factor: Array

    def readable(self, rows: Array) -> Array:
        if self.reader is None or self.usable_columns is None:
            return rows
        unusable = self.reader.probes.shape[1] - self.usable_columns
        return np.pad(rows[:, : self.usable_columns], ((0, 0), (0, unusable)), constant_values=np.nan)

    def columns(self, rows: Array | None, count: int, *, is_suspect: bool) -> dict[str, Array]:
        guess = doubt = lost = np.full((count, 1), np.nan)
        if self.reader and rows is not None:
            rows = self.readable(rows)
            guess, doubt = self.reader(rows)
            lost = np.maximum(self.reader.lost(rows), is_suspect * _SUSPECT_COST * self.reader.spread)
        if self.classes is not None:
            confidence = np.interp(doubt, *self.confidence_curve) * (1 - lost)
            names = self.classes[np.nan_to_num(guess, nan=-1).astype(int)]
            columns = {"readout": names, "confidence": confidence.astype(np.float32)}
        else:
            half = np.hypot(self.interval_factor * doubt, _HALF_WIDTH_PER_MEAN_ERROR * lost)
            columns = {"readout": guess, "low": guess - half, "high": guess + half}
        return {f"{kind}.{self.name}": x[:, 0] if x.shape[1] == 1 else x for kind, x in columns.items()}


class Target:
    def __init__(self, name: str, role: str, state: TargetState, limit_bytes: int) -> None:
        self.name = name
        self.role = role
        self.store = TargetStore(state.store, is_label=role == "label", limit_bytes=limit_bytes)
        self.reader = state.reader
        self.space = state.space
        self.is_changed = state.is_changed
        self._last_problem: str | None = None
        self._calibrate(state.unseen or Scores.none())

    def snapshot(self, usable_columns: int | None) -> TargetColumns:
        classes = np.array([*self.store.classes, ""]) if self.store.is_label else None
        return TargetColumns(self.name, self.reader, usable_columns, classes, self._curve, self._factor)

    def offer(self, block: Block) -> list[Event]:
        return self._tell(self.store.offer(block))

    def match(self, past: Past, rows_of: Callable[[Moments], Array], *, is_last: bool = False) -> list[Event]:
        """Each new value is first predicted, by a reader that has never seen it."""
        new, refused = self.store.match(past, is_last=is_last)
        events = self._tell(refused)
        if not moments.count(new):
            return events
        new, self.is_changed = moments.take(new, np.flatnonzero(~self.store.add(new))[-MOST_SCORES:]), True
        if self.reader and moments.count(new):
            scores = self.reader.score(self.reader(rows_of(new)), new["t_ns"], new["value"])
            self._calibrate(self._unseen.joined(scores).part(slice(-MOST_SCORES, None)))
        return events

    def serve(self, reader: Reader | None, space: str) -> list[Event]:
        known = self.reader.wild_ns if self.reader else np.zeros(0, np.int64)
        self.reader = reader
        self.space = space
        self.is_changed = False
        wild_ns = reader.wild_ns if reader else np.zeros(0, np.int64)
        self._calibrate(self._unseen.part(~np.isin(self._unseen.t_ns, wild_ns)))
        if not len(new := np.setdiff1d(wild_ns, known)):
            return []
        message = (
            f"The value of {self.name} at t_ns = {new[-1]} is far from what the others imply, and is left out. "
            "If it is wrong, remove it."
        )
        return [Event(int(new[-1]), EventKind.VALUE_WILD, self.name, message=message)]

    def remove(self, t_ns: int | None) -> int:
        """Later predictions were made with the wrong value, so their scores go with it."""
        if removed := self.store.remove(t_ns):
            self.is_changed = True
            if t_ns is None or not len(self.store.values):
                self.reader = None
            self._calibrate(self._unseen.part(slice(0) if self.reader is None else self._unseen.t_ns < t_ns))
        return removed

    def remap(self, change: RigChange, specs: Specs) -> None:
        """The errors so far say nothing of a reader that has lost an input, so it is `untested` again."""
        self.store.values = Table(moments.remapped(self.store.values.rows, change, specs))
        if change.has_other_features or change.has_other_towers or change.has_other_inputs:
            self.reader = None
            self.is_changed = True
        if change.has_lost_inputs:
            self._calibrate(Scores.none())

    @property
    def quality(self) -> Quality:
        if self.reader is None:
            return Quality.NO_READER
        if len(self._unseen) < LEAST_SCORES:
            return Quality.UNTESTED
        is_useful = self._unseen.error.mean(0) < _USEFUL_SHARE * self._unseen.baseline_error.mean(0)
        return Quality.USEFUL if is_useful.any() else Quality.NO_BETTER

    def entries(self) -> list[Entry]:
        """In order of time."""
        entries, wild_ns = [], set(self.reader.wild_ns.tolist() if self.reader else [])
        for table in filter(len, (self.store.values, self.store.waiting)):
            for t_ns, value in zip(table.rows["t_ns"].tolist(), self.store.shown(table.rows["value"]), strict=True):
                use = "waiting" if table is self.store.waiting else "wild" if t_ns in wild_ns else "used"
                entries.append(Entry(t_ns, value.item() if len(value) == 1 else value.tolist(), use))
        return sorted(entries, key=lambda entry: entry.t_ns)

    def status(self, past: Past) -> TargetStatus:
        store, reader, unseen = self.store, self.reader, self._unseen
        return TargetStatus(
            role="label" if store.is_label else "reference",
            quality=self.quality,
            values=len(store.values),
            waiting=len(store.waiting),
            thinned=store.thinned,
            wild=len(reader.wild_ns) if reader else 0,
            refused=dict(store.refused),
            last_problem=self._last_problem,
            tested=len(unseen),
            error=_mean(unseen.error),
            baseline_error=_mean(unseen.baseline_error),
            validation_error=_mean(reader.held_out.error) if reader else None,
            views=[member.view.name for member in reader.ensemble.members] if reader else [],
            reach_s=past.history.reach * past.period_ns / NS_PER_S,
        )

    def state(self) -> TargetState:
        return TargetState(self.store.state(), self.reader, self.space, self._unseen, self.is_changed)

    def _calibrate(self, unseen: Scores) -> None:
        self._unseen, self._factor, self._curve = unseen, np.ones(1), (np.zeros(1), np.zeros(1))
        if self.reader and self.store.is_label:
            self._curve = confidence_curve(self.reader.held_out, unseen)
        elif self.reader:
            self._factor = interval_factor(self.reader.held_out, unseen)

    def _tell(self, refusals: Sequence[Refused]) -> list[Event]:
        """An event for the 1st, the 10th and the 100th of each reason, and so on."""
        events = []
        for refused in refusals:
            reason, total = refused.reason, self.store.refused[refused.reason]
            self._last_problem = (
                f"{self.name}: the value {refused.value[:_MOST_SHOWN_CHARACTERS]} at t_ns = {refused.t_ns} was not "
                f"used ({reason}, {total} so far). {reason.meaning}"
            )
            if 10 ** int(math.log10(total)) > total - refused.count:
                events.append(Event(refused.t_ns, EventKind.VALUE_REFUSED, self.name, str(reason), self._last_problem))
        return events


def _mean(errors: Array) -> float | None:
    return float(errors.mean()) if len(errors) else None
