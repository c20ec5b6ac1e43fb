import asyncio
import sys
from types import SimpleNamespace

import pytest

from benchmarks.live_rig import LAP_S
from benchmarks.soak import FLOOD_HZ, Flood, shed
from coincide.daemon.analyst import Analyst
from coincide.simulation import vector_rig
from tests.daemon.plant import Plant

# The real patience would cost this test ten seconds of CPU.
IMPATIENT = "from coincide.adapters.wire import flow_control; flow_control.PATIENCE_S = 0.1"
IMPATIENT += "; from coincide.cli import main; main()"


@pytest.mark.long
def test_a_flood_is_shed_and_counted_while_the_daemon_answers_recovers_and_stops():
    with Plant("memory.budget_mib = 32", send_queue=100) as plant:
        plant.streams = vector_rig(0, LAP_S, rates_hz=[FLOOD_HZ], channels=[4], memory_s=0.05).streams
        plant.start(program=(sys.executable, "-c", IMPATIENT))
        plant.fresh_rows()
        flood = Flood(plant, plant.streams)
        with flood.at(2_000_000):
            plant.wait_for(lambda: plant.heard.clear() or shed(plant.status()))
            assert plant.get("/metrics")[0] == 200
        since_ns = flood.samples * 10**9 // FLOOD_HZ
        with flood.at(2 * FLOOD_HZ):
            plant.wait_for(lambda: not any(at["overloaded"] for at in plant.status()["service"]["endpoints"].values()))
            plant.wait_for(lambda: any(rows["t_ns"][0] > since_ns for rows in plant.messages("embedding", last=20)))
        with flood.at(2_000_000):
            assert plant.stop() == 0
        assert len(plant.log.splitlines()) < 200


async def test_the_analyzer_gives_way_to_a_backlog_unless_that_is_endless_or_would_cost_it_frames(monkeypatch):
    log = SimpleNamespace(fullness=0)
    analyst = Analyst(SimpleNamespace(log=log, has_rows_to_spare=False), None, None, None)
    monkeypatch.setattr("coincide.daemon.analyst.BACKLOG_PATIENCE_S", 3600)
    patient = asyncio.create_task(analyst.give_way(lambda: True))
    await asyncio.sleep(0)
    monkeypatch.setattr("coincide.daemon.analyst.BACKLOG_PATIENCE_S", 0.2)
    await analyst.give_way(lambda: True)
    assert not patient.done()
    log.fullness = 0.5
    await asyncio.wait_for(patient, 60)
