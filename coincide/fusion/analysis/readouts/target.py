"""What a reference and a label have in common: each value is tested and then learned from.

A value takes effect at once, under the settings of the last fit. The settings are fitted again whenever the values have
grown by a quarter, so the work for n values grows no faster than n.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Set
from fnmatch import fnmatchcase
from typing import ClassVar, Literal, Protocol

import numpy as np
from msgspec.structs import replace

from coincide.config import SensorConfig
from coincide.config.text import suggestion
from coincide.fusion.analysis.readouts import calibration, moments
from coincide.fusion.analysis.readouts.calibration import MIN_TESTS
from coincide.fusion.analysis.readouts.entered_values import EnteredValues
from coincide.fusion.analysis.readouts.examples import Examples, Inputs
from coincide.fusion.analysis.readouts.status import MIN_VALUES, Driver, Entry, Quality, TargetStatus
from coincide.fusion.analysis.readouts.training_data import TrainingData
from coincide.fusion.analysis.readouts.views import name_of
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.stored.readouts import Progress, TargetState, ValueChange
from coincide.fusion.stored.soft_sensors import Tests
from coincide.fusion.stored.views import Ensemble
from coincide.fusion.values import NS_PER_S, Array, Stamps

MAX_FITTED_VALUES = 1536
REFIT_GROWTH = 0.25
VALUES_BETWEEN_FITS = (2, 512)
"""The least and the most."""
MAX_TUPLES_BETWEEN_FITS = 1 << 18
"""Without new values, the views and the towers are caught up with when the tuples have doubled, or after so many."""
RETESTED_VALUES = 24
"""A model that is made anew is fitted without the latest so many values, and then tested on them in turn."""
MAX_SHARE_OF_MEAN_ERROR = 0.9
MAX_SHARE_OF_HOLD_ERROR = 0.95
"""A read-out is useful if its error is under these shares of those of guessing the mean and holding the last value."""
MIN_MAIN_SHARE = 0.1
"""A model leans on the drivers that have at least this share."""
SHIFT_VALUES = 3
"""So many values show that the lab or a sensor has moved, and correct the estimate."""
_NO_SPACE = "none that is served"
"""It differs from every space, and so makes a fit due."""
_USES = {-1: "below", 0: "used", 1: "above"}


class TargetColumns(Protocol):
    """The Scorer's part."""

    @property
    def channels(self) -> Array | None:
        """The places of the channels whose lags it reads. None if it has no model, and so reads nothing."""

    def columns(self, inputs: Inputs | None, count: int, suspicion: float) -> dict[str, Array]:
        """`suspicion` is the share of the estimate that rests on sensors which may be wrong."""


