"""Turns one sensor's messages into as few blocks as possible, and counts those that fail."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from coincide.adapters.wire.described import DescribedReader, layout_of
from coincide.adapters.wire.headers import HeaderCache
from coincide.adapters.wire.limits import MAX_UNFOLDED_BYTES, Message, Rejected
from coincide.adapters.wire.mqtt_payloads import MqttReader
from coincide.adapters.wire.native import decode_uniform
from coincide.adapters.wire.notices import InputNotice, is_notice
from coincide.adapters.wire.topic_choice import MIXED, TopicChoice
from coincide.config.live import ZEROMQ
from coincide.config.rig import SensorConfig
from coincide.config.senders import LAYOUTS
from coincide.fusion.values import Block, Reception

_ENDS_A_HOLD = ("no-value", "bad-quality")


def is_translated(sensor: SensorConfig) -> bool:
    """Whether its source turns what it receives into our own format, under the sensor's name."""
    return sensor.protocol != ZEROMQ and (sensor.protocol != "mqtt" or sensor.is_sparkplug)


class Decoder:
    def __init__(
        self, sensor: SensorConfig, reception: Reception, match: dict[str, object], cache: HeaderCache | None
    ) -> None:
        self.reception = reception
        self.topics: TopicChoice | None = None
        """For a sender whose topics are prefixes, as Pupil's are."""
        self._gets_notices = sensor.protocol != ZEROMQ
        self._holds = sensor.hold
        if is_translated(sensor):
            sensor = SensorConfig(**sensor.model_dump(include={"role", "max_message_mib", "time_source", "rate_hz"}))
        match = {**sensor.match, **match}
        self.reader = (MqttReader if sensor.protocol == "mqtt" else DescribedReader)(sensor, match, cache)
        self._is_native = (
            sensor.protocol == ZEROMQ
            and layout_of(sensor.model_copy(update={"topic": None})) == LAYOUTS["coincide"]
            and not (match or sensor.value_fields)
            and sensor.time_source == "stamp"
            and sensor.time_unit in (None, "ns")
        )
        self._last_seq: int | None = None

    def decode(self, messages: list[Message], arrival_ns: int) -> list[Block]:
        """Never raises. There is more than one block only where the type or the shape changes."""
        if not self._gets_notices:
            return self._decode_all(messages, arrival_ns)
        blocks = []
        for are_notices, run in groupby(messages, is_notice):
            if are_notices:
                for message in run:
                    self._heed(message)
            else:
                blocks += self._decode_all(list(run), arrival_ns)
        return blocks

    def reject(self, error: Rejected, messages: int = 1) -> None:
        self.reception.rejected[error.reason] += messages
        self.reception.last_problem = str(error)
        if self._holds and error.reason in _ENDS_A_HOLD:
            self.reception.lapsed = True
        if error.reason == MIXED:
            self.reception.mixed_topics = str(error)
        elif self._last_seq is not None:
            self._last_seq += messages  # They did arrive, so they must not show as lost too.

    def _decode_all(self, messages: list[Message], arrival_ns: int) -> list[Block]:
        uniform = self._is_native and decode_uniform(messages, self.reader.max_bytes)
        if uniform:
            self._count_gaps(uniform[1])
            self.reception.lapsed = False
            return [uniform[0]]
        blocks: list[Block] = []
        room_bytes = MAX_UNFOLDED_BYTES
        for message in messages:
            try:
                if room_bytes < 0:
                    raise Rejected("pictures come faster than they can be unfolded. Send smaller ones", "overload")
                decoded = self._decode_one(message, arrival_ns)
            except Rejected as error:
                self.reject(error)
            else:
                for block in decoded:
                    blocks.append(block)
                    room_bytes -= block.data.nbytes
                    self.reception.lapsed = False
        runs = groupby(blocks, lambda block: (block.data.dtype, block.data.shape[1:]))
        return [_concatenated(list(run)) for _, run in runs]

    def _heed(self, message: Message) -> None:
        try:
            notice = InputNotice.read(message)
        except Rejected as error:
            self.reject(error)
            return
        if notice.kind == "rejected":
            self.reject(Rejected(notice.problem, notice.reason), notice.count)
        elif notice.kind == "lost":
            self._add_lost(notice.count)
        elif notice.kind == "down":
            self.reception.last_problem = notice.problem
            self.reception.lapsed = True
        elif notice.kind == "channels":
            self.reception.channels = notice.names
            self.reception.units = notice.units
        elif self._holds and self.reception.lapsed:
            self.reception.last_problem = "its link was down, and no value has come since"
        else:
            self.reception.last_problem = None
            self.reception.lapsed = False

    def _decode_one(self, message: Message, arrival_ns: int) -> list[Block]:
        # Blocks that differ in length cannot be decoded together, but each may still take the quick way alone.
        alone = self._is_native and decode_uniform([message], self.reader.max_bytes)
        if alone:
            self._count_gaps(alone[1])
            return [alone[0]]
        reading = self.reader.read(message, arrival_ns)
        if reading is None:
            return []
        if self.topics:
            self.topics.admit(message[0])
        if reading.seq is not None:
            self._count_gaps([reading.seq])
        return [reading.block] if len(reading.block.t_ns) else []

    def _count_gaps(self, counters: Sequence[object]) -> None:
        """A counter that goes back is a sender that has restarted, not a loss."""
        last = self._last_seq
        lost = 0
        for seq in counters:
            if type(seq) is int:
                if last is not None and seq > last + 1:
                    lost += seq - last - 1
                last = seq
        if last is not None:
            self._last_seq = last
            self._add_lost(lost)

    def _add_lost(self, messages: int) -> None:
        self.reception.lost_messages = min((self.reception.lost_messages or 0) + messages, (1 << 63) - 1)


def _concatenated(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    t_ns, data, messages = zip(*blocks, strict=True)
    return Block(np.concatenate(t_ns), np.concatenate(data), sum(messages))
