import csv
import json

import numpy as np
import pyarrow.parquet
import pytest

from coincide.adapters.results import as_json, rows_file
from coincide.errors import UserError

ROWS = {
    "t_ns": 2**62 + np.arange(9000),
    "z": np.random.default_rng(0).normal(size=(9000, 2)).astype(np.float32),
    "verdict": np.array(["shared", 'a "b", c', "learning"] * 3000, "U32"),
}
EMPTY = {key: array[:0] for key, array in ROWS.items()}


def load(path):
    if path.suffix == ".npz":
        return dict(np.load(path, allow_pickle=False))
    if path.suffix == ".csv":
        header, *rows = csv.reader(path.read_text().splitlines())
        flat = {key: [row[index] for row in rows] for index, key in enumerate(header)}
    else:
        flat = pyarrow.parquet.read_table(path).to_pydict()
    flat["z"] = list(zip(flat.pop("z[0]"), flat.pop("z[1]"), strict=True))
    return {key: np.array(flat[key], like.dtype).reshape(-1, *like.shape[1:]) for key, like in EMPTY.items()}


@pytest.mark.parametrize("count", [0, 9000])
@pytest.mark.parametrize("suffix", ["npz", "csv", "parquet"])
def test_rows_come_back_exactly(tmp_path, suffix, count):
    path = tmp_path / f"out.{suffix}"
    with rows_file(path, EMPTY) as write:
        for start in range(0, count, 900):
            write({key: array[start : start + 900] for key, array in ROWS.items()})
    loaded = load(path)
    for key, array in ROWS.items():
        np.testing.assert_array_equal(loaded[key], array[:count], strict=True)
    assert list(tmp_path.iterdir()) == [path]


def test_a_run_that_fails_leaves_the_earlier_result(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), rows_file(path, EMPTY) as write:  # noqa: PT012
        write(ROWS)
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(("name", "message"), [("out.xlsx", "Use .npz"), ("nowhere/out.npz", "cannot be written")])
def test_a_wrong_path_is_refused_before_the_work(tmp_path, name, message):
    with pytest.raises(UserError, match=message), rows_file(tmp_path / name, EMPTY):
        pytest.fail("the work began")


def test_the_summary_is_strict_json():
    assert json.loads(as_json({"events": [{"value": float("nan")}]})) == {"events": [{"value": None}]}


def test_a_column_that_comes_late_is_empty_until_then(tmp_path):
    with rows_file(tmp_path / "out.npz", EMPTY) as write:
        write(ROWS)
        write({key: array[:2] for key, array in ROWS.items()} | {"x": np.ones((2, 3)), "label": np.array(["a", "bcd"])})
    rows = np.load(tmp_path / "out.npz")
    np.testing.assert_array_equal(rows["x"][-3:, 0], [np.nan, 1, 1])
    assert rows["label"][-3:].tolist() == ["", "a", "bcd"]


def test_a_label_never_becomes_a_formula(tmp_path):
    with rows_file(tmp_path / "out.csv", {}) as write:
        write({"label": np.array(["=1+1", "calm"]), "x": np.array([-1, 2])})
    assert (tmp_path / "out.csv").read_text() == "label,x\n'=1+1,-1\ncalm,2\n"
