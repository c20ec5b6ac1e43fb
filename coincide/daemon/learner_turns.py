"""The learner's side of a conversation in turns, which is the same in a process here and on a cluster's worker.

In each turn the daemon hands over the requests that have gathered. The learner takes them in, works for a moment, and
answers with one `TurnReport`. So only one message is ever under way, and learners that share a GPU take turns on it.
"""

import time

import psutil
from msgspec import Struct

from coincide.adapters.wire.trees import pack, unpack_as
from coincide.config import RigConfig
from coincide.fusion.towers.messages import Reply, Request
from coincide.fusion.values import Tree

TURN_S = 0.1
"""A turn ends with the first slice of work that passes this time, or that has a reply."""


class Opening(Struct):
    """The daemon's first message."""

    config: Tree
    seed: int


class TurnReport(Struct):
    replies: list[Reply] = []
    is_busy: bool = False
    """Whether work is left, so that the next turn should begin at once."""
    memory_bytes: int = 0
    worker: str | None = None
    """The address of the cluster's worker, if it runs on one."""
    mistake: str | None = None
    """The user's, which keeps the learner from going on."""
    outage: str | None = None
    """Why the cluster cannot go on for now."""


class TurnTaker:
    def __init__(self, opening: Opening, worker: str | None = None) -> None:
        from coincide.fusion.towers.training.learner import Learner  # Only those who train wait for torch.

        self._learner = Learner(RigConfig.model_validate(opening.config), opening.seed)
        self._worker = worker

    def take_turn(self, requests: list[bytes]) -> bytes:
        """Takes packed requests, and returns a packed `TurnReport`."""
        for request in requests:
            self._learner.receive(unpack_as(request, Request))  # type: ignore[arg-type]
        end_s = time.monotonic() + TURN_S
        replies: list[Reply] = []
        while self._learner.busy and not replies and time.monotonic() < end_s:
            replies = self._learner.work()
        return pack(TurnReport(replies, self._learner.busy, psutil.Process().memory_info().rss, self._worker))
