"""What the sensors' clock reads now, even while they send nothing."""

MAX_DRIFT = 1e-4
"""By which the sensors' clock may run slower than ours."""


class StreamClock:
    """It goes by the tuple that came with the least delay, so neither an outage nor a backlog holds it back."""

    def __init__(self) -> None:
        self._latest_ns: int | None = None
        self._seen_ns = 0
        self._ahead_ns = 0

    def note(self, t_ns: int, now_ns: int) -> None:
        """The latest tuple has that stamp, when our own clock reads `now_ns`."""
        if t_ns == self._latest_ns:
            return
        if self._latest_ns is None or t_ns < self._latest_ns:
            self._ahead_ns = t_ns - now_ns
        else:
            self._ahead_ns = max(t_ns - now_ns, self._ahead_ns - round(MAX_DRIFT * (now_ns - self._seen_ns)))
        self._latest_ns = t_ns
        self._seen_ns = now_ns

    def read(self, now_ns: int) -> int | None:
        """None before the first tuple."""
        return None if self._latest_ns is None else now_ns + self._ahead_ns
