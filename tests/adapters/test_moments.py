"""The same text is the same moment in a file, in a message and in a command."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import msgpack
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from coincide.adapters import moments
from coincide.adapters.operator_times import parse_moment
from coincide.adapters.recordings.tables import dates
from coincide.cli import main
from coincide.errors import UserError
from tests.adapters.recordings.files import EPOCH_NS, read
from tests.adapters.wire.rig import decoded

SPELLINGS = {
    "%Y-%m-%dT%H:%M:%S.%f": "ymd",
    "%Y%m%dT%H%M%S.%f": "ymd",
    "%d.%m.%Y %H:%M:%S,%f": "dmy",
    "%d.%m.%Y %H.%M.%S.%f": "dmy",
    "%m/%d/%y %I:%M:%S.%f %p": "mdy",
    "%a, %d %b %Y %H:%M:%S:%f": "dmy",
}


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)),
    st.sampled_from(list(SPELLINGS)),
    st.sampled_from([("", 0), ("Z", 0), ("+05:45", 345), ("-0330", -210), (" PST", -480)]),
)
def test_a_cell_alone_and_in_a_column_is_the_moment_that_was_written(moment, spelling, zone):
    text = moment.strftime(spelling) + zone[0]
    true_ns = moments.from_datetime(moment.replace(tzinfo=UTC) - timedelta(minutes=zone[1]))
    local_ns, offset_ns = dates.wall_times(pl.Series([text, None]), SPELLINGS[spelling])
    assert moments.stamp_of(text, order=SPELLINGS[spelling]) == local_ns[0] - (offset_ns[0] or 0) == true_ns


@pytest.mark.parametrize(
    ("text", "zone"),
    [
        ("2023-11-14T22:13:20.000000001", None),
        ("2023-11-14 23:13:20.000000001", "Europe/Berlin"),
        ("14.11.2023 17:13:20.000000001", "-05:00"),
        ("2023-11-14T22:13:20.000000001Z", "Asia/Tokyo"),
    ],
)
def test_files_messages_and_commands_agree(tmp_path, monkeypatch, caplog, text, zone):
    monkeypatch.setenv("TZ", "America/Denver")
    settings = {"time_zone": zone} if zone else {}
    (tmp_path / "rig.csv").write_text(f"time,x\n{text},1\n")
    (tmp_path / "rig.toml").write_text("[sensors.lab]\n" + (f'time_zone = "{zone}"' if zone else ""))
    with mock.patch("coincide.daemon.control.ask", return_value={"message": ""}) as ask:
        said = CliRunner().invoke(main, ["ctl", str(tmp_path / "rig.toml"), "value", "lab", "5", text]).output
    message = [b"a", msgpack.packb({"t": text, "data": 1})]
    stamps = (
        read(tmp_path / "rig.csv", **settings)[0][0],
        decoded([message], **settings).t_ns("a")[0],
        parse_moment(ask.call_args.kwargs["at"], None),
    )
    assert stamps == (EPOCH_NS + 1,) * 3
    assert ("taken as UTC" in said) == ("taken as UTC" in caplog.text) == (zone is None)


@pytest.mark.parametrize("text", ["01/02/2024 10:00", "01.02.2024 10:00", "01/02/2024 10:00Z"])
def test_a_command_reads_a_date_in_the_order_of_the_sensors(tmp_path, text):
    (tmp_path / "rig.toml").write_text('sensors.flow.date_order = "mdy"\nsensors.lab.role = "reference"')
    with mock.patch("coincide.daemon.control.ask", return_value={"message": ""}) as ask:
        result = CliRunner().invoke(main, ["ctl", str(tmp_path / "rig.toml"), "value", "lab", "5", text])
    assert result.exit_code == 0, result.output
    assert parse_moment(ask.call_args.kwargs["at"], None) == moments.stamp_of("2024-01-02T10:00Z")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("01/02/2024 10:00", "more than one way"),
        ("2023-10-29 02:30", "clocks of Europe/Berlin change"),
        ("2023-02-30 10:00", "no date"),
        ("2023-02-03 99:00", "no date"),
        ("10:00", "no date"),
        ("9999-12-31", "292 years"),
    ],
)
def test_what_is_no_single_moment_is_refused(text, complaint):
    with pytest.raises(UserError, match=complaint):
        moments.stamp_of(text, "Europe/Berlin")
