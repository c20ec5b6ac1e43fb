"""Willsky and Jones's generalised likelihood ratio test for a step in one channel, on a vector autoregression.

The autoregression predicts each point from the three before it. A step in one channel leaves a known signature in the
innovations that follow, and the test sums the evidence for it over windows of several lengths. So it uses the channel's
own past as well as the others' past and present, and finds a step in a tag whose level nothing predicts.

Real plants are far from Gaussian: they are calm for hours, and then everything moves. So the evidence is divided by
what the step does *not* explain, as in Student's t: the channel's own restlessness around the step, and the surprise
in all other channels at its onset. A start or a new mode therefore accuses nobody.

The input is a table of recent points. The output is a score and a size for each point, channel and window.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coincide.fusion.analysis.faults.readings.columns import delayed, moving_sums
from coincide.fusion.analysis.faults.readings.regression import MAX_SCALED, patterns
from coincide.fusion.values import Array

LAGS = 3
WINDOWS = (3, 6, 24)
"""In points. The shortest tells a step from a spike."""
CALM_POINTS = 12
"""Before a window, over which the channel's restlessness is measured."""
MAX_BLOCK_CHANNELS = 32
"""A larger rig is cut into blocks of related channels, so that cost grows no faster than the channels."""
RIDGE = 1e-4
RIDGE_PER_INPUT = 0.03
"""This is shared out over the points, and matters while there are few of them."""
HABITUATION = 0.5
"""The power of the recent surprise by which that at an onset is discounted."""
MAX_USUAL_SURPRISE = 3
"""In medians. A point with a larger innovation is given less weight, as under a Student-t likelihood."""


class Steps(NamedTuple):
    """Each array has the shape (windows, points, channels), and is for the window that ends at the point."""

    sizes: Array
    """In the channel's units."""
    errors: Array
    """The standard error of each size. Infinite where the channel was not present throughout."""
    own_errors: Array
    """The same, were the other channels calm."""

    def at(self, point: int) -> "Steps":
        return Steps(*(each[:, point] for each in self))


