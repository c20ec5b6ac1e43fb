"""Drives a monitor without torch: linear CCA stands in for the towers, and is refitted as they would be."""

from dataclasses import dataclass, field

import numpy as np

from coincide.fusion.analysis.faults.alarm import Alarm
from coincide.fusion.analysis.faults.findings import Coverage
from coincide.fusion.analysis.faults.knowledge import Calendar
from coincide.fusion.analysis.sharing.monitor import Monitor, Standing
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.runs import select
from coincide.fusion.stored.alarm import AlarmState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import NS_PER_S, InputSpec, SensorBatch, Tuples
from coincide.simulation import vector_rig

RATE_HZ = 16
DIMS = 4


def linear_rig(seed=0, duration_s=120, **options):
    """A rig whose sensors sample together, so that row i of every stream is one tuple."""
    defaults = {"rates_hz": (RATE_HZ,), "channels": (8,), "jitter": 0, "linear": True, "noise": 0.1}
    return vector_rig(seed, duration_s, **defaults | options)


def as_tuples(simulation, absent=None):
    """`absent` maps sensors to the seconds from and to which they are missing."""
    batches = {}
    for name, (t_ns, data, _) in sorted(simulation.streams.items()):
        start_s, stop_s = (absent or {}).get(name, (0, 0))
        missing = (t_ns >= start_s * NS_PER_S) & (t_ns < stop_s * NS_PER_S)
        batches[name] = SensorBatch(InputSpec(data.shape[1:]), data, np.where(missing, -1, np.arange(len(data))), t_ns)
    return Tuples(t_ns, 0, int(t_ns[1] - t_ns[0]), batches)


def inputs(batch):
    values = np.full((len(batch.ends), *batch.spec.input_shape), np.nan)
    values[batch.present] = batch.inputs(batch.ends[batch.present])
    return values.reshape(len(values), -1)


class LinearModel:
    """Each sensor's least-squares estimate of the directions that most sensors have in common."""

    def __init__(self, tuples, previous=None):
        self.names = sorted(tuples.sensors)
        views = [inputs(tuples.sensors[name]) for name in self.names]
        self.scales = [(np.nanmean(view, 0), np.nanstd(view, 0) + 1e-9) for view in views]
        views = [np.nan_to_num((view - mean) / std) for view, (mean, std) in zip(views, self.scales, strict=True)]
        decomposed = [np.linalg.svd(view, full_matrices=False) for view in views]
        bases = np.hstack([u * s / np.hypot(s, 0.01 * s[0]) for u, s, _ in decomposed])
        common, strengths, _ = np.linalg.svd(bases, full_matrices=False)
        target = common[:, :DIMS] * np.sqrt(len(common)) * (strengths[:DIMS] ** 2 - 1) / (len(views) - 1)
        if previous:
            left, _, right = np.linalg.svd(target.T @ np.nanmean(previous.embed(tuples), 0))
            target = target @ left @ right
        self.maps = [vt.T * s / (s**2 + (0.01 * s[0]) ** 2) @ (u.T @ target) for u, s, vt in decomposed]

    def embed(self, tuples):
        estimates = np.full((len(self.names), len(tuples.t_ns), DIMS), np.nan, np.float32)
        for index, (name, (mean, std)) in enumerate(zip(self.names, self.scales, strict=True)):
            if name in tuples.sensors:
                estimates[index] = (inputs(tuples.sensors[name]) - mean) / std @ self.maps[index]
        return estimates


