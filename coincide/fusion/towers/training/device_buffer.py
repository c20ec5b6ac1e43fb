"""The learner's copy of the replay buffer, as a few flat tensors on its device, and the drawing of batches from it.

Drawing never waits for the host: every count is known here as a plain number, and every choice is made on the device.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coincide.fusion import runs
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers.batches import TrainingBatch
from coincide.fusion.towers.budget import group_rows
from coincide.fusion.towers.buffer.negatives import are_apart
from coincide.fusion.values import Array, InputSpec, Tuples

_RECENT_SHARE = 0.15  # of the groups, drawn from the last two chunks
_MOVE_VALUES = 1 << 22


def upload(array: Array, device: torch.device) -> Tensor:
    """A copy on the device. To a GPU it goes from pinned memory, without waiting."""
    tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class _Column:
    """The arrays of many chunks, end to end in one tensor."""

    def __init__(self, like: Array, device: torch.device) -> None:
        self.values = upload(np.zeros((1, *like.shape[1:]), like.dtype), device)
        self.spans: dict[int, tuple[int, int]] = {}
        self._used = 0

    def append(self, number: int, array: Array) -> None:
        stop = self._used + len(array)
        added = upload(array, self.values.device)
        self.values = self.values.to(torch.promote_types(self.values.dtype, added.dtype))
        if stop > len(self.values):
            grown = self.values.new_empty((stop + stop // 4, *self.values.shape[1:]))
            grown[: self._used] = self.values[: self._used]
            self.values = grown
        self.values[self._used : stop] = added
        self.spans[number] = (self._used, stop)
        self._used = stop

    def release_spare_room(self) -> None:
        """Goes by way of the host, because the device has no room for a second copy."""
        device = self.values.device
        self.values = self.values[: max(1, self._used)].cpu().clone()
        self.values = self.values.to(device)

    def remove(self, number: int) -> None:
        if number not in self.spans:
            return
        start, stop = self.spans.pop(number)
        hole = stop - start
        stride = max(1, _MOVE_VALUES // self.values[0].numel())
        for at in range(stop, self._used, stride):
            moved = self.values[at : min(at + stride, self._used)].clone()
            self.values[at - hole : at - hole + len(moved)] = moved
        self._used -= hole
        self.spans = {n: (a - hole, b - hole) if a >= stop else (a, b) for n, (a, b) in self.spans.items()}


class _Sensor(NamedTuple):
    spec: InputSpec
    samples: _Column
    ends: _Column


class DeviceReplayBuffer:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._t_ns = _Column(np.zeros(0, np.int64), device)
        self._sensors: dict[str, _Sensor] = {}
        self._spans_ns: dict[int, int] = {}
        self._last: tuple[int, Tuples] | None = None

    @property
    def specs(self) -> dict[str, InputSpec]:
        return {name: sensor.spec for name, sensor in self._sensors.items()}

    @property
    def sizes(self) -> dict[int, int]:
        """The number of tuples in each chunk."""
        return {number: stop - start for number, (start, stop) in self._t_ns.spans.items()}

    def add(self, number: int, tuples: Tuples) -> None:
        """Starts a chunk, or continues the last one."""
        if self._last and self._last[0] == number:
            tuples = runs.join([self._last[1], tuples])
        self.remove(number)
        for name, batch in tuples.sensors.items():
            if batch.present.any():
                if self.specs.get(name) != batch.spec:
                    columns = _Column(batch.samples, self.device), _Column(batch.ends, self.device)
                    self._sensors[name] = _Sensor(batch.spec, *columns)
                self._sensors[name].samples.append(number, batch.samples)
                self._sensors[name].ends.append(number, batch.ends)
        self._t_ns.append(number, tuples.t_ns)
        self._spans_ns[number] = runs.span_ns(tuples)
        self._last = (number, tuples)

    def remove(self, number: int) -> None:
        self._t_ns.remove(number)
        self._spans_ns.pop(number, None)
        for sensor in self._sensors.values():
            sensor.samples.remove(number)
            sensor.ends.remove(number)
        if self._last and self._last[0] == number:
            self._last = None

    def release_spare_room(self) -> None:
        for sensor in self._sensors.values():
            sensor.samples.release_spare_room()

    def forget(self, sensors: Collection[str]) -> None:
        self._sensors = {name: sensor for name, sensor in self._sensors.items() if name not in sensors}
        self._last = self._last and (self._last[0], runs.without(self._last[1], sensors))

    def batches(
        self,
        specs: Mapping[str, InputSpec],
        time_scale: TimeScale,
        count: int,
        size: int,
        generator: torch.Generator,
        recent_share: float = _RECENT_SHARE,
    ) -> Iterator[TrainingBatch]:
        """Each group's rows come from one stretch of a chunk, as long as the greatest lag."""
        each = group_rows(specs.values(), size)
        chunk, rows = self._draw((count, size // each, each), time_scale, generator, recent_share)
        apart = are_apart(self._t_ns.values[rows], time_scale)  # type: ignore[type-var]
        ends = torch.stack([self._ends(name, spec, chunk, rows) for name, spec in specs.items()], 1)
        together = torch.ones(rows.shape[1:], dtype=torch.bool, device=self.device)
        for step in range(count):
            inputs = tuple(
                self._inputs(*sensor, at.flatten()) for sensor, at in zip(specs.items(), ends[step], strict=True)
            )
            yield TrainingBatch(inputs, ends[step] >= 0, together, apart[step])

    def _draw(
        self, shape: tuple[int, int, int], time_scale: TimeScale, generator: torch.Generator, recent_share: float
    ) -> tuple[Tensor, Tensor]:
        """For each group, the place of its chunk among all chunks, and its rows."""

        def uniform(rows: int) -> Tensor:
            return torch.rand(*shape[:2], rows, generator=generator, device=self.device)

        spans = np.array(list(self._t_ns.spans.values()))
        shares = np.minimum(1, [time_scale.greatest_ns / self._spans_ns[number] for number in self._t_ns.spans])
        starts, stops = upload(spans.T.copy(), self.device)
        widths = upload(np.ceil(shares * (spans[:, 1] - spans[:, 0])).astype(np.int64), self.device)
        total = int(spans[-1, 1])
        recent = int(spans[-1, 1] - spans[-2:][0, 0])
        depth = uniform(1)
        reach = torch.where(uniform(1) < recent_share, recent, total)
        middle = (total - 1 - (depth * reach).long()).clamp(min=0)
        chunk = torch.bucketize(middle, stops, right=True)
        width = widths[chunk]
        first = (middle - width // 2).clamp(starts[chunk], stops[chunk] - width)
        return chunk, first + (uniform(shape[2]) * width).long().minimum(width - 1)

    def _holds(self, name: str, spec: InputSpec) -> bool:
        sensor = self._sensors.get(name)
        return sensor is not None and sensor.spec == spec and bool(sensor.ends.spans)

    def _ends(self, name: str, spec: InputSpec, chunk: Tensor, rows: Tensor) -> Tensor:
        """Where in the sensor's samples each row ends; -1 where it is absent."""
        if not self._holds(name, spec):
            return torch.full_like(rows, -1)
        _, samples, ends = self._sensors[name]
        table = [
            (ends.spans[number][0] - start, samples.spans[number][0]) if number in ends.spans else (0, -1)
            for number, (start, _) in self._t_ns.spans.items()
        ]
        shift, base = upload(np.array(table), self.device)[chunk].unbind(-1)
        local = ends.values[torch.where(base >= 0, rows + shift, 0)]
        return torch.where((base >= 0) & (local >= 0), local + base, -1)

    def _inputs(self, name: str, spec: InputSpec, ends: Tensor) -> Tensor:
        if not self._holds(name, spec):
            return torch.zeros(len(ends), *spec.input_shape, device=self.device)
        samples = self._sensors[name].samples.values
        if not spec.points:
            return samples.index_select(0, ends.clamp(min=0))
        windows = samples.unfold(0, spec.points, 1).movedim(-1, 1)
        return windows.index_select(0, (ends - spec.points + 1).clamp(min=0))
