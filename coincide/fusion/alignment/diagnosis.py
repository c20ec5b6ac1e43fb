"""Says why a sensor is in no tuples, and which setting mends it.

Each second, every sensor's counts are compared with those of a few seconds before; for a slow sensor, a few messages
before. The rules are tried in order, from the socket inwards, and the first that applies is the sensor's finding.
"""

import math
from collections import deque

from coincide.fusion.alignment.aligner import Aligner
from coincide.fusion.alignment.durations import span
from coincide.fusion.alignment.filters import out_of_reach
from coincide.fusion.alignment.front_end import MAX_VALUE
from coincide.fusion.alignment.lead import MAX_WAIT_NS, LeadSelector
from coincide.fusion.alignment.offsets import OffsetFinder
from coincide.fusion.alignment.status import Diagnosis
from coincide.fusion.alignment.steps import StepWatch
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.alignment.tally import MIN_EVIDENCE_SAMPLES, Tally
from coincide.fusion.alignment.windowed import WindowedStream
from coincide.fusion.values import NS_PER_S

TALLIES_KEPT = 5
MIN_EVIDENCE_NS = 5 * NS_PER_S // 2
ON_CHANGE_SAMPLES = 5
ON_CHANGE_PERIODS = 3
MAX_BACKLOG_NS = 31 * 86_400 * NS_PER_S

_UNITS = ("s", "ms", "us", "ns")
_YEAR_2001_NS = 10**18


Problem = tuple[str, str] | None
"""A cause and a message."""


