"""A table gives the clean file's result however it was saved, or a message that names the option to give."""

import gzip
import re

import numpy as np
import pytest

from coincide.errors import UserError
from tests.adapters.recordings.files import EPOCH_NS, read

STAMPS_NS = np.arange(40) * 8_000_000
VALUES = np.column_stack([np.arange(40) * 0.25 - 3, 1200.5 + np.arange(40)])
HEADER = "Time [s],Flow rate,Speed\n"
BODY = "".join(f"{t / 1e9:g},{a},{b}\n" for t, (a, b) in zip(STAMPS_NS, VALUES, strict=True))
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned with spaces": CLEAN.replace(",", "    "),
    "spaces and quoted names": '"Time [s]" "Flow rate" Speed\n' + BODY.replace(",", " "),
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", "   "),
    "decimal commas in quotes": re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "grouped thousands": GERMAN.replace(";12", ";1.2"),
    "full-width digits": CLEAN.replace("0.008", "\uff10\uff0e\uff10\uff10\uff18"),
    "negatives in brackets": re.sub(r"-([\d.]+)", r"(\1)", CLEAN),
    "a minus behind": re.sub(r"-([\d.]+)", r"\1-", CLEAN),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.replace("Speed", "Speed [°/s]").encode("cp1252"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "titles": "Pump 7, left\nSample rate,125\n2024-03-01,,\n\n" + CLEAN,
    "comments": "# a rig\n# Time [s],Flow rate,Speed\n" + BODY.replace("\n0.08,", "\n# paused\n0.08,"),
    "units below the names": "Time,Flow rate,Speed\ns,l/min,rpm\n" + BODY,
    "groups above the names": ",Pipe,Motor\n" + CLEAN,
    "names in another case": CLEAN.upper().replace("FLOW RATE", " flow_rate "),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "a delimiter after each row": CLEAN.replace("\n", ",\n"),
    "notes below": CLEAN + "\nTotal,12,13\n0.5,,\nChecked by Ann\n",
    "a header repeated": CLEAN.replace("\n0.16,", "\n" + HEADER + "0.16,"),
    "a data frame's index": "," + HEADER + "".join(f"{i},{row}\n" for i, row in enumerate(BODY.split())),
    "R's row numbers": HEADER + "".join(f'"{i + 1}",{row}\n' for i, row in enumerate(BODY.split())),
    "time last": re.sub(r"(?m)^([^,]*),(.*)$", r"\2,\1", CLEAN),
    "a stray quote": CLEAN.replace("Speed\n", "Speed,Note\n").replace("1205.5", '1205.5,"5 inch'),
    "newest first": HEADER + "".join(BODY.splitlines(keepends=True)[::-1]),
    "a note in the middle": CLEAN.replace("\n0.16,", "\nrestarted,battery low,by Ann\n0.16,"),
    "a count of samples": HEADER + ",40,40\n" + BODY,
    "a unit in each time": HEADER + re.sub("(?m)^[^,]+", r"\g<0> s", BODY),
    "Excel's hint": "sep=;\n" + GERMAN,
}


