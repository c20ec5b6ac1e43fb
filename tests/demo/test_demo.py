import contextlib
import io
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request

import numpy as np
import pytest
from rich.console import Console

from coincide.demo.score import DemoScore
from coincide.demo.screen import Screen
from coincide.simulation.hidden import on_circle
from coincide.simulation.simulation import Simulation

CHEAP = ["--speed=6", "--set=sensors.*.image_px=20", "--set=learning.steps_per_s=3", "--set=learning.batch_size=32"]


@contextlib.contextmanager
def demo_in(folder, *options):
    """A running demo and its page's address. Both its working folder and its temporary files are in `folder`."""
    command, env = [sys.executable, "-m", "coincide", "demo", *options], os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, encoding="utf-8") as demo:
        try:
            yield demo, next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            demo.terminate()


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=120) as reply:
        return reply.read().decode()


@pytest.mark.slow
def test_the_demo_learns_raises_the_alarm_and_leaves_nothing(tmp_path):
    with contextlib.ExitStack() as stack:
        for default_port in 5700, 9464:
            with contextlib.suppress(OSError):  # taken already, which serves as well
                stack.enter_context(socket.create_server(("127.0.0.1", default_port)))
        demo, url = stack.enter_context(demo_in(tmp_path, *CHEAP))
        assert "<title>coincide</title>" in fetch(url)
        said = demo.stdout.read()
        assert demo.wait() == 0
    assert re.search(r"hidden variable.*We freeze cam3.*disagree.*We mend cam3.*again", said, re.DOTALL), said
    assert float(re.search(r"([\d.]+)% of its motion", said)[1]) > 85, said
    error, naive = map(float, re.search(r"off by ([\d.]+) on average.*mean by ([\d.]+)", said).groups())
    assert error < naive / 3, said
    assert float(re.search(r"Bias +(\S+) °C", said)[1]) == pytest.approx(2, abs=0.5), said
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="there, terminate() gives a process no say")
def test_a_demo_that_is_stopped_takes_its_daemon_with_it(tmp_path):
    with demo_in(tmp_path, *CHEAP) as (demo, url):
        demo.terminate()
        assert demo.wait() == 128 + signal.SIGTERM
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(OSError, match="refused"):
        fetch(url)


def test_the_score_tells_the_shared_figure_from_a_private_one():
    rig = Simulation({}, lambda t_ns: on_circle(t_ns[:, None] * 1.7e-9), lambda t_ns: on_circle(t_ns[:, None] * 2.9e-9))
    t_ns = np.arange(0, 24 * 10**9, 10**8)
    right, wrong = DemoScore(rig), DemoScore(rig)
    assert right.score() is None
    for some in np.split(t_ns, 24):
        right.add(some, 5 * rig.common(some)[:, ::-1] + 3)
        wrong.add(some, rig.private(some))
    assert right.score()[1:] == pytest.approx((1, 0), abs=0.05)
    assert right.score().error_degrees < 1
    assert wrong.score()[1:] == pytest.approx((0, 1), abs=0.05)
    assert wrong.score().error_degrees > 45


@pytest.mark.parametrize("columns", [40, 80, 200])
def test_the_cameras_fit_the_terminal(columns):
    console = Console(
        file=io.StringIO(), force_terminal=True, color_system="256", width=columns, _environ={"TERM": "xterm"}
    )
    frames = dict.fromkeys(["cam1", "cam2", "cam3"], np.full((60, 80, 3), 200, np.uint8))
    with Screen(console) as screen:
        screen.show(frames, {"sensors": {name: {"disagrees": False} for name in frames}}, frozen="cam3")
        screen.tell(1, "A line above the pictures.")
    lines = re.sub(r"\x1b\[[\d;?]*\w|\r", "", console.file.getvalue()).splitlines()
    [width] = {len(line) for line in lines if "▀" in line}
    assert columns // 2 < width <= columns
    assert any("cam3: frozen" in line for line in lines)
