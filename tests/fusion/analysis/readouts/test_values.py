"""What labs and operators really send."""

import numpy as np
import pytest

from coincide.errors import UserError
from coincide.fusion.analysis.readouts import budget, entered_values
from coincide.fusion.analysis.readouts.parsing import MAX_CLASSES
from coincide.fusion.analysis.readouts.sifting import Sieve
from coincide.fusion.stored.readouts import SieveState
from coincide.fusion.values import NS_PER_S
from tests.fusion.analysis.readouts.feed import HIDDEN, LAB, ROWS, SIGNALS, Feed
from tests.fusion.analysis.readouts.test_references import EARLY, LATE, covered, error, fitted, resumed, wandering


@pytest.mark.slow
@pytest.mark.parametrize(("place", "wild"), [(4, 150.0), (20, 110.0), (7, 1e90)])
def test_one_wild_value_does_not_spoil_the_rest(place, wild):
    feed = fitted(np.where(np.arange(len(EARLY)) == place, wild, LAB[EARLY]))
    assert error(feed.play(1000, ROWS)) < 0.9
    assert [entry.t_ns for entry in feed.read_out.entries("lab") if entry.use == "wild"] == [EARLY[place] * NS_PER_S]
    assert len(feed.told("value-wild")) == 1


@pytest.mark.slow
def test_a_lab_that_moves_and_stays_is_followed_with_an_event():
    feed = resumed()
    rows = np.arange(1000, 1400, 10)
    feed.give("lab", rows, LAB[rows] + 15)
    feed.play(1000, 1021)
    columns = feed.play(1021, 1400)
    assert error(columns, slice(1021, 1400), LAB + 15) < 1
    assert covered(columns, slice(1021, 1400), LAB + 15) > 0.8
    (event,) = feed.told("readout-shifted")
    assert event.value == pytest.approx(15, abs=2)
    assert feed.status("lab").wild == 0


@pytest.mark.slow
def test_a_jump_that_the_inputs_show_is_not_blamed_on_the_lab():
    charge = 100 - np.arange(ROWS) % 500 / 6
    signals = SIGNALS | {"a": (charge + 4 * wandering(5))[:, None]}
    feed = Feed(lab="reference")
    feed.give("lab", np.arange(5, 1100, 15), charge[5:1100:15])
    columns = feed.play(0, 1100, signals)
    assert feed.told("readout-shifted") == []
    assert feed.status("lab").wild == 0
    assert np.abs(columns["readout.lab"] - charge[:1100])[550:].mean() < 2


