"""Joins blocks that are sent one channel to a message.

The messages do not say how many channels there are, and the first block may be joined halfway. So the channels are
known once two blocks in a row had the same ones. From then on a block leaves with its last channel.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coincide.adapters.wire.limits import Rejected
from coincide.fusion.values import Array, Block, Stamps

MAX_CHANNELS = 4096
_TILE = 64


class ChannelJoiner:
    def __init__(self, max_bytes: int, reject: Callable[[Rejected, int], None]) -> None:
        self._max_bytes = max_bytes
        self._reject = reject
        self._channels: set[int] | None = None
        self._open = _Part(np.zeros(1, np.int64), (), {})
        self._previous = _Part(np.zeros(1, np.int64), (), {})

    def add(self, t_ns: Stamps, channels: list[int], signals: list[Array]) -> list[Block]:
        """Takes channels that have the same stamps and shape. Returns the blocks that they complete."""
        shape = signals[0].shape
        finished = []
        most = min(MAX_CHANNELS, self._max_bytes // (signals[0].nbytes + t_ns.nbytes))
        if (t_ns[0], shape) != (self._open.t_ns[0], self._open.shape):
            finished += self._begin(t_ns, shape)
        for channel, signal in zip(channels, signals, strict=True):
            if channel in self._open.signals or len(self._open.signals) >= most:
                finished += self._begin(t_ns, shape)
            self._open.signals[channel] = signal
            if self._open.signals.keys() == self._channels:
                finished.append(self._open.block())
                self._open = _Part(t_ns, shape, {})
        return finished

    def _begin(self, t_ns: Stamps, shape: tuple[int, ...]) -> list[Block]:
        closed = self._open
        self._open = _Part(t_ns, shape, {})
        if closed.signals and self._channels is None:
            closed, self._previous = self._previous, closed
            if closed.signals.keys() == self._previous.signals.keys():
                self._channels = set(closed.signals)
                return [closed.block(), self._previous.block()]
        if closed.signals:
            problem = "a block lacked some channels. If the choice of channels has changed, restart the daemon"
            self._reject(Rejected(problem, "incomplete"), len(closed.signals))
        return []


class _Part(NamedTuple):
    t_ns: Stamps
    shape: tuple[int, ...]
    signals: dict[int, Array]

    def block(self) -> Block:
        """The channels rise along the second axis. They are turned a few at a time, which stays within the cache."""
        signals = [self.signals[channel] for channel in sorted(self.signals)]
        data = np.empty(
            (self.shape[0], len(signals), *self.shape[1:]), np.result_type(*{each.dtype for each in signals})
        )
        for at in range(0, len(signals), _TILE):
            data[:, at : at + _TILE] = np.array(signals[at : at + _TILE]).swapaxes(0, 1)
        return Block(self.t_ns, data, len(signals))
