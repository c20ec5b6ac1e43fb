"""A flood leaves the connection that it shares. In a rig of 20 topics, `t0` shares with `t16`, and `t5` with none."""

import asyncio
import contextlib
import itertools

import numpy as np
import pytest

from coincide.adapters.live import mqtt_queue, reconnecting
from coincide.adapters.live.broker import until_answered
from tests.adapters.live.scripted_broker import SUBSCRIBE, UNSUBSCRIBE, scripted_broker
from tests.adapters.live.servers import link_of
from tests.adapters.live.sparkplug_node import NOW_MS, birth, data
from tests.adapters.wire.rig import listening, until

BURST = 1000


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """A burst is then several times what may wait."""
    monkeypatch.setattr(mqtt_queue, "MAX_WAITING_BYTES", 50_000)
    for name in ("FIRST_RETRY_S", "LAST_RETRY_S"):
        monkeypatch.setattr(reconnecting, name, 0.1)


@pytest.fixture
async def broker():
    async with scripted_broker() as broker:
        yield broker


class Rig:
    """Numbers the messages of each topic from 0."""

    def __init__(self, broker, kept, topics):
        self.broker = broker
        self.kept = kept
        self.sent = dict.fromkeys(topics, 0)

    def send(self, topic, count=1):
        numbers = range(self.sent[topic], self.sent[topic] + count)
        self.sent[topic] += count
        self.broker.publish(topic, [b'{"t": %d, "data": %d}' % (number + 1, number) for number in numbers])

    def overload(self, topic):
        return self.kept.reception[topic].rejected.get("overload", 0)

    async def subscribed(self):
        await until(lambda: all(map(self.broker.takers, self.sent)))

    async def heard(self, topic):
        """Sends one more, and waits for it."""
        self.send(topic)
        await until(lambda: self.kept.count(topic) and self.kept.data(topic)[-1] == self.sent[topic] - 1)

    async def flood(self, topic, condition=lambda: True):
        """Until some of it has been shed, and the condition holds."""
        before = self.overload(topic)
        async with asyncio.timeout(30):
            while self.overload(topic) == before or not condition():
                self.send(topic, BURST)
                await asyncio.sleep(0.02)

    async def restart_broker(self, limit):
        """It refuses a login meanwhile, so the loss of the connections is not taken for crowding."""
        logins = self.broker.logins
        self.broker.limit = 0
        self.broker.hang_up(self.broker.peers)
        await until(lambda: self.broker.logins > logins)
        self.broker.requests.clear()
        self.broker.limit = limit
        await self.subscribed()

    async def flood_until_apart(self, topic):
        await self.flood(topic, lambda: self.broker.is_apart(topic))


@contextlib.asynccontextmanager
async def rig_of(broker, count=20, **others):
    sensors = {f"t{number}": {"connect": broker.endpoint} for number in range(count)}
    with listening(sensors | others) as kept:
        rig = Rig(broker, kept, sensors)
        await rig.subscribed()
        yield rig


async def test_a_flood_that_fills_the_brokers_queue_leaves_its_neighbour_alone(broker):
    async with rig_of(broker) as rig:
        peers = broker.takers("t16")
        broker.overflowing = "t0"
        await rig.flood("t0", lambda: rig.send("t16") or rig.kept.count("t16"))
        for _ in range(10):
            rig.send("t0", BURST)
            await rig.heard("t16")
        assert set(np.diff(rig.kept.data("t16"))) == {1}
        assert (broker.takers("t16"), link_of(rig.kept)["reopened"]) == (peers, 0)


async def test_a_move_doubles_nothing_and_counts_what_it_loses(broker):
    broker.retained["t0"] = b"7"
    async with rig_of(broker) as rig:

        def send_meanwhile(kind, topic):
            rig.send("t0", {SUBSCRIBE: 30, UNSUBSCRIBE: 5}[kind])
            rig.send("t16")

        broker.before_request = send_meanwhile
        rig.send("t0", BURST)
        await until(lambda: broker.is_apart("t0"))
        await rig.heard("t0")
        await rig.heard("t16")
        # The five that both connections brought are kept once, and counted too.
        await until(lambda: rig.kept.count("t0") + rig.overload("t0") == rig.sent["t0"] + 5)
    assert np.diff(rig.kept.data("t0")).min() == 1
    assert rig.kept.data("t0")[-6:].tolist() == list(range(BURST + 30, BURST + 36))
    assert rig.kept.reception["t0"].rejected["old"] == 1
    assert (rig.kept.data("t16").tolist(), rig.kept.reception["t16"].rejected) == ([0, 1, 2], {})


async def test_a_flood_that_is_alone_stays(broker):
    async with rig_of(broker) as rig:
        peers = broker.takers("t5")
        await rig.flood("t5")
        await rig.flood_until_apart("t0")
        assert (broker.takers("t5"), broker.logins) == (peers, 17)


async def test_many_floods_share_four_connections(broker):
    floods = [f"t{number}" for number in range(6)]
    async with rig_of(broker, 32) as rig:
        for number, topic in enumerate(floods):
            await rig.flood(topic, lambda neighbour=f"t{number + 16}": broker.is_apart(neighbour))
        for topic in floods:
            await rig.heard(topic)
        assert broker.logins == 20


