"""Which channels or pixels carry the common variable.

Replacing a sensor's input by that of another moment moves its estimate away from the other sensors'. That loss of
agreement is shared out among the inputs by integrated gradients (Sundararajan, Taly and Yan, 2017), sampled at one
random point of each path. An input that only this sensor sees may well move the estimate, but as often towards the
others as away, so its share cancels. The size of the gradient alone would light it up.
"""

import math
from collections.abc import Collection
from functools import partial

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from coincide.daemon.page.columns import rounded
from coincide.fusion.alignment.images import is_image
from coincide.fusion.stats.average import mean_and_count
from coincide.fusion.towers.towers import Tower
from coincide.fusion.values import Array, SensorBatch, Tree
from coincide.offline.report.test_set import TestSet

PATHS = 2048
_MAX_VALUES_AT_ONCE = 1 << 20


def attribution(test_set: TestSet, sensors: Collection[str]) -> list[Tree]:
    """For each of those sensors that has a tower of its own and more than one input, their shares."""
    model = test_set.model
    found = []
    estimates = model.embed(test_set.tuples)
    for index, name in enumerate(model.sensors):
        others, count = mean_and_count(np.delete(estimates, index, axis=0), axis=0)
        present = ~np.isnan(estimates[index, :, 0])
        usable = np.flatnonzero(present[test_set.rows] & present[test_set.partners] & (count[test_set.rows, 0] > 0))
        if name in sensors and len(usable) and math.prod(model.specs[name].input_shape) > 1:
            batch = test_set.tuples.sensors[name]
            drawn = test_set.rng.choice(usable, PATHS)
            tower = model.towers.by_name[name]
            blame = _blame(tower, batch, others, test_set.rows[drawn], test_set.partners[drawn], test_set.rng)
            found.append({"sensor": name, **_summed(blame, batch)})
    return found


def _blame(
    tower: Tower, batch: SensorBatch, others: Array, rows: Array, partners: Array, rng: np.random.Generator
) -> Array:
    """For each value of the input, its part in the distance from `others` that lagging adds."""
    tensor = partial(torch.tensor, dtype=torch.float32, device=tower.head.weight.device)
    shape = batch.spec.input_shape
    total = tensor(np.zeros(shape))
    parts = min(len(rows), 1 + total.numel() * PATHS // _MAX_VALUES_AT_ONCE)
    for some in np.array_split(np.arange(len(rows)), parts):
        true, lagged = (tensor(batch.inputs(batch.ends[each[some]])) for each in (rows, partners))
        target = tensor(others[rows[some]])
        share = tensor(rng.random((len(some),) + (1,) * len(shape)))
        between = true.lerp(lagged, share).requires_grad_()
        (slope,) = torch.autograd.grad((tower(between) - target).square().sum(), between)
        total += (slope * (lagged - true)).nan_to_num(0, 0, 0).sum(0)
    return total.cpu().numpy()


def _summed(blame: Array, batch: SensorBatch) -> Tree:
    """By pixel, by channel or, for a window of one channel, by age."""
    spec = batch.spec
    if spec.points and math.prod(spec.shape) == 1:
        ages_s = np.arange(1 - spec.points, 1) / spec.grid_hz
        stride = math.ceil(spec.points / 100)
        shares = _shares(np.add.reduceat(blame.ravel(), np.arange(0, spec.points, stride)))
        return {"kind": "window", "ages_s": rounded(ages_s[::stride], 6), "shares": shares}
    blame = blame.sum(0) if spec.points else blame
    if not is_image(spec.shape):
        return {"kind": "channels", "shares": _shares(blame.ravel())}
    frame = batch.samples[-1].reshape(*spec.shape[:2], -1).astype(np.float32)
    colours = frame[..., :3] if frame.shape[2] >= 3 else frame[..., :1].repeat(3, axis=2)
    pixels = gaussian_filter(blame.reshape(frame.shape).sum(2), sigma=1)
    return {
        "kind": "pixels",
        "shares": _shares(pixels),
        "frame": rounded((colours - colours.min()) / (np.ptp(colours) or 1), 2),
    }


def _shares(blame: Array) -> list[object]:
    positive = np.maximum(blame, 0)
    return rounded(positive / (positive.sum() or 1), 6)
