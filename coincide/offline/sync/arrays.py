"""`coincide.sync`: the same as the command, for arrays."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from coincide.adapters.recordings import Recording
from coincide.config import RigConfig, SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Block
from coincide.offline.sync.devices import solve
from coincide.offline.sync.findings import SyncedClock, refusal
from coincide.offline.sync.reading import read_signals

LATEST_S = 4.6e9


def sync(devices: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> dict[str, SyncedClock]:
    """Finds how each device's clock relates to the first one's, from their signals alone.

    Each device is `(t_s, samples)`: stamps in seconds, and a number, a vector or a picture for each. A `ValueError`
    says why if some offset cannot be known. A physical delay between the signals is part of the offset.

        clocks = sync({"imu": (imu_s, gyro), "mocap": (mocap_s, quaternions)})
        on_imu_clock_s = clocks["mocap"].retime(mocap_s)
    """
    if not isinstance(devices, Mapping) or len(devices) < 2:
        raise UserError('sync takes two devices or more, as in {"a": (t_s, samples), "b": (t_s, samples)}.')
    blocks = {name: _block(name, device) for name, device in devices.items()}
    config = RigConfig.model_construct(sensors=dict.fromkeys(blocks, SensorConfig()))
    signals = read_signals(Recording.of(config, blocks), dict.fromkeys(blocks, 0))
    solution = solve(signals, [(name,) for name in blocks])
    if refusals := [f"{link.sensor}: {refusal(link)}" for link, *_ in solution.links.values() if not link.clock]:
        raise UserError("\n".join(refusals))
    return {name: SyncedClock(clock) for name, clock in solution.clocks().items()}


def _block(name: str, device: tuple[ArrayLike, ArrayLike]) -> Block:
    if not isinstance(device, tuple | list) or len(device) != 2:
        raise UserError(f"{name} is a {type(device).__name__}. Give a pair: (t_s, samples).")
    t_s, samples = map(np.asarray, device)
    if t_s.dtype.kind not in "iuf" or samples.dtype.kind not in "biufc":
        raise UserError(f"{name} has stamps of {t_s.dtype} and samples of {samples.dtype}. Give seconds and numbers.")
    if t_s.ndim != 1 or samples.shape[:1] != t_s.shape:
        raise UserError(
            f"{name} has stamps of shape {t_s.shape} and samples of {samples.shape}. Give a stamp a sample."
        )
    t_s = t_s.astype(np.float64)
    if len(wrong := np.flatnonzero(~(np.abs(t_s) < LATEST_S))):
        raise UserError(f"Stamp {wrong[0]} of {name} is {t_s[wrong[0]]}. Give finite stamps in seconds.")
    return Block(np.rint(t_s * NS_PER_S).astype(np.int64), samples)
