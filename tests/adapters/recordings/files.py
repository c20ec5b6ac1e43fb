"""Small recordings in each format, written by the field's own libraries."""

import struct
from datetime import date, time

import edfio
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from coincide.adapters.recordings import open_recording

EPOCH_NS = 1_700_000_000 * 10**9


def read(path, *parts, stamps_only=False, **settings):
    """One sensor's stamps, data and notes."""
    sensors = [f"s={','.join(parts)}"] if parts else []
    (source,) = open_recording([path], sensors=sensors, every_sensor=settings).sources.values()
    blocks = list(source.blocks(stamps_only))
    return np.concatenate([b.t_ns for b in blocks]), np.concatenate([b.data for b in blocks]), source.notes


def write_npz(path, **streams):
    arrays = {
        f"{name}.{key}": x for name, pair in streams.items() for key, x in zip(("t_ns", "data"), pair, strict=True)
    }
    np.savez(path, **arrays)
    return path


def write_edf(path, signals, annotations=None):
    """`signals` maps a label to its values and rate. The recording starts at EPOCH_NS."""
    file, signal = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    file(
        [signal(values, rate_hz, label=label) for label, (values, rate_hz) in signals.items()],
        recording=edfio.Recording(startdate=date(2023, 11, 14)),
        starttime=time(22, 13, 20),
        annotations=annotations,
    ).write(path)
    return path


def write_xdf(path, streams, clock_offset_s=0.0):
    """`streams` maps a name to stamps in seconds, and float32 rows or texts."""

    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    with path.open("wb") as file:
        file.write(b"XDF:" + chunk(1, b"<info><version>1.0</version></info>"))
        for number, (name, (stamps_s, values)) in enumerate(streams.items(), start=1):
            is_text, identity = isinstance(values, list), struct.pack("<I", number)
            header = (
                f"<info><name>{name}</name><channel_count>{1 if is_text else values.shape[1]}</channel_count>"
                f"<nominal_srate>0</nominal_srate><channel_format>{'string' if is_text else 'float32'}</channel_format>"
                "<desc/></info>"
            )
            file.write(chunk(2, identity + header.encode()))
            for start in range(0, len(values), 100):
                rows = [
                    struct.pack("<Bd", 8, t) + (bytes([1, len(x)]) + x.encode() if is_text else x.tobytes())
                    for t, x in zip(stamps_s[start : start + 100], values[start : start + 100], strict=True)
                ]
                file.write(chunk(3, identity + struct.pack("<BI", 4, len(rows)) + b"".join(rows)))
            for at_s in (stamps_s[0], stamps_s[-1]):
                file.write(chunk(4, identity + struct.pack("<dd", at_s, clock_offset_s)))
    return path


class Ros:
    """Builds messages and writes them as `ros1`, `sqlite3` or `mcap`."""

    def __init__(self, kind):
        self.kind = kind
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.LATEST)

    def new(self, name, *fields, **named):
        return self.store.types[name.replace("/", "/msg/")](*fields, **named)

    def header(self, t_ns):
        stamp = self.new("builtin_interfaces/Time", *divmod(int(t_ns), 10**9))
        return self.new("std_msgs/Header", stamp=stamp, frame_id="", **({"seq": 0} if self.kind == "ros1" else {}))

    def vector(self, values=(0.0, 0.0, 0.0)):
        return self.new("geometry_msgs/Vector3", *map(float, values))

    def imu(self, t_ns, turn):
        still, unknown = self.new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0), np.zeros(9)
        return self.new(
            "sensor_msgs/Imu", self.header(t_ns), still, unknown, self.vector(turn), unknown, self.vector(), unknown
        )

    def odometry(self, t_ns, speed, turn):
        still = self.new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
        pose = self.new("geometry_msgs/Pose", self.new("geometry_msgs/Point", 0.0, 0.0, 0.0), still)
        twist = self.new("geometry_msgs/Twist", self.vector((speed, 0, 0)), self.vector((0, 0, turn)))
        return self.new(
            "nav_msgs/Odometry",
            self.header(t_ns),
            "",
            self.new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
            self.new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )

    def image(self, t_ns, pixels, encoding, padding=0):
        rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
        return self.new(
            "sensor_msgs/Image", self.header(t_ns), *pixels.shape[:2], encoding, 0, rows.shape[1], rows.ravel()
        )

    def write(self, folder, logged):
        """`logged` yields a topic, a log time and a message. Returns what a user would name."""
        if self.kind == "ros1":
            path, serialize = folder / "drive.bag", self.store.serialize_ros1
            writer = rosbag1.Writer(path)
        else:
            path, serialize = folder / "drive", self.store.serialize_cdr
            writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[self.kind.upper()])
        connections = {}
        with writer:
            for topic, log_ns, message in logged:
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=self.store)
                writer.write(connections[topic], int(log_ns), serialize(message, message.__msgtype__))
        return path / "drive.mcap" if self.kind == "mcap" else path
