"""A reading of time is checked before it is trusted, and no column is lost for its name or for another's fault."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from coincide.adapters.recordings import open_recording
from coincide.errors import UserError
from tests.adapters.recordings.files import read
from tests.adapters.recordings.test_layouts import sensors_of
from tests.adapters.recordings.test_tables import saved

COUNT = 150
X, Y = np.random.default_rng(1).uniform(1, 900, (2, COUNT)).round(2)
START = datetime(2022, 1, 7, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86_400


def logged(folder, header, row, step_s=MINUTE, name="rig.csv"):
    """`row` may use the moment d, its seconds s from the start, its time of day hm, the readings x and y, and i."""

    def line(i):
        d = START + timedelta(seconds=i * step_s)
        names = {"d": d, "s": round(i * step_s, 6), "hm": 100 * d.hour + d.minute, "x": X[i], "y": Y[i], "i": i}
        return row(i, d) if callable(row) else row.format(**names)

    return saved(folder, "\n".join([*filter(None, [header]), *map(line, range(COUNT))]) + "\n", name)


@pytest.mark.parametrize(
    ("header", "row", "step_s", "ahead_h"),
    [
        ("", "{d:%Y %j %m %d %H %M} {x}", MINUTE, 0),
        ("", "101,{d:%Y,%j},{hm},{x}", 10 * MINUTE, 0),
        ("", "{d:%Y %j %H} {x}", HOUR, 0),
        ("", "53131 {d:%Y%m%d %H%M} {x}", 5 * MINUTE, 0),
        ("Year,DOY,PST,x", "{d:%Y,%j},{hm},{x}", MINUTE, -8),
        ("Year,DoY,Hour,x", lambda i, d: f"{d:%Y,%j},{i % 48 / 2},{X[i]}", 30 * MINUTE, 0),
        ("Year,DOY,HRMIN,x", "{d:%Y,%j},{hm},{x}", 30 * MINUTE, 0),
        ("Date,Hour,x", "{d:%F},{hm},{x}", HOUR, 0),
        ("Date,Time,x", "{d:%F},{d.hour},{x}", HOUR, 0),
        ("STN,YYYYMMDD,HH,x", "260,{d:%Y%m%d,%H},{x}", HOUR, 0),
        ("time,x", "{d:%Y%m%d:%H%M},{x}", HOUR, 0),
        ("date,timestamp,x", "{d:%F},{d:%F %T},{x}", 1, 0),
        ("date,created,x", "{d:%F},{d:%F %T},{x}", HOUR, 0),
        ("site,datetime,x", "20190712,{d:%F %T},{x}", HOUR, 0),
        ("site_no\tdatetime\ttz_cd\tx\n15s\t20d\t6s\t14n", "01646500\t{d:%F %H:%M}\tEST\t{x}", HOUR, -5),
        ("time,timezone,x", "{d:%F %T},Asia/Tokyo,{x}", HOUR, 9),
        ("time_utc,timezone,x", "{d:%F %T},Asia/Tokyo,{x}", HOUR, 0),
        ("Id,Time Zone,Local Time Zone\nA,0,-7\nYear,Month,Day,Hour,x", "{d:%Y,%m,%d,%H},{x}", HOUR, 0),
        ("Id,Lat,Lon,Time Zone,Alt\n7,40.5,-99,-6,10\nYear,Month,Day,Hour,x", "{d:%Y,%m,%d,%H},{x}", HOUR, -6),
        ("Time,Year,Month,Day,Hour,Minute,x", lambda i, d: f"{i / 60:.3f},{d:%Y,%m,%d,%H,%M},{X[i]}", MINUTE, 0),
    ],
)
def test_the_columns_that_tell_the_rows_apart_are_the_time(tmp_path, header, row, step_s, ahead_h):
    t_ns, data, _ = read(logged(tmp_path, header, row, step_s))
    assert (t_ns // 10**9 - START.timestamp() + ahead_h * HOUR).tolist() == (step_s * np.arange(COUNT)).tolist()
    assert data.reshape(COUNT, -1)[:, -1].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("header", "row", "step_s", "cause"),
    [
        ("Date,slot,x", "{d:%F},{i},{x}", MINUTE, "does not tell the rows apart"),
        ("Date,slot,x", "{d:%F},{i},{x}", HOUR, "does not tell the rows apart"),
        ("time [s],x", "7,{x}", 1, "does not tell the rows apart"),
        ("# Sample rate: 250 Hz\ntime [s],x", "{s},{x}", 4, "header's rate of 250 Hz"),
        ("Date,Time,x", lambda i, d: f"{d:%F},{i % 24 / 24:.5f},{X[i]}", HOUR, "does not tell the rows apart"),
        ("", "{d:%y %m %d %H %M} {x}", MINUTE, "no column holds"),
        ("time,tz,x", "{d:%F %T},CST,{x}", HOUR, "'CST' is unclear"),
        ("time,x", lambda i, d: f"{START + timedelta(minutes=int(Y[i]))},{X[i]}", 1, "Sort the rows"),
        ("time,x", lambda i, d: f"{d:%F %T}{'?' * (i % 5 > 1)},{X[i]}", 1, "readable time|no column holds"),
    ],
)
def test_a_time_that_does_not_hold_is_refused_with_the_cause(tmp_path, header, row, step_s, cause):
    with pytest.raises(UserError, match=cause):
        read(logged(tmp_path, header, row, step_s))


def test_a_column_that_the_user_names_outranks_the_header(tmp_path):
    t_ns, _, notes = read(logged(tmp_path, "# Sample rate: 250 Hz\ntime [s],x", "{s},{x}", 4), time_column="time")
    assert (t_ns[1], "the header says 250 Hz" in notes.remarks["time"]) == (4 * 10**9, True)


def test_seconds_beside_a_date_are_no_hours(tmp_path):
    assert read(logged(tmp_path, "Date,Time,x", "{d:%F},{s},{x}", 0.01))[0][1] == 10**7


def test_the_headers_rate_settles_a_unit(tmp_path):
    assert read(logged(tmp_path, "# Sample rate: 250 Hz\ntime,x", "{s},{x}", 4))[0][1] == 4 * 10**6
    unix_s = logged(tmp_path, "# Sample rate: 1 kHz\ntime,x", lambda i, d: f"{d.timestamp():.0f},{X[i]}", 1)
    assert read(unix_s)[0][0] // 10**9 == START.timestamp()


@pytest.mark.parametrize(
    ("name", "ahead_h"), [("time_est", 9), ("Time (CET)", 9), ("time_utc", 0), ("t GMT-05:00", -5)]
)
def test_a_given_zone_outranks_a_guess_but_not_a_statement(tmp_path, name, ahead_h):
    t_ns = read(logged(tmp_path, f"{name},x", "{d:%F %T},{x}"), time_zone="Asia/Tokyo")[0]
    assert t_ns[0] // 10**9 == START.timestamp() - ahead_h * HOUR


@pytest.mark.parametrize("name", ["INDEX", "Frame", "Row", "Day", "Scan", "Hour", "Frame temperature"])
def test_a_reading_is_kept_whatever_its_name(tmp_path, name):
    path = logged(tmp_path, f"t,record,{name},y", "{s},{i},{x},{y}", 0.5)
    assert read(path)[1].T.tolist() == [X.tolist(), Y.tolist()]


def test_a_rising_length_is_no_clock_though_its_letter_is_one(tmp_path):
    path = logged(tmp_path, "t,s [mm],h [m],x", "{s},{i}.5,{i}0,{x}", 0.5)
    assert read(path)[2].channels == ("s [mm]", "h [m]", "x")


def test_a_given_order_of_dates_spares_a_file_that_cannot_be_in_it(tmp_path):
    assert read(logged(tmp_path, "time,x", "{d:%F %T},{x}"), date_order="dmy")[0][0] // 10**9 == START.timestamp()


def test_a_total_is_no_counter_of_rows(tmp_path):
    totals = X.astype(int).cumsum()
    path = logged(tmp_path, "t,pulse counter,y", lambda i, _: f"{i / 2},{totals[i]},{Y[i]}")
    assert read(path)[1][:, 0].tolist() == totals.tolist()


def test_a_blank_unit_is_blank(tmp_path):
    header = "TOA5,Mast,CR300,4711\nTIMESTAMP,RECORD,Wind,Gust,Battery\nTS,RN,m/s,,\n,,Avg,Max,Smp"
    sources = open_recording([logged(tmp_path, header, "{d:%F %T},{i},{x},{y},{x}")], each=True).sources
    assert {name: each.units for name, each in sources.items()} == {"Battery": ("",), "Gust": ("",), "Wind": ("m/s",)}


@pytest.mark.parametrize("cell", ["-9999.9", "", "NaN", "9.9e37", "I/O Timeout"])
def test_a_dead_column_costs_only_itself(tmp_path, cell):
    path = logged(tmp_path, "time,spare,x,y", f"{{d:%F %T}},{cell},{{x}},{{y}}")
    _, data, notes = read(path)
    assert (data.shape, list(sensors_of(path, each=True))) == ((COUNT, 2), ["x", "y"])
    assert "spare" in repr(notes.remarks)


def test_a_tag_that_is_always_bad_costs_only_itself(tmp_path, finish):
    path = logged(tmp_path, "time,tag,value,status", "{d:%F %T},a,{x},Good\n{d:%F %T},b,{y},Good\n{d:%F %T},c,0,Bad")
    out, _, said = finish("align", path)
    assert (len(out["t_ns.a"]), "c, which never had a value" in said) == (COUNT, True)


@pytest.mark.parametrize(("share", "drift"), [(0.05, 0), (0.3, 0), (0.8, 0), (0.2, 2e-5)])
def test_even_samples_that_arrive_in_bunches_are_all_kept(tmp_path, share, drift):
    rows = np.arange(3000)
    true_ms = 4 * rows + drift * rows**2
    begins_bunch = np.random.default_rng(0).random(len(rows)) > share
    stamps_ms = true_ms[np.maximum.accumulate(rows * begins_bunch)].round()
    t_ns = read(saved(tmp_path, "t [ms],x\n" + "".join(f"{t:.0f},{t % 7}\n" for t in stamps_ms)))[0]
    assert np.diff(t_ns).min() > 0
    assert np.abs(t_ns / 1e6 - true_ms).max() <= np.abs(stamps_ms - true_ms).max() + 4


@pytest.mark.parametrize("chunk_characters", [50, 1 << 21])
def test_a_quoted_cell_may_hold_line_breaks(tmp_path, monkeypatch, chunk_characters):
    monkeypatch.setattr("coincide.adapters.recordings.tables.lines.CHUNK_CHARACTERS", chunk_characters)
    notes = ['"see log,\n\n3,4,5,6\nby ""Ann"""', "ok", "ok"]
    path = logged(tmp_path, 't,note,"x\n[V]",y', lambda i, _: f"{i / 2},{notes[i % 3]},{X[i]},{Y[i]}")
    _, data, notes = read(path)
    assert (data.T.tolist(), notes.channels, notes.skipped) == ([X.tolist(), Y.tolist()], ("x [V]", "y"), {})


