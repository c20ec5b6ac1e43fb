"""The read-outs' columns of some runs of rows, as numbers that can be averaged and drawn."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from coincide.fusion.analysis.readouts.parsing import MAX_CLASSES
from coincide.fusion.values import Array, Rows


class ChartColumns:
    """A label's text becomes a column `class.NAME.CLASS` for each class: its confidence where it is read, else 0."""

    def __init__(self) -> None:
        self._classes: dict[str, list[str]] = {}

    def of(self, runs: Sequence[Rows], names: Iterable[str]) -> dict[str, Array]:
        """Those of `names` that the last run has."""
        columns = {}
        for name in filter(runs[-1].columns.__contains__, names):
            values = _joined(runs, name)
            if values.dtype.kind == "f":
                columns[name] = values
                continue
            label = name.partition(".")[2]
            classes = dict.fromkeys([*self._classes.get(label, ()), *filter(None, np.unique(values).tolist())])
            self._classes[label] = list(classes)[-MAX_CLASSES:]
            confidence = _joined(runs, f"confidence.{label}")
            columns |= {f"class.{label}.{each}": confidence * (values == each) for each in self._classes[label]}
        return columns


def _joined(runs: Sequence[Rows], name: str) -> Array:
    """Unknown in the runs from before it had its present shape."""
    last = runs[-1].columns[name]
    shape = last.shape[1:]
    unknown = np.nan if last.dtype.kind == "f" else ""
    parts = []
    for rows in runs:
        is_alike = name in rows.columns and rows.columns[name].shape[1:] == shape
        parts.append(rows.columns[name] if is_alike else np.full((len(rows.t_ns), *shape), unknown))
    return np.concatenate(parts)


def known_mean(values: Array) -> Array:
    """Along the first axis, and NaN where none is known."""
    known = np.isfinite(values)
    counts = known.sum(0)
    return np.asarray(np.where(known, values, 0).sum(0, np.float64) / np.where(counts, counts, np.nan))


def rounded(values: ArrayLike, decimals: int = 3) -> list[object]:
    """Short in JSON, where NaN becomes null."""
    return list(np.asarray(values, np.float64).round(decimals).tolist())


def drawable(values: Array) -> list[object]:
    """In any unit, rounded to less than a pixel. Time is the first axis here, and the last in the result."""
    known = values[np.isfinite(values)]
    extent = float(np.ptp(known) or abs(known[0]) or 1) if len(known) else 1
    return rounded(values.T, 3 - int(np.floor(np.log10(extent))))
