"""The plant alarm beside ridge regression and PCA: python -m benchmarks.plant PART.

All but `size` judge the readings alone, without towers. That is a whole replay.
"""

import resource
import time
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.plant_rig import Plant
from benchmarks.plant_rig import tags as one_each
from coincide.fusion.analysis.faults.episodes import episodes_of
from coincide.simulation import vector_rig
from coincide.simulation.tags import plant_readings

HISTORY = 3000
FAULT = 80
EVERY = 220
RECOVERY = 20
WARMING = 1000
BIAS_ROWS = 60
BIAS_SPREADS = (1, 0.5) * 3
LASTING_ROWS = 600
MENDED_ROWS = 100
DRIFT_ROWS = 1350
DRIFT_SPREADS = 1.6
TIED = ("GTEP", "TIT", "TEY", "CDP")
FAULTS = {
    "bias of half a spread": lambda x, spread, rng: x + spread / 2,
    "drift to two spreads": lambda x, spread, rng: x + np.linspace(0, 2 * spread, len(x)),
    "gain of 1.05": lambda x, spread, rng: 1.05 * x,
    "stuck": lambda x, spread, rng: x[0],
    "noise of half a spread": lambda x, spread, rng: x + rng.normal(0, 0.5, len(x)) * spread,
    "zero": lambda x, spread, rng: 0,
}
folder_argument = click.argument("folder", type=click.Path(exists=True, path_type=Path))
period_option = click.option("--period-s", default=3600, help="The rows are played as if they came so far apart.")


@click.group(help=__doc__)
def main():
    pass


def by_coincide(readings, tags):
    """For each row and tag, whether it is accused, and its expected value."""
    tags = [f"t{index:02}" for index in range(len(tags))]  # A rig's columns are in the order of its names.
    plant = Plant(dict.fromkeys(tags, 1), expected=True).play(readings)
    expected = np.column_stack([plant.column(f"expected.{tag}") for tag in tags])
    return _accused(plant, tags, len(readings)), expected


def _accused(plant, tags, rows):
    """The last column is for alarms that name nobody."""
    accused = np.zeros((rows, len(tags) + 1), bool)
    for kind, sensor, row in plant.alarms:
        accused[row:, -1] = False
        accused[row:, tags.index(sensor) if sensor else -1] = kind == "disagrees"
    return accused


def by_ridge(readings, tags):
    """Fitted once. The tag whose median residual over five rows is the largest is accused if that is over 5 spreads."""
    history = readings[:HISTORY]
    precision = np.linalg.inv(np.corrcoef(history.T) + 1e-3 * np.eye(len(tags)))
    pulls = (readings - history.mean(0)) / history.std(0) @ precision
    scores = np.pad(np.abs(pulls) / np.sqrt(precision.diagonal()), ((4, 0), (0, 1)))
    scores = np.median(sliding_window_view(scores, 5, axis=0), axis=-1)
    accused = (scores > 5) & (scores == scores.max(1, keepdims=True))
    return accused, readings - pulls / precision.diagonal() * history.std(0)


@main.command()
@folder_argument
@click.option("--seeds", default=3)
def transmitters(folder, seeds):
    """Faults of 80 rows in the tags of a gas turbine: turbine.npz, with `readings` and `tags`."""
    stored = np.load(folder / "turbine.npz")
    true = stored["readings"].astype(float)
    tags = stored["tags"].tolist()
    for method in (by_coincide, by_ridge):
        delays = {kind: [] for kind in FAULTS}
        named = []
        errors = []
        false = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            readings = true.copy()
            faults = []
            sound = np.arange(len(true)) >= HISTORY
            for index, first in enumerate(range(HISTORY, len(true) - EVERY, EVERY)):
                start = first + rng.integers(40)
                tag = tags.index(rng.choice(TIED))
                kind = [*FAULTS][(index + seed) % 6]
                rows = slice(start, start + FAULT)
                spread = rng.choice([-1, 1]) * true[:, tag].std()
                readings[rows, tag] = FAULTS[kind](true[rows, tag], spread, rng)
                sound[start : start + FAULT + RECOVERY] = False
                faults.append((rows, tag, kind))
            accused, expected = method(readings, tags)
            false.append(accused[sound].any(1).mean())
            for rows, tag, kind in faults:
                raised = accused[rows, :-1]
                named.append(np.flatnonzero(raised[raised.any(1).argmax()]).tolist() == [tag])
                delays[kind].append(raised[:, tag].argmax() + 1 if raised[:, tag].any() else FAULT)
                errors.append(np.abs(expected - true)[rows, tag].mean() / true[:, tag].std())
        print(f"{method.__name__}: {sum(named)} of {len(named)} named first, {np.mean(false):.2%} false, ", end="")
        print(f"error {np.mean(errors):.4f} spreads; rows:", {kind: float(np.median(d)) for kind, d in delays.items()})


