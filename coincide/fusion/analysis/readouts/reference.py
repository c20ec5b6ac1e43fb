"""One reference: its soft sensor, and the watch on its values.

A value far outside its interval is a *surprise*. It counts for little, and if it is grossly off it is left out as wild.
Three surprises in a row on one side are a *shift*: the lab or the plant has moved. All earlier values are then moved by
as much, so what they taught about the inputs still holds.

Before either is said, the settings are tuned again with those values. If the inputs then predict them, it was the model
that was wrong. For the same reason the shifts are taken back if, with more values, the fit is better without them.
"""

from collections.abc import Sequence, Set

import numpy as np
from msgspec.structs import replace

from coincide.config import SensorConfig
from coincide.fusion.analysis.kinds import Circle, circle_around
from coincide.fusion.analysis.readouts import calibration, outliers, warps
from coincide.fusion.analysis.readouts.drivers import drivers_of_quantity
from coincide.fusion.analysis.readouts.examples import Examples
from coincide.fusion.analysis.readouts.gaussian_process import recent_and_spread
from coincide.fusion.analysis.readouts.quantity_columns import QuantityColumns
from coincide.fusion.analysis.readouts.soft_sensor import (
    LAG_EXPERTS,
    Prediction,
    SoftSensor,
    TrackRecord,
    held_out_log_weights,
)
from coincide.fusion.analysis.readouts.soft_sensor_fit import Fit, fit_soft_sensor
from coincide.fusion.analysis.readouts.status import MIN_VALUES, Driver
from coincide.fusion.analysis.readouts.target import MAX_FITTED_VALUES, SHIFT_VALUES, Target
from coincide.fusion.analysis.readouts.training_data import TrainingData
from coincide.fusion.analysis.readouts.tuning import MAX_TUNING_VALUES
from coincide.fusion.analysis.readouts.warps import residuals
from coincide.fusion.events import Event, EventKind
from coincide.fusion.stored.readouts import Shift, Surprise, TargetState
from coincide.fusion.stored.soft_sensors import Tests
from coincide.fusion.stored.views import Ensemble
from coincide.fusion.values import Array, Stamps

SURPRISING_WIDTHS = 2.5
"""In half-widths of the interval. With tails as heavy as Student's t with 5 degrees, one value in 250 lies further."""
WILD_SCORE = 8.0
"""In standard deviations of the prediction, by every lag expert."""
MAX_SHIFTS = 256
MAX_HIDDEN_VALUES = 8
MAX_UNEXPLAINED_SHARE = 0.4
"""Of a surprise. If a new fit that has not been shown the value misses it by less, the inputs explain it."""
MAX_ERROR_SHARE_WITHOUT_SHIFT = 0.9
"""The shifts are taken back if that cuts the held-out error to this share."""
MIN_VALUES_TO_BE_SURPRISED = 8


