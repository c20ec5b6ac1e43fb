"""The one clock of the daemon and its sources."""

import time

_EPOCH_NS = time.time_ns() - time.monotonic_ns()


def unix_ns() -> int:
    """Unix time that never jumps when the system's clock is set."""
    return _EPOCH_NS + time.monotonic_ns()
