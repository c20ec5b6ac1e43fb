"""Which rigs a folder holds: each file or subfolder is one, and gives it its name."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from coincide.adapters.recordings.formats import is_recording
from coincide.adapters.recordings.names import natural_order
from coincide.errors import UserError
from coincide.text import printable

MAX_RIGS = 100_000


class Rigs(NamedTuple):
    paths: dict[str, Path]
    left_out: list[str]
    """What else lies in the folder. It is named to the user, lest a rig go missing in silence."""


def rigs_in(folder: Path, others: Iterable[Path]) -> Rigs:
    """`others` are the command's own inputs and outputs, which may lie in the folder too."""
    taken = {path.resolve() for path in others}
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: natural_order(entry.name))
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}. Name the folder of the recordings.") from error
    entries = [entry for entry in entries if entry.resolve() not in taken and not entry.name.startswith(".")]
    recordings = list(filter(is_recording, entries))
    if not 0 < len(recordings) <= MAX_RIGS:
        raise UserError(
            f"{folder} holds {len(recordings):,} recordings, and a fleet has 1 to {MAX_RIGS:,}. "
            "Name a folder with a file or a subfolder for each rig."
        )
    left_out = [entry.name for entry in entries if not is_recording(entry)]
    return Rigs(_named(recordings), left_out)


def _named(recordings: list[Path]) -> dict[str, Path]:
    """Files that differ only in their suffix keep it. Names become folders, and some disks do not tell their case."""
    namesakes = Counter(_stem(path).casefold() for path in recordings)
    paths: dict[str, Path] = {}
    for path in recordings:
        name = printable(_stem(path) if namesakes[_stem(path).casefold()] == 1 else path.name)
        if name in paths:
            raise UserError(f"{paths[name]} and {path} would both be the rig {name}. Rename one.")
        paths[name] = path.absolute()
    return paths


def _stem(path: Path) -> str:
    return path.name if path.is_dir() else Path(path.name.removesuffix(".gz")).stem