def by_retrained_ridge(readings):
    """Refitted every 64 rows on the last 1,500. It accuses as `by_ridge` does, by its own past residuals' spread."""
    count = readings.shape[1]
    latest = np.maximum.accumulate(np.where(np.isnan(readings), 0, np.arange(len(readings))[:, None]), axis=0)
    held = np.nan_to_num(np.take_along_axis(readings, latest, axis=0))
    residuals = np.zeros(readings.shape)
    scores = np.zeros((len(readings) + 4, count + 1))
    for start in range(128, len(readings), 64):
        past = slice(max(start - 1500, 0), start)
        mean = held[past].mean(0)
        spread = held[past].std(0) + 1e-9
        scaled = (held[past] - mean) / spread
        precision = np.linalg.inv(scaled.T @ scaled / len(scaled) + 1e-3 * np.eye(count))
        rows = slice(start, start + 64)
        residuals[rows] = (held[rows] - mean) / spread @ precision / precision.diagonal() * spread
        usual = np.maximum(residuals[past].std(0), spread / np.sqrt(precision.diagonal()))
        scores[4:][rows, :count] = np.abs(residuals[rows]) / usual
    scores = np.median(sliding_window_view(scores, 5, axis=0), axis=-1)
    return ((scores > 5) & (scores == scores.max(1, keepdims=True)))[:, :count]


def by_default_alarm(readings, period_ns):
    """An alarm that names nobody may be false, but names no fault."""
    names = [f"t{index:02}" for index in range(readings.shape[1])]
    return _accused(Plant(dict.fromkeys(names, 1), period_ns=period_ns).play(readings), names, len(readings))


def tally(method, recording, draws):
    """`faulty` and `doubtful` cells excuse an alarm. `gross` faults are a tag, a first row and an end."""
    readings = recording["x"].astype(float)
    count = readings.shape[1]
    excused = np.zeros(readings.shape, bool) | recording.get("faulty", False) | recording.get("doubtful", False)
    spreads = np.nanstd(np.where(excused, np.nan, readings), axis=0)
    accused = method(readings)
    excused = np.column_stack([excused, excused.any(1)])[:, : accused.shape[1]]
    begun = np.argwhere(np.diff(accused.astype(int), axis=0, prepend=0) > 0)
    gross = recording.get("gross", [])
    counts = Counter(
        rows=len(readings) - WARMING,
        false=sum(row >= WARMING and not excused[row - 5 : row + 6, tag].any() for row, tag in begun),
        open=(accused & ~excused)[WARMING:].any(1).sum(),
        gross=len(gross),
        found=sum(accused[start : stop + 3, tag].any() for tag, start, stop in gross),
    )
    moving = np.flatnonzero((np.nan_to_num(np.diff(readings, axis=0)) != 0).mean(0) > 0.5)
    slot = (len(readings) - WARMING) // len(BIAS_SPREADS)
    for draw in range(draws):
        rng = np.random.default_rng(draw)
        biased = readings.copy()
        starts = WARMING + slot * np.arange(len(BIAS_SPREADS)) + rng.integers(slot - BIAS_ROWS, size=len(BIAS_SPREADS))
        chosen = rng.choice(moving, len(starts))
        for tag, start, size in zip(chosen, starts, BIAS_SPREADS, strict=True):
            biased[start : start + BIAS_ROWS, tag] += rng.choice([-1, 1]) * size * spreads[tag]
        accused = method(biased)[:, :count]
        for tag, start in zip(chosen, starts, strict=True):
            counts.update(biases=1, named=int(accused[start : start + BIAS_ROWS, tag].any() > accused[start - 1, tag]))
    return counts


