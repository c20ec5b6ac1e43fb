"""What a read-out estimates, how sure it says that it is, and what it outlives."""

import re
from functools import cache

import numpy as np
import pytest
from msgspec import to_builtins
from scipy.signal import lfilter

from coincide.fusion.analysis.readouts.words import describe
from coincide.fusion.values import NS_PER_S
from tests.fusion.analysis.readouts.feed import HIDDEN, LAB, ROWS, SIGNALS, Feed

EARLY = np.arange(10, 1000, 33)
LATE = slice(1000, 2000)


def fitted(values=LAB[EARLY], signals=SIGNALS, role="reference", rows=EARLY, **options):
    """The values come only after all of their moments have gone by."""
    feed = Feed(lab=role, **options)
    feed.play(0, 1000, signals)
    feed.give("lab", rows, values)
    return feed


@cache
def usual():
    return fitted().saved()


def resumed(sensors="ab", lab="reference"):
    return Feed(sensors, usual(), lab=lab)


def error(columns, rows=LATE, truth=LAB):
    return np.abs(columns["readout.lab"] - truth[rows]).mean()


def covered(columns, rows=LATE, truth=LAB):
    return np.mean((columns["low.lab"] <= truth[rows]) & (truth[rows] <= columns["high.lab"]))


def width(columns):
    return np.median(columns["high.lab"] - columns["low.lab"])


def wandering(seed, rows=ROWS):
    return lfilter([0.44], [1, -0.9], np.random.default_rng(seed).normal(size=rows))


def test_columns_are_unknown_until_there_is_a_reader():
    feed = Feed(lab="reference", state="label")
    columns = feed.play(0, 100)
    assert set(columns.pop("readout.state")) == {""}
    assert sorted(columns) == ["confidence.state", "high.lab", "low.lab", "readout.lab"]
    assert np.isnan(list(columns.values())).all()
    assert feed.status("lab").quality == "no-reader"


@pytest.mark.slow
def test_values_give_an_estimate_a_calibrated_interval_and_a_calibrated_risk():
    feed = resumed(lab={"role": "reference", "upper_limit": 55})
    feed.give("lab", np.arange(1000, ROWS, 20), LAB[1000::20])
    columns = feed.play(1000, ROWS)
    status = feed.status("lab")
    assert error(columns) < 0.75  # The noise alone makes 0.56.
    assert 0.85 < covered(columns) < 0.98
    assert (status.quality, status.values, status.tested) == ("useful", 80, 77)
    assert status.error < 2 < 6 < min(status.baseline_error, status.hold_error)
    risk = columns["beyond.lab"]
    assert np.mean(np.square(risk - (LAB[LATE] > 55))) < 0.03
    assert abs(risk.mean() - np.mean(LAB[LATE] > 55)) < 0.02


def test_a_value_corrects_the_very_next_row_however_the_rows_are_cut():
    def played(run_rows):
        feed = resumed()
        feed.give("lab", [1020], [LAB[1020] + 2])
        return feed.play(1000, 1040, run_rows=run_rows)["readout.lab"]

    change = played(200) - resumed().play(1000, 1040)["readout.lab"]
    assert np.abs(change[:21]).max() < 1e-4 < 0.05 < change[21]
    np.testing.assert_allclose(played(1), played(200), atol=1e-4)


@pytest.mark.slow
def test_a_drift_that_no_sensor_sees_is_tracked_between_values():
    truth = LAB + 0.02 * np.arange(ROWS)
    rows = np.arange(10, 1300, 33)
    feed = Feed(lab="reference")
    feed.give("lab", rows, truth[rows])
    misses = feed.play(0, 1300)["readout.lab"] - truth[:1300]
    assert abs(misses[1000:].mean()) < 1  # It has drifted by 23, and by 0.66 from one value to the next.


def test_a_result_takes_effect_only_once_it_is_known():
    delayed = resumed(lab={"role": "reference", "delay_s": 7})
    delayed.give("lab", [1020], [LAB[1020] + 2])
    reported = resumed(lab={"role": "reference", "known_at_last": True})
    reported.give("lab", [1020, 1021], [[LAB[1020] + 2, 1027], [50, np.nan]])
    without = resumed().play(1000, 1040)["readout.lab"]
    for feed in (delayed, reported):
        change = feed.play(1000, 1040)["readout.lab"] - without
        assert np.flatnonzero(np.abs(change) > 1e-3)[0] == 28
    assert reported.status("lab").refused == {"no-time": 1}


