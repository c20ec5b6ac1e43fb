"""Gives freed memory back to the system, so that months of passing peaks do not add up to the daemon's size.

A refit or a checkpoint needs tens of MiB for a moment. Three things would keep that memory:

- glibc keeps freed pages that lie below any still in use, unless it is asked for them.
- It gives each thread a heap of its own, whose top it keeps even when it is asked. So each worker thread would come to
  hold as much as the largest job that it has ever had.
- Python looks for cycles of garbage only after so many new objects, which a steady daemon takes hours to make.
"""

import asyncio
import ctypes
import gc
import platform
from functools import cache

TRIM_EVERY_S = 60.0
_M_ARENA_MAX = -8
"""From glibc's `malloc.h`."""


@cache
def _glibc() -> ctypes.CDLL | None:
    """Other C libraries have none of these calls."""
    is_glibc = platform.system() == "Linux" and platform.libc_ver()[0] == "glibc"
    return ctypes.CDLL(None) if is_glibc else None


def share_among_threads() -> None:
    """Call it before any thread is started."""
    glibc = _glibc()
    if glibc:
        glibc.mallopt(_M_ARENA_MAX, 1)


def trim() -> None:
    gc.collect()
    glibc = _glibc()
    if glibc:
        glibc.malloc_trim(0)


async def keep_trimmed() -> None:
    while True:
        await asyncio.sleep(TRIM_EVERY_S)
        await asyncio.to_thread(trim)
