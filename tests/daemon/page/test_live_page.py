"""The live page in real Chromium, on rows that are made by hand."""

import asyncio
import re
from datetime import UTC, datetime

import numpy as np
import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer

from coincide.daemon import page
from coincide.daemon.page import history
from coincide.fusion.analysis.faults.findings import Comparison
from coincide.fusion.analysis.readouts.status import Entry
from coincide.fusion.values import NS_PER_S, Rows
from tests.daemon.page.looking import IMAGE, SCRIPT, headline, ink, reads, with_markup
from tests.fusion.alignment.driving import EPOCH, Rig, messages, ticks

pytestmark = pytest.mark.asyncio(loop_scope="module")

SERVICE = {part: {"problem": None} for part in ("checkpoints", "journal", "notices")}
SERVICE |= {"ctl_options": ["/rigs/rig.toml"], "alarms": {"episodes": [], "unacknowledged": 0, "shelved_until_ns": {}}}


class Daemon:
    """Stands for the daemon and its core. The status is that of a real replay, for a test to edit."""

    def __init__(self, status):
        self.status, self.history = with_markup(status) | {"events": [], "service": SERVICE}, history.PageHistory(self)
        self.values, self.compared, self.port = [], None, 0

    @property
    def analyzer(self):
        return self

    def entries(self, _name):
        return self.values

    def comparison(self):
        return self.compared

    def play(self, start_s, stop_s, **constant):
        for second in range(start_s, stop_s):
            t_ns = ticks(5, second + 1, second)
            angle = (t_ns - EPOCH) / NS_PER_S
            z, ones = np.column_stack([np.cos(angle), np.sin(angle)]), np.ones(5)
            columns = {f"variable.{name}": z[:, 0] for name in self.status["variables"]}
            columns |= {"readout.lab": 30 + z[:, 1], "low.lab": 29.5 + z[:, 1], "high.lab": 30.5 + z[:, 1]}
            columns |= {name: np.full(5, value) for name, value in constant.items()}
            self.history.add(Rows(t_ns, z, 0.99 * ones, {"a": z, "b": 1.1 * z}, 1, "one", 0, "shared", columns))
            self.history.note(self.status)

    async def serve(self):
        app = web.Application()
        page.add_page(app, self.history, lambda: asyncio.sleep(0, self.status), asyncio.to_thread)
        self.server = TestServer(app, host="127.0.0.1", port=self.port)
        await self.server.start_server()
        self.port = self.server.port

    async def show(self, tab):
        await tab.goto(str(self.server.make_url("/")))
        await tab.locator("main").wait_for()


@pytest_asyncio.fixture(loop_scope="module")
async def daemon(findings, monkeypatch):
    monkeypatch.setattr(page, "SNAPSHOT_EVERY_S", 0)
    daemon = Daemon(findings["status"])
    await daemon.serve()
    yield daemon
    await daemon.server.close()


@pytest.mark.long
async def test_the_page_draws_the_answers_and_follows_a_daemon_to_its_end_and_back(tab, daemon):
    daemon.values = [Entry(EPOCH + s * NS_PER_S, 30.0, "used") for s in (3, 9, 15)] + [Entry(EPOCH + 1, 999.0, "wild")]
    daemon.play(0, 30, novelty=0.4)
    await daemon.show(tab)
    assert await headline(tab) == ("good", "The sensors share a hidden variable")
    for chart in "picture", "across", "up", "learning", "agreement", "scales", "estimates", "novelty":
        assert await ink(tab, chart) > 50, chart
    assert IMAGE in await tab.inner_text("#scales .chips")
    read_out = await tab.inner_text("#estimates")
    assert re.search(r"29\.0 <marquee>.*90% interval: 28\.5 to 29\.5.*off by [\d.]+ <marquee>", read_out, re.DOTALL)
    assert re.search(r"Taking the last value was off by.*It rests on:\s+\S.*: \d+%", read_out, re.DOTALL)
    commands = await tab.locator(".command").all_inner_texts()
    assert commands == [f"coincide ctl /rigs/rig.toml unvalue lab {EPOCH + 1}"]
    await tab.hover("#up .u-over")
    await reads(tab, "#up .tip", "Together")

    daemon.status["alarm"] = {"since_ns": EPOCH, "sensor": "b"}
    daemon.status["sensors"]["b"] |= {"disagrees": True, "changed": True, "deviation": -2.5, "faulty_channels": [3]}
    await reads(tab, "h1", f"b: {IMAGE} 3 disagrees")
    assert "It reads 2.5 <marquee> below" in await tab.inner_text("#advice")
    assert await tab.inner_text("#problems .command") == "coincide ctl /rigs/rig.toml accept b"

    await daemon.server.close()
    await reads(tab, "#gone", "The daemon has not answered")
    await daemon.serve()
    await tab.locator("#gone").wait_for(state="hidden")


