"""Rows of several devices are never read as one sensor, and a switch is not taken for a device."""

from datetime import timedelta

import numpy as np
import pytest

from coincide.errors import UserError
from tests.adapters.recordings.files import read
from tests.adapters.recordings.test_layouts import START, sensors_of
from tests.adapters.recordings.test_tables import saved

COUNT = 300
ROWS = np.arange(COUNT)
NOISE = np.random.default_rng(0).normal(0, 0.05, (2, COUNT))
AT_RANDOM = np.random.default_rng(1).integers(0, 3, COUNT)
SPARE = np.random.default_rng(3).normal(size=COUNT)
UNEVENLY = np.random.default_rng(4).choice(3, COUNT, p=[0.7, 0.2, 0.1])
UNSTEADY_S = np.random.default_rng(2).integers(1, 30, COUNT).cumsum()
TURNS = {"in a rota": ROWS % 3, "at random": AT_RANDOM, "one of them seldom": (ROWS % 12 == 5).astype(int)}


def logged(folder, seconds=UNSTEADY_S, **columns):
    """No two rows share a stamp."""
    stamps = [f"{START + timedelta(seconds=each):%F %T}" for each in seconds.tolist()]
    rows = [["time", *columns], *zip(stamps, *columns.values(), strict=True)]
    return saved(folder, "".join(",".join(map(str, row)) + "\n" for row in rows))


def temperature(device):
    """Each device follows a course of its own, about the same mean."""
    return (20 + 2 * np.sin(ROWS / 40 + 2 * device) + NOISE[0]).round(2)


def by_device(values, device):
    return [values[device == each].tolist() for each in np.unique(device)]


@pytest.mark.parametrize("turns", TURNS)
@pytest.mark.parametrize(("name", "first"), [("mote", 0), ("Fuehler", 4711), ("pump", 0)])
def test_numbers_that_split_the_rows_into_smooth_series_are_a_doubt(tmp_path, turns, name, first):
    device = TURNS[turns]
    path = logged(tmp_path, **{name: first + device}, temp=temperature(device), shake=NOISE[1].round(3))
    with pytest.raises(UserError, match=f"tag_column={name}"):
        read(path)
    found = sensors_of(path, f"sensors.*.tag_column={name}")
    assert [data[:, 0].tolist() for _, data in found.values()] == by_device(temperature(device), device)


@pytest.mark.parametrize("turns", TURNS)
def test_words_that_split_the_rows_into_smooth_series_are_tags_or_a_doubt(tmp_path, turns):
    device = TURNS[turns]
    rooms = np.array(["attic", "bath", "cellar"])[device]
    with pytest.raises(UserError, match="tag_column=where"):
        read(logged(tmp_path, temp=temperature(device), where=rooms))
    found = sensors_of(logged(tmp_path, temp=temperature(device), source=rooms))
    assert [data.tolist() for _, data in found.values()] == by_device(temperature(device), device)


def test_devices_that_each_report_the_same_tags_are_kept_apart(tmp_path):
    is_rh = ROWS % 2
    value = temperature(AT_RANDOM) + 30 * is_rh
    path = logged(tmp_path, mote=AT_RANDOM, variable=np.array(["T", "RH"])[is_rh], value=value)
    with pytest.raises(UserError, match=r"tag_column=mote.*tag_column=variable"):
        read(path)
    assert len(sensors_of(path, "sensors.*.tag_column=variable")) == 2
    found = sensors_of(path, "sensors.*.tag_column=mote")
    assert len(found) == 6
    assert found["2___RH"][1].tolist() == value[(AT_RANDOM == 2) & (is_rh == 1)].tolist()