class Target(ABC):
    role: ClassVar[Literal["reference", "label"]]

    def __init__(
        self, name: str, settings: SensorConfig, saved: TargetState, data: TrainingData, max_size: int
    ) -> None:
        """Each of its Gaussian processes holds at most `max_size` values."""
        self.name = name
        self.settings = settings
        self.values = EnteredValues(name, saved.values, is_label=self.role == "label")
        self._data = data
        self._max_size = max_size
        self._progress = saved.progress
        self._tests = saved.tests
        self._wild_ns = list(saved.wild_ns)
        self._lost_drivers = list(saved.lost_drivers)
        self._is_told_no_better = saved.is_told_no_better
        self._columns: TargetColumns | None = None

    def learn(self, until_ns: int, before_each: Callable[[ValueChange], None]) -> list[Event]:
        """Takes the waiting values that are known by then, and gives up those that turn out to be interpolated."""
        due, events = self.values.take_due(self._data.past, until_ns)
        for place in range(moments.count(due)):
            new = moments.take(due, slice(place, place + 1))
            events += self._withdraw_before(new["known_ns"].item(), new["t_ns"].item(), before_each)
            if self.values.is_known(new):
                continue
            before_each(ValueChange(self.name, new["t_ns"].item(), self.values.words(new)))
            self._data.add(new["number"].item())
            if self.values.add(new):
                events += self._forget(new["t_ns"].item())
            else:
                events += self._take(len(self.values.entered) - 1)
        events += self._withdraw_before(until_ns, np.iinfo(np.int64).max, before_each)
        return events + self._tell_if_no_better()

    def catch_up(self, *, is_learning: bool = False, is_forced: bool = False) -> list[Event]:
        """Fits again if the rig, the config or the towers' space has changed, or if much more has been seen."""
        progress = self._progress
        if not len(self.values.entered):
            return []
        if progress.settings != self._fit_settings:
            self._tests = None
            return self._rebuild() + self._tell_if_no_better()
        new_tuples = self._data.past.tuples - progress.tuples
        is_stale = is_learning and new_tuples >= min(progress.tuples, MAX_TUPLES_BETWEEN_FITS)
        if is_forced or is_stale or progress.space != self._data.space:
            return self._fit(len(self.values.entered))
        return []

    def remove(self, t_ns: int | None) -> tuple[int, list[Event]]:
        """The value with that stamp, or every value. Returns how many went."""
        removed = self.values.remove(None if t_ns is None else np.array([t_ns]))
        return removed, self._forget(t_ns) if removed else []

    def withdraw(self, stamps: Stamps) -> list[Event]:
        """Many values at once. They have shaped every test, shift and verdict so far, so none of those stands."""
        if not self.values.remove(stamps):
            return []
        self._is_told_no_better = False
        return self._forget(None)

    def reconsider(self, numbers: Array, sensors: Set[str]) -> list[Event]:
        """Those sensors were faulty at those tuples. If the model leans on one, it unlearns what it saw there."""
        if not len(self.values.entered):
            return []
        rows = self.values.entered.rows
        stamps = rows["t_ns"][np.isin(rows["number"], numbers)]
        if not len(stamps) or sensors.isdisjoint(self._main_drivers()):
            return []
        self._clear_suspicion(stamps)
        return self._rebuild()

    def note_losses(self, change: RigChange) -> None:
        """To be called while the model still fits the old schema."""
        gone = [sensor for sensor in self._main_drivers() if not change.by_sensor({sensor: None})]
        returned = {sensor.name for key, sensor in change.new.active.items() if key not in change.old.active}
        self._lost_drivers = sorted({*self._lost_drivers, *gone} - returned)

    def remap(self, change: RigChange) -> None:
        """The errors so far say nothing of a model with other inputs, so that one is made and tested anew."""
        if change.has_other_inputs:
            self._progress = replace(self._progress, settings=None)
        elif change.has_other_features or change.has_other_towers:
            self._progress = replace(self._progress, space=_NO_SPACE)
        else:
            return
        self._drop_model()
        self._columns = None

    def snapshot(self) -> TargetColumns:
        if self._columns is None:
            self._columns = self._make_columns()
        return self._columns

    def suspicion(self) -> float:
        """The share of the drivers that may still be off, and that too few values have been compared with since."""
        doubted = self._data.past.doubted
        if not (doubted and self._has_model()):
            return 0.0
        t_ns = self.values.entered.rows["t_ns"]
        unchecked = {name for name in doubted if np.count_nonzero(t_ns > doubted[name]) < SHIFT_VALUES}
        return sum(driver.share for driver in self._drivers() if driver.sensor in unchecked) if unchecked else 0.0

    def needed_moments(self, most: int) -> Array:
        """The numbers of the tuples whose moments it would keep, if it could have only so many."""
        if not len(self.values.entered):
            return np.zeros(0, int)
        numbers = self.values.entered.rows["number"]
        return numbers[self.values.subsample(np.flatnonzero(self._data.holds(numbers)), most)]

    def entries(self) -> list[Entry]:
        """In order of time."""
        entries = []
        for table in filter(len, (self.values.entered, self.values.waiting)):
            rows = table.rows
            uses = np.array([_USES[side] for side in rows["side"].tolist()], object)
            if table is self.values.waiting:
                uses[:] = "waiting"
            else:
                uses[~self._data.holds(rows["number"])] = "stored"
                uses[np.isin(rows["t_ns"], self._wild_ns)] = "wild"
            listed = zip(rows["t_ns"].tolist(), self.values.shown(rows["value"]).tolist(), uses, strict=True)
            entries += [Entry(t_ns, value[0] if len(value) == 1 else value, use) for t_ns, value, use in listed]
        return sorted(entries, key=lambda entry: entry.t_ns)

    def status(self) -> TargetStatus:
        values = self.values
        past = self._data.past
        tests = self._counted_tests()
        ensemble = self._ensemble()
        problems = [self._inputs_problem(), self._values_problem(), values.last_problem]
        return TargetStatus(
            role=self.role,
            quality=self._quality(),
            unit=self.settings.unit,
            is_angle=self._is_angle(),
            values=len(values.entered),
            waiting=len(values.waiting),
            thinned=values.thinned + values.sieve.thinned,
            repeated=values.sieve.repeated,
            interpolated=values.interpolated,
            wild=len(self._wild_ns),
            refused=dict(values.refused),
            last_problem=" ".join(filter(None, problems)) or None,
            tested=len(tests.t_ns) if tests else 0,
            error=float(tests.error.mean()) if tests else None,
            baseline_error=float(tests.mean_error.mean()) if tests else None,
            hold_error=float(tests.hold_error.mean()) if tests else None,
            validation_error=self._validation_error(),
            drivers=self._drivers(past.withheld.whole_sensors(past.schema)),
            lost_drivers=list(self._lost_drivers),
            views=[name_of(member.view) for member in ensemble.members] if ensemble else [],
            reach_s=past.levels.reach_ns(past.period_ns) / NS_PER_S,
        )

    def state(self) -> TargetState:
        return TargetState(
            values=self.values.state(),
            progress=self._progress,
            tests=self._tests,
            wild_ns=list(self._wild_ns),
            lost_drivers=list(self._lost_drivers),
            is_told_no_better=self._is_told_no_better,
        )

    @abstractmethod
    def _has_model(self) -> bool: ...

    @abstractmethod
    def _drop_model(self) -> None: ...

    @abstractmethod
    def _fit_model(self, places: Array) -> list[Event]:
        """To those entered values, all of whose moments are kept."""

    @abstractmethod
    def _update_model(self, place: int, example: Examples) -> tuple[bool, list[Event]]:
        """Tests the model on one value, and adds it. Returns whether it must be fitted again at once."""

    @abstractmethod
    def _make_columns(self) -> TargetColumns: ...

    @abstractmethod
    def _drivers(self, absent: Set[str] = frozenset()) -> list[Driver]:
        """Those of the model, without the sensors that it has to do without for now."""

    @abstractmethod
    def _ensemble(self) -> Ensemble | None: ...

    @abstractmethod
    def _validation_error(self) -> float | None: ...

    def _is_angle(self) -> bool:
        return False

    def _may_refit(self) -> bool:
        return True

    def _values_problem(self) -> str | None:
        return None

    def _inputs_problem(self) -> str | None:
        names = self._data.schema.active
        unmatched = [each for each in self.settings.inputs if not any(fnmatchcase(name, each) for name in names)]
        if not unmatched:
            return None
        return f"sensors.{self.name}.inputs: no sensor matches {unmatched[0]!r}. {suggestion(unmatched[0], names)}"

    def _main_drivers(self) -> list[str]:
        return [driver.sensor for driver in self._drivers() if driver.share >= MIN_MAIN_SHARE]

    def _clear_suspicion(self, stamps: Stamps) -> None:
        """If those values looked wrong, that was a sensor's fault."""
        self._unmark_wild(stamps.tolist())

    def _unmark_wild(self, stamps: Sequence[int]) -> None:
        self._wild_ns = [stamp for stamp in self._wild_ns if stamp not in stamps]

    @property
    def _fit_settings(self) -> str:
        return " ".join([str(self.settings.kind), str(self.settings.range), *self.settings.inputs])

    def _withdraw_before(self, known_ns: int, t_ns: int, before_each: Callable[[ValueChange], None]) -> list[Event]:
        stamps = self.values.withdrawn_before(known_ns, t_ns)
        for stamp in stamps.tolist():
            before_each(ValueChange(self.name, stamp, None, is_withdrawn=True))
        return self.withdraw(stamps) if len(stamps) else []

    def _take(self, place: int) -> list[Event]:
        """One entered value. The model knows those before it."""
        self._columns = None
        progress = replace(self._progress, new_values=self._progress.new_values + 1)
        self._progress = progress
        if not self._has_model():
            return self._fit(place + 1)
        must_fit, events = self._update_model(place, self._examples(np.array([place])))
        is_due = progress.new_values >= np.clip(int(REFIT_GROWTH * progress.values), *VALUES_BETWEEN_FITS)
        if must_fit or (is_due and self._may_refit()):
            return events + self._fit(place + 1)
        return events

    def _fit(self, count: int) -> list[Event]:
        """To the first so many of the entered values."""
        data = self._data
        self._columns = None
        self._progress = Progress(values=count, tuples=data.past.tuples, space=data.space, settings=self._fit_settings)
        self._drop_model()
        entered_ns = self.values.entered.rows.get("t_ns", ())
        self._wild_ns = [stamp for stamp in self._wild_ns if stamp in entered_ns]
        if not count:
            return []
        places = np.flatnonzero(data.holds(self.values.entered.rows["number"][:count]))
        return self._fit_model(places) if len(places) >= MIN_VALUES else []

    def _rebuild(self) -> list[Event]:
        """Fits a model without the latest values, and then tests it on those in turn."""
        count = len(self.values.entered)
        first = max(count - RETESTED_VALUES, min(count, 2 * MIN_VALUES))
        rows = self.values.entered.rows
        if self._tests and count:
            self._tests = calibration.selected(self._tests, ~np.isin(self._tests.t_ns, rows["t_ns"][first:]))
        events = self._fit(first)
        for place in range(first, count):
            if self._data.holds(rows["number"][place]):
                events += self._take(place)
        return events

    def _forget(self, t_ns: int | None) -> list[Event]:
        """The value with that stamp, or every value, was wrong. So were the predictions that came after it."""
        self._unmark_wild(self._wild_ns if t_ns is None else [t_ns])
        if self._tests and t_ns is not None and len(self.values.entered):
            self._tests = calibration.selected(self._tests, self._tests.t_ns < t_ns)
        else:
            self._tests = None
        return self._rebuild()

    def _examples(self, places: Array) -> Examples:
        rows = moments.take(self.values.entered.rows, places)
        inputs = self._data.inputs(rows["t_ns"], rows["number"], self._data.unusable(self.settings.inputs))
        return Examples(inputs, rows["number"], self._values_at(places), rows["side"])

    def _values_at(self, places: Array) -> Array:
        return self.values.entered.rows["value"][places]

    def _counted_tests(self, left_out: Sequence[int] = ()) -> Tests | None:
        if self._tests is None:
            return None
        tests = calibration.selected(self._tests, ~np.isin(self._tests.t_ns, [*self._wild_ns, *left_out]))
        return tests if len(tests.t_ns) else None

    def _quality(self) -> Quality:
        tests = self._counted_tests()
        if not self._has_model():
            return Quality.NO_READER
        if tests is None or len(tests.t_ns) < MIN_TESTS:
            return Quality.UNTESTED
        to_beat = np.minimum(
            MAX_SHARE_OF_MEAN_ERROR * tests.mean_error.mean(0), MAX_SHARE_OF_HOLD_ERROR * tests.hold_error.mean(0)
        )
        return Quality.USEFUL if (tests.error.mean(0) < to_beat).any() else Quality.NO_BETTER

    def _tell_if_no_better(self) -> list[Event]:
        if self._is_told_no_better or self._quality() != Quality.NO_BETTER:
            return []
        self._is_told_no_better = True
        message = f"The read-out of {self.name}: {Quality.NO_BETTER.meaning} Add values, or a sensor that tells."
        return [Event(self._data.past.latest_ns or 0, EventKind.READOUT_NO_BETTER, self.name, message=message)]
