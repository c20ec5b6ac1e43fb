"""Read-outs without the towers: their cost as values grow tenfold, and their error on recordings with a known truth.

    python -m benchmarks.readouts cost
    python -m benchmarks.readouts tasks FOLDER SEED...

Each .npz in FOLDER has sensors `a` and `b` at the seconds `t`, a `truth`, whether it holds `classes`, and masks of the
`early` rows, whose truth may be shown, and of the `late` ones, which are scored.
"""

import sys
import time
from pathlib import Path

import numpy as np

from coincide.adapters.wire.trees import pack
from coincide.config import RigConfig
from coincide.config.memory import MIB
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.readouts.past import Past, PastState
from coincide.fusion.analysis.readouts.references import References, ReferencesState
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.scoring.features import FeatureBank
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.snapshot import Embedded
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import NS_PER_S, Block, InputSpec, SensorBatch, Tuples

RUN_ROWS = 128
DRAWS, FEW_VALUES, FEW_PER_CLASS = 4, 30, 2
ABOUT_VALUES = 3000


class Rig:
    def __init__(self, t_s, signals, values, role):
        """`values` holds each read-out's rows and their truth."""
        self._t_ns, self._signals = np.round(t_s * NS_PER_S).astype(np.int64), signals
        config = RigConfig.model_validate({"sensors": {s: {} for s in signals} | {v: {"role": role} for v in values}})
        config = config.model_copy(update={"learning": config.learning.model_copy(update={"dims": 1})})
        self.past = Past(
            config, first_schema(config, {s: InputSpec(x.shape[1:]) for s, x in signals.items()}), PastState()
        )
        self.references = References(config, ReferencesState(), self.past)
        self.references.follow(self._embed, "")
        self.references.take({name: Block(self._t_ns[rows], truth) for name, (rows, truth) in values.items()})

    def learn(self):
        conditions = Conditions(TimeScale(1, 2), frozenset(), learning=True)
        for _, run in self._runs():
            self.past.add(run)
            self.references.learn(conditions)

    def fit(self):
        self.references.fit(is_last=True)

    def read(self, wanted):
        """The columns at those rows."""
        reader = self.references.snapshot(frozenset())
        parts = [(rows, reader.columns(run)) for rows, run in self._runs() if np.isin(rows, wanted).any()]
        kept = np.isin(np.concatenate([rows for rows, _ in parts]), wanted)
        return {name: np.concatenate([part[name] for _, part in parts])[kept] for name in parts[0][1]}

    def _embed(self, tuples):
        z = np.zeros((len(tuples.t_ns), 1))
        return Embedded(np.stack([z] * len(self._signals)), z, None)

    def _runs(self):
        bank, period_ns = FeatureBank(self.past.schema.features), int(np.median(np.diff(self._t_ns)))
        for rows in np.split(np.arange(len(self._t_ns)), range(RUN_ROWS, len(self._t_ns), RUN_ROWS)):
            t_ns, ends = self._t_ns[rows], np.arange(len(rows))
            batches = {s: SensorBatch(InputSpec(x.shape[1:]), x[rows], ends, t_ns) for s, x in self._signals.items()}
            tuples = Tuples(t_ns, 0, period_ns, batches)
            yield rows, Frames(tuples, *self._embed(tuples)[:2], bank.add(tuples))


def cpu_s(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def cost():
    rng, count = np.random.default_rng(0), 10 * ABOUT_VALUES
    hidden = np.convolve(rng.normal(size=count + 49), np.hanning(50), "valid")
    signals = {s: np.tanh(hidden[:, None] / 4 * rng.normal(size=8)) + rng.normal(0, 0.3, (count, 8)) for s in "ab"}
    print("| Read-outs × values | Kept | Storing, µs a row | One fit, s | Serving, µs a row | State, MiB |")
    for read_outs, step in ((1, 10), (1, 1), (10, 10)):
        values = {f"r{i}": (np.arange(i, count, step), hidden[i::step]) for i in range(read_outs)}
        rig = Rig(np.arange(count), signals, values, "reference")
        storing, fitting, serving = cpu_s(rig.learn), cpu_s(rig.fit), cpu_s(rig.read, np.arange(count))
        size = len(pack([rig.past.state(has_marks=False), rig.references.state()])) / MIB
        kept = sum(status.values for status in rig.references.status().readouts.values())
        print(
            f"| {read_outs} × {count // step:,} | {kept:,} | {1e6 * storing / count:.0f} | {fitting:.1f} "
            f"| {1e6 * serving / count:.0f} | {size:.0f} |"
        )


def tasks(folder, *seeds):
    print("| Task | Error, many | Error, few | Covered or confident, many | The same, few |")
    for path in sorted(Path(folder).glob("*.npz")):
        task = dict(np.load(path))
        truth, classes = task["truth"], bool(task["classes"])
        rows = np.arange(0, len(truth), max(1, len(truth) // ABOUT_VALUES))
        early, late = rows[task["early"][rows]], rows[task["late"][rows]]
        groups = [early[truth[early] == each] for each in np.unique(truth[rows])] if classes else [early]
        shown = {"many": early}
        for seed in seeds:
            rng, size = np.random.default_rng(int(seed)), FEW_PER_CLASS if classes else FEW_VALUES
            for draw in range(DRAWS):
                shown[f"few{seed}_{draw}"] = np.sort(np.hstack([rng.choice(g, size, replace=False) for g in groups]))
        values = {name: (some, truth[some]) for name, some in shown.items()}
        rig = Rig(task["t"], {name: task[name] for name in "ab"}, values, "label" if classes else "reference")
        rig.learn()
        rig.fit()
        columns = rig.read(late)
        many, *few = [_scores(columns, name, truth[late], classes) for name in shown]
        print(f"| {path.stem} |", *(f"{x:.4g} |" for pair in zip(many, np.mean(few, 0), strict=True) for x in pair))


def _scores(columns, name, truth, classes):
    guess = columns[f"readout.{name}"].astype(float)
    if classes:
        return np.mean(guess != truth), columns[f"confidence.{name}"].mean()
    return np.abs(guess - truth).mean(), np.mean((columns[f"low.{name}"] <= truth) & (truth <= columns[f"high.{name}"]))


if __name__ == "__main__":
    {"cost": cost, "tasks": tasks}[sys.argv[1]](*sys.argv[2:])
