"""Notices when the towers have learned mains hum, which is truly common and crowds out the signal.

Sinusoids are fitted to the estimates at their true times, so an alias is found like the hum itself. Tuples that fall
on a steady hop may always meet the hum at one phase; so a window is also slid back by some samples and embedded again.
"""

import numpy as np

from coincide.fusion.analysis.sharing.shift_test import Embedder
from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import NS_PER_S, Array, SensorBatch, Stamps, Tuples

MAINS_HZ = (50, 60)
HARMONICS = (1, 2)
"""Lamps flicker at the second."""
PROBE_POINTS = 24
PROBE_STEP_NS = 3_700_000
"""The least spacing of a probe's points: together they span a few cycles."""
MAX_PROBE_NS = 4 * NS_PER_S
"""The mains frequency wanders, so a longer probe would lose the phase."""
MIN_CYCLES = 3
"""An alias with fewer in a probe cannot be told from the signal."""
EVERY_LAGS = 10
PROBES = 5
"""The median of so many counts, since a fast signal now and then looks like hum in one."""
MIN_CONTRAST = 6
"""Hum must explain this many times what chance terms would."""
WARN_SHARE = 0.25
CLEAR_SHARE = 0.1
"""Of an estimate's variance, in at least two sensors."""


class HumDetector:
    def __init__(self, sensors: tuple[str, ...]) -> None:
        self._sensors = sensors
        self._shares = np.zeros((len(sensors), PROBES, len(MAINS_HZ)))
        self._due_lags = float(EVERY_LAGS)
        self._t_ns: list[Stamps] = []
        self._estimates: list[Array] = []
        self.mains_hz: int | None = None
        """The hum that was learned, if any."""

    def add(self, tuples: Tuples, estimates: Array, model: Embedder, lags: float, variances: Array) -> list[Event]:
        """`lags` is how long the tuples last, and `variances` are those of each sensor's estimate."""
        self._due_lags -= lags
        if self._due_lags > 0:
            return []
        rows = slice(None, None, max(1, PROBE_STEP_NS // max(1, tuples.period_ns)))
        self._t_ns.append(tuples.t_ns[rows])
        self._estimates.append(estimates[:, rows])
        if sum(map(len, self._t_ns)) < PROBE_POINTS:
            return []
        t_ns = np.concatenate(self._t_ns)
        series = np.concatenate(self._estimates, axis=1)
        self._t_ns = []
        self._estimates = []
        self._due_lags = EVERY_LAGS
        for index, name in enumerate(self._sensors):
            probe = t_ns[:PROBE_POINTS], series[index, :PROBE_POINTS]
            batch = tuples.sensors.get(name)
            if batch and batch.spec.grid_hz > 2 * MAINS_HZ[0] and batch.present.any():
                slid = _slid(name, batch)
                probe = slid.t_ns, model.embed(slid)[index]
            self._note(index, *probe, variances[index])
        return self._events(int(tuples.t_ns[-1]))

    def _note(self, sensor: int, t_ns: Stamps, series: Array, variance: float) -> None:
        present = np.isfinite(series).all(1)
        if present.sum() > PROBE_POINTS // 2 and np.ptp(t_ns) <= MAX_PROBE_NS and variance > 0:
            t_s = (t_ns[present] - t_ns[0]) / NS_PER_S
            powers = np.array([_hum_power(t_s, series[present], mains_hz) for mains_hz in MAINS_HZ])
            self._shares[sensor] = [powers / variance, *self._shares[sensor, :-1]]

    def _events(self, now_ns: int) -> list[Event]:
        shares = np.median(self._shares, axis=1)
        common = np.sort(shares, axis=0)[-2]
        if common.max() < CLEAR_SHARE:
            self.mains_hz = None
        if self.mains_hz or common.max() < WARN_SHARE:
            return []
        self.mains_hz = MAINS_HZ[common.argmax()]
        names = [
            name for name, share in zip(self._sensors, shares[:, common.argmax()], strict=True) if share > CLEAR_SHARE
        ]
        message = (
            f"Much of what was learned is {self.mains_hz} Hz mains hum, or an alias of it. "
            f"Set notch_hz = {self.mains_hz} for {', '.join(names)}."
        )
        return [Event(now_ns, EventKind.HUM, value=self.mains_hz, message=message)]


def _slid(name: str, batch: SensorBatch) -> Tuples:
    """The sensor's last window, slid back by more and more samples. Its first sample stands in for any before it."""
    points = batch.spec.points
    step = max(1, round(PROBE_STEP_NS * batch.spec.grid_hz / NS_PER_S))
    back = step * np.arange(1 - PROBE_POINTS, 1)
    rows = batch.ends.max() + back[:, None] + np.arange(1 - points, 1)
    samples = batch.samples[np.maximum(rows, 0).ravel()]
    t_ns = np.round(back * NS_PER_S / batch.spec.grid_hz).astype(np.int64)
    ends = points * np.arange(1, PROBE_POINTS + 1) - 1
    return Tuples(t_ns, 0, int(t_ns[1] - t_ns[0]), {name: SensorBatch(batch.spec, samples, ends, t_ns)})


def _hum_power(t_s: Array, series: Array, mains_hz: int) -> float:
    """The variance that the harmonics explain, beyond what slow movement does and what as many chance terms would."""
    slow = np.polynomial.chebyshev.chebvander(2 * t_s / t_s[-1] - 1, 2 * MIN_CYCLES)
    angles = 2 * np.pi * mains_hz * np.outer(t_s, HARMONICS)
    both = np.hstack([np.cos(angles), np.sin(angles), series])
    waves, rest = np.split(both - slow @ np.linalg.lstsq(slow, both)[0], [2 * len(HARMONICS)], axis=1)
    directions, strengths, _ = np.linalg.svd(waves, full_matrices=False)
    directions = directions[:, strengths**2 > len(t_s) / 8]
    explained = ((directions.T @ rest) ** 2).sum()
    terms = directions.shape[1]
    unexplained = (rest**2).sum() - explained
    degrees_of_freedom = len(t_s) - slow.shape[1] - terms
    by_chance = unexplained * terms / degrees_of_freedom
    return float(explained - by_chance) / len(t_s) if explained > MIN_CONTRAST * by_chance else 0.0
