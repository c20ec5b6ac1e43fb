"""Twenty named moments on a simulated rig with hidden regimes: the learned similarity beside plain distance."""

import time
from dataclasses import replace
from itertools import chain, product

import click
import numpy as np
from scipy.spatial.distance import cdist

from coincide.adapters.recordings import Recording
from coincide.fusion import runs
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.analysis.readouts.feature_history import FeatureHistory
from coincide.fusion.analysis.readouts.marks import Marks
from coincide.fusion.stored.marks import MarksState
from coincide.fusion.stored.readouts import PastState
from coincide.fusion.values import Block, to_ns
from coincide.offline.replay import replay
from coincide.simulation import vector_rig

REGIMES = 3
DURATION_S = 240
LEARNED_NS = to_ns(150)


def remapped(seed):
    """The regime changes about every 8 s, and each gives the sensors another response to two common variables."""
    rng = np.random.default_rng(seed)
    starts_s = rng.uniform(4, 12, DURATION_S // 4).cumsum()
    numbers = rng.integers(1, REGIMES, len(starts_s)).cumsum() % REGIMES
    return vector_rig(seed, DURATION_S, regimes=list(zip(starts_s, numbers, strict=True)), jitter=0)


def shifted(seed):
    """The same regimes only add a signature to the readings, while four common variables move them further."""
    rng = np.random.default_rng(seed)
    simulation = remapped(seed)
    streams = {}
    halves = [vector_rig(1000 * half + seed, DURATION_S, channels=(12, 16), jitter=0).streams for half in (1, 2)]
    for name, block in simulation.streams.items():
        data = np.hstack([half[name].data for half in halves])
        signatures = rng.normal(0, 0.5, (REGIMES, data.shape[1])) * data.std(axis=0)
        streams[name] = block._replace(data=data + signatures[simulation.regime(block.t_ns)])
    return replace(simulation, streams=streams)


def learned(simulation):
    """The snapshot after live learning on the first part, and the complete tuples of the whole."""
    config = simulation.config()
    early = {}
    for name, (t_ns, data, _) in simulation.streams.items():
        early[name] = Block(t_ns[t_ns < LEARNED_NS], data[t_ns < LEARNED_NS])
    snapshot = replay(Recording.of(config, early)).core.analyzer.snapshot
    timeline = Timeline(config)
    batches = Recording.of(config, simulation.streams).drive(timeline, timeline.advance)
    tuples = runs.join([*chain.from_iterable(batches)])
    return snapshot, runs.select(tuples, runs.presence(tuples, list(simulation.streams)).all(0))


def trial(simulation, snapshot, tuples, count, rng):
    """The share of later rows whose regime each method finds, from one draw of the marks; and a refit's time."""
    z = snapshot.embedding(tuples).z
    regime = simulation.regime(tuples.t_ns)
    later = tuples.t_ns >= LEARNED_NS
    labels = np.arange(count) % REGIMES
    rows = [rng.choice(np.flatnonzero(~later & (regime == label))) for label in labels]
    marks = Marks(MarksState(), FeatureHistory(simulation.config(), snapshot.schema, PastState(), has_values=False))
    for label, row in zip(labels, rows, strict=True):
        marks.name(str(label), runs.select(tuples, slice(row, row + 1)))
    began = time.process_time()
    marks.follow(snapshot.embedding)
    refit_ms = 1e3 * (time.process_time() - began)
    centres = [z[rows][labels == label].mean(0) for label in range(REGIMES)]
    guesses = {
        "similarity network": marks.snapshot().detector(z[later]).argmax(0),
        "nearest mark": labels[cdist(z[later], z[rows]).argmin(1)],
        "nearest mean of marks": cdist(z[later], centres).argmin(1),
    }
    return {name: 100 * np.mean(guess == regime[later]) for name, guess in guesses.items()} | {"refit, ms": refit_ms}


@click.command(help=__doc__)
@click.option("--rigs", default=2, show_default=True, help="Of each kind.")
@click.option("--draws", default=20, show_default=True, help="Draws of the marks on each rig.")
@click.option("--marks", "count", default=20, show_default=True)
def main(rigs, draws, count):
    for rig, seed in product((shifted, remapped), range(rigs)):
        simulation = rig(seed)
        rng = np.random.default_rng(seed)
        snapshot, tuples = learned(simulation)
        trials = [trial(simulation, snapshot, tuples, count, rng) for _ in range(draws)]
        means = (f"{key} {np.mean([each[key] for each in trials]):.1f}" for key in trials[0])
        print(f"{rig.__name__} {seed}:", "; ".join(means))


if __name__ == "__main__":
    main()
