"""Makes tuples from the sensors' queues.

1. One sensor leads, and each of its samples makes a tuple. If it has a window, tuples fall on multiples of the hop
   instead, unless it was named as the lead of sensors that have none. So they do if every sensor is held.
2. A tuple leaves once nothing that is still to come could change it, or once it has waited long enough.
3. Nobody waits for a stale sensor, and while the lead is stale the next one leads. In a shorter gap, the samples of
   sensors of the lead's own rate make the tuples.
4. Tuples' times rise strictly until `restart`.
"""

import numpy as np

from coincide.fusion.alignment.arrivals import Arrivals
from coincide.fusion.alignment.lead import LeadSelector
from coincide.fusion.alignment.matching import LOOK_AHEAD, NONE, Partners, match
from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.values import NS_PER_S, SensorBatch, Stamps, Tuples

MAX_RUN_TUPLES = 8192
MAX_SILENT_HOPS = 4096
"""In hops. A longer time without any sample is skipped rather than walked through."""
MAX_HELD_HOPS = 256
"""Where all sensors are held, tuples go on for only so many hops after a change. The rig is then standing still."""

MIN_FILLED_NS = 3 * NS_PER_S // 2
"""Only a gap of the lead that is longer than this is filled with its peers' samples."""


class Aligner:
    def __init__(self, selector: LeadSelector, segment: int) -> None:
        self.segment = segment
        self.tuples = 0
        self.time_ns: int | None = None
        """The time of the latest tuple."""
        self.deadline_ns: int | None = None
        """When the next tuple will have waited long enough, on the driver's clock."""
        self._selector = selector
        self.reconsider()

    def reconsider(self) -> None:
        """To be called when anything but a sample's arrival may have freed the next tuple."""
        # So that a message costs the same among any number of sensors, the search goes on from where it was held up.
        self._awaited: Arrivals | None = None
        self._awaited_ns = self._next_ns = self._earliest_due_ns = LONG_AGO_NS
        self._ready_followers = 0

    def restart(self) -> None:
        """Starts a new segment, unless this one is still empty."""
        self.reconsider()
        if self.time_ns is not None:
            self.segment += 1
            self.time_ns = None

    def advance(self, now_ns: int | None) -> list[Tuples]:
        """The tuples that are ready. With no time given, none waits."""
        selector = self._selector
        awaited = self._awaited
        if awaited and awaited.newest_ns == self._awaited_ns and now_ns is not None:
            # The sensor that held the tuple up has not sent since, so only the deadline can free it.
            if (
                self.deadline_ns is None
                and awaited is not selector.progress
                and selector.progress.newest_ns > self._next_ns
            ):
                self.deadline_ns = now_ns + selector.least_wait_ns
            if self.deadline_ns is None or now_ns < self.deadline_ns:
                return []
        runs: list[Tuples] = []
        lead = selector.leading
        progress = selector.progress
        self.deadline_ns = None
        self._awaited = progress
        self._awaited_ns = progress.newest_ns
        while lead:
            times_ns = self._next_times(lead)
            if times_ns is None:
                break
            partners: dict[SensorStream, Partners] = {}
            if selector.peers:
                times_ns = self._fill_gaps(lead, times_ns, partners)
            count = self._decide(lead, times_ns, partners, now_ns)
            if count:
                self._gather(lead, times_ns if count == len(times_ns) else times_ns[:count], partners, runs)
            if self.deadline_ns is not None:
                break
            if self.time_ns == progress.newest_ns:  # the next tuple will need the last follower's next sample too
                last = selector.followers[-1] if selector.followers else lead
                if last.newest_ns <= progress.newest_ns and not last.stale:
                    self._awaited = last.arrivals
                    self._awaited_ns = last.newest_ns
                    self._next_ns = progress.newest_ns
                break
        return runs

    def _next_times(self, lead: SensorStream) -> Stamps | None:
        """The times of the coming tuples, as far as the lead has got."""
        passed_ns = LONG_AGO_NS if self.time_ns is None else self.time_ns
        hop_ns = self._selector.hop_ns
        if hop_ns:
            return self._next_hops(lead, passed_ns, hop_ns)
        t_ns = lead.queue.t_ns
        if len(t_ns) and t_ns.item(0) + lead.offset_ns <= passed_ns:
            t_ns = t_ns[lead.count_until(passed_ns) :]
            if not lead.window_ns:
                lead.skip(passed_ns)
        if len(t_ns) > MAX_RUN_TUPLES:
            t_ns = t_ns[: MAX_RUN_TUPLES + LOOK_AHEAD]
        return (t_ns + lead.offset_ns if lead.offset_ns else t_ns) if len(t_ns) else None

    def _next_hops(self, lead: SensorStream, passed_ns: int, hop_ns: int) -> Stamps | None:
        if self._selector.are_all_held:
            return self._next_held_hops(passed_ns, hop_ns)
        start_ns = passed_ns + 1
        until_ns = self._selector.progress.newest_ns
        if until_ns - start_ns > MAX_SILENT_HOPS * hop_ns:
            # A segment starts with the lead, since another sensor may be in another epoch.
            streams = [lead] if self.time_ns is None else self._selector.streams
            firsts_ns = [stream.first_after(passed_ns) for stream in streams]
            resumes_ns = min([until_ns, *(first_ns for first_ns in firsts_ns if first_ns is not None)])
            if resumes_ns - start_ns > MAX_SILENT_HOPS * hop_ns:
                start_ns = resumes_ns
        first = -(-start_ns // hop_ns)
        last = until_ns // hop_ns
        return np.arange(first, min(last + 1, first + MAX_RUN_TUPLES)) * hop_ns if first <= last else None

    def _next_held_hops(self, passed_ns: int, hop_ns: int) -> Stamps | None:
        streams = self._selector.streams
        until_ns = self._selector.progress.newest_ns
        first = passed_ns // hop_ns + 1
        if first * hop_ns > until_ns:
            return None
        changed_ns = max(stream.latest_until(passed_ns) for stream in streams)
        if first > changed_ns // hop_ns + MAX_HELD_HOPS:
            firsts_ns = [stream.first_after(passed_ns) for stream in streams]
            changed_ns = min([until_ns, *(first_ns for first_ns in firsts_ns if first_ns is not None)])
            first = -(-changed_ns // hop_ns)
        last = min(until_ns // hop_ns, changed_ns // hop_ns + MAX_HELD_HOPS)
        return np.arange(first, last + 1) * hop_ns if first <= last else None

    def _fill_gaps(self, lead: SensorStream, times_ns: Stamps, partners: dict[SensorStream, Partners]) -> Stamps:
        """Adds the times of the lead's peers where it has a gap, and notes which of the times are its own."""
        period_ns = lead.meter.period_ns
        passed_ns = times_ns.item(0) - 1 if self.time_ns is None else self.time_ns
        gap_ns = max(period_ns * 3 // 2, MIN_FILLED_NS)
        if times_ns.item(-1) - passed_ns <= gap_ns:
            return times_ns
        filled_ns = np.append(passed_ns, times_ns)
        for peer in self._selector.peers:
            gaps = np.flatnonzero(np.diff(filled_ns) > gap_ns)
            if not len(gaps):
                break
            t_ns = peer.queue.t_ns + peer.offset_ns
            starts = t_ns.searchsorted(filled_ns[gaps] + period_ns // 2, "right").tolist()
            stops = t_ns.searchsorted(filled_ns[gaps + 1] - period_ns // 2).tolist()
            filled_ns = np.sort(np.concatenate([filled_ns, *(t_ns[a:b] for a, b in zip(starts, stops, strict=True))]))
        if len(filled_ns) == len(times_ns) + 1:
            return times_ns
        filled_ns = filled_ns[1:]
        places = times_ns.searchsorted(filled_ns)
        partners[lead] = np.where(times_ns[places] == filled_ns, places, NONE)
        return filled_ns

    def _decide(
        self, lead: SensorStream, times_ns: Stamps, partners: dict[SensorStream, Partners], now_ns: int | None
    ) -> int:
        """How many of the tuples may leave. Adds their partners in each sensor whose stamps are not simply the same."""
        selector = self._selector
        first_ns = times_ns.item(0)
        followers = selector.followers
        if first_ns != self._next_ns:
            self._begin_waiting(first_ns)
        may_be_due = now_ns is None or now_ns >= self._earliest_due_ns
        while self._ready_followers < len(followers):  # spares the matching while a sensor is yet to come
            other = followers[self._ready_followers]
            absent = other.newest_ns < first_ns and not other.stale
            if absent and not (may_be_due and self._overdue(other, times_ns, now_ns)):
                self._wait_for(other, times_ns, 0, now_ns)
                return 0
            self._ready_followers += 1

        offered = len(times_ns)
        slowest = None
        count = offered if offered < MAX_RUN_TUPLES else MAX_RUN_TUPLES
        for other in followers:
            if other.window_ns or other.hold:
                ready = int(times_ns.searchsorted(other.newest_ns, "right"))
                if ready < count and (may_be_due or other.stale):
                    ready = max(ready, self._overdue(other, times_ns, now_ns))
            else:
                own_ns = times_ns - other.offset_ns if other.offset_ns else times_ns
                t_ns = other.queue.t_ns
                ready = len(t_ns) if len(t_ns) < offered else offered
                # Sensors that share their stamps, as the columns of a table do, need no matching.
                same = ready and t_ns.item(0) + other.offset_ns == first_ns
                same = same and (ready == 1 or t_ns[:ready].tobytes() == own_ns[:ready].tobytes())
                due = (may_be_due or other.stale) and (not same or ready < count)
                overdue = self._overdue(other, times_ns, now_ns) if due else 0
                if not same or overdue > ready:
                    tolerance_ns = selector.tolerance_ns(lead, other)
                    period_ns = selector.period_ns(lead)
                    partners[other], ready = match(own_ns, t_ns, other.queue.gone_ns, tolerance_ns, period_ns, overdue)
            if ready < count:
                count = ready
                slowest = other
                if not count:
                    break
        if slowest:
            self._wait_for(slowest, times_ns, count, now_ns)
        return count

    def _begin_waiting(self, time_ns: int) -> None:
        self._next_ns = time_ns
        self._ready_followers = 0
        self._earliest_due_ns = self._selector.progress.moment_ns(time_ns) + self._selector.least_wait_ns

    def _overdue(self, other: SensorStream, times_ns: Stamps, now_ns: int | None) -> int:
        """How many of the tuples have waited long enough for that sensor."""
        if now_ns is None or other.stale:
            return len(times_ns)
        selector = self._selector
        progress = selector.progress
        arrived_by_ns = now_ns - selector.wait_ns(other)
        if arrived_by_ns < selector.awake_ns:
            return 0
        count = int(times_ns.searchsorted(progress.reached_ns(arrived_by_ns), "right"))
        if count and times_ns.item(count - 1) > other.newest_ns and not other.hold:
            known = int(times_ns.searchsorted(other.newest_ns, "right"))
            arrived_by_ns -= selector.until_next_ns(other, times_ns.item(known))
            count = max(known, int(times_ns.searchsorted(progress.reached_ns(arrived_by_ns), "right")))
        return count

    def _wait_for(self, other: SensorStream, times_ns: Stamps, index: int, now_ns: int | None) -> None:
        """Notes that this sensor holds up the tuple at that index, and until when."""
        assert now_ns is not None
        selector = self._selector
        time_ns = times_ns.item(index)
        if index:
            self._begin_waiting(time_ns)
        if other.newest_ns < times_ns.item(-1):  # else it is the lead's next samples that the matching needs
            self._awaited = other.arrivals
            self._awaited_ns = other.newest_ns
        self.deadline_ns = self._earliest_due_ns
        if now_ns >= self.deadline_ns:
            arrived_ns = selector.progress.moment_ns(time_ns)
            if time_ns > other.newest_ns and not other.hold:
                arrived_ns += selector.until_next_ns(other, time_ns)
            self.deadline_ns = max(now_ns + 1, max(arrived_ns, selector.awake_ns) + selector.wait_ns(other))

    def _gather(
        self, lead: SensorStream, times_ns: Stamps, partners: dict[SensorStream, Partners], runs: list[Tuples]
    ) -> None:
        selector = self._selector
        count = len(times_ns)
        last_ns = times_ns.item(-1)
        passed_ns = self.time_ns
        batches: dict[str, SensorBatch] = {}
        for stream in selector.streams:
            if stream.window_ns or stream.hold:
                batch = stream.cut(times_ns, passed_ns)
            elif stream in partners:
                batch = stream.pick(partners[stream][:count], passed_ns, last_ns, selector.tolerance_ns(lead, stream))
            else:
                batch = stream.take(count)
            if batch:
                batches[stream.name] = batch
        self.time_ns = last_ns
        if not batches:
            return
        if lead.window_ns or lead.hold:  # Such a lead may itself be absent, and leave a tuple empty.
            kept = np.logical_or.reduce([batch.present for batch in batches.values()])
            if not kept.all():
                times_ns = times_ns[kept]
                batches = {name: t._replace(ends=t.ends[kept], t_ns=t.t_ns[kept]) for name, t in batches.items()}
        self.tuples += len(times_ns)
        runs.append(Tuples(times_ns, self.segment, selector.hop_ns or selector.period_ns(lead), batches))
