"""What is told of the read-outs of references and labels."""

from typing import Literal

from msgspec import Struct

from coincide.fusion.analysis.readouts.target_values import Refusal
from coincide.fusion.values import Term, Tree


class Quality(Term):
    NO_READER = "no-reader", "It needs three values, and of a label two classes."
    UNTESTED = "untested", "Too few values have come since its first fit to say how good it is."
    USEFUL = "useful", "It predicts new values better than always guessing the mean, or the commonest class."
    NO_BETTER = "no-better", "It predicts new values no better than always guessing the mean, or the commonest class."


class TargetStatus(Struct, frozen=True, kw_only=True):
    role: Literal["reference", "label"]
    """`reference` or `label`."""
    quality: Quality
    """`no-reader`, `untested` for nine predictions, then `useful`, or `no-better` past 0.9 of the baseline."""
    values: int
    """How many are kept."""
    waiting: int
    """Values ahead of the tuples."""
    thinned: int
    """Values let go to save memory."""
    wild: int
    """Values left out of the fit."""
    refused: dict[Refusal, int]
    """By reason."""
    last_problem: str | None
    """The latest, in words."""
    tested: int
    """The latest values, up to 512, that were predicted before they came."""
    error: float | None
    """On those: the mean absolute error, or the share of wrong labels."""
    baseline_error: float | None
    """The same for always guessing the mean."""
    validation_error: float | None
    """The same on held-out blocks of the fit."""
    views: list[str]
    """As `kind/span`, the best first."""
    reach_s: float
    """How old a new value may be."""


class ReferencesStatus(Struct, frozen=True):
    readouts: dict[str, TargetStatus]


class Entry(Struct, frozen=True):
    t_ns: int
    value: float | str | list[float]
    use: str
    """`used`, `wild` or `waiting`."""


def describe(name: str, status: Tree) -> list[str]:
    """A read-out's published status in words."""
    quality = Quality(status["quality"])  # type: ignore[call-arg]  # a lookup takes no meaning
    line = f"Read-out {name}, from {status['values']:,} values: {quality}. {quality.meaning}"
    if quality in (Quality.USEFUL, Quality.NO_BETTER):
        line += (
            f" Error on {status['tested']} new values: {status['error']:.3g}, against {status['baseline_error']:.3g}."
        )
    return [line, *filter(None, [status["last_problem"]])]
