"""How much attention a rig needs, and why.

Rigs are ranked by the most pressing thing that is true of them, and within that by their time under alarm. That is an
order which can be told in a sentence, as a weighted score cannot. A rig of which nothing is known ranks above one
whose trouble is over, because its silence is no all-clear.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from coincide.fusion.analysis.faults.episodes import Episode
from coincide.fusion.events import EventKind
from coincide.fusion.values import NS_PER_S, Tree
from coincide.offline.alarms import changed_lines, judged_sensors, listed, problems_in, unwatched_lines
from coincide.offline.fleet.orders import Receipt

MAX_MESSAGES = 5
MAX_REASON_CHARACTERS = 600
STRIP_CELLS = 120


class Need(StrEnum):
    """The most pressing comes first."""

    ALARM = "alarm"
    FAILED = "failed"
    UNWATCHED = "unwatched"
    PAST_ALARM = "past-alarm"
    NOVEL = "novel"
    NONE = "none"


@dataclass(frozen=True, slots=True)
class RigDigest:
    """All that the fleet keeps of a rig. Its size does not depend on the recording."""

    rig: str
    need: Need
    reason: str
    rows: int = 0
    alarms: int = 0
    alarm_s: float = 0.0
    novel_s: float = 0.0
    span_ns: tuple[int, int] | None = None
    strip: str = ""
    """The recording in equal cells: `a` for one with an alarm in it, `n` for novelty, and otherwise a space."""


def ranked(digests: Iterable[RigDigest]) -> list[RigDigest]:
    needs = list(Need)
    return sorted(digests, key=lambda digest: (needs.index(digest.need), -digest.alarm_s, -digest.novel_s))


def failed(rig: str, reason: str) -> RigDigest:
    return RigDigest(rig, Need.FAILED, reason[:MAX_REASON_CHARACTERS])


def digest_of(rig: str, summary: Tree, episodes: Sequence[Episode], receipt: Receipt) -> RigDigest:
    end_ns = max(sensor["newest_ns"] for sensor in summary["sensors"].values() if sensor["newest_ns"] is not None)
    alarms = [episode for episode in episodes if episode.kind == EventKind.DISAGREES]
    novelties = [episode for episode in episodes if episode.kind == EventKind.NOVEL]
    reasons = _reasons(summary, alarms, novelties)
    alarm_spans = _spans(alarms, end_ns)
    novel_spans = _spans(novelties, end_ns)
    return RigDigest(
        rig,
        need=reasons[0][0],
        reason=" ".join(sentence for _, sentence in reasons)[:MAX_REASON_CHARACTERS],
        rows=receipt.rows,
        alarms=len(alarms),
        alarm_s=_covered_s(alarm_spans),
        novel_s=_covered_s(novel_spans),
        span_ns=(receipt.start_ns, end_ns),
        strip=_strip({"n": novel_spans, "a": alarm_spans}, receipt.start_ns, end_ns),
    )


def _reasons(summary: Tree, alarms: Sequence[Episode], novelties: Sequence[Episode]) -> list[tuple[Need, str]]:
    """In the order of their needs."""
    raised = [episode.message for episode in alarms if episode.cleared_ns is None]
    reasons = [(Need.ALARM, sentence) for sentence in raised[:MAX_MESSAGES] + changed_lines(summary)]
    reasons += [(Need.UNWATCHED, sentence) for sentence in _gaps_in_the_watch(summary)]
    accused = [episode.sensor or "the rig" for episode in alarms if episode.end_ns is not None]
    if accused:
        names = listed(list(dict.fromkeys(accused)))
        reasons.append((Need.PAST_ALARM, f"An alarm was raised and ended {_times(len(accused))}, against {names}."))
    lapsed = [episode.sensor or "the rig" for episode in alarms if episode.has_lapsed]
    if lapsed:
        names = listed(list(dict.fromkeys(lapsed)))
        reasons.append((Need.PAST_ALARM, f"An alarm against {names} lapsed, and its fault was not seen to end."))
    if novelties:
        still = ", and still is" if novelties[-1].cleared_ns is None else ""
        reasons.append((Need.NOVEL, f"The process was unlike itself {_times(len(novelties))}{still}."))
    reasons = reasons or [(Need.NONE, "No alarm was raised.")]
    # Nearly every rig has a switch or a set point, so those are told without raising its rank.
    return reasons + [(Need.NONE, sentence) for sentence in unwatched_lines(summary) if summary["armed"]]


def _gaps_in_the_watch(summary: Tree) -> list[str]:
    gaps = [] if summary["armed"] else ["The alarm was not armed at the end, so a fault may have gone unseen."]
    silent = [name for name, sensor in judged_sensors(summary).items() if sensor["state"] != "live"]
    if silent:
        gaps.append(f"Silent at the end: {listed(silent)}.")
    return gaps + problems_in(summary)[:MAX_MESSAGES]


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _spans(episodes: Iterable[Episode], end_ns: int) -> list[tuple[int, int]]:
    """A fault that was never seen to end lasts up to the end of its alarm, or of the recording."""
    return sorted((episode.start_ns, episode.end_ns or episode.cleared_ns or end_ns) for episode in episodes)


def _covered_s(spans: Sequence[tuple[int, int]]) -> float:
    """Time that lies in several spans counts once."""
    covered_ns = 0
    reached_ns = spans[0][0] if spans else 0
    for start_ns, stop_ns in spans:
        covered_ns += max(0, stop_ns - max(start_ns, reached_ns))
        reached_ns = max(reached_ns, stop_ns)
    return covered_ns / NS_PER_S


def _strip(spans_by_letter: dict[str, list[tuple[int, int]]], start_ns: int, end_ns: int) -> str:
    """A later letter covers an earlier one."""

    def cell_of(t_ns: int) -> int:
        cell = (t_ns - start_ns) * STRIP_CELLS // max(1, end_ns - start_ns)
        return min(max(cell, 0), STRIP_CELLS - 1)

    cells = [" "] * STRIP_CELLS
    for letter, spans in spans_by_letter.items():
        for first_ns, last_ns in spans:
            for cell in range(cell_of(first_ns), cell_of(last_ns) + 1):
                cells[cell] = letter
    return "".join(cells)
