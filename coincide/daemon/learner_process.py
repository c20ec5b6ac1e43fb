"""The learner's process, and the daemon's handle on it. They talk over its standard input and output.

A message is a count of frames, and then each frame after its length. The first holds an `Opening`, and every later one
the requests of a turn. Each is answered with a `Report`. The process ends as soon as its input does, so it dies with
the daemon, however that ended.
"""

import ctypes
import logging
import os
import queue
import signal
import struct
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil
from msgspec import Struct

from coincide.adapters.cluster import Unreachable
from coincide.adapters.wire.trees import pack, unpack_as
from coincide.config import RigConfig
from coincide.daemon.cluster_learner import ClusterTurnTaker
from coincide.daemon.learner_turns import Opening, Report, TurnTaker
from coincide.daemon.logs import start_logging
from coincide.errors import UserError
from coincide.threads import training_threads

COMMAND = (sys.executable, "-P", "-m", "coincide.daemon.learner_process")
END_WAIT_S = 3

_COUNT = struct.Struct("<Q")
_NICENESS = 3  # Serving comes first, but much more starves the learner on a busy machine.
_PR_SET_PDEATHSIG = 1

log = logging.getLogger("coincide.daemon.learner_process")


class Traffic(Struct):
    """All that has gone to learners and come back."""

    sent_bytes: int = 0
    received_bytes: int = 0

    @property
    def total_bytes(self) -> int:
        return self.sent_bytes + self.received_bytes


class LearnerProcess:
    """The daemon's end. `exchange` and `end` block, and so are for a thread."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self.process = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **training_threads(), "PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,  # Ctrl-C is for the daemon, which ends the learner itself.
        )

    def exchange(self, messages: Sequence[Struct]) -> Report | None:
        """The answer to these messages, or None if the process has ended."""
        assert self.process.stdin
        assert self.process.stdout
        frames = [pack(message) for message in messages]
        self._traffic.sent_bytes += sum(map(len, frames))
        try:
            _write(self.process.stdin, frames)
            (report,) = _read(self.process.stdout)
        except (EOFError, OSError, ValueError):
            self._wait()  # This gets its own exit status, and not that of a kill by us.
            return None
        self._traffic.received_bytes += len(report)
        return unpack_as(report, Report)

    def end(self) -> None:
        self.process.kill()
        if self._wait():
            with suppress(OSError), self.process:
                pass  # Leaving the block closes the pipes.

    def _wait(self) -> bool:
        with suppress(subprocess.TimeoutExpired):  # A process that is stuck in a driver can outlast a kill.
            self.process.wait(END_WAIT_S)
        return self.process.returncode is not None


def main() -> None:
    _stand_behind_the_daemon()
    incoming, outgoing = _take_the_pipes()
    messages: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, messages), daemon=True).start()
    opening = unpack_as(messages.get()[0], Opening)
    config = RigConfig.model_validate(opening.config)
    start_logging(config.log)
    try:
        learner = ClusterTurnTaker(opening) if config.learning.scheduler else TurnTaker(opening)
        _lower_priority()  # Doing so sooner would drag out a restart on a busy machine.
        _write(outgoing, [learner.take_turn([])])
        while True:
            _write(outgoing, [learner.take_turn(messages.get())])
    except Unreachable as error:
        _write(outgoing, [pack(Report(outage=str(error)))])
    except UserError as error:
        _write(outgoing, [pack(Report(mistake=str(error)))])
    except Exception:
        log.exception("The learner failed.")
    sys.exit(1)


def _stand_behind_the_daemon() -> None:
    """On Linux it is also the first to go if memory runs out, and dies with the daemon even if no thread can run."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def _lower_priority() -> None:
    process = psutil.Process()
    process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS if psutil.WINDOWS else process.nice() + _NICENESS)


def _take_the_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Moves them out of others' reach. A user's tower may print, and libraries on Windows hang on a busy input."""
    incoming = os.fdopen(os.dup(0), "rb")
    outgoing = os.fdopen(os.dup(1), "wb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def _listen(incoming: IO[bytes], messages: queue.SimpleQueue[list[bytes]]) -> None:
    try:
        while True:
            messages.put(_read(incoming))
    finally:
        os._exit(1)  # The main thread may be stuck, and nothing that it holds is worth keeping.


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


if __name__ == "__main__":
    main()
