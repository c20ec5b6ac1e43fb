"""Turns a column of dates or times of day into nanoseconds, as `moments` reads them, but many rows at a time."""

import math
import re
from datetime import datetime, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from coincide.adapters import moments
from coincide.adapters.moments import DAY_NS, MAX_STAMP_NS, MINUTE_NS
from coincide.fusion.values import NS_PER_S

_WITHIN_THE_HOUR = (
    r"^(?P<before>(?:.*?[ T_])?[0-9]{1,3}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,:](?P<fraction>[0-9]{1,12}))?)?(?P<after>[^0-9.,:].*)?$"
)
_ISO = re.compile(r"20\d\d-\d\d-\d\d([T ])\d\d:\d\d:\d\d\.?(\d*)(Z?)")
_FIXED_FRACTIONS = {0: "", 3: ".%3f", 6: ".%6f", 9: ".%9f"}
"""By their digits. They are six times as quick to parse as a fraction of any length."""


class WallTimes(NamedTuple):
    local_ns: pl.Series
    """Since 1970, or since midnight for times of day. Null where a cell cannot be read."""
    offset_ns: pl.Series
    """How far each is ahead of UTC. Null where a cell states no zone."""


def wall_times(cells: pl.Series, order: str | None, shift_days: int = 0) -> WallTimes:
    """Without an `order`, the cells are times of day. Dates are moved `shift_days` back."""
    if order == "ymd" and cells.dtype == pl.String:
        cells = _typed_if_iso(cells)
    if not cells.dtype.is_temporal():
        return _parsed(cells.cast(pl.String), order, shift_days)
    is_dated = cells.dtype in (pl.Date, pl.Datetime)
    zone = getattr(cells.dtype, "time_zone", None)
    in_ns = cells.cast(pl.Datetime("ns", zone) if is_dated else pl.Duration("ns"), strict=False).cast(pl.Int64)
    local_ns = in_ns - shift_days * DAY_NS if is_dated == bool(order) else in_ns.clear(len(cells))
    return WallTimes(local_ns, pl.repeat(0 if zone else None, len(cells), dtype=pl.Int64, eager=True))


def distinct_dates(cells: pl.Series) -> list[moments.Written]:
    """Enough of the cells to show every day among them."""
    hours = _by_the_hour(cells.cast(pl.String))["hour"].drop_nulls().unique()
    return list(filter(None, map(moments.read, hours)))


def in_utc(local_ns: pl.Series, zone: tzinfo) -> tuple[pl.Series, pl.Series]:
    """The earlier and the later moment that each local time may be. They differ in the repeated hour of autumn."""
    if not isinstance(zone, ZoneInfo):
        utc_ns = local_ns + moments.from_datetime(datetime(1970, 1, 1, tzinfo=zone))
        return utc_ns, utc_ns
    local = local_ns.cast(pl.Datetime("ns")).dt
    early = local.replace_time_zone(zone.key, ambiguous="earliest", non_existent="null")
    late = local.replace_time_zone(zone.key, ambiguous="latest", non_existent="null")
    return early.cast(pl.Int64), late.cast(pl.Int64)


def _typed_if_iso(cells: pl.Series) -> pl.Series:
    """Most long tables are in ISO 8601 throughout, which polars reads many times as fast."""
    iso = _ISO.fullmatch(cells[0] or "")
    if iso:
        for fraction in dict.fromkeys([_FIXED_FRACTIONS.get(len(iso[2]), "%.f"), "%.f"]):
            form = f"%Y-%m-%d{iso[1]}%H:%M:%S{fraction}{iso[3]}"
            typed = cells.str.to_datetime(form, time_unit="ns", strict=False, cache=False)
            if not typed.has_nulls():
                return typed.dt.replace_time_zone("UTC" if iso[3] else None)
    return cells


def _parsed(cells: pl.Series, order: str | None, shift_days: int) -> WallTimes:
    split = _by_the_hour(cells)
    hours = split["hour"].drop_nulls().unique()
    readings = [(hour, *_reading(hour, order, shift_days)) for hour in hours]
    known = pl.DataFrame(readings, {"hour": pl.String, "hour_ns": pl.Int64, "offset_ns": pl.Int64}, orient="row")
    rows = split.join(known, on="hour", how="left", maintain_order="left")
    return WallTimes(rows["hour_ns"] + rows["within_ns"], rows["offset_ns"])


def _by_the_hour(cells: pl.Series) -> pl.DataFrame:
    """Each cell with its minutes and seconds set to zero, and what those were. So an hour is read only once."""
    parts = cells.str.extract_groups(_WITHIN_THE_HOUR).struct.unnest().with_columns(cell=cells)
    hour = pl.format("{}:00:00{}", "before", pl.col("after").fill_null(""))
    fields = {"minute": MINUTE_NS, "second": NS_PER_S}
    whole_ns = [pl.col(name).cast(pl.Int64) * step_ns for name, step_ns in fields.items()]
    fraction_ns = pl.col("fraction").str.pad_end(9, "0").str.head(9).cast(pl.Int64)
    return parts.select(hour=pl.coalesce(hour, "cell"), within_ns=pl.sum_horizontal(*whole_ns, fraction_ns))


def _reading(text: str, order: str | None, shift_days: int) -> tuple[int | None, int | None]:
    written = moments.read(text)
    if not written or written.is_dated != bool(order):
        return None, None
    day = written.days.get(order, math.inf) if order else 0
    local_ns = (day - shift_days) * DAY_NS + written.clock_ns
    fits = abs(local_ns) < MAX_STAMP_NS - 50 * DAY_NS  # Other columns may yet add to it.
    return int(local_ns) if fits else None, written.offset_ns
