"""What references and labels keep. The values that were entered stand apart from all that was computed from them."""

from msgspec import Struct

from coincide.fusion.stored.marks import MarksState
from coincide.fusion.stored.soft_sensors import ClassifierState, SoftSensorState, Tests
from coincide.fusion.stored.views import View
from coincide.fusion.values import Array

Columns = dict[str, Array]
"""A table, as named arrays of equal length."""


class ValueChange(Struct, frozen=True):
    """A value that was entered or removed, in a form that needs no checkpoint to be understood."""

    name: str
    t_ns: int | None
    """None if every value was removed."""
    words: list[str] | None
    """The value as it would be typed, channel by channel. None if it was removed."""
    is_withdrawn: bool = False
    """Whether it was removed because it turned out to be interpolated, and not by an operator."""


class PastState(Struct, frozen=True, kw_only=True):
    levels: Columns = {}
    tower_inputs: Columns = {}
    background: Columns = {}
    background_tails: list[tuple[Array, Array]] = []
    """For each scale, its latest few values, and which sensors were known in them."""
    withheld: list[str] = []
    """The sensors that have readings left out as faulty."""
    withheld_channels: list[tuple[int, int]] = []
    """The place of each channel that is left out, and when it went wrong."""
    doubted: dict[str, int] = {}
    """Since when each sensor has been read again, though its fault was never seen to end."""
    tuples: int = 0
    period_ns: int = 0


class SieveState(Struct, frozen=True, kw_only=True):
    value: list[float] = []
    """The latest from the source, whether or not it passed."""
    t_ns: int = 0
    is_count: bool = True
    """Whether all values so far were small whole numbers."""
    runs: list[int] = []
    """How often each of the latest distinct values came in a row."""
    passed: int = 0
    passed_ns: int = 0
    repeated: int = 0
    thinned: int = 0


class Point(Struct, frozen=True):
    """A value from a source."""

    t_ns: int
    number: int
    """Its place among the source's values."""
    value: list[float]
    is_used: bool


class StraightRun(Struct, frozen=True):
    start: Point
    end: Point
    after_ns: int
    """The stamp of the corner before it. `start` is the later value that showed the bend."""
    tolerance: list[float]
    """For each channel, the step of the rounding."""


class CornersState(Struct, frozen=True, kw_only=True):
    points: list[Point] = []
    ended: list[Point] = []
    before: list[Point] = []
    runs: list[StraightRun] = []
    slopes: list[list[list[float]]] = []
    """For each of the latest corners, each channel's slope before it and after it, per nanosecond."""
    grid: list[float] = []
    """For each channel, the greatest number that has divided all its values."""
    digits: int = 0
    """The most significant digits that a value has had."""
    evidence: float = 0.0
    is_found: bool = False
    """Whether the source is taken to be interpolated."""


class Withdrawal(Struct, frozen=True):
    """The value at `t_ns` showed that those runs were interpolated. What lies within them goes once it is known."""

    t_ns: int
    known_ns: int
    runs: list[StraightRun]


class ValuesState(Struct, frozen=True, kw_only=True):
    entered: Columns = {}
    waiting: Columns = {}
    classes: list[str] = []
    thinned: int = 0
    refused: dict[str, int] = {}
    last_problem: str | None = None
    sieve: SieveState = SieveState()
    corners: CornersState = CornersState()
    withdrawals: list[Withdrawal] = []
    interpolated: int = 0


class Shift(Struct, frozen=True):
    """From `t_ns` on, the values lie higher by `size` than the earlier ones imply. Those up to `until_ns` showed it."""

    t_ns: int
    until_ns: int
    size: Array


class Surprise(Struct, frozen=True):
    """One of the latest values, which lay far outside its interval."""

    t_ns: int
    residual: Array


class Progress(Struct, frozen=True, kw_only=True):
    """When a model was last fitted, and to what."""

    values: int = 0
    """How many had been learned from at the last fit."""
    new_values: int = 0
    tuples: int = 0
    space: str = ""
    settings: str | None = None
    """Those of the config that bear on the fit. None if the model has to be made anew."""


class TargetState(Struct, frozen=True, kw_only=True):
    values: ValuesState = ValuesState()
    progress: Progress = Progress()
    tests: Tests | None = None
    sensor: SoftSensorState | None = None
    classifier: ClassifierState | None = None
    wild_ns: list[int] = []
    surprises: list[Surprise] = []
    shifts: list[Shift] = []
    lost_drivers: list[str] = []
    is_told_no_better: bool = False


class LearnedViews(Struct, frozen=True):
    views: list[View]
    tuples: int
    """How many there had been."""


class ReferencesState(Struct, frozen=True, kw_only=True):
    targets: dict[str, TargetState] = {}
    """By `ROLE.NAME`."""
    moments: Columns = {}
    views: dict[str, LearnedViews] = {}
    """By the names of the sensors that they leave out, with spaces between them."""
    special_channels: list[int] = []
    """Those for which the models have been fitted again, since they turned out to be angles or totals."""


class ReadOutsState(Struct, frozen=True):
    past: PastState = PastState()
    references: ReferencesState = ReferencesState()
    marks: MarksState = MarksState()
