"""Asks a live endpoint what it offers."""

import selectors
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress

import zmq
from rich.console import Console
from rich.table import Table
from rich.text import Text

from coincide.adapters import event_loop
from coincide.adapters.live.offers import MAX_OFFERS, Offer, offers_of_message
from coincide.adapters.live.source import client_for
from coincide.adapters.live.zeromq import Network, link_for
from coincide.adapters.wire.described import layout_of
from coincide.adapters.wire.limits import Message, Rejected
from coincide.adapters.wire.security import CurveAuthenticator
from coincide.adapters.wire.topic_router import TopicRouter
from coincide.config import RigConfig
from coincide.config.load import Draft
from coincide.config.memory import MIB
from coincide.errors import UserError
from coincide.fusion.values import Reception
from coincide.text import printable
from coincide.tools.recognising import recognise

_PROBE = "probe"
"""A sensor that only carries the login. Its topic is one that every protocol takes."""
_POLL_S = 0.05
_BATCH = 256


def browse(endpoint: str, topic: str | None, overrides: Sequence[str], listen_s: float, *, each: bool) -> list[Offer]:
    """For any protocol but ZeroMQ. The overrides may give a login, as `sensors.*.username=...`."""
    draft = Draft()
    draft.set(("sensors", _PROBE), {"connect": endpoint, "topic": "i=85"}, "the command line")
    draft.override(overrides)
    config = draft.validated()
    client = client_for({_PROBE: config.sensors[_PROBE]}, config.security)
    offers = event_loop.run(client.browse(topic, listen_s, each=each))
    if offers:
        return offers
    where = f"{endpoint} under {topic!r}" if topic else endpoint
    raise UserError(f"Nothing was found on {where}. Start its sender, check --topic, or give a longer --listen.")


def topics_on(endpoint: str, listen_s: float) -> dict[str, Offer]:
    """An offer for each topic of a ZeroMQ endpoint. The topic is empty for a sender that has none."""
    draft = Draft()
    draft.set(("sensors", _PROBE), {"connect": endpoint, "topic": "*"}, "the command line")
    config = draft.validated()
    router = TopicRouter([_PROBE], config, {_PROBE: Reception()})
    offers: dict[str, Offer] = {}
    is_heard = False
    for message in _messages(_PROBE, config, router, listen_s):
        is_heard = True
        offer = recognise(message)
        if offer and len(offers) < MAX_OFFERS:
            offers.setdefault(offer.name, offer)
    if is_heard and not offers:
        raise UserError(
            f"The format of the messages on {endpoint} is not recognised. Name the sensor and its format, as in "
            f"`init NAME={endpoint} --set 'sensors.*.sender=pyzmq'`. docs/senders.md lists the formats."
        )
    return offers


def tags_of(name: str, config: RigConfig, listen_s: float) -> list[Offer]:
    """The fields, or else the channels, of a ZeroMQ sensor's first message."""
    router = TopicRouter([name], config, {name: Reception()})
    layout = layout_of(config.sensors[name])
    reader = router.decoders[name].reader
    has_topic = layout.frames[0].startswith("topic") or layout.topic_field
    settings = {"topic": layout.topic or name} if has_topic else {}
    with closing(_messages(name, config, router, listen_s)) as messages:
        for message in messages:
            with suppress(Rejected):
                header, payload = reader.split(message)
                offers = offers_of_message(name, settings, header, each=True) if payload is None else []
                if any(offer.is_usable for offer in offers):
                    return offers
            for _, block in router.decode([message], 0):
                return offers_of_message(name, settings, block.data[0].tolist(), each=True)
    problem = router.decoders[name].reception.last_problem or "nothing was heard. Start its sender"
    raise UserError(f"--each needs a message of {name}, but {problem}.")


def _messages(name: str, config: RigConfig, router: TopicRouter, listen_s: float) -> Generator[Message, None, None]:
    """Those that come for one ZeroMQ sensor in that time."""
    sensors = {name: config.sensors[name]}
    with (
        zmq.Context() as context,
        selectors.DefaultSelector() as selector,
        closing(CurveAuthenticator(context, config.security)) as authenticator,
        closing(link_for(sensors, router, Network(context, authenticator, selector), 64 * MIB)) as link,
    ):
        link.open()
        deadline_s = time.monotonic() + listen_s
        while time.monotonic() < deadline_s:
            for key, _ in selector.select(0 if link.pending else _POLL_S):
                key.data()
            yield from router.sort(link.receive(_BATCH, MIB)).get(name, ())


def show_offers(offers: list[Offer], console: Console) -> None:
    table = Table("topic", "holds", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    for offer in offers:
        topic = str(offer.settings.get("topic", ""))
        about = offer.about if offer.name == topic else f"{offer.name}: {offer.about}"
        table.add_row(Text(printable(topic)), Text(printable(about + ("" if offer.is_usable else " (init skips it)"))))
    console.print(table)
