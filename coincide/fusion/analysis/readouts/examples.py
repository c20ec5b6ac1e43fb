"""What a model is shown: the rig at some moments and, to learn from, the values that were measured then."""

from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.readouts.feature_rows import row_columns_of
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.withheld import Withheld
from coincide.fusion.values import Array, Stamps


class Inputs(NamedTuple):
    """The rig at n moments. What is unknown is NaN."""

    t_ns: Stamps
    rows: Array
    """(n, columns): the features of every time scale, and then the towers' estimates."""
    lags: Array
    """(n, len(channels), windows)."""
    channels: Array
    """The places of the channels in `lags`, rising."""

    def part(self, rows: slice | Array) -> "Inputs":
        return Inputs(self.t_ns[rows], self.rows[rows], self.lags[rows], self.channels)

    def lags_of(self, channels: Array) -> Array:
        return self.lags[:, self.channels.searchsorted(channels)]


class Examples(NamedTuple):
    """In order of time."""

    inputs: Inputs
    numbers: Array
    """Of their tuples."""
    values: Array
    """(n, channels). For a label, the number of its class."""
    sides: Array
    """(n,): -1 where the quantity is only known to lie below its value, 1 above it, and 0 where it was measured."""

    def part(self, rows: slice | Array) -> "Examples":
        return Examples(self.inputs.part(rows), self.numbers[rows], self.values[rows], self.sides[rows])


def inputs_without(absent: Withheld, schema: Schema, inputs: Inputs, estimates: Array) -> Inputs:
    """Appends the towers' estimates to rows of features. What is `absent` becomes unknown."""
    rows = np.concatenate([inputs.rows, estimates.swapaxes(0, 1).reshape(len(inputs.rows), -1)], axis=1)
    if absent.sensors:
        rows[:, row_columns_of(schema, absent)] = np.nan
        inputs.lags[:, np.isin(inputs.channels, [*absent.channels])] = np.nan
    return inputs._replace(rows=rows)


def block_count(values: int) -> int:
    """How many blocks to hold out in turn. Few values cannot spare a fifth."""
    return 5 if values > 100 else 10


def blocks_of_time(count: int) -> Array:
    return np.arange(count) * block_count(count) // count


def evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def patterns(flags: Array) -> list[tuple[Array, Array]]:
    """Each distinct row of flags that has one set, and the rows that equal it."""
    found: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(flags.any(1)).tolist():
        found.setdefault(flags[row].tobytes(), []).append(row)
    return [(flags[rows[0]], np.array(rows)) for rows in found.values()]
