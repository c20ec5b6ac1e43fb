import numpy as np
import pytest
from scipy.signal import lfilter

import coincide
from coincide.fusion.analysis.sharing.variables.catalogue import Catalogue
from coincide.fusion.analysis.sharing.variables.evidence import weigh
from coincide.fusion.analysis.sharing.variables.quantities import CandidateVariable, correlation_time, distinct
from coincide.fusion.analysis.sharing.variables.rank import beyond_others
from coincide.fusion.stored.variables import QuantitiesState
from tests.fusion.analysis.sharing.towerless import Rig, slow

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
each_way = pytest.mark.parametrize("judge", [Rig.feed, Rig.survey])


def listed(judge, sensors):
    rig = Rig(list(sensors))
    judge(rig, **sensors)
    return rig.status


def followers(rng, load, names, noise=0.05):
    return {name: rng.uniform(1, 9) * (load + noise * rng.normal(size=load.shape)) for name in names}


def candidate(name, sensors="ab", **changes):
    return CandidateVariable(name, 1, 2, 10.0, 0.9, True, "level", frozenset(sensors))._replace(**changes)


def chosen(candidates, are_tags=False, **values):
    rng = np.random.default_rng(0)
    values = {each.name: rng.normal(size=300) for each in candidates} | values
    return [each.name for each in distinct(candidates, values, are_tags=are_tags)]


@each_way
def test_six_tags_that_follow_one_load_give_one_quantity_with_its_pace(judge):
    rng = np.random.default_rng(0)
    load = slow(rng, 2000, 8)
    status = listed(judge, followers(rng, load, "abcde") | followers(rng, np.tanh(load), "f"))
    [quantity] = status.quantities
    assert quantity.sensors == list("abcdef")
    assert quantity.scale_s == pytest.approx(8, rel=0.4)
    assert len(status.variables) > 3


@each_way
def test_two_machines_are_listed_apart_and_a_stranger_not_at_all(judge):
    rng = np.random.default_rng(1)
    pump, fan, stranger = (slow(rng, 1500, 6) for _ in range(3))
    status = listed(judge, followers(rng, pump, "abc") | followers(rng, fan, "def") | {"g": stranger})
    assert sorted("".join(quantity.sensors) for quantity in status.quantities) == ["abc", "def"]


@each_way
def test_two_weak_quick_pairs_are_named_beside_tags_that_drift(judge):
    rng = np.random.default_rng(2)
    shaking, mains = rng.normal(size=(2, 5000, 1))
    pairs = followers(rng, shaking, "ab", noise=1) | followers(rng, mains, "cd", noise=1)
    status = listed(judge, pairs | {name: slow(rng, 5000, 2000) for name in "ef"})
    assert sorted("".join(quantity.sensors) for quantity in status.quantities) == ["ab", "cd"]


def pump(seed, second=0.0, causes=7):
    """Both sensors see a load, and agree by `second` on one more thing. Each has some 25 independent values."""
    rng = np.random.default_rng(seed)
    hidden = slow(rng, 1000, 20, causes)
    vibration = np.tanh(0.3 * hidden[:, :4] @ rng.normal(size=(4, 4)))
    other = second * hidden[:, 1] + np.sqrt(1 - second**2) * hidden[:, 5]
    power = np.column_stack([hidden[:, [0, 4]], other]) @ rng.normal(size=(3, 3))
    return {"a": vibration, "b": power}


@pytest.mark.slow
def test_what_each_sensor_sees_alone_seldom_passes_for_a_second_quantity():
    counts = [len(listed(Rig.survey, pump(seed)).quantities) for seed in range(100, 140)]
    assert counts.count(1) >= 38
    assert max(counts) == 1


@pytest.mark.parametrize("seed", [556, 566])
def test_a_trace_of_the_loads_trend_makes_no_second_quantity(seed):
    assert len(listed(Rig.survey, pump(seed)).quantities) == 1


