"""When an interpolated lab column is found, what is stated if not, and whether measured series pass for one."""

from pathlib import Path

import click
import numpy as np
from scipy.ndimage import gaussian_filter1d

from coincide import Pipeline
from coincide.fusion.analysis.readouts.corners import Corners
from coincide.fusion.stored.readouts import CornersState
from coincide.fusion.values import NS_PER_S

ANALYSES = 40
ROWS_APART = (4, 12, 48)
STEPS_APART = (3, 5, 8, 12, 20, 100)
MEASURED_ROWS = 700
STEPS_PER_SPREAD = 20


def found_at(values):
    """The first row at which the series is taken to be interpolated, or infinity."""
    corners = Corners(CornersState())
    for row in np.flatnonzero(np.isfinite(values)).tolist():
        corners.add(row * NS_PER_S, [float(values[row])], is_used=True)
        if corners.is_found:
            return row
    return np.inf


def interpolated(rng, rows_apart, steps_apart, *, is_on_rows, is_walk):
    """In whole steps of the rounding. One analysis differs from the next by `steps_apart` on average."""
    times = np.arange(ANALYSES + 1) + (0 if is_on_rows else rng.uniform(-0.3, 0.3, ANALYSES + 1))
    results = rng.normal(size=ANALYSES + 1)
    results = results.cumsum() if is_walk else results
    results = 5000 + results * steps_apart / np.abs(np.diff(results)).mean()
    return np.interp(np.arange(ANALYSES * rows_apart), times * rows_apart, results.round()).round()


def stated_and_true(rng, hidden, column, truth):
    """Of the second half: the stated error per the true one, and the share of the truth within the interval."""
    t_s = np.arange(len(column), dtype=float)
    sensors = {name: (t_s, hidden[:, None] + rng.normal(0, 0.3, (len(hidden), 1))) for name in "ab"}
    pipeline = Pipeline({"sensors": {"lab": {"role": "reference"}}}, random_state=0)
    rows = pipeline.feed(sensors | {"lab": (t_s, column)})
    late = rows["t_ns"] > NS_PER_S * t_s.mean()
    truth = truth[(rows["t_ns"][late] / NS_PER_S).round().astype(int)]
    error = np.abs(rows["readout.lab"][late] - truth).mean()
    is_covered = (rows["low.lab"][late] <= truth) & (truth <= rows["high.lab"][late])
    return pipeline.status()["readouts"]["lab"]["error"] / error, is_covered.mean()


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--series", default=12)
@click.option("--seed", default=0)
def found(series, seed):
    """How many series are found within 40 analyses, and after how many analyses in the median."""
    rng = np.random.default_rng(seed)
    print(f"| Rows apart | {' | '.join(f'{steps} steps' for steps in STEPS_APART)} |")
    for rows in ROWS_APART:
        cells = []
        for steps in STEPS_APART:
            made = (interpolated(rng, rows, steps, is_on_rows=n % 2, is_walk=n // 2 % 2) for n in range(series))
            waits = [row / rows for row in map(found_at, made) if row < np.inf]
            cells.append(f"{len(waits)} ({np.median(waits):.0f})" if waits else "0")
        print(f"| {rows} | {' | '.join(cells)} |", flush=True)


@main.command()
@click.option("--series", default=3)
@click.option("--seed", default=0)
def stated(series, seed):
    """The stated error and the interval, when analyses differ by three steps, and for a measured series as coarse."""
    rng = np.random.default_rng(seed)
    for rows, is_measured in [*((rows, False) for rows in ROWS_APART), (12, True)]:
        analyses = np.arange(ANALYSES + 1) * rows
        results = []
        for _ in range(series):
            hidden = gaussian_filter1d(rng.normal(size=analyses[-1] + 1), rows)
            hidden /= hidden.std()
            lab = hidden if is_measured else hidden + rng.normal(0, 0.5, len(hidden))
            lab = (500 + 3 * lab / np.abs(np.diff(lab[analyses])).mean()).round()
            column = lab if is_measured else np.interp(np.arange(len(lab)), analyses, lab[analyses]).round()
            results.append(stated_and_true(rng, hidden, column, lab))
        ratios, covered = np.transpose(results).round(2)
        print("Measured" if is_measured else f"{rows} rows apart", f"stated per true {ratios}, covered {covered}")


@main.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--columns", default=24, help="The most that are taken from each table.")
def measured(files, columns):
    """Names the columns that are found, as they are or rounded coarsely. FILES are .npz of tables with a row a time."""
    count = 0
    for path in files:
        tables = {name: table for name, table in np.load(path).items() if table.dtype.kind == "f" and table.ndim == 2}
        for name, table in list(tables.items())[:2]:
            for column, values in enumerate(table[:MEASURED_ROWS, :columns].T.astype(float)):
                if not np.nanstd(values) > 0:
                    continue
                count += 1
                coarse = (values / np.nanstd(values) * STEPS_PER_SPREAD).round()
                rows = found_at(values), found_at(coarse)
                if min(rows) < np.inf:
                    print(f"{path.stem}, {name}[{column}]: at row {rows[0]}, and rounded at row {rows[1]}", flush=True)
    print(f"{count} series")


if __name__ == "__main__":
    main()
