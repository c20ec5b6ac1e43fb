"""A learner on a real Dask cluster. No worker here has a GPU: one only says so, and trains on the CPU."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest

from coincide.config import RigConfig
from coincide.config.memory import MIB
from coincide.daemon.supervisor import Supervisor
from coincide.errors import UserError
from tests.adapters.live.servers import run_confined
from tests.daemon.scripted_learner import ScriptedLearner
from tests.daemon.test_supervisor import Core, at_once, say, until

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture
async def scheduler(monkeypatch):
    """It and its workers live in this process, where the learner is a scripted one."""
    scripted = SimpleNamespace(Learner=ScriptedLearner)
    monkeypatch.setitem(sys.modules, "coincide.fusion.towers.training.learner", scripted)
    async with distributed.Scheduler(**ON_LOOPBACK) as scheduler:
        yield scheduler


def worker_of(scheduler, **resources):
    return distributed.Worker(scheduler.address, nthreads=1, resources=resources, memory_limit=0, **ON_LOOPBACK)


@asynccontextmanager
async def daemon_on(scheduler, **learning):
    core = Core()
    supervisor = Supervisor(RigConfig(learning={"scheduler": scheduler.address, **learning}), core, at_once)
    running = asyncio.create_task(supervisor.run())
    try:
        yield supervisor, core
    finally:
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


async def test_daemons_wait_for_a_worker_with_a_gpu_share_it_and_leave_nothing_on_it(scheduler):
    async with worker_of(scheduler), daemon_on(scheduler) as (first, first_core):
        await until(lambda: first_core.outages)
        assert "--resources GPU=1" in first.status().problem
        async with worker_of(scheduler, GPU=1) as with_gpu:
            async with daemon_on(scheduler, device="cuda") as (second, second_core):
                await until(lambda: first_core.heard and second_core.heard)
                first.post([say("to the first")])
                second.post([say("to the second")])
                await until(lambda: len(first_core.heard) == len(second_core.heard) == 2)
                assert first.status().worker == second.status().worker == with_gpu.address
            await until(lambda: len(with_gpu.state.actors) == 1)
    assert first_core.heard == ["sync", "to the first"]
    assert second_core.heard == ["sync", "to the second"]
    assert first_core.outages[:2] == ["learner-lost", "learner-back"]


async def test_the_traffic_is_counted_and_keeps_to_its_limit(scheduler):
    async with worker_of(scheduler), daemon_on(scheduler, device="cpu", link_mib_per_s=1) as (supervisor, core):
        await until(lambda: core.heard)
        began_s = time.monotonic()
        for count in range(2, 6):
            supervisor.post([say("tuples", MIB // 4)])
            await until(lambda count=count: len(core.heard) == count)
        assert MIB < supervisor.status().sent_bytes < 1.01 * MIB
        assert time.monotonic() - began_s >= 0.75  # The link has rested after each turn but the last.


async def test_a_scheduler_beyond_loopback_without_tls_stops_the_daemon_at_its_start(scheduler):
    config = RigConfig(learning={"scheduler": f"tcp://0.0.0.0:{scheduler.port}"})
    with pytest.raises(UserError, match=r"learning\.scheduler: without TLS.*allow_insecure"):
        await Supervisor(config, Core(), at_once).run()


@pytest.mark.skipif(sys.platform != "linux", reason="needs network namespaces")
@pytest.mark.long
def test_a_daemon_serves_on_and_resumes_in_its_space_after_a_lost_link_worker_or_scheduler():
    run_confined(sys.executable, "-m", "tests.daemon.cut_link")
