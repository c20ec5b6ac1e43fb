"""What a read-out outlives: restarts, edits of the rig, and a fault in a sensor that it rests on."""

import numpy as np
import pytest
from msgspec import convert
from msgspec.structs import replace
from scipy.signal import lfilter

from coincide.adapters.state_files import Format
from coincide.config.memory import MemorySettings
from coincide.fusion.analysis.readouts import target
from coincide.fusion.stored.readouts import PastState, ReadOutsState, ReferencesState, TargetState
from coincide.simulation.tags import plant_readings
from tests.fusion.analysis.readouts.feed import HIDDEN, LAB, ROWS, SIGNALS, Feed
from tests.fusion.analysis.readouts.test_references import covered, error, resumed, usual, wandering
from tests.fusion.plants import EPOCH_NS, HOUR_NS, HourlyPlant, tag_columns


@pytest.mark.slow
def test_a_restart_each_day_changes_no_estimate(tmp_path):
    files = Format("test", ReadOutsState, "")
    rows = np.arange(1005, 1240, 20)
    unbroken = resumed()
    restarted = resumed()
    for feed in (unbroken, restarted):
        feed.give("lab", rows, LAB[rows])
    for day in range(1000, 1240, 24):
        schema, history, state = restarted.saved()
        files.write(tmp_path / "saved", state)
        restarted = Feed(saved=(schema, history, files.read(tmp_path / "saved")), lab="reference")
        one, other = (feed.play(day, day + 24)["readout.lab"] for feed in (unbroken, restarted))
        assert np.abs(one - other).max() < 0.05
    assert restarted.read_out.entries("lab") == unbroken.read_out.entries("lab")
    assert restarted.status("lab").error == pytest.approx(unbroken.status("lab").error, rel=0.01)


def test_the_entered_values_alone_give_the_read_out_back():
    schema, history, state = usual()
    bare = {key: TargetState(values=each.values) for key, each in state.references.targets.items()}
    state = replace(state, references=replace(state.references, targets=bare, views={}))
    feed = Feed(saved=(schema, history, state), lab="reference")
    assert error(feed.play(1000, ROWS)) < 0.9
    assert feed.status("lab").quality == "useful"


def test_values_outlive_a_sensor_that_joins():
    assert error(resumed("abc").play(1000, ROWS)) < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("count", [64, 128])
def test_a_wide_rig_reads_on_when_one_more_tag_joins(count, monkeypatch):
    monkeypatch.setattr(target, "REFIT_GROWTH", 2)
    noise = np.random.default_rng(0).normal(0, 0.2, (ROWS, count + 1))
    signals = {f"t{tag:03}": (HIDDEN + noise[:, tag])[:, None] for tag in range(count + 1)}
    feed = Feed(list(signals)[1:], lab="reference")
    feed.play(0, 200, signals)
    feed.give("lab", np.arange(5, 200, 10), LAB[5:200:10])
    grown = Feed(list(signals), feed.saved(), lab="reference")
    assert error(grown.play(200, 260, signals), slice(200, 260)) < 1.5  # Guessing the mean makes 8.


def test_a_driver_that_is_renamed_keeps_its_worth_if_it_names_its_old_name():
    signals = SIGNALS | {"flow": SIGNALS["a"]}
    feed = Feed({"flow": {"was": "a"}, "b": {}}, usual(), lab="reference")
    assert error(feed.play(1000, 1300, signals), slice(1000, 1300)) < 0.9
    assert feed.status("lab").drivers[0].sensor == "flow"
    assert feed.status("lab").lost_drivers == []


def test_a_driver_that_is_merely_renamed_is_told_as_lost_with_the_error_without_it():
    feed = Feed(["flow", "b"], usual(), lab="reference")
    true_error = error(feed.play(1000, 1300, SIGNALS | {"flow": SIGNALS["a"]}), slice(1000, 1300))
    assert feed.status("lab").lost_drivers == ["a"]
    assert feed.status("lab").error == pytest.approx(true_error, rel=0.35)


@pytest.mark.slow
def test_without_its_driver_a_read_out_says_so_and_with_it_again_has_lost_nothing():
    without = resumed("bc")
    without.play(1000, 1010)
    status = without.status("lab")
    assert status.lost_drivers == ["a"]
    assert status.error > 1.8
    restored = Feed(saved=without.saved(), lab="reference")
    assert error(restored.play(1010, ROWS), slice(1010, ROWS)) < 0.9
    assert restored.status("lab").lost_drivers == []


def test_22_read_outs_leave_the_config_and_return_with_every_value():
    roles = {f"other{number}": "reference" for number in range(21)} | {"lab": "reference"}
    feed = Feed(saved=usual(), **roles)
    for number in range(21):
        feed.give(f"other{number}", [900 + number, 950], [number, 0.5])
    without = Feed(saved=feed.saved())
    without.play(1000, 1050)
    restored = Feed(saved=without.saved(), **roles)
    assert all(restored.read_out.entries(name) == feed.read_out.entries(name) != [] for name in roles)
    assert error(restored.play(1050, 1300), slice(1050, 1300)) < 0.9


def test_what_a_faulty_driver_taught_is_unlearned_once_it_is_named():
    biased = SIGNALS | {"a": SIGNALS["a"] + 1.2}
    feed = resumed()
    feed.give("lab", np.arange(1005, 1050, 10), LAB[1005:1050:10])
    feed.play(1000, 1050, biased)
    assert len(feed.told("readout-shifted")) == 1
    feed.play(1050, 1060, biased, {"a": 1000})
    assert error(feed.play(1060, 1200, biased, {"a": 1000}), slice(1060, 1200)) < 3.5
    assert error(feed.play(1200, 1400), slice(1200, 1400)) < 1.5  # With the shift left in, it is 10.
    assert feed.status("lab").wild == 0


