"""The plant guide, followed to the letter, but with little training."""

import csv
import json
import runpy
import shlex

import pytest
from click.testing import CliRunner

from coincide.cli import main
from tests.docs.examples import blocks
from tests.docs.references import DOCS


@pytest.mark.slow
def test_a_biased_transmitter_is_named_sized_and_stood_in_for(tmp_path, monkeypatch):
    page = DOCS / "plant.md"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "export.py").write_text(blocks(page, "python")[0])
    pressure = runpy.run_path("export.py")["tags"][:, 1]
    _, *words = shlex.split(blocks(page, "sh")[0])
    cheap = ["--set", "learning.steps_per_s=0.00001", "--set", "sensors.*.tower=linear", "--summary", "summary.json"]
    said = CliRunner().invoke(main, [*words, *cheap], catch_exceptions=False).output
    (event,) = [e for e in json.loads((tmp_path / "summary.json").read_text())["events"] if e["kind"] == "disagrees"]
    assert (event["sensor"], event["value"]) == ("pressure", pytest.approx(0.5, abs=0.05))
    assert event["t_ns"] == (1_700_000_000 + 202 * 3600) * 10**9
    with (tmp_path / "rows.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["expected.pressure[0]"]) for row in rows[-20:]] == pytest.approx(pressure[-20:], abs=0.1)
    assert [row["disagrees.pressure"] for row in rows[-18:]] == ["0"] + ["1"] * 17

    (table_line,) = [line for line in said.splitlines() if "pressure reads" in line]
    assert said.index("Alarm from") < said.index(table_line)
    with (tmp_path / "alarms.csv").open() as file:
        (episode,) = [row for row in csv.DictReader(file) if row["kind"] == "disagrees"]
    assert (episode["sensor"], episode["symptom"], episode["end_ns"]) == ("pressure", "bias", "")
    assert int(episode["start_ns"]) == (1_700_000_000 + 200 * 3600) * 10**9
