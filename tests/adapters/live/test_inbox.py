import asyncio
import sys
import types
from collections import defaultdict

import pytest

from coincide.adapters.live import inbox as inbox_module
from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.login import check_password, password_of
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config import RigConfig, load_config
from coincide.config import live as live_config
from coincide.errors import UserError
from coincide.fusion.values import Reception
from tests.adapters.wire.rig import listening, until


@pytest.mark.parametrize(("depth", "queue_bytes"), [(50, 1 << 20), (10_000, 30_000)])
def test_a_flood_loses_only_its_own_oldest_and_each_is_counted(monkeypatch, depth, queue_bytes):
    monkeypatch.setattr(inbox_module, "MAX_DEPTH", depth)
    config = RigConfig(sensors={name: {"connect": "lsl://"} for name in ("flood", "quiet")})
    inbox, reception = Inbox(config.sensors, queue_bytes, lambda: None), defaultdict(Reception)
    router = TopicRouter(list(config.sensors), config, reception)
    for index in range(1000):
        inbox.sample("flood", index, 1.0)
        if index == 500:
            inbox.sample("quiet", index, 2.0)
    first = dict(router.decode(inbox.take(10, 1 << 20), 0))
    rest = dict(router.decode(inbox.take(1000, 1 << 20), 0))
    kept = [*first["flood"].t_ns, *rest["flood"].t_ns]
    assert first["quiet"].t_ns.tolist() == [500]
    assert kept == list(range(1000 - len(kept), 1000))
    assert len(kept) <= 50
    assert reception["flood"].rejected == {"overload": 1000 - len(kept)}
    assert not inbox


async def test_a_new_protocol_is_one_module_and_may_fail_as_it_likes(monkeypatch):
    class Client:
        def __init__(self, endpoint, sensors, security):
            self.tries = 0

        async def receive(self, inbox):
            self.tries += 1
            if self.tries == 1:
                raise KeyError("anything")
            inbox.link(["a"], None)
            inbox.sample("a", 5, [1.0, 2.0])
            await asyncio.Event().wait()

    monkeypatch.setitem(live_config.PROTOCOLS, "new", "new")
    monkeypatch.setitem(sys.modules, "coincide.adapters.live.new", types.SimpleNamespace(Client=Client))
    with listening({"a": {"connect": "new://here"}}) as kept:
        await until(lambda: kept.count("a"))
    assert (kept.t_ns("a").tolist(), kept.data("a").tolist()) == ([5], [[1, 2]])
    assert (kept.reception["a"].last_problem, kept.reception["a"].lapsed) == (None, False)


@pytest.mark.parametrize(
    ("settings", "library", "extra"),
    [
        ({"connect": "mqtt://127.0.0.1:1"}, "aiomqtt", "mqtt"),
        ({"connect": "opc.tcp://127.0.0.1:1", "topic": "i=1"}, "asyncua", "opcua"),
        ({"connect": "lsl://"}, "pylsl", "lsl"),
    ],
)
async def test_a_missing_extra_is_named(monkeypatch, settings, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    for module in ("mqtt", "broker", "opcua", "opcua_session", "lsl", "lsl_library"):
        monkeypatch.delitem(sys.modules, f"coincide.adapters.live.{module}", raising=False)
    with pytest.raises(UserError, match=rf'pip install "\.\[{extra}\]"'), listening({"a": settings}):
        pass


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('connect = "mqtt://me:hunter2@127.0.0.1"', "password_file"),
        ('connect = "mqtt://127.0.0.1"\npassword = "hunter2"', "password_file"),
        ('connect = "mqtt://127.0.0.1"\npassword_env = "X"', "one user"),
        ('connect = "mqtt://127.0.0.1/plant"', "as the topic"),
        ('connect = "mqtt://127.0.0.1:port"', "[Pp]ort"),
        ('connect = "mqtt://127.0.0.1"\ntopic = "plant/#"', "coincide init"),
        ('connect = "mqtt://127.0.0.1"\nserver_certificate = "ca.pem"', "mqtts://"),
        ('connect = "mqtt://127.0.0.1"\nsender = "gnuradio"\nrate_hz = 1', "no sender but"),
        ('connect = "opc.tcp://127.0.0.1"\ntopic = "Flow"', "node id"),
        ('connect = "opc.tcp://127.0.0.1"\ntopic = "i=1"\ncertificate = "c"\nprivate_key = "k"', "server_certificate"),
        ('connect = "tcp://127.0.0.1:1"\nusername = "me"', "MQTT and OPC UA only"),
        ('connect = "lsl://EEG"', "as the topic"),
        ('bind = "mqtt://127.0.0.1"', "no endpoint"),
    ],
)
def test_a_mistake_gets_its_remedy_and_shows_no_secret(tmp_path, keys, words):
    (tmp_path / "rig.toml").write_text(f"[sensors.a]\n{keys}\n")
    with pytest.raises(UserError, match=words) as caught:
        load_config(tmp_path / "rig.toml")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_password_file_is_read_as_notepad_or_powershell_saves_it(tmp_path, encoding):
    (tmp_path / "secret").write_bytes(" hünter2 \r\n".encode(encoding))
    login = live_config.LoginSettings(username="me", password_file=tmp_path / "secret")
    assert password_of(login) == " hünter2 "


def test_a_password_crosses_no_network_in_the_clear(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    config = RigConfig(sensors={"a": {"connect": "mqtt://127.0.0.1", "username": "me", "password_env": "SECRET"}})
    check_password(config.sensors["a"], "mqtt://127.0.0.1", config.security, unless="Encrypt")
    with pytest.raises(UserError, match="Encrypt, or accept"):
        check_password(config.sensors["a"], "mqtt://broker.invalid", config.security, unless="Encrypt")
