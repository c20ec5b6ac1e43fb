"""How soon an interpolated lab column is found, and whether measured series are taken for one."""

from pathlib import Path

import click
import numpy as np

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
