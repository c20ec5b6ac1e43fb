import tempfile

import pytest
import zmq


@pytest.fixture
def ipc():
    """Makes endpoints from names. pytest's own folders are too long for a socket's path."""
    with tempfile.TemporaryDirectory() as folder:
        yield lambda name: f"ipc://{folder}/{name}"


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
