"""The papers' benchmark borrows the product's training loop for a rival, so it must keep up with that loop."""

import numpy as np

from benchmarks.papers.common_variable import DEEP_CCA_STEPS
from benchmarks.papers.rivals import deep_cca


def test_deep_cca_finds_what_two_views_share():
    rng = np.random.default_rng(0)
    common = rng.normal(size=(600, 1))
    views = [(common + rng.normal(0, 0.2, (600, 3))).astype(np.float32) for _ in range(2)]
    first, second = deep_cca(views, views, hidden=(8,), dims=1, steps=DEEP_CCA_STEPS, seed=0)
    assert abs(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) > 0.9
