"""A real intake on real sockets, with a timeline that only keeps what it is given."""

import asyncio
import contextlib
import socket
import time
from collections import defaultdict

import msgpack
import numpy as np
import zmq

from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config.rig import RigConfig
from coincide.daemon.input_poller import InputPoller
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import Reception


class Kept:
    def __init__(self):
        self.reception = defaultdict(Reception)
        self.blocks = defaultdict(list)
        self.steps = []

    def push(self, sensor, block, now_ns):
        self.blocks[sensor].append(block)

    def state(self):
        return TimelineState()

    def step(self, now_ns):
        self.steps.append({name: int(blocks[-1].t_ns[-1]) for name, blocks in self.blocks.items() if blocks})

    def count(self, sensor):
        return sum(len(block.t_ns) for block in self.blocks[sensor])

    def t_ns(self, sensor):
        return np.concatenate([block.t_ns for block in self.blocks[sensor]])

    def data(self, sensor):
        return np.concatenate([block.data for block in self.blocks[sensor]])


@contextlib.contextmanager
def listening(sensors, *, owns_state=False, **tables):
    config = RigConfig.model_validate({"sensors": sensors, **tables})
    kept = Kept()
    with zmq.Context() as context:
        kept.poller = InputPoller(config, context, kept, time.time_ns, kept.step, owns_state=owns_state)
        kept.poller.start()
        try:
            yield kept
        finally:
            kept.poller.close()


def decoded(messages, arrival_ns=7, **sensor):
    """What the sensor `a` makes of those messages, without sockets."""
    kept = Kept()
    router = TopicRouter(["a"], RigConfig.model_validate({"sensors": {"a": sensor}}), kept.reception)
    for name, block in router.decode(messages, arrival_ns):
        kept.push(name, block, arrival_ns)
    return kept


def sample(topic, t_ns, data=(1.0, 2.0), **fields):
    data = np.asarray(data, np.float32)
    header = {"t_ns": t_ns, "dtype": "float32", "shape": data.shape, **fields}
    return [topic.encode(), msgpack.packb(header), data.tobytes()]


async def until(condition, timeout_s=60):
    async with asyncio.timeout(timeout_s):
        while not condition():
            await asyncio.sleep(0.005)


async def subscribed(publisher):
    """Waits for the next subscription to reach an XPUB socket."""
    await until(lambda: publisher.poll(0) and publisher.recv()[0] == 1)


def free_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def greet(publisher, subscriber, tries=3000):
    """Sends status until the subscriber hears one, and says whether it did."""
    return any(publisher.status({}) or subscriber.receive(0.01) for _ in range(tries))
