"""Against asyncua's server."""

import logging
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from asyncua import sync, ua
from asyncua.crypto.permission_rules import User, UserRole

from coincide.adapters.live import opcua, reconnecting
from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.namespace_pins import NamespacePin, NamespacePins
from coincide.adapters.moments import from_datetime
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config import RigConfig, load_config
from coincide.errors import UserError
from tests.adapters.live.servers import follow_page, free_port, needs_openssl, repeating, run, self_signed
from tests.adapters.wire.rig import Kept, listening, until
from tests.docs.examples import blocks
from tests.docs.references import DOCS

LONG_AGO = datetime(2015, 1, 1, tzinfo=UTC)


class Users:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(role=UserRole.User) if (username, password) in ((None, None), ("reader", "hunter2")) else None


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder, port, loop = tmp_path_factory.mktemp("plant"), free_port(), sync.ThreadLoop()
    loop.daemon = True
    loop.start()
    server = sync.Server(tloop=loop)
    server.aio_obj.iserver.set_user_manager(Users())
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    policies = [ua.SecurityPolicyType.NoSecurity]
    if shutil.which("openssl"):
        certificate, key = self_signed(folder, "server", "URI:urn:freeopcua:python:server")
        loop.post(server.aio_obj.load_certificate(certificate))
        loop.post(server.aio_obj.load_private_key(key, format="pem"))
        policies.append(ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt)
    server.set_security_policy(policies)
    index = server.register_namespace("urn:rig")
    pump = server.nodes.objects.add_object(ua.NodeId("Pump", index), "Pump")
    nodes = {name: pump.add_variable(ua.NodeId(name, index), name, 0.0) for name in ("Flow", "Level")}
    nodes["State"] = pump.add_variable(ua.NodeId("State", index), "State", "idle")
    unit = ua.EUInformation(DisplayName=ua.LocalizedText("m³/h"))
    nodes["Flow"].add_property(ua.NodeId("Flow.Unit", index), ua.QualifiedName("EngineeringUnits", 0), unit)

    def write(name, value, moment=None, status=ua.StatusCodes.Good):
        moment = moment or datetime.now(UTC)
        nodes[name].write_value(ua.DataValue(ua.Variant(value), ua.StatusCode(status), SourceTimestamp=moment))
        return from_datetime(moment)

    def sensor(name, **settings):
        return {"connect": f"opc.tcp://127.0.0.1:{port}", "topic": f"ns={index};s={name}"} | settings

    server.start()
    yield SimpleNamespace(server=server, pump=pump, write=write, sensor=sensor, port=port, folder=folder)
    server.stop()
    loop.stop()


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(reconnecting, "LAST_RETRY_S", 0.25)
    monkeypatch.setattr(opcua, "RETRY_NODES_S", 0.1)


@pytest.mark.slow
async def test_values_come_with_source_stamps_quality_and_units(plant):
    plant.write("Flow", 1.0, LONG_AGO)
    sensors = {
        "flow": plant.sensor("Flow"),
        "lab": plant.sensor("Flow", role="reference", topic="nsu=urn:rig;s=Flow"),
        "state": plant.sensor("State", role="label"),
    }
    began_ns = time.time_ns()
    with listening(sensors) as kept:
        await until(lambda: kept.count("flow") and kept.reception["flow"].units == ["m³/h"])
        stamps = [plant.write("Flow", 2.0), plant.write("Flow", 3.0, status=ua.StatusCodes.GoodLocalOverride)]
        plant.write("Flow", 4.0, status=ua.StatusCodes.UncertainLastUsableValue)
        plant.write("Flow", 5.0, status=ua.StatusCodes.BadSensorFailure)
        plant.write("State", "filling")
        await until(lambda: kept.reception["flow"].rejected["bad-quality"] == 2 and kept.count("state"))
        assert kept.reception["flow"].lapsed
        assert "BadSensorFailure" in kept.reception["flow"].last_problem
    assert (kept.data("flow").tolist(), kept.t_ns("flow")[1:].tolist()) == ([1, 2, 3], stamps)
    assert began_ns - 10**9 < kept.t_ns("flow")[0] < stamps[0]
    assert (kept.data("lab").tolist(), kept.t_ns("lab")[0]) == ([1, 2, 3], from_datetime(LONG_AGO))
    assert kept.data("state").tolist() == ["filling"]


@pytest.mark.slow
async def test_a_missing_node_is_explained_spares_the_others_and_is_found_later(plant):
    with listening({"level": plant.sensor("Level"), "late": plant.sensor("Late")}) as kept:
        await until(lambda: kept.count("level") and kept.reception["late"].last_problem)
        assert "BadNodeIdUnknown" in kept.reception["late"].last_problem
        node = plant.pump.add_variable(ua.NodeId("Late", 2), "Late", [1, 2])
        await until(lambda: kept.count("late"))
    node.delete()
    assert kept.data("late").tolist() == [[1, 2]]


