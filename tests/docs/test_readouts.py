"""The read-outs' worked example, followed to the letter, but with little training."""

import csv
import re
import runpy
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from coincide.cli import main
from tests.docs.examples import blocks
from tests.docs.references import DOCS


@pytest.mark.slow
def test_a_sparse_lab_column_becomes_an_estimate(tmp_path, monkeypatch):
    page = DOCS / "readouts.md"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plant.py").write_text(blocks(page, "python")[0])
    truth = 30 + 4 * runpy.run_path("plant.py")["grade"][:720]
    _, *words = shlex.split(blocks(page, "sh")[0].splitlines()[1])
    done = CliRunner().invoke(main, [*words, "--set", "learning.steps_per_s=0.00005"], catch_exceptions=False)
    assert "Read-out assay, from 40 values: useful." in done.output
    assert "density: 720 samples, one every 10 min" in done.output
    assert done.output.splitlines()[-1].startswith("assay rests on")
    assert re.search(r"assay rests on density \(\d+%, raises it, [5-7]0 min later\)", done.output)
    with (tmp_path / "rows.csv").open() as file:
        rows = list(csv.DictReader(file))[-300:]
    guess, low, high = (np.array([float(row[f"{key}.assay"]) for row in rows]) for key in ("readout", "low", "high"))
    truth = truth[[int(row["t_ns"]) // 600_000_000_000 for row in rows]]
    assert np.abs(guess - truth).mean() < 0.2 * truth.std()  # Guessing the mean makes 0.8.
    assert np.mean((low <= truth) & (truth <= high)) > 0.8  # 40 values fix a 90% interval to within 10 points
