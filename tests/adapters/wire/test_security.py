import contextlib
import stat

import pytest
import zmq
from click.testing import CliRunner
from pydantic import ValidationError

from coincide.adapters.wire.security import read_key, write_keys
from coincide.adapters.wire.sockets import is_local
from coincide.cli import main
from coincide.client import Publisher, Subscriber
from coincide.config.rig import RigConfig
from coincide.daemon.output_publisher import OutputPublisher
from coincide.errors import UserError
from tests.adapters.wire.rig import free_endpoint, greet, listening, sample, subscribed, until


@pytest.fixture
def security(tmp_path):
    for name in ("daemon", "clients/friend", "stranger"):
        write_keys(tmp_path / name)
    return {"key": tmp_path / "daemon.key_secret", "clients": tmp_path / "clients"}


@pytest.fixture
def keys_of(tmp_path):
    return lambda name: {"key": tmp_path / f"{name}.key_secret", "server_key": tmp_path / "daemon.key"}


def outlet_on(endpoint, context, **security):
    config = RigConfig.model_validate({"output": {"bind": endpoint}, "security": security})
    return contextlib.closing(OutputPublisher(config, context, "run"))


def test_keygen_keeps_the_secret_private_and_never_overwrites(tmp_path):
    assert CliRunner().invoke(main, ["keygen", str(tmp_path / "keys/lab.pc")]).exit_code == 0
    public, secret = tmp_path / "keys/lab.pc.key", tmp_path / "keys/lab.pc.key_secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert read_key(public) == read_key(secret)
    assert read_key(secret, secret=True).decode() not in public.read_text()
    before = secret.read_text()
    assert CliRunner().invoke(main, ["keygen", str(tmp_path / "keys/lab.pc")]).exit_code == 2
    assert secret.read_text() == before


def test_only_a_listed_key_may_subscribe(context, security, keys_of, tmp_path, caplog):
    endpoint = free_endpoint()
    (security["clients"] / "notes.key").write_text("not a key")
    with (
        outlet_on(endpoint, context, **security) as output,
        Subscriber(endpoint, "status") as keyless,
        Subscriber(endpoint, "status", **keys_of("stranger")) as stranger,
        Subscriber(endpoint, "status", **keys_of("clients/friend")) as friend,
    ):
        assert greet(output, friend)
        assert any(not greet(output, stranger, tries=1) and "Turned away" in caplog.text for _ in range(3000))
        assert not greet(output, stranger, tries=20)
        assert not greet(output, keyless, tries=20)

        (tmp_path / "stranger.key").rename(security["clients"] / "stranger.key")
        with Subscriber(endpoint, "status", **keys_of("stranger")) as admitted:
            assert greet(output, admitted)


@pytest.mark.parametrize("side", ["connect", "bind"])
async def test_only_a_listed_key_may_send(security, keys_of, ipc, side, caplog):
    keys = {"friend": keys_of("clients/friend"), "stranger": keys_of("stranger"), "keyless": {}}
    with (
        listening({name: {side: ipc(name)} for name in keys}, security=security) as kept,
        contextlib.ExitStack() as stack,
    ):
        publishers = {
            name: stack.enter_context(Publisher(ipc(name), bind=side == "connect", wait_s=0, **keys[name]))
            for name in keys
        }

        def all_send():
            for name, publisher in publishers.items():
                publisher.send(name, 1.0)

        await until(lambda: all_send() or (kept.count("friend") > 20 and "Turned away" in caplog.text))
    assert kept.count("stranger") == kept.count("keyless") == 0


async def test_a_stock_sender_can_be_let_off_and_the_output_stays_guarded(xpub, ipc, context, security, keys_of):
    sender = xpub(ipc("s"))
    with listening({"a": {"connect": ipc("s"), "encrypt": False}}, security=security) as kept:
        await subscribed(sender)
        sender.send_multipart(sample("a", 1))
        await until(lambda: kept.count("a"))
    with outlet_on(ipc("out"), context, **security) as output:
        with outlet_on(ipc("other"), context, **security):
            pass
        with Subscriber(ipc("out"), "status", **keys_of("clients/friend")) as friend:
            assert greet(output, friend)


@pytest.fixture
def binds(monkeypatch):
    """Notes each TCP bind instead of making it, so that no test opens a port to the network."""
    made, bind = [], zmq.Socket.bind
    monkeypatch.setattr(zmq.Socket, "bind", lambda self, to: made.append(to) if "tcp" in to else bind(self, to))
    return made


async def test_binding_beyond_loopback_needs_keys_or_consent(context, security, binds):
    wide = "tcp://*:5700"
    with pytest.raises(UserError, match=r"output\.bind.*allow_insecure"), outlet_on(wide, context):
        pass
    with pytest.raises(UserError, match=r"sensors\.a\.bind.*allow_insecure"), listening({"a": {"bind": wide}}):
        pass
    exempt = {"a": {"bind": wide, "encrypt": False}}
    with pytest.raises(UserError, match="allow_insecure"), listening(exempt, security=security):
        pass
    with pytest.raises(UserError, match="allow_insecure"):
        Publisher(wide)
    assert not binds
    with outlet_on(wide, context, allow_insecure=True), outlet_on(wide, context, **security):
        assert binds == [wide, wide]


def test_what_counts_as_local():
    hosts = ["127.0.0.1", "127.8.0.2", "localhost", "[::1]", "lo", "*", "0.0.0.0", "[::]", "eth0", "127.example", ""]
    assert [is_local(f"tcp://{host}:1") for host in hosts] == [True] * 5 + [False] * 6


def test_keys_that_cannot_work_are_named(context, security, tmp_path, ipc):
    with pytest.raises(ValidationError, match="go together"):
        RigConfig.model_validate({"security": {"key": security["key"]}})
    for change, words in [
        ({"key": tmp_path / "daemon.key"}, "no secret key"),
        ({"key": tmp_path / "missing"}, "cannot read"),
        ({"clients": tmp_path / "missing"}, "no folder"),
    ]:
        with pytest.raises(UserError, match=words), outlet_on(ipc("out"), context, **security | change):
            pass
    with pytest.raises(UserError, match="both keys"):
        Subscriber(ipc("out"), key=security["key"])
