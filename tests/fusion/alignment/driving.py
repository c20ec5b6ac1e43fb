"""Drives a timeline with a simulated clock."""

from collections import defaultdict

import numpy as np
from msgspec import to_builtins

from coincide.config import RigConfig
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.values import Block

MS, S = 10**6, 10**9
EPOCH = 1_790_000_000 * S


def ticks(hz, stop_s, start_s=0.0, epoch=EPOCH):
    return epoch + np.rint(np.arange(round(start_s * hz), round(stop_s * hz)) * (S / hz)).astype(np.int64)


def messages(name, t_ns, data=None, *, size=1, arrivals=None, delay=0):
    """(arrival, sensor, block) for each message. By default a sample holds its own number, and arrives on time."""
    t_ns = np.asarray(t_ns, np.int64)
    data = np.arange(len(t_ns), dtype=np.float32) if data is None else data
    arrivals = t_ns if arrivals is None else arrivals
    parts = [slice(start, start + size) for start in range(0, len(t_ns), size)]
    return [(int(arrivals[part][-1]) + delay, name, Block(t_ns[part], data[part])) for part in parts]


class Rig:
    """A timeline, its driver, and all that came out."""

    def __init__(self, sensors="ab", saved=None, memory=None, **align):
        sensors = sensors if isinstance(sensors, dict) else {name: {} for name in sensors}
        self.config = RigConfig(sensors=sensors, align=align, memory=memory or {})
        self.timeline = Timeline(self.config, saved)
        self.runs, self.left_at, self.events = [], [], []

    def step(self, now):
        self._keep(self.timeline.step(now), now)
        self.events += self.timeline.take_events()
        assert self.timeline.deadline_ns > now

    def wait(self, until):
        while self.timeline.deadline_ns is not None and self.timeline.deadline_ns < until:
            self.step(self.timeline.deadline_ns)
        return self

    def play(self, *streams):
        for now, name, block in sorted((m for stream in streams for m in stream), key=lambda m: m[0]):
            self.wait(now)
            self.timeline.push(name, block, now)
            self.step(now)
        return self

    def finish(self):
        self._keep(self.timeline.finish(), np.iinfo(np.int64).max)
        self.events += self.timeline.take_events()
        for sensor in self.timeline.status().sensors.values():
            assert sensor.waiting == 0
        self.check_counts()
        return self

    def check_counts(self):
        for sensor in self.timeline.status().sensors.values():
            outcomes = [sensor.used, sensor.unmatched, sensor.waiting, *sensor.dropped.values()]
            assert min(outcomes) >= 0
            assert sum(outcomes) == sensor.received

    def _keep(self, runs, now):
        self.runs += runs
        self.left_at += [now for run in runs for _ in run.t_ns]

    def sensor(self, name):
        return to_builtins(self.timeline.status().sensors[name])

    def dropped(self, name):
        return {reason: count for reason, count in self.sensor(name)["dropped"].items() if count}

    def reported(self, kind):
        return [event.sensor for event in self.events if event.kind == kind]

    def causes(self):
        return {(found.cause, found.sensor): found.message for found in self.timeline.status().diagnosis}

    @property
    def t_ns(self):
        return np.concatenate([run.t_ns for run in self.runs])

    def present(self, name):
        absent = [np.zeros(len(run.t_ns), bool) for run in self.runs]
        return np.concatenate(
            [
                run.sensors[name].present if name in run.sensors else no
                for run, no in zip(self.runs, absent, strict=True)
            ]
        )

    def complete(self):
        """The stamps and the inputs of the tuples that every sensor is in, by sensor."""
        stamps, inputs = defaultdict(list), defaultdict(list)
        for run in self.runs:
            if len(run.sensors) == len(self.config.sensors):
                whole = np.all([batch.present for batch in run.sensors.values()], axis=0)
                for name, batch in run.sensors.items():
                    stamps[name].append(batch.t_ns[whole])
                    inputs[name].append(batch.inputs(batch.ends[whole]))
        return tuple({name: np.concatenate(parts) for name, parts in kind.items()} for kind in (stamps, inputs))

    def pairs(self):
        """The same stamps, as rows."""
        return list(zip(*(t.tolist() for _, t in sorted(self.complete()[0].items())), strict=True))
