import numpy as np
import pytest

from coincide.adapters.live.mqtt_packets import PacketSplitter

PING_ANSWER = b"\xd0\x00"


def packet(kind, topic, payload):
    body = len(topic.encode()).to_bytes(2) + topic.encode() + payload
    digits = []
    rest = len(body)
    while rest > 127:
        rest, digit = divmod(rest, 128)
        digits.append(digit + 128)
    return bytes([kind, *digits, rest]) + body


@pytest.mark.parametrize("most_bytes", [1, 7, 100_000])
def test_messages_are_whole_and_in_order_wherever_the_stream_is_cut(most_bytes):
    rng = np.random.default_rng(1)
    sent = [("kühl", rng.bytes(size), size % 2 == 1) for size in (0, 1, 120, 121, 16_376, 16_377)]
    answered = packet(0x32, "a", b"\x00\x01 of QoS 1")
    stream = PING_ANSWER.join(packet(0x30 + is_retained, topic, payload) for topic, payload, is_retained in sent)
    stream += answered
    heard = []
    splitter = PacketSplitter(lambda *message: heard.append(message))
    for start in range(0, len(stream), most_bytes):
        splitter.feed(stream[start : start + most_bytes])
    assert heard == sent
    assert splitter.others == 5 * PING_ANSWER + answered


@pytest.mark.parametrize("stream", [b"\x30\xff\xff\xff\xff\x01", b"\x30\x03\x00\x09a", b"\x30\x00" + PING_ANSWER])
def test_a_malformed_packet_ends_the_connection(stream):
    with pytest.raises(ConnectionError):
        PacketSplitter(lambda *message: pytest.fail("It was passed on.")).feed(stream)
