"""Fault isolation by reconstruction (Dunia and Qin): the few channels without which the rest agree.

One bad channel spoils the expected value of every channel that depends on it. Its own score is the largest, though, so
channels are left out one by one, the worst first, until none strays. The input is the latest few points. This finds
what is no clean step in one channel: noise, a ramp, a wrong gain, or several faults at once.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import VOUCHED_SPREADS, Baseline
from coincide.fusion.analysis.faults.readings.columns import moving_sums
from coincide.fusion.analysis.faults.readings.findings import Suspicion, Symptom, onset_of
from coincide.fusion.analysis.faults.readings.regression import ExpectedReadings
from coincide.fusion.values import Array

LIMIT = 7.0
"""In usual errors. The sound tags of a real plant reach 5 for hours, a few times a year."""
AGREEING_ERRORS = 3
"""Without the suspects, every other channel must lie this near to its expected value."""
WINDOW_POINTS = 5
MIN_STRAY_POINTS = 3
"""A channel is accused when it strays at so many points of a window."""
MAX_PICKS = 8
"""Of channels that go wrong at one moment. More are a change in the process."""
MAX_PICKS_IN_SENSOR = 3
"""With more, the whole sensor is left out."""
MARGIN = 4
"""In squared scores. With less of a lead, the worst channel cannot be told from the next."""
UNWITNESSED_MARGIN = 16
"""For two channels that have only each other. Their lead says no more than which reading is the more usual."""
FAMILIAR_DISTANCE = 1.5
"""The mean squared score of the other channels, beyond which a regression is extrapolating."""

SUDDEN_POINTS = 2
SUDDEN_SHARE = 2 / 3
"""A departure is a step, and no ramp, if this share of it came within so many points."""


class Isolated(NamedTuple):
    channels: Array
    """The mask of those at fault."""
    rival: int | None
    """A channel of another sensor that would explain the readings about as well as a lone suspect does."""


class LevelTest(NamedTuple):
    baseline: Baseline
    owners: Array
    limit: float

    def strays(self, levels: Array, prediction: ExpectedReadings) -> Array:
        """The readings that lie too far from their expected values, allowing for an unfamiliar state."""
        baseline = self.baseline
        doubt = baseline.inflation * np.maximum(prediction.distances / FAMILIAR_DISTANCE, 1)
        is_material = np.abs(levels - prediction.expected) > baseline.tolerance
        return (np.abs(prediction.scores) > self.limit * doubt * baseline.level_limits) & is_material

    def screened(self, prediction: ExpectedReadings) -> Array:
        """The points at which `suspicions` might find something."""
        baseline = self.baseline
        is_far = np.abs(prediction.scores) > self.limit * baseline.inflation * baseline.level_limits
        return np.any(is_far & (moving_sums(1 * is_far, WINDOW_POINTS) >= MIN_STRAY_POINTS), axis=1)

    def suspicions(self, past: Array) -> list[Suspicion]:
        """What is wrong at the last point of `past`, and since when."""
        isolated = self._isolate(past[-WINDOW_POINTS:])
        if not isolated:
            return []
        residuals = past - self.baseline.regression.predict(past, isolated.channels).expected
        suspicions = []
        for channel in np.flatnonzero(isolated.channels & ~np.isnan(past[-1])).tolist():
            error = self.baseline.errors[channel]
            latest = np.nan_to_num(residuals[-WINDOW_POINTS:, channel])
            worst = latest[np.argsort(-np.abs(latest))[:MIN_STRAY_POINTS]]
            size = float(np.median(np.abs(worst)))
            onset = onset_of(np.abs(residuals[:, channel]), min(size / 2, AGREEING_ERRORS * error))
            # If the reading has hardly moved, its expected value has run away from it. That takes twice the proof.
            if 0 < np.ptp(past[max(onset - 1, 0) :, channel]) < size / 2 < self.limit * error:
                continue
            siblings = isolated.channels & (self.owners == self.owners[channel])
            if siblings.sum() > MAX_PICKS_IN_SENSOR:
                onset = self._common_onset(past, siblings)
                suspicions.append(Suspicion(channel, Symptom.UNRELATED, onset, size))
            elif worst.min() < 0 < worst.max():
                suspicions.append(Suspicion(channel, Symptom.NOISE, onset, size))
            else:
                symptom = Symptom.BIAS if self.baseline.predicted[channel] else Symptom.JUMP
                suspicions.append(Suspicion(channel, symptom, onset, float(np.sign(worst[0])) * size, isolated.rival))
        return suspicions

    def sudden(self, suspicions: list[Suspicion], past: Array) -> list[Suspicion]:
        """Those whose departure from the channels that are not suspected came as a step."""
        suspects = np.isin(np.arange(past.shape[1]), [each.channel for each in suspicions])
        residuals = past - self.baseline.regression.predict(past, suspects).expected
        changes = residuals[SUDDEN_POINTS:] - residuals[:-SUDDEN_POINTS]
        return [each for each in suspicions if np.any(changes[:, each.channel] / each.size > SUDDEN_SHARE)]

    def _common_onset(self, past: Array, channels: Array) -> int:
        scores = self.baseline.regression.predict(past).scores / self.baseline.inflation
        return onset_of(np.abs(scores[:, channels]).max(1), (AGREEING_ERRORS + self.limit) / 2)

    def _isolate(self, window: Array) -> Isolated | None:
        """None if no few channels explain the readings."""
        picked = self._pick(window)
        if picked is None:
            return None
        regression = self.baseline.regression
        # If other channels of a suspect's sensor stray too, though by less, the whole sensor is suspect. But one that
        # has wandered out of its range may only have left the straight part of its response.
        habits = self.baseline.habits
        wandering = self.owners[_lasts(window < habits.low) | _lasts(window > habits.high)]
        straying = np.setdiff1d(self.owners[self._disagreeing(window, picked)], wandering)
        picked |= np.isin(self.owners, np.intersect1d(straying, self.owners[picked]))
        if not picked.any() or self._disagreeing(window, picked).any():
            return None
        distances = regression.predict(window, picked).distances
        for owner in np.unique(self.owners[picked]):
            own = picked & (self.owners == owner)
            prediction = regression.predict(window, picked & ~own)
            if owner not in wandering:
                # The sensor's other faulty channels must not make the state of the plant seem unfamiliar.
                prediction = prediction._replace(distances=distances)
            if not (_lasts(self.strays(window, prediction)) & own).any():
                return None
        if not self._is_corroborated(window, picked) or self._could_be_another_sensor(window, picked):
            return None
        return Isolated(picked & self.baseline.accusable, self._rival(window, picked) if picked.sum() == 1 else None)

    def _disagreeing(self, window: Array, picked: Array) -> Array:
        """The other channels that stray even without those that are picked."""
        scores = self.baseline.regression.predict(window, picked).scores
        return _lasts(np.abs(scores) > AGREEING_ERRORS * self.baseline.inflation) & ~picked & self.baseline.armed

    def _judged(self, prediction: ExpectedReadings) -> Array:
        """The channels that the witnesses at hand predict closely enough."""
        baseline = self.baseline
        is_close = prediction.deviation[-1] * baseline.inflation < VOUCHED_SPREADS * baseline.habits.spread
        return is_close & baseline.predicted & baseline.accusable

    def _pick(self, window: Array) -> Array | None:
        picked = np.zeros(len(self.owners), bool)
        for _ in range(MAX_PICKS + 1):
            prediction = self.baseline.regression.predict(window, picked)
            is_far = np.abs(prediction.scores) > self.limit * self.baseline.inflation
            if not (_lasts(is_far) & ~picked).any():
                return picked
            worst = (_energy(prediction) * ~picked).argmax()
            picked[worst] = True
            sensor = self.owners == self.owners[worst]
            if picked[sensor].sum() > MAX_PICKS_IN_SENSOR:
                picked |= sensor
        return None

    def _is_corroborated(self, window: Array, picked: Array) -> bool:
        """Whether each suspect's sound partners outnumber those that went wrong with it, or left their range."""
        habits = self.baseline.habits
        margin = habits.spread / 2
        is_new = _lasts((window < habits.low - margin) | (window > habits.high + margin))
        partners = self.baseline.linked[picked] & (self.owners != self.owners[picked, None]) & ~np.isnan(window[-1])
        upset = (partners & (picked | is_new)).sum(1)
        sound = (partners & ~picked & ~is_new).sum(1)
        return bool(((upset == 0) | (sound > upset)).all())

    def _could_be_another_sensor(self, window: Array, picked: Array) -> bool:
        """Two sensors may each be consistent in itself. If they are all there is, nothing says which has changed."""
        if picked.all():
            return True
        if np.bincount(self.owners[picked]).max() <= MAX_PICKS_IN_SENSOR:
            return False
        energy = _energy(self.baseline.regression.predict(window))
        other = self.owners == self.owners[np.where(picked, -1, energy).argmax()]
        return not self._disagreeing(window, other).any()

    def _rival(self, window: Array, suspect: Array) -> int | None:
        regression = self.baseline.regression
        energy = _energy(regression.predict(window))
        others = energy * (self.owners != self.owners[suspect])
        rival = int(others.argmax())
        without_rival = regression.predict(window, np.arange(len(others)) == rival)
        is_witnessed = self._judged(without_rival)[suspect].item()
        margin = (MARGIN if is_witnessed else UNWITNESSED_MARGIN) * self.baseline.inflation[suspect].item() ** 2
        return rival if others.any() and energy[suspect].item() - others[rival] < margin else None


def _lasts(flags: Array) -> Array:
    return flags.sum(0) >= MIN_STRAY_POINTS


def _energy(prediction: ExpectedReadings) -> Array:
    """How far the Mahalanobis distance would fall without each channel, at the points where it is largest."""
    return np.sort(prediction.scores**2, axis=0)[-MIN_STRAY_POINTS:].prod(0) ** (1 / MIN_STRAY_POINTS)
