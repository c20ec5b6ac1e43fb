"""How much of the machine training takes."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

MAX_THREADS = 8


def training_threads() -> dict[str, str]:
    """The environment for torch and NumPy, unless the user has set it.

    A core is left free. Their threads spin while they wait for each other, so one that loses its core stalls them all.
    """
    return {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, min(usable_cores() - 1, MAX_THREADS)))}


def usable_cores() -> int:
    """A container sees every core of its host, but may use only its quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores
