"""What a column's or an array's name, and the size of its numbers, tell about time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coincide.adapters.moments import DAY_NS, MINUTE_NS, SCALES_NS
from coincide.adapters.recordings.names import HEADER_ROW_JOINER, without_unit
from coincide.adapters.recordings.stream import unit_ns
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT, Array

TIME_WORDS = frozenset(
    {"t", "ts", "time", "times", "timestamp", "timestamps", "stamp", "date", "datetime", "epoch", "unix", "utc"}
    | {"elapsed", "uptime", "zeit", "zeitstempel", "datum", "uhrzeit", "temps", "tiempo", "tempo", "tijd"}
)

_UNIT_WORDS = {
    "s": r"s|secs?|seconds?|sek|sekunden",
    "ms": r"ms|msecs?|millis(ec(ond)?s?)?|millitm",
    "us": r"[uµμ]s(ecs?)?|micros(ec(ond)?s?)?",
    "ns": r"ns|nsecs?|nanos(ec(ond)?s?)?",
    "min": r"mins?|minutes?|minuten",
    "h": r"h|hrs?|hours?|std|stunden",
    "days": r"days",
}
KNOWN_UNIT = "|".join(_UNIT_WORDS.values())
ANY_UNIT = KNOWN_UNIT + r"|[pf]s|(?:pico|femto)seconds?|d|day|weeks?|months?|y(?:ea)?rs?"
"""A pattern for units of time, with those too that no stamp can be read in."""
_JULIAN_DAY = re.compile(r"(?i)(?<![a-z])([bhm]?jd|julian)")
_WHOSE_CLOCK = frozenset(
    {"abs", "absolute", "rel", "relative", "total", "current", "real", "wall", "clock", "sim", "simulation", "local"}
    | {"system", "sys", "host", "device", "sensor", "gps", "ros", "lsl", "sample", "frame", "video", "event", "onset"}
    | {"start", "run", "log", "record", "recording", "header", "field", "x", "axis", "value", "column", "tout"}
)
"""These words in a time's name hint at no unit. Any other might: `ps`, `Day`, or `Retention`, which is in minutes."""
_ASIDE = re.compile(r"(?i)(of|since)[ _]?(day|week|start)|[a-z]+[ _]?\d+\b|^[a-z]\b|(week|day)[ _]?(?=time)")
"""So that `time of week`, `time_day2` and a lone letter are as plain as `time`."""
_MULTIPLE = re.compile(r"[\[(][\d.,/^*ex-]*\d ?[^\W\d]+[])]")
"""A unit like `[10 ms]`."""
_UNIX_NS = (6e17, 4e18)  # 1989 to 2096
_DAY_COUNTS = {"a spreadsheet's": 25_569, "MATLAB's": 719_529}
"""The number that each gives to 1 January 1970."""
_DATED_DAYS = (4400, 44_400)  # 1982 to 2091
_USUAL_STEPS_S = np.array([0.1, 0.2, 0.25, 0.5, *np.outer([1, 60, 3600], [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30]).flat])


class UnclearTime(UserError):
    """These numbers cannot be trusted as the time, though others beside them may be."""


class TimeUnit(NamedTuple):
    scale_ns: float
    description: str
    zero: int = 0
    """The value at time 0."""
    grain_ns: int = 1
    """Stamps are rounded to this, since a minute is no round number of days."""
    is_local: bool = False
    """It counts by the clock on the wall, and not in UTC."""


class _Epoch(NamedTuple):
    """A count of time that is known by its size."""

    unit: TimeUnit
    years: tuple[int, int] = (2000, 2040)
    word: str = ""
    """That the name must hold."""
    longest_step_ns: float = np.inf

    def fits(self, name: str, value: float, step: float) -> bool:
        year = 1970 + (value - self.unit.zero) * self.unit.scale_ns / (365.25 * DAY_NS)
        is_dense = step * self.unit.scale_ns < self.longest_step_ns
        return self.years[0] < year < self.years[1] and is_dense and self.word in name.lower()


