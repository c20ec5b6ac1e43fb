import shutil
from typing import NamedTuple

import numpy as np
import pytest

from coincide.adapters.recordings import Recording
from coincide.offline.replay import replay
from coincide.offline.report import Report
from coincide.simulation import Fault, vector_rig

CHEAP = {"learning": {"steps_per_s": 2, "batch_size": 64}, "sensors": {name: {"tower": "linear"} for name in "ab"}}
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Run(NamedTuple):
    steps: list
    """Each run of rows, with the status at the time."""
    findings: dict


@pytest.fixture(scope="session")
def run():
    """Sensor b has two channels of its own after its six, and is broken from 60 s to 68 s."""
    rig = vector_rig(1, 110, linear=True, rates_hz=(25, 25), channels=(8, 6)).with_fault("b", Fault("noise", 60, 68))
    b = rig.streams["b"]
    own = 50 * np.random.default_rng(0).standard_normal((len(b.t_ns), 2))
    recording = Recording.of(rig.config(**CHEAP), rig.streams | {"b": b._replace(data=np.hstack([b.data, own]))})
    report, steps = Report(recording), []

    def watch(core, rows):
        report.observe(core, rows)
        steps.append((rows, core.status().as_tree() | {"events": []}))

    return Run(steps, report.findings(replay(recording, onlooker=watch)))


@pytest.fixture
async def tab():
    """A tab in real Chromium. A script's error, a blocked resource or a request to elsewhere fails the test."""
    playwright = pytest.importorskip("playwright.async_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        page, errors, urls = await browser.new_page(), [], []
        page.set_default_timeout(120_000)
        page.on("pageerror", errors.append)
        page.on("console", lambda line: errors.append(line.text) if "Content Security" in line.text else None)
        page.on("request", lambda request: urls.append(request.url))
        yield page
        await browser.close()
    assert errors == []
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in urls)