def test_json_lines_with_nested_fields_new_fields_and_a_cut_end(tmp_path, monkeypatch):
    monkeypatch.setattr("coincide.adapters.recordings.tables.lines.CHUNK_CHARACTERS", 2000)

    def record(i, d):
        return json.dumps(
            {"motor": {"amps": X[i]}, "time": d.isoformat()}
            | ({"rpm": i} if i > 99 else {"rpm": np.nan} if i > 98 else {})
        )

    path = logged(tmp_path, "", lambda i, d: record(i, d)[: -9 if i == COUNT - 1 else None], name="rig.jsonl")
    found = sensors_of(path, each=True)
    assert (found["motor_amps"][1].tolist(), found["rpm"][1].tolist()) == (X[:-1].tolist(), list(range(100, 149)))
    assert found["rpm"][0][0] // 10**9 == START.timestamp() + 100 * MINUTE
    assert read(path, "rpm")[2].skipped["unreadable, the first at line 150"] == 1


def test_a_brokers_log_has_a_sensor_for_each_topic(tmp_path):
    def record(i, d):
        return json.dumps({"tst": f"{d:%FT%T%z}", "topic": "ab"[i % 2], "qos": 0, "payload": X[i]})

    found = sensors_of(logged(tmp_path, "", record, name="broker.log"))
    assert {name: data.tolist() for name, (_, data) in found.items()} == {"a": X[::2].tolist(), "b": X[1::2].tolist()}


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
def test_a_references_limits_are_passed_on_as_text(tmp_path, delimiter, mark):
    cells = ["<0.5", "0.75", "", "> 90", "-9999", "spilled", "<0.5", "<0.5"]
    rows = [f"{i / 2},{X[i]},{cell}" for i, cell in enumerate(cells)]
    path = saved(tmp_path, "\n".join(["t,x,lab", *rows]).replace(",", delimiter).replace(".", mark))
    t_ns, data = sensors_of(path, "sensors.lab.role=reference")["lab"]
    assert (data.tolist(), (t_ns / 5e8).tolist()) == (["<0.5", "0.75", ">90.0", "<0.5", "<0.5"], [0, 1, 3, 6, 7])
    assert read(path, "lab")[1].tolist() == [0.75]


