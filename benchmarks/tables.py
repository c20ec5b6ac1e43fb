"""CPU time and peak memory of reading a long CSV, beside pandas: python -m benchmarks.tables [MILLIONS...]

Each reader runs in a fresh process, on Linux, and its imports count.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1], parse_dates=['time'])"
COINCIDE = """
import sys
from pathlib import Path
from coincide.adapters.recordings import open_recording
for source in open_recording([Path(sys.argv[1])], sensors=["p=a,b", "q=c,d"]).sources.values():
    assert sum(len(block.t_ns) for block in source.blocks())
"""
PEAK = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def write(path, millions):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, millions * 10**6, 10**6):
            stamps = np.datetime64("2026-03-01") + np.arange(first, first + 10**6) * np.timedelta64(10, "ms")
            frame = pl.DataFrame({"time": stamps} | {name: rng.random(10**6) for name in "abcd"})
            frame.write_csv(file, include_header=not first, float_precision=4)


def measured(script, path):
    before = os.times()
    done = subprocess.run([sys.executable, "-c", script + PEAK, path], check=True, stdout=subprocess.PIPE)
    return sum(os.times()[2:4]) - sum(before[2:4]), int(done.stdout) / 2**10


def main():
    print("| Rows | File, MiB | CPU s | pandas, CPU s | Ratio | Peak memory, MiB | pandas, MiB |\n" + "|---" * 7 + "|")
    for millions in map(int, sys.argv[1:] or (1, 10)):
        with TemporaryDirectory() as scratch:
            write(path := Path(scratch, "log.csv"), millions)
            ours_s, ours_mib = measured(COINCIDE, path)
            theirs_s, theirs_mib = measured(PANDAS, path)
            times = f"{ours_s:.1f} | {theirs_s:.1f} | {ours_s / theirs_s:.2f}"
            size = path.stat().st_size >> 20
            print(f"| {millions * 10**6:,} | {size} | {times} | {ours_mib:.0f} | {theirs_mib:.0f} |", flush=True)


if __name__ == "__main__":
    main()
