"""The real learner process around a learner that does as its letters say, and needs no torch."""

import sys
import time
from types import SimpleNamespace

from coincide.daemon.learner_process import main
from coincide.errors import UserError


class ScriptedLearner:
    def __init__(self, config, seed):
        if config.learning.dims == 13:
            raise UserError("learning.dims = 13 is unlucky.")
        self._replies = []

    @property
    def busy(self):
        return bool(self._replies)

    def receive(self, letter):
        if letter["say"] == "hang":
            print("hanging", flush=True)
            time.sleep(3600)
        if letter["say"] == "run out of memory":
            raise MemoryError
        self._replies.append({"heard": letter["say"]})

    def work(self):
        replies, self._replies = self._replies, []
        return replies


if __name__ == "__main__":
    sys.modules["coincide.fusion.training.learner"] = SimpleNamespace(Learner=ScriptedLearner)
    main(int(sys.argv[1]))
