"""Where rigs are replayed. This machine and a Dask cluster are both a `concurrent.futures.Executor`."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import psutil

from coincide.adapters import cluster
from coincide.config.wire import SecuritySettings
from coincide.offline.fleet.orders import Order
from coincide.offline.fleet.replayers import Failure, end_busy_replayers, replay_rig
from coincide.threads import usable_cores

RIG_MEMORY_BYTES = 1 << 30

Say = Callable[[str], object]


@contextmanager
def on_this_machine(workers: int | None, say: Say) -> Iterator[Executor]:
    """By default there is a worker for each core, as far as the memory goes."""
    affordable = psutil.virtual_memory().available // RIG_MEMORY_BYTES
    workers = workers or max(1, min(usable_cores(), affordable))
    say(f"This machine replays {workers} at a time.")
    executor = ThreadPoolExecutor(workers)
    try:
        yield executor
    finally:  # After Ctrl-C, some rigs are still waiting and some are under way.
        executor.shutdown(wait=False, cancel_futures=True)
        end_busy_replayers()


@contextmanager
def on_a_cluster(address: str, security: SecuritySettings, say: Say) -> Iterator[Executor]:
    with cluster.connect(address, security, "--scheduler") as client:
        threads = sum(client.nthreads().values())
        waiting = "The cluster has no worker yet, so the fleet waits. Start one with `dask worker`."
        say(f"The cluster replays {threads} at a time." if threads else waiting)
        yield client.get_executor(pure=False)


def outcomes(orders: Mapping[str, Order], executor: Executor) -> Iterator[tuple[str, Failure | None]]:
    """Each rig's, as it comes. A rig whose process died gets one more try at the end, when there is more room."""
    again = {}
    for name, failure in _tried_once(orders, executor):
        if failure and failure.may_pass:
            again[name] = orders[name]
        else:
            yield name, failure
    yield from _tried_once(again, executor)


def _tried_once(orders: Mapping[str, Order], executor: Executor) -> Iterator[tuple[str, Failure | None]]:
    names = {}
    for name, order in orders.items():
        try:
            names[executor.submit(replay_rig, order)] = name
        except Exception as error:  # Dask's client has given up on its scheduler.
            yield name, Failure(f"It could not be handed over ({type(error).__name__}). Run the same command again.")
    for future in as_completed(names):
        yield names.pop(future), _outcome(future)


def _outcome(future: Future[Failure | None]) -> Failure | None:
    """Dask itself moves a rig from a worker that has died to another, and gives up only if several die of it."""
    try:
        return future.result()
    except CancelledError:
        return Failure("The scheduler was lost before it was done. Run the same command again.")
    except Exception as error:
        return Failure(f"It could not be run ({type(error).__name__}: {error}).")
