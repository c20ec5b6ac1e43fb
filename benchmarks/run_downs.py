"""Sound rigs whose machine runs down, stands still and runs up again, through states that it never shows at work."""

import numpy as np

from coincide.fusion.values import NS_PER_S, Block
from coincide.simulation import Simulation
from coincide.simulation.hidden import moving
from coincide.simulation.simulation import sample_times

RATE_HZ = 16
NOISE = 0.03


def load_at(t_ns, turns_s):
    """1 at work and 0 at rest. `turns_s` are the start and the end of the run-down, and those of the run-up."""
    return np.interp(t_ns / NS_PER_S, turns_s, [1, 0, 0, 1])[:, None]


def slowing_machine(seed, duration_s, sensors, turns_s, depth=4):
    """Nonlinear sensors of hidden variables that fade with the load, to `depth` spreads under their usual level."""
    rng = np.random.default_rng(seed)
    common = moving(rng, "smooth", duration_s, 2, 0.3)
    t_ns = sample_times(rng, duration_s, RATE_HZ, jitter=0, loss=0)
    load = load_at(t_ns, turns_s)
    streams = {}
    for name in "abcdef"[:sensors]:
        at_work = np.hstack([common(t_ns), moving(rng, "smooth", duration_s, 3, 0.3)(t_ns)])
        hidden = load * (at_work + depth) - depth
        drive = hidden @ rng.normal(0, 0.25, (5, 48)) + rng.normal(0, 0.3, 48)
        readings = np.tanh(drive) @ rng.standard_normal((48, 12))
        noise = NOISE * readings[load[:, 0] == 1].std(0) * rng.standard_normal(readings.shape)
        streams[name] = Block(t_ns, (readings + noise).astype(np.float32))
    return Simulation(streams, common, common)


def faded(simulation, turns_s, depth=3):
    """Each channel fades to a level of its own, some `depth` spreads away, as if all sensors drifted at once."""
    rng = np.random.default_rng(0)
    for t_ns, data, _ in simulation.streams.values():
        load = load_at(t_ns, turns_s)
        spread = data.std(0)
        at_rest = data.mean(0) + depth * spread * rng.standard_normal(data.shape[1])
        data[:] = load * data + (1 - load) * (at_rest + NOISE * spread * rng.standard_normal(data.shape))
    return simulation
