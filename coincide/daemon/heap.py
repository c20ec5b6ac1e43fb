"""Gives freed memory back to the system, so that months of passing peaks do not add up to the daemon's size.

A refit needs tens of MiB for a moment. glibc keeps freed pages that lie below any still in use, unless it is asked.
And Python looks for cycles of garbage only after so many new objects, which a steady daemon takes hours to make. Until
then each closed connection would stay, with all that it refers to.
"""

import asyncio
import ctypes
import gc
import platform
from functools import cache

TRIM_EVERY_S = 60.0


@cache
def _glibc() -> ctypes.CDLL | None:
    """Other C libraries have no call to trim the heap."""
    is_glibc = platform.system() == "Linux" and platform.libc_ver()[0] == "glibc"
    return ctypes.CDLL(None) if is_glibc else None


def trim() -> None:
    gc.collect()
    glibc = _glibc()
    if glibc:
        glibc.malloc_trim(0)


async def keep_trimmed() -> None:
    while True:
        await asyncio.sleep(TRIM_EVERY_S)
        await asyncio.to_thread(trim)