def test_rows_of_several_sites_that_share_a_stamp_are_not_spread_out(tmp_path):
    rows = "{d:%F %T},north,T,{x}\n{d:%F %T},north,RH,1\n{d:%F %T},south,T,{y}\n{d:%F %T},south,RH,2"
    path = logged(tmp_path, "time,site,variable,value", rows)
    for settings in ((), ("sensors.*.tag_column=site",)):
        found = sensors_of(path, *settings)
        assert len(found) == 4
        assert (found["north___T"][1].tolist(), found["south___T"][1].tolist()) == (X.tolist(), Y.tolist())
        assert set(np.diff(found["south___T"][0])) == {MINUTE * 10**9}


def test_words_that_tell_the_rows_of_a_stamp_apart_are_tags_whatever_their_name(tmp_path):
    found = sensors_of(logged(tmp_path, "time,cage,x,y", "{d:%F %T},left,{x},{y}\n{d:%F %T},right,{y},{x}"))
    assert {name: data[:, 0].tolist() for name, (_, data) in found.items()} == {"left": X.tolist(), "right": Y.tolist()}


def test_a_number_that_tells_the_rows_of_a_stamp_apart_is_a_doubt(tmp_path):
    path = logged(tmp_path, "time,mouse,x,y", "{d:%F %T},1,{x},{y}\n{d:%F %T},2,{y},{x}")
    with pytest.raises(UserError, match="tag_column=mouse"):
        read(path)
    mice = sensors_of(path, "sensors.*.tag_column=mouse")
    assert [data[:, 0].tolist() for _, data in mice.values()] == [X.tolist(), Y.tolist()]
    [(t_ns, _)] = sensors_of(path, "sensors.*.tag_column=").values()
    assert set(np.diff(t_ns)) == {30 * 10**9}


