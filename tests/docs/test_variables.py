"""The guide to variables, followed to the letter, but with little training."""

import re
import runpy
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from coincide.cli import main
from tests.docs.examples import blocks
from tests.docs.references import DOCS


@pytest.mark.slow
def test_a_load_that_shows_only_in_amplitude_is_found_with_its_channels(tmp_path, monkeypatch):
    page = DOCS / "variables.md"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pump.py").write_text(blocks(page, "python")[0])
    load = runpy.run_path("pump.py")["load"]
    _, *words = shlex.split(blocks(page, "sh")[0])
    cheap = ["--set", "learning.steps_per_s=0.2", "--set", "sensors.*.tower=linear"]
    said = CliRunner().invoke(main, [*words, *cheap], catch_exceptions=False).output
    told = re.search(r"One quantity is shared:\n  (variable\.\w+), .* It follows motor\[my].* and pump\[px]", said)
    assert told, said
    found = pd.read_csv("rows.csv")[told[1]]
    assert max(abs(np.corrcoef(found[100:], load[100 - lag : -lag])[0, 1]) for lag in (8, 32)) > 0.9
