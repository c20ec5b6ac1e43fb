"""The read-out seam: what the core asks of anything that adds columns to the rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from coincide.fusion import runs
from coincide.fusion.events import Event
from coincide.fusion.scoring.features import Features, Layout
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Tuples


class Embedded(NamedTuple):
    """A run of tuples, and what the served model makes of it. Before the first model, that is all NaN."""

    tuples: Tuples
    estimates: Array
    """Each sensor's own, (sensors, n, dims), with sensors sorted by name. NaN where one is absent or has no tower."""
    z: Array
    features: Features = Features(Layout((), ()), 0, ())
    """Only of the stream's own runs: stored tuples that are embedded again have none."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Of consecutive runs."""
        if len(parts) == 1:
            return parts[0]
        tuples, estimates, z, features = zip(*parts, strict=True)
        return cls(runs.join(tuples), np.concatenate(estimates, axis=1), np.concatenate(z), Features.join(features))


class Conditions(NamedTuple):
    """What the core knew when it judged a run."""

    time_scale: TimeScale
    faulty: frozenset[str]
    """The sensors that the alarm holds against: all of them, if it can single out none."""
    learning: bool
    """False while the rig is frozen or idle."""
    towers_share: bool = False
    """Whether the monitor has proven that the towers of some pair share something."""


class Job(NamedTuple):
    """Work that rows must not wait for."""

    compute: Callable[[], Any]
    """May run on another thread, so it touches nothing that changes."""
    finish: Callable[[Any], list[Event]]
    """Takes the result, on the core's thread."""


class ReadOut:
    """Each run of tuples is shown to `columns` and later to `observe`, in order of time."""

    def columns(self, run: Embedded) -> dict[str, Array]:
        """A value for each row, by column, as in `similarity.calm`. Rows wait for this, so it fits nothing."""
        raise NotImplementedError

    def observe(self, run: Embedded, conditions: Conditions) -> list[Event]:
        """Learns from rows that have been sent. Successive runs may have been joined."""
        return []

    def follow(self, embed: Callable[[Tuples], Embedded], space: str) -> None:
        """Told of each model that is served. Estimates are comparable with earlier ones while `space` is the same."""

    def forget(self, sensor: str) -> None:
        """That sensor now has other channels, so what was kept of its readings no longer holds."""

    def take_jobs(self, *, is_last: bool) -> list[Job]:
        """Asked only once the earlier ones are finished. `is_last` marks the end of the input."""
        return []