def test_a_switch_among_samples_that_share_a_stamp_is_no_tag(tmp_path):
    path = logged(tmp_path, "time,valve,x", lambda i, d: f"{d:%F %T},{int(Y[i]) % 2},{X[i]}", 0.1)
    assert read(path)[1][:, 1].tolist() == X.tolist()


@pytest.mark.parametrize(
    ("name", "first", "step"),
    [
        ("Day", 0, 0.25),
        ("Time (d)", 0, 0.25),
        ("Day of year", 100, 1 / 48),
        ("Time (weeks)", 0, 0.5),
        ("decimal_year", 1990, 1 / 12),
        ("Time (MJD)", 60_000, 1 / 1440),
        ("JD", 2_460_000, 1 / 24),
        ("Time (ps)", 0, 0.2),
        ("Time (ps)", 0, 2e7),
        ("t_fs", 0, 0.5),
        ("Time [10 ms]", 0, 1),
        ("Retention Time", 0, 1 / 150),
    ],
)
def test_fractions_are_no_seconds_if_a_word_in_the_name_may_be_the_unit(tmp_path, name, first, step):
    with pytest.raises(UserError, match=r"no known unit.*--time-unit \(one of .*days"):
        read(logged(tmp_path, f"{name},x", lambda i, _: f"{first + i * step:.6f},{X[i]}"))