@pytest.mark.long
@pytest.mark.parametrize("sending", ["", "a"])
async def test_without_two_senders_nothing_is_judged_and_the_silent_have_no_weight(tab, daemon, sending):
    """The reference `lab` is live all along, and does not count."""
    rig = Rig().play(*(messages(name, ticks(10, 20 if name in sending else 10)) for name in "ab"))
    for name, sensor in rig.wait(EPOCH + 20 * NS_PER_S).timeline.status().sensors.items():
        daemon.status["sensors"][name]["state"] = sensor.state
    daemon.status["sensors"]["lab"]["state"] = "live"
    daemon.play(0, 10)
    await daemon.show(tab)
    assert await headline(tab) == ("doubt", "Nothing can be judged")
    weights = await tab.locator("td[data-title=Weight]").all_inner_texts()
    assert weights == ["100%" if sending else "Absent", "Absent", "\N{EN DASH}"]
    assert "Now" not in await tab.inner_text("#estimates")


@pytest.mark.long
async def test_an_outage_is_a_gap_and_an_event_has_the_time_when_it_happened(tab, daemon, monkeypatch):
    daemon.play(0, 20)
    daemon.status["events"] = [{"t_ns": EPOCH + 20 * NS_PER_S, "kind": "settings", "message": SCRIPT}]
    monkeypatch.setattr(history, "time", lambda: EPOCH / NS_PER_S + 100)
    daemon.play(100, 120)
    monkeypatch.setattr(history, "time", lambda: EPOCH / NS_PER_S + 120)
    await daemon.show(tab)
    for chart in "up", "learning", "estimates", "scales":
        assert await ink(tab, chart, 0.4, 0.6) == 0 < await ink(tab, chart, 0.7, 1), chart
    told = datetime.fromtimestamp(EPOCH / NS_PER_S + 100, UTC)
    assert re.match(rf"{told:%Y-%m-%d %H:%M:%S} UTC.*{re.escape(SCRIPT)}", await tab.inner_text("#events"), re.DOTALL)


@pytest.mark.long
async def test_an_unknown_similarity_is_not_zero_and_a_removed_name_is_gone(tab, daemon):
    daemon.status["marks"]["names"] = {SCRIPT: [0], "calm": [1]}
    daemon.play(0, 5, **{f"similarity.{SCRIPT}": np.nan, "similarity.calm": 0.25, "similarity.removed": 0.5})
    await daemon.show(tab)
    assert await tab.locator("#likeness .legend span").all_inner_texts() == [f"{SCRIPT}: unknown", "calm: 25%"]


@pytest.mark.long
async def test_a_label_shows_its_class_and_a_useless_read_out_says_so(tab, daemon):
    daemon.status["readouts"]["lab"] |= {"role": "label", "quality": "no-better", "error": 0.5}
    daemon.values = [Entry(EPOCH + NS_PER_S, "calm", "used")]
    daemon.play(0, 5, **{"readout.lab": "calm", "confidence.lab": 0.9})
    daemon.play(5, 10, **{"readout.lab": SCRIPT, "confidence.lab": 0.6})
    await daemon.show(tab)
    assert await tab.inner_text("#estimates .value") == SCRIPT
    assert re.search("60% sure.*Do not rely on it.*wrong in 50%", await tab.inner_text("#estimates"), re.DOTALL)
    assert await tab.locator("#estimates .legend span").all_inner_texts() == [SCRIPT, "calm"]


