"""Puts a stamp into words, as a recording's own file has it, so that a reader can look it up there."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from coincide.fusion.values import NS_PER_S

UtcOffsets = Sequence[Sequence[int]]
"""Pairs, in order: a stamp, and how far the file's dates are ahead of UTC from then on, both in nanoseconds."""

IN_UTC: UtcOffsets = [(0, 0)]

STAMP = re.compile(r"t_ns = (-?\d+)")
"""How the core's messages give a moment, since that is how `ctl` takes one."""

MIN_DATED_NS = 473_000_000 * NS_PER_S
"""A clock that is past 1985 is taken to be Unix time."""


def moment(t_ns: int, utc_offsets: UtcOffsets = ()) -> str:
    """A date if the clock looks like Unix time, else seconds. Without offsets the date names no zone."""
    if t_ns < MIN_DATED_NS:
        return f"{t_ns / NS_PER_S:.3f} s"
    date = datetime.fromtimestamp(t_ns / NS_PER_S, UTC)
    if not utc_offsets:
        return date.replace(tzinfo=None).isoformat(" ", "milliseconds")
    begun = bisect_right(utc_offsets, t_ns, key=lambda pair: pair[0])
    _, offset_ns = utc_offsets[max(begun - 1, 0)]
    zone = timezone(timedelta(seconds=offset_ns / NS_PER_S))
    return date.astimezone(zone).isoformat(" ", "milliseconds")


def to_the_second(t_ns: int, zone: tzinfo | None = UTC) -> str:
    """Briefer than `moment`, and with the zone's name, for lists and notices."""
    if t_ns < MIN_DATED_NS:
        return f"{t_ns / NS_PER_S:,.1f} s"
    return f"{datetime.fromtimestamp(t_ns // NS_PER_S, zone):%Y-%m-%d %H:%M:%S %Z}"


def with_dates(text: str) -> str:
    """Each stamp stays, since `ctl` takes it, and the time that it stands for follows in brackets."""
    return STAMP.sub(lambda stamp: f"{stamp[0]} ({moment(int(stamp[1]), IN_UTC)})", text)
