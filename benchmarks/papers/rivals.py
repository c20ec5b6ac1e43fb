"""The two methods that the common-variable paper sets itself against."""

import numpy as np
import torch

from coincide.config.fit import FitSettings
from coincide.config.learning import LearningSettings, TowerSettings
from coincide.estimators.examples import from_arrays
from coincide.estimators.fitting import Fitting

RIDGE = 1e-3


def total_correlation(pairs):
    """The objective of Andrew et al. (2013), negated: the sum of all canonical correlations within the batch."""
    whitened = []
    for z in pairs.estimates.flatten(1, 2).double():
        z = (z - z.mean(0)) / len(z) ** 0.5
        root = torch.linalg.cholesky(z.T @ z + RIDGE * torch.eye(z.shape[1]))
        whitened.append(torch.linalg.solve_triangular(root, z.T, upper=False))
    return -torch.linalg.svdvals(whitened[0] @ whitened[1].T).sum().float()


def deep_cca(train, test, hidden, dims, steps, seed):
    """Each sensor's last layer on the test rows, after training the same towers for correlation."""
    learning = LearningSettings(dims=dims, batch_size=512, rate=1e-3, device="cpu")
    examples = from_arrays(train, None, learning, np.random.default_rng(seed))
    fitting = Fitting(examples, learning, FitSettings(steps=steps), seed)
    fitting.objective = total_correlation
    towers = fitting.train(fitting.new_towers(dict.fromkeys(examples.specs, TowerSettings(tower="mlp", hidden=hidden))))
    with torch.no_grad():
        return list(towers(tuple(map(torch.from_numpy, test))).numpy())


def alternating_diffusion(views, neighbours=16, rounds=2):
    """Lederman and Talmon's method: a walk steps to a near row in one sensor, then in the other.

    Only the common variable survives both steps. Each row is described by where the walk from it has spread.
    """
    walk = np.eye(len(views[0]))
    for view in views:
        x = view.reshape(len(view), -1).astype(np.float32)
        x -= x.mean(0)
        lengths = np.square(x).sum(1)
        squared = np.maximum(lengths[:, None] + lengths - 2 * x @ x.T, 0)
        reach = np.sqrt(np.sort(squared, axis=1)[:, neighbours])
        kernel = np.exp(-squared / np.outer(reach, reach)) * (squared <= np.maximum.outer(reach, reach) ** 2)
        walk = walk @ (kernel / kernel.sum(1, keepdims=True))
    return np.linalg.matrix_power(walk, rounds)