@pytest.mark.slow
def test_each_driver_is_found_with_its_delay_and_sign_among_irrelevant_tags():
    signals = {f"t{seed}": wandering(seed)[:, None] for seed in range(12)}
    truth = 3 * np.roll(signals["t4"][:, 0], 12) - 2 * signals["t9"][:, 0]
    rows = np.arange(40, 1000, 16)
    feed = fitted(truth[rows], signals, rows=rows, sensors=list(signals))
    assert error(feed.play(1000, ROWS, signals), truth=truth) < 0.4 * truth.std()
    first, second, *_ = feed.status("lab").drivers
    assert (first.sensor, first.sign, second.sensor, second.sign) == ("t4", 1, "t9", -1)
    assert first.share + second.share > 0.9
    assert second.delay_s <= 2 < 9 <= first.delay_s <= 15


def test_only_the_chosen_inputs_are_used():
    feed = resumed(lab={"role": "reference", "inputs": ["b*"]})
    assert [driver.sensor for driver in feed.status("lab").drivers] == ["b"]
    assert 1.5 < error(feed.play(1000, 1300, SIGNALS | {"a": 100 * SIGNALS["a"]}), slice(1000, 1300)) < 3


@pytest.mark.slow
def test_an_input_that_matches_no_sensor_is_named_and_the_closing_words_give_the_unit():
    feed = resumed(lab={"role": "reference", "unit": "% Fe", "inputs": ["a", "flow*"]})
    verdict, drivers, problem = describe("lab", to_builtins(feed.status("lab")))
    assert re.search(r"useful\. .* error was [\d.]+ % Fe, against [\d.]+ % Fe for the last value", verdict)
    assert drivers.startswith("lab rests on a (100%, raises it")
    assert problem.startswith("sensors.lab.inputs: no sensor matches 'flow*'.")


