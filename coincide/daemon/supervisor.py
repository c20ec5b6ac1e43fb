"""Keeps a learner process alive, and carries the messages between it and the core.

1. Serving never waits for the learner. Requests beyond a limit in bytes are dropped, and a state sync replaces them.
2. The learner holds nothing that the core lacks, so the remedy for any trouble is to kill it and start a new one.
3. Silence is counted in the seconds that this process was awake, so pausing the daemon condemns no learner.
4. A learner on a cluster differs in one thing: after each turn the link rests, so that its traffic keeps to a limit.
"""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Protocol

from msgspec import Struct, field

from coincide.adapters.child_process import KILLED_STATUS
from coincide.config import RigConfig
from coincide.config.memory import MIB
from coincide.daemon.learner_process import LearnerProcess, Traffic
from coincide.daemon.learner_turns import Opening, TurnReport
from coincide.errors import UserError
from coincide.fusion.events import EventKind
from coincide.fusion.towers.messages import Notice, Reply, Request, size_bytes

FIRST_DELAY_S = 0.25
MAX_DELAY_S = 60.0
FIRST_PATIENCE_S = 60.0
IDLE_TURN_S = 1.0
"""A learner with nothing to do still gets a turn this often, to show that it is alive."""
END_REASONS = ("failed", "killed", "hung", "unreachable")

log = logging.getLogger(__name__)


class LearnerStatus(Struct, frozen=True):
    pid: int | None
    up: bool
    worker: str | None
    problem: str | None
    memory_bytes: int
    sent_bytes: int
    received_bytes: int
    restarts: dict[str, int]
    queued_bytes: int = field(name="mail_bytes")
    overflows: int = field(name="mail_overflows")


class Actor(Protocol):
    """The Analyzer, as far as the learner is concerned."""

    async def state_sync(self) -> list[Request]: ...

    async def receive(self, reply: Reply) -> None: ...


class _Lost(Exception):
    """A learner has come to its end."""

    def __init__(self, reason: str, story: str) -> None:
        self.reason = reason
        """One of `END_REASONS`."""
        self.story = story
        """The same, as the rest of a sentence that begins with "The learner"."""


