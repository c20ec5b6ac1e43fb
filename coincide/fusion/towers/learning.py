"""The part of the Analyzer that keeps the towers: which model is served, and what the learner is asked and answers."""

from collections.abc import Mapping

from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.events import Event
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.towers import TrainingState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers import model_events
from coincide.fusion.towers.backbones import import_backbone
from coincide.fusion.towers.buffer.recent import Recent
from coincide.fusion.towers.coordinator import ModelStatus, TrainingCoordinator
from coincide.fusion.towers.devices import resolve_device
from coincide.fusion.towers.messages import Candidate, Request, Retrained
from coincide.fusion.towers.versions import ModelVersions
from coincide.fusion.values import Tuples

RESTART_LEAP = 1000
"""Takes `model` past any version that was served after the last checkpoint, and lost in a crash."""

_PROBES = 128


class Learning:
    def __init__(self, config: RigConfig, schema: Schema, saved: Checkpoint, *, again: bool) -> None:
        _check_settings(config)
        self.versions = ModelVersions(config, schema, saved.versions)
        if self.versions.version and not again:
            self.versions.version += RESTART_LEAP
        chunks = saved.buffer if self.versions.model else {}
        self.coordinator = TrainingCoordinator(config, schema, self.versions, chunks, saved.quarantine)
        self._recent = Recent(config.memory.bytes_for("recent"))
        self.is_frozen_by_operator = saved.frozen
        self.frozen = again or saved.frozen

    def learn(self, tuples: Tuples, conditions: Conditions, faulty: Mapping[str, int]) -> list[Event]:
        """`faulty` says since when each sensor has been."""
        self._recent.add(tuples, conditions.time_scale)
        if not conditions.learning:
            self.coordinator.drop_held()
            return []
        event = self.coordinator.take(tuples, conditions.time_scale, faulty)
        return [event] if event else []

    def remap(self, change: RigChange) -> None:
        self.versions.remap(change)
        self.coordinator.remap(change)
        self._recent.remap(change)

    def take_requests(self) -> list[Request]:
        requests = self.coordinator.requests
        self.coordinator.requests = []
        return requests

    def take_candidate(self, candidate: Candidate, t_ns: int) -> list[Event]:
        if not self._is_current(candidate):
            return []
        events = []
        if self.coordinator.note_candidate(candidate):
            events.append(model_events.refused(t_ns, candidate.refusal))
        had_model = self.versions.model is not None
        if candidate.proposal and self.versions.promote(candidate.proposal):
            events.append(self._new_space(t_ns))
            if had_model:
                self.coordinator.restart_learner()  # It must let go of the old space's anchors.
        return events

    def awaits(self, reply: Retrained) -> bool:
        """Whether the disagreement that towers were retrained for is still going on."""
        return self._is_current(reply) and self.coordinator.awaits(reply.episode)

    def take_retrained(self, reply: Retrained, t_ns: int, time_scale: TimeScale) -> list[Event]:
        if not reply.proposal:
            return [model_events.retrained(t_ns, reply)]
        is_new_space = self.versions.promote(reply.proposal, is_leap=True)
        self.coordinator.adopt(reply.sensor, time_scale)
        event = model_events.retrained(t_ns, reply, is_new_space=is_new_space)
        return [event, self._new_space(t_ns)] if is_new_space else [event]

    def freeze(self) -> None:
        self.frozen = self.is_frozen_by_operator = True
        self.coordinator.restart_learner()

    def resume(self) -> None:
        self.frozen = self.is_frozen_by_operator = False

    def roll_back(self, t_ns: int) -> list[Event]:
        stored = [runs.thin(chunk, _PROBES // 4) for chunk in list(self.coordinator.buffer.chunks.values())[-4:]]
        space = self.versions.space
        event = model_events.rolled_back(t_ns, self.versions.roll_back(stored + self._recent.latest(_PROBES)))
        self.coordinator.restart_learner()
        return [event] if self.versions.space == space else [event, self._new_space(t_ns)]

    def reset(self) -> None:
        self.versions.reset()
        self.coordinator.reset()

    def drop_misaligned_history(self) -> None:
        """Until a clock's offset was found, no tuple was coincident. The model serves on, but learns as if new."""
        if not self.frozen:
            self.versions.training = TrainingState()
            self.coordinator.reset()

    def moment(self, t_ns: int | None, time_scale: TimeScale) -> Tuples:
        """The towers' inputs at that time, or the latest."""
        return self._recent.at(t_ns, time_scale, list(self.coordinator.buffer.chunks.values()))

    def status(self) -> ModelStatus:
        return ModelStatus(self.versions.version, self.versions.space, self.frozen, self.coordinator.status())

    def _is_current(self, reply: Candidate | Retrained) -> bool:
        return reply.generation == self.coordinator.generation and not self.frozen

    def _new_space(self, t_ns: int) -> Event:
        return model_events.new_space(t_ns, self.versions.space, is_first=self.versions.version == 1)


def _check_settings(config: RigConfig) -> None:
    """Finds at the start what would otherwise fail in the learner, a while later."""
    if not config.learning.scheduler:  # Otherwise the device is another machine's.
        resolve_device(config.learning.device)
    for sensor in config.inputs.values():
        if ":" in sensor.tower:
            import_backbone(sensor.tower)
