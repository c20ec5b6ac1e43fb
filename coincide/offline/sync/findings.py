"""What was found about each clock, in seconds: for the summary, for Python and in words."""

import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from coincide.adapters.times import IN_UTC, moment
from coincide.estimators.blocks import as_stamps
from coincide.fusion.alignment.durations import span
from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.sync.pair import Outcome
from coincide.fusion.sync.tracking import LIKELY_DRIFT, Track
from coincide.fusion.values import NS_PER_S, Tree
from coincide.offline.sync.devices import ClockLink, Device, Solution

SUMMARY_VERSION = 1
CLEAR_SIGMAS = 3.0
MAX_STEPS_SHOWN = 8
MAX_CRYSTAL_DRIFT = 0.0008
"""No clock drifts by more. The least mix-up of rates, 30 for 29.97 frames a second, gives 0.001."""
DELAY_NOTE = "A physical delay between two signals, such as the pulse's way to a finger, is part of the offset."

_REMEDIES = {
    Outcome.AMBIGUOUS: "Record something irregular, such as four uneven taps, or choose one of those as offset_s.",
    Outcome.UNRELATED: "Choose the channels that sense the same thing, or tap the devices together four times.",
    Outcome.SHORT: "Check the unit of the stamps, or record for longer.",
    Outcome.CONSTANT: "Choose channels that vary.",
}


class OffsetStep(NamedTuple):
    """From the stamp `t_s` on, the offset is greater by `size_s`."""

    t_s: float
    size_s: float
    error_s: float


class SyncedClock:
    """How a device's stamps become those of the first. Errors are standard errors.

    Attributes:
        offset_s, offset_error_s: What is added to the stamp `at_s`, where the offset is known best.
        drift_ppm, drift_error_ppm: How much faster the clock runs than the first, in millionths.
        steps: Sudden changes of the offset, such as dropped frames.
    """

    def __init__(self, clock: ClockMap) -> None:
        self._clock = clock
        self.at_s = clock.origin_ns / NS_PER_S
        self.offset_s = clock.at(clock.origin_ns) / NS_PER_S
        self.offset_error_s = clock.error_ns / NS_PER_S
        self.drift_ppm = clock.drift_ppm
        self.drift_error_ppm = 1e6 * clock.slope_error
        self.steps = [OffsetStep(s.t_ns / NS_PER_S, s.size_ns / NS_PER_S, s.error_ns / NS_PER_S) for s in clock.steps]

    def retime(self, t_s: Any) -> Any:
        """The device's stamps on the first device's clock. Seconds give seconds, and dates give dates."""
        t_ns = as_stamps("retime's argument", t_s)
        retimed_ns = self._clock(t_ns)
        if getattr(getattr(t_s, "dtype", None), "kind", None) in ("M", "m"):
            return t_s + (retimed_ns - t_ns).astype("timedelta64[ns]")
        return retimed_ns / NS_PER_S

    def __repr__(self) -> str:
        return f"<SyncedClock: {offset_words(self._clock)}, {len(self.steps)} steps>"


def offset_words(clock: ClockMap) -> str:
    offset = f"offset {_measured(clock.at(clock.origin_ns), clock.error_ns)}"
    if clock.slope_error > 0.7 * LIKELY_DRIFT and abs(clock.slope) < 2 * clock.slope_error:
        return f"{offset}, drift not measurable"
    return f"{offset}, drift {clock.drift_ppm:+.1f} ± {_two_digits(1e6 * clock.slope_error)} ppm"


def step_words(clock: ClockMap) -> list[str]:
    lines = [
        f"step of {_measured(step.size_ns, step.error_ns)} near {moment(step.t_ns, IN_UTC)}" for step in clock.steps
    ]
    rest = len(lines) - MAX_STEPS_SHOWN
    return lines[:MAX_STEPS_SHOWN] + ([f"and {rest} more steps"] if rest > 0 else [])


def lead_sentence(sensor: str, reference: str, clock: ClockMap) -> str:
    """Says which way the offset goes, which its sign leaves many in doubt about."""
    offset_ns = clock.at(clock.origin_ns)
    if abs(offset_ns) < CLEAR_SIGMAS * clock.error_ns:
        return f"The clock of {sensor} agrees with that of {reference}."
    way = "ahead of" if offset_ns < 0 else "behind"
    return f"The clock of {sensor} is {span(offset_ns)} {way} that of {reference}."


