"""Runs the core's Analyzer on a thread of its own, so that no row waits for it.

1. All that touches the Analyzer goes through `call`, one call at a time. Its events and its requests to the learner are
   handed on from the serving loop afterwards, in order.
2. While the serving loop works off a backlog, the Analyzer gives way, unless that would cost it frames that it needs.
3. A bug in it may have left its state half changed. So it is replaced by one that starts from the last checkpoint, and
   meanwhile the rows go on under the last snapshot.
4. One that starts from a checkpoint is first given the values that the journal has taken since.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from coincide.daemon.journal.values import ValueKeeper
from coincide.errors import UserError
from coincide.fusion.analysis.analyzer import Analyzer
from coincide.fusion.core import Core
from coincide.fusion.events import Event
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.towers.messages import Reply, Request

READ_EVERY_S = 0.1
BACKLOG_PATIENCE_S = 5.0
MAX_LOG_FULLNESS = 0.4
"""Beyond it the Analyzer no longer gives way, unless the rig has rows to spare."""
FIRST_PAUSE_S = 0.5
MAX_PAUSE_S = 60.0
"""After failures that follow each other, since the next frames may well bring on the next."""

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Analyst:
    def __init__(
        self,
        core: Core,
        last_checkpoint: Callable[[], Checkpoint | None],
        deliver: Callable[[list[Event], list[Request]], None],
        values: ValueKeeper,
    ) -> None:
        self.failures = 0
        self._core = core
        self._last_checkpoint = last_checkpoint
        self._deliver = deliver
        self._values = values
        self._owes_values = True
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "analyzer")
        self._turn = asyncio.Lock()
        self._pause_s = FIRST_PAUSE_S
        self._paused_until_s = 0.0

    async def call(self, work: Callable[[Analyzer], Result]) -> Result:
        """Raises UserError if the work does, or if the Analyzer fails at it."""
        async with self._turn:
            if self._owes_values:
                changes = await self._values.changes_after(self._core.analyzer.value_serial)
                await self._work(lambda analyzer: analyzer.restore_values(changes))
                self._owes_values = False  # Even if that has failed, since it would fail again.
            result, error = await self._work(work)
        if error:
            raise error
        return result  # type: ignore[return-value]

    def submit(self, work: Callable[[], Result]) -> Future[Result]:
        """For work that only reads the Analyzer, as the page's does."""
        return self._thread.submit(work)

    async def run(self, is_behind: Callable[[], bool]) -> None:
        """Has the Analyzer read the frame log, until cancelled."""
        while True:
            await asyncio.sleep(max(READ_EVERY_S, self._paused_until_s - self._loop.time()))
            await self.give_way(is_behind)
            with suppress(UserError):
                await self.call(lambda analyzer: analyzer.read())

    async def give_way(self, is_behind: Callable[[], bool]) -> None:
        """What can wait lets a backlog pass, but not one that never ends."""
        with suppress(TimeoutError):
            async with asyncio.timeout(BACKLOG_PATIENCE_S):
                while is_behind() and (self._core.has_rows_to_spare or self._core.log.fullness < MAX_LOG_FULLNESS):
                    await asyncio.sleep(READ_EVERY_S / 4)

    async def state_sync(self) -> list[Request]:
        """All that a new learner needs, as of now. It replaces the requests that have not been delivered."""

        def resend(analyzer: Analyzer) -> list[Request]:
            analyzer.learning.coordinator.resend()
            return analyzer.take_requests()

        return await self.call(resend)

    async def receive(self, reply: Reply) -> None:
        with suppress(UserError):
            await self.call(lambda analyzer: analyzer.receive(reply))

    def close(self) -> None:
        self._thread.shutdown()

    async def _work(self, work: Callable[[Analyzer], Result]) -> tuple[Result | None, UserError | None]:
        called = self._core.analyzer
        outcome = await self._loop.run_in_executor(self._thread, self._guarded, work)
        # The thread is idle now, even if an earlier call was cancelled halfway.
        analyzer = self._core.analyzer
        self._values.hear(called.take_value_changes() + analyzer.take_value_changes())
        self._deliver(analyzer.take_events(), analyzer.take_requests())
        return outcome

    def _guarded(self, work: Callable[[Analyzer], Result]) -> tuple[Result | None, UserError | None]:
        try:
            return work(self._core.analyzer), None
        except UserError as mistake:
            return None, mistake
        except Exception:
            log.exception("The Analyzer failed. Rows go on, and it starts again from the last checkpoint.")
        self.failures += 1
        now_s = self._loop.time()
        is_repeated = now_s < self._paused_until_s + MAX_PAUSE_S
        self._pause_s = min(2 * self._pause_s, MAX_PAUSE_S) if is_repeated else FIRST_PAUSE_S
        self._paused_until_s = now_s + self._pause_s
        self._core.replace_analyzer(self._last_checkpoint())
        self._owes_values = True
        return None, UserError("The daemon's analysis failed, and has started again. Its log says why. Try once more.")
