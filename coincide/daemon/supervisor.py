"""Keeps a learner process alive, and carries the mail between it and the core.

1. Serving never waits for the learner. Mail beyond its limit in bytes is thrown away, and a briefing replaces it.
2. The learner holds nothing that the core lacks, so the remedy for any trouble is to kill it and brief a new one.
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
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from coincide.adapters.wire.trees import unpack
from coincide.config import RigConfig
from coincide.daemon import learner_process
from coincide.daemon.learner_process import LENGTH, REPORT_EVERY_S, envelope
from coincide.errors import UserError
from coincide.fusion.values import Tree
from coincide.threads import training_threads

COMMAND = (sys.executable, "-P", "-m", learner_process.__name__)
FIRST_DELAY_S = 0.25
LONGEST_DELAY_S = 60.0
FIRST_PATIENCE_S = 60.0
END_REASONS = ("failed", "killed", "hung")

log = logging.getLogger(__name__)


class Correspondent(Protocol):
    """The core, as far as the learner is concerned."""

    def briefing(self) -> Iterator[Tree]: ...

    def receive(self, letter: Tree) -> None: ...


class Supervisor:
    def __init__(self, config: RigConfig, core: Correspondent) -> None:
        self._config, self._core = config, core
        self._process: asyncio.subprocess.Process | None = None
        self._mail: deque[bytes] = deque()
        self._mail_bytes = 0
        self._mail_waits = asyncio.Event()
        self._owes_briefing = True
        self._has_reported = False
        self._silent_s = 0.0
        self._patience_s = FIRST_PATIENCE_S
        self._restarts = dict.fromkeys(END_REASONS, 0)
        self._overflows = 0

    def post(self, letters: Iterable[Tree]) -> None:
        """Queues letters for the learner, unless a briefing that is still to be written will cover them."""
        for letter in letters:
            if self._owes_briefing:
                return
            if self._mail_bytes > self._config.memory.mail_bytes:
                self._overflows += 1
                log.warning("The learner is behind with its mail, and will be briefed anew from the replay buffer.")
                self._void_mail()
            else:
                self._mail.append(envelope(letter))
                self._mail_bytes += len(self._mail[-1])
            self._mail_waits.set()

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

    def status(self) -> Tree:
        pid = self._process.pid if self._process else None
        return {
            "pid": pid,
            "up": pid is not None and self._has_reported,
            "memory_bytes": resident_bytes(pid) if pid else 0,
            "restarts": dict(self._restarts),
            "mail_bytes": self._mail_bytes,
            "mail_overflows": self._overflows,
        }

    async def _run_one(self) -> tuple[str, str]:
        """Sees one learner through to its end. Returns one of `END_REASONS`, and the same in words."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            reader, writer = await asyncio.open_connection(sock=ours, limit=1 << 20)
            try:
                self._process = process = await _spawn(theirs)
                theirs.close()
                self._has_reported, self._silent_s = False, 0.0
                hung = await self._correspond(reader, writer)
            finally:
                writer.transport.abort()
                self._void_mail()
                await self._kill()
        if hung:
            self._patience_s *= 2  # in case it was only slow, as when it compiles a heavy tower
            return "hung", f"was silent for {self._silent_s:g} s"
        if process.returncode == -signal.SIGKILL:
            return "killed", "was killed, perhaps for want of memory"
        return "failed", f"ended with status {process.returncode}"

    async def _correspond(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
        """Carries mail both ways until the learner ends or hangs. Returns whether it hung."""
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
                report = unpack(await reader.readexactly(size))
                if "mistake" in report:
                    if not self._has_reported and not any(self._restarts.values()):
                        raise UserError(report["mistake"])
                    log.error("The learner cannot go on: %s", report["mistake"])
                    continue
                self._has_reported, self._silent_s = True, 0.0
                for letter in report["letters"]:
                    self._core.receive(letter)
        assert self._process
        await self._process.wait()  # for its own exit status, not that of our kill

    async def _deliver(self, writer: asyncio.StreamWriter) -> None:
        async def send(message: bytes) -> None:
            writer.write(message)
            await writer.drain()
            await asyncio.sleep(0)  # drain() does not yield while there is room

        with suppress(ConnectionError):
            config = self._config.model_dump(mode="json", exclude_unset=True)
            await send(envelope({"config": config, "seed": secrets.randbits(32)}))
            while True:
                if self._owes_briefing:
                    self._owes_briefing = False
                    for letter in self._core.briefing():
                        await send(envelope(letter))
                elif self._mail:
                    self._mail_bytes -= len(self._mail[0])
                    await send(self._mail.popleft())
                else:
                    self._mail_waits.clear()
                    await self._mail_waits.wait()
        await asyncio.Future()  # the listener tells how it ended

    def _void_mail(self) -> None:
        self._mail.clear()
        self._mail_bytes, self._owes_briefing = 0, True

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
