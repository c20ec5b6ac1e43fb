import gc
import platform
import weakref

import numpy as np
import psutil
import pytest

from coincide.config.memory import MIB
from coincide.daemon import heap


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is asked to give pages back.")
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
