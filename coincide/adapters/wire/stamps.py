"""A sender's times as int64 nanoseconds. Whole numbers stay exact, and nothing wraps round."""

import math

import numpy as np

from coincide.adapters.moments import SCALES_NS, stamp_of
from coincide.adapters.wire.limits import Rejected, quoted
from coincide.config.rig import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT, Array, Stamps

_INT64 = range(-(1 << 63), 1 << 63)


def to_stamps(times: Array, unit: str, rate_hz: float | None) -> Stamps:
    """`times` has one axis, and at least one entry."""
    if unit == "samples" and rate_hz is None:
        raise Rejected("the time counts samples, but their rate is unknown. Set the sensor's rate_hz")
    scale = SCALES_NS.get(unit) or NS_PER_S / (rate_hz or 1)
    first = times.item(0)
    least, greatest = (first, first) if len(times) == 1 else (times.min().item(), times.max().item())
    if times.dtype.kind == "b" or not (_INT64.start <= least * scale and greatest * scale < _INT64.stop):
        likely_unit = unix_unit(first)
        remedy = f'If it is Unix time, set time_unit = "{likely_unit}"' if likely_unit else "Check time_unit"
        raise Rejected(f"the time {quoted(first)} {unit} does not fit in int64 nanoseconds. {remedy}")
    if len(times) == 1 and unit != "samples":  # As below, and ten times as quick.
        return np.array([int(first) * scale + round((first - int(first)) * scale)], np.int64)
    if unit == "samples":
        return np.round(times.astype(np.float64) * scale).astype(np.int64)
    if times.dtype.kind != "f":
        return times.astype(np.int64) * int(scale)
    # Scaling epoch seconds in one step would round them to 256 ns.
    fraction, whole = np.modf(times.astype(np.float64))
    return whole.astype(np.int64) * int(scale) + np.round(fraction * scale).astype(np.int64)


def unix_unit(time: float) -> str | None:
    """The unit in which a number is a Unix time from 2001 to 2128."""
    fitting = (unit for unit, scale in NS_PER_UNIT.items() if math.isfinite(time) and 1e18 <= time * scale < 5e18)
    return next(fitting, None)


def from_text(text: str, sensor: SensorConfig) -> int:
    try:
        return stamp_of(text, sensor.time_zone, sensor.date_order)
    except UserError as error:
        raise Rejected(f"the time {error}, or check time_field") from error


def spread(first_ns: int, count: int, rate_hz: float | None) -> Stamps:
    """The stamps of a block that gives only its first."""
    if rate_hz is None:
        raise Rejected("a block came with one time and no rate. Send a time for each sample, or set rate_hz")
    period_ns = NS_PER_S / rate_hz
    if not count * period_ns < min(_INT64.stop, _INT64.stop - first_ns):
        raise Rejected(f"{count} samples at {rate_hz} Hz end beyond int64 nanoseconds. Check the block's rate")
    return first_ns + np.round(np.arange(count) * period_ns).astype(np.int64)
