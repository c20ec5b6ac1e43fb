"""`coincide.sync`: the same as the command, for arrays."""

from collections.abc import Mapping
from typing import Any

from coincide.adapters.recordings import Recording
from coincide.config import RigConfig, SensorConfig
from coincide.errors import UserError
from coincide.estimators.blocks import as_blocks, as_numbers
from coincide.offline.sync.devices import solve
from coincide.offline.sync.findings import SyncedClock, refusal
from coincide.offline.sync.reading import read_signals


def sync(devices: Mapping[str, Any]) -> dict[str, SyncedClock]:
    """Finds how each device's clock relates to the first one's, from their signals alone.

    Each device is a DataFrame or Series that is indexed by time, or `(times, samples)`: seconds or dates, and a number,
    a vector or a picture for each. A `ValueError` says why if some offset cannot be known. A physical delay between
    the signals is part of the offset.

        clocks = sync({"imu": (imu_s, gyro), "mocap": (mocap_s, quaternions)})
        on_imu_clock_s = clocks["mocap"].retime(mocap_s)
    """
    if not isinstance(devices, Mapping) or len(devices) < 2:
        raise UserError('sync takes two devices or more, as in {"a": (t_s, samples), "b": (t_s, samples)}.')
    blocks = {name: as_numbers(name, block) for name, block in as_blocks(devices).items()}
    for name, device in devices.items():
        if type(getattr(device, "index", None)).__name__ == "RangeIndex":
            raise UserError(f'{name} is indexed by row number. Index it by time, as in frame.set_index("time").')
    config = RigConfig.model_construct(sensors=dict.fromkeys(blocks, SensorConfig()))
    signals = read_signals(Recording.of(config, blocks), dict.fromkeys(blocks, 0))
    solution = solve(signals, [(name,) for name in blocks])
    refusals = [f"{link.sensor}: {refusal(link)}" for link, *_ in solution.links.values() if not link.clock]
    if refusals:
        raise UserError("\n".join(refusals))
    return {name: SyncedClock(clock) for name, clock in solution.clocks().items()}
