import json
import tempfile

import numpy as np
import pytest
import zmq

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
