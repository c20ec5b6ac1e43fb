"""Sound messages of each sender, written from its own source or documentation, and the settings that read them."""

import io
import json
import struct

import msgpack
import msgpack_numpy
import numpy as np
from PIL import Image

from tests.adapters.wire.rig import sample

PICTURE = np.broadcast_to(np.uint8([200, 100, 30]), (8, 16, 3)).copy()


def as_json(value):
    return json.dumps(value).encode()


def jpeg(picture=PICTURE):
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


def open_ephys(sample_num, channel, values, stream="probe"):
    content = {"stream": stream, "channel_num": channel, "num_samples": len(values), "sample_num": sample_num}
    header = {"message_num": 1, "type": "data", "content": content | {"sample_rate": 30000.0}}
    header |= {"data_size": 4 * len(values), "timestamp": 1_700_000_000_000}
    return [b"DATA\0", as_json(header), np.float32(values).tobytes()]


def pupil_frame(kind, raw):
    header = {"topic": "frame.world", "width": 16, "height": 8, "index": 1, "timestamp": 2.5, "format": kind}
    return [b"frame.world", msgpack.packb(header), raw]


PUPIL_GAZE = {
    "topic": "gaze.3d.01.",
    "norm_pos": [0.25, 0.5],
    "confidence": 0.75,
    "timestamp": -12.5,
    "eye_centers_3d": {0: [1.0, 2.0, 3.0], 1: [4.0, 5.0, 6.0]},
    "base_data": [{"ellipse": {"center": [96.0, 97.0]}}],
}

_TAG = struct.pack("<Q", 0) + b"\x02\x00\x02rx" + b"\x0c\x00\x00\x00\x02\x0b" + bytes(8) + b"\x04" + bytes(8) + b"\x01"

SOUND = [
    ({}, sample("a", [1, 2], [[1, 2], [3, 4]], seq=1)),
    ({}, [b"a", msgpack.packb({"t": 1.5, "block_rate_hz": 10, "data": [[1, 2.5], [3, 4]]})]),
    (
        {"sender": "json", "time_field": "m.0", "value_fields": ["x", "y"]},
        [as_json({"m": [[1, 2]], "x": [1, 2], "y": [[3], [4]]})],
    ),
    ({"sender": "json", "frames": ["topic json"], "block": True, "rate_hz": 5}, [b"a [1, 2]"]),
    (
        {"sender": "msgpack-numpy", "time_field": "t", "value_fields": ["x"]},
        [msgpack_numpy.packb({"t": np.int64(3), "x": np.ones((2, 2), ">c8")})],
    ),
    ({"sender": "pyzmq"}, [as_json({"dtype": "int16", "shape": [2]}), bytes(4)]),
    ({"sender": "imagezmq", "topic": "cam"}, [as_json({"msg": "cam"}), jpeg()]),
    ({"sender": "pupil", "topic": "gaze"}, [b"gaze.3d.01.", msgpack.packb(PUPIL_GAZE)]),
    ({"sender": "pupil", "topic": "frame"}, pupil_frame("bgr", PICTURE.tobytes())),
    ({"sender": "open-ephys"}, open_ephys(0, 0, [1, 2])),
    ({"sender": "gnuradio", "rate_hz": 1, "shape": [2]}, [bytes(32)]),
    ({"sender": "gnuradio-tags", "rate_hz": 1}, [struct.pack("<HBQQ", 0x5FF0, 1, 0, 1) + _TAG + bytes(16)]),
]