class Supervisor:
    def __init__(self, config: RigConfig, analyst: Actor, give_way: Callable[[], Awaitable[None]]) -> None:
        """The analyst gets the learner's replies only once `give_way` has returned."""
        self._config = config
        self._analyst = analyst
        self._give_way = give_way
        self._learner: LearnerProcess | None = None
        self._report: TurnReport | None = None
        self._queue: deque[Request] = deque()
        self._queued_bytes = 0
        self._max_bytes = config.memory.bytes_for("requests")
        self._has_queued = asyncio.Event()
        self._owes_sync = True
        self._sync: deque[Request] = deque()
        self._patience_s = FIRST_PATIENCE_S
        self._restarts = dict.fromkeys(END_REASONS, 0)
        self._overflows = 0
        self._problem: str | None = None
        self._traffic = Traffic()
        self._rested_at_s = 0.0

    def post(self, requests: Iterable[Request]) -> None:
        """Queues them for the learner, unless a state sync that is still to be written will cover them."""
        for request in requests:
            if self._owes_sync:
                return
            if self._queued_bytes > self._max_bytes:
                self._overflows += 1
                log.warning("The learner is behind, and will be sent the replay buffer anew.")
                self._drop_queue()
            else:
                self._queue.append(request)
                self._queued_bytes += size_bytes(request)
            self._has_queued.set()

    async def run(self) -> None:
        """Runs one learner after another until cancelled. Raises UserError if the first refuses the config."""
        clock = asyncio.get_running_loop().time
        delay_s = FIRST_DELAY_S
        while True:
            began_s = clock()
            try:
                await self._run_one()
            except _Lost as lost:
                if clock() - began_s > MAX_DELAY_S:
                    delay_s = FIRST_DELAY_S
                self._restarts[lost.reason] += 1
                log.warning("The learner %s. Serving goes on, and a new learner starts in %g s.", lost.story, delay_s)
                await self._note_problem(f"The learner {lost.story}.")
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, MAX_DELAY_S)

    def status(self) -> LearnerStatus:
        return LearnerStatus(
            pid=self._learner.process.pid if self._learner else None,
            up=self._report is not None,
            worker=self._report.worker if self._report else None,
            problem=self._problem,
            memory_bytes=self._report.memory_bytes if self._report else 0,
            sent_bytes=self._traffic.sent_bytes,
            received_bytes=self._traffic.received_bytes,
            restarts=dict(self._restarts),
            queued_bytes=self._queued_bytes,
            overflows=self._overflows,
        )

    async def _run_one(self) -> None:
        """Gives one learner turn after turn, until it is lost."""
        try:
            learner = self._learner = LearnerProcess(self._traffic)
        except OSError as error:  # There is no memory or no process to be had.
            raise _Lost("failed", f"could not be started ({error})") from error
        try:
            config = self._config.model_dump(mode="json", exclude_unset=True)
            report = await self._exchange(learner, [Opening(config, secrets.randbits(32))])
            await self._note_problem(None)
            while True:
                self._report = report
                if report.replies:
                    await self._give_way()
                for reply in report.replies:
                    await self._analyst.receive(reply)
                report = await self._exchange(learner, await self._next_requests(report.is_busy))
        finally:
            self._learner = self._report = None
            self._sync.clear()
            self._drop_queue()
            await asyncio.to_thread(learner.end)

    async def _note_problem(self, problem: str | None) -> None:
        """An outage has one event at each end, however many learners it uses up."""
        had_problem = self._problem is not None
        self._problem = problem
        if problem and not had_problem:
            await self._analyst.receive(Notice(EventKind.LEARNER_LOST, f"{problem} The last model goes on serving."))
        elif had_problem and not problem:
            await self._analyst.receive(Notice(EventKind.LEARNER_BACK, "A new learner goes on from the last model."))

    async def _next_requests(self, is_busy: bool) -> list[Request]:
        """Those of one turn, which pass the queue's limit by one request at most."""
        await asyncio.sleep(self._rested_at_s - asyncio.get_running_loop().time())
        if not (is_busy or self._owes_sync or self._sync or self._queue):
            self._has_queued.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(IDLE_TURN_S):
                    await self._has_queued.wait()
        if self._owes_sync and not self._sync:
            with suppress(UserError):  # The Analyzer has failed, and its successor is asked in the next turn.
                self._sync.extend(await self._analyst.state_sync())
                self._owes_sync = False
        requests: list[Request] = []
        room_bytes = self._max_bytes
        while self._sync and room_bytes > 0:
            requests.append(self._sync.popleft())
            room_bytes -= size_bytes(requests[-1])
        if not requests:
            requests.extend(self._queue)
            self._queue.clear()
            self._queued_bytes = 0
        return requests

    async def _exchange(self, learner: LearnerProcess, messages: Sequence[Struct]) -> TurnReport:
        loop = asyncio.get_running_loop()
        began_s = loop.time()
        earlier_bytes = self._traffic.total_bytes
        answer = loop.run_in_executor(None, learner.converse, messages)
        silent_s = 0.0
        while not answer.done():
            if silent_s >= self._patience_s:
                self._patience_s *= 2  # It may only have been slow, as when it compiles a heavy tower.
                raise _Lost("hung", f"was silent for {silent_s:g} s")
            await asyncio.wait([answer], timeout=IDLE_TURN_S)
            silent_s += IDLE_TURN_S
        if self._config.learning.scheduler:
            moved_mib = (self._traffic.total_bytes - earlier_bytes) / MIB
            self._rested_at_s = began_s + moved_mib / self._config.learning.link_mib_per_s
        return self._sound_report(learner, answer.result())

    def _sound_report(self, learner: LearnerProcess, report: TurnReport | None) -> TurnReport:
        if report is None:
            if learner.process.returncode == KILLED_STATUS:
                raise _Lost("killed", "was killed, perhaps for want of memory")
            raise _Lost("failed", f"ended with status {learner.process.returncode}")
        if report.outage:
            raise _Lost("unreachable", f"is out of reach. {report.outage.rstrip('.')}")
        if report.mistake:
            if self._report is None and not any(self._restarts.values()):
                raise UserError(report.mistake)
            raise _Lost("failed", f"cannot go on ({report.mistake.rstrip('.')})")
        return report

    def _drop_queue(self) -> None:
        self._queue.clear()
        self._queued_bytes = 0
        self._owes_sync = True
