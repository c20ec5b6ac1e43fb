"""Stochastic regression imputation (Little and Rubin, "Statistical Analysis with Missing Data").

It takes the history with its gaps, and gives a table without any. A gap is filled with what the other channels predict,
plus one of the channel's own residuals, so that it looks neither better nor worse predicted than it is. Filled values
are never stored. Each fit starts from true readings again, so no error can feed on itself.
"""

import numpy as np

from coincide.fusion.analysis.faults.readings.columns import as_scale, interpolated
from coincide.fusion.analysis.faults.readings.regression import MAX_WITNESSES, Relation, forward_selection
from coincide.fusion.values import Array

MAX_SHARED_GAP = 0.3
"""A channel that is itself absent in more of another's gaps cannot fill them."""
POINTS_PER_WITNESS = 8
"""A channel with few readings gets few witnesses, or they would fit its noise."""
RIDGE = 1e-4
MAX_FILLED_SCALES = 10
"""A kept relation is not followed further than this from where it was learned."""


def filled(history: Array, held: dict[int, Relation]) -> Array:
    """`held` has the relations that are kept for channels which are accused or silent."""
    gaps = np.isnan(history)
    if not gaps.any():
        return history
    table = history.copy()
    for channel in np.flatnonzero(gaps.any(0)).tolist():
        table[:, channel] = interpolated(history[:, channel])
    for channel, relation in held.items():
        rows = np.flatnonzero(gaps[:, channel])
        is_absent = gaps[rows].sum(0) > MAX_SHARED_GAP * len(rows)
        table[rows, channel] = _drawn(relation, np.where(is_absent, np.nan, table[rows]), seed=channel)
        gaps[:, channel] = False

    mean = table.mean(0)
    scale = as_scale(table.std(0), mean)
    scaled = (table - mean) / scale
    covariance = scaled.T @ scaled / len(table) + RIDGE * np.eye(len(scale))
    counts = gaps.sum(0)
    # The channels with the fewest gaps go first, so that they can then serve as witnesses.
    for channel in np.argsort(counts, kind="stable").tolist():
        if 0 < counts[channel] < len(table):
            rows = gaps[:, channel]
            count = min((len(table) - counts[channel]) // POINTS_PER_WITNESS, MAX_WITNESSES)
            witnesses = forward_selection(covariance, channel, gaps[rows].mean(0) <= MAX_SHARED_GAP, count)
            scaled[rows, channel] = _imputed(scaled[:, channel], scaled[:, witnesses], rows)
            gaps[:, channel] = False
    return np.where(np.isnan(history), mean + scale * scaled, history)


def _drawn(relation: Relation, readings: Array, *, seed: int) -> Array:
    """What a kept relation predicts from those rows, with noise as large as its error."""
    prediction = relation.predict(readings)
    noise = np.random.default_rng(seed).standard_normal(len(readings))
    usual = relation.regression.mean[0]
    reach = MAX_FILLED_SCALES * relation.regression.scale[0]
    return np.clip(prediction.expected + prediction.deviation * noise, usual - reach, usual + reach)


def _imputed(own: Array, witnesses: Array, gaps: Array) -> Array:
    inputs = witnesses - witnesses[~gaps].mean(0)
    known = inputs[~gaps]
    mean = own[~gaps].mean()
    gram = known.T @ known + RIDGE * len(known) * np.eye(known.shape[1])
    expected = mean + inputs @ np.linalg.solve(gram, known.T @ (own[~gaps] - mean))
    return expected[gaps] + np.resize((own - expected)[~gaps], gaps.sum())
