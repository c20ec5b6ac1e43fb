"""The soft sensor: its error on recordings with a known truth, what each source of knowledge adds, and its cost.

    python -m benchmarks.readouts causal FOLDER SEED
    python -m benchmarks.readouts tasks FOLDER SEED [TASK...]
    python -m benchmarks.readouts cost TAGS ROWS REFERENCES VALUES

`causal` takes .npz files with tags `x` at the seconds `t`, their names in `tags`, and a `truth`. It feeds two draws
of 40 evenly spaced values of the truth and one of 200, in one pass, and scores the other rows of the last two thirds.

`tasks` takes .npz files with sensors `a` and `b` at the seconds `t`, a `truth`, whether it holds `classes`, and masks
of the `early` rows, whose truth may be shown, and of the `late` ones, which are scored.

Both also feed the same values to read-outs that are denied the towers, or all that comes of unlabelled rows.
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.signal import lfilter

from coincide import Pipeline
from coincide.adapters.checkpoints import read_checkpoint
from coincide.adapters.state_files import Format
from coincide.config.memory import MIB
from coincide.fusion.analysis.readouts.label import Label
from coincide.fusion.analysis.readouts.reference import Reference
from coincide.fusion.values import NS_PER_S

START_S = 1_600_000_000
DRAWS = {"few0": 40, "few1": 40, "many": 200}
FEW_VALUES = 30
FEW_PER_CLASS = 2
MANY_VALUES = 500
BUDGET_MIB = 4096
"""So that the extra read-outs take no memory from the others."""
DENIALS = {
    "all": lambda known: known,
    "no-towers": lambda known: known._replace(views=[view for view in known.views if view.kind != "towers"]),
    "no-unlabelled": lambda known: known._replace(views=[], levels=known.levels[:0]),
}


def denying(fit):
    """The same method, which is shown only what the end of its read-out's name allows."""

    def denied(target, *arguments):
        unlabelled = target._data.unlabelled
        deny = DENIALS[target.name.partition("_")[2]]
        with patch.object(target._data, "unlabelled", lambda *asked: deny(unlabelled(*asked))):
            return fit(target, *arguments)

    return denied


def estimates(t_s, sensors, shown, truth, seed, role, denials):
    """The latest row at each time. `shown` holds the rows at which each draw has a value."""
    t_s = START_S + t_s
    fed = {name: (t_s[is_read], x[is_read]) for name, x in sensors.items() for is_read in [np.isfinite(x).all(1)]}
    values = {f"{draw}_{denial}": (t_s[rows], truth[rows]) for draw, rows in shown.items() for denial in denials}
    config = {"sensors": {name: {"role": role} for name in values}, "memory": {"budget_mib": BUDGET_MIB}}
    with (
        patch.object(Reference, "_fit_to", denying(Reference._fit_to)),
        patch.object(Label, "_fit_model", denying(Label._fit_model)),
    ):
        rows = Pipeline(config, random_state=int(seed)).feed(fed | values)
    latest = (np.searchsorted(rows["t_ns"] / NS_PER_S, t_s + 1e-3) - 1).clip(0)
    return {name: column[latest] for name, column in rows.items()}


