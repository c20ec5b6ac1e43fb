"""The readings' half of the alarm, joined to the monitor as the core joins it, without towers."""

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.analysis.faults.monitor import RedundancyMonitor
from coincide.fusion.analysis.sharing.monitor import Monitor
from coincide.fusion.channels import Channels
from coincide.fusion.values import InputSpec, Reception, SensorBatch, Tuples

HOUR_NS = 3600 * 10**9


def tags(count):
    return {f"t{index:02}": 1 for index in range(count)}


class Plant:
    """`widths` are the sensors' channels, in the order of the columns. Rows are an hour apart."""

    def __init__(self, widths, saved=None, row=0, expected=False, **tables):
        self.widths, self.row, self.events, self.columns = widths, row, [], {}
        sensors = {name: {} for name in widths}
        config = RigConfig.model_validate({"sensors": sensors, "output": {"expected": expected}, **tables})
        self.reception = {name: Reception() for name in widths}
        self.redundancy = RedundancyMonitor(config, Channels(config, self.reception), saved)
        self.monitor, self._towers = Monitor(config), len(config.tower_members)

    def play(self, readings, step=20, learning=True, estimates=None):
        for start in range(0, len(readings), step):
            run = self.redundancy.read(self.tuples(readings[start : start + step]))
            count = len(run.tuples.t_ns)
            own = np.full((self._towers, count, 2), np.nan) if estimates is None else estimates[:, start:][:, :count]
            for name, column in self.redundancy.columns(run, own, self.monitor.sound).items():
                self.columns.setdefault(name, []).append(column)
            self.events += self.redundancy.observe(self.monitor.report, learning=learning, alarmed=False)
            self.row += count
        return self

    def tuples(self, readings):
        t_ns, batches = (self.row + np.arange(len(readings))) * HOUR_NS, {}
        parts = np.split(readings, np.cumsum(list(self.widths.values()))[:-1], axis=1)
        for name, part in zip(self.widths, parts, strict=True):
            if (present := ~np.isnan(part[:, 0])).any():
                ends = np.where(present, present.cumsum() - 1, -1)
                batches[name] = SensorBatch(InputSpec(part.shape[1:]), part[present], ends, t_ns)
        return Tuples(t_ns, 0, HOUR_NS, batches)

    def column(self, name):
        return np.concatenate(self.columns[name]).squeeze()

    def said(self, *kinds):
        return [(e.kind, e.sensor, e.t_ns // HOUR_NS) for e in self.events if e.kind in kinds]

    @property
    def alarms(self):
        return self.said("disagrees", "agrees")

    @property
    def status(self):
        return self.redundancy.status([])
