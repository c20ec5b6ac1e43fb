"""The read-outs of a rig's references and labels: a few values in, an estimate for every row out.

1. A value is kept apart from its moment, and both outlive models, spaces and edits of the config.
2. Every value is predicted before it is learned from, and then takes effect from the next row on.
3. A sensor that is absent or faulty needs no new fit: the others stand in for it, and the interval widens.
"""

from collections import deque
from collections.abc import Iterable
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from coincide.config import RigConfig, SensorConfig
from coincide.config.rig import MAX_SENSORS
from coincide.errors import UserError
from coincide.fusion.analysis.readouts import budget, lags, moments
from coincide.fusion.analysis.readouts.entered_values import OfferedValues
from coincide.fusion.analysis.readouts.feature_history import FeatureHistory
from coincide.fusion.analysis.readouts.label import Label
from coincide.fusion.analysis.readouts.parsing import ValueRefusal, known_times, typed_channels
from coincide.fusion.analysis.readouts.reference import Reference
from coincide.fusion.analysis.readouts.reference_columns import ReferenceColumns
from coincide.fusion.analysis.readouts.status import Entry, ReferencesStatus
from coincide.fusion.analysis.readouts.target import Target
from coincide.fusion.analysis.readouts.training_data import TrainingData
from coincide.fusion.events import Event
from coincide.fusion.rig.change import RigChange
from coincide.fusion.scoring.snapshot import Embedding
from coincide.fusion.scoring.withheld import NOTHING, Withheld
from coincide.fusion.stored.readouts import ReferencesState, TargetState, ValueChange
from coincide.fusion.values import Array, Block, Tuples, to_ns

MOMENTS_BETWEEN_RECKONINGS = 16
"""Adding up the models' memory takes milliseconds, so it is not done for every value."""
MAX_UNTOLD_CHANGES = 1 << 14
"""So many changes of the values may wait for `take_changes`."""
_KINDS: dict[str, type[Target]] = {"reference": Reference, "label": Label}


