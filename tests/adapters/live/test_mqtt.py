"""Against a real broker."""

import asyncio
import json
import logging
import socket
import subprocess
import time

import numpy as np
import pytest
import zmq

from coincide.adapters.capture.reader import Capture
from coincide.adapters.live import reconnecting
from coincide.adapters.live.broker import Broker, aiomqtt, pause
from coincide.adapters.live.clock import unix_ns
from coincide.adapters.live.mqtt import MAX_INPUT_CONNECTIONS, _until_one_fails
from coincide.config import RigConfig, load_config
from coincide.config.live import LoginSettings
from coincide.config.wire import SecuritySettings
from coincide.daemon.input_poller import InputPoller
from coincide.daemon.output_publisher import OutputPublisher
from coincide.errors import UserError
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.events import Event, EventKind
from tests.adapters.live.servers import (
    flood,
    follow_page,
    free_port,
    link_of,
    mosquitto,
    mqtt_client,
    needs_mosquitto,
    needs_openssl,
    repeating,
    run,
    self_signed,
    wait_for,
)
from tests.adapters.live.sparkplug_node import birth, data, is_rebirth
from tests.adapters.wire.aligning import described
from tests.adapters.wire.rig import listening, until
from tests.adapters.wire.test_output import rows

pytestmark = needs_mosquitto


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for name in ("FIRST_RETRY_S", "LAST_RETRY_S", "LAST_LOGIN_RETRY_S"):
        monkeypatch.setattr(reconnecting, name, 0.1)


@pytest.fixture
def port(tmp_path):
    with mosquitto(tmp_path, port := free_port()):
        yield port


async def retained_is_heard(kept, sensor, times=1):
    """A retained value comes with the subscription, so it shows that there is one."""
    await until(lambda: kept.reception[sensor].rejected["old"] == times)


async def test_it_may_start_before_the_broker_and_outlives_it(tmp_path):
    port = free_port()
    with listening({"a": {"connect": f"mqtt://127.0.0.1:{port}", "topic": "plant/a"}}) as kept:
        for turn in (1, 2):
            await until(lambda: kept.reception["a"].lapsed)
            assert "Check that the broker runs" in kept.reception["a"].last_problem
            with mosquitto(tmp_path, port), mqtt_client(port) as client:
                before = kept.count("a")
                while kept.count("a") == before:
                    client.publish("plant/a", json.dumps({"t": time.time(), "data": turn}))
                    await asyncio.sleep(0.02)
                assert (link_of(kept)["peers"], link_of(kept)["problem"]) == (1, None)
    assert set(kept.data("a")) == {1, 2}


@pytest.mark.slow
async def test_a_retained_value_and_a_will_are_no_data(port):
    with mqtt_client(port, prepare=lambda client: client.will_set("a", "offline")) as client:
        client.publish("a", "1", qos=1, retain=True).wait_for_publish()
        with listening({"a": {"connect": f"mqtt://127.0.0.1:{port}", "hold": True}}) as kept:
            await retained_is_heard(kept, "a")
            sent_ns = unix_ns()
            client.publish("a", "2")
            await until(lambda: kept.count("a"))
            client.socket().shutdown(socket.SHUT_RDWR)
            await until(lambda: kept.reception["a"].lapsed)
    assert (kept.data("a").tolist(), kept.reception["a"].rejected) == ([2], {"old": 1, "no-value": 1})
    assert sent_ns < kept.t_ns("a")[0] < unix_ns()


@needs_openssl
async def test_tls_and_a_password_which_is_kept_nowhere(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    port, (certificate, key) = free_port(), self_signed(tmp_path, "broker", "IP:127.0.0.1")
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "me", "hunter2"], check=True)
    (tmp_path / "secret").write_text("hunter3\n")
    login = {"connect": f"mqtts://127.0.0.1:{port}", "username": "me", "password_file": tmp_path / "secret"}
    with mosquitto(tmp_path, port, f"certfile {certificate}\nkeyfile {key}\npassword_file {tmp_path / 'users'}"):
        with listening({"a": login}) as kept:
            await until(lambda: kept.reception["a"].last_problem)
            assert "Set server_certificate" in kept.reception["a"].last_problem
        with listening({"a": login | {"server_certificate": certificate}}, record={"folder": tmp_path / "day"}) as kept:
            await until(lambda: kept.reception["a"].last_problem)
            assert "refuses the user 'me'" in kept.reception["a"].last_problem
            (tmp_path / "secret").write_text("hunter2\n")
            await until(lambda: link_of(kept)["peers"])
            status = kept.poller.status()
    capture = Capture([tmp_path / "day"])
    assert "hunter" not in caplog.text + repr((status, capture.config_table, list(capture.drains())))


