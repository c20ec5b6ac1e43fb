import asyncio
import threading
from contextlib import suppress

from coincide.adapters.live import reconnecting


def test_a_connection_that_misses_its_cancellation_is_ended_all_the_same(monkeypatch):
    monkeypatch.setattr(reconnecting, "GOODBYE_S", 0.01)
    has_begun = threading.Event()
    has_ended = threading.Event()

    async def connection():
        has_begun.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        try:
            await asyncio.Event().wait()
        finally:
            has_ended.set()

    link = reconnecting.Reconnecting("a server", connection, print)
    link.start()
    assert has_begun.wait(30)
    link.close()
    assert has_ended.wait(30)
    assert link.failures == 1
