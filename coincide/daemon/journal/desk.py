"""The operator's desk: all that the daemon tells the journal, and the orders that acknowledge, shelve and comment."""

import re
from collections.abc import Callable, Collection

from msgspec import to_builtins

from coincide.adapters.journal.journal import Span
from coincide.adapters.journal.records import Action, AnnunciatorState, EpisodeRecord, EventRecord
from coincide.adapters.operator_times import parse_duration
from coincide.config import RigConfig
from coincide.config.text import suggestion
from coincide.daemon.journal.alarms import Alarms, Unsettled
from coincide.daemon.journal.keeper import Keeper
from coincide.daemon.journal.values import ValueKeeper
from coincide.errors import UserError
from coincide.fusion.core import Core
from coincide.fusion.events import Event
from coincide.fusion.values import NS_PER_S, Tree
from coincide.text import printable

ORDERS = frozenset({"acknowledge", "shelve", "unshelve", "comment"})
MAX_SHELF_DAYS = 31
MAX_COMMENT_CHARACTERS = 1000
MAX_NAME_CHARACTERS = 64
ROWS_TO_FIND_AGAIN = 60
NS_TO_FIND_AGAIN = 60 * NS_PER_S
"""After a start, the alarm has so many rows and so long to find the faults that the journal holds as raised."""

_WAITING = (AnnunciatorState.UNACKNOWLEDGED, AnnunciatorState.RETURNED, AnnunciatorState.LAPSED_UNACKNOWLEDGED)
_SENSOR_KEYS = {"accept": "sensor", "value": "name", "unvalue": "name"}
_EPISODE_NUMBER = re.compile(r"#?[0-9]{1,18}")


