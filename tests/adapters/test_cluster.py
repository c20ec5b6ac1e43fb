import pytest

from benchmarks.live_rig import free_port
from coincide.adapters import cluster
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")


@pytest.fixture
def dialled(monkeypatch):
    """The addresses that would have been connected to."""
    addresses = []
    monkeypatch.setattr(distributed, "Client", lambda address, **_: addresses.append(address))
    return addresses


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("tcp://gpu-box.invalid:8786", "without TLS"),
        ("192.0.2.2:8786", "without TLS"),
        ("tcp://127.0.0.1:1@192.0.2.2:8786", "without TLS|no scheduler's address"),
        ("tls://gpu-box.invalid:8786", "needs certificates.*distributed.comm.tls.ca-file"),
        ("tcp://127.0.0.1", "no scheduler's address"),
        ("tcp://127.0.0.1:port", "no scheduler's address"),
        ("ws://127.0.0.1:8786", "no scheduler's address"),
    ],
)
def test_an_unsafe_or_malformed_address_is_never_dialled(dialled, address, words):
    with pytest.raises(UserError, match=f"--scheduler: .*({words})"):
        cluster.connect(address, SecuritySettings(), "--scheduler")
    assert dialled == []


@pytest.mark.parametrize(
    ("address", "allow_insecure"),
    [("tcp://localhost:8786", False), ("127.0.0.1:8786", False), ("tcp://[::1]:8786", False), ("192.0.2.2:1", True)],
)
def test_plain_tcp_is_for_loopback_or_for_those_who_accept_the_risk(dialled, address, allow_insecure):
    cluster.connect(address, SecuritySettings(allow_insecure=allow_insecure), "--scheduler")
    assert dialled == [address]


def test_a_missing_certificate_is_a_mistake_and_no_outage(dialled, tmp_path):
    paths = {f"distributed.comm.tls.{key}": str(tmp_path / "none.pem") for key in ("ca-file", "client.cert")}
    with dask.config.set(paths), pytest.raises(UserError, match="cannot be read") as raised:
        cluster.connect("tls://127.0.0.1:8786", SecuritySettings(), "--scheduler")
    assert not isinstance(raised.value, cluster.Unreachable)


def test_a_scheduler_that_does_not_answer_is_named():
    address = f"tcp://127.0.0.1:{free_port()}"
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "200ms"})
    with impatient, pytest.raises(cluster.Unreachable, match=address):
        cluster.connect(address, SecuritySettings(), "--scheduler")
