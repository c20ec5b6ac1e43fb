import numpy as np
import pytest

from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Block
from coincide.simulation import FAULT_KINDS, Fault, FaultInjector, faults, rotated

ORIGIN_NS = 1_700_000_000 * NS_PER_S
RAMP = Block(ORIGIN_NS + np.arange(1000) * NS_PER_S // 10, np.arange(1000.0))
"""100 s at 10 Hz, each reading being its own number."""


def pieces(block, size):
    return [Block(block.t_ns[i : i + size], block.data[i : i + size]) for i in range(0, len(block.t_ns), size)]


def spoil(spec, block=RAMP, size=1000):
    injector = FaultInjector(Fault.parse(spec), ORIGIN_NS)
    return np.concatenate([injector.apply(piece).data for piece in pieces(block, size)])


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_fault_keeps_to_its_time_however_the_stream_is_cut(kind):
    whole = spoil(f"{kind}@60-70")
    assert np.flatnonzero(whole != RAMP.data).tolist() == list(range(600 + (kind == "drift"), 700))
    for size in (1, 7, 300):
        np.testing.assert_array_equal(spoil(f"{kind}@60-70", size=size), whole)


def test_each_kind_reads_as_described():
    assert set(spoil("freeze@60")[600:]) == {599}
    np.testing.assert_array_equal(spoil("slip:2.5@60")[600:], RAMP.data[575:-25])
    assert spoil("unrelated@60")[600:].max() <= 300
    noise = spoil("noise@60")[600:]
    assert (noise.mean(), noise.std()) == pytest.approx((300, 173), rel=0.1)


def test_a_transmitter_is_off_by_the_size_given_or_by_its_spread():
    np.testing.assert_allclose((spoil("bias:-2.5@60") - RAMP.data)[600:], -2.5)
    np.testing.assert_allclose((spoil("bias@60") - RAMP.data)[600:], RAMP.data[:600].std())
    np.testing.assert_allclose((spoil("drift:10@60-70") - RAMP.data)[600:700], np.arange(100) / 10)
    np.testing.assert_allclose(spoil("gain:0@60")[600:], 0)


def test_one_channel_alone_can_be_spoiled():
    block = Block(RAMP.t_ns, np.ones((1000, 3), np.int16))
    spoiled = FaultInjector(Fault("gain", 60, size=1e6, channel=1), ORIGIN_NS).apply(block)
    assert spoiled.data[-1].tolist() == [1, 32767, 1]
    with pytest.raises(UserError, match="no channel 3"):
        FaultInjector(Fault("bias", 60, channel=3), ORIGIN_NS).apply(block)


def test_noise_stays_in_the_range_of_a_picture():
    bright = np.random.default_rng(0).choice(np.uint8([255, 255, 255, 200]), (1000, 2, 2))
    noisy = spoil("noise@60", Block(RAMP.t_ns, bright))
    assert noisy.dtype == np.uint8
    assert noisy.min() > 100


def test_only_so_much_of_the_past_is_kept(monkeypatch):
    monkeypatch.setattr(faults, "MAX_HISTORY_BYTES", 800)
    assert spoil("unrelated@60", size=10)[600:].min() == 490


@pytest.mark.parametrize("spec", ["melt@1", "freeze", "freeze@9-3", "freeze@0", "noise:2@5", "slip:0@5", "noise@nan"])
def test_a_bad_fault_is_explained(spec):
    with pytest.raises(UserError, match="KIND@START-STOP"):
        Fault.parse(spec)


@pytest.mark.parametrize("size", [1, 64, 1000])
def test_rotation_keeps_the_stamps(size):
    t_ns, data, _ = zip(*rotated(lambda: pieces(RAMP, size), 1 / 3), strict=True)
    np.testing.assert_array_equal(np.concatenate(t_ns), RAMP.t_ns)
    np.testing.assert_array_equal(np.concatenate(data), np.roll(RAMP.data, -333))


def test_rotation_leaves_out_samples_of_a_rarer_shape():
    t_ns = np.arange(7)
    blocks = [Block(t_ns[:1], np.ones((1, 5))), Block(t_ns[1:4], np.arange(3)), Block(t_ns[4:], np.arange(3, 6))]

    stamps, data, _ = zip(*rotated(lambda: blocks, 1 / 3), strict=True)

    assert np.concatenate(stamps).tolist() == [1, 2, 3, 4, 5, 6]
    assert np.concatenate(data).tolist() == [2, 3, 4, 5, 0, 1]
