"""Whether a direction adds to the rank of what is shared: a test of tetrad differences, by instrumental variables.

Input: what two halves of the sensors made of a scale's unseen points. Output: a score for one direction.

A fitted direction always holds traces of the clearer ones, and so passes the test that names it. What is left of it is
each sensor's own. No other quantity predicts that, and in a brief recording it may agree by luck. So the traces are
taken out of each half, and the rest is tested: in its levels, which show a slow quantity under quick noise, and among
single readings also in its steps, which have far more independent samples.

In a stream, each point is scored by a fit to earlier points, so chance in one stretch says nothing of the next. In
cross-validation, each stretch is scored by a fit to the others, and helps to fit them in turn. A chance agreement of
two stretches then counts twice, and Bartlett's standard error is too small.
"""

import numpy as np

from coincide.fusion.analysis.sharing.variables.evidence import correlations, weigh
from coincide.fusion.analysis.sharing.variables.scale import VariableScale
from coincide.fusion.values import Array

CROSS_VALIDATED_ERROR = 1.15
"""The standard error of cross-validated levels, per Bartlett's. It would be the root of 2 if a fit were all chance.

Simulated sensors that share nothing further give 1.1 for single readings and 1.2 for spans of 16 rows. Their steps
give 1.0, since it is the levels that decide the fit.
"""
_MIN_SINGULAR_SHARE = 0.02
"""Of the largest singular value. A combination on which the halves agree less is too weak an instrument."""
_MAX_CORRELATION = 0.9999


def further_score(scale: VariableScale, direction: int) -> float:
    """The greater of the tests' scores. Each is about standard normal if clearer directions explain what it shares."""
    others = scale.clearer_than(direction)
    model = scale.cross_validated or scale.model
    correlation, variance = correlations(beyond_others(model.unseen_levels, direction, others))
    fisher_z = np.arctanh(correlation.clip(-_MAX_CORRELATION, _MAX_CORRELATION))
    standard_error = np.sqrt(variance) * (CROSS_VALIDATED_ERROR if scale.cross_validated else 1)
    of_levels = (fisher_z / (standard_error + 1e-9)).item()
    if scale.span > 1:
        # Such a scale has trends. Steps magnify a trace of another quantity's trend, which no direction may take out.
        return of_levels
    of_steps = weigh(beyond_others(model.unseen_steps, direction, others)).score.item()
    return max(of_levels, of_steps)


def beyond_others(series: Array, direction: int, others: Array) -> Array:
    """(points, 2, 1): each half of a direction, less its regression on the same half of the `others`.

    `series` is (points, 2, directions). Least squares would take out too little, since the others are noisy. Their
    opposite halves have other noise, and so serve as instruments.
    """
    scores = (series - series.mean(0)) / (series.std(0) + 1e-12)
    first, second = scores.swapaxes(0, 1)

    def residual(own: Array, opposite: Array) -> Array:
        products = opposite[:, others].T @ own
        weights = np.linalg.lstsq(products[:, others], products[:, direction], rcond=_MIN_SINGULAR_SHARE)[0]
        return own[:, direction] - own[:, others] @ weights

    return np.column_stack([residual(first, second), residual(second, first)])[..., None]