async def test_a_capture_gives_the_same_tuples_labels_and_counts(port, tmp_path):
    endpoint = {"connect": f"mqtt://127.0.0.1:{port}"}
    sensors = {"a": endpoint, "b": endpoint | {"hold": True}, "state": endpoint | {"role": "label"}}
    config = RigConfig(sensors=sensors, record={"folder": tmp_path / "day"})

    class Run:
        def __init__(self, state=None):
            self.timeline, self.tuples, self.labels = Timeline(config, state), [], []

        def step(self, now_ns):
            self.tuples += described(self.timeline.advance(now_ns))
            self.timeline.digest(now_ns)
            self.labels += [label for block in self.timeline.take_references().values() for label in block.data]

    live = Run()
    with mqtt_client(port) as client, zmq.Context() as context:
        client.publish("state", "idle", qos=1, retain=True).wait_for_publish()
        poller = InputPoller(config, context, live.timeline, unix_ns, live.step)
        poller.start()
        await retained_is_heard(live.timeline, "state")
        for index in range(60):
            stamp = {"t": time.time()}
            client.publish("a", json.dumps(stamp | {"data": index}))
            client.publish("b", b"offline" if index == 30 else json.dumps(stamp | {"data": -index}))
            client.publish("state", json.dumps(stamp | {"data": f"step {index}"}))
            await asyncio.sleep(0.01)
        await until(lambda: poller.poll() or (len(live.tuples) >= 50 and len(live.labels) == 60))
        poller.close()
    capture = Capture([tmp_path / "day"])
    again = Run(capture.timeline_state)
    for now_ns, blocks in capture.blocks(RigConfig(**capture.config_table), again.timeline.reception):
        for name, block in blocks:
            again.timeline.push(name, block, now_ns)
        again.step(now_ns)
    assert again.tuples == live.tuples
    assert again.labels == live.labels == [f"step {index}" for index in range(60)]
    assert again.timeline.reception == live.timeline.reception
    assert "Give --endpoint" in run("play", tmp_path / "day")[1]


async def test_a_sparkplug_node_that_was_there_first_is_asked_for_its_birth(port):
    sensor = {"connect": f"mqtt://127.0.0.1:{port}", "topic": "spBv1.0/plant/NDATA/edge", "metric": "Flow"}
    with mqtt_client(port, "spBv1.0/plant/NCMD/edge") as node, listening({"a": sensor}) as kept:
        await until(lambda: node.heard)
        assert is_rebirth(node.heard[0][1])
        node.publish("spBv1.0/plant/NBIRTH/edge", birth(0, {"name": "Flow", "alias": 7, "double_value": 1.5}))
        node.publish("spBv1.0/plant/NDATA/edge", data(1, {"alias": 7, "double_value": 2.5}))
        await until(lambda: kept.count("a") == 2)
    assert kept.data("a").tolist() == [1.5, 2.5]


@pytest.mark.slow
@pytest.mark.parametrize("role", ["reference", "input"])
async def test_a_flood_holds_up_no_other_topic(port, role):
    sensors = {"a": {"connect": f"mqtt://127.0.0.1:{port}"}}
    sensors["lab"] = sensors["a"] | {"role": role}
    with mqtt_client(port) as client:
        for topic in sensors:
            client.publish(topic, 0, qos=1, retain=True).wait_for_publish()
        with listening(sensors) as kept:
            await retained_is_heard(kept, "a")
            await retained_is_heard(kept, "lab")
            flood(port, "lab", [b'{"t": %d, "data": 1}' % second for second in range(20_000)])
            flood(port, "a", [b'{"t": %.2f, "data": 1}' % (count / 100) for count in range(100)])
            await until(lambda: kept.count("a") == 100 and kept.count("lab"))
            assert kept.count("lab") < 15_000


def crowded_rig(port, count):
    """The first topic shares its connection with the seventeenth. `t0` and `t16` have retained values."""
    sensors = {f"t{number}": {"connect": f"mqtt://127.0.0.1:{port}"} for number in range(count)}
    with mqtt_client(port) as client:
        for topic in ("t0", f"t{MAX_INPUT_CONNECTIONS}"):
            client.publish(topic, 0, qos=1, retain=True).wait_for_publish()
    return sensors


