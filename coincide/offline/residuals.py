"""What a sensor does not share: its readings, less the part that other sensors predict.

This is noise cancelling by a Wiener filter (Widrow et al., 1975). Each channel is regressed on the other sensors'
channels at the same moment and at a few samples before and after, so that a delay or a filter on the way does no harm.
It is linear on purpose: what it takes away is then a filtered copy of the others, and what it leaves is undistorted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from coincide.adapters.recordings import Recording
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.values import Array, Block, Stamps
from coincide.offline.outputs import require_distinct
from coincide.offline.sync.reading import configured_channels
from coincide.offline.sync.retiming import destinations, write_retimed

MAX_VALUES = 2**26
"""Of one sensor, which is held in memory."""
MAX_PREDICTORS = 512
"""Channels times lags."""
MAX_LAG_SAMPLES = 4
MIN_SAMPLES_PER_PREDICTOR = 50
"""Each predictor takes away one sample's worth of the sensor's own signal by chance, so that is at most 2% of it."""
MAX_GAP_PERIODS = 8
RIDGE = 1e-6
BLOCK_SAMPLES = 4096


def write_residuals(out: Path, recording: Recording, others: Sequence[Path | None]) -> None:
    """Each input's, given all the other inputs. `others` are the files that the replay will write."""

    def read(name: str, _stamps_only: bool) -> Iterator[Block]:
        yield residual(recording, name)

    sources = {name: replace(recording.sources[name], read=partial(read, name)) for name in recording.config.inputs}
    cleaned = Recording(recording.config, sources)
    require_distinct(recording.paths, [*others, *destinations(out, cleaned)])
    write_retimed(out, cleaned, dict.fromkeys(sources, ClockMap()))


def residual(recording: Recording, sensor: str, given: Sequence[str] | None = None) -> Block:
    """As (samples, channels) in the sensor's own units, about 0, at its own stamps with its offset added.

    It is NaN where the sensor, or one that is `given`, has no reading.
    """
    inputs = recording.config.inputs
    others = [name for name in inputs if name != sensor] if given is None else list(given)
    for name in (sensor, *others):
        if name not in inputs:
            raise UserError(f"{name!r} is no sensor of this recording. {suggestion(str(name), inputs)}")
    if not others or sensor in others:
        raise UserError(f"The residual of {sensor} needs other sensors to be given, but got {others}.")

    t_ns, own = _whole(recording, sensor)
    predictors = np.hstack([_resampled(recording, name, t_ns) for name in others])
    predictors = predictors[:, np.isfinite(predictors).any(axis=0)]
    affordable = min(MAX_PREDICTORS, len(t_ns) // MIN_SAMPLES_PER_PREDICTOR)
    if not 0 < predictors.shape[1] <= affordable:
        raise UserError(
            f"The {len(t_ns):,} samples of {sensor} can be predicted from 1 to {affordable} channels, and "
            f"{predictors.shape[1]:,} of {', '.join(others)} overlap them. Choose other channels, or record for longer."
        )
    reach = min(MAX_LAG_SAMPLES, (affordable // predictors.shape[1] - 1) // 2)
    return Block(t_ns, _unexplained(own, predictors, reach))


def _whole(recording: Recording, name: str) -> tuple[Stamps, Array]:
    source = recording.sources[name]
    blocks = []
    values = 0
    for block in source.blocks():
        values += block.data.size
        if values > MAX_VALUES or block.data.ndim > 2 or block.data.dtype.kind == "c":
            raise UserError(
                f"A residual takes up to {MAX_VALUES:,} real numbers in rows, and {name} is larger, complex or a "
                "picture. Leave it out, or choose a part with --start and --stop."
            )
        blocks.append(block)
    if len({block.data.shape[1:] for block in blocks}) != 1:
        raise UserError(f"{name} has no samples, or they change shape. Choose a part with --start and --stop.")
    t_ns = np.concatenate([block.t_ns for block in blocks]) + recording.offset_ns(name)
    if len(t_ns) < 2 or (np.diff(t_ns) < 0).any():
        raise UserError(f"{name} has one sample, or its clock goes back. A residual needs one unbroken stretch.")
    x = np.concatenate([block.data for block in blocks]).reshape(len(t_ns), -1).astype(np.float64)
    return t_ns, np.where(np.isfinite(x), x, np.nan)


def _resampled(recording: Recording, name: str, at_ns: Stamps) -> Array:
    """On straight lines between its samples, or held if it reports only changes. NaN in its gaps."""
    t_ns, x = _whole(recording, name)
    settings = recording.config.sensors[name]
    x = configured_channels(name, x, settings)
    before = (t_ns.searchsorted(at_ns, "right") - 1).clip(0)
    since_ns = at_ns - t_ns[before]
    if settings.hold:
        return np.where(since_ns[:, None] >= 0, x[before], np.nan)
    after = (before + (since_ns > 0)).clip(max=len(t_ns) - 1)
    gaps_ns = t_ns[after] - t_ns[before]
    between = x[before] + (x[after] - x[before]) * (since_ns / gaps_ns.clip(1))[:, None]
    is_known = (since_ns >= 0) & (since_ns <= gaps_ns) & (gaps_ns <= MAX_GAP_PERIODS * np.mean(np.diff(t_ns)))
    return np.where(is_known[:, None], between, np.nan)


def _unexplained(y: Array, x: Array, reach: int) -> Array:
    """The residuals of least squares, in two passes over blocks of rows."""
    x = (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0).clip(1e-30)
    is_read = np.isfinite(y).any(axis=0)
    targets = y[:, is_read] - np.nanmean(y[:, is_read], axis=0)
    blocks = [np.arange(*bounds) for bounds in pairwise([*range(0, len(y), BLOCK_SAMPLES), len(y)])]

    def design(rows: Array) -> Array:
        lagged = x.take(rows[:, None] + np.arange(-reach, reach + 1), axis=0, mode="clip")
        return np.column_stack([lagged.reshape(len(rows), -1), np.ones(len(rows))])

    size = x.shape[1] * (2 * reach + 1) + 1
    products = np.zeros((size, size + targets.shape[1]))
    for rows in blocks:
        both = np.hstack([design(rows), targets[rows]])
        both = both[np.isfinite(both).all(axis=1)]
        products += both[:, :size].T @ both

    residuals = np.full(y.shape, np.nan)
    complete_rows = products[size - 1, size - 1]
    if complete_rows > size:
        weights = np.linalg.solve(products[:, :size] + RIDGE * complete_rows * np.eye(size), products[:, size:])
        residuals[:, is_read] = targets - np.concatenate([design(rows) @ weights for rows in blocks])
    return residuals
