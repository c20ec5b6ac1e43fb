"""What the status says of the read-outs of references and labels."""

from typing import Literal

from msgspec import Struct

from coincide.fusion.analysis.readouts.parsing import ValueRefusal
from coincide.fusion.values import Term

MIN_VALUES = 3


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
