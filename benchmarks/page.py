"""What the page costs the daemon, and what the report finds on the spinning figures.

python -m benchmarks.page cost
python -m benchmarks.page figures [SEED...]
"""

import sys
import time
from timeit import Timer
from types import SimpleNamespace

import msgspec
import numpy as np

from coincide.adapters.recordings import Recording
from coincide.daemon.page.history import LATEST_ROWS, PageHistory
from coincide.daemon.page.snapshot import Snapshots
from coincide.daemon.page.trend import MAX_POINTS
from coincide.fusion.analysis.faults.findings import Comparison
from coincide.fusion.values import Rows
from coincide.offline.replay import replay
from coincide.offline.report import Report
from coincide.simulation import spinning_figures

STATUS = {"agreement_threshold": 0.9, "pair_auc": 0.95, "alarm": None, "marks": {"names": {}}}
STATUS |= {"quantities": [], "readouts": {}, "events": []}
FIGURES_S = 90


def cpu_s(action, times):
    return min(Timer(action, timer=time.process_time).repeat(5, times)) / times


def cost(towers, tags):
    """At its worst: full trends, and every row in a run of its own."""
    rng = np.random.default_rng(0)
    columns = {f"tag{index}": slice(index, index + 1) for index in range(tags)}
    compared = Comparison(columns, *rng.standard_normal((2, 5, tags)), np.ones(tags))
    history = PageHistory(SimpleNamespace(comparison=lambda: compared))
    for t_ns in range(2 * max(LATEST_ROWS, MAX_POINTS)):
        z = rng.standard_normal((1, 16), np.float32)
        own = dict.fromkeys(map(str, range(towers)), z)
        rows = Rows(np.array([t_ns]), z, np.ones(1, np.float32), own, 1, "space", 0, "shared", {})
        history.add(rows)
        history.note(STATUS)
    snapshots = Snapshots(history)
    snapshot_s = cpu_s(lambda: msgspec.json.encode(snapshots.take(STATUS)), 20)
    size = len(msgspec.json.encode(snapshots.take(STATUS)))
    note_s = cpu_s(lambda: (history.add(rows), history.note(STATUS)), 20)
    add_s = cpu_s(lambda: history.add(rows), 10_000)
    print(f"{towers} towers, {tags} tags: {add_s * 1e6:.1f} µs a run of rows; {note_s * 1e3:.2f} ms a point of a trend")
    print(f"  {snapshot_s * 1e3:.1f} ms and {size:,} B a snapshot")


def figures(seed):
    rig = spinning_figures(seed, FIGURES_S)
    recording = Recording.of(rig.config(learning={"steps_per_s": 3}), rig.streams)
    report = Report(recording, seed)
    began_s = time.process_time()
    replayed = replay(recording, seed=seed, onlooker=report.observe)
    replay_s = time.process_time() - began_s
    findings = report.findings(replayed)
    report_s = time.process_time() - began_s - replay_s
    results = findings["test"] | {"control": findings["control"]}
    cam1, cam2 = (np.hsplit(np.array(each["shares"]), 2) for each in results["attribution"])
    aucs = ", ".join(f"{key} {results[key]['auc']:.3f}" for key in ("ours", "linear", "control"))
    print(f"seed {seed}: on the shared figure {cam1[1].sum():.1%} and {cam2[0].sum():.1%}; pair AUC: {aucs}")
    print(f"  the control is {results['control']['verdict']}; the report took {report_s / replay_s:.1f} × the replay")


if __name__ == "__main__":
    if sys.argv[1:2] == ["figures"]:
        for seed in sys.argv[2:] or ["0"]:
            figures(int(seed))
    else:
        cost(2, 2)
        cost(8, 8)
        cost(2, 500)
