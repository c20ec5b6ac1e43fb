"""How one clock's stamps become another's."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coincide.fusion.values import Stamps

SIGNIFICANT_SIGMAS = 4.0
"""Chance passes this once in 16,000 tries, and a rig of hundreds of tags is tried again and again."""


class Step(Struct, frozen=True):
    t_ns: int
    size_ns: int
    """How much the offset grows from that stamp on."""
    error_ns: float


class ClockMap(Struct, frozen=True):
    """The offset to add to a stamp: a straight line with steps. Errors are standard errors."""

    origin_ns: int = 0
    """The stamp at which the offset is known best."""
    offset_ns: int = 0
    """At the origin, before any step."""
    slope: float = 0.0
    steps: tuple[Step, ...] = ()
    error_ns: float = 0.0
    slope_error: float = 0.0

    @property
    def drift_ppm(self) -> float:
        """How much too fast the clock runs."""
        return 1e6 * (1 / (1 + self.slope) - 1)

    @property
    def significant_drift_ppm(self) -> float:
        """The same, or 0 if chance could have given it."""
        return self.drift_ppm if abs(self.slope) > SIGNIFICANT_SIGMAS * self.slope_error else 0.0

    def line_ns(self, t_ns: int) -> int:
        return self.offset_ns + round(self.slope * (t_ns - self.origin_ns))

    def at(self, t_ns: int) -> int:
        return self.line_ns(t_ns) + sum(step.size_ns for step in self.steps if step.t_ns <= t_ns)

    def error_at(self, t_ns: int) -> float:
        return math.hypot(self.error_ns, self.slope_error * (t_ns - self.origin_ns))

    def stepped_ns(self, t_ns: Stamps) -> Stamps:
        """The sum of the steps up to each stamp."""
        sums_ns = np.cumsum([0, *(step.size_ns for step in self.steps)])
        return sums_ns[np.array([step.t_ns for step in self.steps], np.int64).searchsorted(t_ns, "right")]

    def __call__(self, t_ns: Stamps) -> Stamps:
        drifted_ns = np.rint(self.slope * (t_ns - self.origin_ns)).astype(np.int64)
        return t_ns + self.offset_ns + drifted_ns + self.stepped_ns(t_ns)

    def then(self, outer: "ClockMap") -> "ClockMap":
        """This map followed by another, from the clock that this one leads to."""
        between_ns = self.origin_ns + self.offset_ns
        steps = [replace(step, size_ns=round(step.size_ns * (1 + outer.slope))) for step in self.steps]
        steps += [replace(step, t_ns=self.source_ns(step.t_ns)) for step in outer.steps]
        return ClockMap(
            self.origin_ns,
            self.offset_ns + outer.line_ns(between_ns),
            (1 + self.slope) * (1 + outer.slope) - 1,
            tuple(sorted(steps, key=lambda step: step.t_ns)),
            math.hypot(self.error_ns, outer.error_at(between_ns)),
            math.hypot(self.slope_error, outer.slope_error),
        )

    def source_ns(self, t_ns: int) -> int:
        """The stamp that is mapped to that time, or the step that leaps over it."""
        stamp_ns = self.origin_ns + round((t_ns - self.offset_ns - self.origin_ns) / (1 + self.slope))
        for step in self.steps:
            if stamp_ns < step.t_ns:
                break
            stamp_ns = max(step.t_ns, stamp_ns - round(step.size_ns / (1 + self.slope)))
        return stamp_ns
