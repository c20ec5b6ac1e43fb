"""A learner on a Dask cluster. The learner's process here then only carries the turns there and back.

So the daemon itself never waits for the network, and a lost worker, scheduler or link is just a learner that has ended.
On the worker the learner is a Dask actor. A worker's actors share one thread, beside those that run its tasks, so
several daemons take turns on its GPU, and a fleet that fills the worker does not hold them up.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from coincide.adapters import cluster
from coincide.adapters.wire.trees import pack, unpack_as
from coincide.config import RigConfig
from coincide.daemon.learner_turns import Opening, TurnTaker
from coincide.errors import UserError

GPU = "GPU"
"""The resource by which, after Dask's custom, a worker says that it has one."""

_AHEAD_OF_A_FLEET = 100


class ClusterTurnTaker:
    """Raises UserError for what must be mended on this machine, and `Unreachable` for all else."""

    def __init__(self, opening: Opening) -> None:
        config = RigConfig.model_validate(opening.config)
        learning = config.learning
        assert learning.scheduler
        self._client = cluster.connect(learning.scheduler, config.security, "learning.scheduler")
        self._needs = {} if learning.device == "cpu" else {GPU: 1}
        settings = config.of_the_rows()  # The cluster has no use for our addresses and logins.
        settings.setdefault("learning", {})["device"] = learning.device
        with _blaming_the_cluster():
            self._require_a_worker()
            placing = self._client.submit(LearnerActor, actor=True, resources=self._needs, priority=_AHEAD_OF_A_FLEET)
            self._actor = placing.result()
            self._actor.open(version("coincide"), pack(Opening(settings, opening.seed))).result()

    def take_turn(self, requests: list[bytes]) -> bytes:
        with _blaming_the_cluster():
            return self._actor.take_turn(requests).result()

    def _require_a_worker(self) -> None:
        """Dask would wait for one in silence."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        if not workers:
            raise UserError("The cluster has no worker. Start one with `dask worker`.")
        if self._needs and not any(worker["resources"].get(GPU, 0) >= 1 for worker in workers):
            remedy = f'Start one with `dask worker --resources {GPU}=1`, or set learning.device = "cpu".'
            raise UserError(f"No worker of the cluster offers a GPU. {remedy}")


class LearnerActor:
    """Lives on the worker, until its daemon's connection ends."""

    _learner: TurnTaker | None = None

    def open(self, release: str, opening: bytes) -> None:
        if release != version("coincide"):
            raise UserError(f"The worker has coincide {version('coincide')}. Install {release} there, as here.")
        self._learner = TurnTaker(unpack_as(opening, Opening), worker=_own_address())

    def take_turn(self, requests: list[bytes]) -> bytes:
        if not self._learner:  # Dask has made it anew, so it lacks all that the daemon has sent.
            raise UserError("The worker was started again.")
        return self._learner.take_turn(requests)


def _own_address() -> str:
    from distributed import get_worker

    return get_worker().address


@contextmanager
def _blaming_the_cluster() -> Iterator[None]:
    """Dask raises many kinds of error for a lost peer, and passes on any that the worker raises."""
    try:
        yield
    except UserError as error:
        raise cluster.Unreachable(str(error)) from error
    except Exception as error:
        words = f"The worker, the scheduler or the link failed ({type(error).__name__}: {error})."
        raise cluster.Unreachable(words) from error
