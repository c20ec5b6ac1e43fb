"""What is told of the read-outs of references and labels."""

from typing import Literal

from msgspec import Struct

from coincide.fusion.readouts.target_values import Refusal
from coincide.fusion.values import Term, Tree


class Quality(Term):
    NO_READER = "no-reader", "It needs three values, and of a label two classes."
    UNTESTED = "untested", "Too few values have come since its first fit to say how good it is."
    USEFUL = "useful", "It predicts new values better than always guessing the mean, or the commonest class."
    NO_BETTER = "no-better", "It predicts new values no better than always guessing the mean, or the commonest class."


class TargetStatus(Struct, frozen=True, kw_only=True):
    """An error is the mean absolute one in the reference's units, or the share of wrong labels."""

    role: Literal["reference", "label"]
    quality: Quality
    values: int
    waiting: int
    thinned: int
    wild: int
    refused: dict[Refusal, int]
    last_problem: str | None
    tested: int
    """The latest values that were predicted before they came. The next two errors are of those."""
    error: float | None
    baseline_error: float | None
    validation_error: float | None
    views: list[str]
    """As `kind/span`, the best first."""
    reach_s: float


class ReferencesStatus(Struct, frozen=True):
    readouts: dict[str, TargetStatus]


class Entry(Struct, frozen=True):
    t_ns: int
    value: float | str | list[float]
    use: str
    """`used`, `wild` or `waiting`."""


def describe(name: str, status: Tree) -> list[str]:
    """A read-out's published status in words."""
    quality = Quality(status["quality"])
    line = f"Read-out {name}, from {status['values']:,} values: {quality}. {quality.meaning}"
    if quality in (Quality.USEFUL, Quality.NO_BETTER):
        line += (
            f" Error on {status['tested']} new values: {status['error']:.3g}, against {status['baseline_error']:.3g}."
        )
    return [line, *filter(None, [status["last_problem"]])]
