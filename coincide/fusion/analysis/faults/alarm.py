"""The alarm: the one owner of episodes, and of the events that open and close them.

Detectors only hand it findings. The towers and the readings each say whom they now hold something against, and a sensor
is in an episode while either does. Where no sensor can be singled out, the episode is the whole rig's, under `None`.
Every episode that was opened with an event is closed with one, whatever ends it.

A sensor whose episode lasts, or whose tower had to be relearned, has *changed*. Only its return or `accept` ends that.
So has one whose episode has *lapsed*, because nothing could tell any longer whether its fault was still there.

An episode of the towers is *suspended* when the machine stops, since it may have been the run-down. It closes with no
all-clear and marks nobody as changed. Once the machine runs, it gets its all-clear or a new episode takes its place.
"""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from coincide.fusion.analysis.faults.blame import Blame
from coincide.fusion.analysis.faults.findings import (
    Accusation,
    Accusations,
    AlarmStatus,
    Ending,
    NoveltyFinding,
    OpenAlarm,
    Release,
    SensorAlarm,
)
from coincide.fusion.analysis.faults.known_steps import KnownSteps
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.withheld import Channel
from coincide.fusion.stored.alarm import AlarmState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Stamps

Suspects = dict[str | None, int]
"""Whom the towers hold something against, and since when."""


