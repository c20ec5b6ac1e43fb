"""An order says what is to be done for one rig, and its receipt shows that this was done.

The receipt is removed before any result is touched, and written after the last. So whatever ends a replay, a rig with
a receipt that fits its order has whole results, and any other is simply replayed again.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from coincide.adapters.results import text_file
from coincide.offline.options import Destinations, ReadingOptions, ReplayOptions

RECEIPT_VERSION = 1


@dataclass(frozen=True)
class Plan:
    """What is the same for every rig. Its paths are absolute, as a worker starts in a folder of its own."""

    release: str
    reading: ReadingOptions
    options: ReplayOptions
    rows_format: str = "npz"
    has_report: bool = False
    has_residuals: bool = False


class Receipt(msgspec.Struct, kw_only=True):
    version: int = RECEIPT_VERSION
    fingerprint: str
    sizes_bytes: dict[str, int]
    """Of each file that was written, by its name."""
    rows: int
    start_ns: int


@dataclass(frozen=True)
class Order:
    plan: Plan
    recording: Path
    folder: Path
    """The rig's own, for its results."""
    fingerprint: str

    @property
    def summary_path(self) -> Path:
        return self.folder / "summary.json"

    @property
    def receipt_path(self) -> Path:
        return self.folder / "receipt.json"

    def destinations(self) -> Destinations:
        return Destinations(
            out=self.folder / f"rows.{self.plan.rows_format}",
            summary=self.summary_path,
            report=self.folder / "report.html" if self.plan.has_report else None,
            episodes=self.folder / "episodes.csv",
            save=self.folder / "state.safetensors",
            residuals=self.folder / "residuals.npz" if self.plan.has_residuals else None,
        )

    def write_receipt(self, rows: int, start_ns: int) -> None:
        sizes = {path.name: path.stat().st_size for path in vars(self.destinations()).values() if path}
        receipt = Receipt(fingerprint=self.fingerprint, sizes_bytes=sizes, rows=rows, start_ns=start_ns)
        with text_file(self.receipt_path) as write:
            write(msgspec.json.encode(receipt).decode())

    def receipt(self) -> Receipt | None:
        """None unless it is for this very order, and all its files are still there."""
        try:
            receipt = msgspec.json.decode(self.receipt_path.read_bytes(), type=Receipt)
            sizes = {name: (self.folder / name).stat().st_size for name in receipt.sizes_bytes}
        except (OSError, ValueError):
            return None
        is_ours = receipt.version == RECEIPT_VERSION and receipt.fingerprint == self.fingerprint
        return receipt if is_ours and sizes == receipt.sizes_bytes else None


def fingerprint_of_plan(plan: Plan) -> str:
    """It changes with anything that bears on every rig's results. The way to the cluster does not."""
    overrides = tuple(text for text in plan.reading.overrides if not text.startswith("security."))
    config = plan.reading.config
    reading = replace(plan.reading, config=None, overrides=overrides)
    options = replace(plan.options, model=None, marks=None)
    inputs = [list(_stamps(path)) if path else None for path in (plan.options.model, plan.options.marks)]
    return _digest(replace(plan, reading=reading, options=options), config and config.read_bytes(), inputs)


def fingerprint_of_rig(recording: Path, plan_fingerprint: str) -> str:
    """Like `make` and `rsync`, it knows a file by its size and time, so a rig that is done is never read."""
    samples = [recording.with_suffix(".dat")] if recording.suffix == ".hea" else []
    return _digest(plan_fingerprint, [list(_stamps(path)) for path in (recording, *samples)])


def _stamps(path: Path) -> Iterator[tuple[str, int, int]]:
    """A file that cannot be reached has none. It is for the replay to say what is wrong with it."""
    try:
        if path.is_dir():
            for entry in sorted(path.iterdir()):
                yield from _stamps(entry)
        else:
            status = path.stat()
            yield path.name, status.st_size, status.st_mtime_ns
    except OSError:
        return


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
