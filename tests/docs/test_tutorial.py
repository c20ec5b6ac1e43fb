"""The tutorial, followed to the letter, but on private endpoints and ten times as fast."""

import os
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from coincide.daemon.control import ask
from tests.docs.examples import blocks
from tests.docs.references import DOCS

TUTORIAL = DOCS / "tutorial.md"
PATIENCE_S = 150
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as name:  # short, as the address of an ipc socket must be
        for text in blocks(TUTORIAL, "python") + blocks(TUTORIAL, "toml"):
            text = re.sub(r"tcp://127.0.0.1:(\d+)", rf"ipc://{name}/\1", text).replace(":9464", ":0")
            Path(name, text.split()[1]).write_text(
                text.replace("(0, t_ns - time", "(0, start_ns + (t_ns - start_ns) // 10 - time")
            )
        yield Path(name)


@contextmanager
def started(folder, *words):
    with subprocess.Popen(words, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        deadline = threading.Timer(PATIENCE_S, process.kill)
        deadline.start()
        try:
            yield process
        finally:
            deadline.cancel()
            process.terminate()


@pytest.mark.long
def test_replaying_the_file(folder):
    script = blocks(TUTORIAL, "sh")[1]
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=True
    )
    assert (folder / "z.csv").read_text().splitlines()[-1].count("shared") == 1
    assert "nothing-shared" not in done.stdout + done.stderr
    assert (folder / "report.html").exists()


@pytest.mark.long
def test_going_live_and_breaking_a_sensor(folder):
    with ExitStack() as stack:
        stack.enter_context(started(folder, "coincide", "run", "rig.toml"))
        stack.enter_context(started(folder, "python", "send.py"))
        lines = stack.enter_context(started(folder, "python", "listen.py")).stdout
        assert any(line.startswith("shared") and ask(folder / "state", "status")["armed"] for line in lines)
        space = ask(folder / "state", "status")["space"]
        (folder / "miswired").touch()
        assert any(line.startswith("EVENT disagrees") for line in lines)
        assert any(line.startswith("EVENT relearned The tower of power") for line in lines)
        assert ask(folder / "state", "status")["space"] == space