def test_a_named_driver_is_not_read_from_the_next_row_on():
    def played(jump):
        signals = SIGNALS | {"a": SIGNALS["a"] + jump}
        feed = resumed()
        feed.play(1000, 1003, signals, {"a": 1000})
        return feed.play(1003, 1100, signals, {"a": 1000})

    within_range = played(0.5)
    assert within_range["readout.lab"] == pytest.approx(played(20)["readout.lab"])
    assert covered(within_range, slice(1003, 1100)) > 0.8


def test_a_checkpoint_that_lists_doubtful_sensors_opens():
    assert convert({"withheld": ["a"], "doubtful": ["b"]}, PastState) == PastState(withheld=["a"])


@pytest.mark.slow
def test_references_on_a_wide_rig_stay_within_their_share_of_the_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(target, "VALUES_BETWEEN_FITS", (40, 40))
    signals = {f"t{seed:03}": wandering(seed)[:, None] for seed in range(40)}
    roles = {f"lab{number}": "reference" for number in range(2)}
    feed = Feed(list(signals), budget_mib=64, **roles)
    feed.play(0, 400, signals)
    for number, name in enumerate(roles):
        feed.give(name, np.arange(number, 400, 4), signals[f"t{number:03}"][number:400:4])
    files = Format("test", ReferencesState, "")
    files.write(tmp_path / "saved", feed.saved()[2].references)
    assert (tmp_path / "saved").stat().st_size < MemorySettings(budget_mib=64).bytes_for("references")
    assert {entry.use for entry in feed.read_out.entries("lab0")} == {"used", "stored"}
    assert [feed.status(name).values for name in roles] == [100, 100]
    assert feed.status("lab1").drivers[0].sensor == "t001"


def test_a_checkpoint_holds_a_view_once_however_many_use_it(tmp_path):
    files = Format("test", ReferencesState, "")
    files.write(tmp_path / "saved", usual()[2].references)
    loaded = files.read(tmp_path / "saved")
    member = loaded.targets["reference.lab"].sensor.view_expert.ensemble.members[0]
    assert any(member.view.weights is view.weights for view in loaded.views[""].views)


@pytest.mark.slow
def test_a_named_tag_is_left_out_from_the_next_row_and_used_again_once_it_is_accepted():
    columns = tag_columns(plant_readings(1, 440, 6))
    truth = (columns["t002"] - columns["t002"].mean()) / columns["t002"].std()
    columns["t002"][300:] *= 1.8
    columns["lab"] = np.where((np.arange(440) % 12 == 0) & (np.arange(440) < 300), truth, np.nan)
    plant = HourlyPlant({name: {} for name in columns} | {"lab": {"role": "reference"}})
    plant.feed(columns, 300)

    def misses(stop):
        rows = plant.feed(columns, stop)
        return rows["t_ns"], np.abs(rows["readout.lab"] - truth[(rows["t_ns"] - EPOCH_NS) // HOUR_NS])

    t_ns, while_faulty = misses(360)
    (named,) = [event for event in plant.events if event.kind == "disagrees"]
    assert while_faulty[t_ns > named.t_ns].max() < 0.6
    plant.analyzer.accept("t002")
    assert misses(440)[1].mean() < 0.1
    assert plant.status()["readouts"]["lab"]["lost_drivers"] == []


@pytest.mark.slow
def test_a_biased_channel_stays_out_after_its_sensors_tower_has_been_relearned():
    readings = plant_readings(1, 900, 9)
    truth = (readings[:, 1] - readings[:, 1].mean()) / readings[:, 1].std()
    readings[300:, 1] += 3 * readings[:, 1].std()
    columns = {name: readings[:, start : start + 3] for name, start in zip("abc", (0, 3, 6), strict=True)}
    columns["lab"] = np.where((np.arange(900) % 12 == 0) & (np.arange(900) < 300), truth, np.nan)
    plant = HourlyPlant({name: {} for name in columns} | {"lab": {"role": "reference"}})
    rows = plant.feed(columns, 900)
    assert plant.told("relearned")
    assert plant.status()["sensors"]["a"]["disagrees"]
    assert np.abs(rows["readout.lab"] - truth[(rows["t_ns"] - EPOCH_NS) // HOUR_NS])[-50:].mean() < 0.4


@pytest.mark.slow
def test_a_valve_that_nothing_else_feels_blinds_the_read_out_only_the_first_time_that_it_is_opened():
    columns = tag_columns(plant_readings(1, 780, 5))
    hours = np.arange(780)
    is_open = ((hours >= 300) & (hours < 500)) | (hours >= 750)
    columns["valve"] = 20 + lfilter([0.3], [1, -0.95], np.random.default_rng(0).normal(size=780)) + 4.0 * is_open
    columns["lab"] = np.where((hours % 12 == 0) & (hours < 750), columns["valve"], np.nan)
    plant = HourlyPlant({name: {} for name in columns} | {"lab": {"role": "reference"}})
    rows = plant.feed(columns, 780)
    assert plant.status()["sensors"]["valve"]["disagrees"]
    assert np.abs(rows["readout.lab"][-20:] - columns["valve"][-20:]).mean() < 1.5
    assert (rows["high.lab"] - rows["low.lab"])[-1] > 2


def test_a_named_driver_is_not_listed_until_it_is_used_again():
    feed = resumed()
    before = feed.status("lab").drivers
    assert before[0].sensor == "a"
    feed.play(1000, 1003, faulty={"a": 1000})
    assert [(driver.sensor, driver.share) for driver in feed.status("lab").drivers] == [("b", 1)]
    feed.play(1003, 1006)
    assert feed.status("lab").drivers == before