async def test_after_a_reconnect_a_known_flood_starts_apart(broker):
    async with rig_of(broker) as rig:
        await rig.flood_until_apart("t0")
        await rig.restart_broker(limit=17)
        await rig.heard("t0")
        assert broker.is_apart("t0")
        assert broker.requests.count((SUBSCRIBE, "t0")) == 1


async def test_a_known_flood_shares_again_if_no_connection_is_left_for_it(broker):
    async with rig_of(broker) as rig:
        await rig.flood_until_apart("t0")
        await rig.restart_broker(limit=16)
        await rig.heard("t0")
        assert (broker.takers("t0"), len(broker.peers)) == (broker.takers("t16"), 16)


async def test_the_loss_of_a_floods_connection_is_told_and_costs_no_other_topic(broker):
    async with rig_of(broker) as rig:
        await rig.flood_until_apart("t0")
        await rig.heard("t16")  # The answer that ends the move comes before it.
        broker.hang_up(broker.takers("t0"))
        await until(lambda: link_of(rig.kept)["problem"])
        await until(lambda: broker.is_apart("t0") and not link_of(rig.kept)["problem"])
        await rig.heard("t0")
        assert (broker.logins, link_of(rig.kept)["reopened"]) == (18, 0)


async def test_an_answer_that_the_flood_crowds_out_is_asked_for_again(broker, monkeypatch):
    monkeypatch.setattr("coincide.adapters.live.mqtt_subscriptions.FIRST_ANSWER_S", 0.1)
    async with rig_of(broker) as rig:
        broker.unanswered = 1
        await rig.flood("t0", lambda: broker.requests.count((UNSUBSCRIBE, "t0")) > 1)
        await rig.heard("t16")
        assert (broker.logins, link_of(rig.kept)["reopened"]) == (17, 0)


async def test_a_late_answer_is_still_expected_after_asking_again():
    asked = []
    answered = []
    has_drained = asyncio.Event()

    async def request():
        asked.append(None)
        await has_drained.wait()
        answered.append(None)
        return "granted"

    asking = asyncio.create_task(until_answered(request, 0.001))
    await until(lambda: len(asked) > 1)
    has_drained.set()
    assert await asking == "granted"
    assert len(answered) == len(asked)


async def test_a_full_broker_is_asked_once_and_costs_no_connection(broker):
    broker.limit = 16
    async with rig_of(broker) as rig:
        await rig.flood("t0", lambda: broker.logins > 16)
        for _ in range(5):
            await rig.flood("t0")
            await rig.heard("t0")
            await rig.heard("t16")
        assert (broker.logins, link_of(rig.kept)["reopened"]) == (17, 0)


@pytest.mark.parametrize(("limit", "is_moved"), [(1, False), (2, True)])
async def test_a_broker_that_evicts_is_not_made_to_again(broker, limit, is_moved):
    broker.limit = limit
    broker.evicts = True
    async with rig_of(broker, 3) as rig:
        await until(lambda: link_of(rig.kept)["reopened"] and len(broker.peers) == 1)
        await rig.subscribed()
        before = link_of(rig.kept)["reopened"]
        await rig.flood("t0", lambda: broker.is_apart("t0") if is_moved else link_of(rig.kept)["reopened"] > before)
        await rig.subscribed()
        logins = broker.logins
        for _ in range(5):
            await rig.flood("t0")
            await rig.heard("t1")
        assert (broker.logins, broker.is_apart("t0")) == (logins, is_moved)
        assert link_of(rig.kept)["reopened"] == before + (not is_moved)


async def test_a_sparkplug_node_moves_whole_and_its_numbers_are_followed_anew(broker):
    """After a gap of 200, the number that was next comes round before the gap has been given up on."""
    topic = "spBv1.0/plant/NDATA/edge"
    numbers = itertools.count()

    def send(count):
        payloads = []
        for number in itertools.islice(numbers, count):
            metric = {"name": "Flow", "datatype": 10, "double_value": number}
            payloads.append(data(number % 256, metric, ms=NOW_MS + number))
        broker.publish(topic, payloads)

    async with rig_of(broker, 16, flow={"connect": broker.endpoint, "topic": topic, "metric": "Flow"}) as rig:
        await until(lambda: broker.published)
        broker.before_request = lambda kind, _: send(200 if kind == SUBSCRIBE else 0)
        send(BURST)
        await until(lambda: broker.is_apart(topic))
        broker.before_request = lambda *_: None
        for last in range(BURST + 299, BURST + 600, 100):
            send(100)
            await until(lambda last=last: rig.kept.count("flow") and rig.kept.data("flow")[-1] == last)
        assert rig.kept.data("flow")[-400:].tolist() == list(range(BURST + 200, BURST + 600))
        broker.publish("spBv1.0/plant/NBIRTH/edge", [birth(0, {"name": "Flow", "double_value": -1})])
        await until(lambda: rig.kept.data("flow")[-1] == -1)
        assert link_of(rig.kept)["reopened"] == 0