@pytest.mark.parametrize(("name", "step_s"), [("Time [days]", DAY / 4), ("time of week", 0.25), ("Time of day", 0.25)])
def test_the_time_within_a_longer_unit_is_still_read(tmp_path, name, step_s):
    assert read(logged(tmp_path, f"{name},x", lambda i, _: f"{i / 4},{X[i]}"))[0][1] == step_s * 10**9


@pytest.mark.parametrize(("name", "unit_s"), [("Zeit [Std]", HOUR), ("sim_time", 1), ("Flow time", 1), ("X_Value", 1)])
def test_a_name_that_is_understood_in_full_is_read(tmp_path, name, unit_s):
    assert read(logged(tmp_path, f"{name},Flow", "{s},{x}", 0.25))[0][1] == unit_s * 250_000_000


@pytest.mark.parametrize("name", ["time_day2", "Day 1 time", "Time (week 3)", "Time since day start", "week_time"])
def test_a_day_that_only_says_when_is_no_unit(tmp_path, name):
    assert read(logged(tmp_path, f"{name},x", "{s},{x}", 0.25))[0][1] == 250_000_000


@pytest.mark.parametrize("name", ["id", "node_id", "Station ID", "device"])
@pytest.mark.parametrize("gap", [0, 9000])
def test_numbered_devices_that_take_turns_are_tags(tmp_path, name, gap):
    path = logged(tmp_path, f"time,{name},x,y", lambda i, d: f"{d:%F %T},{100 + i % 2},{X[i] + i % 2 * gap},{Y[i]}")
    found = {tag: data[:, 1].tolist() for tag, (_, data) in sensors_of(path).items()}
    assert found == {"100": Y[::2].tolist(), "101": Y[1::2].tolist()}


@pytest.mark.parametrize(("name", "first"), [("id", 0), ("index", 0), ("mouse", 1), ("sensor", 101)])
def test_numbers_in_a_rota_are_a_doubt_if_they_may_be_sources(tmp_path, name, first):
    path = logged(tmp_path, f"time,{name},x,y", lambda i, d: f"{d:%F %T},{first + i % 16},{X[i]},{Y[i]}")
    with pytest.raises(UserError, match=f"tag_column={name}"):
        read(path)
    assert len(sensors_of(path, f"sensors.*.tag_column={name}")) == 16
    assert read(path, tag_column="")[1][:, -1].tolist() == Y.tolist()


@pytest.mark.parametrize(("name", "first"), [("weekday", 1), ("packet id", 0), ("ramp", 0), ("level", 20)])
def test_what_goes_round_by_itself_is_no_tag(tmp_path, name, first):
    path = logged(tmp_path, f"time,{name},y", lambda i, d: f"{d:%F %T},{first + i % 7},{Y[i]}")
    assert read(path, "y")[1].tolist() == Y.tolist()


