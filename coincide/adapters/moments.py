"""The one parser of dates and times of day, for files, senders' messages and an operator's commands.

It reads ISO 8601 and the other common spellings, to the nanosecond. A date that states no zone is in the sensor's
`time_zone`, and in UTC if that is not set. So the same text gives the same stamp wherever it is written.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT

MINUTE_NS = 60 * NS_PER_S
HOUR_NS = 60 * MINUTE_NS
DAY_NS = 24 * HOUR_NS
SCALES_NS = NS_PER_UNIT | {"min": MINUTE_NS, "h": HOUR_NS, "days": DAY_NS}
"""Of each unit that can be stated. Only those of `NS_PER_UNIT` are ever guessed from the size of a Unix time."""
MAX_STAMP_NS = 2**63 - 1
MAX_CHARACTERS = 100
ORDERS = ("dmy", "mdy", "ymd")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# CST, BST and IST are left out, because each is the name of several zones.
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "JST": 9, "AEST": 10, "AEDT": 11}
_ZONE_HOURS |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "AKDT": -8, "AKST": -9}
_HALF_HOURS = {"a": 0, "p": 12}

_FIELD = rf"\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_MOMENT = re.compile(
    rf"""
    (?: (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},?\ )?
        (?P<first>{_FIELD}) (?P<mark>[-/.\ ]|\.\ ) (?P<middle>{_FIELD}) (?:[-/.\ ]|[.,]\ ) (?P<last>\d{{1,4}})
    )?
    (?: (?:^|[t_:]|,?\ +)
        (?P<hour>\d{{1,3}}?)
        (?: (?P<colon>[:.]?|-(?=\d\d-)) (?P<minute>[0-5]\d) (?:(?P=colon) (?P<second>[0-5]\d|60))? )?
        (?: [.,:] (?P<fraction>\d{{1,12}}) )?
        \s? (?: (?P<half>[ap]) (?:\.?\ ?m\.?)? )?
        \ ? (?P<letters>z|{"|".join(_ZONE_HOURS)})? (?P<offset>[+-]\d\d(?::?\d\d)?)?
    )?
    \ ?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_BARE_DATE = re.compile(r"^((?:19|2[01])\d\d)([01]\d)([0-3]\d)(?:[-T_:/ ](?=\d\d)|(?=(?:\d\d){0,3}$))", re.ASCII)
_YEAR_LAST = re.compile(
    r"^(?P<month>(?:[A-Za-z]{3} ){1,2}) ?(?P<day>\d\d?) (?P<clock>\d\d:.*) (?P<year>\d{4})\Z", re.ASCII
)
"""As C's ctime and the shell's date write it."""
_THREE_FIELDS = re.compile(r"(?<![\d:])(\d\d?):(\d\d?):(\d\d?)(?!\d)", re.ASCII)
_OFFSET = re.compile(r"[+-]?(1[0-4]|0?\d)(:?[0-5]\d)?", re.ASCII)


class Written(NamedTuple):
    """What the text of a date, a time of day, or both says by itself."""

    days: Mapping[str, int]
    """The day since 1970, for each of the `ORDERS` in which it is a real one."""
    is_dated: bool
    """False for a time of day alone."""
    clock_ns: int
    """Since midnight."""
    step_ns: int
    """The unit of the finest field, which is 1 for any fraction of a second."""
    offset_ns: int | None
    """How far its zone is ahead of UTC, if it states one."""
    favours_dmy: bool
    """Nobody writes the month first between points, nor a short year first before a month's name."""


def stamp_of(text: str, zone: str | None = None, order: str | None = None) -> int:
    """Nanoseconds since 1970 in UTC. `zone` and `order` are a sensor's `time_zone` and `date_order`."""
    written = read(text)
    shown = repr(text[:MAX_CHARACTERS])
    if not written or not written.days:
        raise UserError(f"{shown} is no date. Write it like 2031-05-04T14:30:00Z")
    orders = [str(order)] if order in written.days else orders_of([written])
    if len(orders) > 1:
        raise UserError(f"{shown} can be read in more than one way. Write the year first, or set date_order")
    local_ns = written.days[orders[0]] * DAY_NS + written.clock_ns
    if abs(local_ns) > MAX_STAMP_NS - DAY_NS:
        raise UserError(f"{shown} is over 292 years from 1970. Check its year")
    if written.offset_ns is not None:
        return local_ns - written.offset_ns
    return in_utc(local_ns, zone)