@main.command()
@folder_argument
@click.option("--draws", default=4, help="Of six biases in each plant.")
@period_option
def plants(folder, draws, period_s):
    """Real plants: each .npz file has the readings `x`, and may mark their own faults."""
    methods = {"coincide": partial(by_default_alarm, period_ns=period_s * 10**9), "ridge": by_retrained_ridge}
    for title, method in methods.items():
        tallies = {path.stem: tally(method, np.load(path), draws) for path in sorted(folder.glob("*.npz"))}
        print(title)
        for name, c in (tallies | {"all": sum(tallies.values(), Counter())}).items():
            print(
                f"  {name}: {c['named']} of {c['biases']} biases, {c['found']} of {c['gross']} gross faults, ", end=""
            )
            print(f"{1000 * c['false'] / c['rows']:.2f} false in 1,000 rows, open {c['open'] / c['rows']:.1%}")


def trials(folder, rows, count, period_ns):
    """Each plant as it stands at `count` moments, with its next `rows` readings, its sound tags and all spreads."""
    for path in sorted(folder.glob("*.npz")):
        recording = np.load(path)
        readings = recording["x"].astype(float)
        excused = np.zeros(readings.shape, bool) | recording.get("faulty", False) | recording.get("doubtful", False)
        spreads = np.nanstd(np.where(excused, np.nan, readings), axis=0)
        plant = Plant(one_each(readings.shape[1]), period_ns=period_ns)
        for start in np.linspace(WARMING, len(readings) - rows, count, dtype=int):
            plant.play(readings[plant.row : start])
            is_sound = ~excused[start : start + rows].any(0)
            is_sound &= [not tag.faulty_channels for tag in plant.status.sensors.values()]
            yield plant, readings[start : start + rows], np.flatnonzero(is_sound), spreads


def spoiled(plant, readings, tag, errors):
    """The episodes of that tag in a copy of the plant, which is given the readings with those errors."""
    readings = readings.copy()
    readings[:, tag] += errors
    events = Plant(plant.widths, plant.detector.state(), plant.row, period_ns=plant.period_ns).play(readings).events
    return [each for each in episodes_of(events) if each.kind == "disagrees" and each.sensor == [*plant.widths][tag]]


@main.command()
@folder_argument
@period_option
def lasting(folder, period_s):
    """What becomes of the episodes of biases, mended or not, and whether slow drifts in `vouched` tags are named."""
    rng = np.random.default_rng(0)
    outcomes = Counter()
    for plant, readings, sound, spreads in trials(folder, DRIFT_ROWS, 6, period_s * 10**9):
        for size, tag in zip(BIAS_SPREADS[:2], rng.permutation(sound), strict=False):
            bias = rng.choice([-1, 1]) * size * spreads[tag]
            for name, rows in {"bias": LASTING_ROWS, "mended bias": MENDED_ROWS}.items():
                errors = bias * (np.arange(LASTING_ROWS) < rows)
                for episode in spoiled(plant, readings[:LASTING_ROWS], tag, errors)[:1]:
                    if episode.raised_ns < (plant.row + BIAS_ROWS) * plant.period_ns:
                        outcomes[f"{name} {episode.outcome}"] += 1
        is_vouched = np.array([tag.vouched for tag in plant.status.sensors.values()])
        for tag in rng.permutation(sound[is_vouched[sound]])[:1]:
            drift = np.linspace(0, rng.choice([-1, 1]) * DRIFT_SPREADS * spreads[tag], DRIFT_ROWS)
            episodes = spoiled(plant, readings, tag, drift)
            outcomes[f"drift {episodes[0].outcome if episodes else 'missed'}"] += 1
    print(dict(sorted(outcomes.items())))


