"""The one kind of event loop that works on every system, and the signals that ask a process to stop."""

import asyncio
import selectors
import signal
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")

STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGBREAK")]
"""Ctrl-C, a service manager's request, and Ctrl-Break on Windows."""


def run(main: Coroutine[Any, Any, Result]) -> Result:
    """As `asyncio.run`, whose own loop on Windows cannot watch the sockets of ZeroMQ or MQTT."""
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        return runner.run(main)


async def cancel(tasks: Collection[asyncio.Task[Any]], *, again_s: float) -> None:
    """Returns when all have ended. Python 3.11 drops a cancellation that comes together with an awaited answer."""
    while not all(task.done() for task in tasks):
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=again_s)
    await asyncio.gather(*tasks, return_exceptions=True)


@contextmanager
def on_stop_signal(stop: Callable[[], None]) -> Iterator[None]:
    """Has the running loop call `stop` at each of `STOP_SIGNALS`. On Windows that waits for the loop's next turn."""
    loop = asyncio.get_running_loop()
    before = {number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop)) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class WakingSelector(selectors.DefaultSelector):
    """A selector whose sockets also wake the running loop, which then calls `wake` once for each that is ready."""

    def __init__(self, wake: Callable[[], None]) -> None:
        super().__init__()
        self._wake = wake

    def register(self, fileobj: Any, events: int, data: Any = None) -> selectors.SelectorKey:
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(fileobj, self._wake)
        return super().register(fileobj, events, data)

    def unregister(self, fileobj: Any) -> selectors.SelectorKey:
        self._loop.remove_reader(fileobj)
        return super().unregister(fileobj)

    def ready(self) -> list[tuple[selectors.SelectorKey, int]]:
        try:
            return self.select(0)
        except OSError:
            if self.get_map():
                raise
            return []  # Windows refuses to look at no sockets at all.
