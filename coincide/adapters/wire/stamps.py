"""A sender's times as int64 nanoseconds. Whole numbers stay exact, and nothing wraps round."""

import math
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from coincide.adapters.wire.limits import Rejected, quoted
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT, Array, Stamps

_INT64 = range(-(1 << 63), 1 << 63)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_NANOSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")


def to_stamps(times: Array, unit: str, rate_hz: float | None) -> Stamps:
    """`times` has one axis, and at least one entry."""
    if unit == "samples" and rate_hz is None:
        raise Rejected("the time counts samples, but their rate is unknown. Set the sensor's rate_hz")
    scale = NS_PER_UNIT.get(unit) or NS_PER_S / (rate_hz or 1)
    first = times.item(0)
    least, greatest = (first, first) if len(times) == 1 else (times.min().item(), times.max().item())
    if times.dtype.kind == "b" or not (_INT64.start <= least * scale and greatest * scale < _INT64.stop):
        remedy = f'If it is Unix time, set time_unit = "{true}"' if (true := unix_unit(first)) else "Check time_unit"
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


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND * 1000


def from_iso(text: str, zone: str | None = None) -> int:
    """`zone` is a name or an offset, for text that states none."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError as error:
        raise Rejected(f"the time {quoted(text)} is neither a number nor ISO 8601. Check time_field") from error
    if moment.tzinfo is None and zone:
        moment = moment.replace(tzinfo=ZoneInfo(zone) if zone[0].isalpha() else datetime.strptime(zone, "%z").tzinfo)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise Rejected(f"the time {quoted(text)} falls where the clocks of {zone} change. Send it with its offset")
    if moment.tzinfo is None:
        remedy = 'End it with Z or an offset, or set time_zone or time_source = "arrival"'
        raise Rejected(f"the time {quoted(text)} has no zone. {remedy}")
    finer = _NANOSECONDS.search(text)
    if (t_ns := from_datetime(moment) + (int(finer[1].ljust(3, "0")) if finer else 0)) not in _INT64:
        raise Rejected(f"the time {quoted(text)} does not fit in int64 nanoseconds. Check the sender's clock")
    return t_ns


def spread(first_ns: int, count: int, rate_hz: float | None) -> Stamps:
    """The stamps of a block that gives only its first."""
    if rate_hz is None:
        raise Rejected("a block came with one time and no rate. Send a time for each sample, or set rate_hz")
    period_ns = NS_PER_S / rate_hz
    if not count * period_ns < min(_INT64.stop, _INT64.stop - first_ns):
        raise Rejected(f"{count} samples at {rate_hz} Hz end beyond int64 nanoseconds. Check the block's rate")
    return first_ns + np.round(np.arange(count) * period_ns).astype(np.int64)
