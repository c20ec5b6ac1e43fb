"""Turns what a user gives, DataFrames or `(times, samples)`, into blocks with stamps in nanoseconds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coincide.errors import UserError
from coincide.estimators.frames import is_pandas
from coincide.fusion.values import NS_PER_S, Array, Block, Stamps

_MAX_S = 4.6e9  # so that the difference of any two stamps fits in int64 nanoseconds


def as_blocks(samples: Any) -> dict[str, Block]:
    """Takes a dict with the samples of each sensor, or a DataFrame with a column for each."""
    if not (isinstance(samples, Mapping) or (is_pandas(samples) and samples.ndim == 2)):
        raise UserError(
            f"The samples are a {type(samples).__name__}. Give a dict with a pandas DataFrame or (seconds, samples) "
            "for each sensor, or one DataFrame with a column for each."
        )
    names = list(samples)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise UserError(f"The sensors are named {names[:8]}. Give each a name of its own, in quotes.")
    return {name: as_block(name, samples[name]) for name in names}


def as_numbers(sensor: str, block: Block, role: str = "input") -> Block:
    """Only an input must be numbers. A label is text, and so is a lab value such as `<0.5`."""
    if block.data.dtype.kind in "biufc":
        return block
    try:
        return block._replace(data=block.data.astype(np.float64 if role == "input" else str))
    except (TypeError, ValueError) as error:
        raise UserError(f"{sensor} holds more than numbers ({error}). Leave out its text.") from error


def as_block(sensor: str, samples: Any) -> Block:
    """Takes `(times, values)`, or a DataFrame or Series that is indexed by time."""
    if is_pandas(samples):
        samples = samples.index, _values_of(samples)
    if not (isinstance(samples, tuple | list) and len(samples) == 2):
        raise UserError(
            f"{sensor} is a {type(samples).__name__}. Give (seconds, samples), or a DataFrame indexed by time."
        )
    try:
        times = samples[0] if hasattr(samples[0], "dtype") else np.array(samples[0])
        data = np.array(samples[1])
    except ValueError as error:
        raise UserError(f"The samples of {sensor} differ in shape. Give them all the same.") from error
    t_ns = as_stamps(sensor, times)
    if t_ns.ndim != 1 or data.shape[:1] != t_ns.shape:
        raise UserError(
            f"{sensor} has times of shape {t_ns.shape}, for samples of shape {data.shape}. Give one for each."
        )
    return Block(t_ns, data)


def _values_of(frame: Any) -> Array:
    """The holes of pandas' nullable types become NaN, like any other."""
    values = frame.to_numpy()
    return np.where(frame.isna(), np.nan, values) if values.dtype == object else values


def as_stamps(sensor: str, times: Any) -> Stamps:
    is_zoned = getattr(getattr(times, "dtype", None), "tz", None) is not None
    times = times.to_numpy("datetime64[ns]") if is_zoned else np.asarray(times)
    if times.dtype.kind in "Mm":
        _require_times(sensor, times, ~np.isnat(times))
        return times.astype(f"{times.dtype.kind}8[ns]").astype(np.int64)
    is_numeric = times.dtype.kind in "iuf"
    _require_times(sensor, times, np.abs(times) < _MAX_S if is_numeric else np.zeros(times.shape, bool))
    whole, fraction = np.divmod(times.astype(np.float64), 1)
    return whole.astype(np.int64) * NS_PER_S + np.round(fraction * NS_PER_S).astype(np.int64)


def _require_times(sensor: str, times: Array, is_sound: Array) -> None:
    if not is_sound.all():
        first = int(is_sound.argmin())
        raise UserError(
            f"The times of {sensor} are not all dates or seconds: number {first + 1:,} is {times.flat[first]}. Drop "
            "the rows without a time. Convert text and days with pandas.to_datetime, and periods with to_timestamp()."
        )
