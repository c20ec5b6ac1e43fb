"""The report of a replay: the live page's pictures, and a test that says whether the result is real."""

from collections.abc import Iterator
from functools import partial

from coincide.adapters.recordings import Recording
from coincide.daemon.page.document import report_document
from coincide.daemon.page.history import PageHistory
from coincide.daemon.page.snapshot import Snapshots, rounded
from coincide.fusion.core import Core
from coincide.fusion.values import NS_PER_S, Block, Rows, Tree
from coincide.offline.fault_injection import negative_control
from coincide.offline.replay import Replayed, replay
from coincide.offline.report.attribution import attribution
from coincide.offline.report.snapshots import ModelSnapshots
from coincide.offline.report.test_set import TestSet

SHOWN_EVENTS = 200
MOST_CONTROL_LAGS = 300


class Report:
    """Give `observe` to `replay` as its onlooker. What it keeps does not grow with the recording."""

    def __init__(self, recording: Recording, seed: int = 0, *, is_control: bool = False) -> None:
        """A recording that `is_control` gets no negative control: shifting it again could undo the first shift."""
        self._recording, self._seed, self._is_control = recording, seed, is_control
        self._history = PageHistory()
        self._snapshots = ModelSnapshots(recording.config)
        self._noted_ns = 0

    def observe(self, core: Core, rows: Rows) -> None:
        self._history.add(rows)
        self._snapshots.observe(core, rows)
        if abs(int(rows.t_ns[-1]) - self._noted_ns) >= self._snapshots.time_scale.least_ns // 4:
            self._noted_ns = int(rows.t_ns[-1])
            self._history.note(core.status().as_tree())

    def document(self, replayed: Replayed) -> str:
        """The HTML file. It reads the recording again, and replays a negative control."""
        return report_document(self.findings(replayed))

    def findings(self, replayed: Replayed) -> Tree:
        summary = replayed.summary
        self._history.note(summary)
        test_set = TestSet.of(self._recording, self._snapshots, replayed.core, self._seed)
        return Snapshots(self._history).take(summary | {"events": summary["events"][-SHOWN_EVENTS:]}) | {
            "files": [path.name for path in self._recording.paths],
            "is_control": self._is_control,
            "lag_scans": [_lag_scan(scan._asdict()) for scan in replayed.core.timeline.lag_scans()],
            "exam": self._results(test_set, summary) if test_set else None,
        }

    def _results(self, test_set: TestSet, summary: Tree) -> Tree:
        return {
            "span_s": test_set.span_ns / NS_PER_S,
            "ours": test_set.distances(test_set.model),
            "linear": test_set.distances(linear) if (linear := test_set.linear_model()) else None,
            "map": test_set.diffusion_map(),
            "carriers": attribution(
                test_set, {name: sensor["channels"] for name, sensor in summary["sensors"].items()}
            ),
            "control": None if self._is_control else self._control(summary),
        }

    def _control(self, summary: Tree) -> Tree | None:
        """The same learning and the same test, with the sensors shifted apart. A long recording is cut short."""
        control = negative_control(self._recording)
        most_s = MOST_CONTROL_LAGS * self._snapshots.time_scale.least_ns / NS_PER_S
        for name, sensor in summary["sensors"].items():
            if sensor["rate_hz"]:
                control = control.transformed(name, partial(_first, round(most_s * sensor["rate_hz"]) + 1))
        snapshots = ModelSnapshots(control.config)
        replayed = replay(control, seed=self._seed, onlooker=snapshots.observe)
        test_set = TestSet.of(control, snapshots, replayed.core, self._seed)
        return test_set.distances(test_set.model) | {"verdict": replayed.summary["verdict"]} if test_set else None


def _lag_scan(scan: Tree) -> Tree:
    scores = scan["scores"] / (abs(scan["scores"]).max() or 1)
    return scan | {"offsets_s": rounded(scan["offsets_s"], 6), "scores": rounded(scores)}


def _first(count: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block._replace(t_ns=block.t_ns[:count], data=block.data[:count])
        if (count := count - len(block.t_ns)) <= 0:
            return
