"""The gradient of the default loss and of the anchors' pull, in closed form, for `Backpropagation`.

`losses.py` and `anchors.py` define them and give their reasons. A test holds these gradients to autograd's.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from coincide.fusion.towers.anchors import Anchors
from coincide.fusion.towers.batches import TrainingBatch
from coincide.fusion.towers.losses import CCA_WEIGHT, RANKING_WEIGHT, TAIL_POWER
from coincide.fusion.values import Array


class Descent(NamedTuple):
    loss: float
    gradient: Array


def default_descent(estimates: Array, batch: TrainingBatch, offset: int) -> Descent:
    """`estimates` are of shape (sensors, groups * rows, dims), as is the gradient."""
    present, together, apart = (mask.numpy() for mask in batch[1:])
    sensors = len(estimates)
    firsts = np.arange(1 if sensors == 2 else sensors)
    seconds = (firsts - offset) % sensors
    grouped = np.ascontiguousarray(estimates).reshape(sensors, *together.shape, -1)
    first = grouped[firsts]
    second = grouped[seconds]

    is_paired = present[firsts][..., :, None] & present[seconds][..., None, :]
    is_true = is_paired & together[..., None] & np.eye(together.shape[1], dtype=bool)
    distances = np.vecdot(first, first)[..., :, None] + np.vecdot(second, second)[..., None, :] - 2 * first @ second.mT
    of_pairs = _of_distances(np.maximum(distances, 0), is_true, is_paired & apart)
    of_spread = _whiteness(grouped.reshape(-1, grouped.shape[-1]), (present & together).ravel())

    slopes = 2 * of_pairs.gradient
    gradient = CCA_WEIGHT * of_spread.gradient.reshape(grouped.shape)
    gradient[firsts] += slopes.sum(-1)[..., None] * first - slopes @ second
    gradient[seconds] += slopes.sum(-2)[..., None] * second - slopes.mT @ first
    return Descent(of_pairs.loss + CCA_WEIGHT * of_spread.loss, gradient.reshape(estimates.shape))


def anchors_descent(estimates: Array, anchors: Anchors, anchor_weight: float) -> Descent:
    offsets = estimates - anchors.targets.numpy()
    pulls = anchor_weight * _weights(anchors.present.numpy())[..., None] * offsets
    return Descent(float(np.vdot(pulls, offsets)), 2 * pulls)


def _of_distances(distances: Array, is_true: Array, is_false: Array) -> Descent:
    """All the terms that depend only on the pairs' squared distances."""
    true_weights = _weights(is_true)
    sigmoid = expit(distances)
    errors = sigmoid - np.where(is_true, np.float32(0.5), np.float32(1))
    weighted_errors = (true_weights + _weights(is_false)) * errors
    ranking = _ranking(distances, true_weights, is_true | is_false)

    loss = np.vdot(weighted_errors, errors) + RANKING_WEIGHT * ranking.loss
    loss += 2 * CCA_WEIGHT * np.vdot(true_weights, distances)
    gradient = 2 * weighted_errors * sigmoid * (1 - sigmoid) + RANKING_WEIGHT * ranking.gradient
    gradient += 2 * CCA_WEIGHT * true_weights
    return Descent(float(loss), gradient)


def _ranking(distances: Array, true_weights: Array, is_pair: Array) -> Descent:
    remoteness = TAIL_POWER * np.log1p(distances)
    pull = np.exp(-remoteness) * is_pair
    by_row = pull.sum(-1)
    by_column = pull.sum(-2)
    rivals = by_row * by_column + 1e-24
    weights = true_weights.diagonal(axis1=-2, axis2=-1)
    loss = np.vdot(true_weights, remoteness) + np.vdot(weights, np.log(rivals)) / 2

    shares = weights / (2 * rivals)
    d_pull = (shares * by_column)[..., :, None] + (shares * by_row)[..., None, :]
    return Descent(float(loss), (true_weights - pull * d_pull) * TAIL_POWER / (1 + distances))


def _whiteness(estimates: Array, is_counted: Array) -> Descent:
    """The weighted offsets sum to zero, so the centre adds nothing to the gradient."""
    weights = _weights(is_counted)
    offsets = estimates - weights @ estimates
    weighted = weights[:, None] * offsets
    misfit = np.eye(offsets.shape[1], dtype=offsets.dtype) - 2 * weighted.T @ offsets
    return Descent(float(np.vdot(misfit, misfit)), -8 * weighted @ misfit)


def _weights(mask: Array) -> Array:
    """Those of a mean over the mask."""
    return mask.astype(np.float32) / max(int(np.count_nonzero(mask)), 1)
