"""Plays the simulated cameras to the daemon, and listens to what it publishes."""

import time
from collections.abc import Callable

from coincide.demo.process import Daemon
from coincide.demo.score import DemoScore
from coincide.demo.screen import Screen
from coincide.fusion.values import Tree, to_ns
from coincide.simulation.simulation import Simulation

TICK_S = 0.04
PROGRESS_EVERY_S = 10
MAX_LEAD_S = 16
"""When the cameras are this far ahead of the learner's last result, they slow down to SLOW_SPEED."""
SLOW_SPEED = 0.5


class DemoRunner:
    def __init__(self, simulation: Simulation, daemon: Daemon, screen: Screen, speed: float) -> None:
        self._streams = simulation.streams
        self._daemon = daemon
        self._screen = screen
        self._speed = speed
        self._shown = {name: block.data[0] for name, block in self._streams.items()}
        self._learned_s = 0.0
        self.now_s = 0.0
        self.frozen: str | None = None
        """The camera that repeats its last frame."""
        self.status: Tree = {}
        self.alarms: list[Tree] = []
        self.recovery = DemoScore(simulation)

    @property
    def is_on_guard(self) -> bool:
        """A culprit is named on the word of the other two, so every pair must have its verdict."""
        return self.status["armed"] and all(pair["verdict"] == "shared" for pair in self.status["pairs"])

    def wait_for_daemon(self) -> None:
        while not (self.status and all(self._daemon.publisher.wait(name, 0) for name in self._streams)):
            self._listen()

    def play(self, max_s: float, until: Callable[[], object] = lambda: False) -> None:
        end_s = self.now_s + max_s
        while self.now_s < end_s and not until():
            self._listen()
            keeps_up = self.now_s - self._learned_s < MAX_LEAD_S
            self._send(self.now_s + TICK_S * (self._speed if keeps_up else min(self._speed, SLOW_SPEED)))
            self._screen.show(self._shown, self.status, self.frozen)

    def _send(self, until_s: float) -> None:
        for name, (t_ns, frames, _) in self._streams.items():
            for index in range(*t_ns.searchsorted([to_ns(self.now_s), to_ns(until_s)])):
                if name != self.frozen:
                    self._shown[name] = frames[index]
                self._daemon.publisher.send(name, self._shown[name], t_ns[index])
        if until_s // PROGRESS_EVERY_S > self.now_s // PROGRESS_EVERY_S:
            self._screen.progress(until_s, self.status, self.recovery.score())
        self.now_s = until_s

    def _listen(self) -> None:
        """Until the next tick."""
        self._daemon.require_running()
        due_s = (time.monotonic() // TICK_S + 1) * TICK_S
        while message := self._daemon.subscriber.receive(max(0.0, due_s - time.monotonic())):
            if message["topic"] == "embedding":
                self.recovery.add(message["t_ns"], message["z"])
            elif message["topic"] == "event":
                self._screen.event(self.now_s, message)
                if message["kind"] == "disagrees":
                    self.alarms.append(message)
            else:
                if self.status and message["learning"]["steps"] != self.status["learning"]["steps"]:
                    self._learned_s = self.now_s
                self.status = message
