"""Vector sensors, each a random nonlinear reading of what is common and of what is its own."""

from collections.abc import Sequence
from string import ascii_lowercase

import numpy as np

from coincide.fusion.values import NS_PER_S, Array, Block, Stamps, to_ns
from coincide.simulation.hidden import Motion, moving
from coincide.simulation.simulation import Simulation, sample_times

COMMON_DIMS = 2
PRIVATE_DIMS = 3
UNITS = 48


def vector_rig(
    seed: int = 0,
    duration_s: float = 120.0,
    *,
    sensors: int = 2,
    rates_hz: Sequence[float] = (50.0, 40.0, 64.0),
    channels: Sequence[int] = (24, 32, 28),
    memory_s: float = 0.3,
    motion: Motion = "smooth",
    unrelated: str = "",
    regimes: Sequence[tuple[float, int]] = (),
    remounts_s: dict[str, float] | None = None,
    idle_s: tuple[float, float] | None = None,
    linear: bool = False,
    noise: float = 0.03,
    jitter: float = 0.1,
    loss: float = 0.0,
) -> Simulation:
    """Sensors `a`, `b`, `c`... that see two common variables and three of their own, in arbitrary units.

    Args:
        rates_hz, channels: Taken in turn, and from the start again if there are more sensors.
        memory_s, motion: How the hidden variables move. A memory well under one sample period makes them white.
        unrelated: The sensors that watch something else throughout, such as "b" or "abc".
        regimes: Pairs of (start in seconds, number). In each regime every sensor has another response. 0 comes first.
        remounts_s: When these sensors' responses change for good.
        idle_s: From when to when the machine stands still, so that only noise is read.
        noise: Relative to each channel's signal.
        jitter, loss: In sample periods, and as a share of the samples.
    """
    rng = np.random.default_rng(seed)
    common = moving(rng, motion, duration_s, COMMON_DIMS, memory_s)
    starts_ns = [to_ns(start_s) for start_s, _ in regimes]
    numbers = np.array([0, *(number for _, number in regimes)])

    def regime(t_ns: Stamps) -> Array:
        return numbers[np.searchsorted(starts_ns, t_ns, side="right")]

    def running(t_ns: Stamps) -> Stamps:
        """The machine's own time, which stops while it is idle."""
        start_ns, stop_ns = map(to_ns, idle_s or (0, 0))
        return t_ns - np.clip(t_ns - start_ns, 0, stop_ns - start_ns)

    streams = {}
    privates = []
    for index, name in enumerate(ascii_lowercase[:sensors]):
        t_ns = sample_times(rng, duration_s, rates_hz[index % len(rates_hz)], jitter, loss)
        privates.append(moving(rng, motion, duration_s, PRIVATE_DIMS, memory_s))
        watched = moving(rng, motion, duration_s, COMMON_DIMS, memory_s) if name in unrelated else common
        hidden = np.hstack([watched(running(t_ns)), privates[-1](running(t_ns))])
        mounts = 2 * regime(t_ns) + (t_ns >= (remounts_s or {}).get(name, np.inf) * NS_PER_S)
        data = np.empty((len(t_ns), channels[index % len(channels)]))
        for mount in np.unique(mounts):
            mounting = np.random.default_rng([seed, index, mount])
            data[mounts == mount] = _response(mounting, hidden[mounts == mount], data.shape[1], linear)
        data += noise * rng.standard_normal(data.shape) + rng.uniform(-10, 10, data.shape[1])
        streams[name] = Block(t_ns, (data * rng.lognormal(0, 2, data.shape[1])).astype(np.float32))
    return Simulation(
        streams,
        lambda t_ns: common(running(t_ns)),
        lambda t_ns: np.hstack([private(running(t_ns)) for private in privates]),
        regime,
    )


def _response(rng: np.random.Generator, hidden: Array, channels: int, linear: bool) -> Array:
    """A random network of one layer, whose units saturate or peak. Each channel has about unit variance."""
    drive = hidden @ rng.normal(0, 0.45, (hidden.shape[1], UNITS)) + rng.normal(0, 0.7, UNITS)
    if not linear:
        drive = np.where(np.arange(UNITS) % 3, 3 * np.exp(-(drive**2) / 2), 1.5 * np.tanh(drive))
    return drive @ rng.normal(0, UNITS**-0.5, (UNITS, channels))
