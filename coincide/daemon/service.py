"""The live daemon: puts the parts together, does the chores, and ends them in order.

All of it runs on one event loop. A stop that is asked for ends with a checkpoint. A bug of ours ends the process
without one, since the state may be half changed, and leaves the restart to systemd or Kubernetes.
"""

import asyncio
import gc
import logging
import secrets
import signal
import sys
from collections.abc import Coroutine
from contextlib import closing, suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from msgspec import to_builtins
from threadpoolctl import threadpool_limits

from coincide.adapters.checkpoints import StateFolder
from coincide.config import RigConfig
from coincide.daemon import systemd
from coincide.daemon.checkpointer import Checkpointer
from coincide.daemon.commands import answer, carry_out
from coincide.daemon.control import control_server
from coincide.daemon.http import web_server
from coincide.daemon.serving import Serving
from coincide.daemon.supervisor import Supervisor
from coincide.errors import UserError
from coincide.fusion.core import Core
from coincide.fusion.values import Tree

STATUS_EVERY_S = 1.0
JOBS_EVERY_S = 0.1
BACKLOG_PATIENCE_S = 5.0
SWITCH_INTERVAL_S = 0.0002
"""The longest that a row waits for a thread of ours to give up the interpreter."""

log = logging.getLogger(__name__)


def serve(config: RigConfig, *, model: Path | None = None, frozen: bool = False) -> bool:
    """Runs the daemon until SIGTERM or SIGINT. Returns whether it ended well; if not, the log says why."""
    with StateFolder(config.state_dir, config.checkpoint.keep) as folder, closing(Checkpointer(folder)) as checkpointer:
        core = Core(config, checkpointer.load(model), seed=secrets.randbits(63), frozen=frozen)
        if any(sensor.band_hz or sensor.notch_hz or sensor.window_s for sensor in config.sensors.values()):
            import_module("scipy.signal")  # now, and not for a second with samples waiting
        # A step is too short to gain from threads, and the other cores are the learner's.
        torch.set_num_threads(1)
        threadpool_limits(1)
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        # A full collection would otherwise walk all of torch's objects, with samples waiting.
        gc.collect()
        gc.freeze()
        gc.set_threshold(20_000)  # a drain makes thousands of lists, which all die at its end
        return asyncio.run(_serve(config, core, checkpointer))


async def _serve(config: RigConfig, core: Core, checkpointer: Checkpointer) -> bool:
    try:
        await Service(config, core, checkpointer).run()
    except UserError:
        raise
    except Exception:
        log.exception("The daemon failed. Its last checkpoint is intact, and the next start resumes from it.")
        return False
    return checkpointer.status().problem is None


async def rows_first(serving: Serving, patience_s: float = BACKLOG_PATIENCE_S) -> None:
    """What can wait lets a backlog pass, but not one that never ends."""
    with suppress(TimeoutError):
        async with asyncio.timeout(patience_s):
            while serving.is_behind:
                await asyncio.sleep(JOBS_EVERY_S)


class Service:
    def __init__(self, config: RigConfig, core: Core, checkpointer: Checkpointer) -> None:
        self._config, self._core, self._checkpointer = config, core, checkpointer
        self._loop = asyncio.get_running_loop()
        self._end: asyncio.Future[None] = self._loop.create_future()
        self._run = secrets.token_hex(8)
        self._supervisor = Supervisor(config, core, lambda: rows_first(self._serving))
        self._serving = Serving(config, core, self._run, self._supervisor.post)
        self._learning: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._about: Tree = {"version": version("coincide")}
        self._lag_s = 0.0
        self._space = ""

    async def run(self) -> None:
        self._loop.set_exception_handler(self._on_loop_error)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._stop)
        with self._serving:
            async with (
                web_server(self._config, self.status, self._serving.history) as url,
                control_server(self._config.state_dir, self._obey),
            ):
                self._about["url"] = url
                await self._work()
        if self._core.is_worth_saving:
            await self._checkpoint()
        log.info("Stopped.")

    def status(self) -> Tree:
        parts = {"lag_s": self._lag_s, "learner": self._supervisor.status(), "checkpoints": self._checkpointer.status()}
        service = self._about | self._serving.status() | to_builtins(parts)
        return self._core.status().as_tree() | {
            "run": self._run,
            "events": list(self._serving.events),
            "service": service,
        }

    async def _work(self) -> None:
        self._serving.start()
        model = self._core.status().model.model if self._core.model else 0
        beginning = f"Resuming with model {model}" if model else "Starting with no model"
        log.info("%s. Publishing on %s; the page is at %s/", beginning, self._config.output.bind, self._about["url"])
        systemd.notify("READY=1")
        self._start(self._report())
        self._start(self._keep_saved())
        self._start(self._do_jobs())
        self._learn_unless_frozen()
        try:
            await self._end
        finally:
            systemd.notify("STOPPING=1")
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _report(self) -> None:
        while True:
            self._serving.poll()
            status = self.status()
            self._space = status["space"]
            self._serving.publisher.status(status)
            self._serving.history.note(status)
            systemd.notify("WATCHDOG=1")
            due = self._loop.time() + STATUS_EVERY_S
            await asyncio.sleep(STATUS_EVERY_S)
            self._lag_s = max(0.0, self._loop.time() - due)

    async def _keep_saved(self) -> None:
        """Saves on schedule, and at once after a start or a new space, so that a crash takes back neither."""
        every_s = self._config.checkpoint.every_s
        saved_space, due = None, 0.0
        while True:
            if self._core.is_worth_saving and (self._space != saved_space or self._loop.time() >= due):
                saved_space, due = self._space, self._loop.time() + every_s
                await self._checkpoint()
            await asyncio.sleep(min(every_s, STATUS_EVERY_S))

    async def _do_jobs(self) -> None:
        """The read-outs' fitting, on a thread: it is linear algebra, during which rows go on."""
        while True:
            for job in self._core.take_jobs():
                await rows_first(self._serving)
                self._core.finish_job(job, await asyncio.to_thread(job.compute))
            await asyncio.sleep(JOBS_EVERY_S)

    async def _checkpoint(self) -> None:
        try:
            await self._checkpointer.save(self._core.checkpoint)
        except UserError as error:
            log.error("%s", error)

    async def _obey(self, command: Tree) -> Tree:
        if command.get("command") == "status":
            return self.status()
        if reply := answer(command, self._core):
            return reply
        done = carry_out(command, self._core, self._serving.latest_t_ns)
        log.info("An operator's command: %s", done)
        self._learn_unless_frozen()
        self._serving.poll()
        try:
            return {"message": f"{done} Saved in {await self._checkpointer.save(self._core.checkpoint)}"}
        except UserError as error:
            raise UserError(f"{done} {error}") from error

    def _learn_unless_frozen(self) -> None:
        """A frozen daemon has no learner process, and so spares its memory."""
        frozen = self._core.frozen
        if frozen and self._learning:
            self._learning.cancel()
            self._learning = None
        elif not frozen and not self._learning:
            self._learning = self._start(self._supervisor.run())

    def _start(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(chore)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_end)
        return task

    def _on_task_end(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._stop(task.exception())

    def _on_loop_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if "handle" in context:  # a step, or a socket's reader: carrying on would look healthy and serve nothing
            self._stop(context["exception"])
        else:
            loop.default_exception_handler(context)

    def _stop(self, error: BaseException | None = None) -> None:
        if self._end.done():
            return
        if error:
            self._end.set_exception(error)
        else:
            self._end.set_result(None)
