from click.testing import CliRunner

from benchmarks.live_rig import LAP_S, LiveRig
from coincide.cli import main
from coincide.simulation import vector_rig

CHEAP = ("learning.min_lag_s = 0.5", "learning.batch_size = 64", "learning.steps_per_s = 5")


class Plant(LiveRig):
    """A rig whose data go on without end from where they stopped, so that tests can share a daemon in any order."""

    def __init__(self, *settings, **options):
        super().__init__("ab", *CHEAP, *settings, **options)
        self.streams = vector_rig(0, LAP_S, rates_hz=(100, 80), channels=(6, 8), memory_s=0.1).streams

    def feed(self, seconds=1):
        for _ in range(seconds):
            self.play_on(self.streams, speed=5)

    def feed_until(self, condition):
        return self.wait_for(lambda: condition() or self.feed())

    def fresh_rows(self):
        """An embedding message made of samples that had not been sent before this call."""
        since_ns = self.played_s * 10**9
        self.heard.clear()
        return self.feed_until(lambda: [rows for rows in self.messages("embedding") if rows["t_ns"][0] > since_ns])[-1]

    def ctl(self, *arguments):
        return CliRunner().invoke(main, ["ctl", str(self.config), *arguments])
