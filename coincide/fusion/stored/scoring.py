"""The Scorer's filters, so that the rows go on after a restart as if there had been none."""

from msgspec import Struct

from coincide.fusion.values import Array


class FeatureHistory(Struct, frozen=True):
    """The latest rows, as far back as the slowest time scale looks."""

    t_ns: Array
    levels: Array
    """(rows, channels). NaN until a channel has been read."""
    present: Array
    """(rows, sensors)."""
    count: int
    """How many rows the segment has had."""


class NoveltyHistory(Struct, frozen=True):
    """What the next point's novelty needs of the points before it. Each array has an entry for each channel."""

    average: Array
    previous: Array
    repeats: Array
    """For how many points the reading has not changed."""
    log_score: float = 0.0
    latest: float | None = None


class ScorerState(Struct, frozen=True):
    features: FeatureHistory | None = None
    novelty: NoveltyHistory | None = None
