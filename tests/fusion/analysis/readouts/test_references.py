from functools import cache

import numpy as np
import pytest
from msgspec import Struct

from coincide.adapters.state_files import Format
from coincide.errors import UserError
from coincide.fusion.analysis.readouts.past import PastState
from coincide.fusion.analysis.readouts.references import ReferencesState
from coincide.fusion.analysis.readouts.target_store import MOST_VALUES, MOST_WAITING
from coincide.fusion.analysis.readouts.target_values import MAX_CLASSES
from coincide.fusion.stored.rig import SchemaState
from coincide.fusion.values import NS_PER_S
from tests.fusion.analysis.readouts.feed import HIDDEN, LAB, ROWS, SIGNALS, Feed

EARLY = np.arange(10, 1000, 25)
LATE = slice(1000, 2000)


class Saved(Struct):
    schema: SchemaState
    past: PastState
    references: ReferencesState


def fitted(values=LAB[EARLY], signals=SIGNALS, role="reference", **options):
    """The values come only after all of their moments have gone by."""
    feed = Feed(lab=role, **options)
    feed.play(0, 500, signals)
    feed.give("lab", EARLY, values)
    feed.play(500, 1000, signals)
    feed.fit()
    return feed


@cache
def usual():
    return fitted().saved()


def resumed(sensors="ab"):
    return Feed(sensors, usual(), lab="reference")


def error(columns, rows=LATE, truth=LAB):
    return np.nanmean(np.abs(columns["readout.lab"] - truth[rows]))


def covered(columns, rows=LATE):
    return np.mean((columns["low.lab"] <= LAB[rows]) & (LAB[rows] <= columns["high.lab"]))


def width(columns):
    return np.median(columns["high.lab"] - columns["low.lab"])


def test_columns_are_unknown_until_there_is_a_reader():
    feed = Feed(lab="reference", state="label")
    columns = feed.play(0, 100)
    assert set(columns.pop("readout.state")) == {""}
    assert sorted(columns) == ["confidence.state", "high.lab", "low.lab", "readout.lab"]
    assert np.isnan(list(columns.values())).all()
    feed.fit()
    assert feed.status("lab").quality == "no-reader"


def test_forty_late_values_give_an_estimate_and_a_calibrated_interval():
    feed = resumed()
    feed.give("lab", np.arange(1000, ROWS, 4), LAB[1000::4])
    feed.play(1000, 1600)
    columns, status = feed.play(1600, ROWS), feed.status("lab")
    assert error(columns, slice(1600, ROWS)) < 0.9  # the noise alone makes 0.56
    assert 0.85 < covered(columns, slice(1600, ROWS)) < 0.97
    assert (status.quality, status.values, status.tested) == ("useful", 290, 250)
    assert status.error < 0.9 < 6 < status.baseline_error


def test_a_read_out_of_noise_says_that_it_is_no_better_than_the_mean():
    noise = np.random.default_rng(1).normal(size=ROWS)
    feed = fitted(noise[EARLY])
    feed.give("lab", np.arange(1000, ROWS, 10), noise[1000::10])
    feed.play(1000, ROWS)
    assert feed.status("lab").quality == "no-better"
    assert len(feed.told("readout-no-better")) == 1


def test_the_interval_widens_outside_all_that_was_labelled():
    far = {name: x + 8 for name, x in SIGNALS.items()}
    assert width(resumed().play(1000, 1200, far)) > 3 * width(resumed().play(1000, 1200))


@pytest.mark.parametrize(("broken", "faulty"), [(np.nan, ""), (3.0, "a")])
def test_an_absent_or_faulty_sensor_is_done_without_and_the_interval_shows_it(broken, faulty):
    feed, signals = resumed(), SIGNALS | {"a": np.full((ROWS, 1), broken)}
    feed.play(1000, 1100, signals, faulty)
    columns, rows = feed.play(1100, ROWS, signals, faulty), slice(1100, ROWS)
    assert error(columns, rows) < 3  # guessing the mean makes 8
    assert covered(columns, rows) > 0.8
    assert width(columns) > 2 * width(resumed().play(1000, ROWS))


@pytest.mark.parametrize("wild", [110.0, 1e90])
def test_one_wild_value_does_not_spoil_the_rest(wild):
    feed = fitted(np.where(np.arange(40) == 7, wild, LAB[EARLY]))
    assert error(feed.play(1000, ROWS)) < 0.9
    assert [entry.t_ns for entry in feed.read_out.entries("lab") if entry.use == "wild"] == [EARLY[7] * NS_PER_S]
    assert len(feed.told("value-wild")) == 1


def test_a_reference_may_have_several_channels_and_a_sensor_a_huge_mean():
    signals = {name: x + 1e9 for name, x in SIGNALS.items()}
    both = np.column_stack([LAB, -1e-6 * LAB])
    columns = fitted(both[EARLY], signals).play(1000, ROWS, signals)
    assert columns["low.lab"].shape == (1000, 2)
    assert (np.abs(columns["readout.lab"] - both[LATE]).mean(0) < [0.9, 0.9e-6]).all()


def test_a_label_that_only_a_slow_scale_shows_is_read_as_text():
    state = np.arange(ROWS) // 117 % 2
    rng = np.random.default_rng(2)
    signals = {name: rng.normal(0, 1 + 3 * state)[:, None] for name in "ab"}
    names = np.array(["007", "=rough"])[state]
    columns = fitted(names[EARLY], signals, "label").play(1000, ROWS, signals)
    right = columns["readout.lab"] == names[LATE]
    assert right.mean() > 0.85
    assert columns["confidence.lab"][right].mean() > columns["confidence.lab"][~right].mean() + 0.05


