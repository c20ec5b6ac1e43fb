"""The numerical parts of the soft sensor, against what they must equal."""

import numpy as np
import pytest
from msgspec.structs import astuple
from scipy.optimize import approx_fprime
from scipy.stats import truncnorm

from coincide.fusion.analysis.readouts import lags, tuning
from coincide.fusion.analysis.readouts.ensemble import consult, fit_ensemble
from coincide.fusion.analysis.readouts.examples import blocks_of_time
from coincide.fusion.analysis.readouts.feature_rows import flattened
from coincide.fusion.analysis.readouts.gaussian_process import GaussianProcess
from coincide.fusion.analysis.readouts.level_history import MIN_ROWS, LevelHistory
from coincide.fusion.analysis.readouts.views import tower_view
from coincide.fusion.stored.soft_sensors import Observations
from coincide.fusion.values import NS_PER_S
from tests.fusion.analysis.readouts.feed import Feed

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(20, 3))
SEEN = Observations(np.arange(20) * 3600 * NS_PER_S, POINTS, np.sin(POINTS[:, :1]), np.zeros(20))
PRIOR = tuning.RelevancePrior(np.zeros(3), RNG.normal(size=(3, 2)))
KERNEL, _ = tuning.tune(SEEN, 0 * POINTS, PRIOR, 3600, steps=0)


def first(count):
    return GaussianProcess(KERNEL, Observations(*(column[:count] for column in astuple(SEEN))))


def test_the_gradient_of_the_posterior_is_its_slope():
    posterior = tuning._Posterior(SEEN, 0.3 * (POINTS > 1), PRIOR, 3600)
    scores = np.random.default_rng(1).normal(0, 0.5, len(tuning.PRIORS) + 2)
    slope = approx_fprime(scores, lambda at: posterior(at)[0], 1e-6)
    np.testing.assert_allclose(posterior(scores)[1], slope, atol=1e-3)


def test_adding_hiding_and_holding_out_equal_a_fresh_fit():
    last = SEEN.t_ns[19:], POINTS[19:]
    added = first(19).added(*last, SEEN.targets[19:], 0, 100)
    np.testing.assert_allclose(added.predict(SEEN.t_ns, POINTS + 1).mean, first(20).predict(SEEN.t_ns, POINTS + 1).mean)
    expected = first(19).predict(*last)
    held_out = first(20).held_out(np.arange(20) == 19)
    for belief in (added.predict(*last, hidden=1), [field[19:] for field in held_out]):
        np.testing.assert_allclose(np.column_stack(belief), np.column_stack(expected))


def test_a_bound_moves_the_belief_as_cutting_it_off_would():
    last = SEEN.t_ns[19:], POINTS[19:]
    before = first(19).predict(*last)
    deviation = np.sqrt(before.variance.item())
    after = first(19).added(*last, before.mean - deviation, -1, 100).predict(*last)
    signal_share = 1 - KERNEL.noise / before.variance.item()
    assert (after.mean - before.mean).item() == pytest.approx(
        signal_share * deviation * truncnorm.mean(-9, -1), rel=1e-3
    )


def test_windows_skip_unread_rows_and_stop_at_an_outage():
    levels = np.arange(600.0)[:, None] * [1, 1]
    levels[[596, 599], 1] = np.nan
    t_ns = np.arange(600) * NS_PER_S
    (means,) = lags.window_means(levels, t_ns, np.array([599]), NS_PER_S)
    np.testing.assert_allclose(means[0], 599 - lags.MIDDLES)
    assert means[1, :3].tolist() == [598, 598, 597]
    t_ns[596:] += 86_400 * NS_PER_S
    assert lags.window_means(levels, t_ns, np.array([599]), NS_PER_S)[0, 0, 2:].tolist() == [596.5] * 11


def test_a_past_moment_has_the_features_that_its_row_had():
    feed = Feed(lab="reference")
    feed.play(0, 1153)
    features = feed.frames.features
    then = flattened(features, np.array([features.length - 1]))
    feed.play(1153, 1500)
    np.testing.assert_allclose(feed.past.features_at(1152), then, atol=1e-5)


@pytest.mark.parametrize(("cycle_rows", "reaches_far"), [(2000, True), (7, False)])
def test_the_history_reaches_only_as_far_as_it_is_true(cycle_rows, reaches_far):
    numbers = np.arange(10 * MIN_ROWS)
    levels = np.sin(2 * np.pi * numbers / cycle_rows)[:, None]
    history = LevelHistory({}, 0)
    history.add({"t_ns": numbers * NS_PER_S, "segment": 0 * numbers, "number": numbers, "levels": levels})
    oldest = numbers[-1] - history.reach_ns(NS_PER_S) // NS_PER_S
    assert len(history) <= MIN_ROWS
    assert (oldest < 5 * MIN_ROWS) == reaches_far
    wanted = np.linspace(oldest, numbers[-1], 50).astype(int)
    assert history.find(wanted * NS_PER_S, NS_PER_S).tolist() == wanted.tolist()
    assert np.abs([history.window(number)[1][-1] - levels[number] for number in wanted]).mean() < 0.05
    assert history.find(np.array([(oldest - 3) * NS_PER_S]), NS_PER_S) == -1


def test_a_view_that_has_seen_no_variation_still_fits_values_that_come_later():
    rows = np.zeros((30, 8))
    view = tower_view(rows, 0, 4)
    rows[20:] = 1
    targets = rows[:, :1].astype(np.float32)
    ensemble, _ = fit_ensemble([view], rows, targets, blocks_of_time(30), classes=False)
    assert consult(ensemble, rows).guess == pytest.approx(targets, abs=0.05)
