"""Open Ephys sends each channel of a block as a message of its own: some 20,000 a second for one probe.

Their headers differ only in the channel. So the first of a block is read in full, and the others take its stamps.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from coincide.adapters.wire.channels import ChannelJoiner
from coincide.adapters.wire.decoder import Decoder
from coincide.adapters.wire.described import layout_of
from coincide.adapters.wire.headers import HeaderCache
from coincide.adapters.wire.limits import Message, Rejected, quoted
from coincide.config.rig import SensorConfig
from coincide.config.senders import LAYOUTS
from coincide.fusion.values import Block, Reception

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


class OpenEphysDecoder(Decoder):
    def __init__(
        self, sensor: SensorConfig, reception: Reception, match: dict[str, object], cache: HeaderCache | None
    ) -> None:
        super().__init__(sensor, reception, match, cache)
        self._is_plain = layout_of(sensor) == LAYOUTS["open-ephys"] and set(sensor.match) <= {"content.stream"}
        self._joiner = ChannelJoiner(self.reader.max_bytes, self.reject)

    def decode(self, messages: list[Message], arrival_ns: int) -> list[Block]:
        blocks: list[Block] = []
        for first, channels, payloads in self._runs(messages):
            try:
                reading = self.reader.read(first, arrival_ns)
                if reading is None or not len(reading.block.t_ns):
                    continue
                if not isinstance(reading.channel, int):
                    raise Rejected(f"the channel's number is {quoted(reading.channel)}. Check the sensor's sender")
            except Rejected as error:
                self.reject(error, 1 + len(channels))
                continue
            t_ns, data, _ = reading.block
            others = [np.ndarray(data.shape, data.dtype, payload) for payload in payloads]
            blocks += self._joiner.add(t_ns, [reading.channel, *channels], [data, *others])
        return blocks  # Joining these large ones would only copy them once more.

    def _runs(self, messages: list[Message]) -> Iterator[tuple[Message, list[int], list[bytes]]]:
        """A message, and the channels and payloads of those after it that are otherwise the same."""
        run: tuple[Message, list[int], list[bytes]] | None = None
        last: object = None
        for message in messages:
            key = None
            if self._is_plain and len(message) == 3 and len(message[1]) <= _MAX_HEADER_BYTES:
                try:
                    content = _decode_header(message[1]).content
                    key = content.stream, content.sample_num, content.sample_rate, len(message[2])
                except (ValueError, RecursionError):
                    pass  # The full reader will say what is wrong.
            if run and key and key == last:
                run[1].append(content.channel_num)
                run[2].append(message[2])
                continue
            if run:
                yield run
            run = (message, [], [])
            last = key
        if run:
            yield run
