"""Real servers on loopback, and what the tests of all three protocols share."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner

from coincide.cli import main
from tests.docs.examples import blocks
from tests.docs.references import DOCS

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="needs mosquitto")
needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")

INSTALLED = DOCS.parent / ".servers"
"""Where `.ci/servers` puts the servers that share no code with our clients."""
needs_node_servers = pytest.mark.skipif(not (INSTALLED / "node_modules").exists(), reason="needs .ci/servers")


@contextlib.contextmanager
def node_script(name, *arguments, home):
    """Runs a script of `independent/`. Gives a function that tells it a line, and may wait until it is ready."""
    environment = {"HOME": str(home), "NODE_PATH": str(INSTALLED / "node_modules")}
    node = shutil.which("node", path=f"{INSTALLED / 'node/bin'}{os.pathsep}{os.environ['PATH']}")
    line = [node, Path(__file__).with_name("independent") / name, *map(str, arguments)]
    with subprocess.Popen(line, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def tell(order=None, *, waits=True):
            if order is not None:
                print(order, file=process.stdin, flush=True)
            assert not waits or "ready\n" in iter(process.stdout.readline, "")

        try:
            yield tell
        finally:
            process.kill()


def run_confined(*line, **environment):
    """Runs a command in a network namespace that has only loopback, or skips the test if there can be none."""
    ip = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")
    confined = ["unshare", "--map-root-user", "--net", "sh", "-ec", f'{ip} link set lo up; exec "$@"', "-"]
    if not (ip and shutil.which("unshare")) or subprocess.run([*confined, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    done = subprocess.run([*confined, *line], env=os.environ | environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


@contextlib.contextmanager
def mosquitto(folder, port, settings="allow_anonymous true"):
    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    (folder / "broker.conf").write_text(f"user root\nlistener {port} 127.0.0.1\n{settings}\n")
    with subprocess.Popen([MOSQUITTO, "-c", folder / "broker.conf"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(answers)
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def mqtt_client(port, subscribe=None, prepare=lambda client: None):
    """paho's, with what it has heard in `heard`."""
    from paho.mqtt import client as paho

    client, subscribed = paho.Client(paho.CallbackAPIVersion.VERSION2), threading.Event()
    client.heard = []
    client.on_message = lambda _client, _data, message: client.heard.append((message.topic, message.payload))
    client.on_subscribe = lambda *_: subscribed.set()
    prepare(client)
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        client.subscribe(subscribe or "nothing", qos=1)
        assert subscribed.wait(60)
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def flood(port, topic, payloads, qos=0):
    """Publishes them all at once, which no client library is quick enough for. Each packet must be under 128 bytes."""
    packets = [b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x3c\x00\x00"]
    for number, payload in enumerate(payloads, 1):
        body = len(topic).to_bytes(2) + topic.encode() + (number.to_bytes(2) if qos else b"") + payload
        packets.append(bytes([0x30 | qos << 1, len(body)]) + body)
    with socket.create_connection(("127.0.0.1", port)) as link:
        link.sendall(b"".join(packets) + b"\xe0\x00")
        while link.recv(4096):
            pass


def self_signed(folder, name, alternative_name):
    line = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name}"
    subprocess.run([*line.split(), "-addext", f"subjectAltName={alternative_name}"], cwd=folder, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"


@contextlib.contextmanager
def repeating(send, period_s=0.05):
    """Calls `send` with a rising count, on a thread."""
    done = threading.Event()

    def run():
        count = 0
        while not done.wait(period_s):
            send(count := count + 1)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, env={"COLUMNS": "200"})
    return result.exit_code, result.output


def follow_page(name, folder, port=None):
    """Runs a page's first commands, with less listening. Returns what each printed, and the tuples."""
    script, printed = re.sub(r"(127\.0\.0\.1):\d+", rf"\1:{port}", blocks(DOCS / name, "sh")[0]), []
    with contextlib.chdir(folder), mock.patch("coincide.daemon.logs.start_logging"):
        for line in script.splitlines():
            _, verb, *words = shlex.split(line)
            status, output = run(verb, *words, *(("--listen", 3) if verb in ("init", "inspect") else ()))
            assert status == 0, output
            printed.append(output)
    with np.load(folder / "tuples.npz") as tuples:
        return printed, dict(tuples)


def link_of(kept):
    (status,) = kept.poller.status()["endpoints"].values()
    return status
