"""Drives the read-outs as the Analyzer does, on a rig with a row every second, with towers that are given."""

import numpy as np
from scipy.signal import lfilter

from coincide.config import RigConfig
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.readouts.readouts import ReadOuts
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.edits import SchemaEditor, first_schema
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import FeatureBank
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.snapshot import Embedded
from coincide.fusion.scoring.withheld import Withheld
from coincide.fusion.stored.readouts import ReadOutsState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import NS_PER_S, Block, InputSpec, SensorBatch, Tuples

ROWS = 2000
STEP_NS = NS_PER_S
_RNG = np.random.default_rng(0)
HIDDEN = lfilter([0.44], [1, -0.9], _RNG.normal(size=ROWS))
SIGNALS = {
    name: HIDDEN[:, None] + _RNG.normal(0, noise, (ROWS, 1))
    for name, noise in zip("abc", (0.05, 0.3, 0.3), strict=True)
}
LAB = 50 + 10 * HIDDEN + _RNG.normal(0, 0.5, ROWS)


def tuples_of(signals, rows, segment=0):
    """A sensor is absent where its reading is NaN."""
    t_ns = rows * STEP_NS
    batches = {}
    for name, x in signals.items():
        ends = np.where(np.isnan(x[rows, 0]), -1, np.arange(len(rows)))
        batches[name] = SensorBatch(InputSpec(x.shape[1:]), np.nan_to_num(x[rows]), ends, t_ns)
    return Tuples(t_ns, segment, STEP_NS, batches)


class Feed:
    def __init__(self, sensors="ab", saved=None, tower=None, budget_mib=1024, **roles):
        """`sensors` are names, or each name's settings. Each of `roles` is a role, or a read-out's settings."""
        tables = dict(sensors) if isinstance(sensors, dict) else {name: {} for name in sensors}
        tables |= {name: {"role": role} if isinstance(role, str) else role for name, role in roles.items()}
        tree = {"sensors": tables, "learning": {"dims": 2}, "memory": {"budget_mib": budget_mib}}
        self._config = RigConfig.model_validate(tree)
        schema, history, state = saved or (first_schema(self._config).state, None, ReadOutsState())
        self.sensors = sensors
        self.events = []
        self._schema = Schema(schema)
        self._bank = FeatureBank(self._schema.features, history)
        self._read_outs = ReadOuts(self._config, self._schema, state, seed=0, again=False, is_live=False)
        self.read_out = self._read_outs.references
        self.past = self._read_outs._past
        self._tower = tower
        self._space = "first"
        self._edit(lambda editor: editor.follow_config({}))

    def _edit(self, edit):
        schema = edit(SchemaEditor(self._config, self._schema)).schema(has_model=True)
        change = RigChange(self._schema, schema)
        self._schema = schema
        self._bank.remap(schema.features, change.channel_places, change.sensor_places)
        self._read_outs.remap(change)
        self.follow(self._tower, self._space)

    def embed(self, tuples):
        estimates = np.full((len(self._schema.towers), len(tuples.t_ns), 2), np.nan)
        for estimate, name in zip(estimates, self._schema.towers, strict=True):
            batch = tuples.sensors.get(name)
            if self._tower and batch:
                estimate[batch.present] = self._tower(batch.inputs(batch.ends[batch.present]))
        return Embedded(estimates, estimates[0], None)

    def follow(self, tower, space):
        self._tower = tower
        self._space = space
        self._read_outs.follow(self.embed, space)
        self.events += self._read_outs.fit()

    def give(self, name, rows, values):
        self.events += self.read_out.take({name: Block(np.asarray(rows) * STEP_NS, np.asarray(values))})

    def play(self, start, stop, signals=SIGNALS, faulty=None, segment=0, run_rows=200, traced=None, changed=()):
        """Returns the columns. `faulty` has the row at which each accused sensor went wrong, `traced` each channel."""
        faulty = {name: row * STEP_NS for name, row in (faulty or {}).items()}
        traced = {channel: row * STEP_NS for channel, row in (traced or {}).items()}
        own = {name: signals[name] for name in self.sensors}
        parts = []
        while start < stop:
            coming = tuples_of(own, np.arange(start, min(start + run_rows, stop)), segment)
            strangers = self._schema.strangers(coming)
            if strangers:
                self._edit(lambda editor, strangers=strangers: editor.meet(strangers))
            count = min(len(coming.t_ns), self.read_out.horizon(coming))
            tuples = tuples_of(own, np.arange(start, start + count), segment)
            self.frames = Frames(tuples, *self.embed(tuples)[:2], self._bank.add(tuples))
            withheld = Withheld.of(self._schema, faulty, traced)
            parts.append(self.read_out.snapshot(withheld).columns(self.frames))
            self.events += self._read_outs.watch(self.frames, withheld, dict.fromkeys(changed, 0))
            self.events += self._read_outs.learn(self.frames, Conditions(TimeScale(1, 2), learning=False))
            start += count
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def saved(self):
        return self._schema.state, self._bank.state(), self._read_outs.state()

    def status(self, name):
        return self.read_out.status().readouts[name]

    def told(self, kind):
        return [event for event in self.events if event.kind == kind]
