"""Whatever is done to a sound message, the decoder gives well-formed blocks or a counted refusal, and never raises."""

import copy
import json
import os

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coincide.adapters.wire.limits import REJECT_REASONS
from coincide.adapters.wire.trees import pack, unpack
from tests.adapters.wire.rig import decoded
from tests.adapters.wire.samples import SOUND

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
thorough = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "60")))

EDGES = [
    0,
    1,
    2,
    -1,
    2**31,
    2**63 - 1,
    -(2**63),
    2**64 - 1,
    2.0**63,
    9223372036.854776,
    1e-300,
    "float32",
    "c8",
    "jpeg",
]
values = st.recursive(
    st.sampled_from(EDGES) | st.none() | st.booleans() | st.floats() | st.text(max_size=3) | st.binary(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["data", "dtype", "shape", b"nd", b"data", b"type", "0"]), inner)
    ),
    max_leaves=5,
)


def holds(sensor, messages):
    kept = decoded(messages * 3, **sensor)
    for t_ns, data, _ in kept.blocks["a"]:
        assert t_ns.dtype == np.int64
        assert t_ns.shape == data.shape[:1]
        assert data.size
        assert data.dtype.kind in "biuf"
        assert data.dtype.isnative
    reception = kept.reception["a"]
    assert set(reception.rejected) <= set(REJECT_REASONS)
    assert bool(reception.rejected) == bool(reception.last_problem)
    assert len(unpack(pack({"problem": reception.last_problem or ""}))["problem"]) < 400
    return kept


@pytest.mark.parametrize(("sensor", "message"), SOUND)
def test_the_seeds_are_sound(sensor, message):
    kept = holds(sensor, [message])
    assert kept.count("a")
    assert not kept.reception["a"].rejected


@pytest.mark.parametrize(("sensor", "message"), SOUND)
@thorough
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 700), st.integers(0, 4), st.binary(max_size=4)), max_size=3)
)
def test_damaged_bytes(sensor, message, edits):
    damaged = list(message)
    for index, at, length, insert in edits:
        frame = damaged[index % len(damaged)]
        at %= len(frame) + 1
        damaged[index % len(damaged)] = frame[:at] + insert + frame[at + length :]
    holds(sensor, [damaged, message])
    holds(sensor, [damaged, damaged[:-1] or [b""], [*damaged, b""]])


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def _header(message):
    for index, frame in enumerate(message):
        if frame[:1] == b"{":
            return index, json.loads(frame), lambda header: json.dumps(header, skipkeys=True, default=repr).encode()
        if frame[0] >> 4 == 8:
            return index, msgpack.unpackb(frame, strict_map_key=False), msgpack.packb
    return None


@pytest.mark.slow
@pytest.mark.parametrize(("sensor", "message"), [seed for seed in SOUND if _header(seed[1])])
@thorough
@given(st.lists(st.tuples(st.integers(0, 40), values), min_size=1, max_size=2))
def test_wrong_fields(sensor, message, edits):
    index, header, write = _header(message)
    for place, value in edits:
        places = list(_places(header))
        node, key = places[place % len(places)]
        node[key] = copy.deepcopy(value)
    holds(sensor, [[*message[:index], write(header), *message[index + 1 :]]])
