"""The daemon's whole core, fed with arrays."""

from collections import deque
from collections.abc import Iterable, Mapping
from copy import deepcopy
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

from msgspec import to_builtins
from msgspec.structs import replace

from coincide.adapters.checkpoints import read_checkpoint, write_checkpoint
from coincide.adapters.results import concatenated
from coincide.config import RigConfig
from coincide.config.load import Draft, load_config
from coincide.errors import UserError
from coincide.estimators.blocks import as_blocks
from coincide.estimators.fed_samples import FedSamples
from coincide.fusion.events import Event
from coincide.fusion.lockstep import Lockstep
from coincide.fusion.rig.schema import Schema
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.pending import PendingInput
from coincide.fusion.values import Array, Block, Rows, Tree
from coincide.threads import limited_threads

LATEST_EVENTS = 10_000

Config = str | PathLike[str] | Mapping[str, Any] | None


class Pipeline:
    """Aligns, learns and judges as the daemon does. However the input is cut into calls, the rows are the same.

        pipeline = Pipeline(random_state=1)
        rows = pipeline.feed({"pump": (seconds, samples), "motor": frame})
        rows["z"], pipeline.status()["verdict"]

    `config` is the path of a config file, or a dict of the same keys. If it names no input, the first `feed` does.
    """

    def __init__(self, config: Config = None, *, random_state: int = 0) -> None:
        self._config = as_config(config)
        self._seed = as_seed(random_state)
        self._saved: Checkpoint | None = None
        self._pending: PendingInput | None = None
        """What was loaded, until a feed shows whether the same recording goes on."""
        self._running: tuple[Lockstep, FedSamples] | None = None
        self._events: deque[Event] = deque(maxlen=LATEST_EVENTS)

    @limited_threads()
    def feed(self, samples: Mapping[str, Any]) -> dict[str, Array]:
        """Takes `(seconds, samples)` or a DataFrame indexed by time for each sensor. Returns the rows now complete.

        They have the columns of `replay --out`. Rows wait for a sensor that is left out; give empty arrays for one
        that is silent.
        """
        blocks = as_blocks(samples)
        lockstep, fed = self._running or self._start(blocks)
        names = {name: [str(c) for c in each.columns] for name, each in samples.items() if hasattr(each, "columns")}
        reception = lockstep.core.timeline.reception
        for name in names.keys() & reception.keys():
            known = list(reception[name].channels)
            if known and known != names[name]:
                raise UserError(f"The columns of {name} are {names[name]}, but were {known}. Give them as before.")
        if self._pending and not any(len(blocks[name].t_ns) for name in blocks.keys() & self._config.inputs.keys()):
            fed.add(blocks)  # Lab values alone do not show which recording this is.
            return self._table([])
        fed = self._add(blocks)
        for name, channels in names.items():
            reception[name].channels = channels
        rows = lockstep.play_all(fed.take(lockstep.playback.now_ns))
        fed.forget_spent(lockstep.core.timeline.needed)
        return self._table(rows)

    @limited_threads()
    def finish(self) -> dict[str, Array]:
        """The rows that still wait for later samples, at the end of the input."""
        lockstep = self._started[0]
        fed = self._add({})
        rows = lockstep.play_all(fed.take(lockstep.playback.now_ns, everything=True))
        fed.forget_spent(lambda _name, _t_ns: range(0))
        return self._table(rows + lockstep.finish())

    def status(self) -> Tree:
        """What `replay --summary` writes, with the latest events."""
        lockstep = self._started[0]
        self._events += lockstep.take_events()
        return lockstep.core.status().as_tree() | {"events": to_builtins(list(self._events))}

    def freeze(self) -> None:
        """Goes on scoring, and stops learning."""
        self._started[0].core.analyzer.freeze()

    def resume(self) -> None:
        self._started[0].core.analyzer.resume()

    def accept(self, sensor: str) -> None:
        """Takes a sensor's changed behaviour as its new normal."""
        self._started[0].core.analyzer.accept(sensor)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the daemon's own checkpoint, and in it the samples that rows to come will need."""
        lockstep, fed = self._started
        if self._pending:
            pending = fed.behind(self._pending).state(self._pending.played_ns, self._pending.passed_ns)
        else:
            pending = fed.state(lockstep.playback.now_ns, lockstep.core.timeline.passed_ns)
        write_checkpoint(Path(path), replace(lockstep.core.checkpoint(), pending=pending))

    @classmethod
    def load(cls, path: str | PathLike[str], config: Config = None, *, random_state: int = 0) -> Self:
        """From any checkpoint, or a state folder. Without a `config`, it has the settings that it was saved with.

        If the `config` names any input, the pipeline has exactly those, as a daemon would.
        """
        saved = read_checkpoint(Path(path))
        pipeline = cls(saved.settings if config is None else config, random_state=random_state)
        pipeline._saved = saved
        pipeline._pending = saved.pending
        pipeline._start(() if pipeline._config.inputs else Schema(saved.schema).active)
        return pipeline

    @property
    def _started(self) -> tuple[Lockstep, FedSamples]:
        return self._running or self._start({})

    def _start(self, sensors: Iterable[str]) -> tuple[Lockstep, FedSamples]:
        config = with_sensors(self._config, sensors)
        if len(config.inputs) < 2:
            raise UserError(f"It takes two sensors, and there are {len(config.inputs)}. Give all to the first feed.")
        self._config = config
        self._running = (Lockstep(config, self._saved, seed=self._seed), FedSamples(config))
        if self._saved:
            known = self._saved.channels
            for name, reception in self._running[0].core.timeline.reception.items():
                reception.channels = known.get(name) or known.get(config.sensors[name].was or name, ())
        return self._running

    def _add(self, blocks: Mapping[str, Block]) -> FedSamples:
        """The first samples after `load` are put behind the saved ones, unless they are of another recording."""
        lockstep, fed = self._started
        pending = self._pending
        if pending and fed.go_on_from(pending, blocks):
            fed = fed.behind(pending)
            fed.add(blocks)
            lockstep.playback.now_ns = pending.played_ns
            lockstep.core.timeline.resume_after(pending.passed_ns)
            self._running = lockstep, fed
        else:
            fed.add(blocks)
        self._pending = None
        return fed

    def _table(self, runs: Iterable[Rows]) -> dict[str, Array]:
        lockstep = self._started[0]
        schema = lockstep.core.analyzer.schema
        none = Rows.none(schema.towers, schema.dims)
        table = concatenated([none.table(), *(rows.table() for rows in runs)])
        self._events += lockstep.take_events()
        return table


def as_config(config: Config) -> RigConfig:
    if isinstance(config, str | PathLike):
        return load_config(Path(config))
    if config is not None and not isinstance(config, Mapping):
        raise UserError(f"config is a {type(config).__name__}. Give the path of a config file, or a dict of its keys.")
    return _validated(config or {})


def as_seed(random_state: object) -> int:
    if not isinstance(random_state, Integral) or int(random_state) < 0:
        raise UserError(f"random_state is {random_state!r}. Give a whole number, from 0 up.")
    return int(random_state)


def with_sensors(config: RigConfig, sensors: Iterable[str]) -> RigConfig:
    """Those that it does not name get the default settings."""
    tree = config.model_dump(mode="json", exclude_unset=True)
    return _validated(tree | {"sensors": {name: {} for name in sensors} | tree.get("sensors", {})})


def _validated(tables: Mapping[str, Any]) -> RigConfig:
    draft = Draft()
    for key, table in tables.items():
        draft.set((key,), deepcopy(table), "config")
    return draft.validated()
