"""Makes tuples from the sensors' queues.

1. One sensor leads, and each of its samples makes a tuple. If it has a window, tuples fall on multiples of the hop
   instead, unless it was named as the lead of sensors that have none.
2. A tuple leaves once nothing that is still to come could change it, or once it has waited long enough.
3. Nobody waits for a stale sensor, and while the lead is stale the next one leads.
4. Tuples' times rise strictly until `restart`.
"""

import numpy as np
from numpy.typing import NDArray

from coincide.config.timing import AlignSettings
from coincide.fusion.alignment.lead import LeadSelector
from coincide.fusion.alignment.matching import LOOK_AHEAD, match
from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.values import SensorBatch, Stamps, Tuples, to_ns

LONGEST_RUN = 8192
LONGEST_SILENCE = 4096
"""In hops. A longer time without any sample is skipped rather than walked through."""


class Aligner:
    def __init__(self, settings: AlignSettings, selector: LeadSelector, segment: int) -> None:
        self.segment = segment
        self.tuples = 0
        self.time_ns: int | None = None
        """Of the latest tuple."""
        self.deadline_ns: int | None = None
        """When the next tuple will have waited long enough, on the driver's clock."""
        self._selector = selector
        self._tolerance_ns = to_ns(settings.tolerance_s) if settings.tolerance_s else None

    def tolerance_ns(self, lead: SensorStream, other: SensorStream) -> int:
        if self._tolerance_ns is not None:
            return self._tolerance_ns
        short_ns, long_ns = sorted(self._selector.period_ns(stream) for stream in (lead, other))
        return min(2 * short_ns, long_ns * 9 // 10)

    def restart(self) -> None:
        """Starts a new segment, unless this one is still empty."""
        if self.time_ns is not None:
            self.segment, self.time_ns = self.segment + 1, None

    def advance(self, now_ns: int | None) -> list[Tuples]:
        """The tuples that are ready. With no time given, none waits."""
        runs: list[Tuples] = []
        lead, self.deadline_ns = self._selector.leading, None
        while lead and (times_ns := self._next_times(lead)) is not None:
            count, partners = self._decide(lead, times_ns, now_ns)
            if count:
                runs += self._gather(lead, times_ns if count == len(times_ns) else times_ns[:count], partners)
            if count < min(len(times_ns), LONGEST_RUN):
                break
        return runs

    def _next_times(self, lead: SensorStream) -> Stamps | None:
        """The times of the coming tuples, as far as the lead has got."""
        passed_ns = LONG_AGO_NS if self.time_ns is None else self.time_ns
        if lead.newest_ns <= passed_ns:
            if len(lead.queue) and not lead.window_ns:
                lead.skip(passed_ns)
            return None
        if hop_ns := self._selector.hop_ns:
            return self._next_hops(lead, passed_ns, hop_ns)
        t_ns = lead.queue.stamps.rows
        if len(t_ns) and t_ns.item(0) + lead.offset_ns <= passed_ns:
            t_ns = t_ns[lead.count_until(passed_ns) :]
            if not lead.window_ns:
                lead.skip(passed_ns)
        if len(t_ns) > LONGEST_RUN:
            t_ns = t_ns[: LONGEST_RUN + LOOK_AHEAD]
        return (t_ns + lead.offset_ns if lead.offset_ns else t_ns) if len(t_ns) else None

    def _next_hops(self, lead: SensorStream, passed_ns: int, hop_ns: int) -> Stamps | None:
        start_ns, until_ns = passed_ns + 1, lead.newest_ns
        if until_ns - start_ns > LONGEST_SILENCE * hop_ns:
            # A segment starts with the lead, since another sensor may be in another epoch.
            streams = [lead] if self.time_ns is None else self._selector.streams
            firsts_ns = [stream.first_after(passed_ns) for stream in streams]
            resumes_ns = min([until_ns, *(first_ns for first_ns in firsts_ns if first_ns is not None)])
            if resumes_ns - start_ns > LONGEST_SILENCE * hop_ns:
                start_ns = resumes_ns
        first, last = -(-start_ns // hop_ns), until_ns // hop_ns
        return np.arange(first, min(last + 1, first + LONGEST_RUN)) * hop_ns if first <= last else None

    def _decide(
        self, lead: SensorStream, times_ns: Stamps, now_ns: int | None
    ) -> tuple[int, dict[str, NDArray[np.intp]]]:
        """How many of the tuples may leave, and their partners in each sensor whose stamps are not simply the same."""
        followers, first_ns = self._selector.followers, times_ns.item(0)
        for other in followers:  # spares the matching while a sensor is yet to come
            if other.newest_ns < first_ns and not self._overdue(lead, other, times_ns, 0, now_ns):
                return 0, {}
        count, partners = min(len(times_ns), LONGEST_RUN), {}
        for other in followers:
            if other.window_ns:
                final = int(times_ns.searchsorted(other.newest_ns, "right"))
            else:
                own_ns = times_ns - other.offset_ns if other.offset_ns else times_ns
                t_ns = other.queue.stamps.rows
                final = min(len(t_ns), len(own_ns))
                same = final and t_ns[:final].tobytes() == own_ns[:final].tobytes()
                if not same or (final < count and self._overdue(lead, other, times_ns, final, now_ns) > final):
                    tolerance_ns, period_ns = self.tolerance_ns(lead, other), self._selector.period_ns(lead)
                    partners[other.name], final = match(own_ns, t_ns, other.queue.gone_ns, tolerance_ns, period_ns)
            if final < count:
                count = min(count, self._overdue(lead, other, times_ns, final, now_ns))
        return count, partners

    def _overdue(
        self, lead: SensorStream, other: SensorStream, times_ns: Stamps, final: int, now_ns: int | None
    ) -> int:
        """How many tuples need no more of `other`, given that the first `final` do not. Notes when the next is due."""
        if now_ns is None or other.stale:
            return len(times_ns)
        wait_ns = self._selector.wait_ns(other)
        if now_ns >= self._selector.awake_ns + wait_ns:
            final = max(final, int(times_ns.searchsorted(lead.reached_ns(now_ns - wait_ns), "right")))
        if final < len(times_ns):
            due_ns = max(lead.arrival_ns(times_ns.item(final)), self._selector.awake_ns) + wait_ns
            self.deadline_ns = due_ns if self.deadline_ns is None else min(due_ns, self.deadline_ns)
        return final

    def _gather(self, lead: SensorStream, times_ns: Stamps, partners: dict[str, NDArray[np.intp]]) -> list[Tuples]:
        count, last_ns = len(times_ns), times_ns.item(-1)
        batches: dict[str, SensorBatch] = {}
        for stream in self._selector.streams:
            if stream.window_ns:
                batch = stream.cut(times_ns)
            elif stream.name in partners:
                tolerance_ns = self.tolerance_ns(lead, stream)
                late_ns = LONG_AGO_NS if self.time_ns is None else self.time_ns - tolerance_ns
                batch = stream.pick(partners[stream.name][:count], last_ns - tolerance_ns, late_ns)
            else:
                batch = stream.take(count)
            if batch:
                batches[stream.name] = batch
        self.time_ns = last_ns
        if not batches:
            return []
        if lead.window_ns:  # then nobody need be present
            kept = np.logical_or.reduce([batch.present for batch in batches.values()])
            if not kept.all():
                times_ns = times_ns[kept]
                batches = {name: t._replace(ends=t.ends[kept], t_ns=t.t_ns[kept]) for name, t in batches.items()}
        self.tuples += len(times_ns)
        return [Tuples(times_ns, self.segment, self._selector.hop_ns or self._selector.period_ns(lead), batches)]
