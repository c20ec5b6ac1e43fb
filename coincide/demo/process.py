"""A real `coincide run` on free ports, with its config, state and log in a folder that goes when it does."""

import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from coincide.client import Publisher, Subscriber
from coincide.daemon.control import ask
from coincide.errors import UserError

STOP_WAIT_S = 30

# Small towers and few steps let two cores learn faster than real time. A busy machine's stall is no camera's fault.
_SENSOR = "image_px = 40, filters = 8"
_RIG = """
learning.steps_per_s = 5
align = {stale_s = 60, max_wait_s = 30}
http.listen = "127.0.0.1:0"
"""


class Daemon(NamedTuple):
    process: subprocess.Popen[bytes]
    log: Path
    publisher: Publisher
    subscriber: Subscriber

    def require_running(self) -> None:
        status = self.process.poll()
        if status is not None:
            last_words = self.log.read_text("utf-8", "replace")[-2000:].strip()
            words = f"The demo's daemon ended with status {status}:\n{last_words}"
            raise UserError(words) if status == 2 else RuntimeError(words)


@contextmanager
def daemon_process(sensors: Sequence[str], overrides: Sequence[str]) -> Iterator[Daemon]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="coincide-demo-")))
        config = folder / "rig.toml"
        log = folder / "log"
        frames = _free_endpoint()
        publisher = stack.enter_context(Publisher(frames, wait_s=0))
        output = _free_endpoint()
        subscriber = stack.enter_context(Subscriber(output, ("embedding", "event", "status")))
        lines = [_RIG, f'output.bind = "{output}"']
        lines += [f'sensors.{name} = {{connect = "{frames}", {_SENSOR}}}' for name in sensors]
        config.write_text("\n".join(lines))
        command = [sys.executable, "-m", "coincide", "run", str(config), *(f"--set={each}" for each in overrides)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=stack.enter_context(log.open("wb")))
        stack.callback(_stop, process, folder / "state")
        yield Daemon(process, log, publisher, subscriber)


def _free_endpoint() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def _stop(process: subprocess.Popen[bytes], state_dir: Path) -> None:
    try:
        ask(state_dir, "stop")
    except UserError:  # It is still starting, or has ended.
        process.terminate()
    try:
        process.wait(STOP_WAIT_S)
    finally:
        process.kill()
