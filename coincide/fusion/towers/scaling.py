"""Brings readings in any unit to about unit size, by their winsorised mean and deviation, and then by ZCA whitening."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from coincide.fusion.stats.cca import whiten

LIMIT = 8.0
"""Scaled readings are clamped to this many standard deviations."""

_WILD_SHARE = 0.005  # of the readings at either end, which do not count towards centre and scale
_RIDGE = 0.001  # keeps whitening from blowing up directions that hold only noise
_MIN_VARIANCE = 1e-6
_MAX_READINGS = 1 << 17


class Scaler(nn.Module):
    """Centres and scales each channel, and clamps wild values.

    A constant channel comes out as zero. So does one that has not been read yet, which is NaN.
    """

    centre: Tensor
    gain: Tensor

    def __init__(self, channels: tuple[int, ...]) -> None:
        """`channels` are the last axes of the input; readings along all other axes share their statistics."""
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels, dtype=torch.float64))
        self.register_buffer("gain", torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        # Whole lines at a time: broadcasting over just three colours is five times slower.
        lines = x
        centre = self.centre
        gain = self.gain
        if x.ndim > centre.ndim + 1:
            lines = x.flatten(-2)
            centre = centre.tile(x.shape[-2])
            gain = gain.tile(x.shape[-2])
        precision = torch.promote_types(x.dtype, torch.float32)  # a faint signal on a huge mean needs all of float64
        return (
            lines.to(precision, copy=True)
            .sub_(centre.to(precision))
            .float()
            .mul_(gain)
            .clamp_(-LIMIT, LIMIT)
            .nan_to_num_(0.0)
            .reshape(x.shape)
        )

    def follow(self, x: Tensor, share: float) -> None:
        """Moves that share of the way towards the statistics of `x`."""
        x = x.reshape(-1, *self.centre.shape)
        stride = math.ceil(x.numel() / max(_MAX_READINGS, 256 * self.centre.numel()))
        x = x[::stride].double()
        if x.isnan().any():
            middle = x.nanmedian(0).values
            x = torch.where(x.isnan(), torch.where(middle.isnan(), self.centre, middle), x)
        wild = int(_WILD_SHARE * len(x))
        low = x.kthvalue(1 + wild, dim=0).values
        high = x.kthvalue(len(x) - wild, dim=0).values
        winsorised = x.clamp(low, high)
        centre = winsorised.mean(0)
        spread = winsorised.std(0, correction=0)
        # A channel that rarely leaves one value has only its wild readings to give it a scale.
        spread = torch.where(_varies(spread, centre), spread, x.std(0, correction=0))
        known = torch.where(self.gain > 0, 1 / self.gain.double(), spread)
        spread = known.lerp(spread, share)
        # A channel that had no scale was not heeded, so it can take its new centre at once.
        self.centre.copy_(torch.where(self.gain > 0, self.centre.lerp(centre, share), centre))
        self.gain.copy_(torch.where(_varies(spread, centre), 1 / spread, 0))


def _varies(spread: Tensor, centre: Tensor) -> Tensor:
    return spread > 1e-13 * centre.abs() + 1e-30


class Whitener(nn.Module):
    """Removes correlation between scaled inputs, so that weak directions are learned as fast as strong ones.

    The matrix is the symmetric one, which changes smoothly with the data: the layers after it are not upset.
    """

    matrix: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.eye(inputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.matrix

    def follow(self, x: Tensor, share: float) -> None:
        covariance = x.T.double() @ x.double() / len(x)
        whitening = whiten(covariance.cpu().numpy(), _RIDGE)
        whitening = whitening._replace(floor=whitening.floor + _MIN_VARIANCE)
        # With few strong directions this keeps the mean square at one, without inflating silence.
        boost = np.mean(whitening.variances / (whitening.variances + whitening.floor)).clip(0.05) ** -0.5
        self.matrix.lerp_(torch.from_numpy(boost * whitening.matrix @ whitening.axes.T).to(self.matrix), share)
