"""The report of a replay: the live page's pictures, and a test that says whether the result is real."""

from collections.abc import Sequence

from coincide.adapters.recordings import Recording
from coincide.daemon.page.columns import rounded
from coincide.daemon.page.document import report_document
from coincide.daemon.page.history import PageHistory
from coincide.daemon.page.snapshot import MAX_TOWERS, Snapshots
from coincide.daemon.page.trend import MAX_POINTS
from coincide.fusion.analysis.faults.episodes import Episode
from coincide.fusion.core import Core
from coincide.fusion.values import NS_PER_S, Rows, Tree
from coincide.offline.alarms import episodes_in
from coincide.offline.replay import Replayed
from coincide.offline.report.attribution import attribution
from coincide.offline.report.clocks import clocks_apart
from coincide.offline.report.control import control
from coincide.offline.report.excerpts import excerpts
from coincide.offline.report.snapshots import ModelSnapshots
from coincide.offline.report.test_set import TestSet, Untestable

SHOWN_EVENTS = 200
MIN_TELLING_AUC = 0.6
"""Below it the towers have found too little for `z` to be of use, or for any input to carry."""


class Report:
    """Give `observe` to `replay` as its onlooker, and with `final`, `observe_final` as an observer.

    What it keeps does not grow with the recording.
    """

    def __init__(
        self, recording: Recording, seed: int = 0, *, is_control: bool = False, injected: Sequence[str] = ()
    ) -> None:
        """A recording that `is_control` gets no negative control: shifting it again could undo the first shift."""
        self._recording = recording
        self._seed = seed
        self._is_control = is_control
        self._injected = injected
        self._history = PageHistory()
        self._final_history = PageHistory()
        self._snapshots = ModelSnapshots(recording.config)
        self._noted_ns = 0
        self._noted_withheld: frozenset[str] = frozenset()

    def observe(self, core: Core, rows: Rows) -> None:
        self._history.core = core
        self._history.add(rows)
        self._snapshots.observe(core, rows)
        t_ns = int(rows.t_ns[-1])
        withheld = core.analyzer.snapshot.withheld.sensors
        # A brief fault gets a point of its own, since it could lie between two others.
        if withheld - self._noted_withheld or abs(t_ns - self._noted_ns) >= self._spacing_ns(t_ns):
            self._noted_ns = t_ns
            self._noted_withheld = withheld
            self._history.note(core.status().as_tree())

    def observe_final(self, rows: Rows) -> None:
        """The whole recording's variables are not those that were seen on the way, though their names are alike."""
        self._final_history.add(rows)
        self._final_history.note(dict.fromkeys(("pair_auc", "agreement_threshold", "alarm")))

    def document(self, replayed: Replayed) -> str:
        """The HTML file. It reads the recording again, and replays a negative control."""
        return report_document(self.findings(replayed))

    def findings(self, replayed: Replayed) -> Tree:
        summary, core = replayed
        history = self._history
        recording = self._recording
        history.core = core
        history.note(summary)
        is_shared = summary["verdict"] == "shared"
        has_control = bool(core.model) and not self._is_control
        read = {source.path for source in recording.sources.values()}
        episodes = episodes_in(summary)
        snapshot = Snapshots(history).take(summary | {"events": summary["events"][-SHOWN_EVENTS:]})
        return snapshot | {
            "lately": None,
            "final": self._final(summary),
            "event_times_s": None,
            "tags": history.tags.furthest(history.whole),
            "traces": {tag: history.tags.traces(history.whole, tag) for tag in history.tags.places},
            "files": [path.name for path in recording.paths],
            "recordings": [path.name for path in recording.paths if path in read],
            "is_control": self._is_control,
            **_zone_of(recording),
            "injected": list(self._injected),
            "episodes": [_in_seconds(episode) for episode in episodes],
            "excerpts": [] if self._is_control else excerpts(recording, summary, episodes),
            "clocks": [] if is_shared or self._is_control else clocks_apart(recording),
            "lag_scans": [_lag_scan(scan._asdict()) for scan in core.timeline.lag_scans()[:MAX_TOWERS]],
            "test": self._test(summary, core),
            "control": control(recording, summary, self._snapshots.time_scale, self._seed) if has_control else None,
        }

    def _final(self, summary: Tree) -> Tree | None:
        if not self._final_history.latest:
            return None
        snapshot = Snapshots(self._final_history).take(summary | {"events": []})
        return {"rows": snapshot["rows"], "origin_s": snapshot["origin_s"], "trend": snapshot["whole"]}

    def _spacing_ns(self, t_ns: int) -> float:
        """A wide rig's status costs more than its rows, so about as many are taken as the trend has room for.

        The files are read ahead in blocks, so their progress only bounds the recording's duration from below.
        """
        duration_ns = (t_ns - self._history.origin_ns) / (self._recording.progress or 1)
        return max(duration_ns / MAX_POINTS, self._snapshots.time_scale.least_ns // 4)

    def _test(self, summary: Tree, core: Core) -> Tree:
        try:
            test_set = TestSet.of(self._recording, self._snapshots, core, self._seed)
        except Untestable as why:
            return {"why_not": str(why)}
        try:
            linear = {"auc": test_set.distances(test_set.linear_model())["auc"]}
        except Untestable as why:
            linear = {"auc": None, "why_not": str(why)}
        ours = test_set.distances(test_set.model)
        is_telling = bool(ours["auc"] >= MIN_TELLING_AUC)
        is_found = summary["verdict"] == "shared" and is_telling
        sharing = [name for name, sensor in summary["sensors"].items() if sensor.get("shares")]
        return {
            "span_s": test_set.span_ns / NS_PER_S,
            "ours": ours,
            "is_telling": is_telling,
            "linear": linear,
            "map": test_set.diffusion_map(),
            "attribution": attribution(test_set, sharing) if is_found else [],
        }


def _zone_of(recording: Recording) -> Tree:
    """The times of a report are those of its first sensor's file, wherever it is opened."""
    notes = recording.first_notes
    return {
        "start_s": recording.start_ns() / NS_PER_S,
        "utc_offsets": [(t_ns / NS_PER_S, offset_ns / NS_PER_S) for t_ns, offset_ns in notes.utc_offsets],
        "is_zone_assumed": notes.is_local,
    }


def _lag_scan(scan: Tree) -> Tree:
    scores = scan["scores"] / (abs(scan["scores"]).max() or 1)
    return scan | {"offsets_s": rounded(scan["offsets_s"], 6), "scores": rounded(scores)}


def _in_seconds(episode: Episode) -> Tree:
    """A fault that was never seen to end is drawn up to the end of the recording, even if its alarm has lapsed."""
    stop_ns = episode.end_ns
    times = {"start_s": episode.start_ns / NS_PER_S, "stop_s": stop_ns and stop_ns / NS_PER_S}
    return {
        "kind": episode.kind,
        "sensor": episode.sensor,
        "channel": episode.channel,
        "message": episode.message,
        "lapsed_s": episode.cleared_ns / NS_PER_S if episode.has_lapsed and episode.cleared_ns else None,
    } | times
