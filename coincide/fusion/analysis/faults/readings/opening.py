"""Turns a detector's suspicion into a finding, with all that will be needed to follow it.

A finding keeps the relation that its channel had to sound witnesses when it was suspected. Later fits do without the
channel, so only that relation can tell when the fault has ended.
"""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.faults.readings.baseline import Baseline
from coincide.fusion.analysis.faults.readings.channels import Coding, Declared
from coincide.fusion.analysis.faults.readings.drift import Drift
from coincide.fusion.analysis.faults.readings.findings import Finding, Suspicion, Symptom
from coincide.fusion.analysis.faults.readings.history import ReadingHistory
from coincide.fusion.analysis.faults.readings.regression import Relation
from coincide.fusion.analysis.faults.readings.step_test import PROOF_LIMIT
from coincide.fusion.values import Array, Stamps


class Opener(NamedTuple):
    """What is known at the point at which a channel is suspected."""

    baseline: Baseline
    coding: Coding
    declared: Declared
    recent: ReadingHistory
    learned_ns: Stamps
    absent: Array
    """Marks the channels that are accused or silent, and so are no witnesses."""

    def finding_of(self, suspicion: Suspicion, since_ns: int, no_witnesses: list[int]) -> Finding:
        """With the relation that the baseline gives the channel to all sound ones but those."""
        baseline = self.baseline
        channel = suspicion.channel
        left_out = self.absent | ~baseline.armed
        left_out[no_witnesses] = True
        siblings = None
        if suspicion.symptom == Symptom.UNRELATED:
            # A sensor that is wrong as a whole is right again when its channels also fit each other.
            siblings = left_out & baseline.armed & (self.declared.owners == self.declared.owners[channel])
        relation, error = baseline.relation_of(channel, left_out, siblings)
        is_clear = self.recent.step_scores[-1, channel] > PROOF_LIMIT
        is_proven = bool(is_clear and baseline.predicted[channel])
        return self._finding(suspicion, since_ns, relation, error, is_proven)

    def finding_of_drift(self, suspicion: Suspicion, drift: Drift) -> Finding:
        """With the relation that the channel has drifted from. The onset is counted in learned points."""
        since_ns = int(self.learned_ns[suspicion.onset])
        return self._finding(suspicion, since_ns, drift.relation, drift.error, drift.is_proven)

    def _finding(
        self, suspicion: Suspicion, since_ns: int, relation: Relation, error: float, is_proven: bool
    ) -> Finding:
        channel = suspicion.channel
        is_outside = suspicion.symptom == Symptom.RANGE
        bounds = self.declared if is_outside else self.baseline.habits
        # A range is given for the readings themselves, and not for a total's increments or an unwrapped angle.
        readings = self.recent.readings[-2:]
        judged = readings if is_outside else self.coding.levels(readings, compared=False)
        return Finding(
            channel=channel,
            symptom=suspicion.symptom,
            since_ns=since_ns,
            size=suspicion.size,
            reading=float(judged[-1, channel]),
            relation=relation,
            error=error,
            low=float(bounds.low[channel]),
            high=float(bounds.high[channel]),
            tolerance=float(self.baseline.tolerance[channel]),
            rival=suspicion.rival,
            offset=suspicion.size,
            age=int(np.count_nonzero(self.learned_ns > since_ns)),
            is_proven=is_proven,
        )
