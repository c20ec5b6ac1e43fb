import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import pytest

from coincide.config import RigConfig
from coincide.daemon import learner_process
from coincide.daemon import supervisor as supervision
from coincide.daemon.supervisor import Supervisor
from coincide.errors import UserError
from coincide.fusion.towers.messages import Evict
from tests.daemon.processes import is_running

SCRIPTED = (sys.executable, str(Path(__file__).with_name("scripted_learner.py")))
CONFIG = RigConfig(memory={"budget_mib": 16})


def say(word, load=0):
    return Evict([0] * load, [str(word)])


async def at_once():
    pass


class Core:
    def __init__(self):
        self.heard = []
        self.outages = []

    async def state_sync(self):
        return [say("sync")]

    async def receive(self, message):
        if message.kind.startswith("learner-"):
            self.outages.append(message.kind)
        else:
            self.heard.append(message.message)


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    monkeypatch.setattr(learner_process, "COMMAND", SCRIPTED)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def synced():
    core = Core()
    supervisor = Supervisor(CONFIG, core, at_once)
    running = asyncio.create_task(supervisor.run())
    try:
        await until(lambda: core.heard)
        yield supervisor, core.heard
    finally:
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


async def test_requests_follow_the_state_sync_in_order_and_cancelling_ends_the_process():
    async with synced() as (supervisor, heard):
        supervisor.post(say(n, 4000) for n in range(100))
        await until(lambda: len(heard) == 101)
        status = supervisor.status()
    assert heard == ["sync", *map(str, range(100))]
    assert status.up
    assert status.queued_bytes == 0
    assert not is_running(status.pid)


@pytest.mark.slow
async def test_a_killed_or_failed_learner_is_replaced_and_synced(capfd):
    async with synced() as (supervisor, heard):
        psutil.Process(supervisor.status().pid).kill()
        await until(lambda: heard == ["sync"] * 2)
        supervisor.post([say("run out of memory")])
        await until(lambda: heard == ["sync"] * 3)
        killed = int(psutil.POSIX)  # Windows does not tell a kill from a failure.
        assert supervisor.status().restarts == {"killed": killed, "failed": 2 - killed, "hung": 0, "unreachable": 0}
        assert supervisor._analyst.outages == ["learner-lost", "learner-back"] * 2
    assert "MemoryError" in capfd.readouterr().err


@pytest.mark.slow
async def test_a_hung_learner_is_killed_and_replaced():
    async with synced() as (supervisor, heard):
        hung = supervisor.status().pid
        supervisor.post([say("hang")])
        supervisor._patience_s = 2
        await until(lambda: supervisor.status().restarts["hung"])
        supervisor._patience_s = supervision.FIRST_PATIENCE_S
        await until(lambda: heard == ["sync"] * 2)
        assert not is_running(hung)


async def test_requests_for_a_stalled_learner_are_bounded_and_a_state_sync_makes_up_for_it():
    async with synced() as (supervisor, heard):
        psutil.Process(supervisor.status().pid).suspend()
        message = say("tuples", 100_000)
        for _ in range(200):
            supervisor.post([message])
            await asyncio.sleep(0)
            assert supervisor.status().queued_bytes < CONFIG.memory.bytes_for("requests") + 101_000
        assert supervisor.status().overflows == 1
        psutil.Process(supervisor.status().pid).resume()
        await until(lambda: heard.count("sync") == 2)
        supervisor.post([say("afterwards")])
        await until(lambda: heard[-2:] == ["sync", "afterwards"])
        assert not any(supervisor.status().restarts.values())


@pytest.mark.parametrize("command", [(sys.executable, "-Sc", ""), ("/no/such/python",)])
async def test_each_restart_waits_twice_as_long(monkeypatch, caplog, command):
    monkeypatch.setattr(learner_process, "COMMAND", command)
    monkeypatch.setattr(supervision, "FIRST_DELAY_S", 0.001)
    running = asyncio.create_task(Supervisor(CONFIG, Core(), at_once).run())
    await until(lambda: caplog.text.count("a new learner starts") >= 4)
    running.cancel()
    assert [record.args[1] for record in caplog.records if "supervisor" in record.name][:4] == [1e-3, 2e-3, 4e-3, 8e-3]


async def test_a_config_that_the_first_learner_refuses_is_the_users_mistake():
    with pytest.raises(UserError, match="unlucky"):
        await Supervisor(RigConfig(learning={"dims": 13}), Core(), at_once).run()


DOOMED_DAEMON = f"""
import asyncio
from coincide.config import RigConfig
from coincide.daemon import learner_process, supervisor
from coincide.fusion.towers.messages import Evict

class Core:
    async def state_sync(self):
        print(watcher.status().pid, flush=True)
        return [Evict([], ["hang"])]

learner_process.COMMAND = {SCRIPTED!r}
watcher = supervisor.Supervisor(RigConfig(), Core(), lambda: asyncio.sleep(0))
asyncio.run(watcher.run())
"""


async def test_even_a_hung_learner_dies_with_the_daemon():
    command = [sys.executable, "-c", DOOMED_DAEMON]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as daemon:
        learner = int(daemon.stdout.readline())
        state = daemon.stdout.readline()
        daemon.kill()
    assert state == "hanging\n"
    await until(lambda: not is_running(learner))
