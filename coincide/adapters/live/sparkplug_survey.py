"""Lists the metrics of the Sparkplug B nodes that are heard, for `inspect` and `init`. No sockets or clocks here."""

from contextlib import suppress

from coincide.adapters.live.offers import MAX_OFFERS, Offer, offer_of_value
from coincide.adapters.live.sparkplug import Topic
from coincide.adapters.live.sparkplug_payloads import read_payload
from coincide.adapters.wire.limits import Rejected

_COMMAND_FOLDERS = ("Node Control/", "Device Control/")
"""The specification keeps these for metrics that are written to, such as Rebirth and Reboot."""


class SparkplugSurvey:
    """Each node is asked once for its birth."""

    def __init__(self) -> None:
        self._offers: dict[tuple[str, str], Offer] = {}
        self._asked: dict[tuple[str, str], bool] = {}

    @property
    def offers(self) -> list[Offer]:
        return list(self._offers.values())

    def hear(self, text: str, raw: bytes) -> None:
        topic = Topic.parse(text)
        if topic is None or len(self._asked) >= MAX_OFFERS:
            return
        self._asked.setdefault((topic.group, topic.node), topic.kind in ("NBIRTH", "NDEATH"))
        data_topic = str(topic._replace(kind=f"{topic.kind[0]}DATA"))
        with suppress(Rejected):
            for metric in read_payload(raw).metrics if topic.kind.endswith("BIRTH") else ():
                name = metric.name or ""
                if name in ("", "bdSeq") or name.startswith(_COMMAND_FOLDERS) or len(self._offers) >= MAX_OFFERS:
                    continue
                with suppress(Rejected):
                    label = f"{topic.device or topic.node}/{name}"
                    settings = {"topic": data_topic, "metric": name}
                    value = metric.value(metric.datatype)
                    self._offers[data_topic, name] = offer_of_value(label, settings, value, metric.unit)

    def review(self, _now_ns: int) -> list[Topic]:
        """Where to send a request for a birth."""
        unasked = [key for key, is_asked in self._asked.items() if not is_asked]
        self._asked |= dict.fromkeys(unasked, True)
        return [Topic(group, "NCMD", node) for group, node in unasked]
