import json

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coincide.adapters.live.offers import offers_of_message
from coincide.adapters.wire import mqtt_payloads
from coincide.adapters.wire.limits import REJECT_REASONS
from coincide.adapters.wire.mqtt_payloads import RECEIPT, Age, MqttReader
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config import RigConfig, SensorConfig
from tests.adapters.wire.rig import Kept, decoded

BROKER = "mqtt://127.0.0.1:1"
RECEIVED_NS, NOON_NS = 42, 1_700_000_000_000_000_000


def message(payload, age=Age.FRESH):
    return [
        b"a",
        RECEIPT.pack(RECEIVED_NS, age),
        payload if isinstance(payload, bytes) else json.dumps(payload).encode(),
    ]


def heard(*messages, **sensor):
    return decoded(list(messages), connect=BROKER, **sensor)


@pytest.mark.parametrize(
    ("payload", "sensor", "t_ns", "data"),
    [
        (b"21.5", {}, RECEIVED_NS, 21.5),
        (b" +.5e1\r\n\0", {}, RECEIVED_NS, 5),
        (b"true", {}, RECEIVED_NS, 1),
        ([1, 2], {}, RECEIVED_NS, [1, 2]),
        ({"data": 3}, {}, RECEIVED_NS, 3),
        ({"t": 1.5, "data": 3}, {}, 1_500_000_000, 3),
        ({"t_ns": NOON_NS + 1, "data": [3]}, {}, NOON_NS + 1, [3]),
        ({"t": 1_700_000_000_001, "data": 3}, {"time_unit": "ms"}, NOON_NS + 10**6, 3),
        ({"t": "2023-11-14T23:13:20.123456789+01:00", "data": 3}, {}, NOON_NS + 123_456_789, 3),
        (
            {"at": "2023-11-14T22:13:20Z", "m": {"x": 1, "y": 2}},
            {"time_field": "at", "value_fields": ["m.y", "m.x"]},
            NOON_NS,
            [2, 1],
        ),
        ({"t": "2023-11-14T22:13:20", "data": 3}, {"time_source": "arrival"}, RECEIVED_NS, 3),
        (msgpack.packb({"v": 3}), {"sender": "msgpack", "value_fields": ["v"]}, RECEIVED_NS, 3),
        ({"t": "2023-11-14 23:13:20", "data": 3}, {"time_zone": "Europe/Berlin"}, NOON_NS, 3),
        (b"walking", {"role": "label"}, RECEIVED_NS, "walking"),
        ({"t": 1, "data": "säge"}, {"role": "label"}, 10**9, "säge"),
    ],
)
def test_payloads(payload, sensor, t_ns, data):
    kept = heard(message(payload), **sensor)
    assert (kept.t_ns("a").tolist(), kept.data("a").tolist()) == ([t_ns], [data])


@pytest.mark.parametrize(
    ("bad", "reason", "words"),
    [
        (message(b""), "no-value", "empty"),
        (message(b"null"), "no-value", "null"),
        (message(b"nan"), "no-value", "finite"),
        (message(b"offline"), "no-value", "offline"),
        (message({"data": None}), "no-value", "null"),
        (message(b"5", Age.RETAINED), "old", "retained"),
        (message({"t": 1, "data": 5}, Age.RETAINED), "old", "retained"),
        (message(b"5", Age.BACKLOG), "old", "all at once"),
        (message({"t": 1_700_000_000_000, "data": 5}), "malformed", 'time_unit = "ms"'),
        (message({"t": "01/02/2023 22:13:20", "data": 5}), "malformed", "more than one way"),
        (message({"value": 5}), "malformed", "value_fields"),
        (message(b'{"data": '), "malformed", "not JSON"),
    ],
)
def test_what_is_never_data(bad, reason, words):
    kept = heard(message(b"1"), bad, hold=True)
    reception = kept.reception["a"]
    assert (kept.data("a").tolist(), reception.rejected) == ([1], {reason: 1})
    assert words in reception.last_problem
    assert reception.lapsed == (reason == "no-value")
    assert not heard(bad, message(b"1"), hold=True).reception["a"].lapsed


def test_a_local_time_that_comes_twice_is_not_guessed():
    kept = heard(message({"t": "2023-10-29T02:30:00", "data": 3}), time_zone="Europe/Berlin")
    assert "clocks of Europe/Berlin change" in kept.reception["a"].last_problem


