"""Who leads, who is stale, and how long each sensor is waited for. Waits run on the driver's clock."""

from coincide.config.timing import AlignSettings
from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.alignment.state import TimelineState
from coincide.fusion.alignment.stream import SensorStream
from coincide.fusion.values import NS_PER_S, to_ns

LEAST_WAIT_NS, GREATEST_WAIT_NS = NS_PER_S // 5, 3 * NS_PER_S
LEAST_STALE_NS = 2 * NS_PER_S
SETTLING_NS = NS_PER_S // 2
"""How long the first tuples wait for every sensor's rate to be measured."""

NEAR_TIE = 1.1
HOPS_PER_WINDOW = 50
UNKNOWN_PERIOD_NS = NS_PER_S


class LeadSelector:
    """The lead and the hop are chosen once every sensor's rate is known, and then kept. Until then they may change."""

    def __init__(self, settings: AlignSettings, streams: list[SensorStream], saved: TimelineState) -> None:
        self.streams = streams
        self.leading: SensorStream | None = None
        """The lead, or while it is stale its stand-in."""
        self.followers: list[SensorStream] = []
        self.hop_ns = 0
        """0 unless tuples now fall on its multiples."""
        self.awake_ns = LONG_AGO_NS
        """When input last began, after none at all. No wait or silence is counted from before then."""
        self.heard_ns: int | None = None
        self._settings = settings
        self._wait_ns = to_ns(settings.max_wait_s) if settings.max_wait_s else None
        self._stale_ns = to_ns(settings.stale_s) if settings.stale_s else None
        self._windows = [stream.window_ns for stream in streams]
        same_rig = saved.windows == self._windows and saved.lead in [s.name for s in streams]
        self.lead: str | None = settings.lead or (saved.lead if same_rig else None)
        self._hop_ns: int = max(1, to_ns(settings.hop_s)) if settings.hop_s else saved.hop_ns if same_rig else 0
        self.settled = False
        self._started_ns: int | None = None
        self._newest_ns = LONG_AGO_NS

    @property
    def settling_until_ns(self) -> int | None:
        """No tuple is made before then, on the driver's clock."""
        return None if self.settled or self._started_ns is None else self._started_ns + (self._wait_ns or SETTLING_NS)

    def period_ns(self, stream: SensorStream) -> int:
        return stream.meter.period_ns or UNKNOWN_PERIOD_NS

    def wait_ns(self, stream: SensorStream) -> int:
        if self._wait_ns is not None:
            return self._wait_ns
        if stream.heard_ns is None:
            return GREATEST_WAIT_NS
        # A block's last samples need the next block, from either side, to be sure of their partners.
        late_ns = max(stream.lateness_ns, stream.message_ns, self.leading.message_ns if self.leading else 0)
        return min(max(2 * late_ns, LEAST_WAIT_NS), GREATEST_WAIT_NS)

    def patience_ns(self, stream: SensorStream) -> int:
        """How long the sensor may be silent."""
        return self._stale_ns or max(
            LEAST_STALE_NS, 4 * stream.meter.period_ns, 3 * stream.message_ns, self._wait_ns or 0
        )

    def stale_at_ns(self, stream: SensorStream) -> int:
        return max(self.awake_ns, LONG_AGO_NS if stream.heard_ns is None else stream.heard_ns) + self.patience_ns(
            stream
        )

    def hear(self, stream: SensorStream, first_ns: int | None, now_ns: int) -> None:
        """Notes that samples arrived, and the time of the first if they were in order."""
        if self.heard_ns is None:
            self._started_ns = self.awake_ns = now_ns
        elif now_ns - self.heard_ns > LEAST_STALE_NS // 2 and now_ns - self.heard_ns > 2 * stream.meter.period_ns:
            self.awake_ns = now_ns
        self.heard_ns = now_ns
        if first_ns is None:
            return
        if self.leading and self.settled:
            self._newest_ns = self.leading.newest_ns
        elif stream.newest_ns > self._newest_ns:
            self._newest_ns = stream.newest_ns
        if self._newest_ns - first_ns > stream.lateness_ns:
            stream.lateness_ns = min(self._newest_ns - first_ns, GREATEST_WAIT_NS)

    def elect(self) -> None:
        """Chooses who leads, after a change in who is stale or in what is known of the rates."""
        heard = [stream for stream in self.streams if stream.heard_ns is not None]
        if not self.settled and all(stream.meter.settled for stream in self.streams):
            self.settled = True
            self.lead = self.lead or self._slowest(self.streams).name
            self._hop_ns = self._hop_ns or self._default_hop_ns(self.streams)
        able = [stream for stream in heard if not stream.stale] or ([self.leading] if self.leading else heard)
        if not able:
            return
        lead = next((stream for stream in self.streams if stream.name == self.lead), None)
        self.leading = lead if lead and not lead.stale else self._slowest(able)
        self.followers = [stream for stream in self.streams if stream is not self.leading]
        on_samples = not self.leading.window_ns or (self.leading is lead and not all(self._windows))
        self.hop_ns = 0 if on_samples else self._hop_ns or self._default_hop_ns(heard)
        if self.hop_ns and not all(self._windows):  # a stand-in need not keep up with a very fast lead
            self.hop_ns = max(self.hop_ns, self.leading.window_ns // HOPS_PER_WINDOW)

    def state(self) -> TimelineState:
        return TimelineState(self.lead if self.settled else None, self._hop_ns, self._windows)

    def _slowest(self, streams: list[SensorStream]) -> SensorStream:
        streams = [stream for stream in streams if not stream.window_ns] or streams
        longest_ns = max(map(self.period_ns, streams))
        return next(stream for stream in streams if self.period_ns(stream) * NEAR_TIE >= longest_ns)

    def _default_hop_ns(self, streams: list[SensorStream]) -> int:
        """A whole number of the slowest sensor's periods. A stand-in for a lead without a window keeps its pace."""
        period_ns = self._slowest(streams).meter.round_period_ns or UNKNOWN_PERIOD_NS
        periods = round(min(self._windows) / HOPS_PER_WINDOW / period_ns)
        return max(1, round(max(1, periods) * period_ns))
