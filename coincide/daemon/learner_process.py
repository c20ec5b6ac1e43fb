"""The learner's process, which the supervisor starts with one end of a socket pair.

Each message is a length and a packed struct. The daemon sends an `Opening` and then requests, and gets reports.
"""

import ctypes
import logging
import os
import select
import signal
import socket
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from coincide.adapters.wire.trees import pack, unpack_as
from coincide.config import RigConfig
from coincide.daemon.logs import start_logging
from coincide.errors import UserError
from coincide.fusion.towers.messages import Reply, Request
from coincide.fusion.values import Tree

LENGTH = struct.Struct("<Q")
REPORT_EVERY_S = 1.0

_NICENESS = 3  # serving comes first, but much more starves the learner on a busy machine
_NEXT_REQUEST_S = 0.002
_MAX_READING_S = 0.25
_PR_SET_PDEATHSIG = 1

log = logging.getLogger("coincide.daemon.learner_process")


class Opening(Struct):
    config: Tree
    seed: int


class Report(Struct):
    """An empty one is a sign of life."""

    replies: list[Reply] = []
    mistake: str | None = None
    """The user's, which keeps the learner from starting."""


def framed(message: Struct) -> bytes:
    packed = pack(message)
    return LENGTH.pack(len(packed)) + packed


def main(descriptor: int) -> None:
    _stand_behind_the_daemon()
    with socket.socket(fileno=descriptor) as daemon, suppress(EOFError, ConnectionError):
        opening = unpack_as(read_frame(daemon), Opening)
        config = RigConfig.model_validate(opening.config)
        start_logging(config.log)
        try:
            _learn(daemon, config, opening.seed)
        except (EOFError, ConnectionError):
            raise
        except UserError as error:
            daemon.sendall(framed(Report(mistake=str(error))))
        except Exception:
            log.exception("The learner failed.")
            sys.exit(1)


def _stand_behind_the_daemon() -> None:
    """Is the first to go if memory runs out, and dies with the daemon even if too stuck to see the socket close."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def _learn(daemon: socket.socket, config: RigConfig, seed: int) -> None:
    from coincide.fusion.towers.training.learner import Learner  # seconds of torch, so only once tied to the daemon

    learner = Learner(config, seed)
    os.nice(_NICENESS)  # only now, so that a busy machine does not drag out a restart
    report_at = 0.0
    while True:
        wait_s = 0.0 if learner.busy else REPORT_EVERY_S
        read_until = time.monotonic() + _MAX_READING_S
        while time.monotonic() < read_until and select.select([daemon], [], [], wait_s)[0]:
            learner.receive(unpack_as(read_frame(daemon), Request))  # type: ignore[arg-type]
            wait_s = _NEXT_REQUEST_S
        replies = learner.work() if learner.busy else []
        if replies or time.monotonic() >= report_at:
            daemon.sendall(framed(Report(replies)))
            report_at = time.monotonic() + REPORT_EVERY_S


def read_frame(daemon: socket.socket) -> bytes:
    (size,) = LENGTH.unpack(_read_exactly(daemon, LENGTH.size))
    return _read_exactly(daemon, size)


def _read_exactly(daemon: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:  # more than once only if a signal interrupts
        if not (piece := daemon.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += piece
    return data


if __name__ == "__main__":
    main(int(sys.argv[1]))
