"""Our own format, and the limits that hold for every format."""

import tracemalloc

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from coincide.adapters.wire import native
from coincide.adapters.wire.limits import MAX_BLOCK_SAMPLES
from tests.adapters.wire.rig import decoded, sample

NOW = 1_800_000_000_123_456_789
RAW = {"dtype": "int16", "shape": [2], "data": np.int16([1, 2]).tobytes()}


def message(**header):
    return [b"a", msgpack.packb(header)]


@pytest.mark.parametrize(
    ("header", "t_ns", "data"),
    [
        ({"t_ns": NOW, "data": 36.6}, [NOW], [36.6]),
        ({"t_ns": -1, "data": [1, 2], "other": {1: msgpack.ExtType(5, b"")}}, [-1], [[1, 2]]),
        ({"t": 1_800_000_000.25, **RAW}, [1_800_000_000_250_000_000], [[1, 2]]),
        ({"t": -3, "data": [[True]]}, [-3_000_000_000], [[[1]]]),
        ({"t_ns": [NOW], "data": [[1, 2]]}, [NOW], [[1, 2]]),
        ({"t_ns": [NOW, NOW + 1], **RAW}, [NOW, NOW + 1], [1, 2]),
        ({"t": [0.5, 1], "data": [3, 4]}, [500_000_000, 1_000_000_000], [3, 4]),
        ({"t_ns": NOW, "block_rate_hz": 3, "data": [3, 4]}, [NOW, NOW + 333_333_333], [3, 4]),
        ({"t_ns": 0, **RAW, "dtype": ">i2"}, [0], [[256, 512]]),
        ({"t_ns": 0, "dtype": "complex64", "shape": [], "data": np.complex64(1 + 2j).tobytes()}, [0], [[1, 2]]),
    ],
)
def test_every_way_to_write_a_message(header, t_ns, data):
    kept = decoded([message(**header)])
    assert (kept.t_ns("a").tolist(), kept.data("a").tolist()) == (t_ns, data)


def test_an_empty_block_is_neither_a_sample_nor_a_fault():
    kept = decoded([message(t_ns=[], data=[]), sample("a", [], np.zeros((0, 3)))])
    assert not kept.blocks["a"]
    assert not kept.reception["a"].rejected


@pytest.mark.parametrize(
    ("settings", "stamp", "t_ns"),
    [
        ({"time_unit": "ms"}, {"t": 1500}, 1_500_000_000),
        ({"time_unit": "min"}, {"t": 2}, 120 * 10**9),
        ({"time_unit": "days"}, {"t": 0.25}, 21_600 * 10**9),
        ({"time_unit": "us"}, {"t_ns": 2}, 2000),
        ({"time_unit": "samples", "rate_hz": 250}, {"t": 3}, 12_000_000),
        ({"time_source": "arrival"}, {"t_ns": 99}, 7),
        ({"time_source": "counter", "rate_hz": 10}, {}, 7),
    ],
)
def test_time_settings_apply(settings, stamp, t_ns):
    frames = [b"a", msgpack.packb({**stamp, "dtype": "uint8", "shape": []}), b"\1"]
    assert decoded([frames], **settings).t_ns("a").tolist() == [t_ns]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"t_ns": "today"}, "is no date"),
        ({"t_ns": None}, "no t_ns or t"),
        ({"t_ns": True}, "time"),
        ({"t_ns": 1 << 63}, "int64"),
        ({"t_ns": None, "t": float("nan")}, "int64"),
        ({"t_ns": None, "t": 1.8e12}, "time_unit"),
        ({"t_ns": [[1], [2]]}, "flat list"),
        ({"t_ns": [1, 2, 3]}, "first axis"),
        ({"t_ns": (1 << 63) - 5, "block_rate_hz": 1}, "beyond int64"),
        ({"block_rate_hz": 0}, "positive"),
        ({"block_rate_hz": 1, "data": 5}, "first axis"),
        ({"dtype": "O"}, "dtype"),
        ({"dtype": "i1,i1"}, "dtype"),
        ({"dtype": None}, "dtype"),
        ({"shape": [1 << 30] * 8}, "4 bytes came"),
        ({"shape": [-2, -1]}, "shape"),
        ({"shape": [1] * 8 + [2]}, "shape"),
        ({"data": b"123"}, "3 bytes came"),
        ({"data": []}, "empty"),
        ({"data": [1, None]}, "not a number"),
        ({"data": [[1], 2]}, "equal length"),
        ({"data": [[[[[[[[[1]]]]]]]]]}, "8 deep"),
        ({"data": {"x": 1}}, "no value"),
    ],
)
def test_a_broken_message_is_counted_with_its_cause_and_spares_its_neighbours(change, words):
    good = {"t_ns": 1, **RAW}
    kept = decoded([message(**good), message(**good | change), message(**good)])
    assert kept.count("a") == 2
    assert kept.reception["a"].rejected == {"malformed": 1}
    assert words in kept.reception["a"].last_problem