def test_a_stamped_backlog_is_kept_and_a_topic_keeps_to_its_clock():
    kept = heard(message({"t": 1, "data": 5}, Age.BACKLOG), message(b"0"))
    assert (kept.data("a").tolist(), kept.reception["a"].rejected) == ([5], {"malformed": 1})


def test_a_reference_that_is_sent_again_counts_once():
    first, second = message({"t": 1, "data": 5}), message({"t": 2, "data": 5})
    kept = heard(first, second, first, role="reference")
    assert (kept.count("a"), kept.reception["a"].rejected) == (2, {"old": 1})


def test_many_tags_share_one_parse_and_a_held_one_may_be_left_out(monkeypatch):
    parsed, parse = [], mqtt_payloads.parse_text
    monkeypatch.setattr(mqtt_payloads, "parse_text", lambda payload: parsed.append(payload) or parse(payload))
    tags = {f"tag{index}": float(index) for index in range(100)}
    sensors = {name: {"connect": BROKER, "topic": "a", "value_fields": [name], "hold": True} for name in tags}
    kept = Kept()
    blocks = dict(
        TopicRouter(list(tags), RigConfig(sensors=sensors), kept.reception).decode(
            [message(tags), message({"tag3": 9.0})], 0
        )
    )
    assert {name: block.data.tolist() for name, block in blocks.items()} == {
        name: [value] for name, value in tags.items()
    } | {"tag3": [3, 9]}
    assert len(parsed) == 2
    assert not any(reception.rejected for reception in kept.reception.values())


@pytest.mark.parametrize(
    ("payload", "sensor", "has_stamp"),
    [
        (b'{"t": 1, "data": 5}', {}, True),
        (b'{"at": 1, "data": 5}', {"time_field": "at"}, True),
        (b'{"t": 1, "data": 5}', {"time_source": "arrival"}, False),
        (b"5", {}, False),
        (b'{"t": ', {}, False),
    ],
)
def test_a_stamp_is_seen_before_a_payload_is_read(payload, sensor, has_stamp):
    assert MqttReader(SensorConfig(connect=BROKER, **sensor), {}, None).has_stamp(payload) == has_stamp


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["x", "\ud800", "0001-01-01T00:00+01:00", 1.7e12]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["t", "ts", "t_ns", "data", "x"]), inner)
    ),
    max_leaves=5,
)


@pytest.mark.slow
@given(json_values | st.binary(max_size=12), st.sampled_from(["input", "label"]))
def test_any_payload_is_a_block_or_is_counted(payload, role):
    kept = heard(message(payload), role=role)
    assert set(kept.reception["a"].rejected) <= set(REJECT_REASONS)
    assert len(kept.blocks["a"]) + kept.reception["a"].rejected.total() <= 1
    msgpack.packb([kept.reception["a"].last_problem, *(block.data.tolist() for block in kept.blocks["a"])])
    offers_of_message("a", {}, payload, each=role == "label")


@pytest.mark.parametrize("each", [False, True])
@pytest.mark.parametrize(
    ("stamp", "t_ns"),
    [
        ({"ts": 1_700_000_000_000}, NOON_NS),
        ({"meta": {"Timestamp": "2023-11-14T22:13:20Z"}}, NOON_NS),
        ({"t_ns": 5}, 5),
        ({"Time": "2023-11-14T22:13:20"}, RECEIVED_NS),
        ({"time": 12345}, RECEIVED_NS),
        ({}, RECEIVED_NS),
    ],
)
def test_what_is_offered_reads_the_message(stamp, t_ns, each):
    payload = stamp | {"id": "pump", "amps": 3, "motor": {"xy": [4, 5]}}
    offers = offers_of_message("a", {}, payload, each=each)
    assert [offer.name for offer in offers] == (["amps", "motor.xy_0", "motor.xy_1"] if each else ["a"])
    values = []
    for offer in offers:
        kept = heard(message(payload), **offer.settings)
        assert kept.t_ns("a").tolist() == [t_ns]
        values += np.ravel(kept.data("a")[0])[offer.settings.get("channels", slice(None))].tolist()
    assert values == [3, 4, 5]
