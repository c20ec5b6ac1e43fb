"""A robust vector autoregression, and the signature that a step in one channel leaves in its innovations.

It predicts each point from the three before it. The input is a table of consecutive points. The output is what each
point says of a step that began just then, or up to three points earlier. `steps.py` adds that up.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.analysis.faults.readings.regression import MAX_SCALED, patterns
from coincide.fusion.values import Array

LAGS = 3
MAX_BLOCK_CHANNELS = 32
"""A larger rig is cut into blocks of related channels, so that cost grows no faster than the channels."""
RIDGE = 1e-4
RIDGE_PER_INPUT = 0.03
"""This is shared out over the points, and matters while there are few of them."""
MAX_USUAL_SURPRISE = 3
"""In medians. A point with a larger innovation is given less weight, as under a Student-t likelihood."""


class StepEvidence(NamedTuple):
    """The first three arrays have the shape (ages, points, channels), for a step that is 0 to `LAGS` points old.

    The others have the shape (points, channels), and are of the channel's block.
    """

    projections: Array
    """Of the innovations on the step's signature."""
    information: Array
    """The signature's squared length."""
    overlap: Array
    """Its product with the signature of age 0."""
    surprise: Array
    """The sum of the squared innovations."""
    usual_surprise: Array


class WhiteningFilter(NamedTuple):
    """For one set of channels that are present."""

    whitener: Array
    """Turns `LAGS + 1` consecutive points side by side into the latest one's innovations, of unit covariance."""
    signatures: Array
    """Of shape (ages, innovations, channels)."""
    information: Array
    overlap: Array

    @classmethod
    def of(cls, whitener: Array) -> Self:
        by_lag = whitener.reshape(len(whitener), LAGS + 1, -1)[:, ::-1]
        signatures = np.ascontiguousarray(np.cumsum(by_lag, axis=1).swapaxes(0, 1))
        information = (signatures**2).sum(1, keepdims=True)
        overlap = (signatures * signatures[0]).sum(1, keepdims=True)
        return cls(whitener, signatures, information, overlap)


class ChannelGroup(NamedTuple):
    """An autoregression of some channels, each in units of its scale."""

    columns: Array
    mean: Array
    covariance: Array
    """Of `LAGS + 1` consecutive points side by side, the latest last."""
    whole: WhiteningFilter
    usual_surprise: float
    """The median of the mean squared innovation."""

    @classmethod
    def fit(cls, scaled: Array, columns: Array) -> Self:
        """`scaled` is the whole history, without gaps. Two rounds of iteratively reweighted least squares."""
        lagged = _lagged(scaled[:, columns])
        points, inputs = lagged.shape
        ridge = (RIDGE + RIDGE_PER_INPUT * inputs / points**1.5) * np.eye(inputs)
        weights = np.ones(len(lagged))
        for _ in range(2):
            mean = weights @ lagged / weights.sum()
            centred = lagged - mean
            weighted = centred * np.sqrt(weights / weights.sum())[:, None]
            covariance = weighted.T @ weighted + ridge
            whitener = _whitener(covariance)
            surprises = np.mean((centred @ whitener.T) ** 2, axis=1) + 1e-9
            usual = max(float(np.median(surprises)), 0.01)
            weights = np.minimum(1, MAX_USUAL_SURPRISE * usual / surprises)
        return cls(columns, mean, covariance, WhiteningFilter.of(whitener), usual)

    def write_evidence(self, lagged: Array, absent: Array, evidence: StepEvidence) -> None:
        """`lagged` has the shape (points, LAGS + 1, channels). All three arguments are of this block's channels."""
        centred = lagged.reshape(len(lagged), -1) - self.mean
        for rows, gone in patterns(absent):
            if len(gone) == len(self.columns):
                continue
            used = self._without(gone) if len(gone) else self.whole
            innovations = centred[rows] @ used.whitener.T
            evidence.projections[:, rows] = innovations @ used.signatures
            evidence.information[:, rows] = used.information
            evidence.overlap[:, rows] = used.overlap
            evidence.surprise[rows] = np.vecdot(innovations, innovations)[:, None]
            evidence.usual_surprise[rows] = self.usual_surprise * len(used.whitener)

    def _without(self, gone: Array) -> WhiteningFilter:
        present = np.ones((LAGS + 1, len(self.columns)), bool)
        present[:, gone] = False
        kept = np.flatnonzero(present)
        whitener = np.zeros((len(self.columns) - len(gone), len(self.mean)))
        whitener[:, kept] = _whitener(self.covariance[np.ix_(kept, kept)])
        return WhiteningFilter.of(whitener)


