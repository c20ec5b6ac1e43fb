"""How time and memory grow with ten times the sensors, channels, window or buffer. Part of benchmarks.serving.

Each case runs the core and its learner in a fresh process, without sockets, and is timed in CPU time.
"""

import json
import os
import subprocess
import sys
import time

from benchmarks.live_rig import resident_bytes
from coincide.config.memory import MIB
from coincide.simulation import vector_rig

COLUMNS = ("Ten times the", "Serving, µs a tuple", "Training, ms a step", "Memory beyond the libraries, MiB")
WARM_UP_S = 25

GROWTH = {
    "sensors: 2 to 20": ({}, {"sensors": 20}),
    "channels: 64 to 640": ({}, {"channels": 640}),
    "window: 0.2 to 2 s": ({"channels": 8, "window_s": 0.2}, {"channels": 8, "window_s": 2.0}),
    "full buffer: 4 to 40 MiB": ({"rate_hz": 4000, "budget_mib": 16}, {"rate_hz": 4000, "budget_mib": 160}),
}


def rows(scale):
    measured = {}
    for name, cases in GROWTH.items():
        small, large = (json.dumps({"measure_s": 15 * scale, **case}) for case in cases)
        for case in {small, large} - measured.keys():
            alone = os.environ | {"OMP_NUM_THREADS": "1"}
            measured[case] = json.loads(subprocess.check_output([sys.executable, "-m", __name__, case], env=alone))
        pairs = zip(measured[small], measured[large], strict=True)
        yield name, *(f"{before:.1f} to {after:.1f} ({after / before:.1f} ×)" for before, after in pairs)


def costs(measure_s, sensors=2, channels=64, rate_hz=250, window_s=None, budget_mib=1024):
    from coincide.fusion.core import Core
    from coincide.fusion.towers.training.learner import Learner

    rig = vector_rig(0, WARM_UP_S + measure_s, sensors=sensors, rates_hz=[rate_hz], channels=[channels], jitter=0)
    config = rig.config(
        sensors={name: {"window_s": window_s} for name in rig.streams},
        align={"hop_s": 0.02} if window_s else {},
        learning={"steps_per_s": 4},
        memory={"budget_mib": budget_mib},
    )
    resident_before = resident_bytes(os.getpid())
    core = Core(config)
    learner = Learner(config, 0)
    serving_s = training_s = 0.0
    warm = None
    for now_ns, blocks in rig.arrivals(step_s=0.25):
        if warm is None and now_ns > WARM_UP_S * 1e9:
            warm = core.status().as_tree()
            serving_s = 0.0
            training_s = 0.0
        began = time.process_time()
        for name, block in blocks.items():
            core.timeline.push(name, block, now_ns)
        core.advance(now_ns)
        core.digest(now_ns)
        core.analyzer.read()
        served = time.process_time()
        for message in core.analyzer.take_requests():
            learner.receive(message)
        while learner.busy:
            for message in learner.work():
                core.analyzer.receive(message)
        serving_s += served - began
        training_s += time.process_time() - served
    if not warm["model"]:
        raise RuntimeError(f"There was no model to measure after {WARM_UP_S} s.")
    end = core.status().as_tree()
    return (
        1e6 * serving_s / (end["tuples"] - warm["tuples"]),
        1e3 * training_s / (end["learning"]["steps"] - warm["learning"]["steps"]),
        (resident_bytes(os.getpid()) - resident_before) / MIB,
    )


if __name__ == "__main__":
    print(json.dumps(costs(**json.loads(sys.argv[1]))))
