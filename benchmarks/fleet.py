"""How `coincide fleet` grows with its rigs and its workers: python -m benchmarks.fleet [CASE]...

A case is RIGSxWORKERS, or RIGSxWORKERSxROWS. Each rig is five hourly tags, of which one is biased in the last tenth.
The driver is the command's own process. CPU time is that of the driver and of all the processes that replay.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from coincide.config.memory import MIB
from coincide.simulation.tags import plant_readings

CASES = ("10x1", "10x2", "100x2")
COLUMNS = ("Rigs", "Workers", "Rows", "Wall, s", "CPU, s", "Driver's CPU, s", "Driver, MiB", "Worker, MiB", "Rig, MiB")
SAMPLE_S = 0.1


def write_rigs(folder, rigs, rows):
    folder.mkdir()
    for number in range(rigs):
        tags = plant_readings(number, rows, tags=5)
        tags[-rows // 10 :, 1] += tags[:, 1].std()
        table = np.column_stack([1_700_000_000 + 3600 * np.arange(rows), tags])
        np.savetxt(folder / f"rig{number}.csv", table, "%.10g", ",", header="time,a,b,c,d,e", comments="")


def watch(line):
    """The CPU time and the peak memory of each process, the driver's first."""
    driver = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    cpu_s = {}
    peak_bytes = {}
    while driver.poll() is None:
        with suppress(psutil.Error):
            for process in (driver, *driver.children()):
                cpu_s[process.pid] = sum(process.cpu_times()[:2])
                peak_bytes[process.pid] = max(peak_bytes.get(process.pid, 0), process.memory_info().rss)
        time.sleep(SAMPLE_S)
    if driver.returncode:
        sys.exit(f"The fleet ended with status {driver.returncode}.")
    return list(cpu_s.values()), list(peak_bytes.values())


def measure(rigs, workers, rows=150):
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "recordings")
        out = Path(scratch, "results")
        write_rigs(folder, rigs, rows)
        began_s = time.monotonic()
        words = ["fleet", folder, "--each", "--out", out, "--workers", str(workers)]
        cpu_s, peak_bytes = watch([sys.executable, "-m", "coincide", *words])
        wall_s = time.monotonic() - began_s
        stored_bytes = sum(path.stat().st_size for path in out.rglob("*"))
    sizes_mib = [size / MIB for size in (peak_bytes[0], max(peak_bytes[1:]), stored_bytes / rigs)]
    figures = (wall_s, sum(cpu_s), cpu_s[0], *sizes_mib)
    return [str(rigs), str(workers), str(rows), *(f"{figure:.1f}" for figure in figures)]


def main():
    print("|", " | ".join(COLUMNS), "|")
    print("|---" * len(COLUMNS) + "|")
    for case in sys.argv[1:] or CASES:
        print("|", " | ".join(measure(*map(int, case.split("x")))), "|", flush=True)


if __name__ == "__main__":
    main()
