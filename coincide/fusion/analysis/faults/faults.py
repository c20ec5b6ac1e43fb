"""Which channels are at fault, from when until when.

A channel is accused when it strays from its expected value at most points of a window, and the rest agree without it.
It is then left out of everyone's expected value, and its relation to the others is kept as it was, for as long as it
takes. Points are learned only once they have left the window, so the start of a fault is not.
"""

from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.faults.isolation import ResidualTest, Suspects, persistent
from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array

CLEARING_SHARE, CLEARING_WINDOWS = 0.7, 1.5
"""A fault is over when its channels have kept within that share of the limit for so long."""


class Fault(Struct):
    """Of one sensor."""

    since_ns: int
    channels: list[int]
    """The worst first."""
    offset: float
    """The worst channel's reading less its expected value: the median of the latest window."""
    scatter: float
    """About that offset."""
    stuck_at: float | None
    rival: str | None = None
    """A sensor that could as well be at fault."""
    calm_points: int = 0


class FaultTracker(Struct):
    window: Array
    stamps: Array
    strikes: Array
    """Where the window's readings strayed."""
    faults: dict[str, Fault] = {}
    is_lost: bool = False
    """No few channels explained the readings. Nobody is accused until the baseline has learned from them."""

    @classmethod
    def empty(cls, channels: int) -> Self:
        return cls(np.empty((0, channels)), np.empty(0, np.int64), np.empty((0, channels), bool))

    def left_out(self, layout: ChannelLayout, but: tuple[str | None, ...] = ()) -> Array:
        mask = np.zeros(layout.count, bool)
        for name, fault in self.faults.items():
            mask[layout.columns[name]][fault.channels] = name not in but
        return mask

    def add(self, t_ns: Array, readings: Array, test: ResidualTest | None, window_points: int) -> Array:
        """Takes a few points, and returns those that are now fit to be learned. Without a test, all are."""
        strikes, left_out = np.zeros(readings.shape, bool), np.zeros(readings.shape[1], bool)
        self.window, self.stamps = np.concatenate([self.window, readings]), np.concatenate([self.stamps, t_ns])
        if test:
            left_out = self.left_out(test.layout)
            strikes = (test.strays(readings, left_out) > test.limit) & ~left_out
        self.strikes = np.concatenate([self.strikes, strikes])
        gone = max(len(self.window) - window_points, 0)
        sound = self.window[:gone][~self.strikes[:gone].any(1)]
        self.window, self.stamps, self.strikes = self.window[gone:], self.stamps[gone:], self.strikes[gone:]
        if test:
            for name in list(self.faults):
                self._review(name, min(len(readings), window_points), test)
            if persistent(self.strikes).any():
                self._accuse(test)
        return np.where(left_out, np.nan, sound)

    def uneventful_points(self, readings: Array, test: ResidualTest) -> int:
        """How many of these points may be added at once, since none of them can begin a fault or end one."""
        if self.faults or self.strikes.any():
            return 0
        strays = (test.strays(readings, np.zeros(readings.shape[1], bool)) > test.limit).any(1)
        return int(strays.argmax()) if strays.any() else len(readings)

    def drop(self, name: str) -> None:
        if (fault := self.faults.pop(name, None)) and fault.rival:
            self.faults.pop(fault.rival, None)

    def rearrange(self, places: Array, names: dict[str, str]) -> None:
        self.window, self.strikes = rearranged(self.window, places, np.nan), rearranged(self.strikes, places)
        for name in self.faults.keys() - names.keys():
            self.drop(name)
        for fault in self.faults.values():
            fault.rival = fault.rival and names[fault.rival]
        self.faults = {names[name]: fault for name, fault in self.faults.items()}

    def _review(self, name: str, fresh: int, test: ResidualTest) -> None:
        """Puts the sensor's channels back among the others, to see whether they stray still."""
        if not (fault := self.faults.get(name)):
            return
        columns, others = test.layout.columns[name], self.left_out(test.layout, but=(name, fault.rival))
        prediction = test.fit.regression.predict(self.window, others)
        own = self.window[:, columns][:, fault.channels]
        if np.isnan(own[-fresh:]).all():
            return
        strays = test.fit.strays(prediction)[:, columns][:, fault.channels]
        is_calm = np.median(strays, axis=0).max() < CLEARING_SHARE * test.limit and own[-1, 0] != fault.stuck_at
        fault.calm_points = (fault.calm_points + fresh) * bool(is_calm and strays[-fresh:].max() < 2 * test.limit)
        if len(fault.channels) == 1:
            fault.offset, fault.scatter = _size((self.window - prediction.expected)[:, columns][:, fault.channels[0]])
        worst = (np.median(np.abs(prediction.scores), axis=0) * ~others).argmax()
        if fault.calm_points >= CLEARING_WINDOWS * len(self.window):
            self.drop(name)
        elif not is_calm and (fault.rival or not columns.start <= worst < columns.stop):
            self._think_again(name, test.isolate(self.window, others), test)

    def _think_again(self, name: str, suspects: Suspects | None, test: ResidualTest) -> None:
        """As a fault grows, it may become plain whose it is."""
        fault = self.faults[name]
        if not suspects or suspects.rival is not None or not suspects.guilty.any():
            return
        if fault.rival or not suspects.guilty[test.layout.columns[name]].any():
            self.drop(name)
            self._open(suspects, fault.since_ns, test)

    def _accuse(self, test: ResidualTest) -> None:
        """What nobody can be accused of is the process itself, and is learned."""
        since_ns = int(self.stamps[self.strikes.any(1).argmax()])
        self.strikes = np.zeros_like(self.strikes)
        if not self.is_lost and (suspects := test.isolate(self.window, self.left_out(test.layout))):
            self._open(suspects, since_ns, test)
        else:
            self.is_lost = True

    def _open(self, suspects: Suspects, since_ns: int, test: ResidualTest) -> None:
        accused = suspects.guilty | (np.arange(len(suspects.guilty)) == suspects.rival)
        late = slice(len(self.window) // 2, None)
        sizes = np.median(np.abs(suspects.prediction.scores[late]), axis=0)
        residuals, new = (self.window - suspects.prediction.expected)[late], {}
        for name, columns in test.layout.columns.items():
            if not (channels := [int(i) for i in np.argsort(-sizes[columns]) if accused[columns][i]]):
                continue
            if name in self.faults:
                self.faults[name].channels = [*self.faults[name].channels, *channels]
                continue
            own = self.window[late, columns.start + channels[0]]
            stuck_at = float(own[0]) if (own == own[0]).all() else None
            new[name] = Fault(since_ns, channels, *_size(residuals[:, columns.start + channels[0]]), stuck_at)
        if suspects.rival is not None:
            if len(new) < 2:
                return
            for name, rival in zip(new, reversed(new), strict=True):
                new[name].rival, new[name].stuck_at = rival, None
        self.faults |= new


def _size(residuals: Array) -> tuple[float, float]:
    """Their centre, and their scatter about it."""
    known = residuals[~np.isnan(residuals)]
    return (float(np.median(known)), float(known.std())) if len(known) else (0.0, 0.0)