def test_the_towers_are_used_and_a_new_space_is_followed():
    angles = 9 * np.random.default_rng(3).normal(size=(ROWS, 1))
    signals, truth = {"a": angles, "b": angles}, np.sin(3 * angles[:, 0])
    feed = fitted(truth[EARLY], signals, tower=lambda x: np.hstack([np.sin(3 * x), 0 * x]))
    before = feed.play(1000, 1300, signals)
    feed.follow(lambda x: np.hstack([0 * x, -5 * np.sin(3 * x)]), "second")
    between = feed.play(1300, 1350, signals)
    feed.fit()
    assert (
        max(error(before, slice(1000, 1300), truth), error(feed.play(1350, ROWS, signals), slice(1350, ROWS), truth))
        < 0.05
    )
    assert width(between) > 1


def test_a_checkpoint_holds_the_reader_and_the_history(tmp_path):
    files = Format("test", Saved, "")
    files.write(tmp_path / "saved", Saved(*usual()))
    saved = files.read(tmp_path / "saved")
    feed = Feed(saved=(saved.schema, saved.past, saved.references), lab="reference")
    np.testing.assert_equal(feed.play(1000, 1200), resumed().play(1000, 1200))
    feed.read_out.enter("lab", "51.5", 900 * NS_PER_S)
    assert feed.status("lab").values == 41


@pytest.mark.parametrize("sensors", ["abc", "ac"])
def test_values_outlive_an_edit_of_the_sensors(sensors):
    feed = resumed(sensors)
    feed.play(1000, 1050)
    feed.fit()
    assert error(feed.play(1050, ROWS), slice(1050, ROWS)) < 1.5


def test_values_wait_for_a_reference_that_has_left_the_config():
    without = Feed(saved=usual())
    without.play(1000, 1050)
    feed = Feed(saved=without.saved(), lab="reference")
    feed.play(1050, 1500)
    feed.fit()
    assert error(feed.play(1500, ROWS), slice(1500, ROWS)) < 1


def test_typed_values_are_listed_replaced_and_removed():
    feed = Feed(lab="reference")
    feed.play(0, 100)
    for second, text in [(5, "1"), (9, "2"), (5, "-3.5"), (500, "4")]:
        feed.read_out.enter("lab", text, second * NS_PER_S)
    assert feed.read_out.remove("lab", 9 * NS_PER_S) == 1
    assert [(entry.value, entry.use) for entry in feed.read_out.entries("lab")] == [(-3.5, "used"), (4, "waiting")]
    with pytest.raises(UserError, match="no value at t_ns = 1"):
        feed.read_out.remove("lab", 1)


def test_removing_every_value_removes_the_reader():
    feed = resumed()
    assert feed.read_out.remove("lab", None) == 40
    feed.fit()
    assert feed.status("lab").quality == "no-reader"


@pytest.mark.parametrize(
    ("name", "text", "second", "problem"),
    [
        ("lab", "high", 900, "'high'.*not-a-number"),
        ("lab", "inf", 900, "not-finite"),
        ("lab", "1,2", 900, "shape"),
        ("lab", "1", -50, "too-old"),
        ("a", "1", 900, "'a' is no reference or label. These are: lab"),
    ],
)
def test_a_bad_typed_value_is_explained_and_changes_nothing(name, text, second, problem):
    feed = resumed()
    with pytest.raises(UserError, match=problem):
        feed.read_out.enter(name, text, second * NS_PER_S)
    assert feed.status("lab").values == 40


def test_bad_values_in_a_block_cost_only_themselves():
    feed = Feed(lab="reference", state="label")
    feed.give("lab", [1, 2, 3, 4, 70], ["1.5", "n/a", "nan", "2", "3"])
    feed.give("state", np.arange(100), np.arange(100.0))
    feed.play(0, 50)
    feed.play(90, 150)
    assert feed.status("lab").refused == {"not-a-number": 1, "not-finite": 1, "no-tuple": 1}
    assert [entry.value for entry in feed.read_out.entries("lab")] == [1.5, 2]
    assert feed.status("state").refused["too-many-classes"] == 100 - MAX_CLASSES
    assert feed.read_out.entries("state")[3].value == "3"
    assert len(feed.told("value-refused")) == 5


def test_the_same_stamp_in_a_new_segment_is_another_moment():
    feed = Feed(lab="reference")
    for segment in range(2):
        feed.give("lab", [70], [segment])
        feed.play(0, 100, segment=segment)
    assert feed.read_out.state().targets["reference.lab"].store.values["segment"].tolist() == [0, 1]


def test_memory_is_bounded_and_rare_values_are_the_last_to_go():
    signals = {name: np.tile(HIDDEN, 4)[:, None] for name in "ab"}
    feed, rows = Feed(state="label"), np.append([3, 300, 700], np.arange(1000, 8000))
    feed.give("state", rows, np.where(rows == 1500, "rare", "usual"))
    feed.play(0, 8000, signals)
    status, kept = feed.status("state"), [entry.t_ns // NS_PER_S for entry in feed.read_out.entries("state")]
    assert status.values <= MOST_VALUES
    assert status.values + status.thinned == len(rows)
    assert {3, 300, 700, 1500} <= set(kept)
    feed.give("state", 10_000 + np.arange(2 * MOST_WAITING), np.zeros(2 * MOST_WAITING))
    assert feed.status("state").waiting <= MOST_WAITING
