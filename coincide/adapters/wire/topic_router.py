"""Hands each message of one endpoint to the sensors that take it. Live input and recordings both pass through here."""

from collections import defaultdict
from collections.abc import Mapping

from coincide.adapters.wire.decoder import Decoder, is_translated
from coincide.adapters.wire.described import layout_of
from coincide.adapters.wire.headers import HeaderCache
from coincide.adapters.wire.limits import Message, Rejected
from coincide.adapters.wire.open_ephys import OpenEphysDecoder
from coincide.adapters.wire.topic_choice import TopicChoice
from coincide.config.live import ZEROMQ
from coincide.config.rig import RigConfig, SensorConfig
from coincide.fusion.values import Block, Reception

MAX_OTHER_TOPICS = 8


def address_of(name: str, sensor: SensorConfig) -> str:
    """The first frame of the sensor's messages, for a source other than ZeroMQ."""
    return name if is_translated(sensor) else sensor.topic or name


class TopicRouter:
    def __init__(self, names: list[str], config: RigConfig, reception: Mapping[str, Reception]) -> None:
        """`names` are all the sensors on the endpoint. Those that the config lacks are left out."""
        sensors = {name: config.sensors[name] for name in names if name in config.sensors}
        self.decoders: dict[str, Decoder] = {}
        self.unheard = set(sensors)
        self._whole: dict[bytes, list[str]] = {}
        self._prefixes: list[tuple[bytes, str]] = []
        self._cache = HeaderCache()
        for name, sensor in sensors.items():
            layout = layout_of(sensor)
            match = {}
            may_mix = False
            topic = name if layout.topic is None else layout.topic
            if sensor.protocol != ZEROMQ:
                self._whole.setdefault(address_of(name, sensor).encode(), []).append(name)
            elif layout.frames[0] == "topic json":
                self._prefixes.append((f"{topic} ".encode(), name))
            elif layout.frames[0] != "topic":
                self._prefixes.append((b"", name))
                if layout.topic_field and (sensor.topic is not None or len(names) > 1):
                    match = {layout.topic_field: topic}
            elif topic.endswith("*") or sensor.sender == "pupil":
                self._prefixes.append((topic.removesuffix("*").encode(), name))
                # A star is the user's own wish for them all.
                is_one_signal = topic.endswith("*") or topic.startswith(layout.one_signal)
                may_mix = sensor.role == "input" and not is_one_signal
            else:
                self._whole.setdefault(topic.encode(), []).append(name)
            cache = self._cache if len(sensors) > 1 and (sensor.value_fields or sensor.channels) else None
            decoder = OpenEphysDecoder if layout.channel_field else Decoder
            self.decoders[name] = decoder(sensor, reception[name], dict(match), cache)
            self.decoders[name].topics = TopicChoice() if may_mix else None

    @property
    def subscriptions(self) -> set[bytes]:
        return {*self._whole, *(prefix for prefix, _ in self._prefixes)}

    def decode(self, messages: list[Message], arrival_ns: int) -> list[tuple[str, Block]]:
        blocks = [
            (name, block)
            for name, its_own in self.sort(messages).items()
            for block in self.decoders[name].decode(its_own, arrival_ns)
        ]
        self._cache.clear()
        return blocks

    def reject(self, messages: list[Message], error: Rejected) -> None:
        """Counts the messages against their sensors, undecoded."""
        for name, its_own in self.sort(messages).items():
            self.decoders[name].reject(error, len(its_own))

    def sort(self, messages: list[Message]) -> dict[str, list[Message]]:
        """ZeroMQ matches subscriptions by prefix, so cam10 arrives with cam1 and is told apart here."""
        by_sensor: dict[str, list[Message]] = defaultdict(list)
        whole = self._whole
        prefixes = self._prefixes
        for message in messages:
            topic = message[0]
            takers = whole.get(topic, []) if whole else []
            if prefixes:
                takers = takers + [name for prefix, name in prefixes if topic.startswith(prefix)]
            for name in takers:
                by_sensor[name].append(message)
            if not takers:
                self._note_other(topic)
        if self.unheard:
            self.unheard.difference_update(by_sensor)
        return by_sensor

    def _note_other(self, topic: bytes) -> None:
        text = repr(topic[:64])[2:-1]
        for decoder in self.decoders.values():
            seen = decoder.reception.other_topics
            if len(seen) < MAX_OTHER_TOPICS and text not in seen:
                seen.append(text)
