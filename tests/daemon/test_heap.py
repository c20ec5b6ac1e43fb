import gc
import platform
import subprocess
import sys
import weakref

import numpy as np
import psutil
import pytest

from coincide.config.memory import MIB
from coincide.daemon import heap

needs_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is asked to give pages back.")

WORKER_WITH_A_LARGE_JOB = """
import threading, psutil
from coincide.daemon import heap

def job(mib):
    return len(b"x" * (mib << 20))

heap.share_among_threads()
job(30)  # After this, glibc takes blocks of that size from the heaps, and no longer maps each by itself.
before = psutil.Process().memory_info().rss
worker = threading.Thread(target=job, args=[25])
worker.start()
worker.join()
heap.trim()
print(psutil.Process().memory_info().rss - before)
"""


@needs_glibc
def test_what_a_worker_thread_has_freed_is_given_back():
    """It takes a new process, since heaps that threads already have are not merged."""
    assert int(subprocess.check_output([sys.executable, "-c", WORKER_WITH_A_LARGE_JOB])) < 5 * MIB


@needs_glibc
def test_freed_pages_between_live_ones_are_given_back():
    blocks = [b"x" * (MIB // 16 + number) for number in range(1024)]
    del blocks[1::2]
    before = psutil.Process().memory_info().rss
    heap.trim()
    assert before - psutil.Process().memory_info().rss > 16 * MIB


def test_garbage_that_refers_to_itself_is_freed_though_little_is_allocated():
    cycle = [np.ones(10)]
    cycle.append(cycle)
    array = weakref.ref(cycle[0])
    gc.collect()  # It has lived for a while, so only a full collection will find it.
    del cycle
    heap.trim()

    assert array() is None