@pytest.mark.parametrize("number", [lambda i: i, lambda i: i // 50, lambda _: 7])
def test_an_id_that_counts_rows_or_trials_is_no_tag(tmp_path, number):
    path = logged(tmp_path, "time,id,x,y", lambda i, d: f"{d:%F %T},{number(i)},{i // 50 + 0.5},{Y[i]}")
    assert read(path)[1][:, -1].tolist() == Y.tolist()


@pytest.mark.parametrize("name", ["sample", "packet_counter", "idx"])
def test_a_counter_within_each_stamp_is_a_doubt_only_if_the_readings_jump_with_it(tmp_path, name):
    header = f"time,{name},x,y"
    t_ns, data, _ = read(logged(tmp_path, header, lambda i, d: f"{d:%F %T},{i % 5},{X[i]},{Y[i]}", 0.2))
    assert (set(np.diff(t_ns)), data[:, -1].tolist()) == ({200_000_000}, Y.tolist())
    with pytest.raises(UserError, match=f"tag_column={name}"):
        read(logged(tmp_path, header, lambda i, d: f"{d:%F %T},{i % 5},{X[i] + i % 5 * 9000},{Y[i]}", 0.2))


def stopwatch(folder, name, step, count=COUNT):
    """Its cells are like 12:34, and go on by `step` in the second field."""
    rows = (f"{i * step // 60:02}:{i * step % 60:02},{X[i % COUNT]}\n" for i in range(count))
    return saved(folder, f"{name},x\n" + "".join(rows))


@pytest.mark.parametrize(("step", "count"), [(10, 150), (1, 1500), (1, 150), (5, 240), (300, 4)])
def test_two_fields_that_fill_no_dial_are_a_doubt(tmp_path, step, count):
    path = stopwatch(tmp_path, "Time", step, count)
    with pytest.raises(UserError, match=r"'\d\d:\d\d'.*--time-unit s.*--time-unit min"):
        read(path)
    assert read(path, time_unit="s")[0].tolist() == [i * step * 10**9 for i in range(count)]
    assert read(path, time_unit="min")[0][1] == step * MINUTE * 10**9


@pytest.mark.parametrize(
    ("name", "count", "unit_s"),
    [
        ("Time (min:sec)", 20, 1),
        ("Time (m:ss)", 20, 1),
        ("t (min)", 20, 1),
        ("Time (h:min)", 150, MINUTE),
        ("Time [hh:mm]", 150, MINUTE),
        ("Time (hh:mm:ss)", 20, MINUTE),
        ("Time of day", 20, MINUTE),
        ("Time (10 min)", 144, MINUTE),
        ("Time", 145, MINUTE),
    ],
)
def test_the_name_or_a_full_day_tells_hours_from_minutes(tmp_path, name, count, unit_s):
    assert read(stopwatch(tmp_path, name, 10, count))[0][1] == 10 * unit_s * 10**9


@pytest.mark.parametrize(
    ("header", "row", "step_s", "ahead_h"),
    [
        ("", "{d:%a %b} {d.day:2} {d:%T %Y},{x}", 7, 0),
        ("", "{d:%a %b %d %T} CET {d:%Y},{x}", 7, 1),
        ("GPS Time,x", "{d:%a %b %d %T} GMT+02:00 {d:%Y},{x}", 7, 2),
        ("Date,Time,x", "{d.day}.{d.month}.{d.year},{d.hour}:{d.minute}:{d.second}.000,{x}", 61, 0),
        ("", "{d.year}/{d.month}/{d.day} {d.hour}:{d.minute}:{d.second},{x}", 61, 0),
        ("Date\tTime\tx", lambda i, d: f"{d:%F\t%I:%M} {'ap'[d.hour // 12]}\t{X[i]}", 30 * MINUTE, 0),
        ("time;x", lambda i, d: f"{d:%F %I:%M:%S} {'ap'[d.hour // 12]}. m.;{X[i]}", 30 * MINUTE, 0),
    ],
)
def test_dates_as_shells_microcontrollers_and_weather_stations_write_them(tmp_path, header, row, step_s, ahead_h):
    t_ns, data, _ = read(logged(tmp_path, header, row, step_s))
    assert (t_ns // 10**9 - START.timestamp() + ahead_h * HOUR).tolist() == (step_s * np.arange(COUNT)).tolist()
    assert data.tolist() == X.tolist()


def test_a_month_alone_is_refused_with_the_form_to_write(tmp_path):
    months = np.datetime64("1950-01") + np.arange(COUNT)
    with pytest.raises(UserError, match=r"'1950-01'.*whole date like 2031-05-04"):
        read(logged(tmp_path, "date,x", lambda i, _: f"{months[i]},{X[i]}"))


def test_a_code_that_looks_like_a_month_is_a_tag(tmp_path):
    path = logged(tmp_path, "time,batch,value", lambda i, d: f"{d:%F %T},2024-0{1 + i % 2},{X[i]}")
    assert list(sensors_of(path)) == ["2024-01", "2024-02"]


def test_the_ticks_of_dotnet_are_no_nanoseconds_of_1990(tmp_path):
    def ticks(d):
        return (d - datetime(1, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 10 + 1

    t_ns = read(logged(tmp_path, "Timestamp,x", lambda i, d: f"{ticks(d)},{X[i]}", 1))[0]
    assert t_ns.tolist() == [(int(START.timestamp()) + i) * 10**9 + 100 for i in range(COUNT)]
    hours_ns = [(638_000_000 + i * HOUR) * 10**9 for i in range(COUNT)]
    assert read(logged(tmp_path, "Timestamp,x", lambda i, _: f"{hours_ns[i]},{X[i]}"))[0].tolist() == hours_ns


def test_a_time_of_day_is_known_by_passing_midnight(tmp_path):
    path = logged(tmp_path, "Time,x", lambda i, d: f"{d - timedelta(hours=1):%H:%M},{X[i]}")
    assert set(np.diff(read(path)[0])) == {MINUTE * 10**9}


@pytest.mark.parametrize(
    ("name", "year", "per_s"), [("Time", 1904, 1), ("Time [s]", 1904, 1), ("ntp_time", 1900, 1), ("Time", 1601, 10**7)]
)
def test_a_count_from_another_epoch_is_known_by_its_size_and_is_utc(tmp_path, name, year, per_s):
    first_s = (START - datetime(year, 1, 1, tzinfo=UTC)) // timedelta(seconds=1)
    path = logged(tmp_path, f"{name},x", lambda i, _: f"{(first_s + i) * per_s},{X[i]}")
    assert (read(path, time_zone="Asia/Tokyo")[0] // 10**9 - START.timestamp()).tolist() == list(range(COUNT))


@pytest.mark.parametrize(("zone", "ahead_h"), [("(Pacific Standard Time)(480)", -8), ("(Indische Zeit)(-330)", 5.5)])
def test_the_zone_of_windows_performance_monitor(tmp_path, zone, ahead_h):
    path = logged(tmp_path, f'"(PDH-CSV 4.0) {zone}","x"', '"{d:%m/%d/%Y %T}.000","{x}"', HOUR * 2)
    assert read(path, time_zone="Asia/Tokyo")[0][0] // 10**9 == START.timestamp() - ahead_h * HOUR


@pytest.mark.parametrize("header", ["Time (CST),x", "Time (Romance Standard Time),x", "# Time zone: Pacific\ntime,x"])
def test_a_zone_that_is_stated_but_unclear_is_not_taken_for_utc(tmp_path, header):
    path = logged(tmp_path, header, "{d:%F %T},{x}")
    with pytest.raises(UserError, match=r"is unclear.*--time-zone"):
        read(path)
    assert read(path, time_zone="+01:00")[0][0] // 10**9 == START.timestamp() - HOUR


def test_a_sign_may_stand_apart_from_its_digits(tmp_path):
    path = logged(tmp_path, "No.,time,x,y", "{i},{d:%F %T},+ {x},-  {y}")
    assert read(path)[1].T.tolist() == [X.tolist(), (-Y).tolist()]


@pytest.mark.parametrize("stamp", ["{d:%T}.000 -> ", "[{d:%F %T}] "])
@pytest.mark.parametrize(
    "row",
    ["{x},{y}", "{x} {y}", "{x}\t{y}", "T:{x},H:{y}", "Temp: {x} C, Hum: {y} %", "H: {x}%  T: {y}°C", "a={x} b={y}"],
)
def test_a_terminals_log(tmp_path, stamp, row):
    t_ns, data, _ = read(logged(tmp_path, "", stamp + row, 1))
    assert (set(np.diff(t_ns)), data.T.tolist()) == ({10**9}, [X.tolist(), Y.tolist()])


def test_a_terminals_whole_numbers_are_no_decimals(tmp_path):
    path = logged(tmp_path, "", "{d:%T}.000 -> {x:.0f},{y:.0f}", 1)
    assert read(path)[1].T.tolist() == [X.round().tolist(), Y.round().tolist()]


def test_a_terminals_lines_may_each_name_their_quantity(tmp_path):
    found = sensors_of(logged(tmp_path, "", "{d:%T}.000 -> Temp: {x} C\n{d:%T}.010 -> Hum: {y} %", 1))
    assert [data.tolist() for _, data in found.values()] == [Y.tolist(), X.tolist()]


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), ("\t", "."), (";", ",")])
def test_a_unit_in_each_cell_goes_into_the_name(tmp_path, delimiter, mark):
    row = delimiter.join(["{i} min", "{x} °C", "{y}%", "1"])
    path = logged(tmp_path, delimiter.join(["time", "temp", "rh [%]", "on"]), row)
    t_ns, data, notes = read(saved(tmp_path, path.read_text(encoding="utf-8").replace(".", mark)))
    assert (t_ns[1], data.T[:2].tolist()) == (MINUTE * 10**9, [X.tolist(), Y.tolist()])
    assert notes.channels == ("temp [°C]", "rh [%]", "on")


def test_a_column_in_several_units_is_refused_and_costs_only_itself(tmp_path):
    path = logged(tmp_path, "time,x,y", lambda i, d: f"{d:%F %T},{X[i]} {'mV' if i > 99 else 'V'},{Y[i]}")
    with pytest.raises(UserError, match=r"'x' mixes cells like '[\d.]+ V' and '[\d.]+ mV'.*--sensor"):
        read(path)
    assert read(path, "y")[1].tolist() == Y.tolist()


def test_depths_that_take_turns_stay_names(tmp_path):
    assert list(sensors_of(logged(tmp_path, "time,depth,x", "{d:%F %T},10cm,{x}\n{d:%F %T},20cm,{y}"))) == [
        "10cm",
        "20cm",
    ]


@pytest.mark.parametrize(
    ("unit", "first", "start_s", "unit_s"),
    [("min", 0, 0, MINUTE), ("h", 0, 0, HOUR), ("days", 0, 0, DAY), ("days", 44_568, START.timestamp(), DAY)],
)
def test_a_given_unit_may_be_longer_than_a_second(tmp_path, unit, first, start_s, unit_s):
    t_ns = read(logged(tmp_path, "Day,x", lambda i, _: f"{first + i / 4},{X[i]}"), time_unit=unit)[0]
    assert (t_ns / 1e9 - start_s).tolist() == [i * unit_s / 4 for i in range(COUNT)]


XVG = '# gmx energy\n@    title "Energies"\n@    xaxis  label "Time ({})"\n@ s0 legend "Potential"'


@pytest.mark.parametrize(
    ("header", "row", "unit_s"),
    [
        (XVG.format("ns"), "{s} {x} {y}", 1e-9),
        (XVG.format("us"), "{s} {x}", 1e-6),
        ("# Time unit: ms\ntime,x", "{s},{x}", 1e-3),
        ("Time Units,minutes\n\nTime,x", "{s},{x}", MINUTE),
        ("# All times are in hours.\nt,x", "{s},{x}", HOUR),
        ("##XUNITS= MINUTES", "{s} {x}", MINUTE),
        ("# Column 1: elapsed time [h]\n# Column 2: mass [g]", "{s} {x}", HOUR),
        ("# columns: time (min), mass (g), none else", "{s} {x}", MINUTE),
        ("# Time unit: min\ntime [s],x", "{s},{x}", 1),
        ("# Exposure time (ms): 20\n# Time (min): 5\n# X units: mm\ntime,x", "{s},{x}", 1),
        ("time,Time [ms],min,x", "{s},{i},{y},{x}", 1),
    ],
)
def test_the_header_may_state_the_unit_of_time(tmp_path, header, row, unit_s):
    step = 20 if unit_s < 1e-6 else 0.25
    assert read(logged(tmp_path, header, row, step))[0][1] == round(step * unit_s * 1e9)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (XVG.format("ps"), "header.*'ps'.*--rate"),
        ("# time in weeks", "header.*'weeks'.*--time-unit"),
        ("# dt = 0.25 ps", "header.*'ps'"),
        ("# Sample rate: 4 per hour", "header's rate of 0.00111"),
        ("# Sample rate: 4 S/min", "header's rate of 0.0666"),
    ],
)
def test_fractions_are_no_seconds_if_the_header_says_otherwise(tmp_path, header, cause):
    with pytest.raises(UserError, match=cause):
        read(logged(tmp_path, header, "{s} {x}", 0.25))
