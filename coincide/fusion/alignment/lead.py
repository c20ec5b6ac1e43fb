"""Who leads, who is stale, and how long each sensor is waited for. Waits run on the driver's clock."""

from itertools import islice

from coincide.config.timing import AlignSettings
from coincide.fusion.alignment.arrivals import Arrivals
from coincide.fusion.alignment.clock import JUMP_PERIODS, MAX_GAP_NS
from coincide.fusion.alignment.held_pace import HeldPace
from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import NS_PER_S, to_ns

MIN_WAIT_NS = NS_PER_S // 5
MAX_WAIT_NS = 3 * NS_PER_S
MIN_STALE_NS = 2 * NS_PER_S
SETTLING_NS = NS_PER_S // 2
"""How long the first tuples wait for every sensor's rate to be measured."""

NEAR_TIE = 1.1
"""Periods within this ratio count as equal."""
MAX_PEERS = 8
HOPS_PER_WINDOW = 50
UNKNOWN_PERIOD_NS = NS_PER_S


class LeadSelector:
    """The lead and the hop are chosen once every regular sensor's rate is known, and then kept.

    If all sensors are held and none is named, any of them moves the time on, and the hop follows their pace.
    """

    def __init__(self, settings: AlignSettings, streams: list[SensorStream], saved: TimelineState) -> None:
        self.streams = streams
        self.leading: SensorStream | None = None
        """The lead, or while it is stale its stand-in."""
        self.followers: list[SensorStream] = []
        self.peers: list[SensorStream] = []
        """A few followers of the lead's rate, which can fill its gaps."""
        self.progress = Arrivals()
        """How far tuples can be made."""
        self.hop_ns = 0
        """0 unless tuples now fall on its multiples."""
        self.awake_ns = LONG_AGO_NS
        """When input last began, after none at all. No wait or silence is counted from before then."""
        self.heard_ns: int | None = None
        self.settling_until_ns: int | None = None
        """No tuple is made before then."""
        self.settled = False
        self.shortest_period_ns = self._longest_period_ns = 0
        self._wait_ns = to_ns(settings.max_wait_s) if settings.max_wait_s else None
        self.least_wait_ns = self._wait_ns or MIN_WAIT_NS
        self._stale_ns = to_ns(settings.stale_s) if settings.stale_s else None
        self._tolerance_ns = to_ns(settings.tolerance_s) if settings.tolerance_s else None
        self._regular = [stream for stream in streams if not stream.hold or stream.name == settings.lead]
        self._unsettled = {stream for stream in self._regular if not (stream.meter.settled or stream.hold)}
        self._windows = [stream.window_ns for stream in self._regular]
        by_name = {stream.name: stream for stream in self._regular or streams}
        same_rig = saved.windows == self._windows and saved.lead in by_name
        self.lead = by_name.get(settings.lead or (saved.lead if same_rig else None) or "")
        self._hop_ns = saved.hop_ns if same_rig else 0
        """The hop that was chosen, whether or not tuples now fall on it."""
        if settings.hop_s:
            self._hop_ns = max(1, to_ns(settings.hop_s))
        self._newest_ns = LONG_AGO_NS
        self.are_all_held = not self._regular
        self._pace = None if settings.hop_s else HeldPace(len(streams))

    def period_ns(self, stream: SensorStream) -> int:
        """Until its own is known, a sensor is taken to be as slow as the slowest."""
        return stream.meter.period_ns or max(self._longest_period_ns, UNKNOWN_PERIOD_NS)

    def tolerance_ns(self, lead: SensorStream, other: SensorStream) -> int:
        if self._tolerance_ns is not None:
            return self._tolerance_ns
        quick_ns, slow_ns = sorted([self.period_ns(lead), self.period_ns(other)])
        return min(2 * quick_ns, slow_ns * 9 // 10)

    def wait_ns(self, stream: SensorStream) -> int:
        if self._wait_ns is not None:
            return self._wait_ns
        if stream.heard_ns is None:
            return MIN_WAIT_NS if stream.hold else MAX_WAIT_NS
        late_ns = stream.lateness_ns
        if not stream.hold:  # a block's last samples need the next block, from either side, to be sure of partners
            late_ns = max(late_ns, stream.message_ns, self.leading.message_ns if self.leading else 0)
        return min(max(2 * late_ns, MIN_WAIT_NS), MAX_WAIT_NS)

    def until_next_ns(self, stream: SensorStream, time_ns: int) -> int:
        """How much longer a tuple at that time waits, because the sample that is nearest to it is not yet due."""
        if self._wait_ns is not None or stream.window_ns or stream.newest_ns == LONG_AGO_NS or not self.leading:
            return 0
        period_ns = self.period_ns(stream)
        age_ns = time_ns - stream.newest_ns
        periods = max(round(age_ns / period_ns), 0 if len(stream.queue) else 1)
        ahead_ns = periods * period_ns - age_ns
        tolerance_ns = self.tolerance_ns(self.leading, stream)
        if not periods or ahead_ns > tolerance_ns:
            return 0
        return min(max(ahead_ns, 0) + period_ns // 4, tolerance_ns)

    def stale_at_ns(self, stream: SensorStream) -> int:
        """When the sensor will have been silent for too long."""
        period_ns = stream.meter.period_ns or (0 if stream.heard_ns is None else self._longest_period_ns)
        patience_ns = self._stale_ns or max(MIN_STALE_NS, 4 * period_ns, 3 * stream.message_ns, self._wait_ns or 0)
        return max(self.awake_ns, LONG_AGO_NS if stream.heard_ns is None else stream.heard_ns) + patience_ns

    def hear(self, stream: SensorStream, first_ns: int | None, now_ns: int, passed_ns: int | None) -> None:
        """Notes that samples arrived, and the time of the first if they were in order."""
        if self.heard_ns is None:
            self.awake_ns = now_ns
            self.settling_until_ns = now_ns + (self._wait_ns or SETTLING_NS)
        elif now_ns - self.heard_ns > MIN_STALE_NS // 2:
            self._wake(stream, now_ns - self.heard_ns, now_ns)
        self.heard_ns = now_ns
        if self.are_all_held and stream.newest_ns > self.progress.newest_ns:
            self.progress.add(stream.newest_ns, now_ns, passed_ns)
        if first_ns is None:
            return
        if self.settled:
            self._newest_ns = self.progress.newest_ns
        elif stream.newest_ns > self._newest_ns:
            self._newest_ns = stream.newest_ns
        if self._newest_ns - first_ns > stream.lateness_ns:
            stream.lateness_ns = min(self._newest_ns - first_ns, MAX_WAIT_NS)

    def follow_pace(self, stream: SensorStream) -> bool:
        """For a rig of held sensors, after that one has sent. Returns whether the hop has changed."""
        if not (self._pace and self.settled):
            return False
        before_ns = self._hop_ns
        self._hop_ns = self._pace.revised(before_ns, stream.name, stream.counts.received, stream.newest_ns)
        self.hop_ns = self._hop_ns
        return self._hop_ns != before_ns

    def _wake(self, stream: SensorStream, pause_ns: int, now_ns: int) -> None:
        """A pause is an interruption unless the rig's own pace explains it."""
        pacer = self.leading if stream.hold and self.leading else stream
        if pause_ns > 2 * max(pacer.meter.period_ns, pacer.message_ns):
            self.awake_ns = now_ns

    def is_behind(self, stream: SensorStream, time_ns: int | None) -> bool:
        """Whether the sensor is so far behind that time that it could lead only in a new segment."""
        far_ns = max(MAX_GAP_NS, JUMP_PERIODS * stream.meter.period_ns)
        return time_ns is not None and not stream.hold and LONG_AGO_NS < stream.newest_ns < time_ns - far_ns

    def may_elect(self, stream: SensorStream) -> bool:
        """Whether the election could come out otherwise, now that this sensor is back or its rate is better known."""
        leading = self.leading
        if self.are_all_held:
            return not self.settled and (stream.meter.settled or bool(self._hop_ns))
        if stream.hold:
            return stream is self.lead and stream is not leading
        if stream.meter.settled:
            self._unsettled.discard(stream)
        can_settle = not (self.settled or self._unsettled)
        if not leading or leading.stale or stream in (leading, self.lead) or can_settle:
            return True
        rivals = sorted([stream, leading], key=lambda rival: rival.name)
        return leading is not self.lead and self._slowest(rivals) is stream

    def measure_periods(self) -> None:
        known_ns = [s.meter.period_ns for s in self._regular if s.heard_ns is not None and s.meter.period_ns]
        self.shortest_period_ns = min(known_ns, default=self.hop_ns)
        self._longest_period_ns = max(known_ns, default=0)

    def elect(self, time_ns: int | None, *, ended: bool = False) -> None:
        """Chooses who leads, after a change in who is stale or in what is known of the rates."""
        if self.are_all_held:
            self._elect_among_held(ended)
            return
        if not self.settled and all(stream.meter.settled or stream.hold for stream in self._regular):
            self._settle(self._slowest(self._regular), self._default_hop_ns(self._regular))
        heard = [stream for stream in self._regular if stream.heard_ns is not None]
        live = [stream for stream in heard if not stream.stale]
        able = [stream for stream in live if not self.is_behind(stream, time_ns)] or live
        able = able or ([self.leading] if self.leading else heard)
        if not able:
            return
        lead = self.lead
        can_lead = lead and not lead.stale and (lead in able or lead.heard_ns is None)
        leading = lead if lead and can_lead else self._slowest(able)
        if leading is not self.leading:
            self.leading = leading
            self.progress = leading.arrivals
            self.followers = [stream for stream in self.streams if stream is not leading]
        self.peers = list(islice((stream for stream in live if _are_peers(stream, leading)), MAX_PEERS))
        on_samples = not leading.window_ns or (leading is lead and not all(self._windows))
        self.hop_ns = 0 if on_samples else self._hop_ns or self._default_hop_ns(heard)
        if self.hop_ns and not all(self._windows):  # a stand-in need not keep up with a very fast lead
            self.hop_ns = max(self.hop_ns, leading.window_ns // HOPS_PER_WINDOW)

    def restart(self, now_ns: int) -> None:
        """After a reset, time goes on from the sensors that have begun anew."""
        self._newest_ns = LONG_AGO_NS
        if self.are_all_held:
            self.progress.clear()
            newest_ns = max((stream.newest_ns for stream in self.streams), default=LONG_AGO_NS)
            if newest_ns > LONG_AGO_NS:
                self.progress.add(newest_ns, now_ns, None)

    def state(self) -> TimelineState:
        return TimelineState(self.lead.name if self.lead else None, self._hop_ns, self._windows)

    def _settle(self, lead: SensorStream, hop_ns: int) -> None:
        self.settled = True
        self.settling_until_ns = None
        self.lead = self.lead or lead
        self._hop_ns = self._hop_ns or hop_ns

    def _elect_among_held(self, ended: bool) -> None:
        able = [s for s in self.streams if s.heard_ns is not None and (s.meter.settled or self._hop_ns or ended)]
        if able and not self.settled:
            busiest = max(able, key=lambda stream: stream.counts.received)
            self._settle(busiest, max(1, round(busiest.meter.round_period_ns or UNKNOWN_PERIOD_NS)))
            self.leading = self.lead
            self.followers = self.streams
            self.hop_ns = self._hop_ns

    def _slowest(self, streams: list[SensorStream]) -> SensorStream:
        streams = [stream for stream in streams if not stream.window_ns] or streams
        longest_ns = max(map(self.period_ns, streams))
        return next(stream for stream in streams if self.period_ns(stream) * NEAR_TIE >= longest_ns)

    def _default_hop_ns(self, streams: list[SensorStream]) -> int:
        """A whole number of the slowest sensor's periods. A stand-in for a lead without a window keeps its pace."""
        period_ns = self._slowest(streams).meter.round_period_ns or UNKNOWN_PERIOD_NS
        periods = round(min(self._windows) / HOPS_PER_WINDOW / period_ns)
        return max(1, round(max(1, periods) * period_ns))


def _are_peers(one: SensorStream, other: SensorStream) -> bool:
    if one is other or one.window_ns or other.window_ns or one.hold or other.hold:
        return False
    return 0 < one.meter.period_ns / NEAR_TIE <= other.meter.period_ns <= one.meter.period_ns * NEAR_TIE
