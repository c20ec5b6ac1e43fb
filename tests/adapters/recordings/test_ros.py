"""Bags without definitions or header stamps, and pictures in depth codes and YUV."""

import io
import sqlite3
import struct
from contextlib import closing
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from coincide.adapters.recordings.ros.images import picture
from coincide.errors import UserError
from tests.adapters.recordings.files import EPOCH_NS, Ros, read

DEPTH = np.random.default_rng(0).integers(1, 2**16, (6, 8), np.uint16) * (np.arange(48).reshape(6, 8) % 7 > 1)


@pytest.mark.slow
def test_unset_header_stamps_give_way_to_log_time(tmp_path):
    ros, ticks = Ros("ros1"), range(0, 10**9, 10**8)
    logged = [(topic, EPOCH_NS + t, ros.imu(k * t, (0, 0, 1))) for t in ticks for k, topic in enumerate(["/a", "/sim"])]
    path = ros.write(tmp_path, logged)
    assert (read(path, "/a")[0] - EPOCH_NS).tolist() == read(path, "/sim")[0].tolist() == list(ticks)


def test_joints_go_by_name(tmp_path):
    ros = Ros("sqlite3")
    told = [{"hip": 1, "knee": 2}, {"knee": 4, "hip": 3}, {"claw": 9}, {"knee": 6, "hip": 5}]

    def state(t_ns, joints):
        positions = np.array(list(joints.values()), float)
        return ros.new("sensor_msgs/JointState", ros.header(t_ns), list(joints), positions, np.empty(0), np.empty(0))

    path = ros.write(tmp_path, [("/arm", t_ns, state(t_ns, joints)) for t_ns, joints in enumerate(told, 1)])
    _, data, notes = read(path, "/arm:position")
    assert notes.channels == ("position.hip", "position.knee", "position.claw")
    np.testing.assert_array_equal(data, [[1, 2, np.nan], [3, 4, np.nan], [np.nan, np.nan, 9], [5, 6, np.nan]])
    assert read(path, "position.knee")[1].tolist() == [2, 4, 6]


@pytest.mark.slow
def test_a_joint_that_first_appears_late_is_a_channel_too(tmp_path):
    ros = Ros("sqlite3")

    def state(t_ns):
        names = ["hip", "claw"] if t_ns > 300 else ["hip"]
        positions = np.full(len(names), float(t_ns))
        return ros.new("sensor_msgs/JointState", ros.header(t_ns), names, positions, np.empty(0), np.empty(0))

    path = ros.write(tmp_path, [("/arm", t_ns, state(t_ns)) for t_ns in range(1, 303)])
    _, data, notes = read(path, "/arm")
    assert notes.channels == ("position.hip", "position.claw")
    np.testing.assert_array_equal(data[-3:], [[300, np.nan], [301, 301], [302, 302]])
    assert read(path, "position.claw")[1].tolist() == [301, 302]


@pytest.mark.slow
def test_a_humble_bag_has_its_own_standard_types_and_takes_definitions_beside_it(tmp_path):
    ros = Ros("sqlite3")
    ros.store = get_typestore(Stores.ROS2_HUMBLE)  # its Range has one field fewer than later ones
    ros.store.register(get_types_from_msg("float64 flow", "plant/msg/Pump"))
    logged = [("/sonar", 5, ros.new("sensor_msgs/Range", ros.header(5), 0, 0.5, 0.0, 4.0, 1.5))]
    path = ros.write(tmp_path, [*logged, ("/pump", 5, ros.new("plant/Pump", 2.5))])
    with closing(sqlite3.connect(path / "drive.db3")) as database, database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    assert read(path, "/sonar:range")[1].tolist() == [1.5]
    with pytest.raises(UserError, match=r"plant/msg/Pump\.msg"):
        read(path, "/pump")
    (path / "plant/msg").mkdir(parents=True)
    (path / "plant/msg/Pump.msg").write_text("float64 flow")
    assert read(path, "/pump")[1].tolist() == [2.5]


def as_png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def as_rvl(pixels):
    numbers, previous = [0] * bool(pixels.flat[0]), 0
    for is_filled, run in groupby(pixels.ravel().tolist(), bool):
        numbers.append(len(run := list(run)))
        for value in run * is_filled:
            numbers.append(2 * abs(value - previous) - (value < previous))
            previous = value
    numbers += [0] * (not pixels.flat[-1])
    octal = [f"{number:o}"[::-1] for number in numbers]
    digits = "".join(f"{int(digit) + 8 * (i + 1 < len(each)):x}" for each in octal for i, digit in enumerate(each))
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4")
    return struct.pack("<II", *pixels.shape[::-1]) + words.astype("<u4").tobytes()


@pytest.mark.parametrize(("code", "encode"), [("", as_png), (" png", as_png), (" rvl", as_rvl)])
def test_compressed_depth(code, encode):
    data = np.frombuffer(struct.pack("<iff", 0, 10_100, -1009) + encode(DEPTH), np.uint8)
    np.testing.assert_array_equal(picture(SimpleNamespace(format=f"16UC1; compressedDepth{code}", data=data)), DEPTH)
    metres = picture(SimpleNamespace(format=f"32FC1; compressedDepth{code}", data=data))
    np.testing.assert_allclose(metres, np.where(DEPTH, 10_100 / (DEPTH + 1009.0), 0), rtol=1e-6)


@pytest.mark.parametrize(
    ("encoding", "step", "data"),
    [
        ("yuv422", 8, [90, 81, 240, 81, 240, 41, 110, 41] * 2),
        ("yuv422_yuy2", 8, [81, 90, 81, 240, 41, 240, 41, 110] * 2),
        ("nv21", 4, [81, 81, 41, 41] * 2 + [240, 90, 110, 240]),
        ("nv24", 4, [81, 81, 41, 41] * 2 + [90, 240, 90, 240, 240, 110, 240, 110] * 2),
    ],
)
def test_yuv_gives_red_beside_blue(encoding, step, data):
    message = SimpleNamespace(encoding=encoding, height=2, width=4, step=step, data=np.array(data, np.uint8))
    np.testing.assert_allclose(picture(message), [[[255, 0, 0]] * 2 + [[0, 0, 255]] * 2] * 2, atol=1)
