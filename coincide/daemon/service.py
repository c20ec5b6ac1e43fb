"""The live daemon: puts the parts together, does the chores, and ends them in order.

The event loop serves the rows and moves bytes. All other work is done on threads, most of it by the `Analyst`. A stop
that is asked for ends with a checkpoint. A bug of ours on the loop ends the process without one, since the state may be
half changed, and leaves the restart to systemd or Kubernetes.
"""

import asyncio
import gc
import logging
import secrets
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import torch
from msgspec import to_builtins
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from coincide.adapters import event_loop
from coincide.adapters.checkpoints import StateFolder
from coincide.adapters.live.clock import unix_ns
from coincide.config import RigConfig
from coincide.daemon import heap, systemd
from coincide.daemon.analyst import Analyst
from coincide.daemon.checkpointer import Checkpointer
from coincide.daemon.commands import carry_out
from coincide.daemon.control import control_server
from coincide.daemon.guards import Token
from coincide.daemon.http import web_server
from coincide.daemon.journal.desk import ORDERS, Desk
from coincide.daemon.journal.keeper import Keeper
from coincide.daemon.journal.notices import Notices, destinations_of
from coincide.daemon.page.operating import operator_routes
from coincide.daemon.serving import Serving
from coincide.daemon.supervisor import Supervisor
from coincide.daemon.trend_points import TrendPoints
from coincide.errors import UserError
from coincide.fusion.analysis.readouts.status import Entry
from coincide.fusion.core import Core
from coincide.fusion.events import Event
from coincide.fusion.status import JudgingStatus
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.towers.messages import Request
from coincide.fusion.values import Tree

STATUS_EVERY_S = 1.0
STATUS_PATIENCE_S = 0.5
"""If the Analyzer or the disk is busy for longer, the status shows what the Analyzer last said."""
DISK_PATIENCE_S = 2.0
OFFSET_JOBS_EVERY_S = 0.1
CHECKPOINT_EVERY_S = 60.0
SLOW_RIG_BYTES_PER_S = 0.3 * 2**30 / 86_400
"""What scheduled checkpoints may write, if tuples come at 1 Hz or slower. With the most that the journal writes, it
stays under 1 GiB a day. More would wear a flash card out."""
SWITCH_INTERVAL_S = 0.0002
"""The longest that a row waits for a thread of ours to give up the interpreter."""

log = logging.getLogger(__name__)


class Invocation(NamedTuple):
    """What the command line has named."""

    config_path: Path
    overrides: tuple[str, ...] = ()
    model: Path | None = None

    def ctl_options(self, config: RigConfig) -> list[str]:
        """What leads `ctl` to this daemon from any folder. No other override is shown, as it may be a secret."""
        is_moved = any(override.partition("=")[0].strip() == "state_dir" for override in self.overrides)
        moved = [f"--set=state_dir={config.state_dir.absolute()}"] if is_moved else []
        return [*moved, str(self.config_path)]


def serve(config: RigConfig, invocation: Invocation, *, frozen: bool = False) -> bool:
    """Runs the daemon until it is asked to stop. Returns whether it ended well; if not, the log says why."""
    heap.share_among_threads()
    with StateFolder(config.state_dir, config.checkpoint.keep) as folder, closing(Checkpointer(folder)) as checkpointer:
        core = Core(config, checkpointer.load(invocation.model), seed=secrets.randbits(63), frozen=frozen)
        if any(sensor.band_hz or sensor.notch_hz or sensor.window_s for sensor in config.sensors.values()):
            import_module("scipy.signal")  # now, and not for a second with samples waiting
        # A step is too short to gain from threads, and the other cores are the learner's.
        torch.set_num_threads(1)
        threadpool_limits(1)
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        # A full collection would otherwise walk all of torch's objects, with samples waiting.
        gc.collect()
        gc.freeze()
        return event_loop.run(_serve(config, core, checkpointer, invocation))


async def _serve(config: RigConfig, core: Core, checkpointer: Checkpointer, invocation: Invocation) -> bool:
    try:
        with closing(Keeper(config)) as keeper:
            await Service(config, core, checkpointer, keeper, invocation).run()
    except UserError:
        raise
    except Exception:
        log.exception("The daemon failed. Its last checkpoint is intact, and the next start resumes from it.")
        return False
    return checkpointer.status().problem is None


