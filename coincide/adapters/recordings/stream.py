"""The interface of every reader: a module whose `streams(path)` lists a file's streams, samples unread."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coincide.config import SensorConfig
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT, Block, Stamps

BLOCK_SAMPLES = 4096
BLOCK_BYTES = 4 << 20
MAX_STAMP_NS = 2**63 - 1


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
    signals: Callable[[SensorConfig], tuple[int, ...]] | None = None
    """The channels that hold measurements, if not all do."""


def block_length(sample_bytes: int) -> int:
    return min(max(BLOCK_BYTES // max(sample_bytes, 1), 1), BLOCK_SAMPLES)


def counted_stamps(first: int, count: int, rate_hz: float) -> Stamps:
    """The times of consecutive samples, with sample 0 at time 0."""
    if (first + count) / rate_hz * NS_PER_S > MAX_STAMP_NS:
        raise OverflowError(f"a rate of {rate_hz:g} Hz puts samples centuries apart")
    return np.rint(np.arange(first, first + count) * (NS_PER_S / rate_hz)).astype(np.int64)


def unit_ns(settings: SensorConfig) -> float | None:
    """Nanoseconds in the time unit that the user gave."""
    if settings.time_unit == "samples":
        return NS_PER_S / (settings.rate_hz or math.nan)
    return NS_PER_UNIT[settings.time_unit] if settings.time_unit else None


def numbered(count: int) -> tuple[str, ...]:
    """Names for channels that have none."""
    return tuple(str(number) for number in range(1, count + 1))


def picked(block: Block, request: Request) -> Block:
    """The requested channels of a block that holds all."""
    return block._replace(data=block.data[:, request.channels]) if request.channels else block
