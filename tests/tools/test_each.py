import json
import tempfile

import msgpack
import numpy as np
import pytest
import zmq
from pydantic import SecretStr

from coincide.adapters.wire import native
from coincide.config import load_config
from tests.adapters.live.servers import repeating, run
from tests.adapters.wire.rig import decoded

READINGS = {"ts": 1_700_000_000_000, "flow": 1.5, "tank": {"level": 2}, "site": "north"}


@pytest.mark.parametrize(
    ("message", "sender", "values"),
    [
        ([json.dumps(READINGS).encode()], "json", {"flow": 1.5, "tank_level": 2}),
        (native.encode("plc", np.float32([[3, 4]]), t_ns=[5]), "coincide", {"plc_0": 3, "plc_1": 4}),
    ],
)
def test_init_makes_a_sensor_of_each_tag_of_a_message(tmp_path, message, sender, values):
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context, context.socket(zmq.PUB) as publisher:
        publisher.bind(f"ipc://{folder}/plc")
        with repeating(lambda _: publisher.send_multipart(message)):
            settings = "--set", f"sensors.*.sender={sender}", "--out", tmp_path / "rig.toml"
            status, output = run("init", f"plc=ipc://{folder}/plc", "--each", "--listen", 0, *settings)
    assert status == 0, output
    read = {}
    for name, sensor in load_config(tmp_path / "rig.toml").sensors.items():
        kept = decoded([message], **sensor.model_dump(exclude_unset=True))
        read[name] = kept.data("a").ravel()[sensor.channels[0] if sensor.channels else 0]
        assert kept.t_ns("a").tolist() in ([5], [READINGS["ts"] * 10**6])
    assert read == values


def discovered(tmp_path, messages, *options):
    """What `init` makes of an endpoint that it is told nothing about."""
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context, context.socket(zmq.PUB) as publisher:
        publisher.bind(f"ipc://{folder}/plc")
        with repeating(lambda _: [publisher.send_multipart(message) for message in messages]):
            return run("init", f"ipc://{folder}/plc", "--listen", 0, "--out", tmp_path / "rig.toml", *options)


@pytest.mark.slow
def test_init_finds_every_topic_however_many_and_however_they_are_spelled(tmp_path):
    topics = [*(f"FT{number}" for number in range(20)), "Kühler", "site/" + "x" * 70]
    status, output = discovered(tmp_path, [native.encode(topic, np.float32([[1]]), t_ns=[5]) for topic in topics])

    assert status == 0, output
    sensors = load_config(tmp_path / "rig.toml").sensors
    assert sorted(sensor.topic or name for name, sensor in sensors.items()) == sorted(topics)


@pytest.mark.slow
@pytest.mark.parametrize(
    "message",
    [
        [json.dumps(READINGS).encode()],
        [b"plc " + json.dumps(READINGS).encode()],
        [b"plc", json.dumps(READINGS).encode()],
        [msgpack.packb(READINGS)],
    ],
    ids=["json", "topic and json in one frame", "topic and json", "msgpack"],
)
def test_init_recognises_a_sender_of_plain_maps(tmp_path, message):
    status, output = discovered(tmp_path, [message])

    assert status == 0, output
    (sensor,) = load_config(tmp_path / "rig.toml").sensors.values()
    kept = decoded([message], **sensor.model_dump(exclude_unset=True))
    assert kept.data("a").tolist() == [[1.5, 2]]
    assert kept.t_ns("a").tolist() == [READINGS["ts"] * 10**6]


@pytest.mark.slow
def test_init_refuses_to_take_raw_samples_for_topics(tmp_path):
    status, output = discovered(tmp_path, [[np.arange(64, dtype="complex64").tobytes()]])

    assert (status, "sensors.*.sender=" in output) == (2, True)
    assert not (tmp_path / "rig.toml").exists()


def test_init_keeps_a_secret_that_is_set(tmp_path):
    secrets = ["--set", "notify.url=json://127.0.0.1/hook", "--set", "http.token=0123456789abcdef"]
    status, output = run("init", "a=tcp://127.0.0.1:1", "--listen", 0, *secrets, "--out", tmp_path / "rig.toml")
    config = load_config(tmp_path / "rig.toml")

    assert status == 0, output
    assert config.notify.url == SecretStr("json://127.0.0.1/hook")
    assert config.http.token == SecretStr("0123456789abcdef")