class Block(NamedTuple):
    """An autoregression of some channels, each in units of its scale."""

    columns: Array
    mean: Array
    covariance: Array
    """Of `LAGS + 1` consecutive points side by side, the latest last."""
    whitener: Array
    """Turns those points into the latest one's innovations, of unit covariance."""
    usual_surprise: float
    """The median of the mean squared innovation."""

    @classmethod
    def fit(cls, scaled: Array, columns: Array) -> Self:
        """`scaled` is the whole history, without gaps. Two rounds of iteratively reweighted least squares."""
        lagged = _lagged(scaled[:, columns])
        ridge = (RIDGE + RIDGE_PER_INPUT * lagged.shape[1] / len(lagged) ** 1.5) * np.eye(lagged.shape[1])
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
        return cls(columns, mean, covariance, whitener, usual)

    def steps(self, scaled: Array) -> Steps:
        """The steps of this block's channels. The first points only lead up to the rest."""
        pulls, information, overlap, surprise, counts = self._signatures(scaled[:, self.columns])
        present = information[0] > 0
        variance = 1 / np.maximum(information[0], 1e-12)
        own = pulls[0] ** 2 * variance
        restlessness = moving_sums(own, CALM_POINTS) / np.maximum(moving_sums(1.0 * present, CALM_POINTS), 1)
        # In a new mode the fit is steadily wrong until it is renewed. Only a surprise beyond that tells of a transient.
        excess = np.log(np.maximum(surprise / np.maximum(counts, 1) / self.usual_surprise, 1))
        lately = self.usual_surprise * np.exp(HABITUATION * moving_sums(excess, CALM_POINTS) / CALM_POINTS)
        # Of the channel's own innovations, these give the sum of squares that is left once a step is taken out.
        terms = np.stack([pulls, information, pulls[0] * overlap * variance, overlap**2 * variance], axis=2)
        sizes = np.empty((len(WINDOWS), *own.shape))
        errors = np.empty_like(sizes)
        own_errors = np.empty_like(sizes)
        for place, window in enumerate(WINDOWS):
            sums = sum(delayed(terms[age], window - 1 - age) for age in range(LAGS))
            sums = sums + moving_sums(terms[LAGS], window - LAGS) if window > LAGS else sums
            pull, weight, cross, square = np.swapaxes(sums, 0, 1)
            weight = np.maximum(weight, 1e-12)
            size = pull / weight
            after = np.maximum(moving_sums(own, window) - 2 * size * cross + size**2 * square, 0) / window
            before = delayed(restlessness, window)
            at_onset = delayed(surprise, window - 1) - 2 * size * delayed(pulls[0], window - 1)
            at_onset = np.maximum(at_onset + size**2 * delayed(information[0], window - 1), 0)
            others = at_onset / (np.maximum(delayed(counts, window - 1), 1) * delayed(lately, window, 1))
            # A channel that comes or goes changes the model, and with it the innovations, for a few points.
            is_whole = moving_sums(1 * present, window + LAGS) == window + LAGS
            sizes[place] = size
            own_errors[place] = np.where(is_whole, np.sqrt((2 * after + (1 + before) / 2) / weight), np.inf)
            errors[place] = own_errors[place] * np.sqrt((1 + others) / 2)
        return Steps(sizes, errors, own_errors)

    def _signatures(self, scaled: Array) -> tuple[Array, Array, Array, Array, Array]:
        """What each point says of a step that is 0 to `LAGS` points old, leaving out the channels that are absent.

        The first three arrays have the shape (ages, points, channels): the innovations projected on the signature, the
        signature's squared length, and its product with that of age 0. The last two have the shape (points, 1): the sum
        of the squared innovations, and their number.
        """
        count = len(self.columns)
        lagged = _lagged(np.vstack([np.full((LAGS, count), np.nan), scaled])) - self.mean
        pulls, information, overlap = np.zeros((3, LAGS + 1, len(scaled), count))
        surprise, counts = np.zeros((2, len(scaled), 1))
        for rows, gone in patterns(np.isnan(lagged).reshape(len(scaled), LAGS + 1, count).any(1)):
            if len(gone) == count:
                continue
            whitener = self._whitener_without(gone)
            signatures = np.cumsum(whitener.reshape(-1, LAGS + 1, count)[:, ::-1], axis=1).swapaxes(0, 1)
            innovations = np.nan_to_num(lagged[rows]) @ whitener.T
            pulls[:, rows] = innovations @ signatures
            information[:, rows] = (signatures**2).sum(1, keepdims=True)
            overlap[:, rows] = (signatures * signatures[0]).sum(1, keepdims=True)
            surprise[rows, 0] = (innovations**2).sum(1)
            counts[rows] = len(whitener)
        return pulls, information, overlap, surprise, counts

    def _whitener_without(self, gone: Array) -> Array:
        if not len(gone):
            return self.whitener
        present = np.ones((LAGS + 1, len(self.columns)), bool)
        present[:, gone] = False
        kept = np.flatnonzero(present)
        whitener = np.zeros((len(self.columns) - len(gone), len(self.mean)))
        whitener[:, kept] = _whitener(self.covariance[np.ix_(kept, kept)])
        return whitener


class StepModel(NamedTuple):
    mean: Array
    scale: Array
    blocks: list[Block]

    @classmethod
    def fit(cls, table: Array, scale: Array, channels: Array) -> Self:
        """Of those channels of `table`, which has no gaps."""
        mean = table.mean(0)
        scaled = (table - mean) / scale
        return cls(mean, scale, [Block.fit(scaled, columns) for columns in _related_blocks(scaled, channels)])

    def steps(self, readings: Array) -> Steps:
        scaled = np.clip((readings - self.mean) / self.scale, -MAX_SCALED, MAX_SCALED)
        found = np.full((len(Steps._fields), len(WINDOWS), *readings.shape), np.inf)
        found[0] = 0
        for block in self.blocks:
            found[..., block.columns] = block.steps(scaled)
        return Steps(*(found * self.scale))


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
