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
TURNS = {"in a rota": ROWS % 3, "at random": AT_RANDOM, "one of them seldom": (ROWS % 12 == 5).astype(int)}


def logged(folder, **columns):
    """No two rows share a stamp."""
    seconds = np.random.default_rng(2).integers(1, 30, COUNT).cumsum().tolist()
    stamps = [f"{START + timedelta(seconds=each):%F %T}" for each in seconds]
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
