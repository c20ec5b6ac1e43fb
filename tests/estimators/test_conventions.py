"""What every estimator does. Each is given two frames whose rows belong together."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from coincide import CommonVariable, SimilarityNetwork
from coincide.errors import UserError

ONE, OTHER = (pd.DataFrame(x, columns=["amps", "bar"]) for x in np.random.default_rng(0).normal(size=(2, 64, 2)))
ALIKE = np.arange(64) % 2 == 0
SWAPPED = ["bar", "amps"]


def call(estimator, method, one=ONE, other=OTHER):
    answers = [ALIKE] if isinstance(estimator, SimilarityNetwork) and method != "predict" else []
    return getattr(estimator, method)((one, other), *answers)


def output(estimator, one=ONE, other=OTHER):
    method = estimator.transform if isinstance(estimator, CommonVariable) else estimator.decision_function
    return np.array(method((one, other)))


@pytest.fixture(
    scope="module",
    params=[
        CommonVariable(steps=2, dims=2, hidden=(8,), batch_size=32, random_state=np.int64(0)),
        SimilarityNetwork(max_iter=16, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def template(request):
    return call(clone(request.param), "fit")


@pytest.fixture
def fitted(template):
    return copy.deepcopy(template)


def test_swapped_columns_are_put_back(fitted):
    np.testing.assert_array_equal(output(fitted, ONE[SWAPPED]), output(fitted))
    assert list(np.ravel(fitted.feature_names_in_)[:2]) == ["amps", "bar"]
    twin = call(copy.deepcopy(fitted), "partial_fit", ONE, OTHER[SWAPPED])
    np.testing.assert_array_equal(output(twin), output(call(fitted, "partial_fit")))


def test_swapped_columns_are_put_back_if_they_are_only_numbered(fitted):
    one, other = ONE.to_numpy(), OTHER.to_numpy()
    call(fitted, "fit", pd.DataFrame(one), pd.DataFrame(other))
    assert not hasattr(fitted, "feature_names_in_")
    np.testing.assert_array_equal(*(output(fitted, pd.DataFrame(one)[order], other) for order in ([0, 1], [1, 0])))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (ONE[["amps"]], r"Missing: \['bar'\]. Unknown: \[\]"),
        (ONE.assign(rpm=1), r"Missing: \[\]. Unknown: \['rpm'\]"),
        (ONE[["amps", "amps"]], r"Missing: \['bar'\]. Unknown: \['amps'\]"),
        (ONE.assign(bar="high"), "numbers only"),
    ],
)
def test_other_columns_are_refused(fitted, frame, message):
    with pytest.raises(UserError, match=message):
        output(fitted, frame)


def test_repeated_names_cannot_be_reordered(fitted):
    call(fitted, "fit", *(frame[["amps", "amps", "bar"]] for frame in (ONE, OTHER)))
    with pytest.raises(UserError, match="names repeat"):
        output(fitted, ONE[["amps", "bar", "amps"]])


def test_arrays_after_frames_are_taken_by_position_with_a_warning(fitted):
    one, other = (pd.DataFrame(frame.to_numpy(), columns=[1, 0]) for frame in (ONE, OTHER))
    x = [one.to_numpy(), other.to_numpy()] if isinstance(fitted, CommonVariable) else np.stack([one, other], axis=1)
    call(fitted, "fit", one, other)
    with pytest.warns(UserWarning, match="taken by position"):
        np.testing.assert_array_equal(fitted.predict(x), call(fitted, "predict", one, other))


def test_columns_may_differ_in_type(fitted):
    mixed = ONE.assign(bar=ONE.bar > 0).astype({"amps": "Float64"})
    np.testing.assert_array_equal(output(fitted, mixed), output(fitted, mixed.astype(float)))


@pytest.mark.parametrize("method", ["fit", "partial_fit", "predict", "score"])
def test_rows_with_different_labels_are_not_paired(fitted, template, method):
    with pytest.raises(UserError, match="different indexes"):
        call(fitted, method, ONE, OTHER[::-1])
    np.testing.assert_array_equal(output(fitted), output(template))


def test_partial_fit_starts_and_goes_on_and_fit_starts_afresh(fitted, template):
    np.testing.assert_array_equal(output(call(clone(fitted), "partial_fit")), output(template))
    assert not np.array_equal(output(call(fitted, "partial_fit", 2 * ONE, 2 * ONE + 0.01)), output(template))
    np.testing.assert_array_equal(output(call(fitted, "fit")), output(template))


def test_a_loaded_estimator_is_the_same_and_learns_on_the_same(fitted, tmp_path):
    fitted.save(str(tmp_path / "saved"))
    loaded = type(fitted).load(str(tmp_path / "saved"))
    assert loaded.get_params() == fitted.get_params()
    assert call(loaded, "score") == call(fitted, "score")
    np.testing.assert_array_equal(output(loaded, ONE[SWAPPED]), output(fitted))
    np.testing.assert_array_equal(*(output(call(each, "partial_fit", 2 * ONE, 2 * OTHER)) for each in (loaded, fitted)))


def test_a_generator_is_not_saved(fitted, tmp_path):
    fitted.set_params(random_state=np.random.default_rng(0)).save(tmp_path / "saved")
    assert type(fitted).load(tmp_path / "saved").random_state is None


def test_files_that_cannot_be_used_are_explained(fitted, tmp_path):
    path = tmp_path / "saved"
    with pytest.raises(UserError, match="not fitted"):
        clone(fitted).save(path)
    with pytest.raises(UserError, match="cannot be written: No such file"):
        fitted.save(path / "below")
    with pytest.raises(UserError, match="cannot be read"):
        type(fitted).load(path)
    fitted.save(path)
    (another,) = {CommonVariable, SimilarityNetwork} - {type(fitted)}
    with pytest.raises(UserError, match=f"holds a {type(fitted).__name__}, and not a {another.__name__}"):
        another.load(path)
    sound = path.read_bytes()
    for damaged in (b"", sound[:-1], sound[:-1] + bytes([sound[-1] ^ 1])):
        path.write_bytes(damaged)
        with pytest.raises(UserError, match="is damaged"):
            type(fitted).load(path)