@pytest.mark.slow
async def test_the_hold_ends_with_the_link_and_resumes_after_it(plant):
    plant.write("Level", 1.0)
    with listening({"level": plant.sensor("Level")}) as kept:
        await until(lambda: kept.count("level"))
        plant.server.stop()
        await until(lambda: kept.reception["level"].lapsed)
        plant.server.start()
        await until(lambda: not kept.reception["level"].lapsed)
    assert kept.data("level").tolist() == [1, 1]
    assert kept.t_ns("level")[0] < kept.t_ns("level")[1]


@pytest.mark.slow
async def test_an_index_keeps_its_namespace_when_the_server_moves_it_between_two_runs(plant, tmp_path, caplog):
    uris = plant.server.get_namespace_array()
    listed = plant.server.get_node(ua.ObjectIds.Server_NamespaceArray)
    nodes = [plant.pump.add_variable(ua.NodeId("Tag", index), "Tag", float(index)) for index in (3, 4)]

    async def indices_read(order, sensors, *, owns_state=True):
        listed.write_value([*uris, *order])
        with listening(sensors, state_dir=tmp_path, owns_state=owns_state) as kept:
            await until(lambda: all(kept.count(name) or kept.reception[name].last_problem for name in sensors))
        return [kept.reception[name].last_problem or kept.data(name)[0] for name in sensors]

    third, fourth = (plant.sensor("Tag", topic=f"ns={index};s=Tag") for index in (3, 4))
    assert await indices_read(["urn:b", "urn:a"], {"a": third}, owns_state=False) == [3]
    assert await indices_read(["urn:a", "urn:b"], {"a": third, "edited": third}) == [3, 3]
    moved = ["urn:b", "urn:a"]
    assert await indices_read(moved, {"a": third}, owns_state=False) == [4]
    assert "has moved ns=3;s=Tag to ns=4, and a follows it. Its topic is best written nsu=urn:a;s=Tag" in caplog.text
    assert await indices_read(moved, {"renamed": third | {"was": "a"}, "new": third, "edited": fourth}) == [4, 3, 4]
    assert "ns=3;s=Tag of urn:a" in (await indices_read(["urn:b", "urn:c"], {"renamed": third}))[0]
    listed.write_value(uris)
    for node in nodes:
        node.delete()


def test_ties_that_cannot_be_saved_are_kept_and_damaged_ones_are_refused(tmp_path, caplog):
    sensors = {"a": {"connect": "opc.tcp://127.0.0.1:1", "topic": "ns=2;i=1"}}
    config = RigConfig(sensors=sensors, state_dir=tmp_path / "state")
    pins = NamespacePins.of(config, saves=True)
    pins.add("a", NamespacePin("ns=2;i=1", "urn:a"))
    pins.save()
    assert "cannot be saved" in caplog.text
    config.state_dir.mkdir()
    pins.save()
    assert NamespacePins.of(config, saves=False).uri_of("a", "ns=2;i=1") == "urn:a"
    (path,) = config.state_dir.iterdir()
    path.write_bytes(path.read_bytes().replace(b"urn:a", b"urn:b"))
    with pytest.raises(UserError, match=r"damaged.*coincide inspect"):
        NamespacePins.of(config, saves=True)


@pytest.mark.slow
@needs_openssl
async def test_a_user_and_certificates_as_in_the_manual(plant, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "coincide")
    subprocess.run(["sh", "-ec", blocks(DOCS / "opcua.md", "sh")[1]], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "rig.toml").write_text(blocks(DOCS / "opcua.md", "toml")[1].replace("4840", str(plant.port)))
    sensors = load_config(tmp_path / "rig.toml").model_dump(exclude_unset=True)["sensors"]
    plant.write("Flow", 7.0)

    async def outcome(server_certificate, password):
        shutil.copy(server_certificate, tmp_path / "server.der")
        monkeypatch.setenv("PLC_PASSWORD", password)
        with listening(sensors) as kept:
            await until(lambda: kept.count("flow") or kept.reception["flow"].last_problem)
        return kept.reception["flow"].last_problem or kept.data("flow").tolist()

    assert await outcome(plant.folder / "server.pem", "hunter2") == [7]
    assert "refuses the user 'reader'" in await outcome(plant.folder / "server.pem", "hunter3")
    assert "another certificate" in await outcome(tmp_path / "client.pem", "hunter2")
    assert "hunter" not in caplog.text


