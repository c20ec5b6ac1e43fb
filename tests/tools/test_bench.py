import re

import pytest
from click.testing import CliRunner

from coincide.cli import main


def test_bench_reports_serving_and_training_for_any_mix_of_shapes():
    result = CliRunner().invoke(main, ["bench", "8", "16x16", "12:2", "--seconds", "0"])
    assert result.exit_code == 0, result.output
    assert len(re.findall(r"\d rows/s", result.output)) == 2
    assert "times that loop" in result.output


@pytest.mark.parametrize("shapes", [["8"], ["8", "wide"], ["8", "4000x4000"]])
def test_a_bad_shape_is_the_users_mistake(shapes):
    result = CliRunner().invoke(main, ["bench", *shapes])
    assert result.exit_code == 2
    assert shapes[-1] in result.output