class References:
    """`past` is fed and remapped by its owner."""

    def __init__(
        self, config: RigConfig, saved: ReferencesState, past: FeatureHistory, *, again: bool, is_live: bool
    ) -> None:
        """With `again`, the sources only repeat the values that `saved` holds. Live values are known when they come."""
        self._past = past
        self._again = again
        self._is_live = is_live
        self._must_refit = again
        self._special_channels = set(saved.special_channels)
        """The angles and totals that the kept moments allow for."""
        self._changes: deque[ValueChange] = deque(maxlen=MAX_UNTOLD_CHANGES)
        self._share_bytes = config.memory.bytes_for("references")
        self._data = TrainingData(saved, past)
        wanted = {name: sensor for name, sensor in sorted(config.sensors.items()) if sensor.role != "input"}
        max_size = budget.process_values(self._share_bytes, len(wanted))

        states = dict(saved.targets)
        self._targets: dict[str, Target] = {}
        for name, sensor in wanted.items():
            own = states.pop(f"{sensor.role}.{name}", None)
            if f"{sensor.role}.{sensor.was}" in states and not (own and own.values.entered):
                own = states.pop(f"{sensor.role}.{sensor.was}")
            self._targets[name] = _KINDS[sensor.role](name, sensor, own or TargetState(), self._data, max_size)
        self._dormant: list[Target] = []
        """Read-outs that have left the config. Their values are kept in case they return, but not their models."""
        for key, state in list(states.items())[-MAX_SENSORS:]:
            role, _, name = key.partition(".")
            bare = replace(state, sensor=None, classifier=None, progress=replace(state.progress, settings=None))
            self._dormant.append(_KINDS[role](name, SensorConfig(), bare, self._data, max_size))

    def __bool__(self) -> bool:
        return bool(self._targets)

    @property
    def has_values(self) -> bool:
        return any(target.values.channels for target in self._targets.values())

    def horizon(self, coming: Tuples) -> int:
        """How many of the coming tuples may be scored before a waiting value must take effect."""
        times = [target.values.next_ns for target in self._targets.values() if target.values.next_ns is not None]
        if not times:
            return len(coming.t_ns)
        if self._past.latest_ns is None:
            return 1  # No value has been sifted yet.
        return int(coming.t_ns.searchsorted(min(times) - coming.period_ns // 2)) + 1

    def learn(self, *, is_last: bool = False) -> list[Event]:
        """Takes the values for which no nearer tuple is to come."""
        latest_ns = self._past.latest_ns
        if latest_ns is None:
            return []
        until_ns = np.iinfo(np.int64).max if is_last else latest_ns + self._past.period_ns // 2
        events = []
        for target in self._targets.values():
            target.values.sift(self._past.period_ns)
            if target.values.next_ns is not None and target.values.next_ns <= until_ns:
                events += target.learn(until_ns, self._admit)
        return events

    def reconsider(self, withdrawn: Withheld) -> list[Event]:
        """Those channels have been faulty for a while. What the values since then taught of them is undone."""
        if not withdrawn.channels:
            return []
        numbers = self._past.levels.numbers_since(min(withdrawn.channels.values()))
        self._data.renew(numbers, withdrawn.sensors)
        return [event for target in self._targets.values() for event in target.reconsider(numbers, withdrawn.sensors)]

    def catch_up(self, *, is_learning: bool = False) -> list[Event]:
        """Fits what a change of the rig or of the towers' space, or a long run without values, has made due."""
        is_forced = self._must_refit
        self._must_refit = False
        if is_forced:
            self._data.views.clear()
        special_channels = set(self._past.kinds.special.tolist())
        if not special_channels <= self._special_channels and len(self._past.levels):
            self._special_channels |= special_channels
            self._data.renew(self._past.levels.rows["number"][-lags.DEPTH :])
            is_forced = True
        targets = self._targets.values()
        return [event for each in targets for event in each.catch_up(is_learning=is_learning, is_forced=is_forced)]

    def snapshot(self, withheld: Withheld) -> ReferenceColumns:
        targets = [target.snapshot() for target in self._targets.values()]
        suspicions = [target.suspicion() for target in self._targets.values()]
        if withheld.is_everything(self._past.schema):
            # Nothing would be left to read, so all is read, and none of it is trusted.
            withheld = NOTHING
            suspicions = [1.0] * len(targets)
        return ReferenceColumns(targets, suspicions, self._past.schema, self._past.kinds, withheld)

    def follow(self, embedding: Embedding, space: str) -> None:
        self._data.embedding = embedding
        self._data.space = space

    def note_losses(self, change: RigChange) -> None:
        """To be called before `past` is remapped."""
        if change.has_other_inputs:
            for target in self._targets.values():
                target.note_losses(change)

    def remap(self, change: RigChange) -> None:
        self._data.remap(change)
        if change.has_other_features:
            self._special_channels = set()
        for target in self._targets.values():
            target.remap(change)

    def take(self, blocks: dict[str, Block]) -> list[Event]:
        """Values from the sources."""
        if self._again:
            return []
        events = []
        for name, block in blocks.items():
            events += self._offer(self._targets[name], block)
        return events + self.learn()

    def enter(self, name: str, text: str, t_ns: int) -> list[Event]:
        """A value that the operator has typed. Raises UserError if it cannot be used."""
        values = self._target(name).values
        words = [text] if values.is_label else typed_channels(text, values.channels)
        latest_ns = self._past.latest_ns
        # One that is less than a row ahead takes the latest tuple, so that the very next row shows it.
        is_due = latest_ns is not None and t_ns <= latest_ns + self._past.period_ns
        known_ns = latest_ns if is_due else t_ns
        refused = values.refused.total()
        values.offer(OfferedValues(np.array([t_ns]), np.array([known_ns]), np.array([words])), is_typed=True)
        events = self.learn()
        if values.refused.total() > refused:
            raise UserError(str(values.last_problem))
        if not is_due:
            self._changes.append(ValueChange(name, t_ns, words))
        return events

    def remove(self, name: str, t_ns: int | None) -> tuple[int, list[Event]]:
        """The value with that stamp, or every value. Returns how many went."""
        removed, events = self._target(name).remove(t_ns)
        if t_ns is not None and not removed:
            raise UserError(f"{name} has no value at t_ns = {t_ns}. List its values, and give the t_ns of one.")
        self._changes.append(ValueChange(name, t_ns, None))
        return removed, events

    def take_changes(self) -> list[ValueChange]:
        changes = list(self._changes)
        self._changes.clear()
        return changes

    def restore(self, changes: Iterable[ValueChange]) -> list[Event]:
        """Makes those changes again, in order. One that has been made already does nothing."""
        untold = self.take_changes()
        events = []
        for (name, is_withdrawn), alike in groupby(changes, lambda each: (each.name, each.is_withdrawn)):
            target = self._targets.get(name)
            if target and is_withdrawn:
                events += target.withdraw(np.array([change.t_ns for change in alike]))
            elif target:
                events += [event for change in alike for event in self._repeat(target, change)]
        self._changes = deque(untold, MAX_UNTOLD_CHANGES)
        return events

    def entries(self, name: str) -> list[Entry]:
        return self._target(name).entries()

    def status(self) -> ReferencesStatus:
        return ReferencesStatus({name: target.status() for name, target in self._targets.items()})

    def state(self) -> ReferencesState:
        targets = {f"{each.role}.{each.name}": each.state() for each in (*self._dormant, *self._targets.values())}
        return ReferencesState(
            targets=targets,
            moments=self._data.moments,
            views=dict(self._data.views),
            special_channels=sorted(self._special_channels),
        )

    def _target(self, name: str) -> Target:
        if name not in self._targets:
            raise UserError(
                f"{name[:80]!r} is no reference or label. These are: {', '.join(self._targets) or 'none'}. "
                "To add one, give it a table under [sensors] with role = 'reference' or 'label'."
            )
        return self._targets[name]

    def _offer(self, target: Target, block: Block) -> list[Event]:
        t_ns = block.t_ns
        data = block.data.reshape(len(t_ns), -1)
        known_ns = t_ns if self._is_live else t_ns + to_ns(target.settings.delay_s)
        events = []
        if target.settings.known_at_last:
            reported_ns, has_time = known_times(data)
            events += target.values.refuse([(ValueRefusal.NO_TIME, ~has_time)], t_ns, data)
            known_ns = known_ns if self._is_live else np.maximum(known_ns, reported_ns)
            t_ns = t_ns[has_time]
            known_ns = known_ns[has_time]
            data = data[has_time, :-1]
        if self._past.latest_ns is not None:
            known_ns = np.maximum(known_ns, self._past.latest_ns)
        if len(t_ns):
            events += target.values.offer(OfferedValues(t_ns, known_ns, data), is_typed=False)
        return events

    def _repeat(self, target: Target, change: ValueChange) -> list[Event]:
        if not change.words or change.t_ns is None:
            return target.remove(change.t_ns)[1]
        t_ns = np.array([change.t_ns])
        return target.values.offer(OfferedValues(t_ns, t_ns, np.array([change.words])), is_typed=True) + self.learn()

    def _admit(self, change: ValueChange) -> None:
        self._changes.append(change)
        if change.words:
            self._make_room()

    def _make_room(self) -> None:
        """When the moments fill their share, every read-out may keep the same number, spread over its time."""
        count = moments.count(self._data.moments)
        if count < budget.MIN_MOMENTS or count % MOMENTS_BETWEEN_RECKONINGS:
            return
        models = replace(self.state(), moments={})
        room = budget.room_for_moments(self._share_bytes, models, moments.row_bytes(self._data.moments))
        if count < room:
            return
        most = room * 3 // 4
        needed = self._needed_moments(most)
        while len(needed) > room * 3 // 4 and most > 1:
            most = most * 3 // 4
            needed = self._needed_moments(most)
        self._data.keep(needed)

    def _needed_moments(self, most: int) -> Array:
        """The numbers of the tuples whose moments are kept, if each read-out may have so many."""
        targets = (*self._targets.values(), *self._dormant)
        return np.unique(np.concatenate([target.needed_moments(most) for target in targets]))