def _nested_claims(depth):
    return b"\x81\xa4t_ns" + b"\xdd\x00\x0f\x00\x00" * depth + bytes(1 << 20)


@pytest.mark.parametrize(
    ("frames", "settings"),
    [
        (lambda: [b"a"], {}),
        (lambda: sample("a", 1) + [b""] * 10_000, {}),
        (lambda: [b"a", b"\x81\xa4t_ns\xdd\xff\xff\xff\xff", b""], {}),
        (lambda: [b"a", _nested_claims(500), b""], {}),
        (lambda: [b"a", b"\x81\xa1x" + b"\x91" * 100_000 + b"\0", b""], {}),
        (lambda: message(t_ns=1, data=["x" * 100_000] + [0] * 100_000), {}),
        (lambda: sample("a", 1, np.zeros(1 << 18)), {"max_message_mib": 1}),
        (lambda: sample("a", 1, np.zeros(MAX_BLOCK_SAMPLES + 1), block_rate_hz=1), {}),
        (lambda: [b"[" * 100_000], {"sender": "json"}),
        (lambda: [b"[" + b"0," * (3 << 20) + b"0]"], {"sender": "json"}),
        (lambda: [b"9" * 400], {"sender": "json"}),
    ],
)
def test_limits_refuse_without_allocating(frames, settings):
    frames = frames()
    tracemalloc.start()
    kept = decoded([frames], **settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert kept.reception["a"].rejected.total() == 1
    assert peak < 8 << 20


def test_a_header_of_millions_of_entries_is_too_large():
    assert decoded([message(t_ns=1, data=[[0] * 1000] * 3000)]).reception["a"].rejected == {"too-large": 1}


@pytest.mark.parametrize("inline", [False, True])
def test_loss_is_known_only_from_seq(inline):
    def lost(counters):
        make = (lambda seq: message(t_ns=1, data=1, seq=seq)) if inline else (lambda seq: sample("a", 1, seq=seq))
        return decoded([make(seq) for seq in counters]).reception["a"].lost_messages

    assert lost([None, None]) is None
    assert lost([5, 6]) == 0
    assert lost([5, 8, 9, 0, 2]) == 3


def test_a_change_of_shape_splits_the_block_so_that_the_timeline_can_count_it():
    kept = decoded([sample("a", 1), sample("a", [2], [[1, 2]]), sample("a", 3, [1]), sample("a", 4)])
    assert [(block.data.shape, block.messages) for block in kept.blocks["a"]] == [((2, 2), 2), ((1, 1), 1), ((1, 2), 1)]


@given(st.data(), st.sampled_from(["bool", "uint8", "int64", "float16", "float32"]), st.booleans())
def test_the_fast_lane_agrees_with_the_general_decoder(data, dtype, as_blocks):
    shape = data.draw(arrays.array_shapes(min_dims=int(as_blocks), max_dims=3, max_side=3))
    stamps = arrays.arrays(np.int64, shape[:as_blocks])
    sent = data.draw(st.lists(st.tuples(stamps, arrays.arrays(dtype, shape)), min_size=1, max_size=4))
    messages = [native.encode("a", values, t_ns=t_ns.tolist()) for t_ns, values in sent]
    fast, _ = native.decode_uniform(messages, 1 << 20)
    (general,) = decoded([*messages, [b"a"]]).blocks["a"]
    assert fast.t_ns.tolist() == general.t_ns.tolist() == np.ravel([t_ns for t_ns, _ in sent]).tolist()
    assert fast.data.tobytes() == general.data.tobytes() == b"".join(values.tobytes() for _, values in sent)
    assert (fast.data.shape, fast.data.dtype, fast.messages) == (general.data.shape, general.data.dtype, len(sent))


@pytest.mark.parametrize("dtype", ["float32", "complex128", ">i2"])
def test_an_empty_block_of_impossible_samples_is_counted(dtype):
    header = {"t_ns": [], "dtype": dtype, "shape": [0, 2**30, 2**30, 2**30]}
    kept = decoded([[b"a", msgpack.packb(header), b""], sample("a", 1)])
    assert (kept.reception["a"].rejected, kept.count("a")) == ({"too-large": 1}, 1)


def test_a_null_message_is_called_that():
    for settings in ({}, {"value_fields": ["x"]}):
        reception = decoded([[b"null"]], sender="json", **settings).reception["a"]
        assert reception.last_problem.startswith("the message is null")


def test_only_a_label_may_be_text():
    texts = [native.encode("a", np.array("walk"), t_ns=1), native.encode("a", np.array(["sit", "ré"]), t_ns=[2, 2])]
    kept = decoded([*texts, message(t_ns=3, data="x" * 257), message(t_ns=4, data=["x", 1])], role="label")
    assert (kept.t_ns("a").tolist(), kept.data("a").tolist()) == ([1, 2, 2], ["walk", "sit", "ré"])
    assert kept.reception["a"].rejected == {"too-large": 1, "malformed": 1}
    assert 'role = "label"' in decoded(texts).reception["a"].last_problem
