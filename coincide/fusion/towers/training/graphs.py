"""Replays a training step as one CUDA graph. Small towers spend most of an eager step launching kernels."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

_WARM_UP_CALLS = 3  # a capture must not be the first run of any kernel or allocator


class GraphedStep:
    """Records the step once for each variant and set of shapes, then copies new tensors in and replays it."""

    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator
        self._calls: dict[Hashable, int] = {}
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def __call__(self, step: Callable[[Sequence[Tensor]], None], tensors: Sequence[Tensor], variant: Hashable) -> None:
        """`step` may depend on nothing that changes, other than `tensors`, `variant` and tensors changed in place."""
        key = (variant, *((tensor.shape, tensor.dtype) for tensor in tensors))
        self._calls[key] = self._calls.get(key, 0) + 1
        if self._calls[key] <= _WARM_UP_CALLS:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                step(tensors)
            torch.cuda.current_stream().wait_stream(side)
            return
        if key not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            slots = [tensor.clone() for tensor in tensors]
            graph.register_generator_state(self._generator)
            with torch.cuda.graph(graph):
                step(slots)
            self._graphs[key] = graph, slots
        graph, slots = self._graphs[key]
        for slot, tensor in zip(slots, tensors, strict=True):
            slot.copy_(tensor)
        graph.replay()