class Desk:
    def __init__(self, config: RigConfig, core: Core, keeper: Keeper, clock: Callable[[], int]) -> None:
        """`clock` gives this machine's time in nanoseconds."""
        self._clock = clock
        self.keeper = keeper
        self.alarms = Alarms(keeper.read_at_start(Unsettled.of), keeper.add, core.channels.units, clock)
        self.values = ValueKeeper(keeper, clock)
        self._sensors: Collection[str] = config.sensors
        self._core = core
        self._armed_at: tuple[int, int] | None = None
        """The count of rows and the time at which the alarm was first seen armed in this run."""
        self._has_agreed = False

    def hear(self, event: Event) -> None:
        """On the serving loop."""
        fields = {key: getattr(event, key) for key in ("t_ns", "kind", "sensor", "channel", "value", "message")}
        self.keeper.add(EventRecord(**fields, seen_ns=self._clock()))
        self.alarms.hear(event)

    def follow(self, status: Tree, rows: int) -> None:
        """Once in a run, settles the episodes on which the journal and the alarm differ."""
        t_ns = self._core.analyzer.latest_ns
        if self._has_agreed or t_ns is None or not status["armed"]:
            return
        self._armed_at = self._armed_at or (rows, t_ns)
        first_rows, first_ns = self._armed_at
        if rows - first_rows >= ROWS_TO_FIND_AGAIN and abs(t_ns - first_ns) >= NS_TO_FIND_AGAIN:
            self.alarms.agree_with(status, t_ns)
            self._has_agreed = True

    def status(self) -> Tree:
        """May be called from any thread."""
        return {"journal": to_builtins(self.keeper.status()), "alarms": self.alarms.status()}

    def settled_by(self, order: Tree) -> list[EpisodeRecord]:
        """To accept a sensor is to acknowledge its episodes. Ask first, since the order clears them."""
        if order.get("command") != "accept":
            return []
        return [episode for episode in self.alarms.standing() if episode.subject == order.get("sensor")]

    def note(self, order: Tree, done: str, settled: list[EpisodeRecord]) -> None:
        """Records an order that the Analyzer has carried out."""
        for episode in settled:
            held = self.alarms.held(episode.id)
            if held:
                self.alarms.acknowledge(held)
        sensor_key = _SENSOR_KEYS.get(order["command"])
        self._record(order, order[sensor_key] if sensor_key else None, settled, done)

    async def obey(self, order: Tree) -> str:
        """Carries out one of `ORDERS`, and says what was done."""
        comment = order.get("text") or ""
        if not isinstance(comment, str) or len(comment) > MAX_COMMENT_CHARACTERS:
            raise UserError(f"A comment is text of at most {MAX_COMMENT_CHARACTERS:,} characters. Shorten it.")
        subject, episodes = await self._find(order.get("target"))
        match order:
            case {"command": "acknowledge"}:
                return self._acknowledge(order, episodes, comment)
            case {"command": "shelve", "duration": str(duration)} if subject is not None:
                self.alarms.shelve(subject, _shelf_ns(duration))
                self._record(order, subject, episodes, f"For {duration}. {comment}".strip())
                return f"The alarm against {subject or 'the rig'} is shelved for {duration}."
            case {"command": "unshelve"} if subject is not None:
                if not self.alarms.is_shelved(subject):
                    return f"The alarm against {subject or 'the rig'} is not shelved."
                self.alarms.shelve(subject, 0)
                self._record(order, subject, episodes, comment)
                return f"The alarm against {subject or 'the rig'} is off the shelf."
            case {"command": "comment"} if comment.strip():
                if subject and not episodes:
                    episodes = await self.keeper.read(lambda journal: journal.episodes(Span(), subject, limit=1))
                self._record(order, subject, episodes[-1:], comment)
                return f"The comment is on episode {episodes[-1].id}." if episodes else "The comment is noted."
        raise UserError(f"`{order['command']}` needs a sensor or an episode, and a duration or a comment as it asks.")

    def _acknowledge(self, order: Tree, episodes: list[EpisodeRecord], comment: str) -> str:
        waiting = [episode for episode in episodes if self.alarms.state(episode) in _WAITING]
        if not waiting and comment.strip():
            raise UserError("There is nothing to acknowledge, so the comment was not kept. Add it with `comment`.")
        if not waiting:
            return "There is nothing to acknowledge."
        for episode in waiting:
            self.alarms.acknowledge(episode)
        self._record(order, None, waiting, comment)
        if len(waiting) == 1:
            return f"Episode {waiting[0].id} is acknowledged."
        return f"{len(waiting):,} episodes are acknowledged."

    async def _find(self, target: object) -> tuple[str | None, list[EpisodeRecord]]:
        """The subject and the episodes that a sensor's name or an episode's number stands for. None stands for all."""
        if target is None:
            return None, self.alarms.standing()
        text = str(target)[:200]
        if text in self._sensors or self.alarms.is_shelved(text):
            return text, [episode for episode in self.alarms.standing() if episode.subject == text]
        if not _EPISODE_NUMBER.fullmatch(text):
            raise UserError(f"{text!r} is no sensor, and no episode's number. {suggestion(text, self._sensors)}")
        number = int(text.removeprefix("#"))
        episode = self.alarms.held(number) or await self.keeper.read(lambda journal: journal.episode(number))
        if not episode:
            raise UserError(f"There is no episode {number}. `coincide history` lists their numbers.")
        return episode.subject, [episode]

    def _record(self, order: Tree, sensor: str | None, episodes: list[EpisodeRecord], text: str) -> None:
        """One action for each episode, or one in all."""
        now_ns = self._clock()
        latest_ns = self._core.analyzer.latest_ns
        who = printable(str(order.get("by") or "unknown"))[:MAX_NAME_CHARACTERS]
        targets: list[tuple[str | None, int | None]] = [(episode.sensor, episode.id) for episode in episodes]
        for name, number in targets or [(sensor or None, None)]:
            self.keeper.add(
                Action(
                    t_ns=now_ns if latest_ns is None else latest_ns,
                    seen_ns=now_ns,
                    who=who,
                    command=order["command"],
                    sensor=name,
                    episode=number,
                    text=text,
                )
            )


def _shelf_ns(duration: str) -> int:
    duration_ns = parse_duration(duration)
    if not 0 < duration_ns <= MAX_SHELF_DAYS * 86_400 * NS_PER_S:
        raise UserError(f"An alarm cannot be shelved for {duration}. Give up to {MAX_SHELF_DAYS}d.")
    return duration_ns