def stamped(number):
    return b'{"t": %d, "data": %d}' % (number + 1, number)


@pytest.mark.slow
async def test_a_steady_flood_costs_its_neighbour_on_the_connection_nothing(port):
    rounds = 10
    per_round = 5000
    with listening(crowded_rig(port, 20)) as kept:
        await retained_is_heard(kept, "t0")
        await retained_is_heard(kept, "t16")
        # Each round waits only for the neighbour, so the flood comes as fast as the connection is read.
        for number in range(rounds):
            flood(port, "t0", map(stamped, range(number * per_round, (number + 1) * per_round)))
            flood(port, "t16", [stamped(number)])
            await until(lambda sent=number + 1: kept.count("t16") == sent)
        overtaken = rounds * per_round - kept.count("t0")
        rejected = kept.reception["t0"].rejected
        await until(lambda: kept.count("t0") + rejected.get("overload", 0) == rounds * per_round)
    assert kept.data("t16").tolist() == list(range(rounds))
    assert kept.reception["t16"].rejected == {"old": 1}
    assert overtaken > per_round


@pytest.mark.slow
@pytest.mark.parametrize("qos", [0, 1])
async def test_a_burst_is_kept_whole_though_its_topic_has_a_small_share_of_the_memory(port, qos):
    with listening(crowded_rig(port, 300)) as kept:
        await retained_is_heard(kept, "t0")
        flood(port, "t0", map(stamped, range(16_000)), qos)
        await until(lambda: kept.count("t0") == 16_000)
    assert kept.data("t0").tolist() == list(range(16_000))


@pytest.mark.slow
async def test_a_sparkplug_nodes_burst_stays_in_order_and_its_neighbour_overtakes_it(port):
    count = 10_000
    sensors = crowded_rig(port, MAX_INPUT_CONNECTIONS)
    sensors["flow"] = sensors["t0"] | {"topic": "spBv1.0/plant/NDATA/edge", "metric": "Flow"}
    with mqtt_client(port, "spBv1.0/plant/NCMD/edge") as node, listening(sensors) as kept:
        await until(lambda: node.heard)
        flood(port, "spBv1.0/plant/NBIRTH/edge", [birth(0, {"name": "Flow", "alias": 7, "double_value": 0})])
        payloads = [data(number % 256, {"alias": 7, "double_value": number}) for number in range(1, count)]
        flood(port, "spBv1.0/plant/NDATA/edge", payloads)
        flood(port, "t0", [stamped(0)])
        await until(lambda: kept.count("t0"))
        assert kept.count("flow") < count
        await until(lambda: kept.count("flow") == count)
    assert kept.data("flow").tolist() == list(range(count))


async def test_a_broker_that_allows_one_connection_gets_only_one(tmp_path):
    port = free_port()
    sensors = {"a": {"connect": f"mqtt://127.0.0.1:{port}", "username": "me"}}
    sensors["lab"] = sensors["a"] | {"role": "reference"}
    with (
        mosquitto(tmp_path, port, "allow_anonymous true\nuse_username_as_clientid true"),
        mqtt_client(port, prepare=lambda client: client.username_pw_set("plant")) as client,
        repeating(lambda count: [client.publish(topic, count) for topic in sensors], 0.01),
        listening(sensors) as kept,
    ):
        await until(lambda: min(map(kept.count, sensors)) > 30)
        assert link_of(kept)["reopened"] == 2


@pytest.mark.slow
async def test_inputs_share_a_connection_if_the_broker_has_too_few(tmp_path):
    port = free_port()
    sensors = {name: {"connect": f"mqtt://127.0.0.1:{port}"} for name in "abcde"}
    with (
        mosquitto(tmp_path, port, "allow_anonymous true\nmax_connections 3"),
        mqtt_client(port) as client,
        repeating(lambda count: [client.publish(topic, count) for topic in sensors], 0.01),
        listening(sensors) as kept,
    ):
        await until(lambda: min(map(kept.count, sensors)) > 30)


async def test_a_connection_that_is_answered_just_as_another_fails_is_ended_too():
    answer = asyncio.get_running_loop().create_future()

    async def answered():
        await asyncio.wait_for(answer, 60)  # As aiomqtt waits. Python 3.11 drops a cancellation that meets the answer.
        await asyncio.Event().wait()

    async def failing():
        asyncio.get_running_loop().call_soon(answer.set_result, None)
        raise UserError("It was closed.")

    both = asyncio.create_task(_until_one_fails(answered(), failing()))
    await until(both.done, 5)
    assert str(both.exception()) == "It was closed."


