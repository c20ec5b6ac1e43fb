"""A plant of hourly tags in a core, which a test may feed, command, edit and restart."""

from copy import deepcopy

import numpy as np

from coincide.adapters.checkpoints import read_checkpoint, write_checkpoint
from coincide.adapters.results import concatenated
from coincide.config import RigConfig
from coincide.fusion.lockstep import Lockstep
from coincide.fusion.values import Block

HOUR_NS = 3600 * 10**9
EPOCH_NS = 1_790_000_000 * 10**9


def tag_columns(readings):
    return {f"t{number:03}": column for number, column in enumerate(readings.T)}


class HourlyPlant:
    def __init__(self, sensors, saved=None, *, row=0, **tables):
        """`sensors` are names, or each name's settings. `row` is the next that will be fed."""
        self.sensors = deepcopy(sensors) if isinstance(sensors, dict) else {name: {} for name in sensors}
        self.tables = {"learning": {"dims": 2, "batch_size": 32}} | tables
        self.lockstep = Lockstep(RigConfig(sensors=self.sensors, **self.tables), saved)
        self.analyzer = self.lockstep.core.analyzer
        self.row = row
        self.events = []

    def feed(self, columns, stop):
        """The table of the rows that the hours up to `stop` give. A NaN is a reading that was never sent."""
        runs = []
        for row in range(self.row, stop):
            now_ns = EPOCH_NS + row * HOUR_NS
            sent = {name: columns[name][row : row + 1] for name in self.sensors if name in columns}
            blocks = {name: Block(np.array([now_ns]), each) for name, each in sent.items() if np.isfinite(each).all()}
            runs += self.lockstep.play(now_ns, blocks)
        runs += self.lockstep.flush()
        self.row = stop
        self.events += self.lockstep.take_events()
        return concatenated([rows.table() for rows in runs]) if runs else None

    def restarted(self, folder, sensors=None):
        """The plant after a stop and a start, with those sensors in its config."""
        path = folder / "plant.safetensors"
        write_checkpoint(path, self.lockstep.core.checkpoint())
        later = HourlyPlant(self.sensors if sensors is None else sensors, read_checkpoint(path), **self.tables)
        later.row = self.row
        self.events += self.lockstep.take_events()
        return later

    def status(self):
        return self.lockstep.core.status().as_tree()

    def told(self, *kinds):
        self.events += self.lockstep.take_events()
        return [(event.kind, event.sensor) for event in self.events if event.kind in kinds]
