"""What receiving, decoding and publishing cost, beside bare ZeroMQ loops. Run as `python -m benchmarks.intake`.

Times are the serving thread's CPU time, so they hold on a busy machine. The timeline is replaced by a counter.
"""

import asyncio
import contextlib
import gc
import json
import tempfile
import time
from collections import defaultdict

import numpy as np
import zmq

from coincide.adapters.wire import native
from coincide.config import RigConfig
from coincide.daemon.input_poller import InputPoller
from coincide.daemon.output_publisher import OutputPublisher
from coincide.fusion.values import Reception, Rows

CHANNELS = 64
LONE_MESSAGES = 2000


class Tally:
    def __init__(self):
        self.reception = defaultdict(Reception)
        self.messages = 0
        self.wanted = 0
        self.done = asyncio.Event()
        self.stepped_ns = 0

    def push(self, sensor, block, now_ns):
        self.messages += block.messages

    def saved(self):
        return {}

    def step(self, now_ns):
        self.stepped_ns = time.thread_time_ns()
        if self.messages >= self.wanted:
            self.done.set()

    async def receive(self, messages):
        self.wanted += messages
        self.done.clear()
        await self.done.wait()


def message(sensor, index, samples):
    t_ns = np.arange(index * samples, (index + 1) * samples) * 1_000_000
    data = np.zeros((samples, CHANNELS), np.float32)
    rows = 0 if samples == 1 else slice(None)
    return native.encode(sensor, data[rows], t_ns=t_ns[rows].tolist())


@contextlib.contextmanager
def two_senders():
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context:
        context.linger = context.sndhwm = 0
        senders = {name: context.socket(zmq.XPUB) for name in "ab"}
        for name, sender in senders.items():
            sender.bind(f"ipc://{folder}/{name}")
        yield senders
        context.destroy()


def queue_up(senders, count, samples):
    for sender in senders.values():
        sender.recv()
    for index in range(count):
        for name, sender in senders.items():
            sender.send_multipart(message(name, index, samples))


def bare_rate(count, samples):
    """Messages a second through the fastest loop that pyzmq allows, which decodes nothing."""
    with two_senders() as senders, zmq.Context() as context:
        receivers = [context.socket(zmq.SUB) for _ in senders]
        for receiver, sender in zip(receivers, senders.values(), strict=True):
            receiver.subscribe("")
            receiver.connect(sender.last_endpoint.decode())
        queue_up(senders, count, samples)
        began = time.thread_time()
        for receiver in receivers:
            for _ in range(count):
                while receiver.recv(0, False).more:
                    pass
            receiver.close()
        return 2 * count / (time.thread_time() - began)


@contextlib.contextmanager
def intake_on(senders, **tables):
    sensors = {name: {"connect": sender.last_endpoint.decode()} for name, sender in senders.items()}
    config = RigConfig.model_validate({"sensors": sensors, **tables})
    tally = Tally()
    with (
        zmq.Context() as context,
        contextlib.closing(InputPoller(config, context, tally, time.time_ns, tally.step)) as poller,
    ):
        poller.start()
        yield tally


async def intake_rate(count, samples):
    with two_senders() as senders, intake_on(senders) as tally:
        queue_up(senders, count, samples)
        began = time.thread_time()
        await tally.receive(2 * count)
        return 2 * count / (time.thread_time() - began)


async def open_ephys_share(channels=384, samples=640, blocks=47, rate_hz=30_000):
    """Of one core, to receive, decode and join a second of a probe's signal."""
    with two_senders() as senders, zmq.Context() as context:
        sensor = {"connect": senders["a"].last_endpoint.decode(), "sender": "open-ephys"}
        tally = Tally()
        with contextlib.closing(
            InputPoller(RigConfig(sensors={"a": sensor}), context, tally, time.time_ns, tally.step)
        ) as poller:
            poller.start()
            senders["a"].recv()
            for index in range(blocks * channels):
                content = {"stream": "probe", "channel_num": index % channels, "num_samples": samples}
                content |= {"sample_num": index // channels * samples, "sample_rate": float(rate_hz)}
                header = {"message_num": index, "type": "data", "content": content, "data_size": 4 * samples}
                senders["a"].send_multipart(
                    [b"DATA\0", json.dumps(header | {"timestamp": 0}).encode(), bytes(4 * samples)]
                )
            began = time.thread_time()
            await tally.receive(blocks * channels)
            return (time.thread_time() - began) / (blocks * samples / rate_hz)


async def lone_message_us():
    """From the event loop's sleep to the step."""
    with two_senders() as senders, intake_on(senders) as tally:
        queue_up(senders, 0, 1)
        costs = []
        for index in range(LONE_MESSAGES):
            senders["a"].send_multipart(message("a", index, 1))
            began_ns = time.thread_time_ns()
            await tally.receive(1)
            costs.append(tally.stepped_ns - began_ns)
        return np.median(costs) / 1000


def lone_row_us():
    z = np.zeros((1, 16), np.float32)
    rows = Rows(np.zeros(1, np.int64), z, z[:, 0], {"a": z, "b": z}, 1, "space", 0, "shared", {})
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context:
        config = RigConfig.model_validate({"output": {"bind": f"ipc://{folder}/out"}})
        with (
            contextlib.closing(OutputPublisher(config, context, "run")) as publisher,
            context.socket(zmq.SUB) as subscriber,
        ):
            subscriber.subscribe("")
            subscriber.connect(config.output.bind)
            while not subscriber.poll(10):
                publisher.rows(rows)
            costs = []
            for _ in range(LONE_MESSAGES):
                subscriber.recv_multipart()
                began_ns = time.thread_time_ns()
                publisher.rows(rows)
                costs.append(time.thread_time_ns() - began_ns)
    return np.median(costs) / 1000


def main():
    for count, samples in ((150_000, 1), (8000, 64)):
        bare = bare_rate(count, samples)
        ours = asyncio.run(intake_rate(count, samples))
        print(f"{samples} a message: {ours:,.0f} messages a second, {ours / bare:.0%} of a bare loop's {bare:,.0f}")
    gc.freeze()  # as in the daemon
    gc.set_threshold(20_000)
    share = np.median([asyncio.run(open_ephys_share()) for _ in range(5)])
    print(f"Open Ephys, 384 channels at 30 kHz: {share:.0%} of a core")
    print(f"A lone message: {asyncio.run(lone_message_us()):.0f} µs from wake-up to step")
    print(f"A lone row: {lone_row_us():.0f} µs to publish")


if __name__ == "__main__":
    main()
