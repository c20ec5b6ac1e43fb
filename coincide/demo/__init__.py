"""The demo's story: the daemon learns, a camera breaks, the camera is mended, and the result is scored.
Then a plant shows a read-out, and a biased tag.

Each act ends when the daemon has done its part, or else at a limit, so a slow machine only makes it longer.
"""

from collections.abc import Sequence

from rich.console import Console

from coincide.demo.process import daemon_process
from coincide.demo.runner import DemoRunner
from coincide.demo.score import SCORED_S
from coincide.demo.screen import Screen
from coincide.simulation import spinning_figures

RATE_HZ = 20
BROKEN = "cam3"
MIN_LEARNING_S = 100
MAX_LEARNING_S = 180
MAX_WAIT_S = 25
ALARM_SHOWN_S = 10

INTRODUCTION = """\
Three cameras each see two spinning figures: one of their own, and one that all
three see, from different sides. The daemon gets frames and timestamps over
ZeroMQ, and no labels. Can it find the shared figure's angle?
"""


def demo(console: Console, seed: int, speed: float, overrides: Sequence[str]) -> None:
    console.print(INTRODUCTION)
    with daemon_process(["cam1", "cam2", "cam3"], overrides) as daemon, Screen(console) as screen:
        longest_s = MAX_LEARNING_S + 2 * MAX_WAIT_S + ALARM_SHOWN_S + SCORED_S + 5
        runner = DemoRunner(spinning_figures(seed, longest_s, rate_hz=RATE_HZ, cameras=3), daemon, screen, speed)
        runner.wait_for_daemon()
        screen.welcome(runner.status["service"]["url"], speed)

        runner.play(MIN_LEARNING_S)
        runner.play(MAX_LEARNING_S - MIN_LEARNING_S, until=lambda: runner.is_on_guard)

        broken_s = runner.now_s
        runner.frozen = BROKEN
        screen.tell(runner.now_s, f"We freeze {BROKEN}. Its messages keep coming, on time.", "bold")
        runner.play(MAX_WAIT_S, until=lambda: runner.status["alarm"])
        runner.play(ALARM_SHOWN_S)

        runner.frozen = None
        screen.tell(runner.now_s, f"We mend {BROKEN}.", "bold")
        runner.play(MAX_WAIT_S, until=lambda: not runner.status["alarm"])
        runner.play(SCORED_S)
    screen.conclude(runner.recovery.score(), runner.status, runner.alarms, broken_s)

    from coincide.demo import plant  # it needs torch, which the cameras' first words must not wait for

    console.print(f"\n{plant.INTRODUCTION}")
    screen.results(plant.plant_results(seed))
