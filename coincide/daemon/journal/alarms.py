"""The episodes that still need somebody, in the states of ISA-18.2, and what an operator does to them.

They are held in memory, so that alarms are shown and told while the disk is full. Each change goes to the journal.

Shelving belongs to a sensor's alarm and not to one episode, so that it quietens an alarm that comes and goes. An
episode that clears on the shelf needs no acknowledgement. One that is still raised when the time is up needs a new one.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

from msgspec.structs import asdict, replace

from coincide.adapters.journal.history import described
from coincide.adapters.journal.journal import Journal
from coincide.adapters.journal.records import RIG, AnnunciatorState, EpisodeRecord, Record, Shelf, subject_of
from coincide.fusion.analysis.faults.episodes import Episode, Episodes
from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import Tree

MAX_HELD = 10_000
"""Beyond so many unsettled episodes, the oldest that have cleared are only in the journal."""
MAX_IN_STATUS = 100

_CLOSERS: dict[str, EventKind] = {EventKind.DISAGREES: EventKind.AGREES, EventKind.NOVEL: EventKind.USUAL}


class Unsettled(NamedTuple):
    """What a run takes over from the journal."""

    episodes: Sequence[EpisodeRecord] = ()
    shelves: dict[str, Shelf] = {}  # noqa: RUF012 (it is copied)
    last_id: int = 0

    @classmethod
    def of(cls, journal: Journal) -> Self:
        return cls(journal.unsettled_episodes(MAX_HELD), journal.shelves(), journal.last_number(EpisodeRecord))


class Alarms:
    def __init__(
        self,
        saved: Unsettled,
        write: Callable[[Record], None],
        units_of: Callable[[str], list[str]],
        clock: Callable[[], int],
    ) -> None:
        """`clock` gives this machine's time in nanoseconds."""
        self._held = {episode.id: episode for episode in saved.episodes}
        self._shelves = dict(saved.shelves)
        self._last_id = saved.last_id
        self._write = write
        self._units_of = units_of
        self._clock = clock
        self._follower = Episodes()
        self._latest: dict[tuple[str, str], tuple[Episode, int]] = {}
        """For each kind and subject, the follower's latest episode and its number."""
        for episode in saved.episodes:
            if episode.end_ns is None:
                self._follow_again(episode)

    def hear(self, event: Event) -> None:
        for episode in self._follower.hear(event):
            followed, number = self._latest.get(_key(episode), (None, 0))
            if followed is not episode:
                self._open(episode)
            elif number in self._held:
                known = self._held[number]
                is_settled = known.is_acknowledged or self.state(known) == AnnunciatorState.SHELVED
                self._keep(replace(known, **asdict(episode), is_acknowledged=is_settled))

    def agree_with(self, status: Tree, t_ns: int) -> None:
        """After a crash the alarm starts from a checkpoint, which may be older than the journal.

        Call this once it has had time to find a fault again. An episode that it has found goes on as the same one.
        """
        named = {name: each for name, each in status["sensors"].items() if each.get("disagrees")}
        raised = {(EventKind.DISAGREES.value, name): each["disagrees_since_ns"] for name, each in named.items()}
        if status["alarm"] and not named:
            raised[EventKind.DISAGREES, RIG] = status["alarm"]["since_ns"]
        if status["novel"]:
            raised[EventKind.NOVEL, RIG] = t_ns
        for episode in list(self._held.values()):
            if episode.cleared_ns is None and _key(episode) not in raised:
                self.hear(Event(t_ns, _CLOSERS[episode.kind], episode.sensor))
        for (kind, subject), since_ns in raised.items():
            message = f"The alarm against {subject or 'the rig'} was raised before the daemon started."
            self.hear(Event(t_ns, _opener(kind), subject or None, message=message, since_ns=since_ns))

    def state(self, episode: EpisodeRecord) -> AnnunciatorState:
        return episode.state(self._shelves, self._clock())

    def standing(self) -> list[EpisodeRecord]:
        """All that are raised or unacknowledged, oldest first. This and `status` may be called from any thread."""
        held = list(self._held.values())
        return [episode for episode in held if episode.cleared_ns is None or not episode.is_acknowledged]

    def held(self, number: int) -> EpisodeRecord | None:
        return self._held.get(number)

    def acknowledge(self, episode: EpisodeRecord) -> None:
        self._keep(replace(episode, is_acknowledged=True))

    def shelve(self, subject: str, duration_ns: int) -> None:
        """A duration of 0 takes it off the shelf."""
        self._shelves[subject] = Shelf(subject, self._clock() + duration_ns)
        self._write(self._shelves[subject])
        for episode in self.standing():
            if duration_ns and episode.subject == subject:
                self._keep(replace(episode, is_acknowledged=episode.cleared_ns is not None))

    def is_shelved(self, subject: str) -> bool:
        return subject in self._shelves and self._shelves[subject].until_ns > self._clock()

    def note_told(self, episode: EpisodeRecord, destination: int) -> None:
        held = self._held.get(episode.id)
        if held:
            self._keep(replace(held, told=(*held.told, destination)))

    def status(self) -> Tree:
        now_ns = self._clock()
        shelves = self._shelves.copy()
        shelved_until_ns = {name: each.until_ns for name, each in shelves.items() if each.until_ns > now_ns}
        standing = self.standing()
        waiting = [each for each in standing if not each.is_acknowledged and each.subject not in shelved_until_ns]
        raised_last = sorted(standing, key=lambda episode: episode.cleared_ns is None)[-MAX_IN_STATUS:]
        return {
            "episodes": [described(episode, shelves, now_ns) for episode in raised_last],
            "unacknowledged": len(waiting),
            "shelved_until_ns": shelved_until_ns,
        }

    def _open(self, episode: Episode) -> None:
        self._last_id += 1
        self._latest[_key(episode)] = episode, self._last_id
        units = self._units_of(episode.sensor) if episode.sensor and episode.kind == EventKind.DISAGREES else []
        channel = episode.channel or 0
        unit = units[channel] if channel < len(units) else ""
        self._keep(EpisodeRecord(**asdict(episode), id=self._last_id, seen_ns=self._clock(), unit=unit))

    def _keep(self, episode: EpisodeRecord) -> None:
        self._write(episode)
        self._held[episode.id] = episode
        if episode.is_acknowledged and episode.end_ns is not None:
            del self._held[episode.id]
        elif len(self._held) > MAX_HELD:
            cleared = (number for number, each in self._held.items() if each.cleared_ns is not None)
            self._held.pop(next(cleared, 0), None)

    def _follow_again(self, episode: EpisodeRecord) -> None:
        """Tells the follower the events that it would have heard of this one."""
        opening = Event(
            episode.raised_ns,
            _opener(episode.kind),
            episode.sensor,
            episode.size,
            episode.message,
            episode.channel,
            symptom=episode.symptom,
            since_ns=episode.start_ns,
        )
        for followed in self._follower.hear(opening)[-1:]:
            self._latest[_key(followed)] = followed, episode.id
        if episode.cleared_ns is not None:
            self._follower.hear(Event(episode.cleared_ns, _CLOSERS[episode.kind], episode.sensor))


def _opener(kind: str) -> EventKind:
    return EventKind.NOVEL if kind == EventKind.NOVEL else EventKind.DISAGREES


def _key(episode: Episode) -> tuple[str, str]:
    return episode.kind, subject_of(episode)