def _rate_words(sensor: str, clock: ClockMap, period_ns: int) -> list[str]:
    if abs(clock.slope) < MAX_CRYSTAL_DRIFT + CLEAR_SIGMAS * clock.slope_error:
        return []
    stated_hz = NS_PER_S / period_ns
    true_hz = stated_hz / (1 + clock.slope)
    return [
        f"a stated rate is wrong: what {sensor} stamps as {stated_hz:.5g} Hz is {true_hz:.5g} Hz on the first clock"
    ]


def refusal(link: ClockLink) -> str:
    return f"no offset to {link.via}: {link.match.reason}. {_REMEDIES[link.match.outcome]}"


def device_lines(solution: Solution, device: Device) -> list[str]:
    """A headline, and details."""
    link = solution.links[device][0]
    names = ", ".join(device)
    if not link.clock or not link.match.track:
        return [f"{names}: {refusal(link)}"]
    first, last = (moment(t_ns, IN_UTC) for t_ns in matched_ns(link.match.track))
    lines = [f"{names}: {offset_words(link.clock)}", *step_words(link.clock)]
    lines += _rate_words(link.sensor, link.clock, solution.signals[link.sensor].period_ns)
    lines.append(f"{link.sensor} matches {link.via} from {first} to {last} of its own clock")
    return lines + [
        f"warning: {other.sensor} against {other.via} gives an offset that differs by {excess_ns / 1e6:+.1f} ms"
        for other, excess_ns in solution.conflicts(device)
    ]


def matched_ns(track: Track) -> tuple[int, int]:
    """From the first piece that matches clearly to the last. Beyond them the offset is extrapolated."""
    clear = np.flatnonzero(track.sigmas >= min(CLEAR_SIGMAS, track.sigmas.max() / 2))
    return int(track.t_ns[clear[0]]), int(track.t_ns[clear[-1] + 1])


def config_lines(solution: Solution) -> list[str]:
    """A number where one will do, and "auto" where the offset changes by more than half a period."""
    lines = []
    for device, (link, *_) in solution.links.items():
        clock = link.clock
        if clock:
            signal = solution.signals[link.sensor]
            fixed = f"{_rounded_s(clock.at(clock.origin_ns), clock.error_ns):f}"
            drifts = abs(clock.slope) > CLEAR_SIGMAS * clock.slope_error
            if clock.steps or (drifts and abs(clock.slope) * signal.duration_ns > signal.period_ns / 2):
                fixed = f'"auto"  # {fixed} would leave out the {"steps" if clock.steps else "drift"}'
            lines += [line for name in device for line in (f"[sensors.{name}]", f"offset_s = {fixed}")]
    return lines


def summary(solution: Solution) -> Tree:
    sensors: Tree = {}
    for device, (link, *_) in solution.links.items():
        entry: Tree = {"outcome": link.match.outcome.value, "via": link.via}
        if link.clock and link.match.track:
            clock = SyncedClock(link.clock)
            entry |= {key: value for key, value in vars(clock).items() if not key.startswith("_")}
            entry["steps"] = [step._asdict() for step in clock.steps]
            entry["matched_s"] = [t_ns / NS_PER_S for t_ns in matched_ns(link.match.track)]
            entry["conflicts"] = [
                {"sensor": other.sensor, "via": other.via, "difference_s": excess_ns / NS_PER_S}
                for other, excess_ns in solution.conflicts(device)
            ]
        else:
            entry["message"] = refusal(link)
            entry["candidates_s"] = [offset_ns / NS_PER_S for offset_ns in link.match.candidates_ns]
        sensors |= dict.fromkeys(device, entry)
    config = "".join(f"{line}\n" for line in config_lines(solution))
    head = {"version": SUMMARY_VERSION, "synced": solution.complete, "reference": list(solution.reference)}
    return head | {"sensors": sensors, "config": config, "note": DELAY_NOTE}


def _rounded_s(value_ns: int, error_ns: float) -> Decimal:
    """In seconds, down to the second digit of its error."""
    decimals = 10 - math.floor(math.log10(max(error_ns, 10)))
    return round(Decimal(value_ns).scaleb(-9), max(decimals, 0))


def _measured(value_ns: int, error_ns: float) -> str:
    return f"{_rounded_s(value_ns, error_ns):+f} s ± {span(float(_two_digits(error_ns)))}"


def _two_digits(number: float) -> str:
    return np.format_float_positional(number, 2, fractional=False, trim="-")
