"""How much of the machine training and analysis take."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

MAX_THREADS = 8


def training_threads() -> dict[str, str]:
    """The environment for torch and NumPy, unless the user has set it."""
    return {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(spare_cores())}


@contextmanager
def limited_threads() -> Iterator[None]:
    """Runs the core with as many threads as the daemon gives it, and then hands the caller's settings back.

    NumPy, SciPy and torch each start a thread for every core. The core goes back and forth between them with small
    matrices, so those threads would mostly wait for each other.
    """
    import torch  # The commands import this module to set the environment that torch reads when it is imported.

    callers_threads = torch.get_num_threads()
    if not os.environ.get("OMP_NUM_THREADS"):
        torch.set_num_threads(min(callers_threads, spare_cores()))
    try:
        with _linear_algebra().limit(limits=1):
            yield
    finally:
        torch.set_num_threads(callers_threads)


@cache
def _linear_algebra() -> ThreadpoolController:
    """Finding the libraries takes longer than a brief feed, so it is done once, when both have been loaded."""
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")


@cache
def spare_cores() -> int:
    """One is left free. Threads spin while they wait for each other, so one that loses its core stalls them all."""
    return max(1, min(usable_cores() - 1, MAX_THREADS))


def usable_cores() -> int:
    """A container sees every core of its host, but may use only its quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores
