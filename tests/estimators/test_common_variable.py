import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from coincide import CommonVariable
from coincide.errors import UserError

QUICK = {"steps": 200, "hidden": (32, 32), "batch_size": 64, "random_state": 0}


def rig(rows, seed):
    """A common variable that one sensor sees as a radius, which no linear map can read."""
    rng = np.random.default_rng(seed)
    common, angle, own = rng.uniform((0, 0, 0), (1, 2 * np.pi, 1), (rows, 3)).T
    ring = (1 + common[:, None]) * np.column_stack([np.cos(angle), np.sin(angle)])
    return [ring, np.column_stack([common + own, own])], common


TRAIN, _ = rig(2000, 0)
TEST, COMMON = rig(500, 1)


@pytest.fixture(scope="module")
def model():
    return CommonVariable(loss="siamese", **QUICK).fit(TRAIN)


@pytest.mark.slow
def test_the_default_keeps_towers_that_are_not_linear_where_it_must():
    fitted = CommonVariable(steps=200, random_state=0).fit(TRAIN)
    assert fitted.score(TEST) > 0.8
    assert fitted.pair_auc_ > 0.9


@pytest.mark.slow
def test_invariance_to_a_shift_is_solved_for_unseen_patterns():
    rng = np.random.default_rng(0)
    patterns = rng.normal(size=(1500, 12, 10))
    one, other = (np.array([np.roll(each, rng.integers(10), axis=1) for each in patterns]) for _ in range(2))
    fitted = CommonVariable(loss="siamese", steps=20, random_state=0).fit([one[:1000], other[:1000]])
    assert fitted.score([one[1000:], other[1000:]]) > 0.995
    z, shifted = (fitted.transform([x[1000:], None])[0] for x in (one, other))
    assert np.abs(z - shifted).max() < 0.05 * z.std(axis=0).max()


@pytest.mark.slow
def test_predict_is_the_papers_threshold(model):
    x = [TEST[0], np.roll(TEST[1], 1, axis=0)]
    z1, z2 = model.transform(x)
    assert 0 < model.predict(x).mean() < 0.5
    np.testing.assert_array_equal(model.predict(x), expit(np.square(z1 - z2).sum(axis=1)) < 0.75)


@pytest.mark.slow
def test_none_skips_a_sensor(model):
    skipped, alone = model.transform([None, TEST[1]])
    assert skipped is None
    np.testing.assert_array_equal(alone, model.transform(TEST)[1])


@pytest.mark.slow
def test_search_finds_the_other_sensors_samples_with_the_same_common_variable(model):
    rows, distances = model.search([TEST[0][:100], None], [None, TEST[1][100:]], k=3)
    assert rows.shape == (100, 3)
    assert (np.diff(distances) >= 0).all()
    assert np.abs(COMMON[100:][rows] - COMMON[:100, None]).mean() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("method", ["diffusion", "pca"])
def test_the_reduced_embedding_follows_the_common_variable(model, method):
    line = model.reduce(model.transform(TEST)[0], 1, method)
    assert abs(np.corrcoef(line[:, 0], COMMON)[0, 1]) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [
        {"tower": "mlp", "optimiser": "sgd", "rate": 0.3, "dropout": 0.02, "steps": 400},
        {"tower": "mlp", "optimiser": "lbfgs", "pretrain_steps": 50, "weight_penalty": 1e-6, "steps": 100},
    ],
)
def test_the_papers_training_learns(params):
    fitted = CommonVariable(loss="siamese", **QUICK | params).fit(TRAIN)
    assert fitted.score(TEST) > 0.8
    assert fitted.set_params(steps=5).partial_fit(TRAIN).score(TEST) > 0.8


@pytest.mark.slow
def test_alpha_and_beta_trade_the_two_kinds_of_error(model):
    lenient, strict = (CommonVariable(loss="siamese", **QUICK, **{key: 30}).fit(TRAIN) for key in ("alpha", "beta"))
    mixed = [TEST[0], TEST[1][::-1]]
    assert lenient.predict(mixed).mean() > model.predict(mixed).mean() > strict.predict(mixed).mean()


@pytest.mark.slow
def test_given_negatives_decide_what_is_told_apart():
    common = np.random.default_rng(0).normal(size=(1500, 2))
    first_differs, second_differs = common[::-1] * [1, 0] + common * [0, 1], common[::-1] * [0, 1] + common * [1, 0]
    fitted = CommonVariable(loss="siamese", weight_penalty=1e-3, **QUICK)
    fitted.fit([common, common], negatives=[common, first_differs])
    assert fitted.score([common, common], negatives=[common, first_differs]) > 0.85
    assert fitted.score([common, common], negatives=[common, second_differs]) < 0.6