@pytest.mark.parametrize("seed", [2020, 2022, 2127, 2151])
def test_a_chance_agreement_that_every_fold_has_learned_makes_no_second_quantity(seed):
    assert len(listed(Rig.survey, pump(seed, causes=6)).quantities) == 1


@pytest.mark.slow
def test_a_weak_second_quantity_is_mostly_found_in_a_brief_recording():
    counts = [len(listed(Rig.survey, pump(seed, second=0.5)).quantities) for seed in range(100, 120)]
    assert counts.count(2) >= 16


@pytest.mark.slow
@pytest.mark.parametrize(("rig_seed", "motion_seed"), [(0, 4), (203, None)])
def test_what_the_towers_have_learned_by_heart_is_no_second_quantity(rig_seed, motion_seed):
    rng = np.random.default_rng(rig_seed)
    to_vibration = rng.normal(size=(4, 4))
    to_power = rng.normal(size=(3, 3))
    motion = np.random.default_rng(motion_seed or rng)
    hidden = lfilter([0.3], [1, -0.95], motion.normal(size=(1500, 6)), axis=0)
    t_s = np.arange(len(hidden)) / 50
    vibration = 9.81 + np.tanh(0.3 * hidden[:, :4] @ to_vibration.T)
    power = 230 + 5 * hidden[:, [0, 4, 5]] @ to_power.T
    result = coincide.replay({"vibration": (t_s, vibration), "power": (t_s, power)}, final=True, random_state=0)
    assert len(result.status["quantities"]) == 1


def test_a_trace_of_a_noisy_quantity_is_not_taken_for_another():
    """Least squares would leave some of the trace, since the noise hides a part of what it must take out."""
    rng = np.random.default_rng(6)
    load, other = rng.normal(size=(2, 4000, 1))
    noise = rng.normal(size=(4000, 2, 3))
    series = np.stack([load, load, load + other], axis=2) + noise
    trace, real = (weigh(beyond_others(series, pair, np.array([0]))).score.item() for pair in (1, 2))
    assert abs(trace) < 3
    assert real > 10


def test_a_quantity_that_is_refuted_leaves_the_list():
    rng = np.random.default_rng(3)
    rig = Rig()
    load = slow(rng, 1000, 1)
    rig.feed(a=load, b=0.95 * load + 0.3 * slow(rng, 1000, 1))
    assert len(rig.status.quantities) == 1
    rig.feed(a=slow(rng, 6000, 1), b=slow(rng, 6000, 1))
    assert rig.status.variables
    assert not rig.status.quantities


def test_harmonics_flat_variables_and_those_that_fail_their_test_are_left_out():
    x = np.random.default_rng(4).normal(size=300)
    candidates = [*map(candidate, ["x", "square", "flat", "y"]), candidate("drift", holds=False)]
    assert chosen(candidates, x=x, square=x**2, flat=1.0 * (x > 2)) == ["x", "y"]


def test_a_weak_variable_counts_only_where_nothing_else_links_its_sensors():
    weak = [candidate("beside", "bc", strength=0.15), candidate("apart", "cd", strength=0.15)]
    assert chosen([candidate("clear"), *weak]) == ["clear", "apart"]


def test_among_tags_the_towers_count_only_where_straight_lines_find_nothing():
    curved = candidate("curved", "abc", scale=0)
    assert chosen([curved, candidate("straight")], are_tags=True) == ["straight"]
    assert chosen([curved], are_tags=True) == ["curved"]


def test_the_past_follows_variables_that_trade_places():
    catalogue = Catalogue(QuantitiesState(history={"one": np.array([1.0, 2]), "two": np.array([np.nan, 5])}))
    catalogue.turn(["one", "two"], np.array([[0, -1], [1, 0]]))
    np.testing.assert_array_equal(list(catalogue.state().history.values()), [[0, 5], [np.nan, -2]])


def test_noise_does_not_shorten_the_pace():
    rng = np.random.default_rng(5)
    assert correlation_time(slow(rng, 20_000, 20) + rng.normal(size=(20_000, 2))) == pytest.approx(20, rel=0.2)
