"""Refuses a small compressed file that would unpack to fill the memory or the disk."""

import zipfile
from pathlib import Path

from coincide.errors import UserError

MAX_UNPACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 256 << 20


def limit_unpacking(path: Path, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(ALWAYS_UNPACKED_BYTES, MAX_UNPACKING_RATIO * path.stat().st_size):
        raise UserError(
            f"{path} unpacks to about {unpacked_bytes >> 20:,} MiB, over {MAX_UNPACKING_RATIO} times its size. "
            "If that is meant, save it without compression."
        )


def limit_unzipping(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        limit_unpacking(path, sum(member.file_size for member in archive.infolist()))
