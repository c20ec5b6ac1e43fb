"""One label: its classifier, which is fitted again at once when a class is new."""

from collections.abc import Set
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.config import SensorConfig
from coincide.fusion.analysis.readouts import calibration
from coincide.fusion.analysis.readouts.classifier import Classifier
from coincide.fusion.analysis.readouts.drivers import drivers_of_label
from coincide.fusion.analysis.readouts.examples import Examples, Inputs
from coincide.fusion.analysis.readouts.status import Driver
from coincide.fusion.analysis.readouts.target import MAX_FITTED_VALUES, Target
from coincide.fusion.analysis.readouts.training_data import TrainingData
from coincide.fusion.events import Event
from coincide.fusion.stored.readouts import TargetState
from coincide.fusion.stored.soft_sensors import Tests
from coincide.fusion.stored.views import Ensemble
from coincide.fusion.values import Array

SUSPECT_COST = 0.5
"""The share of its confidence that a label loses while no sensor can be trusted."""
RARE_EXAMPLES = 4
"""A miss of a class that has no more examples than this calls for a fit, which may find the view that shows it."""


class LabelColumns(NamedTuple):
    name: str
    classifier: Classifier | None
    names: Array
    """Of the classes, and then an empty one."""
    confidence_curve: tuple[Array, Array]

    @property
    def channels(self) -> Array | None:
        return np.zeros(0, int) if self.classifier else None

    def columns(self, inputs: Inputs | None, count: int, suspicion: float) -> dict[str, Array]:
        guess = confidence = np.full(count, np.nan)
        if self.classifier and inputs:
            classification = self.classifier.predict(inputs)
            guess = classification.guess[:, 0]
            lost = np.maximum(self.classifier.absence.variance(inputs.rows), suspicion * SUSPECT_COST)
            confidence = np.interp(classification.doubt[:, 0], *self.confidence_curve) * (1 - lost)
        return {
            f"readout.{self.name}": self.names[np.nan_to_num(guess, nan=-1).astype(int)],
            f"confidence.{self.name}": confidence.astype(np.float32),
        }


class Label(Target):
    role = "label"

    def __init__(
        self, name: str, settings: SensorConfig, saved: TargetState, data: TrainingData, max_size: int
    ) -> None:
        super().__init__(name, settings, saved, data, max_size)
        self._classifier = Classifier(saved.classifier) if saved.classifier else None

    def state(self) -> TargetState:
        return replace(super().state(), classifier=self._classifier.state if self._classifier else None)

    def _has_model(self) -> bool:
        return self._classifier is not None

    def _drop_model(self) -> None:
        self._classifier = None

    def _fit_model(self, places: Array) -> list[Event]:
        if not np.ptp(self._values_at(places)):
            return []
        examples = self._examples(self.values.subsample(places, MAX_FITTED_VALUES))
        examples = examples.part(np.flatnonzero(np.isfinite(examples.inputs.rows).any(1)))
        if len(examples.values):
            unlabelled = self._data.unlabelled(examples.inputs, self._data.unusable(self.settings.inputs))
            self._classifier = Classifier.fit(examples, unlabelled.views, unlabelled.probes, self._max_size)
        return []

    def _update_model(self, place: int, example: Examples) -> tuple[bool, list[Event]]:
        classifier = self._classifier
        assert classifier
        guess, doubt = classifier.predict(example.inputs)
        if np.isnan(guess).any():
            return False, []
        # The classifier has been shown every earlier label, however late it came, so its rivals are too.
        known = self._values_at(np.arange(place))[:, 0].astype(int)
        nearest = np.abs(self.values.entered.rows["t_ns"][:place] - example.inputs.t_ns).argmin()
        guesses = guess, np.bincount(known).argmax(), known[nearest]
        error, mean_error, hold_error = ((each != example.values).astype(float) for each in guesses)
        test = Tests(example.inputs.t_ns, error, mean_error, hold_error, doubt, np.zeros((1, 0)))
        self._tests = calibration.joined(self._tests, test)

        is_rare = np.count_nonzero(known == example.values.item()) < RARE_EXAMPLES
        if example.values.item() not in classifier.state.classes or (is_rare and error.any()):
            return True, []
        self._classifier = classifier.added(example.inputs, example.values, self._max_size)
        return False, []

    def _make_columns(self) -> LabelColumns:
        classifier = self._classifier
        curve = calibration.confidence_curve(classifier.state, self._tests) if classifier else (np.zeros(1),) * 2
        return LabelColumns(self.name, classifier, np.array([*self.values.classes, ""]), curve)

    def _drivers(self, absent: Set[str] = frozenset()) -> list[Driver]:
        return drivers_of_label(self._classifier.absence, self._data.schema, absent) if self._classifier else []

    def _ensemble(self) -> Ensemble | None:
        return self._classifier.state.ensemble if self._classifier else None

    def _validation_error(self) -> float | None:
        errors = self._classifier.state.held_out_errors if self._classifier else np.zeros(0)
        return float(errors.mean()) if len(errors) else None
