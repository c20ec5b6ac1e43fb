"""What is told of the read-outs of references and labels."""

from typing import Literal

from msgspec import Struct

from coincide.fusion.analysis.readouts.parsing import ValueRefusal
from coincide.fusion.values import Term, Tree

MIN_VALUES = 3
_TOLD_DRIVERS = 3
_DURATION_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


class Quality(Term):
    NO_READER = "no-reader", "It needs three values, and of a label two classes."
    UNTESTED = "untested", "Too few values have come since its first fit to say how good it is."
    USEFUL = "useful", "It predicts new values better than both their mean and the last value do."
    NO_BETTER = "no-better", "It predicts new values no better than their mean, or than the last value."


class Driver(Struct, frozen=True):
    sensor: str
    """An input that the estimate rests on."""
    share: float
    """The sensor's part, from 0 to 1, in what the inputs explain."""
    delay_s: float | None
    """How long after the sensor the quantity follows. Null if the sensor acts through its spectrum or its tower."""
    sign: int | None
    """1 if the quantity rises with the sensor, and -1 if it falls. Null for several channels, or an angle."""


class TargetStatus(Struct, frozen=True, kw_only=True):
    role: Literal["reference", "label"]
    """Whether it estimates a quantity (`reference`) or a class (`label`)."""
    quality: Quality
    """`no-reader`, `untested` until nine values are tested, and then `useful` or `no-better`."""
    unit: str | None
    """The unit of its values and errors, if the config gives one."""
    is_angle: bool
    """Whether its values are taken for a direction that wraps."""
    values: int
    """How many values are kept."""
    waiting: int
    """How many values are ahead of the tuples, or not yet known."""
    thinned: int
    """How many values were let go, to save memory or time."""
    repeated: int
    """How many values only repeated the last, as when a historian fills them forward."""
    interpolated: int
    """How many values only lay on a straight line between two others, as when a historian interpolates them."""
    wild: int
    """How many values are left out of the fit, since they are far from what all else implies."""
    refused: dict[ValueRefusal, int]
    """How many values could not be used, by reason."""
    last_problem: str | None
    """Which of its `inputs` matches no sensor, what is amiss with its values, and why one was last refused."""
    tested: int
    """How many of the latest values, up to 200, were predicted before they were learned from."""
    error: float | None
    """The mean absolute error on the tested values, or the share of wrong labels."""
    baseline_error: float | None
    """The error, on the tested values, of always guessing the mean or the commonest class."""
    hold_error: float | None
    """The error, on the tested values, of holding the last value or of taking the label nearest in time."""
    validation_error: float | None
    """The error on blocks of time that were held out of the fit, with no value nearby to correct it."""
    drivers: list[Driver]
    """The inputs that the estimate rests on, the strongest first."""
    lost_drivers: list[str]
    """The sensors that were among the drivers when they left the rig or changed their meaning."""
    views: list[str]
    """The views of the unlabelled rows that it uses, as `kind/span`, the best first."""
    reach_s: float
    """How old a new value may be, in seconds, and still be matched with the readings of its time."""


class ReferencesStatus(Struct, frozen=True):
    readouts: dict[str, TargetStatus]


class Entry(Struct, frozen=True):
    t_ns: int
    value: float | str | list[float]
    use: str
    """`used`, `below` or `above` for a bound, `wild`, `waiting`, or `stored` if there was no room for its moment."""


def describe(name: str, status: Tree) -> list[str]:
    """A read-out's published status in words."""
    quality = Quality(status["quality"])  # type: ignore[call-arg]  # a lookup takes no meaning
    lines = [f"Read-out {name}, from {status['values']:,} values: {quality}. {_verdict(quality, status)}"]
    if status["drivers"] and quality != Quality.NO_BETTER:
        lines.append(f"{name} rests on {', '.join(map(_driver, status['drivers'][:_TOLD_DRIVERS]))}.")
    if status["lost_drivers"]:
        lines.append(f"{name} has lost the use of {', '.join(status['lost_drivers'])}, on which it rested.")
    if status["repeated"]:
        lines.append(f"{status['repeated']:,} values of {name} only repeated the one before, which was used once.")
    if status["interpolated"]:
        lines.append(f"{status['interpolated']:,} values of {name} were interpolated, so only the corners were used.")
    return [*lines, *filter(None, [status["last_problem"]])]


def _verdict(quality: Quality, status: Tree) -> str:
    if quality == Quality.NO_READER and status["role"] == "reference" and status["values"] >= MIN_VALUES:
        return "There is no estimate yet."
    if quality not in (Quality.USEFUL, Quality.NO_BETTER):
        return quality.meaning
    errors = [status[key] for key in ("error", "hold_error", "baseline_error")]
    if status["role"] == "label":
        words = "{:.0%} were misread, against {:.0%} by the label nearest in time and {:.0%} by the commonest class."
        return f"Of {status['tested']} new labels, {words.format(*errors)}"
    own, hold, mean = (f"{error:.3g} {status['unit'] or ''}".strip() for error in errors)
    rivals = f"{hold} for the last value and {mean} for the mean"
    return f"On {status['tested']} new values its error was {own}, against {rivals}."


def _driver(driver: Tree) -> str:
    notes = [f"{driver['share']:.0%}"]
    if driver["sign"]:
        notes.append("raises it" if driver["sign"] > 0 else "lowers it")
    if driver["delay_s"]:
        unit, size_s = next((each for each in _DURATION_UNITS if driver["delay_s"] >= 2 * each[1]), ("s", 1))
        notes.append(f"{driver['delay_s'] / size_s:.3g} {unit} later")
    return f"{driver['sensor']} ({', '.join(notes)})"
