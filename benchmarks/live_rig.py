"""A real `coincide run` between senders and a subscriber, on local sockets. The benchmarks and the tests share it."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import msgpack
import numpy as np
import psutil
import zmq

from coincide.adapters.wire.trees import unpack
from coincide.daemon.control import ask
from coincide.errors import UserError
from coincide.fusion.values import to_ns

COINCIDE = (sys.executable, "-m", "coincide")
PATIENCE_S = 180
LAP_S = 60


def frames(sensor, t_ns, data):
    """A message of one sample, or of a block if `t_ns` is an array."""
    header = {"t_ns": np.asarray(t_ns).tolist(), "dtype": data.dtype.name, "shape": data.shape}
    return [sensor.encode(), msgpack.packb(header), data.tobytes()]


def fetch(url):
    """The status code and text of a page on this machine."""
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE_S)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.read().decode()


def resident_bytes(pid):
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class LiveRig:
    """A context manager, which ends the process that it started and removes its folder."""

    def __init__(self, sensors, *settings, send_queue=0):
        """Each setting is a line of TOML. A sender drops what passes `send_queue` messages; 0 is no limit."""
        self.folder = Path(tempfile.mkdtemp(prefix="rig"))  # short, as the address of an ipc socket must be
        self._ports = defaultdict(free_port)
        self.config = self.folder / "rig.toml"
        self.state_dir = self.folder / "state"
        lines = ['http.listen = "127.0.0.1:0"', f'output.bind = "{self.endpoint("out")}"', *settings]
        lines += [f'sensors.{name}.connect = "{self.endpoint(name)}"' for name in sensors]
        self.config.write_text("\n".join(lines))
        self.process = None
        self.played_s = 0
        self.heard = []
        """(time, topic, body) of every message that the subscriber got."""
        self.context = zmq.Context()
        self.context.linger = 0
        self.context.sndhwm = send_queue
        self.context.rcvhwm = 0
        self.senders = {}
        for name in sensors:
            self.restart_sender(name)
        self._closing = threading.Event()
        self._subscriber = threading.Thread(target=self._subscribe)

    def __enter__(self):
        self._subscriber.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._closing.set()
        self._subscriber.join()
        self.context.destroy()
        shutil.rmtree(self.folder)

    def endpoint(self, name):
        return f"tcp://127.0.0.1:{self._ports[name]}" if psutil.WINDOWS else f"ipc://{self.folder}/{name}"

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self, *options, program=COINCIDE, **popen):
        """Starts the daemon, and waits until it listens and is heard."""
        self.launch([*program, "run", self.config, *options], **popen)
        run = self.wait_for(self._status_once_up)["run"]
        self.wait_for(lambda: any(status["run"] == run for status in self.messages("status")))

    def launch(self, command, **popen):
        """Starts any program, and waits until it has subscribed to every sensor."""
        for sender in self.senders.values():
            while sender.poll(0):
                sender.recv()
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stderr=log, **popen)
        for sender in self.senders.values():
            self.wait_for(lambda sender=sender: sender.poll(0) and sender.recv()[0] == 1)

    def stop(self):
        if psutil.WINDOWS:
            ask(self.state_dir, "stop")
        else:
            self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def kill(self):
        if self.process and self.process.poll() is None:
            learners = psutil.Process(self.process.pid).children()
            self.process.kill()
            self.process.wait()
            psutil.wait_procs(learners, timeout=1 if psutil.WINDOWS else 0)  # There their log cannot be removed sooner.

    def restart_sender(self, name):
        if name in self.senders:
            self.senders[name].close()
        sender = self.senders[name] = self.context.socket(zmq.XPUB)
        sender.xpub_verbose = 1
        sender.bind(self.endpoint(name))

    def send(self, message):
        self.senders[message[0].decode()].send_multipart(message)

    def play(self, streams, start_s, stop_s, speed=20.0, block_s=0.1):
        """Sends that span of each sensor's Block, at so many times real speed."""
        began = time.monotonic()
        for left_ns in range(to_ns(start_s), to_ns(stop_s), to_ns(block_s)):
            time.sleep(max(0.0, began + (left_ns / 1e9 - start_s) / speed - time.monotonic()))
            for name, block in streams.items():
                rows = slice(*np.searchsorted(block.t_ns, [left_ns, left_ns + to_ns(block_s)]))
                if rows.stop > rows.start:
                    self.send(frames(name, block.t_ns[rows], block.data[rows]))

    def play_on(self, streams, speed):
        """Sends the next second of streams that last `LAP_S`, round and round, with stamps that only rise."""
        laps_ns = to_ns(self.played_s // LAP_S * LAP_S)
        lap = {name: block._replace(t_ns=block.t_ns + laps_ns) for name, block in streams.items()}
        self.play(lap, self.played_s, self.played_s + 1, speed)
        self.played_s += 1

    def messages(self, topic, last=0):
        return [unpack(body) for _, heard, body in self.heard[-last:] if heard == topic]

    def status(self):
        return ask(self.state_dir, "status")

    def get(self, path):
        return fetch(self.status()["service"]["url"] + path)

    def wait_for(self, condition):
        """The condition's first true value. Gives up at once if the process has ended."""
        deadline = time.monotonic() + PATIENCE_S
        while not (value := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                status = json.dumps(self._status_once_up())
                raise TimeoutError(
                    f"Waited in vain; exit status {self.process.returncode}\n{self.log[-4000:]}\n{status}"
                )
            time.sleep(0.05)
        return value

    def _status_once_up(self):
        with suppress(UserError):
            return self.status()

    def _subscribe(self):
        with self.context.socket(zmq.SUB) as subscriber:
            subscriber.rcvtimeo = 100
            subscriber.reconnect_ivl = 10
            subscriber.connect(self.endpoint("out"))
            subscriber.subscribe(b"")
            while not self._closing.is_set():
                with suppress(zmq.Again):
                    topic, body = subscriber.recv_multipart()
                    self.heard.append((time.perf_counter(), topic.decode(), body))
