"""Gives freed memory back to the system, so that months of passing peaks do not add up to the daemon's size.

A refit needs tens of MiB for a moment. glibc keeps freed pages that lie below any still in use, unless it is asked.
"""

import asyncio
import ctypes
import platform

TRIM_EVERY_S = 10.0


def trim() -> None:
    """Other C libraries have no such call."""
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


async def keep_trimmed() -> None:
    while True:
        await asyncio.sleep(TRIM_EVERY_S)
        await asyncio.to_thread(trim)
