"""The fleet's own part: it orders what is missing, waits, and gathers. It never holds more than one rig's summary."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from coincide.adapters.results import rows_file, text_file
from coincide.errors import UserError
from coincide.offline.alarms import episode_columns, episodes_in, listed
from coincide.offline.fleet import attention, report
from coincide.offline.fleet.attention import RigDigest
from coincide.offline.fleet.executors import Say, outcomes
from coincide.offline.fleet.orders import Order, Plan, fingerprint_of_plan, fingerprint_of_rig
from coincide.offline.fleet.rigs import rigs_in
from coincide.text import printable

RANKING_BATCH_RIGS = 256


def run_fleet(
    folder: Path, out: Path, plan: Plan, open_executor: Callable[[Say], AbstractContextManager[Executor]]
) -> list[RigDigest]:
    """The rigs, the most pressing first."""
    if folder.resolve() == out.resolve() or folder.resolve().is_relative_to((out / "rigs").resolve()):
        raise UserError(f"--out {out} would put results among the recordings in {folder}. Give another folder.")
    rigs = rigs_in(folder, filter(None, (out, plan.reading.config, plan.options.model, plan.options.marks)))
    if rigs.left_out:
        _say(f"Left out, since their names are not those of recordings: {listed(rigs.left_out)}.")
    with _holding(out):
        orders = _orders(rigs.paths, out, plan)
        missing = {name: order for name, order in orders.items() if not order.receipt()}
        _say(f"Rigs: {len(orders):,}. Done before: {len(orders) - len(missing):,}.")
        failures: dict[str, str] = {}
        if missing:
            with open_executor(_say) as executor:
                failures = _replay(missing, executor)
        digests = attention.ranked(_gather(orders, failures, out / "episodes.csv"))
        with rows_file(out / "rigs.csv", {}) as write:
            for first in range(0, len(digests), RANKING_BATCH_RIGS):
                write(report.ranking_columns(digests[first : first + RANKING_BATCH_RIGS]))
        with text_file(out / "report.html") as write_text:
            page_of_a_rig = "report.html" if plan.has_report else "summary.json"
            write_text(report.document(digests, folder.resolve().name, page_of_a_rig))
    return digests


@contextmanager
def _holding(out: Path) -> Iterator[None]:
    lock = FileLock(out / ".lock", blocking=False)
    try:
        (out / "rigs").mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(f"Another fleet is writing to {out}. Wait for it, or give another --out.") from None
    except OSError as error:
        raise UserError(f"{out} cannot be written: {error.strerror}. Give another --out.") from error
    try:
        yield
    finally:
        lock.release()


def _orders(recordings: Mapping[str, Path], out: Path, plan: Plan) -> dict[str, Order]:
    common = fingerprint_of_plan(plan)
    results = out.absolute() / "rigs"
    return {
        name: Order(plan, recording, results / name, fingerprint_of_rig(recording, common))
        for name, recording in recordings.items()
    }


def _replay(orders: Mapping[str, Order], executor: Executor) -> dict[str, str]:
    """Why each rig that failed did so. A log gets a line for each rig, and a terminal a bar as well."""
    failures = {}
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Replaying", total=len(orders))
        for count, (name, failure) in enumerate(outcomes(orders, executor), start=1):
            if failure:
                failures[name] = failure.message
            _say(f"[{count}/{len(orders)}] {name}: " + (f"failed. {failure.message}" if failure else "done"))
            bar.advance(task)
    return failures


def _gather(orders: Mapping[str, Order], failures: Mapping[str, str], episodes_path: Path) -> list[RigDigest]:
    """Writes every rig's episodes into one table, in the order of the rigs' names."""
    digests = []
    with rows_file(episodes_path, {"rig": np.array([], str), **episode_columns([])}) as write:
        for name, order in orders.items():
            receipt = order.receipt()
            if not receipt:
                unseen = f"Its results are not in {order.folder}. The workers must share that folder with this machine."
                digests.append(attention.failed(name, failures.get(name, unseen)))
                continue
            summary = json.loads(order.summary_path.read_bytes())
            episodes = episodes_in(summary)
            if episodes:
                write({"rig": np.full(len(episodes), name), **episode_columns(episodes)})
            digests.append(attention.digest_of(name, summary, episodes, receipt))
    return digests


def _say(words: str) -> None:
    print(printable(words), file=sys.stderr)
