"""The variables by themselves, with made-up estimates or none, so that a test trains no tower."""

import numpy as np
from scipy.signal import lfilter

from coincide.adapters.state_files import Format
from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.faults.knowledge import Calendar
from coincide.fusion.analysis.sharing.ruled_out import RuledOutSpans
from coincide.fusion.analysis.sharing.variables.variables import Variables
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.edits import SchemaEditor, first_schema
from coincide.fusion.scoring.features import FeatureBank
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.stored.variables import VariablesState
from coincide.fusion.values import NS_PER_S, InputSpec, SensorBatch, Tuples

DIMS = 6
RUN_ROWS = 200


def slow(rng, rows, memory_rows, dims=1):
    keep = np.exp(-1 / memory_rows)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=(rows, dims)), axis=0)


def follows(column, truth):
    return np.corrcoef(column, truth.ravel())[0, 1]


class Rig:
    """A sensor is absent where it reads NaN."""

    def __init__(self, sensors="ab", saved=None, rate_hz=1, run_rows=RUN_ROWS, ticks=None, do_not_learn=()):
        """`ticks` numbers the rows that were not lost."""
        self.ticks = ticks
        self.run_rows = run_rows
        alarm = {"do_not_learn": do_not_learn}
        self.config = RigConfig(sensors={name: {} for name in sensors}, learning={"dims": DIMS}, alarm=alarm)
        self.schema = first_schema(self.config)
        self.variables = Variables(self.schema, saved)
        self.bank = FeatureBank(self.schema.features)
        self.ruled_out = RuledOutSpans()
        self.period_ns = round(NS_PER_S / rate_hz)
        self.rows = 0
        self.verdicts = []
        """After each run of rows."""

    def feed(self, estimates=None, faulty="", learning=True, segment=0, **sensors):
        """As a stream. Returns the variables' columns."""
        count = len(next(iter(sensors.values())))
        columns = {}
        for rows, frames in self._runs(sensors, estimates, segment):
            for name, values in self.variables.snapshot(frozenset(faulty)).columns(frames).items():
                columns.setdefault(name.removeprefix("variable."), np.full(count, np.nan))[rows] = values
            self.variables.note_scored()
            self.variables.learn(frames, Conditions(None, frozenset(faulty), learning))
            self.verdicts.append(self.variables.sharing.verdict)
        return columns

    def restart(self, path):
        """The variables go through a file. All else carries on."""
        file = Format("state", VariablesState, "")
        file.write(path, self.variables.state())
        self.variables = Variables(self.schema, file.read(path))

    def survey(self, **sensors):
        """As a finished recording, with nothing proven on the way."""
        first = {name: x[:1] for name, x in sensors.items()}
        self.feed(**first)
        survey = self.variables.survey(len(next(iter(sensors.values()))))
        for _, frames in self._runs(sensors, None, segment=1):
            survey.add(frames)
        self.variables.adopt(survey, Conditions(None))
        return self

    @property
    def verdict(self):
        return self.variables.sharing.verdict

    @property
    def status(self):
        return self.variables.status(lambda sensor: ["hum", "still"] if sensor == "a" else [], self.verdict)

    def first(self, scale_s):
        return next(name for name, about in self.status.variables.items() if about.scale_s == scale_s)

    def verdict_at(self, scale_s):
        return next(scale.verdict for scale in self.status.scales if scale.scale_s == scale_s)

    def _runs(self, sensors, estimates, segment):
        count = len(next(iter(sensors.values())))
        t_ns = (self.rows + (np.arange(count) if self.ticks is None else self.ticks[:count])) * self.period_ns
        self.rows += count
        batches = {
            name: SensorBatch(InputSpec(x.shape[1:]), x, np.where(np.isnan(x[:, 0]), -1, np.arange(count)), t_ns)
            for name, x in sensors.items()
        }
        tuples = Tuples(t_ns, segment, self.period_ns, batches)
        if self.schema.strangers(tuples):
            self._meet(tuples)
        if estimates is None:
            estimates = np.full((len(self.schema.towers), count, DIMS), np.nan)
        for start in range(0, count, self.run_rows):
            rows = slice(start, start + self.run_rows)
            part = runs.select(tuples, rows)
            own = np.float32(estimates[:, rows])
            frames = Frames(part, own, own.mean(0), self.bank.add(part))
            yield rows, self.ruled_out.hidden_from(frames, Calendar.of(self.config, self.schema))

    def _meet(self, tuples):
        schema = SchemaEditor(self.config, self.schema).meet(self.schema.strangers(tuples)).schema()
        change = RigChange(self.schema, schema)
        self.schema = schema
        self.variables.remap(change)
        self.bank.remap(schema.features, change.channel_places, change.sensor_places)