class Diagnostics:
    def __init__(
        self, selector: LeadSelector, aligner: Aligner, offsets: OffsetFinder, steps: StepWatch, lead: str | None
    ) -> None:
        self.findings: dict[str, Diagnosis] = {}
        self._selector = selector
        self._aligner = aligner
        self._offsets = offsets
        self._steps = steps
        self._tallies = {stream: deque[Tally](maxlen=TALLIES_KEPT) for stream in selector.streams}
        self._recent: dict[SensorStream, Tally] = {}
        self._thousands: dict[SensorStream, int] = {}
        """The power of a thousand by which each sensor's stamps are off."""
        self._segment = aligner.segment
        self._now_ns = 0
        self._live = True
        self._named_lead = lead
        self._even_period_ns = math.inf

    def review(self, now_ns: int) -> list[Diagnosis]:
        """Renews the findings, and returns those that are new."""
        self._now_ns = now_ns
        for stream, tallies in self._tallies.items():
            tally = Tally.of(stream, self._now_ns, self._aligner.tuples)
            began = tallies and not tallies[0].stream_ns and tally.stream_ns
            if began or self._segment != self._aligner.segment:
                tallies.clear()
            if not tallies or tally.received > tallies[-1].received or stream.stale or stream.heard_ns is None:
                tallies.append(tally)
            self._recent[stream] = tally.since(tallies[0])
        self._segment = self._aligner.segment
        known = {(finding.cause, finding.sensor) for finding in self.findings.values()}
        self._examine([stream for stream, recent in self._recent.items() if recent.driver_ns >= MIN_EVIDENCE_NS])
        return [finding for finding in self.findings.values() if (finding.cause, finding.sensor) not in known]

    def conclude(self) -> None:
        """Replaces the findings by those for the whole input, which has ended."""
        self._live = False
        self._recent = {stream: Tally.of(stream, self._now_ns, self._aligner.tuples) for stream in self._tallies}
        self._examine(self._selector.streams)

    def _examine(self, streams: list[SensorStream]) -> None:
        self._thousands = self._unit_errors()
        estimates = [stream.meter.estimate for stream in self._selector.streams]
        even_ns = [estimate.period_ns for estimate in estimates if estimate and estimate.spacing == "even"]
        self._even_period_ns = min(even_ns, default=math.inf)
        rules = self._on_change, self._messages, self._samples, self._unit, self._absence, self._step, self._settings
        for stream in streams:
            self.findings.pop(stream.name, None)
            for rule in rules:
                problem = rule(stream, self._recent[stream])
                if problem:
                    self.findings[stream.name] = Diagnosis(problem[0], stream.name, f"{stream.name}: {problem[1]}")
                    break

    def _on_change(self, stream: SensorStream, recent: Tally) -> Problem:
        """For a sensor whose samples are rare and irregular, beside one that is regular."""
        rate = stream.meter.estimate
        if not rate or rate.spacing != "irregular" or stream.hold or stream.window_ns:
            return None
        if stream.counts.received < ON_CHANGE_SAMPLES or rate.period_ns < ON_CHANGE_PERIODS * self._even_period_ns:
            return None
        if stream.name == self._named_lead:
            return None
        cause = "it sends seldom and at uneven times, so few tuples hold it"
        return "on-change", f"{cause}. If it reports only on change, set {_key(stream)}.hold = true."

    def _messages(self, stream: SensorStream, recent: Tally) -> Problem:
        settings = stream.settings
        reception = stream.reception
        is_rejected = recent.rejected or (reception.last_problem and not stream.counts.received)
        if is_rejected and not (recent.received or reception.lapsed):
            return "rejected", f"no message is accepted: {reception.last_problem}."
        if reception.lapsed:
            return "stale", f"it has no current value: {reception.last_problem}."
        if self._live and stream.reported_stale and stream.heard_ns is not None and not recent.received:
            return "stale", f"nothing has come for {span(self._now_ns - stream.heard_ns)}. Check its sender."
        if reception.mixed_topics and recent.rejected:
            return "several-topics", f"{reception.mixed_topics}."
        if stream.counts.received:
            return None
        if reception.other_topics:
            seen = ", ".join(f'"{topic}"' for topic in reception.other_topics)
            return "other-topic", f"no message has its topic, but these were seen: {seen}. Set {_key(stream)}.topic."
        endpoint = settings.connect or settings.bind
        if endpoint:
            side, other = ("binds", "bind") if settings.connect else ("connects to", "connect")
            remedy = f"Check that its sender runs and {side} it; if it does the opposite, use {_key(stream)}.{other}."
            if not endpoint.startswith(("tcp://", "ipc://", "inproc://")):
                remedy = f"Check {_key(stream)}.topic: `coincide inspect {endpoint}` lists what is there."
            return "nothing-received", f"nothing has been received on {endpoint}. {remedy}"
        return "nothing-received", "nothing has been received."

    def _samples(self, stream: SensorStream, recent: Tally) -> Problem:
        bunched = stream.meter.estimate and stream.meter.estimate.spacing == "bunched"
        if not (bunched or recent.bad or recent.stray or recent.repeated):
            return None
        key = _key(stream)
        newest_ns = stream.clock.newest_ns
        by_arrival = f'or set {key}.time_source = "arrival".'
        if recent.mostly(recent.bad):
            cause = f"most samples hold only NaN, infinity or values beyond {MAX_VALUE:g}, or an impossible stamp"
            return "bad-values", f"{cause}. Check its sender, and {key}.channels."
        if recent.mostly(recent.stray):
            return "stray-stamps", f"its stamps jump about. Mend the sender, {by_arrival}"
        if recent.mostly(recent.repeated) and newest_ns and newest_ns % (128 * NS_PER_S) == 0:
            cause = "its stamps are epoch seconds in float32, which move in steps of 128 s"
            return "repeated-stamps", f"{cause}. Send float64 or t_ns, {by_arrival}"
        if recent.mostly(recent.repeated):
            unless = "Unless it is sending old samples again"
            return "repeated-stamps", f"most of its stamps repeat. {unless}, set {key}.dejitter = true, {by_arrival}"
        if bunched and not (stream.hold or stream.settings.dejitter):
            return "bunched-stamps", f"its stamps come in bunches. If it samples evenly, set {key}.dejitter = true."
        return None

    def _unit_errors(self) -> dict[SensorStream, int]:
        """The power of a thousand by which stamps run too fast, or are too small beside another's Unix time."""
        heard = {
            stream: tally
            for stream, tally in self._recent.items()
            if stream.clock.newest_ns and tally.received >= MIN_EVIDENCE_SAMPLES
        }
        paces = {
            stream: math.log(tally.pace, 1000)
            for stream, tally in heard.items()
            if self._live and not stream.hold and tally.pace > 0
        }
        # Recordings may be played fast, so the pace that is nearest to real time counts as right, if it is at all near.
        soundest = min((pace for pace in paces.values() if abs(pace) < 0.75), key=abs, default=0.0)
        powers = {stream: pace - soundest for stream, pace in paces.items()}
        errors = {stream: round(power) for stream, power in powers.items() if abs(power - round(power)) < 0.1}
        for stream in heard:
            # Stamps that tell the date are in the right unit, however fast a backlog of them comes.
            if stream.newest_ns > _YEAR_2001_NS and abs(stream.newest_ns - self._now_ns) < MAX_BACKLOG_NS:
                errors.pop(stream, None)
        unix_ns = max((stream.newest_ns for stream in heard), default=0)
        for stream in heard:
            if not errors.get(stream) and 0 < stream.newest_ns < _YEAR_2001_NS < unix_ns:
                power = math.log(stream.newest_ns / unix_ns, 1000)
                errors[stream] = round(power) if abs(power - round(power)) < 1e-5 else 0
        return errors

    def _unit(self, stream: SensorStream, recent: Tally) -> Problem:
        power = self._thousands.get(stream)
        if not power:
            return None
        read_as = stream.settings.time_unit or ("s" if power > 0 else "ns")
        place = _UNITS.index(read_as) + power if read_as in _UNITS else -1
        remedy = f"Set {_key(stream)}.time_unit"
        if 0 <= place < len(_UNITS):
            remedy += f' = "{_UNITS[place]}"'
        pace = f"{1000 ** abs(power):,} times too {'fast' if power > 0 else 'slowly'}"
        return "wrong-unit", f"its stamps run {pace}, so they are read in the wrong unit. {remedy}."

    def _absence(self, stream: SensorStream, recent: Tally) -> Problem:
        """For a sensor that sends, and yet is in under half of the tuples that it could be in."""
        lead = self._selector.leading
        possible = min(recent.received, recent.tuples or self._recent[lead].received) if lead else 0
        if not lead or possible < MIN_EVIDENCE_SAMPLES or 2 * recent.present >= possible:
            return None
        if self._thousands.get(lead) or None in (stream.clock.newest_ns, lead.clock.newest_ns):
            return None
        key = _key(stream)
        periods_ns = [self._selector.period_ns(each) for each in (lead, stream)]
        behind_ns = stream.delay_ns - lead.delay_ns if self._live else lead.newest_ns - stream.newest_ns
        if abs(behind_ns) > max(MAX_WAIT_NS, 4 * max(periods_ns)):
            where = f"{span(behind_ns)} {'behind' if behind_ns > 0 else 'ahead of'} that of {lead.name}"
            odd = max(stream, lead, key=lambda each: abs(each.delay_ns))  # the one further from the driver's clock
            offset_ns = odd.offset_ns + (behind_ns if odd is stream else -behind_ns)
            remedy = f'Set {_key(odd)}.offset_s = {offset_ns / NS_PER_S:.3f}, or "auto"'
            return "epochs-apart", f"its clock is {where}. {remedy}. If one only arrives late, raise align.max_wait_s."
        if recent.mostly(recent.overflow):
            return "overflow", "its samples outgrow their queue while they wait. Raise memory.budget_mib."
        wait_ns = self._selector.wait_ns(stream)
        if stream is not lead and (recent.mostly(recent.late) or (stream.window_ns and stream.lateness_ns > wait_ns)):
            cause = f"it arrives about {span(stream.lateness_ns)} after {lead.name}, and is waited for {span(wait_ns)}"
            return "late", f"{cause}. Raise align.max_wait_s, or set {key}.offset_s if its clock is behind."
        if isinstance(stream, WindowedStream):
            return self._no_window(stream, recent)
        tolerance_ns = self._selector.tolerance_ns(lead, stream)
        enough_ns = min(periods_ns) / 2
        if tolerance_ns >= enough_ns or stream.hold or not recent.tuples:
            return None
        remedy = f"Raise align.tolerance_s to {enough_ns / NS_PER_S:.2g} or more, or remove it."
        return "tolerance", f"few of its stamps lie within {span(tolerance_ns)} of those of {lead.name}. {remedy}"

    def _no_window(self, stream: WindowedStream, recent: Tally) -> Problem:
        key = _key(stream)
        window = span(stream.window_ns)
        if stream.grid and stream.grid.gaps and stream.counts.used * stream.meter.period_ns > 2 * stream.window_ns:
            cause = f"it seldom fills its window of {window} without a gap of over {span(stream.grid.max_gap_ns)}"
            return "gaps", f"{cause}. Raise {key}.max_gap_s, or shorten window_s."
        if not self._live and not recent.present:
            return "too-short", f"the input ended before its window of {window} was full. Shorten {key}.window_s."
        return None

    def _step(self, stream: SensorStream, recent: Tally) -> Problem:
        step = self._steps.steps.get(stream)
        if not step or not step.size_ns or (step.settling and self._live):
            return None
        cause = f"its stamps stepped {'back' if step.size_ns < 0 else 'on'} by {span(step.size_ns)}"
        offset_s = (stream.offset_ns + step.undone_ns - step.size_ns) / NS_PER_S
        remedy = f'Mend its clock, or set {_key(stream)}.offset_s = {offset_s:.3f}, or "auto".'
        if step.undone_ns:
            return "step-undone", f"{cause}, away from the others'. That is being undone. {remedy}"
        if step.is_in_gap:
            change = f"{'longer' if step.size_ns < 0 else 'shorter'} by {span(step.size_ns)}"
            doubt = f"since a gap, its delay has been {change}. Unless its link has changed"
        else:
            doubt = f"{cause}, and nothing tells whether they are now right. Unless it sent samples again"
        remedy = f'Check its clock, or set {_key(stream)}.offset_s = "auto".'
        return "clock-step", f"{doubt}, pairs may be that far off. {remedy}"

    def _settings(self, stream: SensorStream, recent: Tally) -> Problem:
        rate_hz = NS_PER_S / self._selector.period_ns(stream)
        filtered = stream.settings.band_hz or stream.settings.notch_hz
        keys = " and ".join(out_of_reach(stream.settings, rate_hz)) if filtered and stream.meter.settled else ""
        if keys:
            return "filter", f"at {rate_hz:.4g} Hz it is too slow for its {keys}. Stay below half of that."
        reason = self._offsets.failure(stream, ended=not self._live)
        if reason:
            guess = ", only guessed from arrival times" if self._offsets.source(stream) == "guessed" else ""
            remedy = f"Tap both sensors a few times, or set {_key(stream)}.offset_s to a number."
            return "offset-unknown", f"its offset has not been measured{guess}: {reason}. {remedy}"
        return None


def _key(stream: SensorStream) -> str:
    return f"sensors.{stream.name}"
