"""A refusal names --time-zone as its remedy, so every command that reads a file must take it."""

import pytest

from coincide.config import load_config
from tests.adapters.live.servers import run


@pytest.fixture
def table(tmp_path):
    rows = "".join(f"2031-01-04 {hour:02}:00,{hour % 3},{hour % 5}\n" for hour in range(24))
    (tmp_path / "tags.csv").write_text(f"Time zone: CST\ntime,flow,level\n{rows}")
    return tmp_path / "tags.csv"


def test_inspect_takes_the_zone_that_it_asks_for(table):
    assert "--time-zone" in run("inspect", table)[1]
    status, output = run("inspect", table, "--time-zone", "America/Chicago")

    assert (status, "from 2031-01-04 00:00:00.000-06:00" in output) == (0, True)


def test_init_writes_the_zone_into_the_config(table):
    config = table.with_name("rig.toml")
    status, output = run("init", table, "--each", "--time-zone", "America/Chicago", "--out", config)

    assert status == 0, output
    assert load_config(config).time_zone == "America/Chicago"
