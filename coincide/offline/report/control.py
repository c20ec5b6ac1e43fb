"""The negative control: the same learning and the same test, with the sensors shifted apart."""

from collections.abc import Iterator
from functools import partial

from coincide.adapters.recordings import Recording
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import NS_PER_S, Block, Tree
from coincide.offline.fault_injection import negative_control
from coincide.offline.replay import replay
from coincide.offline.report.snapshots import ModelSnapshots
from coincide.offline.report.test_set import TestSet, Untestable

MAX_LAGS = 300
FAILING_AUC = 0.75


def control(recording: Recording, summary: Tree, time_scale: TimeScale, seed: int) -> Tree:
    """A long recording is cut short. The verdict counts even where no pair AUC can be had."""
    shifted = negative_control(recording)
    max_s = MAX_LAGS * time_scale.least_ns / NS_PER_S
    for name in recording.config.inputs.keys() & recording.sources.keys():
        rate_hz = summary["sensors"][name]["rate_hz"]
        if rate_hz:
            shifted = shifted.transformed(name, partial(_first, round(max_s * rate_hz) + 1))
    snapshots = ModelSnapshots(shifted.config)
    replayed = replay(shifted, seed=seed, onlooker=snapshots.observe)
    try:
        test_set = TestSet.of(shifted, snapshots, replayed.core, seed)
        result = {"auc": test_set.distances(test_set.model)["auc"]}
    except Untestable as why:
        result = {"auc": None, "why_not": str(why)}
    verdict = replayed.summary["verdict"]
    return result | {"verdict": verdict, "fails": verdict == "shared" or (result["auc"] or 0) >= FAILING_AUC}


def _first(count: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block._replace(t_ns=block.t_ns[:count], data=block.data[:count])
        count -= len(block.t_ns)
        if count <= 0:
            return
