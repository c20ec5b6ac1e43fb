"""Peak memory when a recording is ten times as long: python -m benchmarks.recordings [CASE...]

Each case runs in a fresh process, on Linux. A format's case reads every sample of two sensors through the feed.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import pandas as pd
import soundfile
import wfdb
from PIL import Image

from coincide.simulation import vector_rig
from tests.adapters.recordings.files import Ros, write_edf, write_npz, write_xdf

READ = """
import sys
from pathlib import Path
from coincide.adapters.recordings import open_recording
recording = open_recording([Path(sys.argv[1])], sensors=sys.argv[2:])
assert sum(len(block.t_ns) for _, blocks in recording.slices() for block in blocks.values())
"""
COMMAND = "import sys; from coincide.cli import main; main(sys.argv[1:], standalone_mode=False)"
PEAK = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


def csv(folder, scale):
    rows = np.column_stack([np.arange(200_000 * scale) / 1000, noise(200_000 * scale, 4)])
    np.savetxt(folder / "rig.csv", rows, "%.4f", ",", header="t,a,b,c,d", comments="")
    return READ, folder / "rig.csv", "x=a,b", "y=c,d"


def npz(folder, scale):
    stream = np.arange(200_000 * scale) * 10**5, noise(200_000 * scale, 4)
    return READ, write_npz(folder / "rig.npz", a=stream, b=stream)


def parquet(folder, scale):
    columns = {"t": np.arange(200_000 * scale) / 1000, "a": noise(200_000 * scale), "b": noise(200_000 * scale)}
    pd.DataFrame(columns).to_parquet(folder / "rig.parquet", row_group_size=100_000)
    return READ, folder / "rig.parquet", "x=a", "y=b"


def hdf5(folder, scale):
    with h5py.File(folder / "rig.h5", "w") as file:
        file["t"], file["a"], file["b"] = np.arange(200_000 * scale) / 10_000, *noise(2, 200_000 * scale, 4)
    return READ, folder / "rig.h5"


def wav(folder, scale):
    soundfile.write(folder / "rig.wav", noise(48_000 * 20 * scale, 2), 48_000)
    return READ, folder / "rig.wav", "a=1", "b=2"


def edf(folder, scale, suffix="edf"):
    signal = noise(1_000_000 * scale), 10_000
    return READ, write_edf(folder / f"rig.{suffix}", {"a": signal, "b": signal})


def bdf(folder, scale):
    return edf(folder, scale, "bdf")


def physionet(folder, scale):
    signals = noise(500_000 * scale, 2)
    wfdb.wrsamp("rig", 10_000, ["mV"] * 2, ["a", "b"], signals, fmt=["16"] * 2, write_dir=str(folder))
    return READ, folder / "rig.hea"


def xdf(folder, scale):
    stream = np.arange(30_000 * scale) / 1000, noise(30_000 * scale, 32).astype(np.float32)
    return READ, write_xdf(folder / "rig.xdf", {"a": stream, "b": stream})


def bag(folder, scale, kind="ros1"):
    ros = Ros(kind)
    pixels = np.zeros((64, 64), np.uint8)
    stamps_ns = range(0, 3500 * scale * 10**6, 10**6)
    return READ, ros.write(folder, ((topic, t, ros.image(t, pixels, "mono8")) for t in stamps_ns for topic in "ab"))


def db3(folder, scale):
    return bag(folder, scale, "sqlite3")


def mcap(folder, scale):
    return bag(folder, scale, "mcap")


def images(folder, scale):
    Image.fromarray(np.zeros((120, 160), np.uint8)).save(folder / "frame.png")
    (folder / "stamps.txt").write_text("".join(f"{i / 30:.4f} frame.png\n" for i in range(1500 * scale)))
    return READ, folder


def align(folder, scale):
    stream = np.arange(50_000 * scale) * 10**6, np.zeros(50_000 * scale)
    return COMMAND, "align", write_npz(folder / "rig.npz", a=stream, b=stream), "--out", folder / "out.npz"


def replay(folder, scale):
    """With the least memory budget, since the replay buffer is meant to grow until it is full."""
    rig = vector_rig(0, 60 * scale).save(folder / "rig.npz")
    return (
        COMMAND,
        "replay",
        rig,
        "--out",
        folder / "out.npz",
        "--set=memory.budget_mib=16",
        "--set=learning.steps_per_s=2",
    )


def measured(case, scale):
    with TemporaryDirectory() as scratch:
        script, *words = case(Path(scratch), scale)
        size = sum(file.stat().st_size for file in Path(scratch).rglob("*"))
        done = subprocess.run([sys.executable, "-c", script + PEAK, *words], check=True, stdout=subprocess.PIPE)
    return size / 2**20, int(done.stdout.split()[-1]) / 2**10


def main():
    print("| Case | File, MiB | Peak memory, MiB | Ratio |\n|---|---|---|---|")
    for case in (csv, parquet, npz, hdf5, wav, edf, bdf, physionet, xdf, bag, db3, mcap, images, align, replay):
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            short, before = measured(case, 1)
            long, after = measured(case, 10)
            figures = f"{short:.1f} to {long:.1f} | {before:.0f} to {after:.0f} | {after / before:.2f}"
            print(f"| {case.__name__} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
