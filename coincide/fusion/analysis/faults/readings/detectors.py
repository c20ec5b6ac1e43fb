"""Runs every test over a table of points, and says what the earliest one that fires has found."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings import alone, change_over, levels, steps
from coincide.fusion.analysis.faults.readings.baseline import VOUCHED_SPREADS, Baseline
from coincide.fusion.analysis.faults.readings.channels import Coding, Declared
from coincide.fusion.analysis.faults.readings.columns import quantiles
from coincide.fusion.analysis.faults.readings.creep import SlowCauses
from coincide.fusion.analysis.faults.readings.findings import Suspicion, Symptom, onset_of
from coincide.fusion.analysis.faults.readings.levels import LevelTest
from coincide.fusion.analysis.faults.readings.regression import ExpectedReadings
from coincide.fusion.analysis.faults.readings.step_test import STEP_LIMIT, StepTest
from coincide.fusion.values import Array

MIN_CALIBRATING_POINTS = 32
MAX_CALIBRATING_DISTANCE = 30
"""A residual says nothing of the usual error if the fit was younger, or the other channels were further from usual."""
DETECTABLE_SHARE = 0.85
"""A bias is called detectable if it would have been named at this share of the recent points."""
MAX_DETECTABLE_SPREADS = 3
"""A channel in which only a larger bias would show is not watched for bias."""


class Scan(NamedTuple):
    point: int | None
    """The first at which something is found."""
    suspicions: list[Suspicion]
    residuals: Array
    """Of each point: its levels less their expected values."""
    flat: Array
    """Of each point: for how long each channel has stood still."""
    step_scores: Array
    """Of the points that were judged."""

    def after(self, count: int) -> "Scan":
        """As if the table had begun so many points later."""
        return Scan(
            None if self.point is None else self.point - count,
            [each._replace(onset=each.onset - count) for each in self.suspicions],
            self.residuals[count:],
            self.flat[count:],
            self.step_scores[count:],
        )


class Detectors(NamedTuple):
    baseline: Baseline
    coding: Coding
    declared: Declared
    strictness: float
    """Every limit is multiplied by this."""
    slow_causes: SlowCauses

    @property
    def level_test(self) -> LevelTest:
        return LevelTest(self.baseline, self.declared.owners, self.strictness * levels.LIMIT)

    def scan(self, readings: Array, start: int, flat_before: Array) -> Scan:
        """Judges the points from `start` on. Channels that are accused already are absent from `readings`."""
        scan = self._scan(readings, start, flat_before)
        twins = self.baseline.twins
        if not twins:
            return scan
        # A probe that is logged twice would vouch for itself, so it is also judged without its second log.
        once = readings[: len(readings) if scan.point is None else scan.point + 1].copy()
        once[:, list(twins)] = np.nan
        second = self._scan(once, start, flat_before)
        if second.point is None:
            return scan
        found = self._with_twins(second.suspicions, readings[: second.point + 1])
        return scan._replace(point=second.point, suspicions=found) if found else scan

    def _with_twins(self, suspicions: list[Suspicion], readings: Array) -> list[Suspicion]:
        """Those against a probe whose two logs are both off, by what the other channels say."""
        baseline = self.baseline
        latest = self.coding.levels(readings)[-1:]
        found = []
        for suspicion in suspicions:
            logs = [twin for twin, first in baseline.twins.items() if first == suspicion.channel]
            prediction = baseline.regression.predict(
                latest, np.isin(np.arange(latest.size), [suspicion.channel, *logs])
            )
            is_close = prediction.deviation[0] < VOUCHED_SPREADS * baseline.habits.spread
            is_off = is_close & (np.abs(prediction.scores[0]) > levels.AGREEING_ERRORS)
            residuals = (latest - prediction.expected)[0]
            twins = [suspicion._replace(channel=each, size=float(residuals[each])) for each in logs if is_off[each]]
            found += [suspicion, *twins] if twins else []
        return [each for each in found if baseline.accusable[each.channel]]

    def _scan(self, readings: Array, start: int, flat_before: Array) -> Scan:
        baseline = self.baseline
        table, unwrapped = self._levels(readings)
        flat = np.zeros(table.shape, int)
        flat[start - 1 :] = alone.flat_points(table[start - 1 :], flat_before, baseline)
        witnesses, prediction = self._witnesses(table, flat)
        residuals = witnesses - prediction.expected
        is_fair = (prediction.distances < MAX_CALIBRATING_DISTANCE) & (baseline.habits.counts >= MIN_CALIBRATING_POINTS)
        nothing = Scan(None, [], np.where(is_fair, residuals, np.nan), flat, np.zeros(table[start:].shape))
        if np.isinf(self.strictness):
            return nothing

        outside = alone.out_of_range(readings, self.declared)
        stuck = alone.stuck(flat, prediction.expected, baseline, self.strictness)
        jumped = alone.jumped(unwrapped, baseline, self.strictness) & (baseline.predicted | ~baseline.needs_witness)
        is_plain = np.any(outside | stuck | jumped, axis=1)
        level_test = self.level_test
        is_stray = level_test.screened(prediction)
        step_test = self._step_test()
        scores = step_test.scores(witnesses, prediction.distances[start:])
        is_step = np.append(np.zeros(start, bool), step_test.screened(scores))
        nothing = nothing._replace(step_scores=step_test.peaks(scores))
        for point in (start + np.flatnonzero((is_plain | is_stray | is_step)[start:])).tolist():
            past = slice(point + 1 - start, point + 1)
            plain = outside[point], stuck[point], jumped[point]
            found = list(self._plain_faults(unwrapped[past], readings[point], *plain))
            if is_stray[point] and not found:
                found = level_test.suspicions(witnesses[past])
            if is_step[point] and (is_plain[point] or not found or found[0].rival is not None):
                stepped = self._steps(step_test, witnesses[past], residuals[past], scores.at(point - start))
                # A channel's own past may tell which of two rivals has moved.
                kept = [each for each in found if each.rival is None or not stepped]
                found = list({each.channel: each for each in stepped + kept}.values())
            if found:
                found = self._with_whole_sensors(found, table[point])
                found = change_over.unexplained(found, table[past], baseline, self.declared.owners)
                found = [each for each in found if not self.slow_causes.explain(each, table[past])]
            if found:
                suspicions = [each._replace(onset=past.start + each.onset) for each in found]
                return nothing._replace(point=point, suspicions=suspicions)
        return nothing

    def _levels(self, readings: Array) -> tuple[Array, Array]:
        """The levels that can be compared with each other, and the same with the angles that cannot.

        An angle near its cut may lie on either side. If the others predict it, the side nearer to that is taken.
        """
        table = self.coding.levels(readings)
        if not self.coding.angles:
            return table, table
        unwrapped = self.coding.levels(readings, compared=False)
        is_near_cut = np.isnan(table) & ~np.isnan(unwrapped)
        if is_near_cut.any():
            prediction = self.baseline.regression.predict(np.where(self.baseline.known, table, np.nan))
            is_placed = is_near_cut & (prediction.deviation < VOUCHED_SPREADS * self.baseline.habits.spread)
            for channel, angle in self.coding.angles.items():
                rows = is_placed[:, channel]
                nearest = angle.circle.around(readings[rows, channel], prediction.expected[rows, channel])
                table[rows, channel] = unwrapped[rows, channel] = nearest
        return table, unwrapped

    def _witnesses(self, table: Array, flat: Array) -> tuple[Array, ExpectedReadings]:
        """The levels without those that may be stuck or stand at a stop, and what they say of each channel."""
        baseline = self.baseline
        witnesses = np.where(alone.suspiciously_flat(flat, baseline) | ~baseline.known, np.nan, table)
        prediction = baseline.regression.predict(witnesses)
        is_saturated = alone.saturated(witnesses, prediction.expected, baseline)
        if not is_saturated.any():
            return witnesses, prediction
        witnesses[is_saturated] = np.nan
        return witnesses, baseline.regression.predict(witnesses)

    def _steps(self, step_test: StepTest, past: Array, residuals: Array, scores: steps.Steps) -> list[Suspicion]:
        """What the step test has found at the last point of `past`, as far as it can be a fault."""
        found = step_test.suspicions(past, residuals, scores)
        found = found or self._steps_beside_wild_channel(step_test, past, residuals)
        found = [each for each in found if not _has_hardly_moved(past, each)]
        return [] if found and _is_most_of_rig(past, found) else found

    def _steps_beside_wild_channel(self, step_test: StepTest, past: Array, residuals: Array) -> list[Suspicion]:
        """A channel that was wild before a step began shows no upset of the plant, and must not hide that step."""
        window = min(steps.WINDOWS)
        wildness = np.nan_to_num(np.abs(residuals[-2 * window : -window]) / self.baseline.errors).min(0)
        if wildness.max() < levels.LIMIT:
            return []
        calm = past.copy()
        calm[:, wildness.argmax()] = np.nan
        prediction = self.baseline.regression.predict(calm)
        scores = step_test.scores(calm, prediction.distances[-1:])
        if not step_test.screened(scores).any():
            return []
        return step_test.suspicions(calm, calm - prediction.expected, scores.at(0))

    def _with_whole_sensors(self, found: list[Suspicion], latest: Array) -> list[Suspicion]:
        """If many other channels of a suspect's sensor have left their ranges too, all of those are suspects."""
        baseline = self.baseline
        owners = self.declared.owners
        is_outside = (alone.ranges_beyond(latest, baseline) > alone.JUMP_RANGES) & baseline.accusable
        suspicions = {each.channel: each for each in found}
        for suspicion in found:
            siblings = np.flatnonzero(is_outside & (owners == owners[suspicion.channel])).tolist()
            if len(siblings) > levels.MAX_PICKS_IN_SENSOR:
                sizes = np.abs(latest - baseline.centre).tolist()
                suspicions |= {
                    each: Suspicion(each, Symptom.UNRELATED, suspicion.onset, sizes[each]) for each in siblings
                }
        return list(suspicions.values())

    def detectable(self, readings: Array) -> Array:
        """The smallest lasting bias of each channel that would be named, judged by these points. NaN if none would."""
        baseline = self.baseline
        table = np.where(baseline.known, self.coding.levels(readings), np.nan)
        if len(table) <= steps.LEADING_POINTS + max(steps.WINDOWS):
            return np.full(table.shape[1], np.nan)
        step_test = self._step_test()
        errors = step_test.scores(table, baseline.regression.predict(table[steps.LEADING_POINTS :]).distances).errors
        # A step is found if any of the windows that begin with it passes the limit.
        onsets = np.arange(errors.shape[1] - max(steps.WINDOWS))
        best = np.min([each[onsets + window - 1] for each, window in zip(errors, steps.WINDOWS, strict=True)], axis=0)
        usual = quantiles(np.where(np.isinf(best), np.nan, best), [DETECTABLE_SHARE])[0]
        by_step = np.where(step_test.applies, (step_test.limits + 1) * usual, np.nan)
        by_level = (self.strictness * levels.LIMIT * baseline.level_limits + 2) * baseline.errors
        least = np.maximum(np.fmin(by_step, by_level), 1.2 * baseline.tolerance)
        reach = np.fmax(MAX_DETECTABLE_SPREADS * baseline.habits.spread, 2 * baseline.tolerance)
        return np.where(least <= reach, least, np.nan)

    def _step_test(self) -> StepTest:
        baseline = self.baseline
        applies = baseline.armed & baseline.accusable & baseline.lively & (baseline.predicted | ~baseline.needs_witness)
        return StepTest(baseline, applies, self.strictness * STEP_LIMIT)

    def _plain_faults(
        self, past: Array, reading: Array, outside: Array, stuck: Array, jumped: Array
    ) -> Iterator[Suspicion]:
        """What the tests of each channel alone have found at the last point of `past`."""
        faulty = outside | stuck | jumped
        onset = len(past) - alone.LASTING_POINTS
        for channel in np.flatnonzero(faulty).tolist():
            own = past[:, channel]
            size = float(own[-1] - self.baseline.regression.predict(past[-1:], faulty).expected[0, channel])
            if outside[channel]:
                nearest = np.clip(reading[channel], self.declared.low[channel], self.declared.high[channel])
                yield Suspicion(channel, Symptom.RANGE, onset, float(reading[channel] - nearest))
            elif stuck[channel]:
                yield Suspicion(channel, Symptom.STUCK, onset_of(1.0 * (own == own[-1]), 0.99), size)
            elif self.baseline.predicted[channel]:
                yield Suspicion(channel, Symptom.BIAS, onset, size)
            else:
                yield Suspicion(channel, Symptom.JUMP, onset, float(np.median(own[onset:]) - own[onset - 1]))


def _has_hardly_moved(past: Array, suspicion: Suspicion) -> bool:
    """Then its expected value has run away from the reading, as where their relation is not a straight one."""
    since_onset = past[max(suspicion.onset - 1, 0) :, suspicion.channel]
    return bool(np.ptp(since_onset) < abs(suspicion.size) / 2)


def _is_most_of_rig(past: Array, stepped: list[Suspicion]) -> bool:
    """Whether they, with the channels that were accused since their onset, are most. Then the plant has changed."""
    were_present = ~np.isnan(past[max(stepped[0].onset - 1, 0)])
    have_gone = were_present & np.isnan(past[-1])
    return bool(2 * (len(stepped) + have_gone.sum()) > max(were_present.sum(), 2))
