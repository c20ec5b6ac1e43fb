"""The host is suspended, or its clock is set."""

import time
from types import SimpleNamespace

import msgpack
import pytest
import zmq

from coincide.adapters.capture.reader import Capture
from coincide.adapters.live import clock
from coincide.config import RigConfig
from coincide.daemon import input_poller
from coincide.fusion.alignment.timeline import Timeline
from tests.adapters.wire.rig import until

HOUR_NS = 3600 * 10**9


@pytest.fixture
def system(monkeypatch):
    """A system's clock that is `ahead_ns` of the true one."""
    system = SimpleNamespace(ahead_ns=0, monotonic_ns=time.monotonic_ns)
    system.time_ns = lambda: time.time_ns() + system.ahead_ns
    monkeypatch.setattr(clock, "time", system)
    return system


def test_a_pause_between_two_readings_is_no_step(system):
    host = clock.HostClock()
    readings_ns = iter([time.monotonic_ns() - HOUR_NS] * 2)
    system.monotonic_ns = lambda: next(readings_ns, None) or time.monotonic_ns()
    host.wall_ns()
    assert (host.stepped_ns(), host.take_events()) == (0, [])


@pytest.mark.slow
@pytest.mark.parametrize("step_ns", [HOUR_NS, -HOUR_NS])
async def test_arrivals_follow_a_step_and_still_pair_with_the_hosts_own_stamps(system, monkeypatch, tmp_path, step_ns):
    host = clock.HostClock()
    monkeypatch.setattr(input_poller, "HOST", host)
    link = {"bind": f"ipc://{tmp_path}/in", "socket": "pull"}
    config = RigConfig(sensors={"a": link, "b": link | {"time_source": "arrival"}}, record={"folder": tmp_path / "day"})
    timeline = Timeline(config)
    steps_ns, paired_ns = [], []

    def step(now_ns):
        steps_ns.append(now_ns)
        for run in timeline.step(now_ns):
            if len(run.sensors) == 2:
                paired_ns.extend(run.t_ns[(run.sensors["a"].ends >= 0) & (run.sensors["b"].ends >= 0)])

    def pairs_lately():
        for topic in (b"a", b"b"):
            sender.send_multipart([topic, msgpack.packb({"t_ns": system.time_ns(), "data": len(steps_ns)})])
        time.sleep(0.02)
        poller.poll()
        return sum(abs(t_ns - system.time_ns()) < HOUR_NS / 2 for t_ns in paired_ns)

    with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
        poller = input_poller.InputPoller(config, context, timeline, host.unix_ns, step)
        poller.start()
        sender.linger = 0
        sender.connect(link["bind"])
        await until(lambda: pairs_lately() > 10)
        system.ahead_ns = step_ns
        await until(lambda: pairs_lately() > 10)
        poller.close()
    (event,) = host.take_events()
    assert (event.kind, event.value) == ("host-clock", pytest.approx(step_ns / 1e9, abs=0.01))
    assert steps_ns == sorted(steps_ns)
    replayed = [
        block for _, blocks in Capture([tmp_path / "day"]).blocks(config) for name, block in blocks if name == "b"
    ]
    assert abs(replayed[-1].t_ns[-1] - system.time_ns()) < HOUR_NS / 2
