"""The task that an executor runs for each rig. It hands the rig to a process of its own, and waits.

So it does not matter whether the executor has threads or processes. Rigs share no interpreter, each trains with one
thread and so gives the same rows everywhere, and a reader that crashes takes neither another rig nor a worker with it.
A process takes seconds to start, so one that has finished waits a while for the next rig.
"""

import logging
import pickle
import queue
import shutil
import socket
import sys
from importlib.metadata import version
from typing import NamedTuple

from coincide.adapters.child_process import KILLED_STATUS, Child, Parent
from coincide.adapters.recordings.sessions import recordings_in
from coincide.errors import UserError
from coincide.offline.fleet.orders import Order

COMMAND = (sys.executable, "-P", "-m", "coincide.offline.fleet.replayers")
MAX_IDLE_S = 30

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1")

_idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
_busy: set[Child] = set()

log = logging.getLogger("coincide.offline.fleet.replayers")


class Failure(NamedTuple):
    message: str
    may_pass: bool = False
    """Whether another try may succeed."""


def replay_rig(order: Order) -> Failure | None:
    """Results go to the order's folder, so only a failure travels back."""
    host = socket.gethostname()
    if version("coincide") != order.plan.release:
        return Failure(f"The worker {host} has coincide {version('coincide')}. Install {order.plan.release} there.")
    for folder in (order.recording.parent, order.folder.parent):
        if not folder.is_dir():
            return Failure(f"The worker {host} has no folder {folder}. Mount it there, under the same path.")

    replayer = _free_replayer()
    _busy.add(replayer)
    answer = replayer.exchange([pickle.dumps(order)])
    _busy.remove(replayer)
    if answer is None:
        replayer.end()
        status = replayer.process.returncode
        story = "was killed, perhaps for want of memory" if status == KILLED_STATUS else f"ended with status {status}"
        return Failure(f"Its process on {host} {story}.", may_pass=True)
    _idle.put(replayer)
    return Failure(answer.decode()) if answer else None


def end_busy_replayers() -> None:
    for replayer in list(_busy):
        replayer.process.kill()


def _free_replayer() -> Child:
    while True:
        try:
            replayer = _idle.get_nowait()
        except queue.Empty:
            return Child(COMMAND, _ONE_THREAD)
        if replayer.process.poll() is None:
            return replayer
        replayer.end()


def main() -> None:
    """Answers each order with what went wrong, or with nothing."""
    parent = Parent()
    while True:
        order = pickle.loads(parent.receive(MAX_IDLE_S)[0])  # Only our parent can write to that pipe.
        problem = ""
        try:
            _replay(order)
        except (UserError, OSError) as error:
            problem = str(error)
        except Exception as error:
            log.exception("The replay of %r failed.", order.folder.name)
            problem = f"coincide failed on it ({type(error).__name__}: {error}). The log has the traceback."
        parent.answer(problem.encode(errors="backslashreplace"))


def _replay(order: Order) -> None:
    from coincide.offline.replay_job import replay_to_files  # Only those who replay wait for torch.

    files = recordings_in(order.recording)
    if not files:
        raise UserError(f"{order.recording} holds no recording. Put the rig's files in it, or remove it.")
    reading = order.plan.reading
    recording = reading.open([order.recording] if reading.sessions else files)
    _clear_the_way(order)
    written = replay_to_files(recording, order.plan.options, order.destinations(), shows_progress=False)
    if written.why_no_rows:
        raise UserError(written.why_no_rows)
    order.write_receipt(written.rows, written.start_ns)


def _clear_the_way(order: Order) -> None:
    """Removes the drafts of a replay that was killed, and the results that this one would leave out of date."""
    order.folder.mkdir(exist_ok=True)
    order.receipt_path.unlink(missing_ok=True)
    wanted = vars(order.destinations()).values()
    for name in ("rows.npz", "rows.csv", "rows.parquet", "report.html", "residuals.npz"):
        if order.folder / name not in wanted:
            (order.folder / name).unlink(missing_ok=True)
    for name in ("rows", "summary", "episodes", "report", "residuals"):
        for draft in order.folder.glob(f".{name}.*"):
            shutil.rmtree(draft, ignore_errors=True)


if __name__ == "__main__":
    main()
