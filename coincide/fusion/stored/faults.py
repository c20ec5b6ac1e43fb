"""What the readings' alarm has learned. Its fits are not stored, since they follow from the history.

Arrays have an entry for each column of the schema's readings, and tables a row for each point.
"""

from typing import TypeVar

from msgspec import Struct, convert

from coincide.fusion.values import Array

Kind = TypeVar("Kind", bound=Struct)


def recast(source: Struct, kind: type[Kind]) -> Kind:
    """A working struct as the stored one that has the same fields, or the other way round. Arrays are shared."""
    return convert(source, kind, from_attributes=True, dec_hook=lambda _, array: array)


class HistoryState(Struct, frozen=True):
    t_ns: Array
    readings: Array
    faulty: Array
    residuals: Array
    step_scores: Array


class RegressionState(Struct, frozen=True):
    mean: Array
    scale: Array
    precision: Array


class RelationState(Struct, frozen=True):
    columns: Array
    """The channel, and then its witnesses."""
    regression: RegressionState


class AnchorState(Struct, frozen=True):
    regression: RegressionState
    errors: Array
    known: Array
    points: int


class HabitsState(Struct, frozen=True):
    counts: Array
    is_mature: Array
    low: Array
    high: Array
    spread: Array
    widest_spread: Array
    moving_share: Array
    small_change: Array
    large_change: Array
    longest_flat: Array


class StartState(Struct, frozen=True):
    channel: int
    rest: float
    running: float


class FindingState(Struct, frozen=True):
    channel: int
    symptom: str
    since_ns: int
    size: float
    reading: float
    relation: RelationState
    error: float
    low: float
    high: float
    tolerance: float
    rival: int | None = None
    offset: float = 0.0
    evidence: float = 0.0
    sound_since_ns: int = 0
    age: int = 0
    unfollowed: float = 0.0
    is_proven: bool = False
    excuse: StartState | None = None


class AngleState(Struct, frozen=True):
    channel: int
    start: float
    turn: float
    centre: float


class HourlyMeansState(Struct, frozen=True):
    hours: Array
    levels: Array
    spacing_ns: int


class WatchState(Struct, frozen=True, kw_only=True):
    history: HistoryState
    recent: HistoryState | None = None
    fitted: int
    """The last fit rested on so many of the history's first points."""
    learned: int
    until_fit: int
    kinds: list[str]
    angles: list[AngleState] = []
    habits: HabitsState | None = None
    flat: Array
    findings: list[FindingState] = []
    lapsed: list[FindingState] = []
    """The excused steps are stored here too. They are those that have an `excuse`."""
    deferred: list[FindingState] = []
    silent: list[RelationState] = []
    anchors: list[AnchorState] = []
    hourly: HourlyMeansState | None = None


class CovarianceState(Struct, frozen=True):
    weight: float
    mean: Array
    covariance: Array


class DistanceState(Struct, frozen=True):
    moments: CovarianceState
    pool: Array
    precision: Array | None = None
    log_threshold: float | None = None


class NoveltyState(Struct, frozen=True):
    distance: DistanceState
    most_repeats: Array
    longest: Array
    features: Array
    log_scores: Array
    latest: float | None = None
    excess: int = 0
    unlearned: float = 0.0
    is_novel: bool = False
    contributions: Array | None = None


class CorrectionState(Struct, frozen=True):
    moments: CovarianceState
    errors: Array
    weights: Array


class FaultsState(Struct, frozen=True, kw_only=True):
    watch: WatchState
    novelty: NoveltyState
    space: str = ""
    corrections: dict[str, CorrectionState] = {}
    """By tower, for the estimates in that space."""
    points: int = 0
    """How many have been seen, of which a fast rig's watch takes every few."""
    points_per_lag: float = 4.0