class Reference(Target):
    role = "reference"

    def __init__(
        self, name: str, settings: SensorConfig, saved: TargetState, data: TrainingData, max_size: int
    ) -> None:
        super().__init__(name, settings, saved, data, max_size)
        self._sensor = SoftSensor(saved.sensor) if saved.sensor else None
        self._surprises = list(saved.surprises)
        self._shifts = list(saved.shifts)

    def state(self) -> TargetState:
        sensor = self._sensor.state if self._sensor else None
        return replace(super().state(), sensor=sensor, surprises=list(self._surprises), shifts=list(self._shifts))

    @property
    def _surprises_ns(self) -> list[int]:
        return [each.t_ns for each in self._surprises]

    def _has_model(self) -> bool:
        return self._sensor is not None

    def _drop_model(self) -> None:
        self._sensor = None

    def _may_refit(self) -> bool:
        """A fit would explain the first surprises away as noise, and the shift would go unsaid."""
        return not self._surprises

    def _is_angle(self) -> bool:
        return bool(self._sensor and self._sensor.circle)

    def _fit_model(self, places: Array) -> list[Event]:
        examples = self._examples(self.values.subsample(places, MAX_FITTED_VALUES))
        if examples.sides.all():
            # Bounds alone give no scale, so the estimate would be the limit itself, with no doubt at all.
            return []
        t_ns = examples.inputs.t_ns
        is_wild = np.isin(t_ns, self._wild_ns) | outliers.beyond_fence(examples)
        if np.count_nonzero(~is_wild) < MIN_VALUES:
            is_wild[:] = False
        fit = self._fit_to(examples.part(~is_wild))
        if fit and self._shifts and self._is_better_unshifted(examples.part(~is_wild), fit):
            self._shifts = []
            return self._fit_model(places)
        if fit and outliers.can_judge(examples.values):
            fitted = np.flatnonzero(~is_wild)[fit.kept]
            dominating = fitted[outliers.dominating(fit.misses)]
            if len(dominating):
                is_wild[dominating] = True
                fit = self._fit_to(examples.part(~is_wild))
        if fit is None:
            return []

        # A value that an earlier model could not explain is tried again with this one.
        sensor = fit.sensor
        events = []
        for place in np.flatnonzero(is_wild).tolist():
            example = examples.part(slice(place, place + 1))
            if _is_wild(sensor, example, sensor.predict(example.inputs, self._track_record())):
                events += self._leave_out(example)
            else:
                sensor = sensor.added(example.inputs, example.values, example.sides.item(), self._max_size)
                self._unmark_wild([t_ns[place]])
        self._sensor = sensor
        return events

    def _fit_to(self, examples: Examples) -> Fit | None:
        unlabelled = self._data.unlabelled(examples.inputs, self._data.unusable(self.settings.inputs))
        return fit_soft_sensor(examples, unlabelled, self._max_size, self._declared_circle(examples.values))

    def _unshifted(self, examples: Examples) -> Examples:
        return examples._replace(values=examples.values - _moves(self._shifts, examples.inputs.t_ns))

    def _is_better_unshifted(self, examples: Examples, shifted: Fit) -> bool:
        if np.count_nonzero(examples.inputs.t_ns > self._shifts[-1].until_ns) < SHIFT_VALUES:
            return False
        fit = self._fit_to(self._unshifted(examples))
        to_beat = MAX_ERROR_SHARE_WITHOUT_SHIFT * shifted.sensor.state.validation_error
        return fit is not None and fit.sensor.state.validation_error < to_beat

    def _explain_surprises(self, place: int) -> bool:
        """Whether the inputs predict them after all. If that takes undoing the earlier shifts, it is done."""
        rows = self.values.entered.rows
        is_wild = np.isin(rows["t_ns"], self._wild_ns) & ~np.isin(rows["t_ns"], self._surprises_ns)
        is_usable = self._data.holds(rows["number"]) & ~is_wild
        places = np.flatnonzero(is_usable[: place + 1])
        examples = self._examples(places[recent_and_spread(len(places), MAX_TUNING_VALUES)])
        examples = examples.part(examples.numbers.argsort())
        if self._shifts and self._predicts_surprises(self._unshifted(examples)):
            self._shifts = []
            return True
        return self._predicts_surprises(examples)

    def _predicts_surprises(self, examples: Examples) -> bool:
        fit = None if outliers.beyond_fence(examples).any() else self._fit_to(examples)
        if fit is None:
            return False
        left = fit.residuals[np.isin(examples.inputs.t_ns[fit.kept], self._surprises_ns)]
        before = np.abs([each.residual for each in self._surprises]).mean()
        return bool(left.size and np.abs(left).mean() < MAX_UNEXPLAINED_SHARE * before)

    def _declared_circle(self, values: Array) -> Circle | None:
        if self.settings.kind != "angle" or values.shape[1] != 1:
            return None
        if self.settings.range is None:
            return circle_around(values)
        low, high = self.settings.range
        return Circle(low, high - low)

    def _update_model(self, place: int, example: Examples) -> tuple[bool, list[Event]]:
        sensor = self._sensor
        assert sensor
        rows = self.values.entered.rows
        is_late = rows["known_ns"][:place] > rows["t_ns"][place]
        earlier, hidden = self._without_latest(is_late)
        known = self._values_at(earlier)
        prediction = sensor.predict(example.inputs, self._track_record(), hidden)
        if self._may_wrap(known, example):
            return True, []

        # If its run is an interpolation, the values on it give this one away, so it is tested without them.
        independent, more_hidden = self._without_latest(is_late | self.values.on_run_of(place))
        tested = prediction
        if more_hidden > hidden:
            blind = sensor.predict(example.inputs, self._track_record(), more_hidden)
            # The doubt stays the published one, so that the interval is scaled up to cover these errors.
            tested = blind._replace(estimate=prediction.estimate._replace(guess=blind.estimate.guess))
        self._test(sensor, example, tested, independent)

        is_judged = len(known) >= MIN_VALUES_TO_BE_SURPRISED and outliers.can_judge(known)
        surprise = self._surprise(sensor, example, prediction)
        if is_judged and surprise:
            same_side = [each for each in self._surprises if np.vdot(each.residual, surprise.residual) > 0]
            self._surprises = [*same_side, surprise]
        else:
            self._surprises = []
        is_shift = len(self._surprises) >= SHIFT_VALUES
        is_wild = bool(self._surprises) and _is_wild(sensor, example, prediction)
        if (is_shift or is_wild) and self._explain_surprises(place):
            self._take_surprises()
            return True, []
        if is_shift:
            return True, [self._shift()]
        if is_wild:
            return False, self._leave_out(example)
        self._sensor = sensor.added(example.inputs, example.values, example.sides.item(), self._max_size)
        # While the values are too few to judge a surprise, it is the model that must be wrong.
        return surprise is not None and not is_judged, []

    def _without_latest(self, is_hidden: Array) -> tuple[Array, int]:
        """Of the values before a new one, the places of those that it may be predicted from, and how many are hidden.

        Values that are entered in bulk would hide nearly all the others, so only the latest few can be hidden.
        """
        count = len(is_hidden)
        hidden = min(int(np.count_nonzero(is_hidden)), count // 4, MAX_HIDDEN_VALUES)
        stamps = self.values.entered.rows["t_ns"][: count - hidden]
        return np.flatnonzero(~np.isin(stamps, self._wild_ns)), hidden

    def _surprise(self, sensor: SoftSensor, example: Examples, prediction: Prediction) -> Surprise | None:
        """The surprises before it have drawn the estimate after them and widened its interval, so they are left out."""
        if self._surprises:
            stamps = self._surprises_ns
            added = len(set(stamps) - set(self._wild_ns))
            prediction = sensor.predict(example.inputs, self._track_record([*stamps, *example.inputs.t_ns]), added)
        guess, below, above = prediction.estimate
        residual = residuals(example.values, example.sides, guess, sensor.circle)
        half_widths = prediction.factor * np.where(residual > 0, above, below)
        is_surprise = (np.abs(residual) > SURPRISING_WIDTHS * half_widths).any()
        return Surprise(example.inputs.t_ns.item(), residual[0]) if is_surprise else None

    def _may_wrap(self, known: Array, example: Examples) -> bool:
        """Whether this is the first value to suggest that the quantity is an angle."""
        if self._is_angle() or warps.possible_circle(known):
            return False
        return warps.possible_circle(np.vstack([known, example.values])) is not None

    def _test(self, sensor: SoftSensor, example: Examples, prediction: Prediction, earlier: Array) -> None:
        """Notes how far the prediction, and simple guesses from the `earlier` values, lay from a new value."""
        residual = residuals(example.values, example.sides, prediction.estimate.guess, sensor.circle)
        if not len(earlier) or (example.sides.any() and not residual.any()):
            return

        def error_of(guess: Array) -> Array:
            return np.abs(residuals(example.values, example.sides, guess, sensor.circle))

        known = self._values_at(earlier)
        ages_ns = example.inputs.t_ns - self.values.entered.rows["t_ns"][earlier]
        # The last value is the youngest before this one or, if there is none, the first after it.
        last = np.where(ages_ns >= 0, ages_ns, np.iinfo(np.int64).max // 2 - ages_ns).argmin()
        expert_errors = np.full((1, LAG_EXPERTS + 1), np.nan)
        relative_errors = error_of(prediction.guesses) / sensor.state.deviation
        expert_errors[0, : len(relative_errors)] = relative_errors.mean((1, 2))
        # The published estimate stops at the end of the range, and no width of interval would reach a value beyond it.
        is_beyond = self._is_impossible(example.values)
        published = prediction.estimate.guess.clip(*self._possible())
        doubt = np.where(residual > 0, prediction.estimate.above, prediction.estimate.below)
        test = Tests(
            t_ns=example.inputs.t_ns,
            error=np.where(is_beyond, error_of(published), np.abs(residual)),
            mean_error=error_of(np.array([sensor.circle.mean(known)]) if sensor.circle else known.mean(0)),
            hold_error=error_of(known[last]),
            doubt=np.where(is_beyond, np.nan, doubt),
            expert_errors=expert_errors,
        )
        self._tests = calibration.joined(self._tests, test)

    def _leave_out(self, example: Examples) -> list[Event]:
        t_ns = example.inputs.t_ns.item()
        if t_ns in self._wild_ns:
            return []
        self._wild_ns.append(t_ns)
        message = (
            f"The value of {self.name} at t_ns = {t_ns} is far from what the others imply, and is left out. "
            "If it is wrong, remove it."
        )
        return [Event(t_ns, EventKind.VALUE_WILD, self.name, message=message)]

    def _take_surprises(self) -> list[int]:
        """They have been accounted for, so none is wild or widens the interval. Returns their stamps."""
        stamps = self._surprises_ns
        self._surprises = []
        self._unmark_wild(stamps)
        self._tests = self._tests and calibration.without_calibrating(self._tests, stamps)
        return stamps

    def _shift(self) -> Event:
        size = np.median([each.residual for each in self._surprises], axis=0)
        stamps = self._take_surprises()
        self._shifts = [*self._shifts[1 - MAX_SHIFTS :], Shift(min(stamps), max(stamps), size)]
        largest = float(size[np.abs(size).argmax()])
        amount = f"{abs(largest):.3g} {self.settings.unit or ''}".strip()
        message = (
            f"Since t_ns = {min(stamps)}, the values of {self.name} lie {amount} {'above' if largest > 0 else 'below'} "
            "what the sensors imply. The read-out now follows them. Check the lab's method and the sensors."
        )
        return Event(max(stamps), EventKind.READOUT_SHIFTED, self.name, largest, message)

    def _forget(self, t_ns: int | None) -> list[Event]:
        self._shifts = [
            shift for shift in self._shifts if t_ns is not None and not shift.t_ns <= t_ns <= shift.until_ns
        ]
        return super()._forget(t_ns)

    def _clear_suspicion(self, stamps: Stamps) -> None:
        self._shifts = [shift for shift in self._shifts if shift.until_ns not in stamps]
        super()._clear_suspicion(stamps)

    def _rebuild(self) -> list[Event]:
        self._surprises = []
        return super()._rebuild()

    def _values_at(self, places: Array) -> Array:
        """As they would be measured now."""
        return super()._values_at(places) + _moves(self._shifts, self.values.entered.rows["t_ns"][places])

    def _track_record(self, left_out: Sequence[int] = ()) -> TrackRecord:
        tests = self._counted_tests(left_out)
        if tests is None:
            factor = np.full(self.values.channels or 1, calibration.UNTESTED_FACTOR)
            return TrackRecord(np.zeros(LAG_EXPERTS + 1), factor)
        log_weights = calibration.expert_log_weights(tests.expert_errors)
        return TrackRecord(log_weights, calibration.conformal_factor(tests.error / tests.doubt))

    def _make_columns(self) -> QuantityColumns:
        limits = self.settings.lower_limit, self.settings.upper_limit
        return QuantityColumns(self.name, self._sensor, self._track_record(), *limits, self._possible())

    def _possible(self) -> tuple[float, float]:
        """An angle's range gives only its turn."""
        return self.settings.range if self.settings.range and not self._is_angle() else (-np.inf, np.inf)

    def _is_impossible(self, values: Array) -> Array:
        low, high = self._possible()
        return (values < low) | (values > high)

    def _values_problem(self) -> str | None:
        if not len(self.values.entered):
            return None
        rows = self.values.entered.rows
        if rows["side"].all():
            return f"{self.name} has had only bounds, such as <0.5. An estimate needs at least one plain value."
        is_wild = np.isin(rows["t_ns"], self._wild_ns)
        outside = np.count_nonzero(self._is_impossible(rows["value"]).any(1) & ~is_wild)
        if not outside:
            return None
        return (
            f"sensors.{self.name}.range: {outside:,} of its values lie outside it, where the estimate cannot follow. "
            "If they are right, widen it."
        )

    def _drivers(self, absent: Set[str] = frozenset()) -> list[Driver]:
        if self._sensor is None:
            return []
        held_out = held_out_log_weights(self._sensor.state.held_out_errors)
        log_weights = (self._track_record().log_weights[: len(held_out)] + held_out) / 2
        return drivers_of_quantity(self._sensor, log_weights, self._data.schema, self._data.past.period_ns, absent)

    def _ensemble(self) -> Ensemble | None:
        return self._sensor.view_expert.state.ensemble if self._sensor and self._sensor.view_expert else None

    def _validation_error(self) -> float | None:
        return self._sensor.state.validation_error if self._sensor else None


def _moves(shifts: list[Shift], t_ns: Stamps) -> Array:
    """What the shifts add to the values with those stamps."""
    return sum((shift.size * (t_ns < shift.t_ns)[:, None] for shift in shifts), np.zeros((len(t_ns), 1)))


def _is_wild(sensor: SoftSensor, example: Examples, prediction: Prediction) -> bool:
    """Whether the value is grossly off for every expert, each on its own scale."""
    misses = sensor.misses(example.values, example.sides, prediction.beliefs)[:, 0]
    deviations = np.sqrt([belief.variance[0] for belief in prediction.beliefs])
    understatement = max(1.0, float(prediction.factor.max()) / warps.NORMAL_HALF_WIDTH)
    # The view expert is often far too unsure, and would excuse any value.
    score = (misses / deviations)[:LAG_EXPERTS].min() / understatement
    return bool(score > WILD_SCORE and misses.min() > outliers.MIN_WILD_DEVIATIONS)
