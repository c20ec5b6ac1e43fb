"""Small rigs, and ways to run them and to score the result."""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from coincide.fusion.lockstep import Lockstep
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers import budget
from coincide.fusion.values import InputSpec, SensorBatch, Tuples
from coincide.simulation import vector_rig

LAGS = TimeScale(2 * 10**9, 20 * 10**9)
PERIOD_NS = 10**8


def small_rig(duration_s, seed=0, **options):
    return vector_rig(seed, duration_s, **{"rates_hz": (20,), "channels": (12,), "linear": True} | options)


def cheap(rig, sensors=None, **tables):
    learning = {"steps_per_s": 4, "batch_size": 64, "dims": 4, "rate": 0.01} | tables.pop("learning", {})
    sensors = {name: {"hidden": [16]} | (sensors or {}).get(name, {}) for name in rig.streams}
    return rig.config(learning=learning, sensors=sensors, **tables)


def settle_after(monkeypatch, steps):
    """For a learner that takes far fewer steps than usual."""
    youth = budget.LONG_YOUTH._replace(settling_steps=steps)
    monkeypatch.setattr(budget, "LONG_YOUTH", youth)
    monkeypatch.setattr(budget, "_FOR_VECTORS", budget._FOR_VECTORS._replace(youth=youth))


class Run:
    """Drives a core and its learner over stretches of a rig, and keeps what comes out."""

    def __init__(self, config, saved=None, **options):
        self.lockstep = Lockstep(config, saved, **options)
        self.core, self.rows, self.events = self.lockstep.core, [], []

    def play(self, rig, start_s=0, stop_s=np.inf):
        for now_ns, blocks in rig.arrivals(0.25):
            if start_s < now_ns / 1e9 <= stop_s:
                for name, block in blocks.items():
                    self.core.timeline.push(name, block, now_ns)
                self.rows += self.lockstep.step(now_ns)
        self.rows += self.lockstep.flush()
        self.events += self.lockstep.take_events()
        return self

    def between(self, start_s, stop_s, sensor=None):
        t_ns = np.concatenate([rows.t_ns for rows in self.rows])
        z = np.concatenate([rows.sensors[sensor] if sensor else rows.z for rows in self.rows])
        kept = (t_ns >= start_s * 1e9) & (t_ns < stop_s * 1e9) & np.isfinite(z).all(1)
        return Stretch(t_ns[kept], z[kept])

    def told(self, kind):
        return [event for event in self.events if event.kind == kind]


def serve(core, rig, start_s, stop_s, pace_s=0.25):
    """Drives the rows' side alone."""
    rows = []
    for now_ns, blocks in rig.arrivals(pace_s):
        if start_s < now_ns / 1e9 <= stop_s:
            for name, block in blocks.items():
                core.timeline.push(name, block, now_ns)
            rows += core.advance(now_ns)
            core.digest(now_ns)
    return rows


def joined(rows, column):
    return np.concatenate([run.table()[column] for run in rows])


class Stretch(NamedTuple):
    t_ns: np.ndarray
    z: np.ndarray


def r2(rig, fitted_on, tested_on):
    """How well a nearest-neighbour consumer of one stretch reads the common variable from another."""
    consumer = KNeighborsRegressor(5).fit(fitted_on.z, rig.common(fitted_on.t_ns))
    return consumer.score(tested_on.z, rig.common(tested_on.t_ns))


def counting(start, count, segment=0, points=5):
    """Tuples whose every value is its own tick: sensor `a` gives single samples, and `w` windows."""
    ticks = np.arange(start, start + count)
    t_ns, first = ticks * PERIOD_NS, start - points + 1
    single = SensorBatch(InputSpec((1,)), np.float32(ticks[:, None]), np.arange(count), t_ns)
    grid = np.arange(first, start + count, dtype=np.float32)
    windows = SensorBatch(InputSpec((), points, 10.0), grid, np.arange(count) + points - 1, t_ns, first + 1000)
    return Tuples(t_ns, segment, PERIOD_NS, {"a": single, "w": windows})
