"""What a column's or an array's name, and the size of its numbers, tell about time."""

import re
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
    "s": r"s|secs?|seconds?|sek",
    "ms": r"ms|msecs?|millis(ec(ond)?s?)?|millitm",
    "us": r"[uµμ]s(ecs?)?|micros(ec(ond)?s?)?",
    "ns": r"ns|nsecs?|nanos(ec(ond)?s?)?",
    "min": r"mins?|minutes?",
    "h": r"h|hrs?|hours?",
    "days": r"days",
}
_JULIAN_DAY = re.compile(r"\b([bhm]?jd|julian)\b")
_LONG_UNIT = re.compile(rf"\b(d$|day|doy|(week|month|year|yr)s?)\b|{_JULIAN_DAY.pattern}")
"""Such a word rules out seconds, but settles no unit."""
_OCCASION = re.compile(r"(?i)(of|since)[ _]?(day|week|month|year)|(day|week|month|year)[ _]?(\d|time)")
"""In `time_day2` and `time of week`, the word says when the time was taken, and not in what unit."""
_UNIX_NS = (6e17, 4e18)  # 1989 to 2096
_TICKS = (6.31e17, 6.5e17)
""".NET counts ticks of 100 ns from the year 1. These are 2000 to 2060, but as Unix time they would be 1990."""
_TICKS_AT_1970 = 719_162 * DAY_NS // 100
_DAY_COUNTS = {"a spreadsheet's": 25_569, "MATLAB's": 719_529}
"""The number that each gives to 1 January 1970."""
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


def time_unit(name: str, values: Array, settings: SensorConfig, place: str) -> TimeUnit:
    """Of a time axis that begins with these values."""
    scale_ns = unit_ns(settings)
    if scale_ns and settings.time_unit != "days":  # Days may yet be a spreadsheet's, which have their own zero.
        return TimeUnit(scale_ns, f"{settings.time_unit}, as given")
    values = values[np.isfinite(values)].astype(float)
    typical = np.median(values) if len(values) else 0
    step = median_step(np.abs(np.diff(values))) or 1
    named = settings.time_unit or unit_in(name)
    words = " ".join(words_of(name))
    decimals = next((digits for digits in range(8) if (values.round(digits) == values).all()), 8)
    for whose, zero in _DAY_COUNTS.items():
        if named in (None, "days") and 4400 < typical - zero < 44_400 and not _JULIAN_DAY.search(words):
            # Seconds of this size come in steps like 0.01, and days in steps like 0.000694.
            is_usual = decimals > 3 and np.isclose(step * 86_400, _USUAL_STEPS_S, rtol=0.02).any()
            is_whole = decimals > 6 and np.allclose(values * 86_400, np.rint(values * 86_400), 0, 0.005)
            if named or is_usual or is_whole or "dat" in name.lower():
                grain_ns = 60 * NS_PER_S if decimals < 5 and step > 1 / 1500 else 10 ** (14 - max(decimals, 5))
                return TimeUnit(DAY_NS, f"{whose} days", zero, grain_ns)
    if named:
        return TimeUnit(SCALES_NS[named], f"{named}, {'as given' if settings.time_unit else 'from its name'}")
    # Records of 1990 that are kept in nanoseconds have a row a minute at most.
    if _TICKS[0] < typical < _TICKS[1] and step < 0.9 * MINUTE_NS:
        return TimeUnit(100, ".NET's ticks, from their size", _TICKS_AT_1970)
    for unit, scale_ns in NS_PER_UNIT.items():
        if is_unix_time(typical, scale_ns):
            return TimeUnit(scale_ns, f"{unit}, from its size as Unix time")
    examples = f"{place} ({', '.join(f'{value:.15g}' for value in values[:3])}, ...)"
    if _LONG_UNIT.search(" ".join(words_of(_OCCASION.sub(" ", name)))):
        raise UnclearTime(
            f"{examples} seems by its name to count days or longer. Give --time-unit days or --rate HZ. "
            "If it does count seconds, give --time-unit s."
        )
    if 40_000 < typical < 50_000 and (step in (0.25, 0.5) or (step < 0.001 and decimals > 6)):
        raise UnclearTime(f"{examples} may be seconds or a spreadsheet's days. Give --time-unit s or days.")
    if step < 0.999:
        return TimeUnit(NS_PER_S, "s, assumed from its fractions (--time-unit changes that)")
    raise UnclearTime(
        f"{examples} has no unit: the rate is {1 / step:.4g} Hz if it is s, and {1000 / step:.4g} Hz if it is ms. "
        "Give --time-unit (s, ms, us, ns, min, h or days), or another --time-column, or --rate HZ."
    )
