"""Durations for people to read."""

from coincide.fusion.values import NS_PER_S

# Each unit, its size in seconds, and the least number of it that is shown.
_UNITS = [("years", 31_557_600, 2), ("days", 86_400, 2), ("h", 3600, 2), ("min", 60, 2), ("s", 1, 1), ("ms", 1e-3, 1)]


def span(duration_ns: float) -> str:
    """Three digits and a unit, without the sign: `1.5 s`, `56.7 years`."""
    seconds = abs(duration_ns) / NS_PER_S
    unit, size = next(((unit, size) for unit, size, least in _UNITS if seconds >= least * size), ("µs", 1e-6))
    return f"{seconds / size:.3g} {unit}"


def pace(rate_hz: float) -> str:
    """A rate as an engineer says it: `50 Hz`, `one every 10 min`."""
    return f"{rate_hz:.5g} Hz" if rate_hz > 0.5 else f"one every {span(NS_PER_S / rate_hz)}"