@pytest.mark.slow
def test_any_type_unit_and_shape_of_sample(tmp_path):
    rng = np.random.default_rng(0)
    common = rng.uniform(0, 1, 600)
    windows = np.sin(np.arange(32)[:, None] * common[:, None, None] / 4)
    sensors = [1e12 + common, (2**50 + 1000 * common).astype(np.int64), np.exp(1j * common), windows]
    fitted = CommonVariable(**QUICK | {"steps": 80}, dims=3).fit(sensors)
    assert [z.shape for z in fitted.transform(sensors)] == [(600, 3)] * 4
    assert fitted.towers_[3].kind == "window"
    fitted.save(tmp_path / "model")
    np.testing.assert_array_equal(CommonVariable.load(tmp_path / "model").transform(sensors), fitted.transform(sensors))
    for x in range(1, 4):
        assert fitted.score([each if index in (0, x) else None for index, each in enumerate(sensors)]) > 0.75


@pytest.mark.slow
def test_unrelated_sensors_score_at_chance():
    assert abs(CommonVariable(**QUICK).fit([TRAIN[0], TRAIN[1][::-1]]).pair_auc_ - 0.5) < 0.1


@pytest.mark.slow
def test_partial_fit_gathers_what_no_one_part_shows():
    fitted, scores = CommonVariable(**QUICK | {"steps": 15}), []
    for start in range(0, 1000, 100):
        scores.append(fitted.partial_fit([x[start : start + 100] for x in TRAIN]).score(TEST))
    assert scores[0] < 0.7 < 0.8 < scores[-1]
    assert fitted.n_samples_seen_ == 1000
    with pytest.raises(UserError, match="dims is 3, but the towers have 16"):
        fitted.set_params(dims=3).partial_fit(TRAIN)


@pytest.mark.slow
def test_partial_fit_does_not_spoil_linear_towers():
    common, one, other = np.random.default_rng(0).normal(size=(3, 1100, 2))
    x = [np.hstack([common + 10 * one, one]), np.hstack([other, common - 10 * other])]
    fitted = CommonVariable(steps=5, random_state=0).fit([each[:500] for each in x])
    fitted.partial_fit([each[500:600] for each in x])
    assert fitted.score([each[600:] for each in x]) > 0.97


def test_transform_gives_each_sensor_a_frame_with_its_own_index():
    fitted = clone(CommonVariable(**QUICK | {"steps": 1}, dims=2).set_output(transform="pandas"))
    fitted.fit([pd.DataFrame(TRAIN[0], columns=["x", "y"]), TRAIN[1]])
    z1, z2 = fitted.transform([pd.DataFrame(TEST[0][:2], ["p", "q"], ["x", "y"]), TEST[1][:3]])
    assert (list(z1.index), list(z2.index)) == (["p", "q"], [0, 1, 2])
    assert list(z1.columns) == list(fitted.get_feature_names_out()) == ["commonvariable0", "commonvariable1"]
    assert fitted.feature_names_in_[1] is None


@pytest.mark.slow
def test_only_false_pairs_may_have_different_indexes(model):
    one, other = map(pd.DataFrame, TEST)
    assert model.score([one, other], negatives=[one, other[::-1]]) > 0.8
    with pytest.raises(UserError, match=r"among\[0\] and among\[1\] have different indexes"):
        model.search([one, None], [one, other[::-1]])


def test_swapped_series_are_noticed():
    one, other = pd.Series(COMMON, name="amps"), pd.Series(-COMMON, name="flow")
    with pytest.raises(UserError, match=r"Missing: \['amps'\]. Unknown: \['flow'\]"):
        CommonVariable(**QUICK | {"steps": 1}).fit([one, other]).score([other, one])


@pytest.mark.slow
def test_it_follows_scikit_learns_conventions(model):
    check_is_fitted(model)
    before = torch.get_rng_state()
    twin = pickle.loads(pickle.dumps(clone(model).fit(TRAIN)))
    assert torch.equal(torch.get_rng_state(), before)
    np.testing.assert_array_equal(twin.transform(TEST), model.transform(TEST))


@pytest.mark.parametrize(
    ("params", "x", "message"),
    [
        ({}, TRAIN[0], "list of two or more"),
        ({}, [TRAIN[0], None], "at least 2"),
        ({}, [TRAIN[0], TRAIN[1][1:]], r"\[2000, 1999\] rows"),
        ({}, [x[:3] for x in TRAIN], "at least 8"),
        ({}, [TRAIN[0], TRAIN[1] * np.nan], r"X\[1\]\[0, 0\] is not finite"),
        ({"loss": "triplet"}, TRAIN, "loss='triplet'"),
        ({"alpha": 2}, TRAIN, "alpha and beta"),
        ({"sensors": [{}, {"width": 3}]}, TRAIN, "width=3"),
        ({"optimiser": "lbfgs", "dropout": 0.1}, TRAIN, "without dropout"),
        ({"tower": "linear", "pretrain_steps": 1}, TRAIN, "plain hidden layers"),
    ],
)
def test_mistakes_are_explained(params, x, message):
    with pytest.raises(UserError, match=message):
        CommonVariable(**params).fit(x)


@pytest.mark.slow
def test_transform_refuses_another_shape(model):
    with pytest.raises(UserError, match=r"X\[0\] have the shape \(1,\), but fit was given \(2,\)"):
        model.transform([TEST[0][:, :1], None])
