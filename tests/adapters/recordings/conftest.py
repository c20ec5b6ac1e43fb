import json

import numpy as np
import pytest
from click.testing import CliRunner

from coincide.cli import main


@pytest.fixture
def run():
    def run(*words, status=0):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def finish(run, tmp_path):
    """Runs replay or align, and returns its arrays, its summary and its closing words."""

    def finish(*words):
        out, summary = tmp_path / "out.npz", tmp_path / "out.json"
        said = run(*words, "--out", out, "--summary", summary)
        with np.load(out, allow_pickle=False) as arrays:
            return dict(arrays), json.loads(summary.read_text()), said

    return finish
