"""Each preset against its sender: the real package where there is one, else messages written from its source."""

import asyncio
import shutil
import subprocess
from pathlib import Path

import imagezmq
import msgpack
import msgpack_numpy
import numpy as np
import pytest
import zmq
from pydantic import ValidationError

from coincide.config.rig import SensorConfig
from tests.adapters.wire.rig import decoded, free_endpoint, listening, subscribed, until
from tests.adapters.wire.samples import PICTURE, PUPIL_GAZE, as_json, jpeg, open_ephys, pupil_frame

HERE = Path(__file__).parent


async def test_the_pyzmq_recipe(xpub, ipc):
    sender, array = xpub(ipc("s")), np.arange(6.0).reshape(3, 2)
    sensors = {"a": {}, "rows": {"block": True, "rate_hz": 100}}
    with listening({name: {"connect": ipc("s"), "sender": "pyzmq", **more} for name, more in sensors.items()}) as kept:
        await subscribed(sender)
        sender.send_json({"dtype": str(array.dtype), "shape": array.shape}, zmq.SNDMORE)
        sender.send(array)
        await until(lambda: kept.count("a"))
    assert np.array_equal(kept.data("a"), [array])
    assert np.array_equal(kept.data("rows"), array)


async def test_imagezmq_gets_a_reply_for_each_frame_of_each_camera(ipc):
    def film():
        with imagezmq.ImageSender(ipc("hub")) as sender:
            sender.zmq_socket.rcvtimeo = 30_000
            raw = [sender.send_image(name, PICTURE[:, ::2]) for name in ("left", "left2", "left")]
            return [*raw, sender.send_jpg("right", b"\xff\xd8\xffbroken"), sender.send_jpg("right", jpeg())]

    with listening({name: {"bind": ipc("hub"), "sender": "imagezmq"} for name in ("left", "right")}) as kept:
        assert await asyncio.to_thread(film) == [b"OK"] * 5
    assert np.array_equal(kept.data("left"), [PICTURE[:, ::2]] * 2)
    assert np.allclose(kept.data("right"), [PICTURE], atol=3)
    assert (kept.reception["left"].rejected, kept.reception["right"].rejected) == ({}, {"malformed": 1})


async def test_imagezmq_as_a_publisher(ipc):
    with (
        imagezmq.ImageSender(ipc("s"), REQ_REP=False) as sender,
        listening({"a": {"connect": ipc("s"), "sender": "imagezmq"}}) as kept,
    ):
        await until(lambda: sender.send_image("any host name", PICTURE) or kept.count("a"))
    assert np.array_equal(kept.data("a")[0], PICTURE)


def test_a_jpeg_that_unfolds_past_the_limit_is_refused():
    frames = [as_json({"msg": "a"}), jpeg(np.zeros((1000, 1000), np.uint8))]
    assert decoded([frames], sender="imagezmq").data("a").shape == (1, 1000, 1000)
    assert decoded([frames], sender="imagezmq", max_message_mib=1).reception["a"].rejected == {"too-large": 1}


def test_a_drain_of_jpegs_cannot_unfold_without_end(monkeypatch):
    monkeypatch.setattr("coincide.adapters.wire.decoder.MAX_UNFOLDED_BYTES", 3 * PICTURE.nbytes - 1)
    kept = decoded([[as_json({"msg": "a"}), jpeg()]] * 10, sender="imagezmq")
    assert (kept.count("a"), kept.reception["a"].rejected) == (3, {"overload": 7})


@pytest.mark.parametrize("array", [np.float32(2), np.arange(6, dtype=">u2").reshape(2, 3).T, np.array([True, False])])
def test_msgpack_numpy_bare_and_in_a_map(array):
    assert np.array_equal(decoded([[msgpack_numpy.packb(array)]], sender="msgpack-numpy").data("a"), [array])
    frames = [b"imu", msgpack_numpy.packb({"at": np.int64(-5), "x": array})]
    kept = decoded([frames], sender="msgpack-numpy", topic="imu", time_field="at", time_unit="ns", value_fields=["x"])
    assert kept.t_ns("a").tolist() == [-5]
    assert np.array_equal(kept.data("a"), [array])


