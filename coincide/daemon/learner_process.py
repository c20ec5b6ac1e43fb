"""The learner's process, and the daemon's handle on it.

The first message holds an `Opening`, and every later one the requests of a turn. Each is answered with a `TurnReport`.
"""

import ctypes
import logging
import signal
import sys
from collections.abc import Sequence

import psutil
from msgspec import Struct

from coincide.adapters.child_process import Child, Parent
from coincide.adapters.cluster import Unreachable
from coincide.adapters.wire.trees import pack, unpack_as
from coincide.config import RigConfig
from coincide.daemon.cluster_learner import ClusterTurnTaker
from coincide.daemon.learner_turns import Opening, TurnReport, TurnTaker
from coincide.daemon.logs import start_logging
from coincide.errors import UserError
from coincide.threads import training_threads

COMMAND = (sys.executable, "-P", "-m", "coincide.daemon.learner_process")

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


class LearnerProcess(Child):
    """The daemon's end. `converse` and `end` block, and so are for a thread."""

    def __init__(self, traffic: Traffic) -> None:
        super().__init__(COMMAND, training_threads())
        self._traffic = traffic

    def converse(self, messages: Sequence[Struct]) -> TurnReport | None:
        """The answer to these messages, or None if the process has ended."""
        frames = [pack(message) for message in messages]
        self._traffic.sent_bytes += sum(map(len, frames))
        report = self.exchange(frames)
        if report is None:
            return None
        self._traffic.received_bytes += len(report)
        return unpack_as(report, TurnReport)


def main() -> None:
    if sys.platform == "linux":  # There it dies with the daemon even if none of its threads can run.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    daemon = Parent()
    opening = unpack_as(daemon.receive()[0], Opening)
    config = RigConfig.model_validate(opening.config)
    start_logging(config.log)
    try:
        learner = ClusterTurnTaker(opening) if config.learning.scheduler else TurnTaker(opening)
        _lower_priority()  # Doing so sooner would drag out a restart on a busy machine.
        daemon.answer(learner.take_turn([]))
        while True:
            daemon.answer(learner.take_turn(daemon.receive()))
    except Unreachable as error:
        daemon.answer(pack(TurnReport(outage=str(error))))
    except UserError as error:
        daemon.answer(pack(TurnReport(mistake=str(error))))
    except Exception:
        log.exception("The learner failed.")
    sys.exit(1)


def _lower_priority() -> None:
    process = psutil.Process()
    process.nice(psutil.BELOW_NORMAL_PRIORITY_CLASS if psutil.WINDOWS else process.nice() + _NICENESS)


if __name__ == "__main__":
    main()
