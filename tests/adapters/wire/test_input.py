import asyncio
import time
from pathlib import Path

import numpy as np
import pytest
import zmq

from coincide.adapters.wire import flow_control, link
from coincide.errors import UserError
from tests.adapters.wire.rig import free_endpoint, listening, sample, subscribed, until

MS = 1_000_000


def endpoint_status(kept, endpoint):
    return kept.poller.status()["endpoints"][endpoint]


@pytest.mark.parametrize("transport", ["ipc", "tcp"])
@pytest.mark.parametrize("side", ["connect", "bind"])
@pytest.mark.parametrize(("kind", "sender_kind"), [("sub", zmq.XPUB), ("pull", zmq.PUSH)])
async def test_sensors_share_an_endpoint(context, ipc, transport, side, kind, sender_kind):
    endpoint = ipc("s") if transport == "ipc" else free_endpoint()
    sender = context.socket(sender_kind)
    (sender.bind if side == "connect" else sender.connect)(endpoint)
    with listening({name: {side: endpoint, "socket": kind} for name in "ab"}) as kept:
        for _ in "ab" if kind == "sub" else "":
            await subscribed(sender)
        for i in range(10):
            sender.send_multipart(sample("ab"[i % 2], i))
        await until(lambda: kept.count("a") + kept.count("b") == 10)
    assert kept.t_ns("a").tolist() == [0, 2, 4, 6, 8]
    assert kept.t_ns("b").tolist() == [1, 3, 5, 7, 9]


async def test_cam10_is_not_taken_for_cam1(xpub, ipc):
    sender = xpub(ipc("s"))
    with listening({"cam1": {"connect": ipc("s")}}) as kept:
        await subscribed(sender)
        sender.send_multipart(sample("cam10", 1))
        sender.send_multipart(sample("cam1", 2))
        await until(lambda: kept.count("cam1"))
    assert kept.t_ns("cam1").tolist() == [2]
    assert kept.reception["cam1"].other_topics == ["cam10"]
    assert not kept.reception["cam1"].rejected


async def test_a_sensor_with_the_wrong_topic_learns_what_is_sent(xpub, ipc, monkeypatch):
    monkeypatch.setattr(link, "SURVEY_S", (0.1, 60))
    sender = xpub(ipc("s"))
    with listening({"ecg": {"connect": ipc("s")}}) as kept:
        await until(lambda: sender.send_multipart(sample("ECG", 1)) or kept.reception["ecg"].other_topics)
    assert kept.reception["ecg"].other_topics == ["ECG"]


@pytest.mark.parametrize(("side", "reopened"), [("bind", 0), ("connect", 1)])
async def test_an_oversized_frame_is_counted_and_the_link_lives(context, ipc, side, reopened):
    sender = context.socket(zmq.XPUB)
    sender.xpub_verbose = 1
    (sender.bind if side == "connect" else sender.connect)(ipc("s"))
    with listening({"a": {side: ipc("s"), "max_message_mib": 1}}) as kept:
        await subscribed(sender)
        sender.send_multipart(sample("a", 1))
        sender.send_multipart(sample("a", 2, np.zeros(3 << 17)))
        if reopened:
            await subscribed(sender)
        sender.send_multipart(sample("a", 3))
        await until(lambda: kept.count("a") == 2)
        assert endpoint_status(kept, ipc("s"))["reopened"] == reopened
    assert kept.reception["a"].rejected == {"too-large": 1}


@pytest.mark.slow
async def test_a_wrong_socket_type_is_reported_and_outlived(context, xpub):
    endpoint, wrong = free_endpoint(), context.socket(zmq.PUSH)
    wrong.bind(endpoint)
    with listening({"a": {"connect": endpoint}}) as kept:
        await until(lambda: kept.reception["a"].last_problem)
        assert "handshake with a SUB socket" in kept.reception["a"].last_problem
        wrong.close()
        right = await rebound(xpub, endpoint)
        await subscribed(right)
        right.send_multipart(sample("a", 1))
        await until(lambda: kept.count("a"))


async def rebound(xpub, endpoint):
    while True:
        try:
            return xpub(endpoint)
        except zmq.ZMQError:
            await asyncio.sleep(0.01)


async def test_a_sender_that_restarts_is_not_a_fault(xpub):
    endpoint = free_endpoint()
    with listening({"a": {"connect": endpoint}}) as kept:
        for run in range(3):
            with await rebound(xpub, endpoint) as sender:
                await subscribed(sender)
                sender.send_multipart(sample("a", run, seq=0))
                await until(lambda run=run: kept.count("a") > run)
    assert not kept.reception["a"].rejected
    assert kept.reception["a"].lost_messages == 0


