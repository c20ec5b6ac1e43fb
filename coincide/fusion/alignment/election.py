"""When to look again at who is stale and who leads, and what follows from a change."""

from coincide.fusion.alignment.aligner import Aligner
from coincide.fusion.alignment.durations import span
from coincide.fusion.alignment.lead import LeadSelector
from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.alignment.stream import Report, SensorStream
from coincide.fusion.events import EventKind
from coincide.fusion.values import NS_PER_S, Tuples

MIN_TERM_NS = NS_PER_S


class LeadElection:
    """An election looks at every sensor. So it is held when one may be stale, or a newcomer may change the result."""

    def __init__(self, selector: LeadSelector, aligner: Aligner, report: Report) -> None:
        self.due_ns = LONG_AGO_NS
        self.pace_ns = 0
        """The rig's shortest period, but no more than its age, so that even a slow rig is looked at soon at first."""
        self.newcomers: dict[SensorStream, None] = {}
        """Who has just sent after a silence, or while its rate or the lead is unsettled."""
        self._selector = selector
        self._aligner = aligner
        self._report = report
        self._started_ns: int | None = None

    def admit_newcomers(self, now_ns: int) -> None:
        for stream in self.newcomers:
            self._check_silence(stream, now_ns)
            if self._selector.may_elect(stream):
                self.due_ns = LONG_AGO_NS
        self.newcomers.clear()

    def hold(self, now_ns: int, *, ended: bool = False) -> list[Tuples]:
        """Holds an election. Returns the last tuples of a lead that has gone stale."""
        selector = self._selector
        aligner = self._aligner
        before = selector.leading
        selector.measure_periods()
        if self._started_ns is None:
            self._started_ns = now_ns
        self.pace_ns = min(selector.shortest_period_ns, now_ns - self._started_ns)
        self.due_ns = now_ns + max(MIN_TERM_NS, 2 * self.pace_ns)
        for stream in selector.streams:
            self._check_silence(stream, now_ns)
        runs = aligner.advance(None) if before and before.stale and not before.hold else []
        selector.elect(aligner.time_ns, ended=ended)
        aligner.reconsider()
        lead = selector.leading
        if lead and lead is not before and selector.is_behind(lead, aligner.time_ns):  # it would be late for ever
            jump_ns = lead.newest_ns - (aligner.time_ns or 0)
            message = f"Time went back by {span(jump_ns)}, to the clock of {lead.name}: no other sensor can lead."
            self._report(EventKind.CLOCK_RESET, lead, message, jump_ns / NS_PER_S)
            aligner.restart()
        return runs

    def _check_silence(self, stream: SensorStream, now_ns: int) -> None:
        if stream.hold:
            stream.stale = stream.is_outdated
            if stream.reception.lapsed and stream.newest_ns != LONG_AGO_NS:
                stream.restart(now_ns)  # when its link is back, the same sample may come again
        else:
            stale_at_ns = self._selector.stale_at_ns(stream)
            stream.stale = now_ns >= stale_at_ns
            if not stream.stale:
                self.due_ns = min(self.due_ns, stale_at_ns)
        if stream.stale == stream.reported_stale or stream.heard_ns is None:
            return
        if stream.stale and (stream.meter.period_ns or stream.hold):
            silence = f"No sample from {stream.name} for {span(now_ns - stream.heard_ns)}."
            message = f"The value of {stream.name} no longer stands." if stream.hold else silence
            self._report(EventKind.STALE, stream, message, None)
            stream.reported_stale = True
        elif not stream.stale and (stream.heard_ns == now_ns or stream.hold):
            self._report(EventKind.RESUMED, stream, f"Samples from {stream.name} are coming again.", None)
            stream.reported_stale = False