class Autoregression(NamedTuple):
    mean: Array
    scale: Array
    blocks: list[ChannelGroup]

    @classmethod
    def fit(cls, table: Array, scale: Array, channels: Array) -> Self:
        """Of those channels of `table`, which has no gaps."""
        mean = table.mean(0)
        scaled = (table - mean) / scale
        return cls(mean, scale, [ChannelGroup.fit(scaled, columns) for columns in _related_blocks(scaled, channels)])

    @property
    def columns(self) -> Array:
        """The channels that it has, block by block."""
        return np.concatenate([np.empty(0, int), *(block.columns for block in self.blocks)])

    def evidence(self, readings: Array) -> StepEvidence:
        """Of all but the first `LAGS` points, for the channels in `columns`, and in units of their scales."""
        scaled = np.clip((readings - self.mean) / self.scale, -MAX_SCALED, MAX_SCALED)[:, self.columns]
        lagged = sliding_window_view(scaled, LAGS + 1, axis=0).swapaxes(1, 2)
        is_nan = np.isnan(lagged)
        absent = is_nan.any(1)
        lagged = np.where(is_nan, 0, lagged)
        evidence = StepEvidence(*np.zeros((3, LAGS + 1, *absent.shape)), *np.zeros((2, *absent.shape)))
        start = 0
        for block in self.blocks:
            own = slice(start, start + len(block.columns))
            block.write_evidence(lagged[..., own], absent[:, own], StepEvidence(*(each[..., own] for each in evidence)))
            start = own.stop
        return evidence


def _related_blocks(scaled: Array, channels: Array) -> list[Array]:
    """Average-linkage clusters of channels that change together, packed side by side into blocks."""
    if len(channels) <= MAX_BLOCK_CHANNELS:
        return [channels] if len(channels) else []
    from scipy.cluster.hierarchy import linkage, to_tree  # Few rigs need it, and it is slow to import.

    changes = (scaled[LAGS:] - scaled[:-LAGS])[:, channels]
    changes /= np.linalg.norm(changes, axis=0) + 1e-12
    distances = np.maximum(1 - (changes.T @ changes) ** 2, 0)
    branches = [to_tree(linkage(distances[np.triu_indices(len(channels), 1)], "average"))]
    blocks: list[list[int]] = [[]]
    while branches:
        branch = branches.pop()
        if branch.count > MAX_BLOCK_CHANNELS:
            branches += [branch.left, branch.right]
        elif len(blocks[-1]) + branch.count <= MAX_BLOCK_CHANNELS:
            blocks[-1] += branch.pre_order()
        else:
            blocks.append(branch.pre_order())
    return [channels[sorted(block)] for block in blocks]


def _lagged(table: Array) -> Array:
    """Each point beside the `LAGS` before it: of shape (points - LAGS, (LAGS + 1) * channels)."""
    return sliding_window_view(table, LAGS + 1, axis=0).swapaxes(1, 2).reshape(len(table) - LAGS, -1)


def _whitener(covariance: Array) -> Array:
    """The last rows of the inverse Cholesky factor, which belong to the latest point."""
    count = len(covariance) // (LAGS + 1)
    return np.linalg.solve(np.linalg.cholesky(covariance).T, np.eye(len(covariance))[:, -count:]).T
