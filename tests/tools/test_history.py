import csv
import json
from contextlib import closing

import polars as pl
import pytest

from coincide.adapters.journal import database
from coincide.adapters.journal.journal import Journal
from coincide.adapters.journal.records import Action, EventRecord
from tests.adapters.journal.records import at, episode, points, value
from tests.adapters.live.servers import run

FORMULA = '=HYPERLINK("x")\x1b[2J'


@pytest.fixture
def history(tmp_path, monkeypatch):
    """The command, while a daemon has the journal open."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "state").mkdir()
    (tmp_path / "rig.toml").write_text('sensors.flow.time_zone = "Europe/Berlin"\nsensors.level = {}')
    with closing(Journal(database.open_to_write("state/journal.sqlite"))) as journal:
        journal.write([episode(1, 0, 7200), episode(2, 86_400, sensor="level")])
        journal.write([value(1, 5, "-3.5"), value(2, 6, FORMULA, "state")])
        journal.write([Action(t_ns=at(9), seen_ns=at(9), who="@ann", command="comment", episode=1, text=FORMULA)])
        journal.write([EventRecord(t_ns=at(1), seen_ns=at(1), kind="disagrees", sensor="flow", value=1.5)])
        journal.write_trends(points([1.0, 2.0, 3.0], period_s=3600), 1 << 20)
        yield lambda *words: run("history", "rig.toml", *words)


def test_the_table_is_in_the_rigs_zone_and_shows_who_did_what(history):
    _, first, deed, second = history()[1].splitlines()
    assert first.split()[:7] == ["1", "2030-03-17", "18:46:40", "CET", "2", "h", "returned-unacknowledged"]
    assert "@ann: comment. =HYPERLINK" in deed
    assert "\x1b" not in deed
    assert "so far  unacknowledged" in second


@pytest.mark.parametrize(
    ("choice", "numbers"),
    [
        ([], [1, 2]),
        (["--from", "2030-03-18"], [2]),
        (["--to", "03.04.2030", "--set", "sensors.flow.date_order=mdy"], []),
        (["--to", "2030-03-17 18:46:39"], []),
        (["--to", "2030-03-17T17:46:41Z"], [1]),
        (["--from", at(7000), "--sensor", "flow"], [1]),
    ],
)
def test_a_span_or_a_sensor_can_be_chosen(history, choice, numbers):
    assert [each["id"] for each in json.loads(history("--json", *choice)[1])["episodes"]] == numbers


def test_json_has_every_list_and_trends_on_request(history):
    lists = json.loads(history("--json")[1])
    assert {kind: len(rows) for kind, rows in lists.items()} == {"episodes": 2, "events": 1, "values": 2, "actions": 1}
    assert {"kind": "disagrees", "start_ns": at(0), "end_ns": at(7200)}.items() <= lists["episodes"][0].items()
    assert [point["mean"] for point in json.loads(history("--json", "--trends")[1])["trends"]] == [1, 2, 3]


@pytest.mark.parametrize("kind", [[], ["--events"], ["--values"], ["--actions"], ["--trends"]])
def test_each_list_goes_to_a_table_and_to_both_files(history, kind):
    assert "2030-03-17 18:46:4" in history(*kind)[1]
    for name in "out.csv", "out.parquet":
        assert history(*kind, "--out", name) == (0, "")
    as_text = pl.read_csv("out.csv")
    assert as_text.shape == pl.read_parquet("out.parquet").shape
    assert as_text["time" if kind else "start"][0].startswith("2030-03-17T17:46:4")


def test_a_spreadsheet_gets_no_formula_and_parquet_the_very_text(history, tmp_path):
    history("--values", "--out", "out.csv")
    history("--values", "--out", "out.parquet")
    with (tmp_path / "out.csv").open() as file:
        assert [row["value"] for row in csv.DictReader(file)] == ["-3.5", f"'{FORMULA}"]
    assert pl.read_parquet("out.parquet")["value"][1] == FORMULA


def test_a_backup_is_a_whole_journal(history, tmp_path):
    (tmp_path / "restored").mkdir()
    assert history("--backup", "restored/journal.sqlite") == (0, "")
    assert history("--json", "--trends", "--set", "state_dir=restored") == history("--json", "--trends")


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["--sensor", "flwo"], "flow"),
        (["--sensor", "flwo", "--trends", "--out", "out.csv"], "flow"),
        (["--from", "yesterday"], "is no moment"),
        (["--from", "now", "--to", "now-1d"], "Swap them"),
        (["--out", "out.xls"], ".csv or .parquet"),
        (["--events", "--values"], "Choose one"),
        (["--backup", "rig.toml"], "exists already"),
        (["--set", "state_dir=elsewhere"], "`coincide run` begins one"),
        (["--set", "state_dir=."], "Restore a backup"),
    ],
)
def test_a_mistake_is_explained(history, tmp_path, words, remedy):
    (tmp_path / "journal.sqlite").write_bytes(b"x" * 5000)
    status, output = history(*words)
    assert (status, remedy in output) == (2, True), output
