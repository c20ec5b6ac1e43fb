import shutil

import numpy as np
import pytest
import pytest_asyncio

from coincide.adapters.recordings import Recording
from coincide.fusion.values import Block
from coincide.offline.replay import replay
from coincide.offline.report import Report
from coincide.simulation import Fault, vector_rig

CHEAP = {"learning": {"steps_per_s": 2, "batch_size": 64}, "sensors": {name: {"tower": "linear"} for name in "ab"}}
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE_PX = 360


@pytest.fixture(scope="session")
def findings():
    """Sensor b has two channels of its own after its six, and is broken from 60 s to 68 s. `lab` samples the truth."""
    rig = vector_rig(1, 110, linear=True, rates_hz=(25, 25), channels=(8, 6)).with_fault("b", Fault("noise", 60, 68))
    b, lab_ns = rig.streams["b"], rig.streams["a"].t_ns[50:1400:50]
    own = 50 * np.random.default_rng(0).standard_normal((len(b.t_ns), 2))
    streams = {"b": b._replace(data=np.hstack([b.data, own])), "lab": Block(lab_ns, 30 + rig.common(lab_ns)[:, 0])}
    config = rig.config(learning=CHEAP["learning"], sensors=CHEAP["sensors"] | {"lab": {"role": "reference"}})
    recording = Recording.of(config, rig.streams | streams)
    report = Report(recording)
    return report.findings(replay(recording, onlooker=report.observe))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    playwright = pytest.importorskip("playwright.async_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    async with playwright.async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield await browser.new_context(color_scheme="dark", timezone_id="UTC")
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def tab(browser):
    """Real Chromium, as a phone in dark mode.

    It fails on a script's error, a request to elsewhere, a name that became markup, and a page that is too wide.
    """
    page, errors, urls = await browser.new_page(), [], []
    await page.set_viewport_size({"width": PHONE_PX, "height": 700})
    page.set_default_timeout(60_000)
    page.on("pageerror", errors.append)
    page.on("console", lambda line: errors.append(line.text) if "Content Security" in line.text else None)
    page.on("request", lambda request: urls.append(request.url))
    yield page
    markup = await page.locator("img, marquee").count()
    width_px = await page.evaluate("document.documentElement.scrollWidth")
    await page.close()
    assert (errors, markup, width_px) == ([], 0, PHONE_PX)
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in urls)
