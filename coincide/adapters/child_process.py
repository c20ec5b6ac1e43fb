"""A child process that answers its parent, over its standard input and output.

A message is a count of frames, and then each frame after its length. The child ends as soon as its input does, so it
dies with its parent, however that ended. Unlike `multiprocessing`, this works inside a Dask worker too.
"""

import os
import queue
import signal
import struct
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

END_WAIT_S = 3
KILLED_STATUS = -9

_COUNT = struct.Struct("<Q")


class Child:
    """The parent's end. `exchange` and `end` block."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,  # Ctrl-C is for the parent, which ends the child itself.
        )

    def exchange(self, frames: Sequence[bytes]) -> bytes | None:
        """The answer to this message, or None if the process has ended."""
        assert self.process.stdin
        assert self.process.stdout
        try:
            _write(self.process.stdin, frames)
            (answer,) = _read(self.process.stdout)
        except (EOFError, OSError, ValueError):
            self._wait()  # This gets its own exit status, and not that of a kill by us.
            return None
        return answer

    def end(self) -> None:
        self.process.kill()
        if self._wait():
            with suppress(OSError), self.process:
                pass  # Leaving the block closes the pipes.

    def _wait(self) -> bool:
        with suppress(subprocess.TimeoutExpired):  # A process that is stuck in a driver can outlast a kill.
            self.process.wait(END_WAIT_S)
        return self.process.returncode is not None


class Parent:
    """The child's end. On Linux it also makes this process the first to go if memory runs out."""

    def __init__(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if sys.platform == "linux":
            with suppress(OSError):
                Path("/proc/self/oom_score_adj").write_text("1000")
        self._incoming, self._outgoing = _take_the_pipes()
        self._messages: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def receive(self, timeout_s: float | None = None) -> list[bytes]:
        """The next message. If none comes in time, this process ends."""
        try:
            return self._messages.get(timeout=timeout_s)
        except queue.Empty:
            os._exit(0)

    def answer(self, frame: bytes) -> None:
        _write(self._outgoing, [frame])

    def _listen(self) -> None:
        try:
            while True:
                self._messages.put(_read(self._incoming))
        finally:
            os._exit(1)  # The main thread may be stuck, and nothing that it holds is worth keeping.


def _take_the_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Moves them out of others' reach. A user's tower may print, and libraries on Windows hang on a busy input."""
    incoming = os.fdopen(os.dup(0), "rb")
    outgoing = os.fdopen(os.dup(1), "wb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def _write(pipe: IO[bytes], frames: Sequence[bytes]) -> None:
    pipe.write(_COUNT.pack(len(frames)))
    for frame in frames:
        pipe.write(_COUNT.pack(len(frame)))
        pipe.write(frame)
    pipe.flush()


def _read(pipe: IO[bytes]) -> list[bytes]:
    def exactly(size: int) -> bytes:
        data = pipe.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def count() -> int:
        return _COUNT.unpack(exactly(_COUNT.size))[0]

    return [exactly(count()) for _ in range(count())]