@pytest.mark.parametrize(
    ("name", "setting", "has_bystander"),
    [
        ("V101", ROWS // 15 % 2, False),
        ("recipe", ROWS // 20 % 4, False),
        ("V101", AT_RANDOM % 2, True),
        ("V101", ROWS % 2, True),
        ("inlet valve", AT_RANDOM % 2, False),
        ("Mode", AT_RANDOM, False),
    ],
    ids=["holds a while", "batches", "quick, beside a smooth reading", "in step", "named", "a named mode"],
)
def test_a_switch_that_moves_a_reading_is_no_device(tmp_path, name, setting, has_bystander):
    flow = (5 * setting + NOISE[0]).round(2)
    bystander = {"level": np.sin(ROWS / 20).round(3)} if has_bystander else {}
    data = read(logged(tmp_path, **{name: setting}, flow=flow, **bystander))[1]
    assert data.T[:2].tolist() == [setting.tolist(), flow.tolist()]


def test_a_coarse_reading_and_its_conversion_are_no_device(tmp_path):
    celsius = 20 + AT_RANDOM
    assert read(logged(tmp_path, celsius=celsius, fahrenheit=1.8 * celsius + 32))[1][:, 0].tolist() == celsius.tolist()


def alike(device, noises_apart):
    """The devices read one course, each with an offset of its own."""
    return (20 + 0.3 * np.sin(ROWS / 40) + 0.05 * noises_apart * device + NOISE[0]).round(3)


@pytest.mark.parametrize("labels", [("A", "B", "C"), ("north", "south"), (17, 42, 103)], ids=str)
def test_labels_that_go_round_are_a_doubt_however_alike_the_readings(tmp_path, labels):
    device = ROWS % len(labels)
    path = logged(tmp_path, loc=np.array(labels)[device], temp=alike(device, 0))
    with pytest.raises(UserError, match="tag_column=loc"):
        read(path)
    assert len(sensors_of(path, "sensors.*.tag_column=loc")) == len(labels)
    assert len(sensors_of(path, "sensors.*.tag_column=")) == 1


@pytest.mark.parametrize("turns", ["in a rota", "at random"])
@pytest.mark.parametrize("labels", [("A", "B", "C"), (0, 1, 2), (17, 42, 103)], ids=str)
@pytest.mark.parametrize("noises_apart", [0.5, 1])
def test_labels_whose_levels_differ_within_the_noise_are_a_doubt(tmp_path, turns, labels, noises_apart):
    device = TURNS[turns]
    path = logged(tmp_path, x=np.array(labels)[device], temp=alike(device, noises_apart), shake=NOISE[1].round(3))
    with pytest.raises(UserError, match="tag_column=x"):
        read(path)


@pytest.mark.parametrize(
    ("labels", "device", "offsets", "seconds"),
    [
        (("A", "B", "C"), UNEVENLY, (0, 1, -1), 10 * ROWS),
        ((0, 1, 2), UNEVENLY, (0, 1.5, -1), 10 * ROWS),
        ((0, 1), ROWS % 2, (0, 1), 10 * ROWS),
        ((0, 1), AT_RANDOM % 2, (0, 1), UNSTEADY_S),
        (range(25), ROWS % 25, SPARE[:25], 10 * ROWS),
        (range(100, 125), np.random.default_rng(5).integers(0, 25, COUNT), SPARE[:25], UNSTEADY_S),
        (("A", "B", "C"), ROWS % 3, (0, 0, 0), 86_400 * (ROWS // 3) + 300 * (ROWS % 3)),
        ((0, 1, 2), ROWS % 3, (0, 1, 2), 86_400 * (ROWS // 3) + 300 * (ROWS % 3)),
        (("A", "B", "C"), ROWS % 3, (0, 0, 0), 86_400 * ROWS),
    ],
    ids=["uneven words", "uneven", "two", "two by lot", "many", "many by lot", "daily words", "daily", "one a day"],
)
def test_alike_devices_are_a_doubt_however_they_are_numbered_and_report(tmp_path, labels, device, offsets, seconds):
    temp = alike(np.array(offsets)[device], 1)
    path = logged(tmp_path, seconds, x=np.array(labels)[device], temp=temp, shake=NOISE[1].round(3))
    with pytest.raises(UserError, match="tag_column=x"):
        read(path)


@pytest.mark.parametrize("labels", [("A", "B", "C"), (0, 1, 2), (0, 1)], ids=str)
def test_devices_that_each_keep_a_beat_of_their_own_are_a_doubt_though_they_read_the_same(tmp_path, labels):
    periods_s = (30, 102, 201)[: len(labels)]
    reports = sorted((period * count + device, device) for device, period in enumerate(periods_s) for count in ROWS)
    seconds, device = np.array(reports[:COUNT]).T
    path = logged(tmp_path, seconds, x=np.array(labels)[device], temp=alike(device, 0), shake=NOISE[1].round(3))
    with pytest.raises(UserError, match="tag_column=x"):
        read(path)


@pytest.mark.parametrize("jitter_s", [0, 4])
@pytest.mark.parametrize("setting", [AT_RANDOM % 2, (ROWS % 10 == 0).astype(int)], ids=["at random", "a pulse"])
def test_a_quick_switch_among_rows_on_one_beat_is_no_doubt(tmp_path, setting, jitter_s):
    seconds = 60 * ROWS + np.random.default_rng(6).integers(0, jitter_s + 1, COUNT)
    temp = alike(setting, 1)
    assert read(logged(tmp_path, seconds, x=setting, temp=temp, shake=NOISE[1]))[1][:, 1].tolist() == temp.tolist()


def test_a_steady_reading_that_has_rows_of_its_own_is_no_device(tmp_path):
    reports = sorted((period * count + sensor, sensor) for sensor, period in enumerate((30, 42)) for count in ROWS)
    seconds, is_speed = np.array(reports[:COUNT]).T
    temp = alike(0, 0)
    path = logged(tmp_path, seconds, rpm=np.where(is_speed, "1500", ""), temp=np.where(is_speed, "", temp.astype(str)))
    assert np.array_equal(read(path)[1][:, 1], np.where(is_speed, np.nan, temp), equal_nan=True)


def test_the_parts_of_a_day_are_no_devices_in_any_language(tmp_path):
    seconds = 86_400 * (ROWS // 3) + 7 * 3_600 * (ROWS % 3)
    names = np.array(["aamu", "paiva", "ilta"])[ROWS % 3]
    temp = alike(ROWS % 3, 1)
    assert read(logged(tmp_path, seconds, osa=names, temp=temp, shake=NOISE[1]))[1][:, 0].tolist() == temp.tolist()


@pytest.mark.parametrize(
    ("name", "labels", "places", "noises_apart"),
    [
        ("x", ("A", "B", "C"), AT_RANDOM, 0),
        ("x", (0, 1, 2), ROWS % 3, 0),
        ("x", ("N", "E", "S", "W"), ROWS // 4 % 4, 1),
        ("wind_dir", ("N", "E", "S", "W"), ROWS % 4, 1),
        ("pump", ("ON", "OFF"), ROWS % 2, 1),
        ("flag", ("A", "E"), (SPARE > 1).astype(int), 1),
        ("x", range(40), (5 * SPARE + 20).round().astype(int), 0.2),
        ("x", range(25), ROWS % 25, 0.2),
        ("x", range(500, 520), (10 + SPARE).round().astype(int), 0.5),
        ("count", range(8), ROWS % 8, 0.3),
    ],
    ids=["chance", "a ramp", "holds", "named", "states", "a flag", "fine", "a long ramp", "coarse", "a counter"],
)
def test_an_ordinary_column_of_few_values_is_no_doubt(tmp_path, name, labels, places, noises_apart):
    temp = alike(places, noises_apart)
    path = logged(tmp_path, **{name: np.array(labels)[places]}, temp=temp, shake=NOISE[1].round(3))
    assert read(path)[1][:, -2].tolist() == temp.tolist()


@pytest.mark.parametrize("is_dated", [True, False])
def test_the_days_of_the_week_are_no_devices_in_any_language(tmp_path, is_dated):
    names = ("ma", "ti", "ke", "to", "pe", "la", "su")
    temp = alike(ROWS % 7 > 4, 1)
    days = [START + timedelta(days=row) for row in range(COUNT)]
    stamps = [f"{day:%F}" if is_dated else 1_900_000_000 + 86_400 * row for row, day in enumerate(days)]
    lines = [f"{stamps[row]},{names[row % 7]},{temp[row]},{NOISE[1, row]:.3f}\n" for row in ROWS]
    assert read(saved(tmp_path, "time,vp,temp,shake\n" + "".join(lines)))[1][:, 0].tolist() == temp.tolist()
