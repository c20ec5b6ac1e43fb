"""The interface of every reader: a module whose `streams(path, settings)` lists a file's streams, samples unread."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coincide.adapters.moments import MAX_STAMP_NS, SCALES_NS, from_datetime, zone_named
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Array, Block, Stamps

BLOCK_SAMPLES = 4096
BLOCK_BYTES = 4 << 20
NO_VALUE = "without a value for this sensor"
"""The reason under which such rows are counted as skipped."""

_CENTURY_DAYS = 36_524
_YEAR_2000_DAYS = 10_957
_FIRST_DATE = np.datetime64("1678")
_END_DATE = np.datetime64("2262")


@dataclass
class Notes:
    """What a reader decided and what it left out, for the user to see."""

    remarks: dict[str, str] = field(default_factory=dict)
    """By topic, so that a later remark replaces an earlier one."""
    skipped: Counter[str] = field(default_factory=Counter)
    """Rows, by reason."""
    channels: tuple[str, ...] = ()
    """The names of the sensor's channels. A reader that leaves some out by itself corrects them."""
    units: tuple[str, ...] = ()
    """Of the channels, where the file states them apart from the names."""
    is_local: bool = False
    """The stamps are dates without a zone, which were taken as UTC."""
    utc_offsets_ns: dict[int, int] = field(default_factory=dict)
    """How far the file's dates are ahead of UTC, from each of these stamps on."""
    has_limits: bool = False
    """Some of a reference's values are limits like `<0.5`, so all of them are given as text."""

    @property
    def utc_offsets(self) -> list[tuple[int, int]]:
        """In order of time. Dates without a zone have none."""
        return [] if self.is_local else sorted(self.utc_offsets_ns.items())


class Request(NamedTuple):
    """What one sensor wants of a stream."""

    settings: SensorConfig
    notes: Notes
    channels: tuple[int, ...] = ()
    """Indices into the stream's channels. Empty for the whole stream."""
    stamps_only: bool = False
    """The data will be ignored, so a reader may give any placeholder and spare the decoding."""


class Stream(NamedTuple):
    """Samples that share their stamps."""

    path: Path
    name: str
    channels: tuple[str, ...]
    length: int
    """The number of samples, or an estimate."""
    read: Callable[[Request], Iterator[Block]]
    """Blocks of bounded size, in file order. Data are numbers or text."""
    counts_rows: bool = False
    """The reader itself takes time from the row number when asked, since not every row is a sample."""
    signals: Callable[[SensorConfig], list[tuple[int, ...]]] | None = None
    """The channels that hold measurements, in groups that share their stamps. Default: all, in one."""
    units: tuple[str, ...] = ()
    """Of the channels, or of a stream that has just one, where the file states them apart from the names."""


def block_length(sample_bytes: int) -> int:
    return min(max(BLOCK_BYTES // max(sample_bytes, 1), 1), BLOCK_SAMPLES)


def counted_stamps(first: int, count: int, rate_hz: float) -> Stamps:
    """The times of consecutive samples, with sample 0 at time 0."""
    if (first + count) / rate_hz * NS_PER_S > MAX_STAMP_NS:
        raise OverflowError(f"a rate of {rate_hz:g} Hz puts samples centuries apart")
    return np.rint(np.arange(first, first + count) * (NS_PER_S / rate_hz)).astype(np.int64)


def stamps_of_dates(dates: Array, place: str) -> Stamps:
    """NumPy would take a missing date for the year 1677, and wrap a distant one round without a word."""
    is_held = (dates >= _FIRST_DATE) & (dates < _END_DATE)
    if not is_held.all():
        raise UserError(f"{place} holds {dates[~is_held][0]}, which is no date from 1678 to 2261. Mend it.")
    return dates.astype("datetime64[ns]").astype(np.int64)


def unit_ns(settings: SensorConfig) -> float | None:
    """Nanoseconds in the time unit that the user gave."""
    if settings.time_unit == "samples":
        return NS_PER_S / (settings.rate_hz or math.nan)
    return SCALES_NS[settings.time_unit] if settings.time_unit else None


def days_from_the_present(day: int) -> int:
    """The whole centuries, in days, by which an anonymised date lies beyond ours. Stamps end in 2116."""
    return max(day - _YEAR_2000_DAYS - 1, 0) // _CENTURY_DAYS * _CENTURY_DAYS


def stated_start(day: date | None, clock: time | None, request: Request) -> int:
    """The stamp of a header's start. An anonymised file keeps its time of day, so that its fellows stay in step."""
    zone = request.settings.time_zone if day else None
    days = (day - date(1970, 1, 1)).days if day else 0
    shift_days = days_from_the_present(days)
    request.notes.is_local = bool(day and not zone)
    start = datetime.combine(
        date(1970, 1, 1) + timedelta(days - shift_days), clock or time(), zone_named(zone or "UTC")
    )
    request.notes.utc_offsets_ns = {0: from_datetime(start.replace(tzinfo=UTC)) - from_datetime(start)}
    moved = f", moved {shift_days:,} days back to fit the clock" if shift_days else ""
    stated = f"{day} {start.time()}, taken as {zone or 'UTC'}{moved}" if day else f"{start.time()}, with no date"
    request.notes.remarks["time"] = f"from the header's start, {stated}" if day or clock else "from 0"
    return from_datetime(start)


def numbered(count: int) -> tuple[str, ...]:
    """Names for channels that have none."""
    return tuple(str(number) for number in range(1, count + 1))


def picked(block: Block, request: Request) -> Block:
    """The requested channels of a block that holds all."""
    return block._replace(data=block.data[:, request.channels]) if request.channels else block
