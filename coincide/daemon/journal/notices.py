"""Tells people of episodes, by mail, chat or a webhook, through Apprise.

Each destination is told of an episode once, and the journal notes that, so a restart neither repeats a notice nor loses
one. A notice holds all the episodes that its destination has yet to hear of. So a flood, or the backlog of an outage,
comes as one.

A URL holds a password. It is never shown, and neither is anything that Apprise or its libraries say.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from coincide.adapters.journal.records import AnnunciatorState, EpisodeRecord
from coincide.adapters.secret_files import read_secret
from coincide.adapters.times import to_the_second
from coincide.config.service import NotifySettings
from coincide.daemon.journal.alarms import Alarms
from coincide.errors import UserError, import_extra
from coincide.fusion.events import EventKind
from coincide.fusion.values import NS_PER_S
from coincide.text import printable

LOOK_EVERY_S = 2.0
PAUSE_S = 60.0
"""After a notice. ISA-18.2 calls more than ten alarms in ten minutes a flood."""
FIRST_RETRY_S = 5.0
MAX_RETRY_S = 600.0
MAX_AGE_NS = 86_400 * NS_PER_S
"""An older episode is told of only if it is still raised."""
MAX_DESTINATIONS = 8
MAX_LINES = 20
MAX_NAMES_IN_TITLE = 3

log = logging.getLogger(__name__)


def destinations_of(settings: NotifySettings) -> list[Any]:
    """An Apprise for each URL, so that one that fails does not make the others hear twice."""
    urls = (read_secret(settings.url, settings.url_file, "notify.url_file") or "").split()
    if not urls:
        return []
    if len(urls) > MAX_DESTINATIONS:
        raise UserError(f"notify.url has {len(urls)} URLs, and may have {MAX_DESTINATIONS}. Write a space as %20.")
    apprise = import_extra("apprise", "notify", "notify.url")
    for name in ("apprise", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    destinations = [apprise.Apprise() for _ in urls]
    for place, (destination, url) in enumerate(zip(destinations, urls, strict=True)):
        if not destination.add(url):
            raise UserError(
                f"notify.url: Apprise does not understand URL {place + 1} of {len(urls)}. "
                "Write one such as mailtos://USER:PASSWORD@HOST or json://HOST/PATH, with spaces between several."
            )
    return destinations


class Notices:
    def __init__(self, destinations: list[Any], rig: str, alarms: Alarms, clock: Callable[[], int]) -> None:
        self._destinations = destinations
        self._rig = rig
        self._alarms = alarms
        self._clock = clock
        self._sent = 0
        self._problems: dict[int, str] = {}

    async def run(self) -> None:
        threads = ThreadPoolExecutor(MAX_DESTINATIONS, "notices")
        try:
            await asyncio.gather(*(self._serve(place, threads) for place in range(len(self._destinations))))
            await asyncio.Future()  # With nobody to tell it still waits, as a chore that ends stops the daemon.
        finally:
            threads.shutdown(wait=False)

    def status(self) -> dict[str, object]:
        return {"sent": self._sent, "problem": next(iter(self._problems.values()), None)}

    async def _serve(self, place: int, threads: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        retry_s = FIRST_RETRY_S
        while True:
            await asyncio.sleep(LOOK_EVERY_S)
            episodes = await loop.run_in_executor(threads, self._news, place)
            if not episodes:
                continue
            if await loop.run_in_executor(threads, self._send, place, episodes):
                for episode in episodes:
                    self._alarms.note_told(episode, place)
                self._sent += 1
                self._problems.pop(place, None)
                retry_s = FIRST_RETRY_S
                await asyncio.sleep(PAUSE_S)
            else:
                self._problems[place] = (
                    f"A notice could not be sent to URL {place + 1} of notify.url, and will be tried again. "
                    "Try that URL with `apprise -vv -b test URL`."
                )
                log.warning("%s", self._problems[place])
                await asyncio.sleep(retry_s)
                retry_s = min(2 * retry_s, MAX_RETRY_S)

    def _news(self, place: int) -> list[EpisodeRecord]:
        return [episode for episode in self._alarms.standing() if place not in episode.told and self._is_news(episode)]

    def _is_news(self, episode: EpisodeRecord) -> bool:
        state = self._alarms.state(episode)
        is_over = state in (AnnunciatorState.RETURNED, AnnunciatorState.LAPSED_UNACKNOWLEDGED)
        is_recent = is_over and self._clock() - episode.seen_ns < MAX_AGE_NS
        return state == AnnunciatorState.UNACKNOWLEDGED or is_recent

    def _send(self, place: int, episodes: list[EpisodeRecord]) -> bool:
        title, body = notice_of(self._rig, episodes)
        return bool(self._destinations[place].notify(body, title, notify_type="warning", body_format="text"))


def notice_of(rig: str, episodes: list[EpisodeRecord]) -> tuple[str, str]:
    """Its title and its body."""
    names = list(dict.fromkeys(episode.subject or "the rig" for episode in episodes))
    if len(episodes) > 1:
        more = f" and {len(names) - MAX_NAMES_IN_TITLE:,} more" if len(names) > MAX_NAMES_IN_TITLE else ""
        what = f"{len(episodes):,} alarms, on {', '.join(names[:MAX_NAMES_IN_TITLE])}{more}"
    elif episodes[0].kind == EventKind.NOVEL:
        what = "the rig is unlike its usual self"
    else:
        what = f"{episodes[0].sensor} disagrees with the others" if episodes[0].sensor else "the sensors disagree"
    lines = [printable(_line(episode)) for episode in episodes[:MAX_LINES]]
    if len(episodes) > MAX_LINES:
        lines.append(f"`coincide history` lists all {len(episodes):,}.")
    return printable(f"{rig}: {what}"), "\n".join(lines)


def _line(episode: EpisodeRecord) -> str:
    outcome = ""
    if episode.cleared_ns is not None:
        outcome = ", and was not seen to end" if episode.end_ns is None else ", and has cleared"
    return f"{episode.message} Episode {episode.id} began at {to_the_second(episode.start_ns)}{outcome}."
