import sys
import tempfile
from collections import defaultdict

import pytest
import zmq

from benchmarks.live_rig import free_port


@pytest.fixture
def ipc():
    """Makes endpoints from names. pytest's own folders are too long for a socket's path, and Windows has only tcp."""
    ports = defaultdict(free_port)
    with tempfile.TemporaryDirectory() as folder:
        yield lambda name: f"tcp://127.0.0.1:{ports[name]}" if sys.platform == "win32" else f"ipc://{folder}/{name}"


@pytest.fixture
def context():
    context = zmq.Context()
    context.linger = context.sndhwm = 0
    yield context
    context.destroy()


@pytest.fixture
def xpub(context):
    def bound(endpoint):
        publisher = context.socket(zmq.XPUB)
        publisher.xpub_verbose = 1
        publisher.bind(endpoint)
        return publisher

    return bound
