"""The readings' half of the alarm, joined to the Scorer's filters as the core joins it, without towers."""

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.faults.alarm import Alarm
from coincide.fusion.analysis.faults.detector import FaultDetector
from coincide.fusion.analysis.faults.novelty import NoveltyFilter
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.rig.names import Channels
from coincide.fusion.scoring.frames import Frames, Points
from coincide.fusion.stored.alarm import AlarmState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import InputSpec, Reception, SensorBatch, Tuples

HOUR_NS = 3600 * 10**9


def tags(count):
    return {f"t{index:02}": 1 for index in range(count)}


class Plant:
    """`widths` are the sensors' channels, in the order of the columns. Rows are `period_ns` apart."""

    def __init__(self, widths, saved=None, row=0, expected=False, period_ns=HOUR_NS, **tables):
        self.widths = widths
        self.row = row
        self.period_ns = period_ns
        self.events = []
        self.columns = {}
        sensors = {name: {} for name in widths}
        config = RigConfig.model_validate({"sensors": sensors, "output": {"expected": expected}, **tables})
        self.reception = {name: Reception() for name in widths}
        self.schema = first_schema(config, {name: InputSpec((width,)) for name, width in widths.items()})
        self.detector = FaultDetector(config, self.schema, Channels(config, self.reception), saved)
        self.alarm = Alarm(self.schema, AlarmState(), self.detector.accusations)
        self._filter = NoveltyFilter(self.schema.readings.count, None)
        self._time_scale = TimeScale.of(config, period_ns)
        self._wants_expected = expected

    def play(self, readings, learning=True, estimates=None):
        towers = len(self.schema.towers)
        start = 0
        estimates = np.full((towers, len(readings), 2), np.nan) if estimates is None else estimates
        while start < len(readings):
            coming = readings[start : start + 64]
            points = Points(np.arange(len(coming)), {"readings": coming})
            count = self.detector.horizon(self.tuples(coming), points, len(coming), learning=learning)
            rows = slice(start, start + count)
            self._score_and_judge(readings[rows], estimates[:, rows], Conditions(self._time_scale, learning=learning))
            self.row = self.row + count
            start = start + count
        return self

    def _score_and_judge(self, readings, estimates, conditions):
        expected, novelty = self.detector.snapshot(np.ones(len(estimates), bool), self.alarm.blame)
        scores = self._filter.score(readings, novelty)
        columns = {"novelty": scores.novelty} | (expected.columns(readings, estimates) if self._wants_expected else {})
        for name, column in columns.items():
            self.columns.setdefault(name, []).append(column)
        points = Points(np.arange(len(readings)), {"readings": readings} | scores._asdict())
        reports = self.detector.learn(Frames(self.tuples(readings), estimates, None, None, points), conditions)
        self.events += [event for report in reports.accusations for event in self.alarm.hear_readings(*report)]
        self.events += [event for report in reports.novelty for event in self.alarm.hear_novelty(*report)]

    def tuples(self, readings):
        t_ns = (self.row + np.arange(len(readings))) * self.period_ns
        batches = {}
        parts = np.split(readings, np.cumsum(list(self.widths.values()))[:-1], axis=1)
        for name, part in zip(self.widths, parts, strict=True):
            present = ~np.isnan(part[:, 0])
            if present.any():
                ends = np.where(present, present.cumsum() - 1, -1)
                batches[name] = SensorBatch(InputSpec(part.shape[1:]), part[present], ends, t_ns)
        return Tuples(t_ns, 0, self.period_ns, batches)

    def column(self, name):
        return np.concatenate(self.columns[name]).squeeze()

    def said(self, *kinds):
        return [(e.kind, e.sensor, e.t_ns // self.period_ns) for e in self.events if e.kind in kinds]

    @property
    def alarms(self):
        return self.said("disagrees", "agrees")

    @property
    def status(self):
        return self.detector.status([])