@main.command()
@click.option("--rigs", default=29)
def walks(rigs):
    """Young rigs of two unrelated sensors that keep wandering into new states, or that move very slowly."""
    for name, motion in {"random walks": {"motion": "walk", "memory_s": 1}, "slow rigs": {"memory_s": 30}}.items():
        alarmed = 0
        for seed in range(rigs):
            rig = vector_rig(seed, 200, unrelated="b", rates_hz=(2,), channels=(12, 16), **motion)
            one, other = (block.data[:390] for block in rig.streams.values())
            alarmed += bool(Plant({"a": 12, "b": 16}).play(np.hstack([one, other]).astype(float)).alarms)
        print(f"{alarmed} of {rigs} {name} raised an alarm")


def novelty_after(history):
    widths = {"all": history.shape[1]}
    saved = Plant(widths).play(history).detector.state()
    return lambda x: np.nan_to_num(Plant(widths, saved).play(x, learning=False).column("novelty"))


def pca_after(history):
    """T² of the components that hold 90% of the variance, or the squared error of the rest, whichever is rarer."""
    _, strengths, axes = np.linalg.svd((history - history.mean(0)) / history.std(0), full_matrices=False)
    kept = np.searchsorted(np.cumsum(strengths**2), 0.9 * (strengths**2).sum()) + 1

    def statistics(x):
        components = (x - history.mean(0)) / history.std(0) @ axes.T
        return np.array([((components / strengths)[:, :kept] ** 2).sum(1), (components[:, kept:] ** 2).sum(1)]).T

    limits = np.quantile(statistics(history), 0.99, axis=0) + 1e-30
    return lambda x: (statistics(x) / limits).max(1)


@main.command()
@folder_argument
def process(folder):
    """Tennessee Eastman (eastman.npz) and SKAB (skab.npz), each scored by a model that is frozen after its history."""
    eastman = dict(np.load(folder / "eastman.npz"))
    pump = list(np.load(folder / "skab.npz").values())
    faulty = np.concatenate([run[400:, 8] for run in pump]) > 0
    for method in (novelty_after, pca_after):
        score = method(eastman["history"])
        normal = score(eastman["normal"])
        runs = zip(eastman["before"], eastman["during"], strict=True)
        during = np.array([score(np.vstack([before, fault]))[len(before) :] for before, fault in runs])
        print(f"{method.__name__}: Eastman {np.mean(during > np.quantile(normal, 0.99)):.3f} at 1% false; ", end="")
        print(f"over 1: {np.mean(during > 1):.3f} of faulty rows, {np.mean(normal > 1):.3f} of normal ones")
        scores = np.concatenate([method(run[:400, :8])(run[400:, :8]) for run in pump])
        for name, limit in (("at 13.55% false", np.quantile(scores[~faulty], 1 - 0.1355)), ("over 1", 1)):
            called = scores > limit
            f1 = 2 * (called & faulty).sum() / (called.sum() + faulty.sum())
            print(f"  SKAB {name}: F1 {f1:.3f}, {called[~faulty].mean():.1%} false")


@main.command()
@click.argument("tags", type=int)
@click.option("--rows", default=8760)
def size(tags, rows):
    """Replays an hourly export of a simulated plant, in which the fourth tag gains a bias 100 rows before the end."""
    from coincide.adapters.recordings import open_recording
    from coincide.offline.replay import replay

    readings = plant_readings(0, rows, tags)
    readings[-100:, 3] += readings[:, 3].std()
    header = ",".join(["time", *(f"tag{index:03}" for index in range(tags))])
    with TemporaryDirectory() as folder:
        table = np.column_stack([1_700_000_000 + 3600 * np.arange(rows), readings])
        path = Path(folder, "export.csv")
        np.savetxt(path, table, "%.10g", ",", header=header, comments="")
        start_s = time.process_time()
        summary = replay(open_recording([path], each=True)).summary
    print(f"{time.process_time() - start_s:.0f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    events = [(e["kind"], e.get("sensor"), (e["t_ns"] // 10**9 - 1_700_000_000) // 3600) for e in summary["events"]]
    print(f"{len(summary['groups'])} groups;", events)


if __name__ == "__main__":
    main()
