"""The finest scale: the towers' curved embedding, straightened.

Of all functions of a hidden variable, the smoothest last longest. So `z` is expanded in random Fourier features
(Rahimi and Recht, 2007), and the fit seeks what one half of the sensors can tell of the other half a moment later.
The hidden variables then come first and nearly linear, and their harmonics later.
"""

from functools import cache
from itertools import compress
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.special import ndtri

from coincide.fusion.analysis.sharing.variables.harmonics import independent
from coincide.fusion.analysis.sharing.variables.model import CcaModel, FeaturePoints, halves
from coincide.fusion.analysis.sharing.variables.proof import Proof
from coincide.fusion.analysis.sharing.variables.scale import OVERLAP, RigStanding, VariableScale
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stats.blocks import block_starts
from coincide.fusion.stats.places import rearranged
from coincide.fusion.stored.variables import ScaleState
from coincide.fusion.values import Array

_WAVES = 224
_LENGTHS = 1.8, 3.6
"""The range of the kernel's length scales, in the units of `z`. The losses keep a true pair within about 1."""
_MEMORY_POINTS = 20_000
_MAX_STRIDE = 16
_MIN_FADING = 0.12
_MAX_FADING = 0.5
"""The stride keeps the share of the first variable that is forgotten from point to point between these two."""
_POINTS_PER_STRIDE = 96
"""A longer stride gives fewer points, so it must wait until there are enough."""
_MIN_LOADING = 0.3
_MIN_LIKENESS = 0.6
"""A refitted variable that correlates less with the one that the stream tested is another, and has no evidence."""
_HARMONICS_POINTS = 384
"""So many points are kept, to tell the variables from their harmonics."""
_MAX_ATTRIBUTED_ESTIMATES = 2048
"""The towers' shares are measured on at most so many estimates of a batch."""
_ATTRIBUTION_MEMORY_POINTS = 256


class TowerProjection(Struct, frozen=True):
    weights: Array
    offsets: Array

    def __call__(self, frames: Frames) -> Array:
        return self.of(frames.z)

    def of(self, z: Array) -> Array:
        return self.weights.dot(_expanded(z).T) - self.offsets