@pytest.mark.slow
@pytest.mark.long
def test_the_manual_and_that_nothing_is_written(plant, tmp_path, monkeypatch):
    from asyncua.client.ua_client import UASocketProtocol

    requests, send = set(), UASocketProtocol.send_request
    monkeypatch.setattr(
        UASocketProtocol,
        "send_request",
        lambda self, request, *rest, **keys: requests.add(type(request).__name__) or send(self, request, *rest, **keys),
    )
    with repeating(lambda count: [plant.write(name, float(count)) for name in ("Flow", "Level")]):
        printed, tuples = follow_page("opcua.md", tmp_path, plant.port)
    assert all(word in printed[0] for word in ("nsu=urn:rig;s=Flow", "m³/h", "Pump/State"))
    assert set(load_config(tmp_path / "rig.toml").sensors) == {"Flow", "Level"}
    assert min(map(len, tuples.values())) > 3
    assert "check --topic" in run("inspect", f"opc.tcp://127.0.0.1:{plant.port}", "--topic", "ns=2;s=Pmup")[1]
    assert "m³/h" in run("inspect", f"opc.tcp://127.0.0.1:{plant.port}", "--topic", "ns=2;s=Flow")[1]
    assert "PublishRequest" in requests
    assert not [name for name in requests if name.startswith(("Write", "Call", "Add", "DeleteNodes", "History"))]


class Notified(Kept):
    """What the sensor `a` makes of notifications that asyncua's server never sends."""

    def __init__(self, **settings):
        super().__init__()
        config = RigConfig(sensors={"a": {"connect": "opc.tcp://127.0.0.1:1", "topic": "i=1"} | settings})
        self.inbox, self.router = (
            Inbox(config.sensors, 1 << 20, lambda: None),
            TopicRouter(["a"], config, self.reception),
        )
        sensor = config.sensors["a"]
        item = opcua.MonitoredItem("a", sensor, {"a": sensor.time_field}, self.inbox, asked_s=time.monotonic() - 1000)
        self.subscription, self.sequence, self.a = (
            opcua.Subscription("", None, [item], self.inbox),
            0,
            self.reception["a"],
        )

    def hear(self, value, source_s=None, server_s=None, status=0, published_s=10):
        source, server, published = (s and LONG_AGO + timedelta(seconds=s) for s in (source_s, server_s, published_s))
        item = ua.MonitoredItemNotification(1, ua.DataValue(ua.Variant(value), ua.StatusCode(status), source, server))
        self.sequence += 1
        message = ua.NotificationMessage(self.sequence, published, [ua.DataChangeNotification([item])])
        self.subscription.on_publish(ua.PublishResult(NotificationMessage=message))
        for name, block in self.router.decode(self.inbox.take(100, 1 << 20), 0):
            self.push(name, block, 0)
        return ((self.t_ns("a") - from_datetime(LONG_AGO)) / 1e9).tolist()


async def test_a_node_keeps_to_one_clock(caplog):
    unstamped = Notified()
    unstamped.hear(1.0, None, 1)
    assert unstamped.hear(2.0, 5, 2) == [1, 2]
    assert "no source stamp" in caplog.text
    stamped = Notified()
    stamped.hear(1.0, 1, 2)
    assert stamped.hear(2.0, None, 3) == [1]
    assert 'time_field = "server"' in stamped.a.last_problem
    assert Notified(time_field="server").hear(1.0, 1, 2) == [2]


async def test_frozen_and_old_stamps_are_reported(caplog):
    node = Notified()
    node.hear(1.0, 1)
    assert node.hear(2.0, 1) == [1]
    assert ("stands still" in node.a.last_problem, node.a.lapsed) == (True, True)
    assert node.hear(3.0, 2, published_s=3602) == [1, 2]
    assert "-3600 s from the server's time" in caplog.text


async def test_a_held_reference_keeps_the_time_of_its_result():
    assert Notified(role="reference", hold=True).hear(1.0, 1, published_s=5000) == [1]


async def test_a_value_that_is_good_again_stands_from_then():
    node = Notified()
    node.hear(1.0, 1)
    node.hear(None, 2, status=ua.StatusCodes.BadNoCommunication)
    assert node.hear(1.0, 1, published_s=30) == [1, 30]
    assert not node.a.lapsed


async def test_losses_are_counted_and_a_gap_renews_the_subscription():
    node = Notified()
    node.hear(1.0, 1)
    assert (node.hear(2.0, 2, status=0x480), node.a.lost_messages) == ([1, 2], 1)
    await node.subscription.watch(0)
    node.sequence += 2
    node.hear(3.0, 3)
    assert node.a.lost_messages == 3
    with pytest.raises(ConnectionError, match="2 notifications were lost"):
        await node.subscription.watch(0)
