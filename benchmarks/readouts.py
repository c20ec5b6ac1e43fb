"""The soft sensor: its error on recordings with a known truth, what each source of knowledge adds, and its cost.

    python -m benchmarks.readouts causal FOLDER SEED [PART...]
    python -m benchmarks.readouts tasks FOLDER SEED [PART...]
    python -m benchmarks.readouts cost

`causal` takes .npz files with tags `x` at the seconds `t`, their names in `tags`, and a `truth`. It feeds 40 and 200
evenly spaced values of the truth in one pass, and scores the other rows of the last two thirds.

`tasks` takes .npz files with sensors `a` and `b` at the seconds `t`, a `truth`, whether it holds `classes`, and masks
of the `early` rows, whose truth may be shown, and of the `late` ones, which are scored.

Each PART adds a run without `towers`, or without `views`: all that is learned from unlabelled rows but their means,
variances and correlations.
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.signal import lfilter

from coincide import Pipeline
from coincide.adapters.checkpoints import read_checkpoint
from coincide.adapters.wire.trees import pack
from coincide.config.memory import MIB
from coincide.fusion.analysis.readouts import training_data
from coincide.fusion.values import NS_PER_S

START_S = 1_600_000_000
FEW_VALUES = 30
FEW_PER_CLASS = 2
MANY_VALUES = 1000


def estimates(t_s, sensors, values, seed, role="reference", without=None):
    """The latest row at each time. `values` holds each read-out's rows and their truth."""
    t_s = START_S + t_s
    fed = {name: (t_s[is_read], x[is_read]) for name, x in sensors.items() for is_read in [np.isfinite(x).all(1)]}
    fed |= {name: (t_s[rows], truth) for name, (rows, truth) in values.items()}
    pipeline = Pipeline({"sensors": {name: {"role": role} for name in values}}, random_state=seed)
    with ExitStack() as patches:
        if without:
            patches.enter_context(patch.object(training_data, "tower_view", return_value=None))
        if without == "views":
            patches.enter_context(patch.object(training_data, "learn_views", return_value=[]))
        rows = pipeline.feed(fed)
    latest = (np.searchsorted(rows["t_ns"] / NS_PER_S, t_s + 1e-3) - 1).clip(0)
    return {name: column[latest] for name, column in rows.items()}


def causal(folder, seed, *parts):
    print("| Recording | Without | 40 values | Holding | 200 values | Holding | Covered |")
    for path in sorted(Path(folder).glob("*.npz")):
        recording = dict(np.load(path))
        truth = recording["truth"]
        rng = np.random.default_rng(int(seed))
        values = {}
        for count in (40, 200):
            step = max(2, round(len(truth) / count))
            rows = np.arange(rng.integers(step), len(truth), step)
            rows = rows[np.isfinite(truth[rows])]
            values[f"lab{count}"] = rows, truth[rows]
        sensors = {str(tag): x[:, None] for tag, x in zip(recording["tags"], recording["x"].T, strict=True)}
        for without in (None, *parts):
            columns = estimates(recording["t"], sensors, values, int(seed), without=without)
            errors = []
            covered = []
            for name, (rows, shown) in values.items():
                numbers = np.arange(len(truth))
                scored = np.isfinite(truth) & (numbers >= len(truth) // 3) & ~np.isin(numbers, rows)
                held = shown[rows.searchsorted(numbers) - 1]
                errors += [np.abs(guess - truth)[scored].mean() for guess in (columns[f"readout.{name}"], held)]
                covered.append(((columns[f"low.{name}"] <= truth) & (truth <= columns[f"high.{name}"]))[scored].mean())
            print(f"| {path.stem} | {without or ''} |", *(f"{x:.4g} |" for x in errors), f"{np.mean(covered):.0%} |")


def tasks(folder, seed, *parts):
    print("| Task | Without | Error, few | Error, many |")
    for path in sorted(Path(folder).glob("*.npz")):
        task = dict(np.load(path))
        truth = task["truth"]
        has_classes = bool(task["classes"])
        early = np.flatnonzero(task["early"])
        rng = np.random.default_rng(int(seed))
        groups = [early[truth[early] == each] for each in np.unique(truth[early])] if has_classes else [early]
        few = [rng.choice(group, FEW_PER_CLASS if has_classes else FEW_VALUES, replace=False) for group in groups]
        shown = {"few": np.sort(np.hstack(few)), "many": early[:: 1 + len(early) // MANY_VALUES]}
        values = {name: (rows, truth[rows]) for name, rows in shown.items()}
        sensors = {name: task[name] for name in "ab"}
        for without in (None, *parts):
            if has_classes and without == "views":
                continue  # Labels are read in views alone.
            columns = estimates(task["t"], sensors, values, int(seed), "label" if has_classes else "reference", without)
            misses = [columns[f"readout.{name}"][task["late"]].astype(float) - truth[task["late"]] for name in shown]
            errors = [np.mean(miss != 0 if has_classes else np.abs(miss)) for miss in misses]
            print(f"| {path.stem} | {without or ''} |", *(f"{x:.4g} |" for x in errors))


def cost():
    print("| Tags | Rows | References × values | CPU s | Without references | Values kept | Their state, MiB |")
    for tags, rows, references, count in (
        (20, 5000, 1, 200),
        (20, 3000, 1, 3000),
        (20, 3000, 10, 3000),
        (500, 3000, 10, 300),
    ):
        rng = np.random.default_rng(0)
        hidden = lfilter([0.3], [1, -0.95], rng.normal(size=(rows, 4)), axis=0)
        readings = np.tanh(hidden @ rng.normal(size=(4, tags)) / 3) + rng.normal(0, 0.05, (rows, tags))
        t_s = START_S + 600.0 * np.arange(rows)
        sensors = {f"tag{i}": (t_s, readings[:, i]) for i in range(tags)}
        step = rows // count
        lab = np.roll(hidden, 6, 0) @ rng.normal(size=(4, references)) + rng.normal(0, 0.1, (rows, references))
        values = {f"lab{i}": (t_s[i % step :: step], lab[i % step :: step, i]) for i in range(references)}
        spent_s = []
        for own in ({}, values):
            pipeline = Pipeline({"sensors": {name: {"role": "reference"} for name in own}})
            began = time.process_time()
            pipeline.feed(sensors | own)
            spent_s.append(time.process_time() - began)
        with tempfile.TemporaryDirectory() as folder:
            pipeline.save(Path(folder, "state"))
            size = len(pack(read_checkpoint(Path(folder, "state")).read_outs)) / MIB
        kept = sum(status["values"] for status in pipeline.status()["readouts"].values())
        print(
            f"| {tags} | {rows:,} | {references} × {count:,} |", *(f"{x:,.0f} |" for x in (*spent_s[::-1], kept, size))
        )


if __name__ == "__main__":
    {"causal": causal, "tasks": tasks, "cost": cost}[sys.argv[1]](*sys.argv[2:])
