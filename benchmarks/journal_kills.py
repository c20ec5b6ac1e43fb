"""Kills a real daemon at random while values and commands arrive, and counts what it had acknowledged and then lost.

python -m benchmarks.journal_kills [KILLS]
"""

import json
import sys
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException

import numpy as np

from benchmarks.live_rig import LAP_S, PATIENCE_S, LiveRig, fetch
from coincide.adapters.journal import database
from coincide.adapters.journal.journal import Journal, Span
from coincide.daemon.control import ask
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Block
from coincide.simulation.tags import plant_readings

TAGS = ["flow", "level", "pressure", "current", "speed"]
RATE_HZ = 20
TOKEN = "a-token-for-the-benchmark"
ROWS_A_VALUE = 50
WARM_UP_S = 100
MAX_ORDERS = 24
"""In one life of the daemon. The kill comes a random part of `MAX_DELAY_S` after a random number of them."""
MAX_DELAY_S = 0.1
SHELF_NS = 3600 * NS_PER_S


def streams(seed, bias_spreads):
    """A source sends an assay every 2.5 s, and the flow has that bias for 5 s in every 20."""
    t_ns = np.arange(LAP_S * RATE_HZ) * NS_PER_S // RATE_HZ
    readings = plant_readings(seed, len(t_ns), len(TAGS)).astype(np.float32)
    assays = readings[::ROWS_A_VALUE, 1:2].copy()
    readings[t_ns // NS_PER_S % 20 >= 15, 0] += bias_spreads * readings[:, 0].std()
    tags = {name: Block(t_ns, readings[:, [place]]) for place, name in enumerate(TAGS)}
    return tags | {"assay": Block(t_ns[::ROWS_A_VALUE], assays)}


class Operator:
    """Gives orders at random, by `ctl` and by the page, and remembers each promise that the daemon makes."""

    def __init__(self, rig, seed):
        self.given = rig.played_s
        """Counts the orders. A second is played for each, so that the daemon is never flooded."""
        self.url = ""
        self.values = set()
        self.removed = set()
        self.comments = set()
        self.acknowledged = set()
        self.shelves = []
        self._rig = rig
        self._rng = np.random.default_rng(seed)

    def work(self):
        """Until the daemon is gone. An order that gets no answer, or a refusal, is no promise."""
        deeds = [self._enter, self._enter, self._remove, self._look, self._comment, self._shelve, self._acknowledge]
        while self._rig.process.poll() is None:
            time.sleep(self._rng.uniform(0, MAX_DELAY_S))
            with suppress(UserError, OSError, HTTPException):
                deeds[self._rng.integers(len(deeds))]()
            self.given += 1

    def promises(self):
        return {kind: len(getattr(self, kind)) for kind in ("values", "removed", "comments", "acknowledged", "shelves")}

    def broken_in_the_file(self):
        with closing(Journal(database.open_to_read(self._rig.state_dir / database.FILE_NAME))) as journal:
            stamps = {value.t_ns for value in journal.values(Span())}
            comments = {action.text for action in journal.actions(Span())}
            acknowledged = {action.episode for action in journal.actions(Span()) if action.command == "acknowledge"}
            shelves = {name: shelf.until_ns for name, shelf in journal.shelves().items()}
        return Counter(
            values=len(self.values - stamps),
            removed=len(self.removed & stamps),
            comments=len(self.comments - comments),
            acknowledged=len(self.acknowledged - acknowledged),
            shelves=sum(shelves.get(name, 0) < until_ns for name, until_ns in self.shelves),
        )

    def broken_after_a_start(self):
        stamps = self._listed()
        alarms = self._rig.status()["service"]["alarms"]
        waiting = {each["id"] for each in alarms["episodes"] if each["state"].endswith("unacknowledged")}
        return Counter(
            values=len(self.values - stamps),
            removed=len(self.removed & stamps),
            acknowledged=len(self.acknowledged & waiting),
            shelves=sum(alarms["shelved_until_ns"].get(name, 0) < until_ns for name, until_ns in self.shelves),
        )

    def _order(self, command, **arguments):
        if self._rng.random() < 0.5:
            return ask(self._rig.state_dir, command, **arguments)["message"]
        body = json.dumps({"command": command, **arguments}).encode()
        request = urllib.request.Request(f"{self.url}/page-order", body, {"Authorization": f"Bearer {TOKEN}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE_S) as reply:
            return reply.read().decode()

    def _listed(self):
        return {entry["t_ns"] for entry in ask(self._rig.state_dir, "values", name="assay")["values"]}

    def _enter(self):
        t_ns = self._rig.played_s * NS_PER_S - int(self._rng.integers(1, 3 * NS_PER_S))
        self._order("value", name="assay", value=f"{self._rng.normal(20):.2f}", at=str(t_ns))
        self.values.add(t_ns)

    def _remove(self):
        if self.values:
            t_ns = sorted(self.values)[self._rng.integers(len(self.values))]
            self.values.remove(t_ns)
            ask(self._rig.state_dir, "unvalue", name="assay", t_ns=t_ns)
            self.removed.add(t_ns)

    def _look(self):
        """A value from the source is promised once it has been shown."""
        self.values |= self._listed()

    def _comment(self):
        text = f"Comment {self.given}"
        self._order("comment", target="flow", text=text)
        self.comments.add(text)

    def _shelve(self):
        name = TAGS[self._rng.integers(1, len(TAGS))]
        until_ns = time.time_ns() + SHELF_NS
        self._order("shelve", target=name, duration="1h")
        self.shelves.append((name, until_ns))

    def _acknowledge(self):
        episodes = json.loads(fetch(f"{self.url}/status")[1])["service"]["alarms"]["episodes"]
        for episode in episodes:
            is_never_shelved = episode["sensor"] not in TAGS[1:] or episode["cleared_ns"]
            if is_never_shelved and "is acknowledged" in self._order("acknowledge", target=episode["id"]):
                self.acknowledged.add(episode["id"])


def warm_up(rig, data):
    """On sound data, or the bias would be learned as a habit. Then the learner goes, since it only slows each start."""
    rig.start()
    while rig.played_s < WARM_UP_S:
        rig.play_on(data, speed=20)
    rig.wait_for(lambda: rig.status()["model"] and any(rig.status()["sensors"]["flow"]["detectable"]))
    ask(rig.state_dir, "freeze")


def kills(count, seed=0):
    """Returns how many promises of each kind were made, and how often one was found broken."""
    rng = np.random.default_rng(seed)
    data = streams(seed, bias_spreads=2)
    broken = Counter()
    settings = ['sensors.assay.role = "reference"', f'http.token = "{TOKEN}"']
    with ThreadPoolExecutor(1) as thread, LiveRig(list(data), *settings) as rig:
        warm_up(rig, streams(seed, bias_spreads=0))
        operator = Operator(rig, seed)
        for _ in range(count):
            operator.url = rig.status()["service"]["url"]
            last_order = operator.given + rng.integers(MAX_ORDERS // 4, MAX_ORDERS)
            working = thread.submit(operator.work)
            while operator.given < last_order and not working.done():
                rig.play_on(data, speed=20)
                rig.wait_for(lambda working=working: operator.given >= rig.played_s or working.done())
            time.sleep(rng.uniform(0, MAX_DELAY_S))
            assert rig.process.poll() is None, rig.log
            rig.kill()
            working.result()
            broken += operator.broken_in_the_file()
            rig.start()
            broken += operator.broken_after_a_start()
        assert "Traceback" not in rig.log, rig.log
    return operator.promises(), broken


if __name__ == "__main__":
    promises, broken = kills(int(sys.argv[1]) if sys.argv[1:] else 25)
    for kind, count in promises.items():
        print(f"{kind}: {count:,} promised, {broken[kind]} broken")
    sys.exit(bool(broken) or not all(promises.values()))  # A kind that was never promised has not been tried.
