import json
import re
from datetime import timedelta

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import coincide
from coincide.cli import main
from tests.docs.examples import blocks
from tests.docs.references import DOCS

CHEAP = {"learning": {"steps_per_s": 0.0001, "dims": 2}, "sensors": {name: {"tower": "linear"} for name in "ab"}}
CHEAP_FLAGS = ["--set=learning.steps_per_s=0.0001", "--set=learning.dims=2", "--set=sensors.*.tower=linear"]


def tags(rows=160):
    rng = np.random.default_rng(0)
    readings = rng.normal(size=(rows, 1)) + 0.1 * rng.normal(size=(rows, 2))
    dates = pd.date_range("2026-03-29", periods=rows, freq="10min", tz="Europe/Berlin")
    return pd.DataFrame(readings, dates, ["a", "b"])


@pytest.mark.slow
def test_a_span_that_is_not_to_be_learned_is_left_out_of_a_whole_recording():
    frame = tags(400)
    frame.iloc[100:200] *= 5
    settings = CHEAP | {"alarm": {"do_not_learn": [[frame.index[100].isoformat(), frame.index[199].isoformat()]]}}
    result = coincide.replay({name: frame[[name]] for name in frame}, settings, final=True)
    column = result.to_frame()[f"variable.{result.status['quantities'][0]['variable']}"]
    assert column.iloc[220:].std() == pytest.approx(1, abs=0.2)


@pytest.fixture(scope="module")
def guide():
    mpl.use("agg")
    names = {}
    exec(blocks(DOCS / "notebook.md", "python")[0], names)
    return names


@pytest.mark.slow
def test_the_guide_finds_the_load_at_every_date(guide):
    assert [quantity["sensors"] for quantity in guide["result"].status["quantities"]] == [["current", "flow", "speed"]]
    assert guide["found"].index.equals(guide["tags"].index)
    assert abs(np.corrcoef(guide["found"], guide["load"])[0, 1]) > 0.99


@pytest.mark.slow
def test_the_result_prints_and_plots_the_answer_first(guide):
    verdict, count, quantity, *_ = str(guide["result"]).splitlines()
    assert verdict.startswith("Verdict: shared")
    assert count == "One quantity is shared:"
    [panel] = guide["figure"].axes
    assert quantity.strip() == panel.get_title("left") + "."
    assert np.array_equal(panel.lines[0].get_ydata(), guide["found"])


@pytest.mark.slow
def test_a_residual_is_a_frame_in_the_sensors_own_units(guide):
    left_over = guide["result"].residual("flow", given=["speed", "room"])
    assert left_over.index.equals(guide["tags"].index)
    assert left_over["flow"].std() == pytest.approx(0.2, rel=0.15)


@pytest.mark.slow
def test_files_give_the_commands_columns_and_the_report_agrees(tmp_path):
    path = tmp_path / "tags.csv"
    tags().to_csv(path, index_label="time")
    line = ["replay", str(path), "--each", "--final", "--start=3600", f"--out={tmp_path / 'rows.csv'}", *CHEAP_FLAGS]
    said = CliRunner().invoke(main, line, catch_exceptions=False).output
    result = coincide.replay(path, CHEAP, each=True, start=timedelta(hours=1))
    written = pd.read_csv(tmp_path / "rows.csv")
    assert list(result.to_frame()) == list(written)
    assert result.to_frame().index[0] == tags().index[6]

    [quantity] = result.status["quantities"]
    column = f"variable.{quantity['variable']}"
    assert result.rows[column] == pytest.approx(written[column].to_numpy(), abs=1e-4)
    assert f"{column}, seen by a and b" in said
    result.write_report(tmp_path / "report.html")
    report = json.loads(re.search(r'id="data">(.*?)</script>', (tmp_path / "report.html").read_text("utf-8"))[1])
    assert report["status"]["quantities"] == [quantity]


def test_columns_may_have_any_names():
    frame = tags().set_axis(["a (%)", "b [°C]"], axis=1)
    result = coincide.replay(frame, CHEAP)
    assert list(result.status["sensors"]) == ["a", "b"]
    left_over = result.residual("a (%)", given="b [°C]")
    assert list(left_over) == ["a (%)"]
    assert left_over.equals(result.residual("a"))


