import gzip
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coincide.adapters.live.inbox import Inbox
from coincide.adapters.live.sparkplug import MetricAddress, SparkplugHost
from coincide.adapters.live.sparkplug_payloads import MAX_PAYLOAD_BYTES
from coincide.adapters.live.sparkplug_survey import SparkplugSurvey
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config import RigConfig
from tests.adapters.live.sparkplug_node import NOW_MS, birth, compressed, data
from tests.adapters.wire.rig import Kept

SECOND = 10**9
FLOW = {"name": "Flow", "alias": 1, "datatype": 10, "double_value": 1.0}


class Plant(Kept):
    """The sensor `a` is the metric Flow of the device pump."""

    def __init__(self, **settings):
        super().__init__()
        sensor = {"connect": "mqtt://127.0.0.1:1", "topic": "spBv1.0/plant/DDATA/edge/pump", "metric": "Flow"}
        config = RigConfig(sensors={"a": sensor | settings})
        self.inbox, self.router = (
            Inbox(config.sensors, 1 << 20, lambda: None),
            TopicRouter(["a"], config, self.reception),
        )
        self.host, self.a = (
            SparkplugHost({"a": MetricAddress.of("a", config.sensors["a"])}, self.inbox),
            self.reception["a"],
        )

    def hear(self, kind, raw, device="pump", is_retained=False):
        topic = f"spBv1.0/plant/{kind}/edge" + (f"/{device}" if kind[0] == "D" else "")
        self.host.hear(topic, raw, 0, is_retained=is_retained)
        self.drain()

    def drain(self):
        for name, block in self.router.decode(self.inbox.take(1000, 1 << 20), 0):
            self.push(name, block, 0)

    def born(self, metric=FLOW, session=1):
        self.hear("NBIRTH", birth(0, session=session))
        self.hear("DBIRTH", data(1, metric))
        return self

    def asks(self, at_s):
        requests = list(map(str, self.host.review(at_s * SECOND)))
        self.drain()
        return requests == ["spBv1.0/plant/NCMD/edge"]


@pytest.mark.parametrize(
    ("datatype", "sent", "value"),
    [
        (1, {"int_value": 0xFF}, -1),
        (1, {"int_value": 0xFFFF_FF80}, -128),
        (2, {"int_value": 0xFFFE}, -2),
        (3, {"int_value": 0x8000_0000}, -(2**31)),
        (4, {"long_value": 2**64 - 3}, -3),
        (5, {"int_value": 0xFF}, 255),
        (7, {"long_value": 2**32 - 1}, 2**32 - 1),
        (8, {"long_value": 2**64 - 1}, 2**64 - 1),
        (9, {"float_value": -0.5}, -0.5),
        (11, {"boolean_value": False}, 0),
        (23, {"bytes_value": np.int16([-1, 2]).tobytes()}, [-1, 2]),
        (12, {"string_value": "fill"}, "fill"),
    ],
)
def test_types_come_from_the_birth(datatype, sent, value):
    plant = Plant(role="label").born({"name": "Flow", "alias": 1, "datatype": datatype} | sent)
    plant.hear("DDATA", data(2, {"alias": 1} | sent))
    assert plant.data("a").tolist() == [value]


