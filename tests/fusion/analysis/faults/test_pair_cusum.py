import numpy as np

from coincide.fusion.analysis.faults.domain import Excuses
from coincide.fusion.analysis.faults.pair_cusum import PairCusum
from coincide.fusion.analysis.sharing.history import EstimatePoints, PairDistances

POINTS_PER_LAG = 32


def test_a_close_pair_breaks_soon_when_one_estimate_shrinks_to_noise_about_the_centre():
    """Its distances are then half those of lagged points, so many lie under them by chance."""
    rng = np.random.default_rng(0)
    cusum = PairCusum(2, sensitivity=1)
    pair = ~np.eye(2, dtype=bool)
    none = np.zeros((2, 2), bool)

    def play(lags, gain, noise):
        for _ in range(4 * lags):
            hidden, other = rng.standard_normal((2, 8, 8))
            estimates = np.stack([hidden, gain * hidden + noise * rng.standard_normal((8, 8))])
            lagged = PairDistances.of(np.stack([hidden, other]))
            points = EstimatePoints(np.arange(8), 1 / POINTS_PER_LAG, estimates, PairDistances.of(estimates), lagged)
            cusum.add(points, window_lags=1, valued=pair, resting=none, excuses=Excuses(none, none))

    play(50, gain=1, noise=0.08)
    assert not cusum.broken.any()
    play(3, gain=0.15, noise=0.3)
    assert cusum.broken[0, 1]
