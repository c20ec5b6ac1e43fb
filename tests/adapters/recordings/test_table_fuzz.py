"""Whatever a file holds, the table reader gives sound blocks or a message of its own. It never stumbles."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coincide.adapters.recordings import tables
from coincide.adapters.recordings.stream import Notes, Request
from coincide.config import SensorConfig
from coincide.errors import UserError
from tests.adapters.recordings.files import read
from tests.adapters.recordings.test_tables import CLEAN, GERMAN

pytestmark = pytest.mark.filterwarnings("error")
many = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "100")))

CELLS = st.sampled_from(
    [
        *("", " ", '"', "#", "-", "t", "time [s]", "t_ns", "Date", "x", "s", "[ms]", "nan", "inf", "true", "a.png"),
        *("0", "1", "2", "0.5", "0,5", "1,234", "1.234,5", "1e999", "-1e-999", "9" * 30, "1_0", "\u0663", "\u00b2"),
        *("9223372036854775807", "-9223372036854775807", "1700000000", "45000.5"),
        *("tag", "value", "status", "Bad", "year", "month", "day", "2024", "sec", "nsec", "20240301", "18.00.00"),
        *("2024-03-01", "01/02/03", "9999-12-31 23:59:59", "12:00:01", "999:59", "1 May 2024", "0000-00-00", "\0"),
    ]
)
JUMBLES = st.builds(
    lambda rows, delimiter: "\n".join(delimiter.join(row) for row in rows).encode(),
    st.lists(st.lists(CELLS, min_size=1, max_size=4), max_size=10),
    st.sampled_from(",;\t "),
)
DAMAGED = st.builds(
    lambda text, at, cut, junk: text.encode()[:at] + junk + text.encode()[at + cut :],
    st.sampled_from([CLEAN, GERMAN]),
    st.integers(0, 200),
    st.integers(0, 900),
    st.binary(max_size=6) | CELLS.map(str.encode),
)
SETTINGS = st.sampled_from(
    [{}, {"time_unit": "ns"}, {"time_source": "counter", "rate_hz": 10}, {"decimal": ","}, {"time_column": "2"}]
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "table.csv"


@pytest.mark.slow
@many
@given(JUMBLES | DAMAGED | st.binary(max_size=40), SETTINGS)
def test_any_bytes_give_blocks_or_a_message(path, content, given_settings):
    path.write_bytes(content)
    try:
        request = Request(SensorConfig(**given_settings), Notes(), stamps_only=True)
        blocks = [block for stream in tables.streams(path, request.settings) for block in stream.read(request)]
    except UserError as error:
        assert str(path) in str(error)  # noqa: PT017 - either outcome is right
        return
    assert all(block.t_ns.dtype == np.int64 and len(block.t_ns) == len(block.data) for block in blocks)


@pytest.mark.slow
@many
@given(
    st.lists(st.tuples(*[st.floats(-1e6, 1e6) | st.integers(-9999, 9999)] * 2), min_size=2, max_size=12),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", "."), (" ", ",")]),
    st.sampled_from(["{}", "{:.3f}", "{:.4e}", "{:g}"]),
    st.booleans(),
)
def test_any_numbers_come_back(path, rows, marks, spelling, has_header):
    delimiter, decimal = marks
    cells = [[f"{i / 8:.3f}", *map(spelling.format, row)] for i, row in enumerate(rows)]
    lines = [["t", "a", "b"]] * has_header + cells
    path.write_text("\n".join(delimiter.join(line).replace(".", decimal) for line in lines))
    t_ns, data, _ = read(path, missing=())
    assert t_ns.tolist() == [i * 125_000_000 for i in range(len(rows))]
    assert data.tolist() == [[float(cell) for cell in row[1:]] for row in cells]


def test_a_given_decimal_comma_is_a_delimiter_only_where_nothing_else_fits(path):
    path.write_text("0,25\n0,5\n0,75\n")
    assert read(path, stamps_only=True, decimal=",")[0].tolist() == [250_000_000, 500_000_000, 750_000_000]
    path.write_text("t,x\n0.25,1.5\n0.5,2.5\n")
    assert read(path, "x", decimal=",")[1].tolist() == [1.5, 2.5]