@pytest.mark.slow
def test_init_lists_a_sparkplug_nodes_metrics(port, tmp_path):
    def answer(client):
        born = birth(0, {"name": "Motor/Speed", "double_value": 1.5}, {"name": "Serial", "string_value": "x"})
        client.message_callback_add(
            "spBv1.0/plant/NCMD/edge", lambda *_: client.publish("spBv1.0/plant/NBIRTH/edge", born)
        )

    with (
        mqtt_client(port, "spBv1.0/plant/NCMD/edge", answer) as node,
        repeating(lambda _: node.publish("spBv1.0/plant/NDATA/edge", data(1))),
    ):
        _, output = run("init", f"mqtt://127.0.0.1:{port}", "--out", tmp_path / "rig.toml", "--listen", 4)
    ((name, sensor),) = load_config(tmp_path / "rig.toml").sensors.items()
    assert (name, sensor.topic, sensor.metric, sensor.hold) == (
        "Speed",
        "spBv1.0/plant/NDATA/edge",
        "Motor/Speed",
        True,
    )
    assert "edge/Serial" in output


@pytest.mark.slow
@pytest.mark.long
def test_the_manual(port, tmp_path):
    def send(count):
        client.publish("plant/pump", json.dumps({"ts": time.time_ns() // 10**6, "motor": {"amps": count, "rpm": 2}}))
        for topic in ("plant/tank1/level", "plant/tank2/level", "office/light"):
            client.publish(topic, count)

    with mqtt_client(port) as client, repeating(send):
        client.publish("plant/gone", 1, retain=True)
        printed, tuples = follow_page("mqtt.md", tmp_path, port)
    assert "plant/tank1/level" in printed[0]
    assert "only retained" in printed[0]
    assert set(load_config(tmp_path / "rig.toml").sensors) == {"motor_amps", "motor_rpm", "tank1_level", "tank2_level"}
    assert min(map(len, tuples.values())) > 3


@pytest.mark.slow
def test_output_is_bounded_keeps_events_for_a_late_broker_and_says_goodbye(tmp_path):
    port = free_port()
    output = {
        "bind": "tcp://127.0.0.1:*",
        "mqtt": {"connect": f"mqtt://127.0.0.1:{port}", "topic": "rig", "every_s": 600},
    }
    with zmq.Context() as context:
        publisher = OutputPublisher(RigConfig(output=output), context, "run1")
        with mosquitto(tmp_path, port), mqtt_client(port, "rig/#") as client:
            wait_for(lambda: ("rig/online", b"true") in client.heard)
            batch = rows(3)
            batch.agreement[-1] = np.nan
            with repeating(lambda _: (publisher.rows(batch), publisher.status({"tuples": 3})), 0.01):
                wait_for(lambda: {"rig/readouts", "rig/status"} <= dict(client.heard).keys())
                publisher.event(Event(5, EventKind.STALE, "a"))
                wait_for(lambda: "rig/event" in dict(client.heard))
        heard = {topic: json.loads(payload) for topic, payload in client.heard}
        assert len(client.heard) == 4
        assert heard["rig/event"] == {"t_ns": 5, "kind": "stale", "sensor": "a", "seq": 0, "v": 1, "run": "run1"}
        row = heard["rig/readouts"]
        assert (row["t_ns"], row["z"], row["agreement"]) == (2, list(range(32, 48)), None)
        for index in range(100):
            publisher.event(Event(index, EventKind.RESUMED, "a"))
        with mosquitto(tmp_path, port), mqtt_client(port, "rig/#") as client:
            wait_for(lambda: ("rig/online", b"true") in client.heard)
            wait_for(lambda: b'"seq":100' in dict(client.heard).get("rig/event", b""))
            publisher.close()
            wait_for(lambda: ("rig/online", b"false") in client.heard)


async def test_a_publisher_that_vanishes_leaves_its_will(port):
    broker = Broker(f"mqtt://127.0.0.1:{port}", LoginSettings(), SecuritySettings())
    with mqtt_client(port, "rig/online") as client:
        async with broker.connection(will=("rig/online", b"false")) as vanishing:
            vanishing._client.socket().shutdown(socket.SHUT_RDWR)
            with pytest.raises(aiomqtt.MqttError):
                await pause(vanishing, 60)
        await until(lambda: client.heard)
    assert client.heard == [("rig/online", b"false")]
