"""Edits of a running rig: each disturbs only the sensor that it is about."""

import numpy as np
import pytest

from coincide import Pipeline
from coincide.simulation.tags import plant_readings
from tests.fusion.plants import HourlyPlant, tag_columns
from tests.fusion.rigs import Run, cheap, small_rig

pytestmark = pytest.mark.slow

ALARMS = ("disagrees", "changed")


@pytest.fixture(scope="module")
def wide():
    """The columns of 130 tags, and a plant that has learned the first 70."""
    columns = tag_columns(plant_readings(0, 260, 130))
    plant = HourlyPlant(list(columns)[:70])
    plant.feed(columns, 200)
    return columns, plant


def renamed(sensors, old, new, **settings):
    return {name: each for name, each in sensors.items() if name != old} | {new: settings}


def test_a_tag_that_names_its_old_name_goes_on_as_before(wide, tmp_path):
    columns, plant = wide
    unedited = plant.restarted(tmp_path).feed(columns, 208)

    edited = plant.restarted(tmp_path, renamed(plant.sensors, "t003", "flow", was="t003"))
    rows = edited.feed(columns | {"flow": columns["t003"]}, 208)

    np.testing.assert_allclose(rows["z"], unedited["z"], atol=1e-4)
    assert edited.told("settings", "space", *ALARMS) == [("settings", "flow")]


def test_a_tag_that_is_merely_renamed_is_the_only_new_one(wide, tmp_path):
    columns, plant = wide
    unedited = plant.restarted(tmp_path).feed(columns, 230)

    edited = plant.restarted(tmp_path, renamed(plant.sensors, "t003", "flow"))
    rows = edited.feed(columns | {"flow": columns["t003"]}, 230)

    assert set(rows["space"]) == set(unedited["space"])
    assert np.abs(rows["z"] - unedited["z"]).mean() < 0.1 * unedited["z"].std()
    assert rows["agreement"].mean() == pytest.approx(unedited["agreement"].mean(), abs=0.05)
    assert {sensor for _, sensor in edited.told("settings")} == {"t003", "flow"}
    assert edited.told(*ALARMS) == []


@pytest.mark.parametrize("tags", [71, 129])
def test_further_tags_join_the_same_space(wide, tmp_path, tags):
    columns, plant = wide
    grown = plant.restarted(tmp_path, list(columns)[:tags])
    rows = grown.feed(columns, 230)

    assert len(rows["t_ns"]) >= 29
    assert set(rows["space"]) == {plant.status()["space"]}
    assert grown.told(*ALARMS) == []


def test_a_65th_tag_joins_a_rig_that_has_a_tower_for_each(tmp_path):
    columns = tag_columns(plant_readings(0, 80, 65))
    sensors = {name: {"bundle": False, "hidden": [4]} for name in list(columns)[:64]}
    plant = HourlyPlant(sensors, learning={"dims": 2, "batch_size": 32, "steps_per_s": 1e-9})
    plant.feed(columns, 70)

    rows = plant.restarted(tmp_path, sensors | {"t064": {}}).feed(columns, 80)

    assert set(rows["space"]) == {plant.status()["space"]}


def test_a_filter_on_a_sound_sensor_raises_no_alarm():
    rig = small_rig(300, rates_hz=(20, 20, 20), channels=(12, 12, 12))
    before = Run(cheap(rig)).play(rig, 0, 120)
    after = Run(cheap(rig, {"b": {"band_hz": [0.05, 4]}}), before.core.checkpoint()).play(rig, 120)

    assert after.told("disagrees") == after.told("changed") == []
    assert [event.sensor for event in after.told("settings")] == ["b"]
    assert after.core.status().as_tree()["verdict"] == "shared"


@pytest.mark.parametrize(("gain", "spreads"), [(1.8, 0), (1, 3)], ids=["new units", "an offset"])
def test_every_part_takes_an_accepted_tag_as_normal(gain, spreads):
    true = tag_columns(plant_readings(1, 520, 6))
    changed = gain * true["t002"] + spreads * true["t002"].std()
    columns = true | {"t002": np.where(np.arange(520) < 300, true["t002"], changed)}
    plant = HourlyPlant(list(columns), output={"expected": True})
    plant.feed(columns, 360)
    assert plant.told("disagrees") == [("disagrees", "t002")]

    plant.analyzer.accept("t002")
    rows = plant.feed(columns, 520)

    assert plant.told("disagrees", "agrees", "novel")[-1:] == [("agrees", "t002")]
    assert np.abs(rows["expected.t002"][:, 0] - changed[-len(rows["t_ns"]) :]).mean() < 0.2 * changed.std()
    assert rows["agreement"].mean() > 0.5


def test_a_reset_closes_every_episode():
    columns = tag_columns(plant_readings(1, 340, 6))
    columns["t002"][300:] += 3 * columns["t002"].std()
    plant = HourlyPlant(list(columns))
    plant.feed(columns, 340)

    plant.analyzer.reset()

    assert plant.told("disagrees", "agrees") == [("disagrees", "t002"), ("agrees", "t002")]


def test_the_config_decides_which_sensors_a_loaded_pipeline_has(tmp_path):
    columns = tag_columns(plant_readings(0, 140, 4))
    t_s = 3600 * np.arange(140)
    settings = {"learning": {"dims": 2}}
    pipeline = Pipeline(settings)
    pipeline.feed({name: (t_s[:120], column[:120]) for name, column in columns.items()})
    pipeline.save(tmp_path / "plant.safetensors")

    del columns["t001"]
    pipeline = Pipeline.load(tmp_path / "plant.safetensors", settings | {"sensors": {name: {} for name in columns}})
    rows = pipeline.feed({name: (t_s[120:], column[120:]) for name, column in columns.items()})

    assert len(rows["t_ns"]) >= 19
    assert pipeline.status()["sensors"].keys() == columns.keys()


def test_a_channel_that_is_empty_at_the_start_is_absent_until_it_reads():
    readings = plant_readings(2, 400, 8)
    readings[:, :4] *= [1, 1, 1, 1e-3]
    sent = readings.copy()
    sent[:150, 3] = np.nan
    t_s = 3600 * np.arange(400)
    pipeline = Pipeline({"learning": {"dims": 2}, "output": {"expected": True}})
    rows = pipeline.feed({"left": (t_s, sent[:, :4]), "right": (t_s, sent[:, 4:])})

    expected = rows["expected.left"][:, 3]
    assert np.isnan(expected[rows["t_ns"] < 150 * 3600 * 10**9]).all()
    assert np.abs(expected[-50:] - readings[-51:-1, 3]).mean() < readings[:, 3].std()
    assert not [event for event in pipeline.status()["events"] if event["kind"] in ALARMS]
