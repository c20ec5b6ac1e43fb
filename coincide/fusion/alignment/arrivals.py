"""When each time was reached, on the driver's clock. Waits are counted from these moments."""

from bisect import bisect_left, bisect_right

from coincide.fusion.alignment.queue import LONG_AGO_NS

MIN_KEPT = 64
MAX_KEPT = 65_536


class Arrivals:
    """Rising times, offset applied, each with the moment at which it arrived."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.newest_ns = LONG_AGO_NS
        self._times_ns: list[int] = []
        self._moments_ns: list[int] = []
        self._limit = MIN_KEPT

    def add(self, time_ns: int, now_ns: int, passed_ns: int | None) -> None:
        """Times before `passed_ns` are no longer asked about."""
        times_ns = self._times_ns
        if len(times_ns) >= self._limit:
            spent = max(bisect_left(times_ns, passed_ns or LONG_AGO_NS), len(times_ns) - MAX_KEPT // 2)
            del times_ns[:spent], self._moments_ns[:spent]
            self._limit = max(MIN_KEPT, 2 * len(times_ns))
        self.newest_ns = time_ns
        times_ns.append(time_ns)
        self._moments_ns.append(now_ns)

    def shift(self, step_ns: int) -> None:
        if self._times_ns:
            self._times_ns = [time_ns + step_ns for time_ns in self._times_ns]
            self.newest_ns += step_ns

    def moment_ns(self, time_ns: int) -> int:
        """When that time was reached."""
        return self._moments_ns[bisect_left(self._times_ns, time_ns, 0, len(self._times_ns) - 1)]

    def reached_ns(self, by_ns: int) -> int:
        """The time that had been reached by that moment."""
        index = bisect_right(self._moments_ns, by_ns)
        return self._times_ns[index - 1] if index else LONG_AGO_NS

    def present_ns(self, now_ns: int) -> int:
        """The time that should have been reached by now."""
        return self.newest_ns + now_ns - self._moments_ns[-1] if self._moments_ns else LONG_AGO_NS
