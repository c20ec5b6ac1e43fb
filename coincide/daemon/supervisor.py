"""Keeps a learner process alive, and carries the messages between it and the core.

1. Serving never waits for the learner. Requests beyond a limit in bytes are dropped, and a state sync replaces them.
2. The learner holds nothing that the core lacks, so the remedy for any trouble is to kill it and start a new one.
3. Silence is counted in the seconds that this process was awake, so pausing the daemon condemns no learner.
"""

import asyncio
import logging
import os
import secrets
import signal
import socket
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field

from coincide.adapters.wire.trees import unpack_as
from coincide.config import RigConfig
from coincide.daemon import learner_process
from coincide.daemon.learner_process import LENGTH, REPORT_EVERY_S, Opening, Report, framed
from coincide.errors import UserError
from coincide.fusion.towers.messages import Reply, Request, size_bytes
from coincide.threads import training_threads

COMMAND = (sys.executable, "-P", "-m", learner_process.__name__)
FIRST_DELAY_S = 0.25
LONGEST_DELAY_S = 60.0
FIRST_PATIENCE_S = 60.0
END_REASONS = ("failed", "killed", "hung")

log = logging.getLogger(__name__)


class LearnerStatus(Struct, frozen=True):
    pid: int | None
    up: bool
    memory_bytes: int
    restarts: dict[str, int]
    queued_bytes: int = field(name="mail_bytes")
    overflows: int = field(name="mail_overflows")


class Actor(Protocol):
    """The Analyzer, as far as the learner is concerned."""

    async def state_sync(self) -> list[Request]: ...

    async def receive(self, reply: Reply) -> None: ...


class Supervisor:
    def __init__(self, config: RigConfig, core: Actor, turn: Callable[[], Awaitable[None]]) -> None:
        """The core gets the learner's replies only once `turn` has returned."""
        self._config = config
        self._core = core
        self._turn = turn
        self._process: asyncio.subprocess.Process | None = None
        self._queue: deque[Request] = deque()
        self._queued_bytes = 0
        self._has_queued = asyncio.Event()
        self._owes_sync = True
        self._has_reported = False
        self._silent_s = 0.0
        self._patience_s = FIRST_PATIENCE_S
        self._restarts = dict.fromkeys(END_REASONS, 0)
        self._overflows = 0

    def post(self, requests: Iterable[Request]) -> None:
        """Queues them for the learner, unless a state sync that is still to be written will cover them."""
        for request in requests:
            if self._owes_sync:
                return
            if self._queued_bytes > self._config.memory.bytes_for("requests"):
                self._overflows += 1
                log.warning("The learner is behind, and will be sent the replay buffer anew.")
                self._drop_queue()
            else:
                self._queue.append(request)
                self._queued_bytes += size_bytes(request)
            self._has_queued.set()

    async def run(self) -> None:
        """Runs one learner after another until cancelled. Raises UserError if the first refuses the config."""
        clock, delay_s = asyncio.get_running_loop().time, FIRST_DELAY_S
        while True:
            began = clock()
            try:
                reason, story = await self._run_one()
            except OSError as error:  # no memory or no process to be had
                reason, story = "failed", f"could not be started ({error})"
            if clock() - began > LONGEST_DELAY_S:
                delay_s = FIRST_DELAY_S
            self._restarts[reason] += 1
            log.warning("The learner %s. Serving goes on, and a new learner starts in %g s.", story, delay_s)
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, LONGEST_DELAY_S)

    def status(self) -> LearnerStatus:
        pid = self._process.pid if self._process else None
        is_up, memory_bytes = pid is not None and self._has_reported, resident_bytes(pid) if pid else 0
        return LearnerStatus(pid, is_up, memory_bytes, dict(self._restarts), self._queued_bytes, self._overflows)

    async def _run_one(self) -> tuple[str, str]:
        """Sees one learner through to its end. Returns one of `END_REASONS`, and the same in words."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 20)
            try:
                self._process = process = await _spawn(theirs)
                theirs.close()
                self._has_reported, self._silent_s = False, 0.0
                hung = await self._exchange(reader, writer)
            finally:
                writer.transport.abort()
                self._drop_queue()
                await self._kill()
        if hung:
            self._patience_s *= 2  # in case it was only slow, as when it compiles a heavy tower
            return "hung", f"was silent for {self._silent_s:g} s"
        if process.returncode == -signal.SIGKILL:
            return "killed", "was killed, perhaps for want of memory"
        return "failed", f"ended with status {process.returncode}"

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        """Carries messages both ways until the learner ends or hangs. Returns whether it hung."""
        watch = asyncio.create_task(self._wait_for_silence())
        tasks = [watch, asyncio.create_task(self._listen(reader)), asyncio.create_task(self._deliver(writer))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for task in done:
            task.result()
        return watch in done

    async def _wait_for_silence(self) -> None:
        while self._silent_s < self._patience_s:
            await asyncio.sleep(REPORT_EVERY_S)
            self._silent_s += REPORT_EVERY_S

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                (size,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
                report = await asyncio.to_thread(unpack_as, await reader.readexactly(size), Report)
                if report.mistake:
                    if not self._has_reported and not any(self._restarts.values()):
                        raise UserError(report.mistake)
                    log.error("The learner cannot go on: %s", report.mistake)
                    continue
                self._has_reported, self._silent_s = True, 0.0
                if report.replies:
                    await self._turn()
                for reply in report.replies:
                    await self._core.receive(reply)
        assert self._process
        await self._process.wait()  # for its own exit status, not that of our kill

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        async def send(message: bytes) -> None:
            writer.write(message)
            await writer.drain()
            await asyncio.sleep(0)  # drain() does not yield while there is room

        with suppress(ConnectionError):
            config = self._config.model_dump(mode="json", exclude_unset=True)
            await send(framed(Opening(config, secrets.randbits(32))))
            while True:
                if self._owes_sync:
                    requests = await self._core.state_sync()
                    self._owes_sync = False
                    for request in requests:
                        await send(await asyncio.to_thread(framed, request))
                elif self._queue:
                    self._queued_bytes -= size_bytes(self._queue[0])
                    await send(await asyncio.to_thread(framed, self._queue.popleft()))
                else:
                    self._has_queued.clear()
                    await self._has_queued.wait()
        await asyncio.Future()  # the listener tells how it ended

    def _drop_queue(self) -> None:
        self._queue.clear()
        self._queued_bytes, self._owes_sync = 0, True

    async def _kill(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            with suppress(TimeoutError):  # stuck in a driver, a process can outlast SIGKILL
                await asyncio.wait_for(process.wait(), 3)


async def _spawn(connection: socket.socket) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *COMMAND,
        str(connection.fileno()),
        pass_fds=[connection.fileno()],
        stdin=asyncio.subprocess.DEVNULL,
        env={**os.environ, **training_threads(), "PYTHONPATH": os.pathsep.join(sys.path)},
        process_group=0,  # Ctrl-C is for the daemon, which ends the learner itself
    )


def resident_bytes(pid: int) -> int:
    """The memory that a process holds; 0 where the system does not tell."""
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0