def test_a_metrics_own_stamp_is_preferred_and_a_birth_holds_from_now():
    plant = Plant().born(FLOW | {"timestamp": 1000})
    plant.hear("DDATA", data(2, {"alias": 1, "double_value": 2, "timestamp": NOW_MS + 50}, ms=NOW_MS + 99))
    plant.hear("DDATA", data(3, {"name": "Flow", "double_value": 3}, ms=NOW_MS + 100))
    assert (plant.t_ns("a") // 10**6 - NOW_MS).tolist() == [1, 50, 100]


def test_aliases_are_those_of_the_latest_birth_and_data_without_one_asks_for_it():
    plant = Plant()
    assert plant.asks(0)
    plant.hear("DDATA", data(9, {"alias": 1, "double_value": 9}))
    assert (plant.count("a"), plant.a.rejected) == (0, {"incomplete": 1})
    assert [plant.asks(at_s) for at_s in (1, 5, 10, 15)] == [False, True, False, True]
    plant.born()
    plant.hear("NBIRTH", birth(0))
    plant.hear("DBIRTH", data(1, FLOW | {"alias": 2}, {"name": "Level", "alias": 1, "double_value": 0}))
    plant.hear("DDATA", data(2, {"alias": 1, "double_value": 8}, {"alias": 2, "double_value": 2}))
    assert plant.data("a").tolist() == [1, 1, 2]
    assert not plant.asks(1000)


def test_seq_wraps_spans_devices_and_shows_duplicates_and_losses():
    plant = Plant().born()
    for count in range(2, 300):
        plant.hear("DDATA", data(count % 256, ms=count), device="other")
    plant.hear("DDATA", raw := data(300 % 256, {"alias": 1, "double_value": 2}))
    plant.hear("DDATA", raw)
    assert (plant.count("a"), plant.a.rejected, plant.a.lost_messages, plant.asks(0)) == (2, {"old": 1}, 0, False)
    plant.hear("NDATA", data(304 % 256))
    assert (plant.asks(1), plant.a.lost_messages, plant.a.lapsed) == (False, 0, False)
    assert (plant.asks(2), plant.a.lost_messages, plant.a.lapsed) == (True, 3, True)
    plant.hear("NDATA", data(302 % 256))
    assert (plant.asks(5), plant.a.lost_messages) == (False, 3)


def reading(seq):
    return data(seq % 256, {"alias": 1, "double_value": seq}, ms=NOW_MS + seq)


@given(st.permutations(range(250, 262)))
def test_messages_that_come_out_of_order_are_put_back(order):
    plant = Plant()
    plant.hear("NBIRTH", birth(248))
    plant.hear("DBIRTH", data(249, FLOW))
    for seq in order:
        plant.hear("DDATA", reading(seq))
    assert (plant.asks(10), plant.a.lost_messages, plant.data("a").tolist()) == (False, 0, [1, *range(250, 262)])


def test_a_devices_birth_may_overtake_its_nodes():
    plant = Plant().born()
    plant.hear("DDATA", reading(2))
    plant.hear("DBIRTH", data(1, FLOW | {"double_value": 7}, ms=NOW_MS + 51))
    plant.hear("NBIRTH", data(0, ms=NOW_MS + 50))
    assert (plant.asks(10), plant.a.lost_messages, plant.data("a").tolist()) == (False, 0, [1, 2, 7])


def test_without_rebirths_a_loss_costs_only_the_hold_and_named_metrics_need_no_birth():
    plant = Plant(rebirth=False)
    assert not any(map(plant.asks, (0, 3)))
    assert "rebirth = false" in plant.a.last_problem
    plant.hear("DDATA", data(77, FLOW | {"double_value": 5}))
    assert (plant.data("a").tolist(), plant.a.lapsed) == ([5], False)
    plant.born().hear("DDATA", reading(4))
    assert (plant.asks(100), plant.a.lost_messages, plant.data("a").tolist()) == (False, 2, [5, 1, 4])


@pytest.mark.parametrize("pack", [zlib.compress, gzip.compress])
def test_compressed_payloads_are_read_within_a_limit(pack):
    plant = Plant().born()
    for body in (pack(reading(2)), pack(bytes(MAX_PAYLOAD_BYTES + 1)), pack(reading(3))[:-9], b"plain"):
        plant.hear("DDATA", compressed(body))
    assert (plant.data("a").tolist(), plant.a.rejected) == ([1, 2], {"too-large": 1, "malformed": 2})


@pytest.mark.parametrize(
    ("flags", "reason", "lapses"),
    [
        ({"is_null": True}, "no-value", True),
        ({"is_historical": True}, "old", False),
        ({"properties": {"keys": ["Quality"], "values": [{"int_value": 500}]}}, "bad-quality", True),
    ],
)
def test_what_is_never_data(flags, reason, lapses):
    plant = Plant().born()
    plant.hear("DDATA", data(2, {"alias": 1, "double_value": 0} | flags))
    assert (plant.count("a"), plant.a.rejected, plant.a.lapsed) == (1, {reason: 1}, lapses)


def test_only_the_death_of_this_session_ends_the_hold():
    plant = Plant().born(session=2)
    plant.hear("NDEATH", birth(None, session=1))
    assert not plant.a.lapsed
    plant.hear("NDEATH", birth(None, session=2))
    assert plant.a.lapsed
    assert not plant.born().a.lapsed
    plant.hear("DDEATH", data(2))
    assert plant.a.lapsed


def test_wrong_names_are_explained():
    assert "Did you mean 'Flow'" in Plant(metric="Flwo").born().a.last_problem
    plant = Plant(topic="spBv1.0/plant/DDATA/edge/pmup").born()
    plant.asks(10)
    assert "plant/edge/pmup has sent no birth" in plant.a.last_problem


@given(st.data())
def test_a_damaged_payload_never_raises(draw):
    quality = {"properties": {"keys": ["engUnit"], "values": [{"string_value": "m"}]}}
    raw = bytearray(data(2, FLOW | quality, {"alias": 1, "long_value": 2**63}))
    for _ in range(draw.draw(st.integers(1, 3))):
        raw[draw.draw(st.integers(0, len(raw) - 1))] = draw.draw(st.integers(0, 255))
    plant, raw = Plant().born(), bytes(raw[: draw.draw(st.integers(0, 2 * len(raw)))])
    for kind in ("DDATA", "DBIRTH", "NDEATH"):
        plant.hear(kind, raw)
    SparkplugSurvey().hear("spBv1.0/plant/NBIRTH/edge", raw)
    assert all(block.t_ns.dtype == np.int64 for block in plant.blocks["a"])