_EPOCHS = (
    _Epoch(TimeUnit(NS_PER_S, "s since 1900, as in NTP", 25_567 * 86_400), word="ntp"),
    _Epoch(TimeUnit(NS_PER_S, "s since 1904, as in LabVIEW, from its size", 24_107 * 86_400)),
    _Epoch(TimeUnit(100, "Windows' ticks since 1601, from their size", 134_774 * DAY_NS // 100)),
    # These could be the nanoseconds of 1990, but records of that time have a row a minute at most.
    _Epoch(
        TimeUnit(100, ".NET's ticks, from their size", 719_162 * DAY_NS // 100, is_local=True),
        longest_step_ns=90 * MINUTE_NS,
    ),
    *(_Epoch(TimeUnit(ns, f"{unit}, from its size as Unix time"), (1989, 2096)) for unit, ns in NS_PER_UNIT.items()),
)
"""The first that fits is taken."""


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())


def unit_named(word: str) -> str | None:
    return next((unit for unit, pattern in _UNIT_WORDS.items() if re.fullmatch(pattern, word)), None)


def unit_in(name: str) -> str | None:
    """The last unit of time that the name holds."""
    return next(filter(None, map(unit_named, reversed(words_of(name)))), None)


def is_time_name(name: str) -> bool:
    """Nothing but words for time and its units, as in `Time [s]`, `t_ns` or `millis`."""
    if re.fullmatch(r"\w\s*[\[(].*", name) and not any(map(unit_named, words_of(name)[1:])):
        return False  # T [K]
    rows = [words_of(row.removesuffix("String")) for row in without_unit(name).split(HEADER_ROW_JOINER)]
    return any(
        words not in ([], ["h"], ["min"], ["days"]) and all(word in TIME_WORDS or unit_named(word) for word in words)
        for words in rows
    )


def is_unix_time(value: float, scale_ns: float = NS_PER_S) -> bool:
    return _UNIX_NS[0] < value * scale_ns < _UNIX_NS[1]


def median_step(steps: Array) -> float:
    """Of the steps forward. It is 0 if there are none."""
    forward = steps[steps > 0]
    return float(np.median(forward)) if len(forward) else 0


def time_unit(
    name: str, values: Array, settings: SensorConfig, place: str, channel: Sequence[str] = (), stated: str = ""
) -> TimeUnit:
    """Of a time axis that begins with these values. Its name may hold the words of its `channel`, as in `Flow time`.

    What the user or the name states comes first, then the size of the numbers, and then the unit `stated` in a header.
    Fractions are taken for seconds only if every word is understood, since any other may be the unit.
    """
    scale_ns = unit_ns(settings)
    if scale_ns and settings.time_unit != "days":  # Days may yet be a spreadsheet's, which have their own zero.
        return TimeUnit(scale_ns, f"{settings.time_unit}, as given")
    name = _MULTIPLE.sub("[multiple]", name)
    named = settings.time_unit or unit_in(name)
    values = values[np.isfinite(values)].astype(float)
    low, typical, high = np.quantile(values if len(values) else [0], [0.25, 0.5, 0.75])
    step = median_step(np.abs(np.diff(values))) or 1
    decimals = next((digits for digits in range(8) if (values.round(digits) == values).all()), 8)
    for whose, zero in _DAY_COUNTS.items():
        may_count_days = named in (None, "days") and not _JULIAN_DAY.search(name)
        if may_count_days and _DATED_DAYS[0] < typical - zero < _DATED_DAYS[1]:
            is_called_date = named or "dat" in name.lower()
            if is_called_date or _steps_like_days(values, step, decimals):
                return TimeUnit(DAY_NS, f"{whose} days", zero, _day_grain_ns(step, decimals), is_local=True)
    if high - low < 0.9 * typical:  # A count that starts from nothing is no date, however large it grows.
        for epoch in _EPOCHS:
            if (not named or SCALES_NS[named] == epoch.unit.scale_ns) and epoch.fits(name, typical, step):
                return epoch.unit
    units = {"as given": settings.time_unit, "from its name": unit_in(name), "from the header": unit_in(stated)}
    for whose, unit in units.items():
        if unit:
            return TimeUnit(SCALES_NS[unit], f"{unit}, {whose}")
    examples = f"{place} ({', '.join(f'{value:.15g}' for value in values[:3])}, ...)"
    if stated:
        raise UnclearTime(
            f"{examples} cannot be read in the header's unit, {stated!r}. Convert it and give --time-unit (one of "
            f"{', '.join(SCALES_NS)}), or count the rows with --rate HZ."
        )
    is_plain = TIME_WORDS.union(_WHOSE_CLOCK, channel).issuperset(words_of(_ASIDE.sub(" ", name)))
    may_be_days = 40_000 < typical < 50_000 and (step in (0.25, 0.5) or (step < 0.001 and decimals > 6))
    if step < 0.999 and is_plain and not may_be_days:
        return TimeUnit(NS_PER_S, "s, assumed from its fractions (--time-unit changes that)")
    raise UnclearTime(
        f"{examples} has no known unit: the rate is {1 / step:.4g} Hz if it is s, and {1000 / step:.4g} Hz if it is "
        f"ms. Give --time-unit (one of {', '.join(SCALES_NS)}), or another --time-column, or --rate HZ."
    )


def _steps_like_days(values: Array, step: float, decimals: int) -> bool:
    """Seconds of a date's size come in steps like 0.01, and days in steps like 0.000694, which is a minute."""
    has_usual_step = decimals > 3 and np.isclose(step * 86_400, _USUAL_STEPS_S, rtol=0.02).any()
    has_whole_seconds = decimals > 6 and np.allclose(values * 86_400, np.rint(values * 86_400), 0, 0.005)
    return bool(has_usual_step or has_whole_seconds)


def _day_grain_ns(step: float, decimals: int) -> int:
    """Five decimals of a day resolve a second, and each further one a tenth of that. Fewer resolve only minutes."""
    if decimals < 5 and step > 1 / 1500:
        return MINUTE_NS
    return 10 ** (14 - max(decimals, 5))
