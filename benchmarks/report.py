"""What the report finds on the spinning figures, and what it costs: python -m benchmarks.report [SEED...]"""

import sys
import time

import numpy as np

from coincide.adapters.recordings import Recording
from coincide.offline.replay import replay
from coincide.offline.report import Report
from coincide.simulation import spinning_figures

FIGURES_S = 90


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
    for seed in sys.argv[1:] or ["0"]:
        figures(int(seed))