def test_a_label_that_the_one_nearest_in_time_tells_better_is_not_useful():
    rows = np.arange(10, 1000, 20)
    noise = {name: np.random.default_rng(seed).normal(size=(ROWS, 1)) for seed, name in enumerate("ab")}
    status = fitted(np.where(rows // 125 % 2, "day", "night"), noise, "label", rows).status("lab")
    assert status.quality == "no-better"
    assert status.hold_error < min(status.error, status.baseline_error)


@pytest.mark.slow
@pytest.mark.parametrize("rival", ["baseline_error", "hold_error"])
def test_a_read_out_that_a_trivial_rival_matches_says_so(rival):
    noise = np.random.default_rng(1).normal(size=len(EARLY))
    feed = fitted(noise if rival == "baseline_error" else noise.cumsum())
    status = feed.status("lab")
    assert status.quality == "no-better"
    assert status.error > 0.9 * getattr(status, rival)
    assert len(feed.told("readout-no-better")) == 1


def test_the_interval_widens_outside_all_that_was_labelled():
    far = {name: x + 8 for name, x in SIGNALS.items()}
    assert width(resumed().play(1000, 1200, far)) > 3 * width(resumed().play(1000, 1200))


@pytest.mark.parametrize(("broken", "faulty"), [(np.nan, {}), (30.0, {"a": 1000})])
def test_an_absent_or_accused_sensor_is_done_without_and_the_interval_shows_it(broken, faulty):
    columns = resumed().play(1000, ROWS, SIGNALS | {"a": np.full((ROWS, 1), broken)}, faulty)
    assert error(columns) < 3  # Guessing the mean makes 8.
    assert np.abs(columns["readout.lab"] - LAB[LATE])[:5].max() < 12
    assert covered(columns) > 0.8
    assert width(columns) > 2 * width(resumed().play(1000, ROWS))


def test_a_fault_in_one_channel_does_not_cost_the_others_of_its_sensor():
    noise = np.random.default_rng(1).normal(size=(ROWS, 2))
    signals = {"a": np.hstack([SIGNALS["a"], SIGNALS["b"]]), "b": noise}
    feed = fitted(LAB[EARLY], signals)
    broken = signals | {"a": signals["a"] + [0, 30]}
    columns = feed.play(1000, ROWS, broken, faulty={"a": 1000}, traced={("a", 1): 1000})
    assert error(columns) < 1.5  # Guessing the mean makes 8.
    assert feed.status("lab").drivers[0].sensor == "a"


def test_a_driver_whose_alarm_has_lapsed_is_doubted_until_values_have_been_compared_with_it():
    feed = resumed()
    usual_width = width(resumed().play(1000, 1100))
    feed.play(1000, 1001, changed="a")
    assert covered(feed.play(1001, 1100, SIGNALS | {"a": SIGNALS["a"] + 0.5}, changed="a"), slice(1001, 1100)) > 0.9
    feed = resumed()
    feed.play(1000, 1100, changed="a", run_rows=10)
    feed.give("lab", [1030, 1060, 1090], LAB[[1030, 1060, 1090]])
    assert width(feed.play(1100, 1200, changed="a")) < 1.5 * usual_width


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_interval_covers_the_loss_of_a_driver_that_switches(seed):
    """Such a driver has no slope where it rests, and the tests of an exact quantity have made the interval tiny."""
    rng = np.random.default_rng(seed)
    people = rng.choice([0.0, 0.0, 1.0, 2.0], ROWS // 40).repeat(40)
    lamps = np.column_stack([people > 0, people > 1]) + rng.normal(0, 0.01, (ROWS, 2))
    signals = {"a": lamps, "b": people[:, None] + rng.normal(0, 2, (ROWS, 1))}
    rows = np.arange(20, 1000, 4)
    columns = fitted(people[rows], signals, rows=rows).play(1000, ROWS, signals, faulty={"a": 1000})
    is_covered = (columns["low.lab"] <= people[LATE]) & (people[LATE] <= columns["high.lab"])
    assert is_covered.mean() > 0.8


@pytest.mark.slow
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
    rows = np.arange(10, 1000, 25)
    columns = fitted(names[rows], signals, "label", rows).play(1000, ROWS, signals)
    right = columns["readout.lab"] == names[LATE]
    assert right.mean() > 0.85
    assert columns["confidence.lab"][right].mean() > columns["confidence.lab"][~right].mean() + 0.05


def test_a_class_that_is_first_seen_late_is_learned_at_once_and_its_miss_counts():
    is_foaming = np.arange(ROWS) >= 1000
    signals = SIGNALS | {"c": SIGNALS["c"] + 4 * is_foaming[:, None]}
    feed = fitted(np.where(HIDDEN > 0, "high", "low")[EARLY], signals, "label", sensors="abc")
    before = feed.status("lab")
    feed.give("lab", [1020], ["foam"])
    assert np.mean(feed.play(1000, 1100, signals)["readout.lab"][21:] == "foam") > 0.8
    after = feed.status("lab")
    assert after.error * after.tested == pytest.approx(before.error * before.tested + 1)


@pytest.mark.slow
def test_the_towers_are_used_and_a_new_space_is_followed():
    angles = 9 * np.random.default_rng(3).normal(size=(ROWS, 1))
    signals = {"a": angles, "b": angles}
    truth = np.sin(3 * angles[:, 0])
    feed = fitted(truth[EARLY], signals, tower=lambda x: np.hstack([np.sin(3 * x), 0 * x]))
    assert error(feed.play(1000, 1300, signals), slice(1000, 1300), truth) < 0.08
    feed.follow(lambda x: np.hstack([0 * x, -5 * np.sin(3 * x)]), "second")
    assert error(feed.play(1300, 1600, signals), slice(1300, 1600), truth) < 0.08


@pytest.mark.slow
def test_a_value_that_is_thousands_of_rows_late_is_matched_as_well_as_a_fresh_one():
    signals = {name: np.tile(x, (3, 1)) for name, x in SIGNALS.items()}
    feed = Feed(lab="reference")
    feed.play(0, 2 * ROWS, signals, run_rows=2000)
    feed.give("lab", EARLY, LAB[EARLY])
    assert error(feed.play(2 * ROWS, 2 * ROWS + 500, signals), slice(500)) < 0.9
    assert [entry.t_ns for entry in feed.read_out.entries("lab")] == list(EARLY * NS_PER_S)


def test_a_read_out_without_an_input_does_not_ask_for_values_that_it_has():
    feed = fitted(role={"role": "reference", "inputs": ["flow"]})
    verdict, problem = describe("lab", to_builtins(feed.status("lab")))
    assert verdict == f"Read-out lab, from {len(EARLY)} values: no-reader. There is no estimate yet."
    assert "no sensor matches 'flow'" in problem


@pytest.mark.slow
def test_many_removals_by_an_operator_are_restored_as_they_were_made():
    feeds = [Feed(lab="reference") for _ in range(2)]
    for feed in feeds:
        feed.give("lab", np.arange(0, 300, 10), LAB[:300:10])
        feed.play(0, 300)
        feed.read_out.take_changes()
    original, restored = feeds
    for row in range(0, 90, 10):
        original.read_out.remove("lab", row * NS_PER_S)
    restored.read_out.restore(original.read_out.take_changes())
    assert restored.status("lab") == original.status("lab")
