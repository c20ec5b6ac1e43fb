"""Readiness and the watchdog, in systemd's sd_notify protocol. Without systemd it does nothing."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    """Sends a state such as `READY=1` or `WATCHDOG=1`, and never waits."""
    address = os.environ.get("NOTIFY_SOCKET")
    if address:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            abstract = address.startswith("@")
            manager.sendto(state.encode(), socket.MSG_DONTWAIT, f"\0{address[1:]}" if abstract else address)
