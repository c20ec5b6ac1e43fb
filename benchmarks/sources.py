"""What each live source costs, beside a bare loop on its library. Run as `python -m benchmarks.sources PROTOCOL`.

The server and the sender are other processes, on loopback. Rates are per second of this process's CPU time, over all
its threads, so they hold on a busy machine. The timeline is replaced by a counter. LSL is measured only in a network
namespace: `unshare -rn sh -c 'ip link set lo up; python -m benchmarks.sources lsl'`.
"""

import asyncio
import contextlib
import json
import multiprocessing
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import zmq

from coincide.config import RigConfig
from coincide.daemon.input_poller import InputPoller
from coincide.fusion.values import Reception

MQTT_MESSAGES = 20_000
NODES = 50
WRITES = 200
CHANNELS = 64
CHUNK = 2000
CHUNKS = 200


class Meter:
    """Counts samples, from the first that the sender was asked for to the last."""

    def __init__(self, orders, wanted):
        self.reception = defaultdict(Reception)
        self.done = asyncio.Event()
        self._orders = orders
        self._wanted = wanted
        self.count = 0

    def push(self, sensor, block, now_ns):
        self.add(len(block.t_ns))

    def add(self, samples):
        self.count += samples
        if self.count >= self._wanted:
            self.done.set()

    async def rate(self):
        await asyncio.sleep(2)  # for subscriptions and first values
        self.count = 0
        began_s = time.process_time()
        self._orders.send("go")
        await asyncio.wait_for(self.done.wait(), 120)
        return self.count / (time.process_time() - began_s)


async def our_rate(meter, sensors):
    with (
        zmq.Context() as context,
        contextlib.closing(InputPoller(RigConfig(sensors=sensors), context, meter, time.time_ns, int)) as poller,
    ):
        poller.start()
        while not all(link["peers"] for link in poller.status()["endpoints"].values()):
            await asyncio.sleep(0.1)
        await asyncio.sleep(2)
        return await meter.rate()


def send_mqtt(orders, port):
    """Writes the packets itself, since a Python client is slower than the loops that it should load."""
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01s")
        orders.send("ready")
        while orders.recv():
            payloads = (json.dumps({"t": time.time(), "data": index / 7}).encode() for index in range(MQTT_MESSAGES))
            link.sendall(b"".join(bytes([0x30, 3 + len(payload)]) + b"\x00\x01a" + payload for payload in payloads))


async def bare_mqtt(meter, port):
    import aiomqtt

    async def loop():
        async for message in client.messages:
            meter.add(bool(json.loads(message.payload)))

    async with aiomqtt.Client("127.0.0.1", port) as client:
        await client.subscribe("a", qos=1)
        task = asyncio.create_task(loop())
        rate = await meter.rate()
        task.cancel()
    return rate


def send_opcua(orders, port):
    from asyncua import Server, ua

    async def serve():
        server = Server()
        await server.init()
        server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        nodes = [await server.nodes.objects.add_variable(ua.NodeId(at + 1, 2), f"n{at}", -1.0) for at in range(NODES)]
        async with server:
            orders.send("ready")
            while await asyncio.to_thread(orders.recv):
                for index in range(WRITES):
                    value = ua.DataValue(ua.Variant(float(index)), SourceTimestamp=datetime.now(UTC))
                    for node in nodes:
                        await server.write_attribute_value(node.nodeid, value)
                    await asyncio.sleep(0.002)

    asyncio.run(serve())


async def bare_opcua(meter, port):
    from asyncua import Client

    class Handler:
        def datachange_notification(self, node, value, data):
            meter.add(1)

    async with Client(f"opc.tcp://127.0.0.1:{port}", timeout=30, watchdog_intervall=30) as client:
        subscription = await client.create_subscription(50, Handler())
        await subscription.subscribe_data_change(
            [client.get_node(f"ns=2;i={at + 1}") for at in range(NODES)], queuesize=1000
        )
        return await meter.rate()


def send_lsl(orders, _port):
    import pylsl

    outlet = pylsl.StreamOutlet(pylsl.StreamInfo("a", "EEG", CHANNELS, 100_000, "float32", ""), max_buffered=10)
    orders.send("ready")
    while orders.recv():
        for _ in range(CHUNKS):
            outlet.push_chunk(np.ones((CHUNK, CHANNELS), np.float32))
            time.sleep(CHUNK / 100_000)


async def bare_lsl(meter, _port):
    import pylsl

    inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", "a", timeout=30)[0], max_buflen=1, as_numpy=True)
    inlet.open_stream(30)

    def loop():
        while not meter.done.is_set():
            events.call_soon_threadsafe(meter.add, len(inlet.pull_chunk(0.1, CHUNK)[1]))

    events = asyncio.get_running_loop()
    return (await asyncio.gather(meter.rate(), asyncio.to_thread(loop)))[0]


@contextlib.contextmanager
def broker(port):
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "broker.conf")
        settings.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n")
        line = [shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", settings]
        with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
            try:
                time.sleep(1)
                yield
            finally:
                process.kill()


def main(protocol):
    if protocol == "lsl" and [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(__doc__)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    nodes = {f"n{at}": {"connect": f"opc.tcp://127.0.0.1:{port}", "topic": f"ns=2;i={at + 1}"} for at in range(NODES)}
    send, bare_rate, samples, sensors = {
        "mqtt": (send_mqtt, bare_mqtt, MQTT_MESSAGES, {"a": {"connect": f"mqtt://127.0.0.1:{port}"}}),
        "opcua": (send_opcua, bare_opcua, NODES * WRITES, nodes),
        "lsl": (send_lsl, bare_lsl, CHUNK * CHUNKS, {"a": {"connect": "lsl://"}}),
    }[protocol]
    with broker(port) if protocol == "mqtt" else contextlib.nullcontext():
        orders, theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=send, args=(theirs, port), daemon=True).start()
        orders.recv()
        bare = asyncio.run(bare_rate(Meter(orders, samples), port))
        ours = asyncio.run(our_rate(Meter(orders, samples), sensors))
    print(f"{protocol}: {ours:,.0f} samples a second, {ours / bare:.0%} of a bare loop's {bare:,.0f}")


if __name__ == "__main__":
    main(sys.argv[1])
