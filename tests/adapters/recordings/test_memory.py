"""Ten times the length takes about the same memory. benchmarks.recordings measures every format at real sizes."""

import tracemalloc

import numpy as np
import pytest

from coincide.adapters.recordings import open_recording
from coincide.adapters.results import rows_file
from tests.adapters.recordings.files import write_edf, write_npz


def table(folder, scale):
    (folder / "rig.csv").write_text("t,x\n" + "".join(f"{i / 1000},{i:80}\n" for i in range(4000 * scale)))
    return folder / "rig.csv"


def npz(folder, scale):
    return write_npz(folder / "rig.npz", x=(np.arange(10_000 * scale) * 10**5, np.zeros(10_000 * scale)))


def bdf(folder, scale):
    return write_edf(folder / "rig.bdf", {"x": (np.sin(np.arange(300_000 * scale)), 100_000)})


def peak_bytes(path):
    """Of copying the recording to a file of rows."""
    recording = open_recording([path])
    tracemalloc.start()
    try:
        with rows_file(path.with_name("out.npz"), {"t_ns": np.empty(0, np.int64)}) as write:
            for _, blocks in recording.slices():
                write({"t_ns": next(iter(blocks.values())).t_ns})
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("record", [table, npz, bdf])
def test_memory_is_flat(tmp_path, monkeypatch, record):
    monkeypatch.setattr("coincide.adapters.recordings.stream.BLOCK_SAMPLES", 200)
    # Each chunk leaves an index entry of about 1 kB, which must stay small beside the chunk, as it is at real sizes.
    monkeypatch.setattr("coincide.adapters.recordings.tables.lines.CHUNK_CHARACTERS", 1 << 17)
    monkeypatch.setattr("coincide.adapters.recordings.spool.MEMORY_BYTES", 1)
    monkeypatch.setattr("coincide.adapters.results.BATCH_ROWS", 200)
    peak_bytes(record(tmp_path, 1))  # the first run also imports
    assert peak_bytes(record(tmp_path, 10)) < 1.3 * peak_bytes(record(tmp_path, 1))
