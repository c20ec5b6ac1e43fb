"""The daemon's parts in this process, where the thread that does each piece of work can be seen."""

import asyncio
import threading
from contextlib import closing
from functools import wraps

import aiohttp

from benchmarks.live_rig import free_port
from coincide.adapters.checkpoints import StateFolder
from coincide.adapters.journal.journal import Journal
from coincide.config import RigConfig
from coincide.daemon import metrics
from coincide.daemon.checkpointer import Checkpointer
from coincide.daemon.control import ask
from coincide.daemon.journal.alarms import Alarms
from coincide.daemon.journal.keeper import Keeper
from coincide.daemon.page.history import PageHistory
from coincide.daemon.page.snapshot import Snapshots
from coincide.daemon.service import Invocation, Service
from coincide.fusion.analysis.analyzer import Analyzer
from coincide.fusion.core import Core
from coincide.fusion.status import Status
from tests.adapters.wire.rig import until

BUILDERS = [
    (Analyzer, "status"),
    (Status, "as_tree"),
    (Alarms, "status"),
    (metrics.StatusCollector, "collect"),
    (PageHistory, "note"),
    (Snapshots, "take"),
    (Journal, "episodes"),
    (Journal, "write"),
]


async def test_the_status_the_page_and_the_journal_are_made_off_the_serving_loop(tmp_path, monkeypatch):
    def watched(owner, method):
        @wraps(method)
        def watching(*arguments, **options):
            threads.setdefault((owner, method.__name__), set()).add(threading.current_thread())
            return method(*arguments, **options)

        return watching

    threads = {}
    address = f"127.0.0.1:{free_port()}"
    sensors = {name: {"bind": f"tcp://127.0.0.1:{free_port()}"} for name in "ab"}
    output = {"bind": f"tcp://127.0.0.1:{free_port()}"}
    config = RigConfig(state_dir=tmp_path, sensors=sensors, output=output, http={"listen": address})
    with StateFolder(tmp_path, 2) as folder, closing(Checkpointer(folder)) as saver, closing(Keeper(config)) as keeper:
        service = Service(config, Core(config, frozen=True), saver, keeper, Invocation(tmp_path / "rig.toml"))
        for owner, name in BUILDERS:
            monkeypatch.setattr(owner, name, watched(owner, getattr(owner, name)))
        running = asyncio.create_task(service.run())
        await until(lambda: (PageHistory, "note") in threads)
        await asyncio.to_thread(ask, tmp_path, "comment", text="All is well.")
        async with aiohttp.ClientSession(f"http://{address}", raise_for_status=True) as session:
            for path in "/status", "/metrics", "/page.json", "/page-history.json":
                (await session.get(path)).close()
        await asyncio.to_thread(ask, tmp_path, "stop")
        await running
    assert threads.keys() == set(BUILDERS)
    assert [builder for builder, own in threads.items() if threading.current_thread() in own] == []
