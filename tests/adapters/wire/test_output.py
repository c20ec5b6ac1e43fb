import asyncio
import subprocess
import sys
import threading
import time
from contextlib import closing

import msgpack
import numpy as np
import pytest
import zmq

from coincide.adapters.wire.trees import pack, unpack
from coincide.client import Publisher, Subscriber
from coincide.config.rig import RigConfig
from coincide.daemon.output_publisher import MESSAGE_BYTES, OutputPublisher
from coincide.errors import UserError
from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import Rows
from tests.adapters.wire.rig import greet, listening, until


def rows(count, first_ns=0, similarity=()):
    z = np.arange(count * 16, dtype=np.float32).reshape(count, 16)
    t_ns, ones = first_ns + np.arange(count), np.ones(count, np.float32)
    return Rows(
        t_ns,
        z,
        ones,
        {"a": z + 1, "b": z[:, ::-1]},
        3,
        "s1",
        0,
        "shared",
        {f"similarity.{name}": ones for name in similarity},
    )


@pytest.fixture
def output(context, ipc):
    config = RigConfig.model_validate({"output": {"bind": ipc("out")}, "memory": {"budget_mib": 16}})
    output = OutputPublisher(config, context, "run1")
    yield output
    output.close()


def next_of(subscriber, topic):
    while (message := subscriber.receive(30))["topic"] != topic:
        pass
    return message


def test_trees_keep_arrays_and_refuse_objects():
    tree = {"a": [np.arange(6, dtype=">i2").reshape(2, 3).T, np.zeros((0, 4), bool)], "n": np.float32(2), "x": (None,)}
    back = unpack(pack(tree))
    assert back["a"][0].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert (back["a"][1].shape, back["n"], back["x"]) == ((0, 4), 2, [None])
    with pytest.raises(TypeError):
        pack({"a": np.array([object()])})
    with pytest.raises(ValueError, match="dtype"):
        unpack(msgpack.packb({"a": {"dtype": "O", "shape": [1], "data": bytes(8)}}))


def test_plain_msgpack_reads_an_embedding(output, context, ipc):
    with context.socket(zmq.SUB) as subscriber:
        subscriber.connect(ipc("out"))
        subscriber.subscribe("embedding")
        while not subscriber.poll(10):
            output.rows(rows(2, -(2**62)))
        message = msgpack.unpackb(subscriber.recv_multipart()[1])
    assert message.pop("t_ns") == {"dtype": "int64", "shape": [2], "data": np.array([-(2**62), 1 - 2**62]).tobytes()}
    assert message.pop("sensors")["b"]["data"] == rows(2).sensors["b"].tobytes()
    assert (message.pop("z")["shape"], message.pop("agreement")["shape"]) == ([2, 16], [2])
    assert message.pop("seq") < output.sent
    assert message == {"v": 1, "run": "run1", "model": 3, "space": "s1", "segment": 0, "verdict": "shared"}


def test_a_long_run_is_split_and_events_pass(output, ipc):
    with Subscriber(ipc("out"), ["embedding", "event", "status"]) as subscriber:
        assert greet(output, subscriber)
        output.rows(rows(1000, similarity=["calm"]))
        output.event(Event(5, EventKind.STALE, "a"))
        parts = [next_of(subscriber, "embedding") for _ in range(output.sent)]
        event = next_of(subscriber, "event")
    assert [part["seq"] for part in parts] == [0, 1, 2, 3]
    assert np.array_equal(np.concatenate([part["sensors"]["b"] for part in parts]), rows(1000).sensors["b"])
    assert sum(len(part["similarity"]["calm"]) for part in parts) == 1000
    assert event == {"topic": "event", "t_ns": 5, "kind": "stale", "sensor": "a", "v": 1, "run": "run1"}


