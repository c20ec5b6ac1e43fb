"""Checkpoint files, and the folder in which a daemon keeps them. Older ones go only after a newer one is safe."""

import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from coincide.adapters.migrations.checkpoint_1 import checkpoint_1_to_2
from coincide.adapters.migrations.checkpoint_2 import checkpoint_2_to_3
from coincide.adapters.state_files import DamagedFile, Format
from coincide.errors import UserError
from coincide.fusion.stored.checkpoint import Checkpoint

FORMAT = Format(
    "checkpoint",
    Checkpoint,
    "Use a file from `coincide fit`, from `replay --save` or from a daemon's state_dir, or restore a backup.",
    migrations=[checkpoint_1_to_2, checkpoint_2_to_3],
)

_NUMBERED = re.compile(r"checkpoint-(\d+)\.safetensors")

log = logging.getLogger(__name__)


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    try:
        FORMAT.write(path, checkpoint)
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}. Name another place.") from error


def read_checkpoint(path: Path) -> Checkpoint:
    """That file's, or the newest sound one of that state folder."""
    checkpoint = _newest_sound(path)[0] if path.is_dir() else FORMAT.read(path)
    if checkpoint is None:
        raise UserError(
            f"{path} holds no checkpoint. Name a checkpoint file, or the state_dir of a daemon that has run."
        )
    return checkpoint


class StateFolder:
    """A daemon's numbered checkpoints. It holds the folder's lock until it is closed or its process ends."""

    def __init__(self, path: Path, keep: int) -> None:
        self.path = path
        self._keep = keep
        self.damaged: list[Path] = []
        """The checkpoints that `load` had to pass over."""
        self._lock = FileLock(path / "lock", blocking=False, thread_local=False)
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise UserError(f"Another daemon is using state_dir {path}. Stop it, or give this one its own.") from None
        except OSError as error:
            raise UserError(
                f"state_dir {path} cannot be used: {error.strerror}. Name a folder you can write."
            ) from error
        for left_by_a_crash in path.glob("checkpoint-*.partial"):
            left_by_a_crash.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def load(self) -> Checkpoint | None:
        """The newest sound state, or None in a folder that has never had one."""
        checkpoint, self.damaged = _newest_sound(self.path)
        return checkpoint

    def save(self, checkpoint: Checkpoint) -> Path:
        """Adds a checkpoint and prunes the old ones. After an OSError, such as a full disk, all is as it was."""
        earlier = _numbered(self.path)
        number = max(earlier, default=0) + 1
        path = self.path / f"checkpoint-{number:08d}.safetensors"
        FORMAT.write(path, checkpoint)
        sound = [number, *(n for n, file in earlier.items() if file not in self.damaged)]
        oldest_kept = sound[: self._keep][-1]
        for n, file in earlier.items():
            if n < oldest_kept:
                with suppress(PermissionError):  # Windows keeps a file that is being copied. The next save prunes it.
                    file.unlink(missing_ok=True)
        return path


def _numbered(folder: Path) -> dict[int, Path]:
    """The folder's checkpoints, newest first."""
    matches = {file: _NUMBERED.fullmatch(file.name) for file in folder.iterdir()}
    found = {int(match[1]): file for file, match in matches.items() if match}
    return dict(sorted(found.items(), reverse=True))


def _newest_sound(folder: Path) -> tuple[Checkpoint | None, list[Path]]:
    damaged: list[Path] = []
    for file in _numbered(folder).values():
        try:
            checkpoint = FORMAT.read(file)
        except DamagedFile:
            damaged.append(file)
            continue
        for passed_over in damaged:
            log.warning("%s is damaged. Falling back to %s.", passed_over, file.name)
        return checkpoint, damaged
    if damaged:
        raise UserError(
            f"Every checkpoint in {folder} is damaged. Restore a backup, or move them away to start afresh."
        )
    return None, damaged