def causal(folder, seed):
    print("| Recording | Draw | Holding |", " | ".join(DENIALS), "| Covered |")
    for path in sorted(Path(folder).glob("*.npz")):
        recording = dict(np.load(path))
        truth = recording["truth"]
        numbers = np.arange(len(truth))
        rng = np.random.default_rng(int(seed))
        shown = {}
        for draw, count in DRAWS.items():
            step = max(2, round(len(truth) / count))
            rows = numbers[rng.integers(step) :: step]
            shown[draw] = rows[np.isfinite(truth[rows])]
        sensors = {str(tag): x[:, None] for tag, x in zip(recording["tags"], recording["x"].T, strict=True)}
        columns = estimates(recording["t"], sensors, shown, truth, seed, "reference", DENIALS)
        for draw, rows in shown.items():
            scored = np.isfinite(truth) & (numbers >= len(truth) // 3) & ~np.isin(numbers, rows)
            held = truth[rows[rows.searchsorted(numbers) - 1]]
            guesses = [held, *(columns[f"readout.{draw}_{denial}"] for denial in DENIALS)]
            errors = [f"{np.abs(guess - truth)[scored].mean():.4g} |" for guess in guesses]
            is_covered = (columns[f"low.{draw}_all"] <= truth) & (truth <= columns[f"high.{draw}_all"])
            print(f"| {path.stem} | {draw} |", *errors, f"{is_covered[scored].mean():.1%} |", flush=True)


def tasks(folder, seed, *names):
    print("| Task | Draw |", " | ".join(DENIALS), "|")
    for path in [Path(folder, f"{name}.npz") for name in names] or sorted(Path(folder).glob("*.npz")):
        task = dict(np.load(path))
        truth = task["truth"]
        has_classes = bool(task["classes"])
        early = np.flatnonzero(task["early"])
        rng = np.random.default_rng(int(seed))
        groups = [early[truth[early] == each] for each in np.unique(truth[early])] if has_classes else [early]
        few = [rng.choice(group, FEW_PER_CLASS if has_classes else FEW_VALUES, replace=False) for group in groups]
        shown = {"few": np.sort(np.hstack(few)), "many": early[:: 1 + len(early) // MANY_VALUES]}
        # A label is read in views alone, so it cannot do without the unlabelled rows.
        denials = list(DENIALS)[: 2 if has_classes else None]
        sensors = {name: task[name] for name in "ab"}
        columns = estimates(task["t"], sensors, shown, truth, seed, "label" if has_classes else "reference", denials)
        late = task["late"]
        for draw in shown:
            misses = [columns[f"readout.{draw}_{denial}"][late].astype(float) - truth[late] for denial in denials]
            errors = [f"{np.mean(miss != 0 if has_classes else np.abs(miss)):.4g} |" for miss in misses]
            print(f"| {path.stem} | {draw} |", *errors, flush=True)


def cost(*sizes):
    """On a made-up plant with a row every ten minutes. Each reference has its samples at times of its own."""
    tags, rows, references, count = map(int, sizes)
    rng = np.random.default_rng(0)
    hidden = lfilter([0.3], [1, -0.95], rng.normal(size=(rows, 4)), axis=0)
    readings = np.tanh(hidden @ rng.normal(size=(4, tags)) / 3) + rng.normal(0, 0.05, (rows, tags))
    t_s = START_S + 600.0 * np.arange(rows)
    sensors = {f"tag{i}": (t_s, readings[:, i]) for i in range(tags)}
    step = rows // count
    lab = np.roll(hidden, 6, 0) @ rng.normal(size=(4, references)) + rng.normal(0, 0.1, (rows, references))
    values = {f"lab{i}": (t_s[i % step :: step], lab[i % step :: step, i]) for i in range(references)}
    pipeline = Pipeline({"sensors": {name: {"role": "reference"} for name in values}})
    began_s = time.process_time()
    pipeline.feed(sensors | values)
    print(f"CPU time: {time.process_time() - began_s:.1f} s")
    print("Values kept:", sum(status["values"] for status in pipeline.status()["readouts"].values()))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "state")
        pipeline.save(path)
        print(f"Checkpoint: {path.stat().st_size / MIB:.1f} MiB")
        state = read_checkpoint(path).read_outs
        print("Sampling times kept:", len(state.references.moments.get("number", ())))
        for name, part in (("references", state.references), ("history", state.past)):
            Format(name, type(part), "").write(path, part)
            print(f"Of that, {name}: {path.stat().st_size / MIB:.1f} MiB")


if __name__ == "__main__":
    {"causal": causal, "tasks": tasks, "cost": cost}[sys.argv[1]](*sys.argv[2:])
