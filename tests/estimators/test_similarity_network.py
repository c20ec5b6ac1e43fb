import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from coincide import SimilarityNetwork
from coincide.errors import UserError
from coincide.fusion.analysis.readouts.perceptron import SquaredError


@pytest.fixture(scope="module")
def data():
    """Pairs whose class shows in one small feature, beside a huge irrelevant one and a constant."""
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=300)
    samples = np.column_stack([1e-3 * rng.normal(classes, 0.1), rng.normal(1e9, 1e4, 300), np.ones(300)])
    pairs = rng.integers(300, size=(1200, 2))
    return samples[pairs], np.equal(*classes[pairs].T)


def test_it_learns_from_few_pairs_in_any_units(data):
    pairs, alike = data
    assert SimilarityNetwork(random_state=0).fit(pairs[:60], alike[:60]).score(pairs[60:], alike[60:]) > 0.95


def test_similarity_is_symmetric_and_bounded_even_far_from_the_data(data):
    network = SimilarityNetwork(sharpness=1, max_iter=3, random_state=0).fit(*data)
    pairs = data[0] * np.random.default_rng(1).lognormal(0, [1, 1e-4, 5], data[0].shape)
    values = network.similarity(pairs)
    assert 0 <= values.min() < values.max() <= 1
    np.testing.assert_array_equal(values, network.similarity(pairs[:, ::-1]))


def test_the_gradient_is_the_errors_own():
    rng = np.random.default_rng(0)
    loss = SquaredError(*rng.normal(size=(2, 20, 3)), rng.random(20) < 0.5, twins=4, decay=0.3)
    vector = rng.normal(size=len(loss.decays))
    np.testing.assert_allclose(loss(vector)[1], approx_fprime(vector, lambda v: loss(v)[0]), atol=1e-5)


def test_contradictory_pairs_are_named_unless_closure_is_off():
    pairs, alike = [[0, 1], [7, 8], [1, 2], [2, 0]], [True, False, True, False]
    with pytest.raises(UserError, match=r"pair 3 is unlike, but the alike pairs \[2, 0\]"):
        SimilarityNetwork().fit(pairs, alike)
    assert SimilarityNetwork(closure=False, random_state=0).fit(pairs, alike).predict([[0, 1]]).all()


def test_partial_fit_equals_a_fit_on_all_the_parts(data):
    pairs, alike = data[0][:40], data[1][:40]
    network = SimilarityNetwork(max_iter=20, random_state=0)
    whole = clone(network).fit(pairs, alike)
    for part in (slice(39), slice(39, 39), slice(39, 40)):
        network.partial_fit(pairs[part], alike[part])
    np.testing.assert_array_equal(network.similarity(pairs), whole.similarity(pairs))


def test_a_contradiction_between_parts_is_refused_and_forgotten():
    network = SimilarityNetwork(random_state=0).fit([[0, 1], [7, 8], [1, 2]], [True, False, True])
    with pytest.raises(UserError, match="pair 3 is unlike"):
        network.partial_fit([[2, 0]], [False])
    assert network.partial_fit([[2, 0]], [True]).predict([[2, 0]]).all()


def test_frames_may_be_the_halves_or_the_pairs(data):
    pairs, alike = data[0][:30], pd.Series(data[1][:30])
    halves = tuple(pd.DataFrame(pairs[:, half], columns=list("abc")) for half in (0, 1))
    network = SimilarityNetwork(max_iter=20, random_state=0).fit(halves, alike)
    each = [pd.DataFrame(pair, columns=list("abc"))[list("cab")] for pair in pairs]
    np.testing.assert_array_equal(network.similarity(each), network.similarity(halves))
    with pytest.raises(UserError, match="pairs and alike have different indexes"):
        network.score(halves, alike[::-1])


def test_samples_may_be_small_integer_images():
    images = np.array([[[0, 0], [0, 9]], [[0, 0], [0, 0]], [[250, 0], [0, 9]], [[255, 0], [0, 0]]], np.uint8)
    network = SimilarityNetwork(random_state=0).fit(images[[(0, 1), (2, 3), (0, 2)]], [1, 1, 0])
    assert network.predict(images[[(1, 3), (3, 2)]]).tolist() == [False, True]


def test_scikit_learn_can_clone_and_tune_it(data):
    pairs, alike = data[0][:150], data[1][:150]
    network = SimilarityNetwork(hidden=6, random_state=3)
    assert repr(clone(network)) == "SimilarityNetwork(hidden=6, random_state=3)"
    np.testing.assert_array_equal(*(clone(network).fit(pairs, alike).similarity(pairs) for _ in range(2)))
    search = GridSearchCV(network, {"max_iter": np.array([1, 100])}, cv=2, error_score="raise").fit(pairs, alike)
    assert search.best_params_ == {"max_iter": 100}


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x, y: SimilarityNetwork(hidden=5).fit(x, y), "hidden=5.*multiple of 2"),
        (lambda x, y: SimilarityNetwork().fit(x[:, 0], y), r"shape \(1200, 3\)"),
        (lambda x, y: SimilarityNetwork().fit(x, y[1:]), "each of the 1200 pairs"),
        (lambda x, y: SimilarityNetwork().fit(x, y | True), "True and False"),
        (lambda x, y: SimilarityNetwork().fit(x * [1, np.nan, 1], y), r"pairs\[0, 0, 1\] is not finite"),
        (lambda x, y: SimilarityNetwork().similarity(x), "not fitted"),
        (lambda x, y: SimilarityNetwork(max_iter=1).fit(x[:30], y[:30]).similarity(x[..., :2]), r"given \(3,\)"),
        (lambda x, y: SimilarityNetwork().set_params(width=3), "no parameter 'width'"),
    ],
)
def test_mistakes_are_explained(data, misuse, message):
    with pytest.raises(UserError, match=message):
        misuse(*data)