class Service:
    def __init__(
        self, config: RigConfig, core: Core, checkpointer: Checkpointer, keeper: Keeper, invocation: Invocation
    ) -> None:
        self._config = config
        self._core = core
        self._checkpointer = checkpointer
        self._loop = asyncio.get_running_loop()
        self._end: asyncio.Future[None] = self._loop.create_future()
        self._run = secrets.token_hex(8)
        self._token = Token(config.http)
        self._desk = Desk(config, core, keeper, unix_ns)
        rig = config.notify.rig or f"{invocation.config_path.stem} on {socket.gethostname()}"
        self._notices = Notices(destinations_of(config.notify), rig, self._desk.alarms, unix_ns)
        self._serving = Serving(config, core, self._run, self._desk.hear)
        self._analyst = Analyst(core, checkpointer.latest, self._deliver, self._desk.values)
        self._trend_points = TrendPoints(core)
        self._supervisor = Supervisor(config, self._analyst, self._give_way)
        self._learning: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._about: Tree = {
            "version": version("coincide"),
            "ctl_options": invocation.ctl_options(config),
            "takes_orders": bool(self._token),
        }
        self._status = core.status()
        self._lag_s = 0.0

    async def run(self) -> None:
        self._loop.set_exception_handler(self._on_loop_error)
        with event_loop.on_stop_signal(self._stop), self._serving, closing(self._analyst):
            for name in self._status.references.readouts:
                with suppress(UserError):
                    self._desk.values.adopt(name, await self._entries(name))
            routes = operator_routes(self._desk.keeper, self._token, self._carry_out)
            async with (
                web_server(self._config, self.status, self._serving.history, self._off_the_loop, routes) as url,
                control_server(self._config.state_dir, self._obey),
            ):
                self._about["url"] = url
                await self._work()
            self._serving.finish()
            await self._analyst.call(lambda analyzer: analyzer.read(everything=True))
            if self._core.analyzer.is_worth_saving:
                await self._checkpoint()
        log.info("Stopped.")

    async def status(self) -> Tree:
        timeline = await self._serving.timeline_status()
        with suppress(TimeoutError, UserError):
            async with asyncio.timeout(STATUS_PATIENCE_S):
                analysis = await self._analyst.call(lambda analyzer: analyzer.status(timeline))
                await self._desk.values.secure(analysis.references, self._entries)
                self._status = analysis
        status = replace(self._status, timeline=timeline, judging=JudgingStatus(self._core.analyzer.judging))
        parts = {
            "lag_s": self._lag_s,
            "analyzer_failures": self._analyst.failures,
            "learner": self._supervisor.status(),
            "checkpoints": self._checkpointer.status(),
            "notices": self._notices.status(),
        }
        service = self._about | self._serving.status() | to_builtins(parts)
        own = {"run": self._run, "events": list(self._serving.events)}
        return await asyncio.to_thread(lambda: status.as_tree() | own | {"service": service | self._desk.status()})

    async def _work(self) -> None:
        self._serving.start()
        beginning = f"Resuming with model {self._status.model.model}" if self._core.model else "Starting with no model"
        log.info("%s. Publishing on %s; the page is at %s/", beginning, self._config.output.bind, self._about["url"])
        systemd.notify("READY=1")
        self._start(self._analyst.run(lambda: self._serving.is_behind))
        self._start(self._report())
        self._start(self._keep_saved())
        self._start(self._desk.keeper.run())
        self._start(self._notices.run())
        self._start(self._follow_offsets())
        self._start(heap.keep_trimmed())
        self._learn_unless_frozen()
        try:
            await self._end
        finally:
            systemd.notify("STOPPING=1")
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _report(self) -> None:
        noting = None
        while True:
            self._serving.poll()
            status = await self.status()
            self._serving.publisher.status(status)
            self._desk.follow(status, status["service"]["rows"])
            if not noting or noting.done():
                noting = self._analyst.submit(partial(self._note, status))
                noting.add_done_callback(lambda done: done.result())  # The executor logs what that raises.
            systemd.notify("WATCHDOG=1")
            due = self._loop.time() + STATUS_EVERY_S
            await asyncio.sleep(STATUS_EVERY_S)
            self._lag_s = max(0.0, self._loop.time() - due)

    def _note(self, status: Tree) -> None:
        """On the Analyzer's thread."""
        self._desk.keeper.add_points(self._trend_points.take(self._serving.history.note(status)))

    async def _entries(self, name: str) -> list[Entry]:
        return await self._analyst.call(lambda analyzer: analyzer.entries(name))

    async def _keep_saved(self) -> None:
        """Saves on schedule, and at once after a start or a new space, so that a crash takes back neither."""
        saved_space = None
        saved_s = 0.0
        while True:
            space = self._core.analyzer.snapshot.space
            is_due = space != saved_space or self._loop.time() >= saved_s + self._checkpoint_interval_s()
            if is_due and self._core.analyzer.is_worth_saving:
                saved_space = space
                saved_s = self._loop.time()
                await self._checkpoint()
            await asyncio.sleep(min(self._checkpoint_interval_s(), STATUS_EVERY_S))

    def _checkpoint_interval_s(self) -> float:
        written_bytes = self._checkpointer.status().bytes if self._core.timeline.is_slow else 0
        return self._config.checkpoint.every_s or max(CHECKPOINT_EVERY_S, written_bytes / SLOW_RIG_BYTES_PER_S)

    async def _follow_offsets(self) -> None:
        timeline = self._core.timeline
        while True:
            await asyncio.sleep(OFFSET_JOBS_EVERY_S)
            await self._give_way()
            job = timeline.take_job()
            if job:
                timeline.finish_job(await asyncio.to_thread(job))

    async def _give_way(self) -> None:
        await self._analyst.give_way(lambda: self._serving.is_behind)

    async def _off_the_loop(self, work: Callable[[], bytes]) -> bytes:
        """For the page, which shows no value before it is on disk, unless the disk fails."""
        answer = await asyncio.wrap_future(self._analyst.submit(work))
        with suppress(UserError, TimeoutError):
            await asyncio.wait_for(self._desk.keeper.flush(), DISK_PATIENCE_S)
        return answer

    def _deliver(self, events: list[Event], requests: list[Request]) -> None:
        self._serving.tell(events)
        self._supervisor.post(requests)

    async def _state(self) -> Checkpoint:
        serving = self._core.serving_state()
        analysis = await self._analyst.call(lambda analyzer: analyzer.state())
        return replace(serving.joined(analysis), value_serial=self._desk.values.serial)

    async def _checkpoint(self) -> None:
        try:
            await self._checkpointer.save(self._state)
        except UserError as error:
            log.error("%s", error)

    async def _obey(self, command: Tree) -> Tree:
        if command.get("command") == "status":
            return await self.status()
        if command.get("command") == "stop":
            self._stop()
            return {"message": "The daemon is stopping, and saves a checkpoint as it does."}
        if command.get("command") == "values":
            return {"values": await self._values(str(command.get("name")))}
        return {"message": " ".join(await self._carry_out(command))}

    async def _values(self, name: str) -> list[Tree]:
        entries = await self._entries(name)
        is_label = self._config.sensors[name].role == "label"
        return await self._desk.values.listed(name, entries, is_label=is_label)

    async def _carry_out(self, order: Tree) -> list[str]:
        """Says what was done, and then where it is saved. Raises UserError unless it is on disk."""
        is_for_the_desk = str(order.get("command")) in ORDERS
        done = await (self._desk.obey(order) if is_for_the_desk else self._steer(order))
        log.info("An operator's command: %s", done)
        try:
            saved = [] if is_for_the_desk else [f"Saved in {await self._checkpointer.save(self._state)}"]
            await self._desk.keeper.flush()
        except UserError as error:
            raise UserError(f"{done} {error}") from error
        return [done, *saved]

    async def _steer(self, order: Tree) -> str:
        times = self._serving.latest_t_ns, self._serving.stream_clock.read(unix_ns())
        settled = self._desk.settled_by(order)
        try:
            done = await self._analyst.call(lambda analyzer: carry_out(order, analyzer, *times))
        except UserError:
            if not await self._desk.values.remove_stored(order):
                raise
            done = f"Values of {order['name']} removed: 1."
        self._desk.note(order, done, settled)
        self._learn_unless_frozen()
        return done

    def _learn_unless_frozen(self) -> None:
        """A frozen daemon has no learner process, and so spares its memory."""
        frozen = self._core.analyzer.learning.frozen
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
