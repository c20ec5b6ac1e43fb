"""An operator's desk on a real journal, with a clock and an alarm that a test sets by hand."""

from types import SimpleNamespace

from coincide.config import RigConfig
from coincide.daemon.journal.desk import Desk
from coincide.daemon.journal.keeper import Keeper
from coincide.fusion.events import Event, EventKind
from tests.adapters.journal.records import at


class ControlRoom:
    def __init__(self, folder):
        self.config = RigConfig(state_dir=folder, sensors={name: {} for name in ("flow", "level")})
        self.now_s = 0
        self._start()

    @property
    def latest_ns(self):
        return at(self.now_s)

    def restart(self):
        self.desk.keeper.close()
        self._start()

    def raise_alarm(self, sensor="flow"):
        """Its fault began 3 s ago."""
        self.now_s += 10
        message = f"{sensor} reads 1.5 bar above what the others expect."
        self.desk.hear(Event(self.latest_ns, EventKind.DISAGREES, sensor, 1.5, message, since_ns=at(self.now_s - 3)))

    def clear(self, sensor="flow"):
        """Its fault ended 2 s ago."""
        self.now_s += 10
        self.desk.hear(Event(self.latest_ns, EventKind.AGREES, sensor, until_ns=at(self.now_s - 2)))

    def lapse(self, sensor="flow"):
        self.now_s += 10
        self.desk.hear(Event(self.latest_ns, EventKind.AGREES, sensor))

    def order(self, command, target="flow", **more):
        return self.desk.obey({"command": command, "target": target, "by": "ann", **more})

    def states(self):
        return [episode["state"] for episode in self.desk.status()["alarms"]["episodes"]]

    def _start(self):
        core = SimpleNamespace(analyzer=self, channels=SimpleNamespace(units=lambda _sensor: ["bar"]))
        self.desk = Desk(self.config, core, Keeper(self.config), lambda: self.latest_ns)
