import numpy as np
import torch

from coincide.fusion import runs
from coincide.fusion.towers.buffer.replay import MAX_CHUNKS, ReplayBuffer
from coincide.fusion.towers.training.device_buffer import DeviceReplayBuffer
from tests.fusion.rigs import LAGS, counting

SPECS = {name: batch.spec for name, batch in counting(0, 1).sensors.items()}


def filled(pieces, limit_bytes):
    """A buffer, and a store that was kept in step with it."""
    buffer, store = ReplayBuffer(limit_bytes), DeviceReplayBuffer(torch.device("cpu"))
    for piece in pieces:
        store.add(buffer.add(piece, LAGS), piece)
        for number in buffer.evict():
            store.remove(number)
        assert buffer.size_bytes <= limit_bytes
    return buffer, store


def draw(store, count=20):
    return list(store.batches(SPECS, LAGS, count, 64, torch.Generator().manual_seed(0)))


def test_a_full_buffer_keeps_the_recent_and_an_even_sample_of_the_past():
    buffer, store = filled((counting(100 * i, 100) for i in range(1200)), 500_000)
    numbers = list(buffer.chunks)
    assert numbers[0] == 1
    assert numbers[-5:] == [296, 297, 298, 299, 300]
    assert np.diff(numbers).max() <= 3 * 300 / len(numbers)
    assert all(runs.span_ns(chunk) > LAGS.greatest_ns for chunk in buffer.chunks.values())
    assert store.sizes == {number: len(chunk.t_ns) for number, chunk in buffer.chunks.items()}


def test_batches_hold_coincident_rows_and_lagged_negatives_after_evictions():
    _, store = filled((counting(100 * i, 100) for i in range(100)), 150_000)
    for batch in draw(store):
        single, windows = batch.inputs
        assert torch.equal(windows, single + torch.arange(-4, 1))
        ticks = single.view(batch.together.shape)
        lags = (ticks[:, :, None] - ticks[:, None]).abs()[batch.apart]
        assert lags.min() >= 20
        assert lags.max() <= 200
        assert len(lags.unique()) > 50


def test_no_negative_spans_a_clock_reset():
    later = counting(0, 300, segment=1)
    later.sensors["a"].samples[:] += 10_000
    _, store = filled([counting(0, 300), later], 10**6)
    for batch in draw(store):
        is_later = batch.inputs[0].view(batch.together.shape) >= 10_000
        assert torch.equal(is_later.all(1), is_later.any(1))


def test_a_sensor_missing_from_a_chunk_is_absent_from_its_rows():
    _, store = filled([counting(0, 400), runs.without(counting(400, 400), ["w"]), counting(800, 400)], 10**6)
    for batch in draw(store):
        ticks, has_window = batch.inputs[0][:, 0], batch.present[1].flatten()
        assert torch.equal(has_window, (ticks < 400) | (ticks >= 800))
        assert torch.equal(batch.inputs[1][has_window, -1], ticks[has_window])


def test_small_chunks_are_limited_in_number_and_still_span_all_of_history():
    chunk = counting(0, 1)
    buffer = ReplayBuffer(1 << 28, dict.fromkeys(range(1, 20_000), chunk))
    buffer.evict()
    assert len(buffer.chunks) == MAX_CHUNKS
    assert min(buffer.chunks) == 1
    assert np.diff(list(buffer.chunks)).max() <= 8
