"""Open Ephys sends each channel of a block as a message of its own: some 20,000 a second for one probe.

Their headers differ only in the channel. So the first of a block is read in full, and the others take its stamps.
"""

import msgspec
import numpy as np

from coincide.adapters.wire.described import DescribedReader, Reading, layout_of
from coincide.adapters.wire.headers import HeaderCache
from coincide.adapters.wire.limits import Message
from coincide.config.rig import SensorConfig
from coincide.config.senders import LAYOUTS
from coincide.fusion.values import Block

_MAX_HEADER_BYTES = 4096


class _Content(msgspec.Struct, gc=False):
    channel_num: int
    sample_num: int
    sample_rate: float
    stream: str = ""


class _Header(msgspec.Struct, gc=False):
    content: _Content
    dtype: None = None
    shape: None = None


_decode_header = msgspec.json.Decoder(_Header).decode


class OpenEphysReader(DescribedReader):
    def __init__(self, sensor: SensorConfig, match: dict[str, object], cache: HeaderCache | None) -> None:
        super().__init__(sensor, match, cache)
        self._is_plain = layout_of(sensor) == LAYOUTS["open-ephys"] and set(match) <= {"content.stream"}
        self._block: object = None
        self._first: Reading | None = None

    def read(self, message: Message, arrival_ns: int) -> Reading | None:
        if not self._is_plain or len(message) != 3 or len(message[1]) > _MAX_HEADER_BYTES:
            return super().read(message, arrival_ns)
        try:
            content = _decode_header(message[1]).content
        except (ValueError, RecursionError):
            return super().read(message, arrival_ns)
        block = content.stream, content.sample_num, content.sample_rate, len(message[2]), arrival_ns
        if block != self._block:
            self._first, self._block = super().read(message, arrival_ns), block
            return self._first
        if self._first is None:
            return None
        t_ns, data, _ = self._first.block
        return Reading(Block(t_ns, np.ndarray(data.shape, data.dtype, message[2])), None, content.channel_num)