class Judge:
    """The monitor and the alarm, joined as the Analyzer joins them."""

    def __init__(self, config, saved=None):
        saved = saved or (None, AlarmState())
        self.config, self.schema = config, first_schema(config)
        self.monitor, self._alarm = Monitor(config, self.schema, saved[0]), Alarm(self.schema, saved[1], {})

    def __getattr__(self, name):
        return getattr(self.monitor, name)

    @property
    def alarm(self):
        return self._alarm.status().alarm

    def flags(self, sensor):
        return self._alarm.status().sensors[sensor]

    def fuse(self, estimates):
        fuser, agreement = self._snapshot()
        z, spreads = fuser.fuse(estimates)
        return z.astype(np.float32), agreement(spreads)

    def observe(self, tuples, estimates, model):
        self._alarm.redate(int(tuples.t_ns[0]))
        is_ruled_out = Calendar.of(self.config, self.schema).is_unlearned(tuples.t_ns)
        standing = Standing(frozenset(self._alarm.suspects), is_ruled_out=is_ruled_out)
        events, suspects = self.monitor.learn(tuples, estimates, model, standing)
        events += [event for report in suspects for event in self._alarm.hear_towers(*report)]
        return events + self._alarm.latch(tuples.t_ns, TimeScale.of(self.config, tuples.period_ns))

    def status(self):
        return self.monitor.status(self._snapshot()[0], Coverage())

    def state(self):
        return self.monitor.state(), self._alarm.state()

    def _snapshot(self):
        return self.monitor.snapshot(np.array([tower in self._alarm.named for tower in self.schema.towers]))


@dataclass
class Session:
    monitor: Judge
    model: LinearModel
    events: list = field(default_factory=list)
    t_s: np.ndarray = field(default_factory=lambda: np.empty(0))
    z: np.ndarray = field(default_factory=lambda: np.empty((0, DIMS)))
    agreement: np.ndarray = field(default_factory=lambda: np.empty(0))

    def play(self, tuples, start_s=20, stop_s=np.inf, refit_on_s=None):
        """Judges a quarter of a second at a time. With `refit_on_s`, fits that much of the past anew every 5 s."""
        seconds = tuples.t_ns / NS_PER_S
        rows = np.flatnonzero((seconds >= start_s) & (seconds < stop_s))
        fused = []
        for index, part in enumerate(np.split(rows, np.flatnonzero(np.diff(seconds[rows] // 0.25)) + 1)):
            if refit_on_s and index % 20 == 0:
                past = np.arange(np.searchsorted(seconds, seconds[part[0]] - refit_on_s), part[0])
                self.model = LinearModel(select(tuples, past), self.model)
            run = select(tuples, part)
            estimates = self.model.embed(run)
            fused.append(self.monitor.fuse(estimates))
            self.events += self.monitor.observe(run, estimates, self.model)
        self.t_s = np.concatenate([self.t_s, seconds[rows]])
        self.z = np.concatenate([self.z, *(z for z, _ in fused)])
        self.agreement = np.concatenate([self.agreement, *(agreement for _, agreement in fused)])
        return self

    def said(self, *kinds):
        """Those events as (kind, sensor or value, seconds)."""
        return [(e.kind, e.sensor or e.value, e.t_ns / NS_PER_S) for e in self.events if e.kind in kinds]


def config_of(simulation, learning=None, **tables):
    return simulation.config(learning={"dims": DIMS} | (learning or {}), **tables)


def start(simulation, tuples=None, **tables):
    """A session whose model was fitted on the first 20 s."""
    tuples = tuples or as_tuples(simulation)
    model = LinearModel(select(tuples, np.flatnonzero(tuples.t_ns < 20 * NS_PER_S)))
    return Session(Judge(config_of(simulation, **tables)), model)


def watch(simulation, refit_on_s=None, **tables):
    return start(simulation, **tables).play(as_tuples(simulation), refit_on_s=refit_on_s)


def watch_move_out_of_range(move_s, duration_s):
    """Every reading moves by 15 spreads at `move_s`, and from then on the towers see only their limits."""
    simulation = linear_rig(0, duration_s, noise=0.03)
    tuples, session = as_tuples(simulation), start(simulation)
    session.play(tuples, stop_s=move_s)
    row = move_s * RATE_HZ
    for batch in tuples.sensors.values():
        batch.samples[row:] += 15 * batch.samples.std(0)
    clamped = session.model.embed(tuples)[:, row + 1 : row + 2]
    session.model.embed = lambda run: clamped.repeat(len(run.t_ns), axis=1)
    return session.play(tuples, start_s=move_s)
