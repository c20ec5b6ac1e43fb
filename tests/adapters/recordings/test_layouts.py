"""The layouts of loggers, historians and spreadsheets: each is read rightly, or refused with the option to give."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from coincide.adapters.recordings import open_recording
from coincide.errors import UserError
from tests.adapters.recordings.files import read
from tests.adapters.recordings.test_tables import saved

COUNT = 30
X, Y = np.random.default_rng(0).uniform(1, 9, (2, COUNT)).round(2)
START = datetime(2024, 6, 28, 23, 58, 58, tzinfo=UTC)
START_S = START.timestamp()
HOUR_S = 3600


def table(header, row, step_s=1, rows=range(COUNT)):
    """`row` may use the moment d, its seconds s from the start and u from 1970, the readings x and y, and i."""

    def line(i):
        d = START + timedelta(seconds=i * step_s)
        days = d.timestamp() / 86_400
        names = {"d": d, "s": round(i * step_s, 6), "u": int(d.timestamp()), "x": X[i], "y": Y[i], "i": i}
        return row(i, d) if callable(row) else row.format(**names, excel=days + 25_569, matlab=days + 719_529)

    return "\n".join([*filter(None, [header]), *map(line, rows)]) + "\n"


def sensors_of(path, *overrides, **options):
    sources = open_recording([path], overrides=overrides, **options).sources
    blocks = {name: list(source.blocks()) for name, source in sources.items()}
    return {name: tuple(np.concatenate([b[k] for b in each]) for k in (0, 1)) for name, each in blocks.items()}


CLOCKS = {
    "calendar": ("Year,Month,Day,Hour,Minute,Second,x", "{d:%Y,%m,%d,%H,%M,%S},{x}", 20, START_S),
    "calendar, day first": ("dd;mm;yyyy;hh;mn;x", "{d:%d;%m;%Y;%H;%M};{x}", 60, START_S - 58),
    "calendar in a comment": ("#YY MM DD hh mm x\n#yr mo dy hr mn m/s", "{d:%Y %m %d %H %M} {x}", 600, START_S - 58),
    "hours, minutes and seconds": ("Hour,Minute,Second,x", "{d:%H,%M,%S},{x}", 5, START_S % 86_400),
    "settings above names that name no time": ("Gain,Offset\n1,1.5\na,x", "{s},{x}", 0.25, 0),
    "calendar, unnamed": ("", "{d:%Y %m %d %H %M} {x}", 600, START_S - 58),
    "a day's digits and an hour": ("# YYYYMMDD,HH,x", "{d:%Y%m%d, %H}, {x}", HOUR_S, START_S - 58 * 61),
    "days with few decimals": ("Time,x", "{excel:.4f},{x}", HOUR_S, START_S + 2),
    "days at odd steps": ("Time,x", "{excel:.9f},{x}", 431, START_S),
    "a zone's letters in each cell": ("time,x", "{d:%F %T} CEST,{x}", 1, START_S - 2 * HOUR_S),
    "settings under names": ("Rate,Units,Frames\n100,mm,30\nFrame#,Time,x", "{i},{s},{x}", 0.01, 0),
    "a simulation's seconds and ns": ("", "{d.second},{d.microsecond}000,base,{x}", 0.05, 58),
    "calendar and clock": ("year,month,day,time,x", "{d:%Y,%m,%d,%H:%M:%S},{x}", 5, START_S),
    "day of the year": ("Year,DOY,HHMM,x", "{d:%Y,%j,%H%M},{x}", 60, START_S - 58),
    "date and hour": ("Date,Hour,x", "{d:%Y-%m-%d,%H},{x}", HOUR_S, START_S - 58 * 61),
    "date, clock and ms": ("Date,Time,Millitm,x", lambda i, d: f"{d:%m/%d/%Y,%X},{i % 4 * 250},{X[i]}", 0.25, START_S),
    "seconds and ns": ("header.stamp.sec,header.stamp.nanosec,x", "{u},{d.microsecond}000,{x}", 0.25, START_S),
    "seconds and us": ("seq,tv_sec,tv_usec,x", "{i},{u},{d.microsecond},{x}", 1.5, START_S),
    "seconds and ns, unnamed": ("", "{u},{d.microsecond}000,base,{x}", 0.2, START_S),
    "digits to the second": ("stamp,x", "{d:%Y%m%d%H%M%S},{x}", 7, START_S),
    "digits to the hour": ("STATIONS_ID;MESS_DATUM;x", "44;{d:%Y%m%d%H};{x}", HOUR_S, START_S - 58 * 61),
    "digits with a T": ("when,x", "{d:%Y%m%dT%H%M%S}Z,{x}", 7, START_S),
    "digits in two columns": ("Date,Time,x", "{d:%Y%m%d,%H%M%S},{x}", 7, START_S),
    "digits of a time of day": ("UTC Time,x", "{d:%H%M%S.%f},{x}", 0.5, START_S % 86_400),
    "a spreadsheet's days": ("Time,x", "{excel:.8f},{x}", 900, START_S),
    "MATLAB's days": ("t,x", "{matlab:.9f},{x}", 60, START_S),
    "points beside a date": ("Date;Time;x", "{d:%d/%m/%Y;%H.%M.%S};{x}", 10, START_S),
    "points in one cell": ("Aika;x", "{d:%d.%m.%Y %H.%M.%S};{x}", 10, START_S),
    "points alone": ("Time;x", "{d:%H.%M.%S};{x}", 10, START_S % 86_400),
    "minutes that wrap": ("Time,x", "{d:%M:%S}.0,{x}", 10, 58 * 60 + 58),
    "whole minutes that wrap": ("Time,x", "{d:%M:%S},{x}", 10, 58 * 60 + 58),
    "16 bits": ("millis,x", lambda i, _: f"{(60_000 + 5000 * i) % 2**16},{X[i]}", 5, 60),
    "32 bits, signed": (
        "t_us,x",
        lambda i, _: f"{(2**32 + 10**4 * (i - 9)) % 2**32 - 2**31},{X[i]}",
        0.01,
        2147.393648,
    ),
    "a zone in the name": ("Time (UTC+02:00),x", "{d:%F %T},{x}", 1, START_S - 2 * HOUR_S),
    "a zone's letters": ("Date Time (EST),x", "{d:%F %T},{x}", 1, START_S + 5 * HOUR_S),
    "a zone above": ("# Time zone: Europe/Berlin\ntime,x", "{d:%F %T},{x}", 1, START_S - 2 * HOUR_S),
    "start and rate as rows": (f"{START_S}\n4.0", "{x}", 0.25, START_S),
    "start and rate above": ("# Start time: 2024-06-28 23:58:58\n# Sample rate: 2 kHz\nx", "{x}", 0.0005, START_S),
    "a step above": ("X0\t1,5\nDelta_X\t0,002\n***End***\t\nX_Value\tx\tComment", "\t{x}", 0.002, 1.5),
    "a step below its name": ("X,x,Start,Increment,\nSequence,Volt,-6e-3,1e-05", "{i},{x},", 1e-5, -0.006),
    "time for each sample": ("5 msec/sample\nx", "{x}", 0.005, 0),
    "frames at a rate": ("Trajectories\n100\nFrame,Sub Frame,x\n,,mm", "1{i:02},0,{x}", 0.01, 0),
    "a second clock": ("TIMESTAMP,RECORD,seconds_elapsed,x", "{d:%F %T},1{i:02},{s},{x}", 2, START_S),
    "a counter and two clocks": ("Sample Index,x,Timestamp,millis", "{i},{x},{u},{i}000", 1, START_S),
    "an anonymised year": ("charttime,x", "2124-{d:%m-%d %T},{x}", 60, START_S),
    "row labels": ('"time" "x"', '"7{i:02}" {u} {x}', 1, START_S),
    "a date as the row label": ("x", "{d:%F %T},{x}", 1, START_S),
}


ALSO_NEWEST_FIRST = ("calendar", "seconds and ns, unnamed", "minutes that wrap", "16 bits", "a spreadsheet's days")


@pytest.mark.slow
@pytest.mark.parametrize(("way", "order"), [*((way, 1) for way in CLOCKS), *((way, -1) for way in ALSO_NEWEST_FIRST)])
def test_time_is_found_and_is_no_channel(tmp_path, way, order):
    header, row, step_s, start_s = CLOCKS[way]
    rows = range(COUNT)[::order]
    t_ns, data, _ = read(saved(tmp_path, table(header, row, step_s, rows)))
    np.testing.assert_allclose(t_ns - round(start_s * 1e6) * 1000, np.arange(COUNT) * step_s * 1e9, atol=1)
    assert data.reshape(COUNT, -1)[:, -1].tolist() == X.tolist()
    assert data.ndim == 1 or "STATIONS_ID" in header


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date,Min,Hours", "{d:%F},{x},{y}"),
        ("time,count,state,Frame temperature", "{d:%F},{x},run,{y}"),
        ("time,name,x,y", "{d:%F},Ann,{x},{y}"),
        ("time,weekday,x,y", "{d:%F,%a},{x},{y}"),
        ("time,x,last service,y", "{d:%F},{x},2024-01-31,{y}"),
        ("Sample Date,Sample Time,x,Cal Date,y,note", "{d:%F},12:00:00,{x},2024-01-31,{y},ok"),
        ("time,x,GPS time,y", "{u},{x},{u}.5,{y}"),
        ("time,x,reaction time", "{u},{x},{y}"),
    ],
)
def test_readings_with_names_like_time_or_tags_stay_channels(tmp_path, header, row):
    t_ns, data, _ = read(saved(tmp_path, table(header, row, 86_400)))
    assert (set(np.diff(t_ns)), data.T.tolist()) == ({86_400 * 10**9}, [X.tolist(), Y.tolist()])


@pytest.mark.parametrize(
    ("content", "option"),
    [
        ("FS1,DT 2\n5,1\n3,2\n9,1\n1,7\n", "--rate"),
        ("Delta_X\t0.01\t0.04\nX_Value\ta\tb\n\t5\t1\n\t3\t2\n\t9\t1\n\t4\t4\n", "--rate"),
        ("t [s];x\n1,000;5\n1,010;6\n", "decimal"),
    ],
)
def test_a_time_that_could_only_be_guessed_is_refused(tmp_path, content, option):
    with pytest.raises(UserError, match=option):
        read(saved(tmp_path, content))


@pytest.mark.parametrize("cell", ["#VALUE!", "about 0"])
def test_a_spoiled_first_row_does_not_rename_the_columns(tmp_path, cell):
    found = sensors_of(saved(tmp_path, LONG["under odd names"].replace(str(int(START_S)), cell, 1)))
    assert [len(t_ns) for t_ns, _ in found.values()] == [COUNT - 1, COUNT]


def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path):
    path = saved(
        tmp_path, table("time,x,state", lambda i, d: f"{d:%F %T},{(X[i] - 5):.2f},run".replace(",-", ",\u2212"))
    )
    assert read(path)[1].tolist() == (X - 5).round(2).tolist()


def test_a_counter_that_restarts_has_not_wrapped(tmp_path):
    t_ns = read(saved(tmp_path, table("millis,x", lambda i, _: f"{59_000 + 100 * i if i < 9 else i},{X[i]}")))[0]
    assert t_ns[9] == 9_000_000


LONG = {
    "in turns": table("Time,Tag,Value,Unit", "{d:%F %T},a,{x},V\n{d:%F %T},b,{y},bar"),
    "under groups": table("Key,,Values\nTime,Tag,Value", "{d:%F %T},a,{x}\n{d:%F %T},b,{y}"),
    "without names": table("", "{u};a;{x}\n{u};b;{y}"),
    "under odd names": table("When,Messstelle,Value", "{u},a,{x}\n{u},b,{y}"),
    "newest first": table("time,sensor,temp", "{u},a,{x}\n{u},b,{y}", rows=range(COUNT)[::-1]),
    "one after the other": table("entity_id,state,last_changed", "a,{x},{d:%FT%TZ}")
    + table("", "door,open,{d:%FT%TZ}")
    + table("", "b,{y},{d:%FT%TZ}"),
    "annotated": "\n".join(
        table("#datatype,string,long\n,result,table,_start,_time,_value,_field,_measurement", row)
        for row in (",,0,2024-01-01T00:00:00Z,{d:%FT%TZ},{x},a,m", ",,1,2024-01-01T00:00:00Z,{d:%FT%TZ},{y},b,m")
    ),
    "a time column each": table("a Time,a,b Time,b", "{d:%F %T},{x},{d:%F %T},{y}"),
    "two tables under comments": table("# time,a", "{u},{x}") + table("# b\n# time,b", "{u},{y}"),
    "a short name for each time": table("t_a,a,t_b,b", "{u},{x},{u},{y}"),
    "two tables": table("time,a", "{u},{x}") + table("time,b", "{u},{y}"),
}


@pytest.mark.parametrize("way", LONG)
def test_each_tag_is_a_sensor(tmp_path, way):
    found = sensors_of(saved(tmp_path, LONG[way]), each=True)
    assert {name: data.tolist() for name, (_, data) in found.items()} == {"a": X.tolist(), "b": Y.tolist()}
    assert all((t_ns // 10**9 - START_S).tolist() == list(range(COUNT)) for t_ns, _ in found.values())


def test_tags_may_be_numbers_have_several_values_or_be_turned_off(tmp_path):
    path = saved(tmp_path, table("time,sensor_id,value", "{u},17,{x}\n{u},18,{y}"))
    assert list(sensors_of(path)) == ["17", "18"]
    assert list(sensors_of(path, 'sensors.*.tag_column=""')) == ["rig"]
    path = saved(tmp_path, table("time,type,x,y", "{s},acc,{x},{y}\n{s}1,gyro,{y},{x}", 0.25))
    assert sensors_of(path)["gyro"][1].T.tolist() == [Y.tolist(), X.tolist()]
    assert open_recording([saved(tmp_path, LONG["in turns"])]).sources["b"].units == ("bar",)
    assert set(sensors_of(saved(tmp_path, LONG["one after the other"]), "sensors.door.role=label")["door"][1]) == {
        "open"
    }


def test_a_channel_has_its_own_date_and_time_within_a_single_day(tmp_path):
    row = "{d:%F,%T},{x},{d:%F,%T}.5,{y}"
    found = sensors_of(saved(tmp_path, table("a Date,a Time,a,b Date,b Time,b", row)))
    assert set(found["b"][0] - found["a"][0]) == {500_000_000}


def test_a_channel_takes_the_time_column_to_its_left(tmp_path):
    path = saved(tmp_path, table("t,a,t,b", lambda i, _: f"{i / 8},{X[i]}," + (f"{i / 2},{Y[i]}" if i < 9 else ",")))
    found = sensors_of(path)
    assert (found["a"][0][-1], found["b"][0].tolist()) == (29 * 125_000_000, [*range(0, 45 * 10**8, 5 * 10**8)])
    with pytest.raises(UserError, match="differ in time column"):
        read(path, "a", "b")


@pytest.mark.parametrize(
    "header",
    [
        "Frame#\tTime\tknee\t\ttoe\n\t\tX1\tY1\tX2\tY2",
        "\t\tS1:knee\t\tS1:toe\t\nFrame\tTime\tX\tY\tX\tY\n\ts\tmm\tmm\tmm\tmm",
        "Version\t1.2\tRate\t100\tUnits\tm\n\tType\tBody\tBody\tBody\tBody\n\tName\tknee\tknee\ttoe\ttoe\n"
        "\tID\t1\t1\t2\t2\n\t\tPosition\tPosition\tPosition\tPosition\nFrame\tTime (Seconds)\tX\tY\tX\tY",
    ],
)
def test_a_name_over_several_columns_chooses_them_all(tmp_path, header):
    path = saved(tmp_path, table(header, "{i}\t{s}\t{x}\t{y}\t{y}\t{x}", 0.01))
    assert read(path, "knee")[1].T.tolist() == read(path, "toe")[1].T.tolist()[::-1] == [X.tolist(), Y.tolist()]


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("t,x", "{x}", "-9999"),
        ("t,x", "{x}", "-999.0"),
        ("t,x", "{x}", "9.9E+37"),
        ("t,x", "{x}", "I/O Timeout"),
        ("t,x,status", "{x},Good", "0,BadCommunicationError"),
        ("t,x,Quality", "{x},192", "0,24"),
        ("t,x_status,x", "OK,{x}", "Uncertain,0"),
    ],
)
@pytest.mark.parametrize("gap", [range(22), range(5, 9)])
def test_codes_words_and_bad_qualities_are_empty_cells(tmp_path, header, good, bad, gap):
    content = table(header, lambda i, _: f"{i / 2},{(bad if i in gap else good).format(x=X[i])}")
    _, data, notes = read(saved(tmp_path, content))
    assert data.tolist() == np.delete(X, gap).tolist()
    assert any(remark.startswith(f"{len(gap)} cells") for remark in notes.remarks.values())


def test_a_code_among_readings_of_its_size_is_a_reading(tmp_path):
    path = saved(tmp_path, "t,x\n0.5,-1003\n1,-999\n1.5,-200\n")
    assert read(path)[1].tolist() == [-1003, -999, -200]
    assert read(path, missing=[-200])[1].tolist() == [-1003, -999]


def test_a_column_that_begins_far_down_is_not_lost(tmp_path):
    rows = [f"{i / 2},1.5,{'Bad' if i < 900 else 2.5},{'idle' * (i == 950)},{'3' * (i == 800)}" for i in range(1000)]
    found = sensors_of(saved(tmp_path, "\n".join(["t,a,b,state,lab", *rows])), "sensors.state.role=label", each=True)
    assert {name: len(t_ns) for name, (t_ns, _) in found.items()} == {"a": 1000, "b": 100, "lab": 1, "state": 1}


@pytest.mark.slow
@pytest.mark.parametrize("step_min", [15, 60])
def test_the_repeated_hour_of_autumn_needs_a_zone(tmp_path, monkeypatch, step_min):
    monkeypatch.setattr("coincide.adapters.recordings.tables.lines.CHUNK_CHARACTERS", 50)
    utc = [datetime(2023, 10, 28, 20, tzinfo=UTC) + timedelta(minutes=step_min * i) for i in range(COUNT)]
    local = [d + timedelta(hours=2 if d < datetime(2023, 10, 29, 1, tzinfo=UTC) else 1) for d in utc]
    path = saved(tmp_path, table("Time,x", lambda i, _: f"{local[i]:%d.%m.%Y %H:%M},{X[i]}"))
    with pytest.raises(UserError, match=r"daylight saving.*--time-zone"):
        read(path)
    assert (read(path, time_zone="Europe/Berlin")[0] // 10**9).tolist() == [d.timestamp() for d in utc]


def test_local_time_beside_utc_is_told(tmp_path, finish):
    local = saved(tmp_path, table("time,x", "{d:%F %T},{x}", 600), "local.csv")
    utc = saved(tmp_path, table("time,x", "{d:%FT%TZ},{x}", 600), "utc.csv")
    assert "--time-zone" in finish("align", local, utc)[2]
    out, _, said = finish("align", local, utc, "--time-zone", "+01:00")
    assert ("--time-zone" in said, len(out["t_ns.utc"])) == (False, COUNT - 6)


def test_a_column_that_begins_late_is_read_with_the_others(tmp_path):
    rows = [f"{row},{row % 7},{row % 5 if row >= 800 else ''}\n" for row in range(1000)]
    _, values = read(saved(tmp_path, "time_s,early,late\n" + "".join(rows)))[:2]
    assert values.shape == (1000, 2)
    assert np.isnan(values[:800, 1]).all()
    assert values[800:, 1].tolist() == [row % 5 for row in range(800, 1000)]
