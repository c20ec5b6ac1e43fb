"""Keeps a sensor whose topic is only a prefix from mixing the samples of several senders.

Topics that follow one another are one signal under changing names. But a topic that comes again after another runs
beside it. The sensor then keeps to the one that came again, and refuses the others.
"""

from collections import deque

from coincide.adapters.wire.limits import Rejected, quoted

MIXED = "mixed"
TOPICS_KEPT = 256


class TopicChoice:
    def __init__(self) -> None:
        self._latest: bytes | None = None
        """The topic of the last message that was admitted."""
        self._heard: deque[bytes] = deque(maxlen=TOPICS_KEPT)
        self._refused: deque[bytes] = deque(maxlen=TOPICS_KEPT)

    def admit(self, topic: bytes) -> None:
        """Raises Rejected for a topic that runs beside the sensor's own."""
        if topic == self._latest:
            return
        if topic in self._refused:
            both = " and ".join(quoted(each.decode(errors="replace")) for each in (self._latest or b"", topic))
            remedy = "Set its topic to the whole of one, and give each other topic a sensor of its own"
            raise Rejected(f"its topic matches both {both}, and only the first is read. {remedy}", MIXED)
        if topic in self._heard:
            self._refused.extend(other for other in self._heard if other != topic)
            self._heard.clear()
        self._heard.append(topic)
        self._latest = topic
