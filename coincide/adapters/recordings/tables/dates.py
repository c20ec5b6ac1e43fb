"""Dates, times of day and time zones as text, to the nanosecond."""

import re
from functools import lru_cache
from zoneinfo import available_timezones

import polars as pl

from coincide.adapters.recordings.stream import DAY_NS
from coincide.fusion.values import NS_PER_S

HOUR_NS = 3600 * NS_PER_S
ORDERS = ("dmy", "mdy", "ymd")

_ZONE_HOURS = {"UTC": 0, "GMT": 0, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "JST": 9, "AEST": 10}
_ZONE_HOURS |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_FIELD = r"[0-9]{1,4}|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_MOMENT = (
    rf"(?i)^(?:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?(?P<a>{_FIELD})(?P<mark>[-/. ]|\. )(?P<b>{_FIELD})"
    r"(?:[-/. ]|[.,] )(?P<c>[0-9]{1,4}))?(?:(?:^|[t_]|,? +)(?P<h>[0-9]{1,3}?)"
    r"(?::(?P<m>[0-5][0-9])(?::(?P<s>[0-5][0-9]|60))?|\.?(?P<m2>[0-5][0-9])(?:\.?(?P<s2>[0-5][0-9]))?)?"
    r"(?:[.,:](?P<fraction>[0-9]{1,12}))?\s?(?P<half>[ap]m)?"
    rf" ?(?P<letters>z|{'|'.join(_ZONE_HOURS)})?(?:(?P<zone_h>[+-][0-9][0-9]):?(?P<zone_m>[0-9][0-9])?)?)? ?$"
)
_DIGITS = r"^((?:19|2[01])[0-9]{2})([01][0-9])([0-3][0-9])[T_ ]?"
_ISO = re.compile(r"20\d\d-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.(\d+))?(Z?)")
_FIXED_FRACTIONS = {0: "", 3: ".%3f", 6: ".%6f", 9: ".%9f"}  # by digits; six times as quick to parse as any length


@lru_cache(4096)
def parts_of(cell: str, *, digits: bool = False) -> dict[str, str]:
    """The fields of a day, a time of day or both; none if it is neither. Bare digits count only with `digits`."""
    if digits or re.match(r"\d{8}[T_ ]\d\d:?\d\d", cell):
        cell = re.sub(_DIGITS, r"\1-\2-\3 ", cell)
    found = re.match(_MOMENT, cell)
    parts = {key: value for key, value in found.groupdict().items() if value} if found else {}
    is_day = "a" in parts and (" " not in parts["mark"] or not (parts["a"] + parts["b"]).isdigit())
    return parts if is_day or ("m" in parts and "a" not in parts) else {}


def fields_of(cells: pl.Series) -> pl.DataFrame:
    return cells.str.replace(_DIGITS, "$1-$2-$3 ").str.extract_groups(_MOMENT).struct.unnest()


def days(fields: pl.DataFrame, order: str) -> pl.Series:
    """Since 1970; null where no such day exists."""
    y, m, d = (pl.col("abc"[order.index(letter)]) for letter in "ymd")
    short = y.str.replace(r"^(69|[7-9][0-9])$", "19$1").str.replace(r"^([0-9]{2})$", "20$1")
    text = pl.format("{} {} {}", pl.when(short.str.len_bytes() == 4).then(short), m.str.head(3), d)
    dates = [text.str.to_date(spelling, strict=False) for spelling in ("%Y %m %d", "%Y %b %d")]
    return fields.select(pl.coalesce(dates).cast(pl.Int64)).to_series()


def nanoseconds(cells: pl.Series, order: str | None, shift_days: int = 0) -> tuple[pl.Series, bool]:
    """Since 1970, or since midnight without an `order`; and whether the cells state their zone."""
    if order == "ymd" and not shift_days and (iso := _ISO.fullmatch(cells[0] or "")):
        for fraction in dict.fromkeys([_FIXED_FRACTIONS.get(len(iso[2] or ""), "%.f"), "%.f"]):
            form = f"%Y-%m-%d{iso[1]}%H:%M:%S{fraction}{iso[3]}"
            if not (quick := cells.str.to_datetime(form, time_unit="ns", strict=False, cache=False)).has_nulls():
                return quick.cast(pl.Int64), bool(iso[3])
    fields = fields_of(cells)
    h, m, s, zone_h, zone_m = (
        pl.coalesce(keys.split()).cast(pl.Int64).fill_null(0) for keys in ("h", "m m2", "s s2", "zone_h", "zone_m")
    )
    h = pl.when(pl.col("half").is_null()).then(h).otherwise(h % 12 + 12 * pl.col("half").str.contains("[pP]"))
    is_stopwatch = pl.col("fraction").is_not_null() & pl.coalesce("s", "s2").is_null()  # 12:34.5
    seconds = pl.when(is_stopwatch).then(60 * h + m).otherwise(3600 * h + 60 * m + s)
    zone_h += pl.col("letters").str.to_uppercase().replace_strict(_ZONE_HOURS, default=0).fill_null(0)
    seconds -= 3600 * zone_h + 60 * zone_m * (1 - 2 * pl.col("zone_h").str.starts_with("-").fill_null(False))
    t_ns = seconds * NS_PER_S + pl.col("fraction").fill_null("").str.pad_end(9, "0").str.head(9).cast(pl.Int64)
    if order:
        day = pl.lit(days(fields, order)) - shift_days
        t_ns += pl.when(day.abs() < 2**63 // DAY_NS - 50).then(day * DAY_NS)
    else:
        t_ns = pl.when(pl.col("a").is_null() & pl.col("m").is_not_null()).then(t_ns)
    return fields.select(t_ns).to_series(), bool(fields["letters"].count() + fields["zone_h"].count())


def zone_in(text: str) -> int | str | None:
    """Nanoseconds ahead of UTC, or the name of a zone whose offset changes."""
    if offset := re.search(r"(?:^|UTC|GMT|[:=\t])\s*([+-])(\d\d?)(?::?(\d\d))?\b", text):
        return int(f"{offset[1]}1") * (60 * int(offset[2]) + int(offset[3] or 0)) * 60 * NS_PER_S
    named = (name for name in re.findall(r"[A-Z]\w+/[\w/-]+", text) if name in available_timezones())
    fixed = (_ZONE_HOURS[word] * HOUR_NS for word in re.findall("[A-Z]+", text.upper()) if word in _ZONE_HOURS)
    return next(named, next(fixed, None))


def in_utc(local_ns: pl.Series, zone: int | str) -> tuple[pl.Series, pl.Series]:
    """The earlier and the later moment that each local time may be. They differ in the repeated hour of autumn."""
    if isinstance(zone, int):
        return local_ns - zone, local_ns - zone
    local = local_ns.cast(pl.Datetime("ns")).dt
    early, late = (local.replace_time_zone(zone, ambiguous=x, non_existent="null") for x in ("earliest", "latest"))
    return early.cast(pl.Int64), late.cast(pl.Int64)