async def test_a_silent_socket_is_rebuilt_and_keepalive_is_on(xpub, ipc, monkeypatch):
    monkeypatch.setattr(link, "FIRST_SILENCE_S", 0.2)
    sender = xpub(ipc("s"))
    with listening({"a": {"connect": ipc("s")}}) as kept:
        await subscribed(sender)
        await subscribed(sender)
        assert endpoint_status(kept, ipc("s"))["reopened"] >= 1
        socket = kept.poller._endpoints[0].source.socket
        assert (socket.tcp_keepalive, socket.heartbeat_ivl, socket.linger) == (1, 0, 0)


async def test_a_backlog_comes_through_whole_and_in_step(xpub, ipc, monkeypatch):
    """Ten seconds of 1 kHz, 1 kHz and 10 Hz wait in the senders while the loop is held."""
    monkeypatch.setattr("coincide.adapters.wire.flow_control.MAX_MESSAGES", 1024)  # It must take several drains.
    periods = {"a": MS, "b": MS, "slow": 100 * MS}
    senders = {name: xpub(ipc(name)) for name in periods}
    with listening({name: {"connect": ipc(name)} for name in periods}) as kept:
        for name, sender in senders.items():
            await subscribed(sender)
            for i in (-1, 0):
                sender.send_multipart(sample(name, i * periods[name]))
                await until(lambda name=name, i=i: kept.count(name) == i + 2)
        kept.steps.clear()
        for name, period in periods.items():
            for t_ns in range(period, 10_000 * MS + 1, period):
                senders[name].send_multipart(sample(name, t_ns))
        time.sleep(0.4)
        await until(lambda: all(kept.count(name) == 2 + 10_000 * MS // periods[name] for name in periods))
    assert all((np.diff(kept.t_ns(name)) == period).all() for name, period in periods.items())
    # Only the first 4096 messages are sure to be at hand whenever a drain comes.
    early = [step for step in kept.steps if step["a"] < 3100 * MS]
    assert len(early) >= 3
    assert max(max(step.values()) - min(step.values()) for step in early) <= 200 * MS


async def test_a_poll_drains_before_it_steps(xpub, ipc):
    senders = {name: xpub(ipc(name)) for name in "ab"}
    with listening({name: {"connect": ipc(name)} for name in "ab"}) as kept:
        for sender in senders.values():
            await subscribed(sender)
        for name, sender in senders.items():
            sender.send_multipart(sample(name, 5))
        time.sleep(0.4)
        kept.poller.poll()
        await until(lambda: kept.steps)
    assert kept.steps[0] == {"a": 5, "b": 5}


@pytest.mark.slow
async def test_a_flood_is_shed_and_counted_while_the_rest_is_served(xpub, ipc, monkeypatch):
    monkeypatch.setattr(flow_control, "PATIENCE_S", 0.2)
    monkeypatch.setattr(flow_control, "MAX_MESSAGES", 64)
    flood, calm = xpub(ipc("flood")), xpub(ipc("calm"))
    with listening({name: {"connect": ipc(name)} for name in ("flood", "calm")}) as kept:
        await subscribed(flood)
        await subscribed(calm)
        reception, floods, calms = kept.reception["flood"], 0, 0
        while reception.rejected["overload"] < 1000:
            for _ in range(640):
                flood.send_multipart(sample("flood", floods, seq=floods))
                floods += 1
            calm.send_multipart(sample("calm", calms * MS))
            calms += 1
            await asyncio.sleep(0)
        assert endpoint_status(kept, ipc("flood"))["overloaded"]
        await until(lambda: kept.count("calm") == calms)
        await until(lambda: kept.count("flood") + reception.rejected["overload"] == floods)
        await until(lambda: not endpoint_status(kept, ipc("flood"))["overloaded"])
    assert reception.lost_messages == 0
    assert not kept.reception["calm"].rejected
    assert kept.t_ns("flood")[-1] > floods - 200


async def test_large_messages_get_a_short_queue(context, ipc):
    """With the loop held, a PUSH sender can get rid of only what the daemon's queue takes."""
    sender, frame = context.socket(zmq.PUSH), np.zeros(1 << 16)
    sender.sndhwm, sender.sndtimeo = 1, 300
    sender.bind(ipc("s"))
    with listening({"a": {"connect": ipc("s"), "socket": "pull"}}, memory={"budget_mib": 16}) as kept:
        await until(lambda: sender.poll(0, zmq.POLLOUT))
        sender.send_multipart(sample("a", 0, frame))
        await until(lambda: kept.count("a"))
        accepted = 0
        while accepted < 100 and sender.poll(300, zmq.POLLOUT):
            accepted += 1
            sender.send_multipart(sample("a", accepted, frame))
        assert accepted * frame.size * 4 <= 5 << 20
        await until(lambda: kept.count("a") == 1 + accepted)


@pytest.mark.parametrize("side", ["connect", "bind"])
async def test_a_first_message_from_a_link_that_has_already_ended(ipc, side):
    """Fitting the queue then would crash libzmq."""
    for attempt in range(5):
        endpoint, small = ipc(f"s{attempt}"), {"budget_mib": 16}
        with listening({"a": {side: endpoint, "socket": "pull", "max_message_mib": 1}}, memory=small) as kept:
            with zmq.Context() as context, context.socket(zmq.PUSH) as sender:
                (sender.bind if side == "connect" else sender.connect)(endpoint)
                sender.linger = 30_000
                sender.send_multipart(sample("a", 0, np.zeros(1 << 12)))
                sender.send_multipart(sample("a", 1, np.zeros(1 << 20)))
                time.sleep(0.05)
            await until(lambda kept=kept: kept.count("a"))
            assert kept.t_ns("a").tolist() == [0]


@pytest.fixture(params=["connect", "bind"])
async def long_queue(request, context, ipc):
    """A sender and its listener, whose queue has been sized by one small message."""
    sender = context.socket(zmq.XPUB)
    (sender.bind if request.param == "connect" else sender.connect)(ipc("s"))
    with listening({"a": {request.param: ipc("s")}}, memory={"budget_mib": 32}) as kept:
        await subscribed(sender)
        sender.send_multipart(sample("a", 0, seq=0))
        await until(lambda: kept.count("a"))
        yield sender, kept


async def test_messages_that_grow_get_a_new_shorter_queue(long_queue, ipc):
    sender, kept = long_queue
    assert endpoint_status(kept, ipc("s"))["queue_messages"] == link.MAX_DEPTH
    large = sample("a", 1, np.zeros(1 << 14))
    await until(lambda: sender.send_multipart(large) or endpoint_status(kept, ipc("s"))["queue_messages"] < 64)
    await until(lambda: sender.send_multipart(sample("a", 2)) or kept.blocks["a"][-1].t_ns[-1] == 2)


async def test_what_is_queued_outlives_the_change_to_a_shorter_queue(long_queue):
    sender, kept = long_queue
    source = kept.poller._endpoints[0].source
    for number in range(1, 200):
        sender.send_multipart(sample("a", number, np.zeros(1 << 14), seq=number))
    # No system buffers as much as this. So once it is written, the others are in the queue, since the loop is held.
    sender.send_multipart(sample("a", 200, np.zeros(1 << 21), seq=200), copy=False, track=True).wait(60)
    while not source.reopened:
        kept.poller._drain()
        source.tend(0.1)
    assert kept.count("a") < 200
    await until(lambda: not source.pending)
    assert kept.t_ns("a")[:200].tolist() == list(range(200))
    await until(lambda: sender.send_multipart(sample("a", 205, seq=205)) or kept.t_ns("a")[-1] == 205)
    assert kept.reception["a"].lost_messages == len(set(range(205)) - set(kept.t_ns("a")))


async def test_a_live_ipc_path_is_not_stolen_but_a_dead_one_is_reused(xpub, ipc):
    owner = xpub(ipc("s"))
    with pytest.raises(UserError, match=r"sensors\.a\.bind.*in use"), listening({"a": {"bind": ipc("s")}}):
        pass
    owner.context.destroy()
    with listening({"a": {"bind": ipc("s")}}) as kept:
        assert endpoint_status(kept, ipc("s"))["sensors"] == ["a"]


async def test_a_file_at_an_ipc_path_is_kept(ipc):
    path = Path(ipc("s").removeprefix("ipc://"))
    path.write_text("results")
    with pytest.raises(UserError, match="a file"), listening({"a": {"bind": ipc("s")}}):
        pass
    assert path.read_text() == "results"


@pytest.mark.parametrize(
    ("sensors", "words"),
    [
        ({"a": {}}, "sensors.a has no endpoint"),
        ({"a": {"connect": "tcp://127.0.0.1"}}, "sensors.a.connect"),
        ({"a": {"connect": "ipc://x", "dtype": "object"}}, "sensors.a.dtype"),
        ({"a": {"connect": "ipc://x"}, "b": {"connect": "ipc://x", "socket": "pull"}}, "a and b share"),
    ],
)
async def test_a_bad_link_is_the_users_mistake(sensors, words):
    with pytest.raises(UserError, match=words), listening(sensors):
        pass