class TowerScale(VariableScale):
    def __init__(self, schema: Schema, state: ScaleState | None = None) -> None:
        if state is None:
            model = CcaModel.empty([_WAVES, _WAVES], are_alike=True)
            directions = len(model.persistence)
            loadings = np.zeros((sum(schema.features.channels), directions))
            state = ScaleState(model, Proof.empty(model), loadings, np.zeros((len(schema.towers), directions)))
        super().__init__(1, 1, schema.features, tuple(schema.towers), state)
        self._members = schema.towers
        self._fundamental: tuple[ScaleState, list[str]] | None = None

    def fundamental(self) -> list[str]:
        """The towers make many curves of one quantity. They are told apart only when asked, as that takes a while."""
        if self.state.latest is None:
            return []
        if self._fundamental is None or self._fundamental[0] is not self.state:
            weights, _ = _linear_map(self.model)
            is_new = independent(_expanded(self.state.latest) @ weights[:, self.named])
            self._fundamental = self.state, list(compress(self.names, is_new))
        return self._fundamental[1]

    def clearer_than(self, direction: int) -> Array:
        """Only those before it count, since later ones may be its own harmonics."""
        order = self.model.order.tolist()
        return np.intersect1d(super().clearer_than(direction), order[: order.index(direction)]).astype(int)

    def projection(self, left_out: frozenset[str]) -> TowerProjection:
        """`z` is already made without the sensors that are `left_out`."""
        weights, offsets = _linear_map(self.model)
        return TowerProjection(weights[:, self.named].T.copy(), offsets[self.named, None])

    def updates(self, frames: Frames) -> Array:
        return frames.features.scales[0].rows

    def sample(self, frames: Frames, rows: Array, left_out: frozenset[str]) -> list[Array]:
        """Each tower's estimate, as (points, towers, dims), and the readings."""
        estimates = np.where(self._sound(left_out)[:, None, None], frames.estimates[:, rows], np.nan).swapaxes(0, 1)
        return [estimates, frames.features.scales[0].values[1 + rows]]

    def variables(self, sample: list[Array]) -> Array:
        counts = self._present(sample).sum(1, keepdims=True)
        z = np.nansum(sample[0], 1) / np.where(counts, counts, np.nan)
        return self.projection(frozenset()).of(z.astype(np.float32))

    def fit_whole(self, sample: list[Array], spacing_rows: int, is_proven: bool, p_value: float) -> None:
        """The towers have seen all of it, so it proves nothing. What was proven on the way is fitted again.

        The evidence stays the stream's. Towers learn a brief recording by heart, which no held-out stretch would show.
        """
        if self.names:
            means, counts = self._halves(sample[0])
            model = self.model.refitted(FeaturePoints(_expanded(means).reshape(len(means), -1), counts > 0))
            paired = means[counts.all(1)]
            spread_out = paired[:: 1 + len(paired) // _HARMONICS_POINTS]
            is_same = model.likeness_to(self.model) >= _MIN_LIKENESS
            is_same[model.order[0]] = True  # The first stands for whatever the scale was proven to share.
            proof = replace(self.proof, scores=np.where(is_same, self.proof.scores, 0))
            self._adopt(replace(self.state, model=model, proof=proof, latest=spread_out))

    def seen_by(self, direction: int) -> list[str]:
        """A tag that shares its tower with others must follow the variable itself."""
        loadings = np.abs(self.state.loadings[:, direction])
        closest = np.maximum.reduceat(loadings, block_starts(self.layout.channels))
        following = {
            name for name, loading in zip(self.layout.sensors, closest, strict=True) if loading >= _MIN_LOADING
        }
        groups = [self._members[tower] for tower in super().seen_by(direction)]
        return [name for members in groups for name in members if len(members) == 1 or name in following]

    @property
    def _is_steady(self) -> bool:
        """Young towers change fast. Among tags the other scales give the answer, so this one may lag."""
        return self.layout.are_tags

    def _present(self, sample: list[Array]) -> Array:
        return np.isfinite(sample[0][..., 0])

    def _halves(self, estimates: Array) -> tuple[Array, Array]:
        """The mean estimate of each half of the towers, as (points, 2, dims), and how many were present in it."""
        first = halves(self.state.shares[:, self.model.order[0]])
        present = np.isfinite(estimates[..., 0])
        counts = np.column_stack([present[:, half].sum(1) for half in (first, ~first)])
        sums = np.stack([np.nansum(estimates[:, half], 1) for half in (first, ~first)], 1)
        return (sums / counts.clip(1)[..., None]).astype(np.float32), counts

    def remapped(self, change: RigChange) -> Self:
        if not (change.has_other_features or change.has_other_towers):
            return self
        loadings = rearranged(self.state.loadings, change.channel_places, axes=(0,))
        shares = rearranged(self.state.shares, change.tower_places, axes=(0,))
        return type(self)(change.new, replace(self.state, loadings=loadings, shares=shares))

    def _learned(self, batch: list[Array], rig: RigStanding) -> ScaleState:
        state = self.state
        estimates, readings, _ = batch
        means, counts = self._halves(estimates)
        expanded = _expanded(means)
        # Young towers change fast, so the memory grows with their age.
        memory_points = min(max(state.model.points / 2, len(means)), _MEMORY_POINTS)
        points = FeaturePoints(expanded.reshape(len(expanded), -1), counts > 0)
        model = self._advanced(points, memory_points)
        proof = self.proof.revised(model, rig.is_proven, may_prove=rig.may_prove)

        # The loadings and the shares are moving averages over the batches.
        weights, _ = _linear_map(model)
        new_loadings = _unit(readings).T @ _unit(expanded.mean(1) @ weights)
        rate = len(expanded) / (len(expanded) + min(state.model.points, _ATTRIBUTION_MEMORY_POINTS))
        loadings = state.loadings + rate * (new_loadings - state.loadings)
        shares = state.shares + rate * (_tower_shares(estimates, weights) - state.shares)

        # Dense points hasten a proof. Where none can come of them, they would only mix the harmonics in.
        is_straightening = proof.verdict == "shared" or (not rig.may_prove and proof.passed.any())
        stride = _stride(model, state.stride, len(expanded)) if is_straightening else 1
        latest = means[OVERLAP:][counts[OVERLAP:].all(1)]
        if state.latest is not None:
            latest = np.concatenate([state.latest, latest])
        return ScaleState(model, proof, loadings, shares, stride, latest[-_HARMONICS_POINTS:])


@cache
def _waves(dims: int) -> tuple[Array, Array]:
    """Their frequencies and phases. They come from raw bits, as only those stay the same from one NumPy to the next."""
    uniform = (np.random.PCG64(0).random_raw((1 + dims, _WAVES)) + 0.5) / 2.0**64
    frequencies = ndtri(uniform[1:]) / np.geomspace(*_LENGTHS, _WAVES)
    return frequencies.astype(np.float32), (2 * np.pi * uniform[0]).astype(np.float32)


def _expanded(z: Array) -> Array:
    frequencies, phases = _waves(z.shape[-1])
    angles = z @ frequencies
    angles += phases
    return np.cos(angles, out=angles)


def _linear_map(model: CcaModel) -> tuple[Array, Array]:
    """The weights and offsets that read the variables from one expanded estimate, which stands for both halves."""
    weights = model.weights[:_WAVES] + model.weights[_WAVES:]
    offsets = model.centre @ model.weights
    return weights.astype(np.float32), offsets.astype(np.float32)


def _tower_shares(estimates: Array, weights: Array) -> Array:
    """(towers, directions): the correlation of each tower's version of a variable with the others', as a share."""
    step = 1 + estimates[..., 0].size // _MAX_ATTRIBUTED_ESTIMATES
    own = _unit(_expanded(estimates[::step]) @ weights)
    others = _unit(own.sum(1, keepdims=True) - own)
    correlations = (own * others).sum(0).clip(0)
    return correlations / (correlations.sum(0) + 1e-9)


def _stride(model: CcaModel, stride: int, newest: int) -> int:
    """Harmonics fall behind only if the points lie far enough apart for something to be forgotten."""
    steps = model.unseen_steps[-newest:, :, model.order[0]]
    fading = 2 * steps.prod(1).mean()
    if fading < _MIN_FADING and 2 * stride <= min(_MAX_STRIDE, model.points / _POINTS_PER_STRIDE):
        return 2 * stride
    return max(1, stride // 2) if fading > _MAX_FADING else stride


def _unit(x: Array) -> Array:
    """Centred and of length one along the first axis. Missing values become zero."""
    known = np.isfinite(x)
    centred = np.where(known, x - np.nansum(x, 0) / known.sum(0).clip(1), 0)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-30)