class Alarm:
    def __init__(self, schema: Schema, saved: AlarmState, findings: Accusations) -> None:
        """`findings` are what the readings held against whom when `saved` was."""
        self._schema = schema
        self._episodes = dict(saved.episodes)
        """When the fault of each open episode probably began, by culprit."""
        self._findings = findings
        self._suspects: Suspects = {name: t_ns for name, t_ns in saved.episodes if name not in findings}
        self._changed = set(saved.changed)
        self._relearned = set(saved.relearned)
        """Their towers suit them as they now are, so what their readings show is not held against the towers."""
        self._forgiven = set(saved.forgiven)
        """Accepted or changed back, while their towers have yet to catch up."""
        self._lapsed = set(saved.unverified)
        """Their episodes have lapsed, and their readings have been learned as they are."""
        self._suspended = dict(saved.suspended)
        """When the fault of each suspended episode probably began."""
        self._witnessed_since_ns = saved.witnessed_since_ns
        """When the towers last ceased to hold something against the whole rig."""
        self._known_steps = KnownSteps(saved.known_steps)
        self._is_novel = saved.is_novel

    @property
    def suspects(self) -> Suspects:
        return self._suspects

    @property
    def by_readings(self) -> dict[str, int]:
        """The sensors that their readings speak against, unless a new tower has taken that in, and since when."""
        return {
            sensor: self._episodes[name]
            for name, finding in self._findings.items()
            if name in self._episodes and name not in self._relearned
            for sensor in finding.sensors
        }

    @property
    def named(self) -> dict[str, int]:
        """The sensors and towers that are singled out, and so are kept out of `z`."""
        return {
            name: t_ns
            for name, t_ns in self._episodes.items()
            if name and (name in self._suspects or name not in self._relearned)
        }

    @property
    def faulty(self) -> dict[str, int]:
        """Those that must not be learned from: all of them, if the towers disagree and none stands out."""
        if None in self._suspects:
            return dict.fromkeys([*self._schema.active, *self._schema.towers], min(self._episodes.values()))
        return self.by_readings | self.named

    @property
    def blame(self) -> Blame:
        """The towers cannot say which channel is wrong, so the fault of a sensor that they suspect is not traced."""
        faulty = self.faulty
        traced: dict[Channel, int] = {}
        doubted = dict.fromkeys(self._changed, 0)
        for name, finding in self._findings.items():
            if not self._suspects.keys().isdisjoint([None, *finding.sensors]):
                continue
            if self._may_be_sound(name, finding):
                doubted |= dict.fromkeys(finding.sensors, finding.since_ns)
                faulty = {sensor: t_ns for sensor, t_ns in faulty.items() if sensor not in finding.sensors}
            else:
                traced |= finding.traced
        accused = frozenset(filter(None, self._episodes))
        return Blame(accused, frozenset(self._changed), frozenset(self.named), faulty, traced, doubted)

    def doubts(self, sensor: str) -> bool:
        """Whether the sensor is flagged in a way that the other parts have yet to take in."""
        return sensor in self._changed - self._lapsed or sensor in self.by_readings or sensor in self._episodes

    def has_new_tower(self, sensor: str) -> bool:
        return sensor in self._relearned

    def hear_towers(self, now_ns: int, suspects: Suspects, release: Release) -> list[Event]:
        # The towers may agree with a sensor that is off by a little, so they cannot end a fault that has lapsed.
        unproven = release.undecided | self._lapsed
        endings = {
            name or "": Ending(t_ns, None if name in unproven else max(t_ns, release.sound_since_ns))
            for name, t_ns in (self._suspended | self._suspects).items()
        }
        if None in self._suspects:
            self._witnessed_since_ns = now_ns
        cleared = self._review_suspended(suspects, release.undecided)
        # These were closed when the machine stopped. They are closed once more, now with an end.
        events = [self._agrees(now_ns, name, None, endings[name or ""]) for name in cleared]
        self._suspects = {name: self._suspects.get(name, t_ns) for name, t_ns in suspects.items()}
        return events + self._merge(now_ns, endings)

    def hear_readings(self, now_ns: int, findings: Accusations, endings: Mapping[str, Ending] = {}) -> list[Event]:
        """`endings` are those of the findings that have just closed."""
        acquitted = self._findings.keys() - findings.keys()
        lapsed = sorted(name for name, ending in endings.items() if name in acquitted and ending.until_ns is None)
        # A sensor that has changed comes back when its finding closes, or when it undoes the step that had lapsed.
        undone = {
            name for name, ending in endings.items() if ending.until_ns is not None and name not in self._findings
        }
        returned = (self._relearned & acquitted) | (self._lapsed & undone)
        without_episode = sorted((self._changed & returned) - self._episodes.keys())
        for sensor in self._changed.union(lapsed) & acquitted:
            self._known_steps.add(self._findings[sensor])
        self._findings = findings
        for name in returned:
            self._forgive(name)
        self._lapsed.update(lapsed)
        self._changed |= set(lapsed) - self._forgiven
        events = self._merge(now_ns, endings)
        return events + [self._agrees(now_ns, name, None, endings.get(name)) for name in without_episode]

    def hear_novelty(self, now_ns: int, finding: NoveltyFinding | None) -> list[Event]:
        self._is_novel = finding is not None
        if finding is None:
            return [
                Event(now_ns, EventKind.USUAL, message="The rig is as usual again, or its new state has been learned.")
            ]
        return [Event(now_ns, EventKind.NOVEL, finding.sensor, finding.novelty, finding.message, finding.channel)]

    def latch(self, t_ns: Stamps, time_scale: TimeScale) -> list[Event]:
        """Marks as `changed` the sensors whose episodes have lasted, at the first of these times that they have."""
        events = []
        for name, since_ns in self._episodes.items():
            # While no sensors agree, as in a run-down, the towers have no witness that it is this one that has changed.
            if name not in self._findings:
                since_ns = t_ns.item(-1) if None in self._suspects else max(since_ns, self._witnessed_since_ns)
            if name and t_ns[-1] - since_ns >= time_scale.relearn_ns:
                events += self._latch(t_ns.item(t_ns.searchsorted(since_ns + time_scale.relearn_ns)), name)
        return events

    def redate(self, start_ns: int) -> None:
        """After a reset of the clock, no episode may seem to begin in the future."""
        self._witnessed_since_ns = min(self._witnessed_since_ns, start_ns)
        for dates in (self._episodes, self._suspects, self._suspended):
            dates.update({name: min(t_ns, start_ns) for name, t_ns in dates.items()})

    def note_relearned(self, now_ns: int, sensor: str | None, *, is_culprit: bool) -> list[Event]:
        """The tower of `sensor`, or every tower, now suits it. `is_culprit` is false if that proves nothing of it."""
        self._relearned |= {sensor} & self._findings.keys() if sensor else self._findings.keys() & self._schema.towers
        if not sensor or not (sensor in self._episodes or (is_culprit and None in self._episodes)):
            return []
        if sensor not in self._forgiven:
            self._relearned.add(sensor)
        return self._latch(now_ns, sensor)

    def accept(self, now_ns: int, sensor: str) -> list[Event]:
        self._forgive(sensor)
        return [
            Event(now_ns, EventKind.ACCEPTED, sensor, message=f"The present behaviour of {sensor} is its new normal.")
        ]

    def remap(self, now_ns: int, change: RigChange, findings: Accusations) -> list[Event]:
        """`findings` are the readings' after the change. A renamed sensor's episode is closed, and opened anew."""
        self._schema = change.new
        names: dict[str | None, str | None] = {
            old: new for new, old in change.by_sensor({k: k for k in change.old.active}).items()
        }
        names |= {old: new for old, new in change.towers.items() if new in change.new.bundles}
        # A tower that the change has touched starts afresh, so its word against the whole rig no longer counts.
        if not change.has_other_towers:
            names[None] = None
        self._suspects = {names[name]: t_ns for name, t_ns in self._suspects.items() if name in names}
        self._suspended = {names[name]: t_ns for name, t_ns in self._suspended.items() if name in names}
        self._changed = {new for old, new in names.items() if new and old in self._changed}
        self._relearned = {new for old, new in names.items() if old in self._relearned}
        self._forgiven = {new for old, new in names.items() if new and old in self._forgiven}
        self._lapsed = {new for old, new in names.items() if new and old in self._lapsed}
        self._known_steps = self._known_steps.renamed(names)
        self._findings = findings
        gone = [name for name in self._episodes if name and names.get(name) != name]
        return self._close(now_ns, gone, "it has been renamed, removed or renewed") + self._merge(now_ns)

    def take_over_from(self, earlier: "Alarm", now_ns: int) -> list[Event]:
        """The events that take a subscriber from the `earlier` alarm's episodes to this one's."""
        ended = [name for name in earlier._episodes if name not in self._episodes]
        events = earlier._close(now_ns, ended, "the analysis has started again from a checkpoint")
        if earlier._is_novel and not self._is_novel:
            events += self.hear_novelty(now_ns, None)
        return events + [self._disagrees(now_ns, name) for name in self._episodes if name not in earlier._episodes]

    def reset(self, now_ns: int) -> list[Event]:
        events = self._close(now_ns, list(self._episodes), "all that was learned has been dropped")
        if self._is_novel:
            events += self.hear_novelty(now_ns, None)
        self._suspects = {}
        self._suspended = {}
        self._findings = {}
        self._known_steps = KnownSteps()
        for flags in (self._changed, self._relearned, self._forgiven, self._lapsed):
            flags.clear()
        return events

    def status(self) -> AlarmStatus:
        episode = None
        if self._episodes:
            culprit = next(iter(self._episodes)) if len(self._episodes) == 1 else None
            episode = OpenAlarm(min(self._episodes.values()), culprit)
        return AlarmStatus(episode, {name: self._status_of(name) for name in self._schema.active})

    def state(self) -> AlarmState:
        episodes = list(self._episodes.items())
        return AlarmState(
            episodes,
            sorted(self._changed),
            list(self._relearned),
            sorted(self._forgiven),
            self._is_novel,
            sorted(self._lapsed),
            self._known_steps.state(),
            list(self._suspended.items()),
            self._witnessed_since_ns,
        )

    def _review_suspended(self, suspects: Suspects, undecided: frozenset[str | None]) -> list[str | None]:
        """Suspends the suspects that are undecided. Returns those that had been, and have now proved sound."""
        unsound = undecided.union(suspects, self._lapsed)
        if suspects:  # The rig's episode goes on as any suspect's.
            unsound |= {None}
        cleared = [name for name in self._suspended if name not in unsound]
        self._changed -= set(cleared) - self._relearned
        candidates = self._suspended | self._suspects
        self._suspended = {name: t_ns for name, t_ns in candidates.items() if name in undecided}
        return cleared

    def _may_be_sound(self, name: str | None, finding: Accusation) -> bool:
        """Whether the finding is likely to be the sensor's new normal, so that it is better read than left out."""
        has_been_learned = name in self._relearned and finding.symptom.is_unverifiable
        return has_been_learned or self._known_steps.has_one_like(finding)

    def _status_of(self, sensor: str) -> SensorAlarm:
        finding = self._findings.get(sensor) if sensor in self._episodes else None
        return SensorAlarm(
            disagrees=sensor in self._episodes,
            disagrees_since_ns=self._episodes.get(sensor),
            changed=sensor in self._changed,
            symptom=str(finding.symptom) if finding else None,
            finding=finding.message if finding else None,
            is_offset=bool(finding and finding.symptom.is_offset),
        )

    def _forgive(self, sensor: str | None) -> None:
        self._relearned.discard(sensor)
        if sensor:
            self._changed.discard(sensor)
            self._lapsed.discard(sensor)
            self._suspended.pop(sensor, None)
            if self._suspects.keys() & {sensor, None}:
                self._forgiven.add(sensor)

    def _latch(self, now_ns: int, sensor: str) -> list[Event]:
        if sensor in self._changed or sensor in self._forgiven:
            return []
        self._changed.add(sensor)
        return [_changed(now_ns, sensor)]

    def _close(self, now_ns: int, names: Iterable[str | None], reason: str) -> list[Event]:
        events = []
        for name in names:
            since_ns = self._episodes.pop(name)
            message = f"The alarm against {name or 'the rig'} is closed, since {reason}."
            events.append(Event(now_ns, EventKind.AGREES, name, message=message, since_ns=since_ns))
        return events

    def _merge(self, now_ns: int, endings: Mapping[str, Ending] = {}) -> list[Event]:
        """A sensor that is off by so much stays in its episode. One that was remounted leaves it with its new tower."""
        found = self._suspects | {
            name: finding.since_ns
            for name, finding in self._findings.items()
            if not (name and name in self._relearned and finding.size is None)
        }
        begun = [name for name in found if name not in self._episodes]
        ended = {name: t_ns for name, t_ns in self._episodes.items() if name not in found}
        self._changed -= ended.keys() - self._relearned - self._lapsed - self._suspended.keys()
        self._forgiven = {name for name in self._forgiven if self._suspects.keys() & {name, None}}
        self._episodes = {name: self._episodes.get(name, t_ns) for name, t_ns in found.items()}
        # The rig's episode goes on as a sensor's once that sensor is singled out, so it needs no all-clear then.
        over = {name: t_ns for name, t_ns in ended.items() if name or not begun}
        # An episode that is still open, or has been handed on, is not suspended.
        for name in found.keys() | (ended.keys() - over.keys()):
            self._suspended.pop(name, None)
        events = [self._agrees(now_ns, name, t_ns, endings.get(name or "")) for name, t_ns in over.items()]
        # A subscriber that keeps the latest word on each sensor must not be left with `agrees` for one that has lapsed.
        unresolved = self._changed & (self._lapsed | self._suspended.keys())
        events += [_changed(now_ns, name) for name in over if name and name in unresolved]
        return events + [self._disagrees(now_ns, name) for name in begun]

    def _disagrees(self, now_ns: int, sensor: str | None) -> Event:
        event = Event(now_ns, EventKind.DISAGREES, sensor, since_ns=self._episodes[sensor])
        finding = self._findings.get(sensor)
        if finding:
            return replace(
                event,
                value=finding.size,
                message=finding.message,
                channel=finding.channel,
                symptom=str(finding.symptom),
            )
        if sensor is None:
            return replace(event, message="The sensors disagree, and none can be singled out.", symptom="unrelated")
        return replace(event, message=f"{sensor} disagrees with the others, so z leaves it out.", symptom="unrelated")

    def _agrees(self, now_ns: int, sensor: str | None, since_ns: int | None, ending: Ending | None) -> Event:
        if since_ns is None and ending:
            since_ns = ending.since_ns
        until_ns = ending.until_ns if ending else now_ns
        if sensor in self._suspended:
            subject = f"{sensor} still disagrees" if sensor else "the sensors still disagree"
            message = f"The machine has stopped, so nothing can tell whether {subject} until it runs again."
        elif until_ns is None:
            message = f"Nothing can tell any longer whether {sensor} is still off. It stays `changed`."
        elif sensor in self._lapsed:
            message = f"This fault of {sensor} is over. It stays `changed`, since an earlier one was not seen to end."
        elif sensor in self._changed:
            message = f"{sensor} agrees through its new tower. It stays `changed` until it is accepted."
            until_ns = None
        else:
            message = f"{sensor} agrees with the others again." if sensor else "The sensors agree again."
        return Event(now_ns, EventKind.AGREES, sensor, message=message, since_ns=since_ns, until_ns=until_ns)


def _changed(now_ns: int, sensor: str) -> Event:
    message = f"{sensor} has changed for good. Mend it, or take it as normal with `ctl accept {sensor}`."
    return Event(now_ns, EventKind.CHANGED, sensor, message=message)
