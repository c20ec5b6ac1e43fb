"""What every simulated rig offers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.values import NS_PER_S, Block, Stamps, to_ns
from coincide.simulation.faults import Fault, FaultInjector
from coincide.simulation.hidden import Variable


@dataclass(frozen=True)
class Simulation:
    """The streams of a rig, with stamps that start near zero, and the truth behind them."""

    streams: dict[str, Block]
    common: Variable
    """What all sensors see."""
    private: Variable
    """What each sees alone, side by side."""
    regime: Variable = lambda t_ns: np.zeros(len(t_ns), dtype=np.intp)
    """The number of the regime in force, of shape (n,)."""

    def config(self, **tables: Any) -> RigConfig:
        """A config with these sensors. `sensors={"a": {...}}` gives settings to some of them."""
        sensors = {name: {} for name in self.streams} | tables.pop("sensors", {})
        return RigConfig.model_validate({"sensors": sensors, **tables})

    def arrivals(self, step_s: float = 0.25) -> Iterator[tuple[int, dict[str, Block]]]:
        """The time after each step, and the samples that came during it. A sensor with none is left out."""
        step_ns = to_ns(step_s)
        last_ns = max(int(block.t_ns[-1]) for block in self.streams.values())
        for now_ns in range(step_ns, last_ns + step_ns + 1, step_ns):
            blocks = {}
            for name, (t_ns, data, _) in self.streams.items():
                start, stop = np.searchsorted(t_ns, (now_ns - step_ns, now_ns))
                if stop > start:
                    blocks[name] = Block(t_ns[start:stop], data[start:stop])
            yield now_ns, blocks

    def with_fault(self, sensor: str, fault: Fault, seed: int = 0) -> Self:
        spoiled = FaultInjector(fault, origin_ns=0, seed=seed).apply(self.streams[sensor])
        return replace(self, streams=self.streams | {sensor: spoiled})

    def save(self, path: Path) -> Path:
        """Writes the streams as an `.npz` recording."""
        arrays: dict[str, Any] = {}
        for name, block in self.streams.items():
            arrays |= {f"{name}.t_ns": block.t_ns, f"{name}.data": block.data}
        np.savez(path, **arrays)
        return path


def sample_times(rng: np.random.Generator, duration_s: float, rate_hz: float, jitter: float, loss: float) -> Stamps:
    """Rising stamps, each up to `jitter` periods (under a half) off its tick, less a share `loss` of them."""
    count = int(duration_s * rate_hz)
    ticks = np.arange(count) + 0.5 + rng.uniform(-jitter, jitter, count)
    return np.round(ticks[rng.random(count) >= loss] * NS_PER_S / rate_hz).astype(np.int64)
