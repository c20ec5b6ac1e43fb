import numpy as np
import pytest
from sklearn.decomposition import PCA

from coincide.estimators.reduction import MAX_LANDMARKS, diffusion_map, pca


def test_pca_agrees_with_scikit_learn():
    z = np.random.default_rng(0).normal(3, [1, 5, 2, 0.1], (200, 4))
    np.testing.assert_allclose(pca(z, 3), PCA(3).fit_transform(z), atol=1e-9)


def test_a_diffusion_map_unties_a_loop_that_pca_leaves_wound():
    angle = np.random.default_rng(0).vonmises(0, 0.5, 2 * MAX_LANDMARKS)
    z = np.column_stack([np.cos(angle), np.sin(angle), 1.2 * np.cos(3 * angle), 1.2 * np.sin(3 * angle)])

    def match(points):
        found = np.arctan2(*points.T)
        return max(abs(np.exp(1j * (angle + turn * found)).mean()) for turn in (1, -1))

    assert match(diffusion_map(z)) > 0.98
    assert match(pca(z)) < 0.5


@pytest.mark.parametrize("reduce", [pca, diffusion_map])
@pytest.mark.parametrize("z", [np.ones((1, 3)), np.ones((9, 3)), np.arange(2.0)[:, None]])
def test_degenerate_embeddings_give_plain_numbers(reduce, z):
    reduced = reduce(z)
    assert reduced.shape == (len(z), 2)
    assert np.abs(reduced).max() < 2
