"""`coincide sync`: from a recording to the files and the words that it leaves behind."""

from contextlib import ExitStack
from pathlib import Path

from coincide.adapters.recordings import Recording
from coincide.adapters.recordings.sessions import Sessions
from coincide.adapters.results import as_json, text_file
from coincide.errors import UserError
from coincide.offline.outputs import require_distinct
from coincide.offline.summary import reading_lines
from coincide.offline.sync import findings
from coincide.offline.sync.devices import Device, solve
from coincide.offline.sync.reading import read_signals
from coincide.offline.sync.report import document
from coincide.offline.sync.retiming import destinations, write_retimed
from coincide.text import printable


def sync_files(recording: Recording, out: Path | None, summary: Path | None, report: Path | None) -> tuple[bool, str]:
    """Whether every offset was found, and what to tell the user. If one was not, no recording is written."""
    devices = _devices(recording)
    written = destinations(out, recording) if out else []
    require_distinct(recording.paths, (*written, summary, report))

    with ExitStack() as stack:  # opened before the work, so that a wrong path costs no time
        write_summary, write_report = (stack.enter_context(text_file(p)) if p else None for p in (summary, report))
        solution = solve(read_signals(recording, dict.fromkeys(recording.config.inputs, 0)), devices)
        if write_summary:
            write_summary(as_json(findings.summary(solution)))
        if write_report:
            write_report(document(solution))
    if out and solution.complete:
        write_retimed(out, recording, solution.clocks())

    lines = []
    for device in devices:
        if device == solution.reference:
            lines.append(f"{', '.join(device)}: the reference")
        else:
            headline, *details = findings.device_lines(solution, device)
            lines += [headline, *(f"  {detail}" for detail in details)]
        for notes in (recording.sources[name].notes for name in device):
            lines += reading_lines(notes.remarks, notes.skipped)
    if solution.complete:
        lines += ["", findings.DELAY_NOTE, "In a config:", "", *findings.config_lines(solution), ""]
        lines.append(f"Wrote {', '.join(map(str, written))}." if out else "--out writes the re-timed recording.")
    elif out:
        lines.append("No recording was written.")
    return solution.complete, "\n".join(map(printable, lines))


def _devices(recording: Recording) -> list[Device]:
    """Each file's sensors share a clock, in the order of the files. Within a single file, each has its own."""
    if isinstance(recording, Sessions):
        raise UserError("Each session has clocks of its own. Leave --sessions out, and sync one at a time.")
    files = [[name for name, source in recording.sources.items() if source.path == path] for path in recording.paths]
    devices = list(dict.fromkeys(tuple(names) for names in files if names))
    if len(devices) < 2 or sum(map(len, devices)) < len(recording.sources):
        devices = [(name,) for name in recording.sources]
    if len(devices) < 2:
        raise UserError(
            f"There is one sensor, {', '.join(recording.sources)}, and it takes two. Add a file, or split this one "
            "with --sensor NAME=PART for each sensor."
        )
    return devices
