"""What is known of the shared variables at each time scale, and of the quantities among them."""

from typing import Literal

from msgspec import Struct

from coincide.fusion.stats.covariance import RunningCovariance
from coincide.fusion.values import Array

ScaleVerdict = Literal["cannot-tell", "nothing-shared", "shared"]


class ModelState(Struct, frozen=True):
    """A set is a sensor, or in the towers' scale a half of the towers."""

    sizes: tuple[int, ...]
    """The features of each set."""
    origin: Array
    """For each feature, the value that the covariances are counted from. NaN until its set has been known."""
    levels: RunningCovariance
    steps: RunningCovariance
    """Of the differences between successive points."""
    weights: Array
    """(features, directions). They take centred features to variables of unit variance."""
    persistence: Array
    """For each direction: how well one set predicts another's next point. The most fundamental has the most."""
    shares: Array
    """(sets, directions): each set's part in the variable's variance."""
    unseen_levels: Array
    unseen_steps: Array
    """(points, 2, directions): what two halves of the sets made of the latest points, before those were learned."""
    are_alike: bool
    """Whether there are two sets with the same features. Each then learns from the other's points too."""
    points: int = 0
    """How many it has learned from."""


class ProofState(Struct, frozen=True):
    numbers: Array
    """For each direction, the number in its name, or 0."""
    passed: Array
    """For each direction, whether it has ever passed its own test."""
    strengths: Array
    scores: Array
    """For each direction, the evidence on the latest points, in standard deviations of what chance gives."""
    issued: int = 0
    """The last number given, which is never given again."""
    looks: int = 0
    """How often it has been tested."""
    proven: bool = False
    verdict: ScaleVerdict = "cannot-tell"
    beat_shifts: bool = False
    """At the latest look."""


class InterimState(Struct, frozen=True):
    points: list[Array] = []
    """The latest points' levels, and which sensors were known at each. None are kept while the rig is shared."""
    untested: int = 0
    """How many of them came after the latest look."""
    looks: int = 0
    p_value: float = 1.0
    """At the latest look."""
    t_ns: Array | None = None
    """The times of the points."""
    shows_timing: Array | None = None
    """For each sensor, whether uneven timing shows in these points."""


class SpanTerms(Struct, frozen=True):
    """The means of which a slow scale's features are the mean."""

    values: Array
    known: Array
    until_ns: int


class ScaleState(Struct, frozen=True):
    model: ModelState
    proof: ProofState
    loadings: Array
    """(features, directions): each variable's correlation with the scale's features."""
    shares: Array
    """(sensors, directions): how much each sensor carries each variable."""
    stride: int = 1
    """Points lie this many times their least spacing apart."""
    latest: Array | None = None
    """(points, 2, dims): the estimates on which the towers' variables are told from their harmonics."""
    pending: list[Array] = []
    """Points that wait for their batch."""
    terms: SpanTerms | None = None
    interim: InterimState = InterimState()
    pending_ns: Array | None = None
    """The times of the points that wait."""


class QuantitiesState(Struct, frozen=True):
    paces_rows: dict[str, float] = {}
    """For each variable that stands for a quantity, how long it takes to change."""
    history: dict[str, Array] = {}
    """Every variable at the same evenly spaced moments. NaN before it had its name."""
    spacing_rows: int = 0
    unreviewed: int = 0
    """How many of the moments came after the quantities were chosen."""


class VariablesState(Struct, frozen=True):
    space: str
    period_ns: int
    scales: list[ScaleState]
    """The towers', and then one for each span that the data has reached."""
    quantities: QuantitiesState = QuantitiesState()
    verdict: ScaleVerdict = "cannot-tell"
    """Of all scales together."""
