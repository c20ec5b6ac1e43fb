"""The examples on the page of the estimators, as they stand."""

import numpy as np
import pytest

from tests.docs.examples import blocks
from tests.docs.references import DOCS


@pytest.mark.slow
@pytest.mark.long
def test_the_examples_do_what_they_say(tmp_path, monkeypatch):
    common, paper, similarity, frames = blocks(DOCS / "python.md", "python")
    exec(common + paper, names := {})
    assert names["model"].pair_auc_ > 0.9
    assert np.abs(names["common"][names["rows"]] - names["common"][3000:3005, None]).max() < 0.1
    assert names["paper"].get_params()["optimiser"] == "lbfgs"

    exec(similarity, names := {})
    classes = names["classes"]
    pairs = np.column_stack([np.arange(149), np.arange(1, 150)])
    assert names["network"].score(names["x"][pairs], classes[:-1] == classes[1:]) > 0.9

    monkeypatch.chdir(tmp_path)
    exec(frames, names := {})
    np.testing.assert_array_equal(names["z"], names["model"].transform([names["motor"], None])[0])
    assert names["loaded"].pair_auc_ > 0.9


@pytest.mark.slow
def test_the_pipeline_example_finds_the_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(DOCS / "pipeline.md", "python")[0], names := {})
    assert names["pipeline"].status()["verdict"] == "shared"
    assert (tmp_path / "state.safetensors").exists()