def test_a_stalled_subscriber_costs_a_bounded_queue_and_hurts_nobody(output, context, ipc):
    stalled = context.socket(zmq.SUB)
    stalled.rcvhwm = 1
    stalled.connect(ipc("out"))
    stalled.subscribe("")
    with Subscriber(ipc("out"), ["embedding", "status"]) as healthy:
        while not stalled.poll(10):
            output.status({})
        assert greet(output, healthy)
        for seq in range(200):
            output.rows(rows(300))
            assert next_of(healthy, "embedding")["seq"] == seq
    held = 0
    while stalled.poll(200):
        held += len(stalled.recv_multipart()[1])
    assert 0 < held < (1 << 20) + 10 * MESSAGE_BYTES  # The share, and the kernel's buffer.


def test_a_subscriber_that_keeps_up_misses_nothing_however_fast_the_rows_come(context):
    config = RigConfig.model_validate({"memory": {"budget_mib": 16}})
    # Without a thread or a kernel buffer in between, the queue is used up well within a millisecond.
    config = config.model_copy(update={"output": config.output.model_copy(update={"bind": "inproc://out"})})
    with closing(OutputPublisher(config, context, "run1")) as output, context.socket(zmq.SUB) as subscriber:
        subscriber.rcvhwm = 1
        subscriber.subscribe("")
        subscriber.connect("inproc://out")
        while not subscriber.poll(10):
            output.status({})
        subscriber.recv_multipart()
        for _ in range(2000):
            output.status({})
            assert subscriber.recv_multipart(zmq.NOBLOCK)[0] == b"status"


async def test_a_publisher_that_starts_first_loses_nothing(ipc):
    def publish():
        with Publisher(ipc("s")) as publisher:
            publisher.send("a", [1, 2], -5)
            publisher.send("a", [[3, 4], [5, 6]], [-4, -3])
            publisher.send("a", [[7, 8], [9, 10]], 0, rate_hz=1000)
            publisher.send("a", [11, 12])

    sender, began_ns = threading.Thread(target=publish, daemon=True), time.time_ns()
    sender.start()
    sender.join(0.2)
    assert sender.is_alive()
    with listening({"a": {"connect": ipc("s")}}) as kept:
        await until(lambda: kept.count("a") == 6)
    assert kept.data("a").ravel().tolist() == list(range(1, 13))
    assert kept.t_ns("a")[:5].tolist() == [-5, -4, -3, 0, 1_000_000]
    assert began_ns <= kept.t_ns("a")[5] <= time.time_ns()
    assert kept.reception["a"].lost_messages == 0


def test_a_publisher_can_give_up_waiting_and_names_mistakes(ipc):
    with Publisher(ipc("s"), wait_s=0.01) as publisher:
        publisher.send("a", 1.0)
        assert not publisher.wait("a", 0)
        with pytest.raises(UserError, match="whole nanoseconds"):
            publisher.send("a", 1.0, time.time())
    with pytest.raises(UserError, match="no topic"):
        Subscriber(ipc("s"), "embeddings")


@pytest.mark.slow
async def test_a_publisher_made_after_a_fork_works_beside_its_parents(ipc):
    script = f"""
import os
from coincide.client import Publisher
with Publisher({ipc("a")!r}) as parent:
    parent.send("a", 1)
    if os.fork() == 0:
        with Publisher({ipc("b")!r}) as child:
            child.send("b", 2)
        os._exit(0)
    os.wait()
    parent.send("a", 3)
"""
    with listening({name: {"connect": ipc(name)} for name in "ab"}) as kept:
        await asyncio.to_thread(subprocess.run, [sys.executable, "-c", script], check=True, timeout=60)
        await until(lambda: (kept.count("a"), kept.count("b")) == (2, 1))


def test_the_client_does_without_torch_and_exits_with_nobody_there(ipc):
    script = f"""
import sys
from coincide.client import Publisher, Subscriber
Publisher({ipc("nobody")!r}, bind=False, wait_s=0).send("a", 1)
assert Subscriber({ipc("nobody")!r}).receive(0) is None
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
