"""The journal's records as users see them, in `coincide history` and on the page."""

from msgspec import to_builtins

from coincide.adapters.journal.journal import Journal
from coincide.adapters.journal.records import EpisodeRecord, Shelf
from coincide.fusion.values import Tree


def described(episode: EpisodeRecord, shelves: dict[str, Shelf], now_ns: int) -> Tree:
    fields = to_builtins(episode)
    del fields["told"], fields["is_acknowledged"]
    return {"id": episode.id, "state": episode.state(shelves, now_ns).value} | fields


def with_actions(journal: Journal, episodes: list[EpisodeRecord], now_ns: int) -> list[Tree]:
    """Each with its state, and with who did what."""
    shelves = journal.shelves()
    actions = journal.actions_on(episodes)
    return [described(each, shelves, now_ns) | {"actions": to_builtins(actions[each.id])} for each in episodes]
