import numpy as np

from coincide.fusion.stats.tracking import track_directions

SIZE = 60


def problem(values, seed=0):
    """A pair of matrices with those leading values, and its directions."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(SIZE) + 0.05 * rng.normal(size=(SIZE, SIZE))
    spectrum = np.concatenate([values, rng.uniform(-0.1, 0.1, SIZE - len(values))])
    return mixing.T * spectrum @ mixing, mixing.T @ mixing, np.linalg.inv(mixing)[:, : len(values)]


def test_it_finds_the_leading_directions_from_anywhere():
    between, within, truth = problem([0.9, 0.6, 0.3])
    directions = np.random.default_rng(1).normal(size=(SIZE, 3))
    for _ in range(3):
        directions, values = track_directions(between, within, directions, within)
    order = (-values).argsort()
    np.testing.assert_allclose(values[order], [0.9, 0.6, 0.3], atol=1e-3)
    np.testing.assert_allclose(np.abs(truth.T @ within @ directions[:, order]), np.eye(3), atol=1e-2)


def test_directions_keep_their_place_and_sign_and_equals_do_not_swirl():
    between, within, truth = problem([0.7, 0.69, 0.3])
    earlier = truth @ np.array([[0, 0.6, -0.8], [0, 0.8, 0.6], [-1, 0, 0]])
    directions, _ = track_directions(between, within, earlier + 1e-6, within)
    np.testing.assert_allclose(directions, earlier, atol=1e-3)


def test_a_direction_with_the_wrong_sign_is_passed_over():
    between, within, truth = problem([0.9, 0.6, 0.3])
    positive = problem([-1, 1, 1])[0]
    _, values = track_directions(between, within, truth[:, :2] + truth[:, 1:], positive)
    np.testing.assert_allclose(sorted(values), [0.3, 0.6], atol=1e-3)
