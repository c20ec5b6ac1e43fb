"""The page and the report, in real Chromium."""

import copy

import numpy as np
from aiohttp import web
from aiohttp.test_utils import TestServer

from coincide.config import RigConfig
from coincide.daemon.page import add_page
from coincide.daemon.page.document import report_document
from coincide.daemon.page.history import PageHistory
from coincide.fusion.core import Core
from coincide.fusion.values import NS_PER_S

SENSOR = '<img src=x onerror="document.title=1">'
MOMENT = "</script><marquee>open & $shut"
INKED = """id => {
    const canvas = document.querySelector(`#${id} canvas`);
    const bytes = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    const vivid = (i) => bytes[i + 3] > 20 && Math.abs(bytes[i] - bytes[i + 1]) > 30;
    return bytes.filter((byte, i) => i % 4 === 0 && vivid(i)).length;
}"""


class Daemon:
    """Serves the page for a recorded run, in which sensor b and a moment have names that look like markup."""

    def __init__(self, steps):
        self._steps, self._history = iter(steps), PageHistory()
        self.status = Core(RigConfig.model_validate({"sensors": {"a": {}, "b": {}}})).status().as_tree() | {
            "events": []
        }

    def play_until(self, time_s):
        for rows, status in self._steps:
            sensors = {SENSOR: rows.sensors["b"], "a": rows.sensors["a"]}
            self._history.add(rows._replace(sensors=sensors, similarity={MOMENT: np.full(len(rows.z), 0.25)}))
            self._history.note(status)
            self.status = status | {"sensors": {SENSOR: status["sensors"]["b"], "a": status["sensors"]["a"]}}
            if rows.t_ns[-1] >= time_s * NS_PER_S:
                return

    def server(self, port=0):
        app = web.Application()
        add_page(app, self._history, lambda: self.status)
        return TestServer(app, host="127.0.0.1", port=port)


async def reads(tab, selector, words):
    await tab.locator(selector, has_text=words).first.wait_for()


async def fits_a_phone(tab):
    await tab.set_viewport_size({"width": 360, "height": 700})
    while await tab.evaluate("[...document.querySelectorAll('.uplot')].some(plot => plot.clientWidth > 360)"):
        await tab.wait_for_timeout(50)
    return await tab.evaluate("document.documentElement.scrollWidth") == 360


async def test_the_page_follows_a_daemon_from_its_start_to_its_end_and_back(tab, run):
    daemon = Daemon(run.steps)
    daemon.status["diagnosis"] = [{"cause": "silent", "sensor": "b", "message": f"Nothing from {SENSOR}."}]
    async with daemon.server() as server:
        port = server.port
        await tab.goto(str(server.make_url("/")))
        await reads(tab, "h1", "Waiting for the sensors")
        await reads(tab, "#problems", f"Nothing from {SENSOR}.")
        assert await tab.locator("#picture").is_hidden()

        daemon.play_until(58)
        await reads(tab, "h1", "The sensors share a hidden variable")
        await reads(tab, "#sensors tr:first-child", SENSOR)
        await reads(tab, "#likeness .legend", f"{MOMENT}: 25%")
        assert await tab.locator("#problems").is_hidden()
        await reads(tab, "td[data-title=Samples]", f"{daemon.status['sensors'][SENSOR]['received']:,}")
        for chart in "picture", "across", "up", "learning", "agreement", "likeness":
            assert await tab.evaluate(INKED, chart) > 50, chart
        await tab.hover("#up .u-over")
        await reads(tab, "#up .tip", SENSOR)

        daemon.play_until(67)
        await reads(tab, "h1", "The sensors disagree")
        daemon.status["alarm"] = daemon.status["alarm"] | {"sensor": SENSOR}
        daemon.status["events"] = [{"t_ns": 1_800_000_000 * NS_PER_S, "kind": "stale", "sensor": SENSOR}]
        await reads(tab, "h1", f"{SENSOR} disagrees")
        await reads(tab, "#events", f"stale {SENSOR}")
        assert await tab.locator("img, marquee").count() == 0
        assert await fits_a_phone(tab)

    await reads(tab, "#gone", "The daemon has not answered")
    async with daemon.server(port):
        await tab.locator("#gone").wait_for(state="hidden")


async def test_the_report_is_one_file_that_draws_everything_in_light_and_dark(tab, run, tmp_path):
    findings = copy.deepcopy(run.findings) | {"files": [MOMENT]}
    exam = findings["exam"]
    exam["carriers"][0]["names"] = [SENSOR] * 8
    exam["carriers"] += [
        {"sensor": "a", "kind": "pixels", "shares": [[0, 1]], "frame": [[[0, 0, 0], [1, 1, 1]]]},
        {"sensor": "a", "kind": "window", "shares": [0.25, 0.75], "ages_s": [-0.1, 0]},
    ]
    (path := tmp_path / "report.html").write_text(report_document(findings), encoding="utf-8")
    await tab.goto(path.as_uri())
    await reads(tab, "#source", MOMENT)
    for title, key in ("coincide", "ours"), ("Linear CCA", "linear"), ("Negative control", "control"):
        await reads(tab, ".score", f"{title}{exam[key]['auc']:.3f}")
    for chart in "picture", "agreement", "distances", "map", "scan", "carriers":
        assert await tab.evaluate(INKED, chart) > 50, chart
    assert await tab.locator("#carriers canvas").count() == 5
    assert await tab.locator("img, marquee").count() == 0

    background = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    assert int(await tab.evaluate(background)) > 200
    await tab.emulate_media(color_scheme="dark")
    assert int(await tab.evaluate(background)) < 50
    assert await fits_a_phone(tab)


async def test_a_report_without_a_model_says_so(tab, run, tmp_path):
    lacking = {"exam": None, "rows": None, "lag_scans": []}
    (path := tmp_path / "report.html").write_text(report_document(run.findings | lacking), encoding="utf-8")
    await tab.goto(path.as_uri())
    await reads(tab, "#problems", "Too little came after the first model")
    assert await tab.locator("canvas").count() == 0