def test_a_result_that_is_filled_forward_is_used_once():
    feed = Feed(lab="reference")
    feed.give("lab", np.arange(120), LAB[np.arange(120) // 12 * 12])
    feed.play(0, 120)
    assert [entry.t_ns // NS_PER_S for entry in feed.read_out.entries("lab")] == list(range(0, 120, 12))
    assert feed.status("lab").repeated == 110


def test_a_count_that_stays_the_same_is_not_taken_for_filling():
    sieve = Sieve(SieveState(), is_label=False)
    people = np.repeat([0.0, 1.0, 3.0, 2.0, 0.0], 20).tolist()
    assert all(sieve.passes(row * NS_PER_S, [count], NS_PER_S) for row, count in enumerate(people))


def test_results_that_agree_by_chance_are_all_used_and_a_fast_source_is_thinned():
    sieve = Sieve(SieveState(), is_label=False)
    coarse = (np.random.default_rng(0).integers(3, size=200) + 0.5).tolist()
    assert sum(sieve.passes(20 * NS_PER_S * row, [value], NS_PER_S) for row, value in enumerate(coarse)) >= 197
    sieve = Sieve(SieveState(), is_label=False)
    assert sum(sieve.passes(row * NS_PER_S // 100, [row], NS_PER_S // 100) for row in range(10_256)) == 256 + 400


@pytest.mark.slow
def test_a_result_below_the_limit_of_detection_is_a_bound():
    truth = (0.6 + 0.5 * HIDDEN).clip(0.02)
    feed = fitted([f"{value:.3f}" if value >= 0.5 else "<0.5" for value in truth[EARLY]])
    columns = feed.play(1000, ROWS)
    assert error(columns, truth=truth) < 0.07  # With 0.5 in their place, it would be over 0.15.
    assert columns["low.lab"].min() == 0
    assert {entry.use for entry in feed.read_out.entries("lab")} == {"used", "below"}


@pytest.mark.slow
def test_a_skewed_concentration_stays_positive_and_keeps_its_peaks():
    truth = np.exp(1.3 * HIDDEN)
    rows = np.sort(np.append(EARLY, truth[:1000].argmax()))
    feed = fitted(truth[rows], rows=rows)
    columns = feed.play(1000, ROWS)
    assert columns["low.lab"].min() >= 0
    assert np.median(np.abs(np.log(columns["readout.lab"] / truth[LATE]))) < 0.1
    assert feed.status("lab").wild == 0


@pytest.mark.slow
def test_a_direction_that_wraps_is_found_to_be_one():
    heading = (350 + 30 * HIDDEN) % 360
    feed = fitted(heading[EARLY])
    guess = feed.play(1000, ROWS)["readout.lab"]
    assert np.abs((guess - heading[LATE] + 180) % 360 - 180).mean() < 3
    assert 0 <= guess.min() < guess.max() < 360
    assert feed.status("lab").is_angle


def test_a_quantity_that_merely_has_the_range_of_an_angle_is_not_one():
    level = np.interp(HIDDEN, [HIDDEN[EARLY].min(), HIDDEN[EARLY].max()], [5, 355])
    assert not fitted(level[EARLY]).status("lab").is_angle


@pytest.mark.slow
def test_a_declared_range_bounds_a_quantity_and_gives_an_angle_its_turn():
    columns = resumed(lab={"role": "reference", "range": [40, 60]}).play(1000, 1300)
    assert (columns["low.lab"].min(), columns["high.lab"].max()) == (40, 60)
    hour = (23 + 2 * HIDDEN) % 24
    feed = fitted(hour[EARLY[:12]], role={"role": "reference", "kind": "angle", "range": [0, 24]}, rows=EARLY[:12])
    guess = feed.play(1000, ROWS)["readout.lab"]
    assert np.abs((guess - hour[LATE] + 12) % 24 - 12).mean() < 0.5


def test_typed_values_are_listed_replaced_and_removed():
    feed = Feed(lab="reference")
    feed.play(0, 100)
    for second, text in [(5, "1"), (9, "2"), (5, "-3.5"), (20, "> 7"), (500, "4")]:
        feed.read_out.enter("lab", text, second * NS_PER_S)
    assert feed.read_out.remove("lab", 9 * NS_PER_S)[0] == 1
    listed = [(entry.value, entry.use) for entry in feed.read_out.entries("lab")]
    assert listed == [(-3.5, "used"), (7, "above"), (4, "waiting")]
    with pytest.raises(UserError, match="no value at t_ns = 1"):
        feed.read_out.remove("lab", 1)
    assert feed.read_out.remove("lab", None)[0] == 3
    assert feed.status("lab").quality == "no-reader"


def test_a_removed_value_leaves_no_trace_in_the_estimate():
    feed = resumed()
    feed.read_out.enter("lab", str(LAB[995] + 3), 995 * NS_PER_S)
    feed.read_out.remove("lab", 995 * NS_PER_S)
    assert abs((feed.play(1000, 1020)["readout.lab"] - resumed().play(1000, 1020)["readout.lab"]).mean()) < 0.15


def test_a_value_that_a_source_sends_again_counts_once():
    feed = resumed()
    before = feed.status("lab")
    feed.give("lab", EARLY[-1:], LAB[EARLY[-1:]])
    assert feed.status("lab") == before


@pytest.mark.parametrize(
    ("name", "text", "second", "problem"),
    [
        ("lab", "high", 900, "'high'.*not-a-number"),
        ("lab", "inf", 900, "not-finite"),
        ("lab", "1, 2", 900, "shape"),
        ("lab", "31,4", 900, "decimal mark. Write 31.4"),
        ("lab", "1", -50, "too-old.*before the first readings"),
        ("a", "1", 900, "'a' is no reference or label. These are: lab"),
    ],
)
def test_a_bad_typed_value_is_explained_and_changes_nothing(name, text, second, problem):
    feed = resumed()
    with pytest.raises(UserError, match=problem):
        feed.read_out.enter(name, text, second * NS_PER_S)
    assert feed.status("lab").values == len(EARLY)


def test_a_first_value_with_a_decimal_comma_does_not_make_two_channels():
    feed = Feed(lab="reference")
    with pytest.raises(UserError, match="For two channels, put a space after the comma"):
        feed.read_out.enter("lab", "31,4", 0)
    feed.read_out.enter("lab", "31, 4", 0)
    assert feed.read_out.entries("lab")[0].value == [31, 4]


def test_bad_values_in_a_block_cost_only_themselves():
    feed = Feed(lab="reference", state="label")
    feed.give("lab", [1, 2, 3, 4, 70], ["1.5", "n/a", "nan", "2", "3"])
    feed.give("state", 1000 + np.arange(100), np.arange(100.0))
    feed.play(0, 50)
    feed.play(90, 150)
    assert feed.status("lab").refused == {"not-a-number": 1, "not-finite": 1, "no-tuple": 1}
    assert [entry.value for entry in feed.read_out.entries("lab")] == [1.5, 2]
    assert feed.status("state").refused["too-many-classes"] == 100 - MAX_CLASSES
    assert feed.read_out.entries("state")[3].value == "3"
    assert len(feed.told("value-refused")) == 4


def test_the_same_stamp_after_the_clock_began_again_is_another_moment():
    feed = Feed(lab="reference")
    for segment in range(2):
        feed.play(0, 100, segment=segment)
        feed.give("lab", [70], [segment])
    assert [entry.value for entry in feed.read_out.entries("lab")] == [0, 1]


@pytest.mark.slow
def test_memory_is_bounded_and_rare_values_are_the_last_to_go(monkeypatch):
    monkeypatch.setattr(entered_values, "MAX_VALUES", 128)
    monkeypatch.setattr(budget, "MAX_MOMENTS", 64)
    feed = Feed(state="label")
    rows = np.append([3, 100, 200], np.arange(300, 500))
    feed.give("state", rows, np.where(rows == 350, "rare", "usual"))
    feed.play(0, 500)
    status = feed.status("state")
    used = [entry.t_ns // NS_PER_S for entry in feed.read_out.entries("state") if entry.use == "used"]
    assert len(used) <= 64 < status.values <= 128
    assert status.values + status.thinned == len(rows)
    assert {3, 100, 200, 350} <= set(used)
    feed.give("state", 10_000 + np.arange(entered_values.MAX_WAITING + 1), np.zeros(entered_values.MAX_WAITING + 1))
    assert feed.status("state").waiting <= entered_values.MAX_WAITING


def test_values_outside_the_declared_range_count_against_the_estimate_that_is_published():
    feed = fitted(role={"role": "reference", "range": [0, 45]})
    published = error(feed.play(1000, 1300), slice(1000, 1300))
    status = feed.status("lab")
    assert status.error == pytest.approx(published, rel=0.5)
    assert status.last_problem.startswith(f"sensors.lab.range: {(LAB[EARLY] > 45).sum()} of its values lie outside")


def test_bounds_alone_give_no_estimate_until_a_plain_value_comes():
    feed = fitted(["<0.5"] * len(EARLY), role={"role": "reference", "upper_limit": 0.3})
    columns = feed.play(1000, 1010)
    assert np.isnan([columns[f"{kind}.lab"] for kind in ("readout", "low", "high", "beyond")]).all()
    assert "only bounds" in feed.status("lab").last_problem
    feed.give("lab", [1005], ["0.8"])
    feed.play(1010, 1020)
    columns = feed.play(1020, 1100)
    assert (columns["low.lab"] < columns["high.lab"]).all()
    assert feed.status("lab").last_problem is None


@pytest.mark.filterwarnings("error")
def test_a_value_that_never_changes_is_read_without_a_warning():
    feed = fitted(np.full(16, 7.0), rows=EARLY[:16])
    assert feed.play(1000, 1010)["readout.lab"] == pytest.approx(7)
