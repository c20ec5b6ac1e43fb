"""Views of the rig's features, and the ensembles of regressors that are fitted in them."""

from msgspec import Struct

from coincide.fusion.values import Array


class View(Struct, frozen=True):
    """A linear projection of some standardised columns of a row of features."""

    kind: str
    span: int
    columns: Array
    mean: Array
    gain: Array
    loadings: Array
    """With `noise`, a factor model of the standardised columns, by which unknown ones are filled in."""
    noise: float
    weights: Array

    def __post_init__(self) -> None:
        # Many read-outs use the same view, and a checkpoint holds a read-only array only once.
        for array in (self.columns, self.mean, self.gain, self.loadings, self.weights):
            array.flags.writeable = False


class Ridge(Struct, frozen=True, tag=True):
    weights: Array
    intercept: Array


class KernelRidge(Struct, frozen=True, tag=True):
    """With a Laplace kernel, centred on every `stride`th anchor (the Nyström method)."""

    stride: int
    weights: Array
    intercept: Array


class Neighbours(Struct, frozen=True, tag=True):
    """The median of the nearest anchors' targets."""

    count: int
    targets: Array


Regressor = Ridge | KernelRidge | Neighbours


class Member(Struct, frozen=True):
    view: View
    anchors: Array
    """Some of the labelled points, evenly spread in time."""
    usual_distance: float
    """From a held-out point to the nearest anchor, nearly at most."""
    regressors: list[Regressor]
    weights: list[float]


class Ensemble(Struct, frozen=True):
    members: list[Member]
    classes: bool
    """Whether the targets are indicators of classes, rather than standardised quantities."""
