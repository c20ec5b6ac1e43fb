"""What the status says of the variables and their time scales."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.sharing.variables.scale import VariableScale
from coincide.fusion.stats.blocks import block_of_each
from coincide.fusion.stored.variables import ScaleVerdict
from coincide.fusion.values import NS_PER_S, Array

MAX_CARRIERS = 4
MAX_SENSORS = 8
_MIN_SHARE = 0.02


class Carrier(Struct):
    """A feature that follows a variable closely."""

    sensor: str
    """The sensor that has this feature."""
    channel: str
    """The channel that has this feature, by the name that the sensor gives it."""
    feature: str
    """What is taken of the channel: its `level`, its `trend`, or its strength in a `band` of frequencies."""
    band_hz: tuple[float, float] | None
    """The lowest and the highest frequency of the band, if the feature is one."""
    correlation: float
    """The correlation of this feature with the variable."""


class VariableStatus(Struct):
    scale_s: float
    """The span of time that the variable looks back over."""
    strength: float
    """The rank correlation of two halves of the sensors, on unseen points: the last 512, or all with `--final`."""
    sensors: dict[str, float]
    """Up to 8 sensors that carry the variable, each with its share of what they have in common."""
    carriers: list[Carrier]
    """The four features that follow the variable most closely."""


class ScaleStatus(Struct):
    scale_s: float
    """The span of time that this scale looks back over."""
    verdict: ScaleVerdict
    """Whether anything is shared at this scale. `cannot-tell` means too few points, or only a cycle or drift."""
    points: int
    """How many points this scale has learned from. It takes one every half span."""


class QuantityStatus(Struct):
    variable: str
    """The name of the variable that shows it best."""
    sensors: list[str]
    """The names of all the sensors that see it."""
    scale_s: float
    """How long it takes to change: after this time, its correlation with its earlier self has fallen to 0.37."""
    strength: float
    """The strength of its variable."""


class VariablesStatus(Struct):
    quantities: list[QuantityStatus]
    """Each distinct thing that is shared, once, the clearest first."""
    needed_s: float | None
    """While the verdict is `cannot-tell`, the least further data that it would take to tell."""
    variables: dict[str, VariableStatus]
    """Every variable that has been proven, scale by scale, with the most fundamental of each scale first."""
    hidden_variables: int
    """How many of the towers' variables are not functions of those before them. An angle counts as 2."""
    scales: list[ScaleStatus]


def describe(
    scale: VariableScale, published: Collection[str], period_ns: int, channels: Mapping[str, Sequence[str]]
) -> dict[str, VariableStatus]:
    """`channels` names each sensor's channels, as the features have them."""
    state = scale.state
    sensors = scale.layout.sensors
    period_s = period_ns / NS_PER_S
    terms = scale.layout.terms(scale.span)
    labels = [(sensor, channel) for sensor in sensors for channel in channels[sensor]]
    owners = block_of_each(scale.layout.sizes(scale.span))
    kinds = terms.kinds
    bands_hz = (terms.bands / period_s).tolist()

    def carrier(feature: int, correlation: float) -> Carrier:
        channel, term = divmod(feature, terms.count)
        low, high = bands_hz[term]
        band_hz = (float(f"{low:.3g}"), float(f"{high:.3g}")) if kinds[term] == "band" else None
        return Carrier(*labels[channel], kinds[term], band_hz, round(correlation, 2))

    described = {}
    for name, direction in zip(scale.names, scale.named, strict=True):
        if name not in published:
            continue
        shares = state.shares[:, direction]
        loadings = state.loadings[:, direction]
        leading = [i for i in (-shares).argsort()[:MAX_SENSORS] if shares[i] >= _MIN_SHARE]
        described[name] = VariableStatus(
            scale_s=scale.rows * period_s,
            strength=round(float(state.proof.strengths[direction]), 3),
            sensors={scale.sets[i]: round(float(shares[i]), 2) for i in leading},
            carriers=[carrier(i, float(loadings[i])) for i in _closest(loadings, owners)],
        )
    return described


def _closest(loadings: Array, owners: Array) -> list[int]:
    """The features with the largest loadings, but not all of one sensor."""
    order = (-np.abs(loadings)).argsort()
    chosen = order[:MAX_CARRIERS].copy()
    if (owners[chosen] == owners[chosen[0]]).all():
        chosen[-1] = order[(owners[order] != owners[chosen[0]]).argmax()]
    return chosen.tolist()
