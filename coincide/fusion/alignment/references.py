"""Samples of references and labels. They take no part in tuples, so they are only put on the rig's clock."""

from collections import deque

import numpy as np

from coincide.config import SensorConfig
from coincide.fusion.alignment import stamping
from coincide.fusion.alignment.channels import channels_problem, chosen_channels
from coincide.fusion.alignment.counts import WRONG_SHAPE, DropReason, SampleCounts
from coincide.fusion.alignment.rates import RateMeter, is_possible
from coincide.fusion.alignment.status import SensorTiming
from coincide.fusion.values import NS_PER_S, Block, Reception, to_ns

_BLOCK_OVERHEAD_BYTES = 512


class ReferenceStream:
    """Keeps one sensor's blocks, in the order in which they came, until they are taken or outgrow `max_bytes`."""

    def __init__(self, settings: SensorConfig, max_bytes: int) -> None:
        self.reception = Reception()
        self.counts = SampleCounts()
        self.meter = RateMeter(NS_PER_S / settings.rate_hz if settings.rate_hz else None)
        self._channels = settings.channels
        self._stages = stamping.stages(settings)
        self._offset_ns = 0 if settings.offset_s == "auto" else to_ns(settings.offset_s)
        self._blocks: deque[Block] = deque()
        self._bytes = 0
        self._max_bytes = max_bytes
        self._shape: tuple[int, ...] | None = None
        self._newest_ns: int | None = None

    def push(self, block: Block) -> None:
        t_ns, data, messages = block
        if not len(t_ns):
            return
        problem = channels_problem(data, self._channels)
        if problem:
            self.reception.rejected[WRONG_SHAPE] += messages
            self.reception.last_problem = problem
            return
        data = chosen_channels(data, self._channels)
        self._shape = block.data.shape[1:]
        self.counts.received += len(t_ns)
        for stage in self._stages:
            t_ns = stage(t_ns)
        possible = is_possible(t_ns)
        self.counts.dropped[DropReason.ABSURD] += int(np.count_nonzero(~possible))
        if possible.any():
            self._keep(Block(t_ns[possible] + self._offset_ns, data[possible], messages))

    def take(self) -> Block | None:
        """What has come, as one block. Samples of another shape or type wait for the next call."""
        blocks: list[Block] = []
        while self._blocks and (not blocks or _layout(self._blocks[0]) == _layout(blocks[0])):
            blocks.append(self._pop())
        if not blocks:
            return None
        t_ns, data, messages = zip(*blocks, strict=True)
        self.counts.used += sum(map(len, t_ns))
        return Block(np.concatenate(t_ns), np.concatenate(data), sum(messages))

    def status(self) -> SensorTiming:
        return SensorTiming.of(
            self.counts,
            self.reception,
            self.meter.estimate,
            state="live" if self.counts.received else "waiting",
            waiting=sum(len(block.t_ns) for block in self._blocks),
            shape=self._shape,
            newest_ns=self._newest_ns,
            offset_ns=self._offset_ns,
        )

    def _keep(self, block: Block) -> None:
        self.meter.add(block.t_ns)
        self.meter.review()
        newest_ns = int(block.t_ns.max())
        self._newest_ns = newest_ns if self._newest_ns is None else max(newest_ns, self._newest_ns)
        self._blocks.append(block)
        self._bytes += _size(block)
        while self._bytes > self._max_bytes and len(self._blocks) > 1:
            self.counts.dropped[DropReason.OVERFLOW] += len(self._pop().t_ns)

    def _pop(self) -> Block:
        self._bytes -= _size(self._blocks[0])
        return self._blocks.popleft()


def _layout(block: Block) -> tuple[tuple[int, ...], bool]:
    return block.data.shape[1:], block.data.dtype.kind in "US"


def _size(block: Block) -> int:
    return block.t_ns.nbytes + block.data.nbytes + _BLOCK_OVERHEAD_BYTES
