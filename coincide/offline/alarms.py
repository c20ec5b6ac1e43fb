"""A replay's episodes: as a table to read, as columns for a file, and what could not have raised one."""

from collections.abc import Callable

import numpy as np
from msgspec import convert

from coincide.adapters.results import Columns
from coincide.fusion.analysis.faults.episodes import Episode, episodes_of
from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import Tree

MAX_ALARMS_SHOWN = 40
MAX_NAMES_SHOWN = 20

_TEXTS = ("kind", "sensor", "channel", "symptom", "outcome")
_TIMES = ("start_ns", "end_ns", "raised_ns", "cleared_ns")


def episodes_in(summary: Tree) -> list[Episode]:
    return episodes_of(convert(summary["events"], list[Event]))


def episode_columns(episodes: list[Episode]) -> Columns:
    """A time that is not known is empty, so the times are text."""

    def texts(key: str) -> np.ndarray:
        values = (getattr(episode, key) for episode in episodes)
        return np.array(["" if value is None else str(value) for value in values], str)

    sizes = np.array([episode.size for episode in episodes], float)
    return {key: texts(key) for key in _TEXTS} | {"size": sizes} | {key: texts(key) for key in (*_TIMES, "message")}


def alarm_lines(summary: Tree, moment: Callable[[int], str]) -> list[str]:
    """`moment` puts a time into words."""
    alarms = [episode for episode in episodes_in(summary) if episode.kind == EventKind.DISAGREES]
    if not alarms:
        return ["No alarm was raised."] if summary.get("armed") else []
    rows = [("Alarm from", "to", "")]
    for episode in alarms[:MAX_ALARMS_SHOWN]:
        unended = "the end" if episode.cleared_ns is None else "no end seen"
        rows.append((moment(episode.start_ns), moment(episode.end_ns) if episode.end_ns else unended, episode.message))
    widths = [max(len(row[place]) for row in rows) for place in range(2)]
    lines = [f"{start:{widths[0]}}  {end:{widths[1]}}  {message}".rstrip() for start, end, message in rows]
    if len(alarms) > MAX_ALARMS_SHOWN:
        lines.append(f"Those are the first of {len(alarms):,} alarms. --episodes FILE writes them all.")
    return lines


def watch_lines(summary: Tree) -> list[str]:
    """What the silence of the alarm does not cover."""
    return changed_lines(summary) + _stopped_lines(summary) + _silent_lines(summary) + unwatched_lines(summary)


def problems_in(summary: Tree) -> list[str]:
    """The diagnosis, and the readers' warnings. A warning that several sensors of a file share is given once."""
    warned = {sensor["reading"].get("warning"): name for name, sensor in summary["sensors"].items()}
    warnings = [f"{name}: {warning}" for warning, name in warned.items() if warning]
    return [finding["message"] for finding in summary["diagnosis"]] + warnings


def judged_sensors(summary: Tree) -> dict[str, Tree]:
    return {name: sensor for name, sensor in summary["sensors"].items() if "detectable" in sensor}


def changed_lines(summary: Tree) -> list[str]:
    sensors = judged_sensors(summary)
    changed = [name for name, sensor in sensors.items() if sensor["changed"] and not sensor["disagrees"]]
    return [f"Changed, and not seen to come back: {listed(changed)}."] if changed else []


def _stopped_lines(summary: Tree) -> list[str]:
    share = summary.get("stopped_share")
    if not share:
        return []
    return [f"Not judged: {100 * share:.3g}% of the rows, in which alarm.running says that the plant stood still."]


def _silent_lines(summary: Tree) -> list[str]:
    """An absent sensor raises no alarm, and its one event may be among those that are only counted."""
    silent = [name for name, sensor in judged_sensors(summary).items() if sensor["state"] == "stale"]
    return [f"Silent at the end, and so not watched: {listed(silent)}."] if silent else []


def unwatched_lines(summary: Tree) -> list[str]:
    unwatched = []
    for name, sensor in judged_sensors(summary).items():
        blind = sensor["detectable"].count(None)
        if blind and blind == len(sensor["detectable"]):
            unwatched.append(name)
        elif blind:
            unwatched.append(f"{blind} of {name}'s {len(sensor['detectable'])} channels")
    lines = [f"Not watched for bias: {listed(unwatched)}."] if unwatched else []
    if summary.get("drift_deferred"):
        lines.append("Not watched for slow drift: it takes a whole day to tell one from the day's cycle.")
    return lines


def listed(names: list[str]) -> str:
    rest = len(names) - MAX_NAMES_SHOWN
    return ", ".join(names[:MAX_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")
