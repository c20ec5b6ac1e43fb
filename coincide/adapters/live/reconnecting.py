"""Keeps a connection going, on a thread of its own, so that no library can hold up or break the serving loop."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any

from coincide.adapters import event_loop
from coincide.adapters.live.login import LoginRefused
from coincide.errors import UserError

log = logging.getLogger(__name__)

FIRST_RETRY_S = 0.25
LAST_RETRY_S = 5.0
LAST_LOGIN_RETRY_S = 60.0
"""Servers lock an account that fails too often."""
GOODBYE_S = 2.0
"""A connection that is cancelled has so long to take leave of its server."""
CLOSE_S = 3.0
_POLL_S = 0.1


class Reconnecting:
    """Runs `connection` again whenever it ends. Each try has a new event loop, which takes its leftovers with it."""

    def __init__(
        self, endpoint: str, connection: Callable[[], Coroutine[Any, Any, None]], on_failure: Callable[[str], None]
    ) -> None:
        self.failures = 0
        self._endpoint = endpoint
        self._connection = connection
        self._on_failure = on_failure
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=endpoint, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(CLOSE_S)

    def _run(self) -> None:
        delay_s = 0.0
        while not self._closing.wait(delay_s):
            began_s = time.monotonic()
            longest_s = LAST_RETRY_S
            try:
                event_loop.run(self._connect())
            except UserError as error:
                longest_s = LAST_LOGIN_RETRY_S if isinstance(error, LoginRefused) else longest_s
                self._on_failure(str(error))
            except (Exception, asyncio.CancelledError) as error:  # A server can make its library raise anything.
                log.debug("The link to %s failed", self._endpoint, exc_info=True)
                self._on_failure(f"the link to {self._endpoint} failed: {type(error).__name__}: {str(error)[:200]}")
            self.failures += 1
            has_lasted = time.monotonic() - began_s > LAST_RETRY_S
            delay_s = FIRST_RETRY_S if has_lasted else min(max(2 * delay_s, FIRST_RETRY_S), longest_s)

    async def _connect(self) -> None:
        task = asyncio.create_task(self._connection())
        while not (task.done() or self._closing.is_set()):
            await asyncio.wait([task], timeout=_POLL_S)
        if task.done():
            task.result()
        else:
            await event_loop.cancel([task], again_s=GOODBYE_S)
