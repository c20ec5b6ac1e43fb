"""The report in real Chromium: one replay's findings, edited by hand."""

import re

import numpy as np
import pandas as pd
import pytest

from coincide.daemon.page.document import report_document
from coincide.simulation.tags import plant_readings
from tests.adapters.live.servers import run
from tests.daemon.page.looking import IMAGE, SCRIPT, headline, ink, with_markup

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


@pytest.fixture
def show(tab, findings, tmp_path):
    async def show(status=(), **edits):
        edited = findings | {"episodes": [], "status": with_markup(findings["status"]) | dict(status)} | edits
        (path := tmp_path / "report.html").write_text(report_document(edited), encoding="utf-8")
        await tab.goto(path.as_uri())

    return show


@pytest.mark.long
async def test_the_report_opens_with_the_answers_and_draws_everything_in_dark_and_light(tab, show, findings):
    test = findings["test"]
    others = [
        {"sensor": "a", "kind": "pixels", "shares": [[0, 1]], "frame": [[[0, 0, 0], [1, 1, 1]]]},
        {"sensor": "a", "kind": "window", "shares": [0.25, 0.75], "ages_s": [-0.1, 0]},
    ]
    await show(files=[SCRIPT], episodes=findings["episodes"], test=test | {"attribution": test["attribution"] + others})
    assert re.fullmatch(r"bad .* disagreed .*for [\d.]+ s", " ".join(await headline(tab)))
    told = rf"From (59|6\d).* to [67]\d.*follows .*{IMAGE}.*Chance is 50%.*read-out of lab"
    assert re.search(told, await tab.inner_text("#sentences"), re.DOTALL)
    assert SCRIPT in await tab.inner_text("#source")
    aucs = [f"{result['auc']:.3f}" for result in (test["ours"], test["linear"], findings["control"])]
    assert await tab.locator("#scores strong").all_inner_texts() == aucs
    for chart in "picture", "agreement", "distances", "map", "scan", "scales", "estimates", "tag-chart", "signals":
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


@pytest.mark.long
async def test_towers_at_chance_are_not_quoted_as_evidence_and_data_without_a_file_has_a_name(tab, show, findings):
    at_chance = {"ours": findings["test"]["ours"] | {"auc": 0.475}, "is_telling": False}
    await show(test=findings["test"] | at_chance, files=[])
    words = await tab.inner_text("body")
    assert "47.5% of the time" not in words
    assert "use the variables and not z" in words
    assert "Replay of data from Python" in words


@pytest.mark.long
async def test_the_headline_carries_every_doubt(tab, show, findings):
    await show()
    assert await headline(tab) == ("good", "The sensors share a hidden variable")
    await show(control={"auc": None, "why_not": "Too little.", "verdict": "shared", "fails": True})
    assert await headline(tab) == ("doubt", "They seem to share something, but the negative control fails")
    await show(is_control=True, control=None)
    assert await headline(tab) == ("bad", "The negative control fails")
    await show({"unseen": False}, injected=[f"b={SCRIPT}"])
    assert (await headline(tab))[0] == "doubt"
    assert not re.search("unseen|never seen|no model here learned", await tab.inner_text("main"))
    assert re.match(f"This is a trial.*--inject b={re.escape(SCRIPT)}", await tab.inner_text("main"))


async def test_the_page_says_when_slow_drift_is_not_watched_yet(tab, show):
    for is_deferred in True, False:
        await show({"drift_deferred": is_deferred})
        assert ("Not watched for slow drift" in await tab.inner_text("body")) == is_deferred


async def test_clocks_that_are_apart_are_not_called_too_short(tab, show):
    clocks = [{"sensor": "b", "reference": "a", "offset_s": -42.5, "is_measured": True}]
    empty = {"rows": None, "tags": [], "lag_scans": [], "control": None, "test": {"why_not": "No tuples were formed."}}
    await show({"verdict": "learning"}, clocks=clocks, recordings=["it's.csv", "b.csv"], **empty)
    assert await headline(tab) == ("doubt", "The clocks are apart")
    assert "the clock of b is 42.5 s ahead of that of a" in await tab.inner_text("#sentences")
    sync = """coincide sync "it's.csv" b.csv --out synced.npz"""
    assert await tab.locator(".command").all_inner_texts() == ["--set sensors.b.offset_s=-42.500", sync]
    assert await tab.inner_text("#tested") == "The held-out test could not be made. No tuples were formed."


