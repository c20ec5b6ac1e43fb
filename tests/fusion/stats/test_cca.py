import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coincide.fusion.stats.cca import cca, whiten
from coincide.fusion.stats.covariance import RunningCovariance


@pytest.mark.slow
@given(st.lists(st.integers(0, 200), max_size=6))
def test_the_covariance_is_the_same_however_the_rows_are_cut(cuts):
    rows = 1e7 + np.random.default_rng(0).normal(0, 0.05, (200, 3))
    running = RunningCovariance.empty(3)
    for part in np.split(rows, sorted(cuts)):
        running = running.updated(part)
    np.testing.assert_allclose(running.covariance, np.cov(rows.T, bias=True), atol=1e-8)


def test_the_past_fades():
    running = RunningCovariance.of(np.zeros((100, 1))).updated(np.ones((100, 1)), memory_rows=10)
    assert running.mean == pytest.approx(1, abs=1e-3)


def test_whitened_rows_are_uncorrelated_and_a_constant_channel_stays_zero():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(500, 3)) @ rng.normal(size=(3, 3)), np.zeros(500)])
    white = rows @ whiten(RunningCovariance.of(rows).covariance, ridge=1e-9).matrix
    np.testing.assert_allclose(np.cov(white.T, bias=True), np.diag([1, 1, 1, 0]), atol=1e-4)


@pytest.mark.parametrize("count", [2, 3])
def test_cca_finds_a_planted_variable_with_its_correlation(count):
    rng = np.random.default_rng(0)
    common = rng.normal(size=(20_000, 1))
    sets = [
        np.hstack([common + 0.5 * rng.normal(size=common.shape), rng.normal(size=(20_000, 2))]) for _ in range(count)
    ]
    sets = [each @ rng.normal(size=(3, 3)) for each in sets]
    found = cca(RunningCovariance.of(np.hstack(sets)).covariance, [3] * count, ridge=1e-9)
    assert found.correlations[:2] == pytest.approx([0.8, 0], abs=0.03)
    assert (sets[0] @ found.weights[0][:, 0]).std() == pytest.approx(1, abs=0.03)
