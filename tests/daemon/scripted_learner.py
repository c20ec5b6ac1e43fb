"""The real learner process around a learner that does as the sensors of its requests are named, and needs no torch."""

import sys
import time
from types import SimpleNamespace

from coincide.daemon.learner_process import main
from coincide.errors import UserError
from coincide.fusion.towers.messages import Notice


class ScriptedLearner:
    def __init__(self, config, seed):
        if config.learning.dims == 13:
            raise UserError("learning.dims = 13 is unlucky.")
        self._replies = []

    @property
    def busy(self):
        return bool(self._replies)

    def receive(self, request):
        (word,) = request.sensors
        if word == "hang":
            print("hanging", flush=True)
            time.sleep(3600)
        if word == "run out of memory":
            raise MemoryError
        self._replies.append(Notice("device", word))

    def work(self):
        replies, self._replies = self._replies, []
        return replies


if __name__ == "__main__":
    sys.modules["coincide.fusion.towers.training.learner"] = SimpleNamespace(Learner=ScriptedLearner)
    main()