@pytest.mark.long
async def test_a_tag_that_was_off_for_40_hours_leads_the_report_in_the_files_own_times(tab, tmp_path):
    """The browser is in UTC, and the file in a zone whose summer time begins before the fault."""
    times = pd.date_range("2031-03-10", periods=700, freq="h", tz="Europe/Berlin", name="time")
    table = pd.DataFrame(plant_readings(0, 700, 5), times, [f"tag{number} [bar]" for number in range(5)])
    table.iloc[560:600, 2] += 2 * table.iloc[:, 2].std()
    table["lone"] = np.random.default_rng(0).normal(5, 1, 700)
    table.to_csv(tmp_path / "export.csv")
    assert run("replay", tmp_path / "export.csv", "--each", "--report", tmp_path / "report.html")[0] == 0
    await tab.goto((tmp_path / "report.html").as_uri())

    assert await headline(tab) == ("bad", "tag2 disagreed with the others for 40 h")
    start, end = (f"{times[row]:%Y-%m-%d %H:%M:%S} UTC+02:00" for row in (560, 600))
    assert f"from {start} to {end}, and check that sensor" in await tab.inner_text("#advice")
    assert "It begins 2031-03-10 00:00:00 UTC+01:00" in await tab.inner_text("#source")
    assert f"From {start} to {end}" in await tab.inner_text("#sentences")
    assert await tab.inner_text("#tag-name") == "tag2, in bar"
    assert await tab.evaluate("report.whole.t_s.length") > 200
    assert "no other sensor has been seen to move" in await tab.inner_text("#tag-list tbody tr:last-child")
    assert not re.search(r"fits? best|e\+\d|\d,\d{3} s\b", await tab.inner_text("main"))


@pytest.mark.long
async def test_the_sync_report_opens_with_a_sentence_and_is_legible_on_a_phone(tab, tmp_path):
    t_s = np.arange(3000) / 50
    motion = np.convolve(np.random.default_rng(0).standard_normal(len(t_s)), np.hanning(9), "same")
    for name, ahead_s in ("imu", 0), ("camera", 42):
        pd.DataFrame({"time": t_s + ahead_s, "motion": motion}).to_csv(tmp_path / f"{name}.csv", index=False)
    assert run("sync", tmp_path / "imu.csv", tmp_path / "camera.csv", "--report", tmp_path / "sync.html")[0] == 0
    await tab.goto((tmp_path / "sync.html").as_uri())

    assert await tab.inner_text("h2") == "The clock of camera is 42 s ahead of that of imu."
    boxes = [await label.bounding_box() for label in await tab.locator(".axis span:visible").all()]
    assert len(boxes) > 8
    assert min(box["height"] for box in boxes) >= 12


@pytest.mark.long
async def test_the_quantities_lead_and_the_other_variables_are_folded_away(tab, show, findings):
    await show()
    names = [quantity["variable"] for quantity in findings["status"]["quantities"]]
    assert len(names) == 2
    assert (await tab.inner_text("#sentences")).count(" is seen by ") == 2
    assert await tab.locator("#variables .variable strong").filter(visible=True).all_inner_texts() == names
    assert await tab.locator("#other-variables .variable").count() > 0


@pytest.mark.long
async def test_a_lapsed_alarm_has_no_end_and_ranks_by_how_long_it_was_raised(tab, show):
    fault = {"kind": "disagrees", "sensor": None, "channel": None, "message": "It jumped."}
    lapsed = fault | {"start_s": 5, "stop_s": None, "lapsed_s": 10}
    await show(episodes=[lapsed])
    assert await headline(tab) == ("bad", "The sensors disagreed and may still be off")
    assert "and not seen to end" in await tab.inner_text("#sentences")
    await show(episodes=[lapsed, fault | {"start_s": 20, "stop_s": 40, "lapsed_s": None}])
    assert await headline(tab) == ("bad", "The sensors disagreed for 20 s")
