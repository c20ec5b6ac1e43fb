"""The report in real Chromium: one replay's findings, edited by hand."""

import re

import pytest

from coincide.daemon.page.document import report_document
from tests.daemon.page.looking import IMAGE, SCRIPT, headline, ink, with_markup

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.fixture
def show(tab, findings, tmp_path):
    async def show(status=(), **edits):
        edited = findings | {"status": with_markup(findings["status"]) | dict(status)} | edits
        (path := tmp_path / "report.html").write_text(report_document(edited), encoding="utf-8")
        await tab.goto(path.as_uri())

    return show


async def test_the_report_opens_with_the_answers_and_draws_everything_in_dark_and_light(tab, show, findings):
    test = findings["test"]
    others = [
        {"sensor": "a", "kind": "pixels", "shares": [[0, 1]], "frame": [[[0, 0, 0], [1, 1, 1]]]},
        {"sensor": "a", "kind": "window", "shares": [0.25, 0.75], "ages_s": [-0.1, 0]},
    ]
    await show(files=[SCRIPT], test=test | {"attribution": test["attribution"] + others})
    assert await headline(tab) == ("good", "The sensors share a hidden variable")
    told = rf"From 6\d.* to [67]\d.*follows .*{IMAGE}.*Chance is 50%.*read-out of lab"
    assert re.search(told, await tab.inner_text("#sentences"), re.DOTALL)
    assert SCRIPT in await tab.inner_text("#source")
    aucs = [f"{result['auc']:.3f}" for result in (test["ours"], test["linear"], findings["control"])]
    assert await tab.locator("#scores strong").all_inner_texts() == aucs
    for chart in "picture", "agreement", "distances", "map", "scan", "scales", "estimates", "tag-chart":
        assert await ink(tab, chart) > 50, chart
    ranked = await tab.locator("#attribution figure:nth-child(2) .score span").all_inner_texts()
    shares = test["attribution"][1]["shares"]
    assert max(shares[6:]) < 0.02
    assert [shares[int(name.split()[-1])] for name in ranked] == sorted(shares, reverse=True)
    assert await tab.locator("#attribution canvas").count() == 3
    assert await tab.locator("#injected, .command").filter(visible=True).count() == 0

    background = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    assert int(await tab.evaluate(background)) < 50
    await tab.emulate_media(color_scheme="light")
    assert int(await tab.evaluate(background)) > 200


async def test_the_headline_carries_every_doubt(tab, show, findings):
    await show(control={"auc": None, "why_not": "Too little.", "verdict": "shared", "fails": True})
    assert await headline(tab) == ("doubt", "They seem to share something, but the negative control fails")
    await show(is_control=True, control=None)
    assert await headline(tab) == ("bad", "The negative control fails")
    await show({"unseen": False}, injected=[f"b={SCRIPT}"])
    assert (await headline(tab))[0] == "doubt"
    assert not re.search("unseen|never seen|no model here learned", await tab.inner_text("main"))
    assert re.match(f"This is a trial.*--inject b={re.escape(SCRIPT)}", await tab.inner_text("main"))


async def test_clocks_that_are_apart_are_not_called_too_short(tab, show):
    clocks = [{"sensor": "b", "reference": "a", "offset_s": -42.5, "is_measured": True}]
    empty = {"rows": None, "tags": [], "lag_scans": [], "control": None, "test": {"why_not": "No tuples were formed."}}
    await show({"verdict": "learning"}, clocks=clocks, recordings=["it's.csv", "b.csv"], **empty)
    assert await headline(tab) == ("doubt", "The clocks are apart")
    assert "the clock of b is 42.5 s ahead of that of a" in await tab.inner_text("#sentences")
    sync = r"coincide sync 'it'\''s.csv' b.csv --out synced.npz"
    assert await tab.locator(".command").all_inner_texts() == ["--set sensors.b.offset_s=-42.500", sync]
    assert await tab.inner_text("#tested") == "The held-out test could not be made. No tuples were formed."
