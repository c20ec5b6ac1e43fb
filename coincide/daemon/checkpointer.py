"""Finds the state to start from, and saves it on a thread while serving goes on."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from coincide.adapters.checkpoints import StateFolder, read_checkpoint
from coincide.errors import UserError
from coincide.fusion.stored.checkpoint import Checkpoint

log = logging.getLogger(__name__)


class CheckpointsStatus(Struct):
    saved: int = 0
    failed: int = 0
    damaged: int = 0
    problem: str | None = None
    time_s: float = 0.0
    took_s: float = 0.0
    bytes: int = 0


class Checkpointer:
    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._model: Path | None = None
        self._origin: str | None = None
        self._one_at_a_time = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, "checkpoint")  # one, so a cancelled save cannot race the next
        self._status = CheckpointsStatus()

    def load(self, model: Path | None) -> Checkpoint | None:
        """The state folder's state, else the fitted model's.

        The state remembers the model that it grew from, so the same command line both starts and resumes a daemon,
        and a different model is neither ignored nor allowed to replace what was learned.
        """
        self._model = model
        saved = self._folder.load()
        self._origin = saved.origin if saved else None
        if model is None:
            return saved
        with model.open("rb") as file:
            origin = hashlib.file_digest(file, "sha256").hexdigest()
        if saved and origin != self._origin:
            raise UserError(
                f"state_dir {self._folder.path} holds a state that did not start from {model}. "
                "Leave out --model to resume it, or use an empty state_dir to start from the model."
            )
        self._origin = origin
        return saved or read_checkpoint(model)

    def latest(self) -> Checkpoint | None:
        """For a running daemon to fall back on. Once a state is saved, the model's file may change or go."""
        saved = self._folder.load()
        if saved is None and self._model:
            return read_checkpoint(self._model)
        return saved

    async def save(self, state: Callable[[], Awaitable[Checkpoint]]) -> Path:
        """Saves the state as it is once earlier saves are done. Raises UserError if the disk refuses."""
        async with self._one_at_a_time:
            began = time.monotonic()
            checkpoint = replace(await state(), origin=self._origin)
            try:
                path = await asyncio.wrap_future(self._thread.submit(self._folder.save, checkpoint))
                size = path.stat().st_size
            except OSError as error:
                problem = f"No checkpoint could be saved in {self._folder.path}: {error.strerror}."
                self._status = replace(self._status, failed=self._status.failed + 1, problem=problem)
                raise UserError(f"{problem} The earlier ones are intact. Make room there, or mend it.") from error
        if self._status.problem:
            log.info("Checkpoints are being saved again.")
        saved = self._status.saved + 1
        took_s = time.monotonic() - began
        self._status = replace(self._status, saved=saved, problem=None, bytes=size, time_s=time.time(), took_s=took_s)
        return path

    def status(self) -> CheckpointsStatus:
        return replace(self._status, damaged=len(self._folder.damaged))

    def close(self) -> None:
        self._thread.shutdown()