@pytest.mark.long
async def test_of_500_tags_the_furthest_off_come_first_and_any_can_be_found_and_drawn(tab, daemon):
    names, sensors = [f"tag{index:03}" for index in range(500)], daemon.status["sensors"]
    like = sensors["a"] | {"shape": [], "units": ["°C"], "detectable": [1.5]}
    sensors |= {name: like | {"channels": [f"{IMAGE}{name}"]} for name in names}
    daemon.status["groups"] = [names[start : start + 10] for start in range(0, 500, 10)]
    expected, errors = np.full((5, 500), 80.0), np.full(500, 0.5)
    readings, errors[0] = expected + np.linspace(0, 0.5, 500), np.nan
    readings[:, 123] = 76
    daemon.compared = Comparison({name: slice(i, i + 1) for i, name in enumerate(names)}, readings, expected, errors)
    daemon.play(0, 10)
    await daemon.show(tab)
    first = await tab.locator("#tag-list tbody tr:first-child td").all_inner_texts()
    assert first == [f"tag123: {IMAGE}tag123", "76.00 °C", "80.00 °C", "−4.00 °C\n8.0 × usual", "1.5 °C"]
    assert await tab.locator("tbody tr").count() == 8 + 12
    await reads(tab, "#groups", "38 smaller groups")
    await reads(tab, "#tag-name", "tag123")

    await tab.fill("#tag-list input", "TAG25")
    await tab.click("#tag-list tbody tr:nth-child(3)")
    await reads(tab, "#tag-name", "tag25")
    assert await ink(tab, "tag-chart") > 50
    await tab.fill("#tag-list input", "tag000")
    await reads(tab, "#tag-list tbody", "the other sensors tell too little of it")


@pytest.mark.long
async def test_silent_tags_are_in_the_headline_and_keep_their_expected_values(tab, daemon):
    names = ["a", "b", "c", "d", "e", "f"]
    sensors = daemon.status["sensors"]
    like = sensors["a"] | {"shape": [], "units": ["bar"], "channels": []}
    sensors |= {name: like | {"state": "live" if name in "ab" else "stale"} for name in names}
    readings = np.tile([1, 2, *[np.nan] * 4], (5, 1))
    expected = np.tile(np.arange(1.0, 7), (5, 1))
    errors = np.array([0.1, np.nan, 0.1, 0.1, 0.1, 0.1])
    daemon.compared = Comparison({name: slice(i, i + 1) for i, name in enumerate(names)}, readings, expected, errors)
    daemon.status["groups"] = [["a", "c", "d", "e", "f"]]
    daemon.play(0, 5)
    await daemon.show(tab)
    assert await headline(tab) == ("doubt", "4 of 6 sensors are silent")
    cells = await tab.locator("#tag-list td[data-title=Expected]").all_inner_texts()
    assert [cell.partition("\n")[0] for cell in cells] == ["3 bar", "4 bar", "5 bar", "6 bar", "1 bar", "None"]
    assert "no other sensor has been seen to move with it" in cells[-1]


@pytest.mark.long
async def test_a_noisy_sensor_is_not_said_to_have_a_bias(tab, daemon):
    finding = "b is noisy: it scatters by 4 about what the others expect."
    daemon.status["alarm"] = {"since_ns": EPOCH, "sensor": "b"}
    daemon.status["sensors"]["b"] |= {"disagrees": True, "deviation": 2.5, "symptom": "noise", "finding": finding}
    await daemon.show(tab)
    assert (await tab.inner_text("#advice")).startswith(f"{finding} Since ")


@pytest.mark.long
async def test_a_fault_in_an_unnamed_first_channel_is_named_with_the_next_step_at_once(tab, daemon):
    daemon.status["alarm"] = {"since_ns": EPOCH, "sensor": "b"}
    daemon.status["sensors"]["b"] |= {"disagrees": True, "deviation": 2.5, "faulty_channels": [0], "channels": []}
    daemon.status["diagnosis"] = [{"cause": "other", "sensor": None, "message": f"No. {n}"} for n in range(5)]
    await daemon.show(tab)
    assert await headline(tab) == ("bad", "b: channel [0] disagrees with the others")
    advice = r"Check b against a reference.*accept b.*has 1 more such notice\."
    assert re.match(advice, await tab.inner_text("#problems"), re.DOTALL)


@pytest.mark.long
async def test_long_spans_are_in_hours_and_days(tab, daemon):
    await daemon.show(tab)
    words = await tab.evaluate("[duration(7200), duration(345600), moment(345600, 86400), moment(9000, 1800)]")
    assert words == ["2 h", "4 days", "4 d", "2 h 30 min"]
