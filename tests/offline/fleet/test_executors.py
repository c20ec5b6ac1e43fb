import queue
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from coincide.offline.fleet import replayers
from coincide.offline.fleet.executors import on_this_machine, outcomes
from coincide.offline.fleet.orders import Order, Plan
from coincide.offline.options import ReadingOptions, ReplayOptions
from tests.adapters.live.servers import wait_for

PLAN = Plan(version("coincide"), ReadingOptions(), ReplayOptions())


@pytest.fixture
def order_for(tmp_path, monkeypatch):
    idle = queue.SimpleQueue()
    monkeypatch.setattr(replayers, "COMMAND", (sys.executable, "-m", "tests.offline.fleet.scripted_replayer"))
    monkeypatch.setattr(replayers, "_idle", idle)
    yield lambda name: Order(PLAN, tmp_path / f"{name}.csv", tmp_path / name, "")
    while not idle.empty():
        idle.get().end()


@pytest.mark.slow
def test_a_process_that_dies_costs_a_retry_or_its_own_rig(order_for, capfd):
    orders = {name: order_for(name) for name in ("crashes", "crashes once", "meets a bug", "sound")}
    with on_this_machine(2, print) as executor:
        failures = dict(outcomes(orders, executor))
    assert failures["sound"] is failures["crashes once"] is None
    assert "ended with status 3" in failures["crashes"].message
    assert "KeyError: 'flow'" in failures["meets a bug"].message
    assert "Traceback" in capfd.readouterr().err


def test_leaving_early_ends_the_rig_under_way_and_begins_no_other(order_for):
    endless = order_for("never ends")
    with on_this_machine(1, print) as executor:
        under_way = executor.submit(replayers.replay_rig, endless)
        waiting = executor.submit(replayers.replay_rig, order_for("sound"))
        wait_for(endless.folder.exists)
    assert under_way.result().may_pass
    assert waiting.cancelled()


def test_a_worker_says_that_it_lacks_the_storage_or_the_release(order_for, tmp_path):
    order = order_for("sound")
    unmounted = replace(order, recording=tmp_path / "mount" / "sound.csv")
    assert "Mount it there" in replayers.replay_rig(unmounted).message
    assert "Install 9.9 there" in replayers.replay_rig(replace(order, plan=replace(PLAN, release="9.9"))).message


def test_the_rigs_of_a_lost_scheduler_fail_with_the_remedy(order_for):
    lost = Future()
    lost.cancel()
    lost.set_running_or_notify_cancel()
    closed = ThreadPoolExecutor()
    closed.shutdown()
    for executor in (SimpleNamespace(submit=lambda *_: lost), closed):
        ((_, failure),) = outcomes({"sound": order_for("sound")}, executor)
        assert "Run the same command again" in failure.message
