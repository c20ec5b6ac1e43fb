"""What a person sees of a replay: a progress bar, and a summary in words."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import Progress, TaskID
from rich.table import Table

from coincide.adapters.recordings import Recording
from coincide.adapters.times import STAMP, moment
from coincide.fusion.alignment.durations import pace
from coincide.fusion.analysis.readouts.words import describe
from coincide.fusion.analysis.sharing.variables.words import in_words
from coincide.fusion.values import Tree
from coincide.offline.alarms import alarm_lines, problems_in, watch_lines
from coincide.text import printable

MAX_EVENTS_SHOWN = 12

_VERDICTS = {
    "learning": "the recording ended before there was enough to judge",
    "shared": "the sensors see a common variable",
    "nothing-shared": "there was enough data to find a common variable, and there is none",
    "cannot-tell": "the signals are too slow, too regular or too weakly related to tell",
}


@contextmanager
def progress_bar(recording: Recording, verb: str) -> Iterator[None]:
    """On a terminal or in a notebook. A thread draws it by looking at the recording, at no cost to the replay."""

    class Bar(Progress):
        def get_renderables(self) -> Iterable[Table]:
            if self.task_ids and recording.progress is not None:
                self.update(TaskID(0), total=1.0, completed=recording.progress)
            yield self.make_tasks_table(self.tasks)

    # A notebook follows carriage returns as a terminal does, which spares it the widgets.
    is_watched = sys.stderr.isatty() or Console().is_jupyter
    console = Console(stderr=True, force_jupyter=False, force_terminal=is_watched)
    with Bar(console=console, transient=True, refresh_per_second=4, disable=not is_watched) as bar:
        bar.add_task(verb, total=None)
        yield


def reading_lines(remarks: Mapping[str, str], skipped: Mapping[str, int]) -> list[str]:
    lines = [f"  {topic}: {remark if len(remark) < 200 else remark[:200] + '...'}" for topic, remark in remarks.items()]
    return lines + [f"  rows skipped: {count:,} {reason}" for reason, count in skipped.items()]


def closing_words(summary: Tree, output: str, *, answer_first: bool = False) -> str:
    """A terminal shows the last lines, so the answer comes last there. A notebook is read from the top."""
    course = _course_lines(summary, output)
    answer = _answer_lines(summary) if summary.get("verdict") else []
    text = "\n".join(map(printable, [*answer, "", *course] if answer_first else [*course, *answer]))
    # The reader of a replay needs the time to look for in the file, and not its stamp.
    return STAMP.sub(lambda stamp: moment(int(stamp[1]), summary["utc_offsets"]), text)


def _course_lines(summary: Tree, output: str) -> list[str]:
    as_in_file = partial(moment, utc_offsets=summary["utc_offsets"])
    lines = []
    for name, sensor in summary["sensors"].items():
        lines += [_sensor_line(name, sensor), *reading_lines(sensor["reading"], sensor["skipped_rows"])]
    lines += ["", *alarm_lines(summary, as_in_file), *watch_lines(summary)]
    lines += _event_lines(summary["events"], as_in_file)
    lines += [f"Problem: {problem}" for problem in problems_in(summary)]
    lead = f", led by {summary['lead']}" if summary["lead"] else ""
    lines.append(f"{summary['tuples']:,} tuples{lead}; {output}.")
    return lines


def _answer_lines(summary: Tree) -> list[str]:
    verdict = summary["verdict"]
    data = " on unseen data" if summary["unseen"] else ""
    score = f" Pair AUC{data}: {summary['pair_auc']:.3f} (0.5 is chance)." if summary["pair_auc"] else ""
    lines = [f"Verdict: {verdict}: {_VERDICTS[verdict]}.{score}", *in_words(summary)]
    if not summary["unseen"]:
        lines.append("The model had learned from times that this recording may hold. If it did, both flatter it.")
    readouts = summary.get("readouts", {})
    if readouts and verdict != "shared":
        lines.append("That verdict is on the inputs among themselves. A read-out does not depend on it.")
    return lines + [line for name, read_out in readouts.items() for line in describe(name, read_out)]


def why_no_rows(summary: Tree, final_option: str | None) -> str:
    """`final_option` is how to ask for a final replay, unless this was one."""
    if not summary["tuples"]:
        problems = [finding["message"] for finding in summary["diagnosis"]]
        return " ".join(["There are no rows, because the sensors never met in time.", *problems])
    reason = f"There are no rows, because no model could be trained on these {summary['tuples']:,} tuples."
    if final_option:
        return (
            f"{reason} The first one needs up to 30 s in which two sensors or more are read. {final_option} learns "
            "from the whole recording, however brief. A smaller learning.min_lag_s lets a stream begin sooner."
        )
    return f"{reason} It takes a few dozen, in which two sensors or more are read and change."


def _sensor_line(name: str, sensor: Tree) -> str:
    line = f"{name}: {sensor['received']:,} samples"
    line += f", {pace(sensor['rate_hz'])}" if sensor["rate_hz"] else ""
    line += f", offset {sensor['offset_s']:+.4f} s" if sensor["offset_s"] else ""
    for fate in ("dropped", "rejected"):
        counts = [f"{count:,} {reason}" for reason, count in sensor[fate].items() if count]
        if counts:
            line += f"; {fate}: {', '.join(counts)}"
    return line


def _event_lines(events: list[Tree], as_in_file: Callable[[int], str]) -> list[str]:
    lines = [f"Refused: {event['message']}" for event in events if event["kind"] == "mark-refused"]
    # The closing diagnosis covers the whole recording, and replaces those made on the way.
    # The alarms have a table of their own.
    events = [event for event in events if event["kind"] not in ("mark-refused", "diagnosis", "disagrees", "agrees")]
    for event in events[:MAX_EVENTS_SHOWN]:
        parts = [event[key] for key in ("kind", "sensor", "value") if key in event]
        what = " ".join(f"{part:g}" if isinstance(part, float) else str(part) for part in parts)
        message = f". {event['message']}" if "message" in event else ""
        lines.append(f"At {as_in_file(event['t_ns'])}: {what}{message}")
    rest = Counter(event["kind"] for event in events[MAX_EVENTS_SHOWN:])
    if rest:
        lines.append(f"Later events, which --summary lists: {', '.join(f'{n:,} {kind}' for kind, n in rest.items())}.")
    return lines
