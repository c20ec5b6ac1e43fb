"""Drives read-outs as the core does, on a rig of single samples at 1 Hz, with towers that are given."""

import numpy as np
from scipy.signal import lfilter

from coincide.config import RigConfig
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.readouts.past import Past, PastState
from coincide.fusion.analysis.readouts.references import References, ReferencesState
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.edits import SchemaEditor, first_schema
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import FeatureBank
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.snapshot import Embedded
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import NS_PER_S, Block, InputSpec, SensorBatch, Tuples

ROWS = 2000
_RNG = np.random.default_rng(0)
HIDDEN = lfilter([0.44], [1, -0.9], _RNG.normal(size=ROWS))
SIGNALS = {
    name: HIDDEN[:, None] + _RNG.normal(0, noise, (ROWS, 1))
    for name, noise in zip("abc", (0.05, 0.3, 0.3), strict=True)
}
LAB = 50 + 10 * HIDDEN + _RNG.normal(0, 0.5, ROWS)


def tuples_of(signals, rows, segment=0):
    """A sensor is absent where its reading is NaN."""
    t_ns, batches = rows * NS_PER_S, {}
    for name, x in signals.items():
        ends = np.where(np.isnan(x[rows, 0]), -1, np.arange(len(rows)))
        batches[name] = SensorBatch(InputSpec(x.shape[1:]), np.nan_to_num(x[rows]), ends, t_ns)
    return Tuples(t_ns, segment, NS_PER_S, batches)


class Feed:
    def __init__(self, sensors="ab", saved=None, tower=None, **roles):
        tables = {name: {} for name in sensors} | {name: {"role": role} for name, role in roles.items()}
        self._config = config = RigConfig.model_validate({"sensors": tables, "learning": {"dims": 2}})
        schema, past, references = saved or (first_schema(config).state, PastState(), ReferencesState())
        self.sensors, self.events, self._schema = sensors, [], Schema(schema)
        self._bank = FeatureBank(self._schema.features)
        self.past = Past(config, self._schema, past)
        self.read_out = References(config, references, self.past)
        self.follow(tower, "first")
        self._edit(lambda editor: editor.follow_config({}))

    def _edit(self, edit):
        schema = edit(SchemaEditor(self._config, self._schema)).schema(has_model=True)
        change, self._schema = RigChange(self._schema, schema), schema
        self._bank.remap(schema.features, change.channel_places, change.sensor_places)
        self.past.remap(change)
        self.read_out.remap(change)

    def follow(self, tower, space):
        def embed(tuples):
            estimates = np.full((len(self.sensors), len(tuples.t_ns), 2), np.nan)
            for estimate, name in zip(estimates, self.sensors, strict=True):
                if tower and (batch := tuples.sensors.get(name)):
                    estimate[batch.present] = tower(batch.inputs(batch.ends[batch.present]))
            return Embedded(estimates, estimates[0], None)

        self.embed = embed
        self.read_out.follow(embed, space)

    def give(self, name, rows, values):
        self.events += self.read_out.take({name: Block(np.asarray(rows) * NS_PER_S, np.asarray(values))})

    def play(self, start, stop, signals=SIGNALS, faulty=(), segment=0):
        """Returns the columns. No reader is fitted on the way."""
        parts, own = [], {name: signals[name] for name in self.sensors}
        for first in range(start, stop, 50):
            tuples = tuples_of(own, np.arange(first, min(first + 50, stop)), segment)
            if self._schema.strangers(tuples):
                self._edit(lambda editor, tuples=tuples: editor.meet(self._schema.strangers(tuples)))
            frames = Frames(tuples, *self.embed(tuples)[:2], self._bank.add(tuples))
            parts.append(self.read_out.snapshot(frozenset(faulty)).columns(frames))
            self.frames = frames
            self.past.add(frames)
            self.events += self.read_out.learn(Conditions(TimeScale(1, 2), frozenset(faulty)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def fit(self):
        self.events += self.read_out.fit(is_last=False)

    def saved(self):
        return self._schema.state, self.past.state(has_marks=False), self.read_out.state()

    def status(self, name):
        return self.read_out.status().readouts[name]

    def told(self, kind):
        return [event for event in self.events if event.kind == kind]