def test_a_name_that_is_valid_is_kept_when_another_is_mended():
    frame = tags(60).assign(**{"a (raw)": lambda frame: frame["a"] ** 2})[["a (raw)", "a", "b"]]
    result = coincide.replay(frame, CHEAP)
    assert (list(result.residual("a (raw)", "b")), list(result.residual("a", "b"))) == (["a (raw)"], ["a"])


@pytest.mark.slow
@pytest.mark.parametrize(("zone", "offsets_s"), [("Europe/Berlin", [3600, 7200]), (None, [])])
def test_the_report_shows_the_frames_own_times(tmp_path, zone, offsets_s):
    coincide.replay(tags(60).tz_convert(zone), CHEAP).write_report(tmp_path / "report.html")
    report = json.loads(re.search(r'id="data">(.*?)</script>', (tmp_path / "report.html").read_text("utf-8"))[1])
    assert [offset_s for _, offset_s in report["utc_offsets"]] == offsets_s
    assert [since_s for since_s, _ in report["utc_offsets"][1:]] == ([tags().index[12].timestamp()] if zone else [])
    assert report["is_zone_assumed"] == (zone is None)


def test_a_frame_may_have_its_newest_row_first():
    result = coincide.replay(tags(70)[::-1], CHEAP, start=3600)
    assert result.residual("a").index.equals(tags(70).index[6:])


def test_a_date_without_a_zone_is_in_the_frames_own():
    index = coincide.replay(tags(), CHEAP, start="2026-03-29 04:00", stop="2026-03-29T09:00Z").to_frame().index
    assert [str(index[0]), str(index[-1])] == ["2026-03-29 04:00:00+02:00", "2026-03-29 10:50:00+02:00"]


@pytest.mark.slow
def test_progress_is_shown_to_someone_who_watches(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    for progress in (True, False):
        coincide.replay(tags(40), CHEAP, progress=progress)
        assert ("Replaying" in capsys.readouterr().err) == progress


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ({}, {}, "It takes two sensors, and the source has 0"),
        (np.zeros((9, 2)), {}, "The samples are a ndarray. Give a dict"),
        (tags().assign(note="fine"), {}, "note holds more than numbers"),
        (tags().set_axis(tags().index.astype(str)), {}, "not all dates or seconds"),
        (tags().set_axis(tags().index.where(np.arange(160) != 70)), {}, "number 71 is NaT"),
        (tags().tz_localize(None).to_period("min"), {}, r"to_timestamp\(\)"),
        (tags().reset_index(names="when"), {}, r'frame.set_index\("when"\)'),
        (tags().reset_index(drop=True).assign(time_s=600 * np.arange(160)), {}, r'frame.set_index\("time_s"\)'),
        ({"a": tags()["a"], "b": tags().reset_index(names="when")[::3]}, {}, r'frame.set_index\("when"\)'),
        (tags().sample(frac=1, random_state=0), {}, "The times of a are out of order"),
        (tags(0), {}, "There are no rows"),
        ("missing.csv", {}, "no such file"),
        (dict(tags()), {"each": True}, "each=True is for files"),
        (tags(), {"final": "no"}, "final is 'no'. Give True or False"),
        (tags(), {"random_state": None}, "Give a whole number"),
        (tags(), {"config": {"sensors": {"c": {}}}}, "The config names c, but the source has only a, b"),
        (tags(), {"start": "soon"}, "The start: 'soon' is no date"),
        (tags(), {"start": "2026-03-29 02:30"}, "falls where the clocks of Europe/Berlin change"),
        (tags(), {"start": 9, "stop": 2}, "The stop, 2, is not after the start, 9"),
        (tags(), {"start": 10**6}, "No sample lies from 1000000 to the end"),
    ],
)
def test_a_wrong_argument_gets_a_plain_message(source, options, message):
    with pytest.raises(ValueError, match=message):
        coincide.replay(source, **options)
