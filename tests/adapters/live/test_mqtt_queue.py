import asyncio
from collections import Counter

from coincide.adapters.live import mqtt_queue
from coincide.adapters.live.inbox import MAX_DEPTH
from coincide.adapters.live.mqtt_queue import MAX_WAITING_BYTES, FairQueue, Lane
from tests.adapters.wire.rig import until


class Rig:
    """A queue with two lanes. It stands in for the inbox, and keeps what it is given."""

    def __init__(self):
        self.full = set()
        self.shed = Counter()
        self.passed = {"loud": [], "quiet": []}
        self.lanes = {name: Lane([name], kept.append) for name, kept in self.passed.items()}
        self.queue = FairQueue(self)

    def has_room(self, names):
        return self.full.isdisjoint(names)

    def reject(self, names, error, count):
        self.shed[names[0], error.reason] += count

    def add(self, name, count, payload_bytes=10):
        for number in range(count):
            self.queue.add(self.lanes[name], number, payload_bytes)


async def test_a_burst_waits_whole_for_room_and_holds_up_no_other_lane(monkeypatch):
    monkeypatch.setattr(mqtt_queue, "MAX_BURST_S", 600)
    rig = Rig()
    rig.full.add("loud")
    rig.add("loud", 2 * MAX_DEPTH)
    rig.add("quiet", 3)
    serving = asyncio.create_task(rig.queue.serve())
    await until(lambda: rig.passed["quiet"] == [0, 1, 2])
    assert not rig.passed["loud"]
    rig.full.clear()
    await until(lambda: len(rig.passed["loud"]) == 2 * MAX_DEPTH)
    serving.cancel()
    assert rig.passed["loud"] == list(range(2 * MAX_DEPTH))


def test_at_the_limit_only_the_largest_lane_loses_and_only_its_oldest():
    rig = Rig()
    rig.add("quiet", 3)
    rig.add("loud", 1000, MAX_WAITING_BYTES // 100)
    rig.add("quiet", 1, MAX_WAITING_BYTES // 10)
    rig.queue.release()
    kept = len(rig.passed["loud"])
    assert 80 < kept < 90
    assert rig.passed == {"loud": list(range(1000 - kept, 1000)), "quiet": [0, 1, 2, 0]}
    assert rig.shed == {("loud", "overload"): 1000 - kept}


def test_a_lasting_flood_keeps_only_its_latest_messages(monkeypatch):
    monkeypatch.setattr(mqtt_queue, "MAX_BURST_S", 0)
    rig = Rig()
    rig.add("loud", MAX_DEPTH)
    assert not rig.shed
    rig.add("loud", MAX_DEPTH)
    assert MAX_DEPTH <= rig.shed["loud", "overload"] < 1.1 * MAX_DEPTH


def test_a_message_larger_than_the_limit_is_passed_on():
    rig = Rig()
    rig.add("loud", 1, 2 * MAX_WAITING_BYTES)
    rig.queue.release()
    assert rig.passed["loud"] == [0]
