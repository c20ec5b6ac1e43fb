"""What replay and align leave behind: the rows, the summary, the report and the closing words."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from coincide.adapters.recordings import Recording
from coincide.adapters.results import Columns, Write, as_json, rows_file, text_file
from coincide.errors import UserError
from coincide.fusion.values import Tree
from coincide.offline.alarms import episode_columns, episodes_in
from coincide.offline.summary import closing_words


@dataclass
class Outputs:
    write_rows: Write | None
    write_summary: Callable[[str], object] | None
    write_report: Callable[[str], object] | None
    write_episodes: Write | None
    count: int = 0

    def add(self, columns: Columns) -> None:
        self.count += len(next(iter(columns.values())))
        if self.write_rows:
            self.write_rows(columns)

    def conclude(self, summary: Tree, what: str) -> str:
        """Writes the summary, and returns it in words. `what` is the word for the rows."""
        if self.write_summary:
            self.write_summary(as_json(summary))
        if self.write_episodes:
            self.write_episodes(episode_columns(episodes_in(summary)))
        return closing_words(summary, f"{self.count:,} {what} {'written' if self.write_rows else '(--out keeps them)'}")


def require_distinct(inputs: Iterable[Path], written: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in filter(None, written):
        if path.resolve() in taken:
            raise UserError(f"{path} is already an input or an output, and would be overwritten. Choose another name.")
        taken.add(path.resolve())


@contextmanager
def outputs(
    recording: Recording,
    empty: Columns,
    out: Path | None,
    summary: Path | None,
    report: Path | None = None,
    save: Path | None = None,
    episodes: Path | None = None,
) -> Iterator[Outputs]:
    """Opens the files before the work begins, so that a wrong path costs no time."""
    require_distinct(recording.paths, (out, summary, report, save, episodes))
    if save and not os.access(save.parent, os.W_OK):
        raise UserError(f"{save} cannot be written. Name a file in a folder that exists and is yours.")
    with ExitStack() as stack:
        write_summary, write_report = (stack.enter_context(text_file(p)) if p else None for p in (summary, report))
        write_rows = stack.enter_context(rows_file(out, empty)) if out else None
        write_episodes = stack.enter_context(rows_file(episodes, episode_columns([]))) if episodes else None
        yield Outputs(write_rows, write_summary, write_report, write_episodes)