def in_utc(local_ns: int, zone: str | None) -> int:
    """The stamp of what a clock on the wall of that zone showed."""
    wall = (_EPOCH + timedelta(seconds=local_ns // NS_PER_S)).replace(tzinfo=zone_named(zone or "UTC"))
    if wall.utcoffset() != wall.replace(fold=1).utcoffset():
        raise UserError(f"{wall:%F %T} falls where the clocks of {zone} change. Give its offset, as in +01:00")
    return from_datetime(wall) + local_ns % NS_PER_S


def from_datetime(moment: datetime) -> int:
    """The stamp of a moment that has a zone."""
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def days_of(text: str) -> Mapping[str, int]:
    """The day since 1970 for each order in which the text is a real date. Empty for any other text."""
    written = read(text)
    return written.days if written else {}


def lacks_zone(text: str) -> bool:
    """Whether it is a date whose zone has to be assumed."""
    written = read(text)
    return bool(written and written.days and written.offset_ns is None)


def orders_of(dates: Iterable[Written]) -> list[str]:
    """The orders of day, month and year that make the most real days of them. Several mean a doubt."""
    dates = list(dates)
    real_days = Counter(order for written in dates for order in written.days)
    best = [order for order in ORDERS if real_days[order] == max(real_days.values(), default=0)]
    return best[:1] if any(written.favours_dmy for written in dates) else best


def read(text: str) -> Written | None:
    """None if it is neither a date nor a time of day. Bare digits like 20310504 are a date."""
    if len(text) > MAX_CHARACTERS:
        return None
    found = _MOMENT.fullmatch(_respelled(text))
    if not found or not _is_moment(found):
        return None
    days = _days(found["first"], found["middle"], found["last"]) if found["first"] else {}
    favours_dmy = bool(days) and ("." in found["mark"] or found["middle"].isalpha())
    return Written(days, bool(found["first"]), _clock_ns(found), _step_ns(found), _offset_ns(found), favours_dmy)


@lru_cache(256)
def zone_named(name: str) -> tzinfo | None:
    """From a name like Europe/Berlin, letters like CEST, or hours like +01:00 and UTC-5. None if it is no zone."""
    if name.upper() in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[name.upper()]))
    offset = re.sub(r"^(UTC|GMT) ?", "", name)
    if _OFFSET.fullmatch(offset):
        return timezone(_ahead(offset))
    return ZoneInfo(name) if name in _zone_names() else None


@cache
def _zone_names() -> set[str]:
    return available_timezones()


def _ahead(offset: str) -> timedelta:
    """Of text like -5, +0530 or +01:00."""
    sign, hours, minutes = re.findall(r"([+-]?)(\d\d??):?(\d\d|)$", offset)[0]
    return timedelta(hours=int(sign + hours), minutes=int(sign + minutes.zfill(2)))


def _respelled(text: str) -> str:
    """With the date first, marks between its fields, and two digits each for minutes and seconds."""
    text = _BARE_DATE.sub(r"\1-\2-\3 ", text)
    text = _YEAR_LAST.sub(r"\g<month>\g<day> \g<year> \g<clock>", text)
    text = _THREE_FIELDS.sub(lambda clock: f"{clock[1]}:{clock[2]:0>2}:{clock[3]:0>2}", text)
    return text.replace("\u202f", " ").replace("\u00a0", " ")


def _is_moment(found: re.Match[str]) -> bool:
    """A number is no time of day, and three numbers with spaces between them are no date."""
    if not found["first"]:
        return found["colon"] == ":"
    is_bare = " " in found["mark"] and (found["first"] + found["middle"]).isdigit()
    return not is_bare and int(found.groupdict("0")["hour"]) <= 24


@lru_cache(4096)
def _days(*fields: str) -> Mapping[str, int]:
    days = {}
    for order in ORDERS:
        year, month, day = (fields[order.index(letter)] for letter in "ymd")
        with suppress(ValueError):
            number = _MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
            days[order] = (date(_whole_year(year), number, int(day)) - _EPOCH.date()).days
    return days


def _whole_year(digits: str) -> int:
    """Two digits mean 1969 to 2068, as in POSIX. One or three are no year, and give 0, which no date has."""
    if len(digits) == 2:
        return 1969 + (int(digits) - 69) % 100
    return int(digits) if len(digits) == 4 else 0


def _clock_ns(found: re.Match[str]) -> int:
    fields = found.groupdict(default="0")
    hour, minute, second = (int(fields[name]) for name in ("hour", "minute", "second"))
    fraction_ns = int(fields["fraction"][:9].ljust(9, "0"))
    if found["fraction"] and not found["second"]:  # This is a stopwatch's 12:34.5.
        return hour * MINUTE_NS + minute * NS_PER_S + fraction_ns
    if found["half"]:
        hour = hour % 12 + _HALF_HOURS[found["half"].lower()]
    return hour * HOUR_NS + minute * MINUTE_NS + second * NS_PER_S + fraction_ns


def _step_ns(found: re.Match[str]) -> int:
    steps_ns = {"fraction": 1, "second": NS_PER_S, "minute": MINUTE_NS, "hour": HOUR_NS}
    return next((step_ns for name, step_ns in steps_ns.items() if found[name]), DAY_NS)


def _offset_ns(found: re.Match[str]) -> int | None:
    if found["offset"]:
        return _ahead(found["offset"]) // timedelta(seconds=1) * NS_PER_S
    return _ZONE_HOURS.get(found["letters"].upper(), 0) * HOUR_NS if found["letters"] else None