def saved(folder, content, name="rig.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def timed(folder, header, stamps):
    return saved(folder, f"{header};x\n" + "".join(f"{stamp};{i}.5\n" for i, stamp in enumerate(stamps)))


@pytest.mark.slow
@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_result(tmp_path, way):
    for parts in (("flow rate", "speed"), ()):
        t_ns, data, _ = read(saved(tmp_path, SAVED[way]), *parts)
        assert t_ns.tolist() == STAMPS_NS.tolist()
        assert data.tolist() == VALUES.tolist()


def test_columns_without_names_go_by_number(tmp_path):
    path = saved(tmp_path, gzip.compress(BODY.encode()), "rig.csv.gz")
    assert read(path, "2-3")[1].tolist() == VALUES.tolist()
    assert read(path, "3", "2")[1].tolist() == VALUES[:, ::-1].tolist()


@pytest.mark.parametrize(
    ("header", "stamps", "first_ns", "step_ns"),
    [
        ("t_ms", ["0", "8", "16"], 0, 8_000_000),
        ("Time (µs)", ["0", "8", "16"], 0, 8000),
        ("timeMillis", ["0", "8", "16"], 0, 8_000_000),
        ("Time [min]", ["0", "1", "2"], 0, 60 * 10**9),
        ("t_ns", ["-1", "0", "1"], -1, 1),
        ("stamp", [EPOCH_NS + i for i in (1, 2, 3)], EPOCH_NS + 1, 1),
        ("stamp", [f"1700000000.00000000{i}" for i in (1, 2, 3)], EPOCH_NS + 1, 1),
        ("stamp", [f"170000000000{i}" for i in (0, 1, 2)], EPOCH_NS, 10**6),
        ("stamp", [f"1.70000000000{i}E+015" for i in (0, 1, 2)], EPOCH_NS, 10**6),
        ("when", [f"2023-11-14T23:13:20.00000000{i}+01:00" for i in (0, 1, 2)], EPOCH_NS, 1),
        ("when", [f"14.11.2023 22:13:20,{i}" for i in (0, 1, 2)], EPOCH_NS, 10**8),
        ("when", [f"11/14/2023 10:13:2{i} PM" for i in (0, 1, 2)], EPOCH_NS, 10**9),
        ("when", [f"14-Nov-23 22:13:2{i}" for i in (0, 1, 2)], EPOCH_NS, 10**9),
        ("when", [f"Nov 14, 2023 22:13:2{i}" for i in (0, 1, 2)], EPOCH_NS, 10**9),
        ("Time;Date", [f"22:13:2{i};2023/11/14" for i in (0, 1, 2)], EPOCH_NS, 10**9),
        ("Date", ["45244.25", "45244.5", "45244.75"], 1_699_941_600 * 10**9, 6 * 3600 * 10**9),
        ("Time", ["23:59:59", "00:00:00", "00:00:01"], 86_399 * 10**9, 10**9),
        ("Time", ["00:59.5", "01:00.0", "01:00.5"], 59_500_000_000, 500_000_000),
    ],
)
def test_time_is_exact_in_every_spelling(tmp_path, header, stamps, first_ns, step_ns):
    t_ns, _, notes = read(timed(tmp_path, header, stamps), "x")
    assert t_ns.tolist() == [first_ns, first_ns + step_ns, first_ns + 2 * step_ns]
    assert header.split(";")[0] in notes.remarks["time"]


@pytest.mark.parametrize(
    ("content", "option", "settings", "first_ns"),
    [
        ("15 1.5\n31 2.5\n46 0.5\n", "--time-unit", {"time_unit": "ms"}, 15_000_000),
        ("t;x\n01/02/2024 10:00;1\n01/02/2024 10:01;2\n", "date_order", {"date_order": "mdy"}, 1_704_189_600 * 10**9),
        ("t [s];x\n1;1,234\n2;2,345\n", "decimal", {"decimal": ","}, 10**9),
        ("a,b\n5,0.1\n3,0.2\n9,0.3\n4,0.4\n", "--time-column", {"time_column": "b"}, 10**8),
        ("a,b\n5,0.1\n3,0.2\n9,0.3\n4,0.4\n", "--rate", {"time_source": "counter", "rate_hz": 10}, 0),
        (f"t [s],x\n{EPOCH_NS},1\n{EPOCH_NS + 1},2\n", "--time-unit", {"time_unit": "ns"}, EPOCH_NS),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(tmp_path, content, option, settings, first_ns):
    with pytest.raises(UserError, match=f"rig.csv.*{option}"):
        read(saved(tmp_path, content))
    assert read(tmp_path / "rig.csv", **settings)[0][0] == first_ns


def test_a_day_far_down_the_file_tells_days_from_months(tmp_path):
    stamps = [f"{day:02}/03/2024 {minute // 60}:{minute % 60:02}" for day in (12, 13) for minute in range(1440)]
    assert set(np.diff(read(timed(tmp_path, "Date", stamps))[0])) == {60 * 10**9}


@pytest.mark.parametrize(
    ("rate_hz", "spell"),
    [(125, "{:.5g}".format), (125, "{:.2f}".format), (10, lambda t: int(t + 1e-6)), (256, "{:.2f}".format)],
)
def test_rounded_stamps_are_restored(tmp_path, rate_hz, spell):
    count = 4 * 4096 + 2  # the last block is too short to show a repeat
    t_ns, _, notes = read(timed(tmp_path, "t [s]", [spell(i / rate_hz) for i in range(count)]))
    assert t_ns.tolist() == np.rint(np.arange(count) * (1e9 / rate_hz)).tolist()
    assert f"{rate_hz} Hz" in notes.remarks["rounding"]


@pytest.mark.parametrize(
    "stamps_ms",
    [
        sorted([*range(0, 3000, 10), 1500]),
        np.random.default_rng(0).exponential(3, 300).cumsum().astype(int).tolist(),
    ],
    ids=["one row twice", "irregular"],
)
def test_repeats_that_rounding_does_not_explain_stay_and_are_counted(tmp_path, stamps_ms):
    t_ns, _, notes = read(timed(tmp_path, "t [ms]", stamps_ms))
    assert (t_ns // 10**6).tolist() == stamps_ms
    assert notes.remarks["repeats"].startswith(f"{len(stamps_ms) - len(set(stamps_ms))} stamps repeat")


def test_an_unsteady_logger_with_whole_seconds_loses_no_row(tmp_path):
    true_s = np.random.default_rng(0).uniform(0.02, 0.18, 9000).cumsum() + 30 * (np.arange(9000) > 5000)
    t_ns, _, notes = read(timed(tmp_path, "t [s]", true_s.astype(int)))
    assert (np.diff(t_ns) > 0).all()
    assert (t_ns // 10**9).tolist() == true_s.astype(int).tolist()
    assert "steps of 1 s" in notes.remarks["spreading"]


@pytest.mark.parametrize("name", ["T", "T [K]", "Level"])
def test_a_reading_that_rises_is_not_taken_for_time(tmp_path, name):
    rows = [f"{20 + i // 3 / 10},{i / 2}" for i in range(30)]
    assert read(saved(tmp_path, "\n".join([f"{name},Time", *rows])))[0][1] == 500_000_000
    if name != "T":
        with pytest.raises(UserError, match="--time-column"):
            read(saved(tmp_path, "\n".join([f"{name},x", *rows])))


def test_sensors_at_different_rates_share_a_table(tmp_path):
    path = saved(tmp_path, "t,fast,slow\n0.0,1,7\n0.1,2,\n0.2,3,NA\n0.3,4,8\n0.4,oops,\n")
    assert read(path, "slow")[0].tolist() == read(path, "slow", time_source="counter", rate_hz=10)[0].tolist()
    assert read(path, "slow")[0].tolist() == [0, 300_000_000]
    _, data, notes = read(path, "fast", "slow")
    np.testing.assert_array_equal(data, [[1, 7], [2, np.nan], [3, np.nan], [4, 8]])
    assert notes.skipped == {"without a value for this sensor": 1}
    assert "line 6: 'oops'" in notes.remarks["text"]


@pytest.mark.parametrize("header", [HEADER, ""])
def test_a_spoiled_first_row_is_counted_and_not_taken_for_a_header(tmp_path, header):
    t_ns, _, notes = read(saved(tmp_path, header + "oops" + BODY[1:]))
    assert t_ns.tolist() == STAMPS_NS[1:].tolist()
    assert sum(notes.skipped.values()) == 1


def test_an_early_row_of_error_words_is_no_header(tmp_path):
    path = saved(tmp_path, "a,b\n1.5,2\n2.5,1\nERR,ERR\n0.5,3\n1.5,4\n")
    _, data, notes = read(path, time_source="counter", rate_hz=1)
    assert (notes.channels, data[:, 1].tolist()) == (("a", "b"), [2, 1, 3, 4])


def test_a_row_whose_cells_have_slipped_is_skipped_and_counted(tmp_path):
    t_ns, _, notes = read(saved(tmp_path, CLEAN.replace("1205.5", "1205,5")))
    assert t_ns.tolist() == np.delete(STAMPS_NS, 5).tolist()
    assert notes.skipped == {"unreadable, the first at line 7": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no numbers or dates"),
        (HEADER, "no numbers or dates"),
        (bytes(range(256)) * 8, "not text"),
        ("1," * (1 << 20), "line 1: over"),
        (HEADER + "".join(f"{min(i, 1000 - i) / 8},1,2\n" for i in range(2000)), "line 503 on: time turns round"),
        (HEADER + BODY * 20 + "other,table\n" * 300, "line 802 and"),
        (HEADER + BODY * 20 + "9,2 V,3 V\n" * 300, "line 802: '. V'"),
        (HEADER + "0,008,1,5,2,5\n0,016,1,7,2,4\n", "both decimals and columns"),
    ],
    ids=[
        "empty",
        "only a header",
        "binary",
        "endless line",
        "time turns",
        "rows without time",
        "garbled numbers",
        "commas for both",
    ],
)
def test_what_is_no_table_of_samples_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(saved(tmp_path, content))


def test_text_can_be_aligned_but_not_learned_from(tmp_path):
    path = saved(tmp_path, "0.5 valve opens\n1.25 valve shuts\n1.5 valve opens again\n")
    assert read(path, stamps_only=True)[0].tolist() == [500_000_000, 1_250_000_000, 1_500_000_000]
    with pytest.raises(UserError, match="holds text"):
        read(path)
