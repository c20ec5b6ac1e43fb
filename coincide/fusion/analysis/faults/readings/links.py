"""A sign test on Haar wavelet details: which channels move together, in a way that drifting signals do not by chance.

Levels of unrelated slow signals correlate, but their ups and downs do not. So the signs of the details are correlated,
at several scales: between every two channels, and between each channel and its expected value. The input is the
history, and the output a symmetric matrix of links.
"""

import numpy as np

from coincide.fusion.values import Array

SCALES = 4
"""Details span 2, 8, 32 and 128 points."""
MIN_CORRELATION = 0.2
TWIN_POINTS = 128
MIN_TWIN_FIT = 0.998
"""The squared correlation of two logs of one probe. Only rounding keeps it under 1."""
RISK = 1e-3
"""That one look finds any link among independent channels, by Hoeffding's inequality."""


def find_links(readings: Array, expected: Array, precision: Array) -> Array:
    """Of shape (channels, channels). One that follows only its expected value is linked to its best predictor."""
    count = readings.shape[1]
    min_evidence = 2 * np.log(SCALES * max(count, 1) ** 2 / RISK)
    linked = np.zeros((count, count), bool)
    followed = np.zeros(count, bool)
    means = np.stack([readings, expected], axis=1)
    for _ in range(SCALES):
        means = means[len(means) % 4 :]
        if len(means) < 2 * min_evidence:
            break
        own, others = np.nan_to_num(np.sign(means[1::2] - means[::2])).astype(np.float32).swapaxes(0, 1)
        # Two channels that both mostly rise agree in sign without moving together.
        own = own - own.mean(0) * (own != 0)
        # Two channels have had only as many chances to agree as there are details at which both have moved.
        squares = own**2
        chances = squares.T @ squares
        linked |= np.abs(own.T @ own) > _bar(chances, min_evidence)
        followed |= (own * others).sum(0) > _bar(np.abs(own * others).sum(0), min_evidence)
        fours = means.reshape(-1, 4, 2, count)
        known = (~np.isnan(fours)).sum(1)
        means = np.nansum(fours, axis=1) / np.where(known, known, np.nan)
    np.fill_diagonal(linked, False)
    ties = np.abs(precision) / np.sqrt(precision.diagonal())
    np.fill_diagonal(ties, 0)
    alone = followed & ~linked.any(1) & ties.any(1)
    best = ties[alone].argmax(1)
    linked[alone, best] = True
    linked[best, alone] = True
    return linked


def find_twins(table: Array, candidates: Array) -> dict[int, int]:
    """For each channel whose every change is that of an earlier one, scaled, the first such one."""
    changes = np.diff(table[-TWIN_POINTS:], axis=0) * candidates
    changes /= np.linalg.norm(changes, axis=0) + 1e-300
    later, earlier = np.nonzero(np.tril((changes.T @ changes) ** 2 > MIN_TWIN_FIT, -1))
    return dict(zip(later[::-1].tolist(), earlier[::-1].tolist(), strict=True))


def _bar(chances: Array, min_evidence: float) -> Array:
    """The agreeing signs, less the opposed ones, that are both significant and large."""
    return np.maximum(MIN_CORRELATION * chances, np.sqrt(min_evidence * chances))