def test_msgpack_numpy_never_unpickles(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    refused = [np.array([Marker()]), np.array(["text"]), np.zeros(2, [("x", "f4")])]
    kept = decoded([[msgpack_numpy.packb(array)] for array in refused], sender="msgpack-numpy")
    assert kept.reception["a"].rejected == {"malformed": 3}
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(("sender", "write"), [("json", as_json), ("msgpack", msgpack.packb)])
def test_any_map_by_naming_its_fields(sender, write):
    readings = [{"meta": {"id": id_, "ms": 1500}, "acc": [id_, 2], "temp.c": 20.5} for id_ in (1, 3)]
    fields = {"time_field": "meta.ms", "time_unit": "ms", "value_fields": ["acc", "temp.c"], "match": {"meta.id": 3}}
    kept = decoded([[write(reading)] for reading in readings], sender=sender, **fields)
    assert (kept.t_ns("a").tolist(), kept.data("a").tolist()) == ([1_500_000_000], [[3, 2, 20.5]])
    problem = decoded([[write({"stamp": 1})]], sender=sender, time_field="ts").reception["a"].last_problem
    assert "no ts; it holds ['stamp']" in problem


def test_other_frame_layouts():
    assert decoded([[b"a [1, NaN]"], [b"ab [3]"]], sender="json", frames=["topic json"]).data("a").shape == (1, 2)
    frames = [b"rig/1", b"junk", as_json({"t": 2}), np.int16([1, 2, 3, 4]).tobytes()]
    layout = {"frames": ["topic", "skip", "json", "bytes"], "dtype": "int16", "shape": [2], "block": True}
    kept = decoded([frames], sender="json", topic="rig/*", time_field="t", rate_hz=4, **layout)
    assert (kept.t_ns("a").tolist(), kept.data("a").tolist()) == ([2_000_000_000, 2_250_000_000], [[1, 2], [3, 4]])


def test_a_sender_without_stamps_takes_its_time_elsewhere():
    assert SensorConfig(sender="imagezmq").time_source == "arrival"
    assert SensorConfig(sender="gnuradio", rate_hz=1).time_source == "counter"
    assert SensorConfig(sender="json", time_field="t").time_source == "stamp"
    with pytest.raises(ValidationError, match="time_field"):
        SensorConfig(sender="json", time_source="stamp")


@pytest.mark.slow
async def test_pupil_is_asked_for_its_port_again_after_a_restart(context, xpub):
    endpoint, remote = free_endpoint(), context.socket(zmq.REP)
    remote.bind(endpoint)
    fields = ["norm_pos", "eye_centers_3d.1", "base_data.0.ellipse.center.1"]
    with listening({"gaze": {"connect": endpoint, "sender": "pupil", "value_fields": fields}}) as kept:
        for run in (1, 2):
            with xpub("tcp://127.0.0.1:*") as backbone:
                while not (backbone.poll(0) and backbone.recv()[0] == 1):
                    if remote.poll(0):
                        assert remote.recv() == b"SUB_PORT"
                        remote.send(backbone.last_endpoint.rpartition(b":")[2])
                    await asyncio.sleep(0.005)
                backbone.send_multipart([b"gaze.3d.01.", msgpack.packb(PUPIL_GAZE)])
                await until(lambda run=run: kept.count("gaze") == run)
    assert kept.t_ns("gaze").tolist() == [-12_500_000_000] * 2
    assert kept.data("gaze")[0].tolist() == [0.25, 0.5, 4, 5, 6, 97]


@pytest.mark.parametrize(
    ("kind", "raw", "picture"),
    [("bgr", PICTURE.tobytes(), PICTURE), ("gray", bytes(128), np.zeros((8, 16))), ("jpeg", jpeg(), PICTURE)],
    ids=["bgr", "gray", "jpeg"],
)
def test_pupil_pictures(kind, raw, picture):
    kept = decoded([pupil_frame(kind, raw)], sender="pupil", topic="frame.world")
    assert kept.data("a").shape == (1, *picture.shape)
    assert np.allclose(kept.data("a"), picture, atol=3)


def test_open_ephys_channels_are_joined_and_timed_by_sample_number():
    messages = [open_ephys(n, channel, [n + channel / 10] * 3) for n in range(0, 18, 3) for channel in (0, 1, 5)]
    del messages[10], messages[0]
    kept = decoded([*messages, [b"EVENT\0", b"{}"]], sender="open-ephys")
    starts = [3, 6, 12, 15]
    assert kept.t_ns("a").tolist() == [round((n + i) * 1e9 / 30000) for n in starts for i in range(3)]
    assert np.allclose(kept.data("a"), [[n, n + 0.1, n + 0.5] for n in starts for _ in range(3)])
    assert kept.reception["a"].rejected == {"incomplete": 4}


def _has_gnuradio():
    python = shutil.which("python3", path="/usr/bin")
    return python and not subprocess.run([python, "-c", "import gnuradio"], capture_output=True).returncode


@pytest.mark.skipif(not _has_gnuradio(), reason="needs Debian's gnuradio package")
async def test_gnu_radio(ipc):
    sensors = {
        "plain": {"sender": "gnuradio", "socket": "pull"},
        "tagged": {"sender": "gnuradio-tags", "socket": "pull", "time_field": "offset", "time_unit": "samples"},
        "keyed": {"sender": "gnuradio", "topic": "rx", "dtype": "float32", "shape": [2]},
    }
    with listening({name: {"connect": ipc(name), "rate_hz": 1000, **more} for name, more in sensors.items()}) as kept:
        line = ["/usr/bin/python3", HERE / "flowgraph.py", *map(ipc, sensors)]
        with subprocess.Popen(line, stdin=subprocess.PIPE):
            await until(lambda: kept.count("plain") == kept.count("tagged") == 20_000 and kept.count("keyed"))
    ramp = [[i, -i] for i in range(20_000)]
    assert kept.data("plain").tolist() == kept.data("tagged").tolist() == ramp
    assert np.array_equal(kept.t_ns("tagged"), np.arange(20_000) * 1_000_000)
    assert (kept.data("keyed") == [1, 2]).all()
    assert not any(reception.rejected for reception in kept.reception.values())


@pytest.mark.skipif(not (shutil.which("cc") and Path("/usr/include/zmq.h").exists()), reason="needs cc and libzmq3-dev")
async def test_the_c_sender(ipc, tmp_path):
    source, program = HERE.parents[2] / "docs" / "sender.c", tmp_path / "sender"
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, source, "-o", program, "-lzmq", "-lm"], check=True)
    with subprocess.Popen([program, ipc("s"), "imu", "20"]) as sender:
        try:
            with listening({"imu": {"connect": ipc("s")}}) as kept:
                await until(lambda: kept.count("imu") == 20)
            assert sender.wait(30) == 0
        finally:
            sender.kill()
    angles = np.arange(20) / 10
    assert np.allclose(kept.data("imu"), np.stack([np.sin(angles), np.cos(angles), np.full(20, 9.81)], 1), atol=1e-6)
    assert (np.diff(kept.t_ns("imu")) > 0).all()
    assert kept.reception["imu"].lost_messages == 0


@pytest.mark.parametrize("match", [{}, {"content.stream": "probe"}])
def test_open_ephys_blocks_read_at_once_are_those_read_one_by_one(match):
    streams = ["probe", "other"][: 1 + len(match)]
    messages = [
        open_ephys(n, channel, [n + channel / 10, len(stream)], stream)
        for n in range(0, 12, 2)
        for stream in streams
        for channel in range(4)
    ]
    messages[-7][2], messages[-10][1] = b"odd", b"{"
    quick = decoded(messages, sender="open-ephys", match=match)
    full = decoded(messages, sender="open-ephys", match=match | {"type": "data"})
    assert quick.count("a") >= 8
    assert (quick.t_ns("a").tolist(), quick.data("a").tolist()) == (full.t_ns("a").tolist(), full.data("a").tolist())
    assert quick.reception == full.reception
