import numpy as np
import pandas as pd
import pytest

from coincide import Pipeline
from coincide.adapters.recordings import Recording
from coincide.adapters.results import concatenated
from coincide.errors import UserError
from coincide.estimators.blocks import as_block, as_numbers
from coincide.offline.replay import replay
from tests.fusion.rigs import cheap, small_rig

RIG = small_rig(75, rates_hz=(20, 13))
CONFIG = cheap(RIG).of_the_rows()


def span(start_s, stop_s, names="ab"):
    kept = {name: (t >= start_s * 1e9) & (t < stop_s * 1e9) for name, (t, _, _) in RIG.streams.items()}
    return {name: (RIG.streams[name].t_ns[kept[name]] / 1e9, RIG.streams[name].data[kept[name]]) for name in names}


def frames(start_s, stop_s):
    return {
        name: pd.DataFrame(x, pd.to_datetime(t, unit="s", utc=True), [f"{name}{i}" for i in range(x.shape[1])])
        for name, (t, x) in span(start_s, stop_s).items()
    }


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    pipeline, path = Pipeline(CONFIG), tmp_path_factory.mktemp("pipeline") / "model.safetensors"
    rows = pipeline.feed(frames(-1, 70))
    pipeline.save(path)
    return pipeline, rows, path


def assert_same(rows, others):
    assert rows.keys() == others.keys()
    for key, column in rows.items():
        if column.dtype.kind == "f":  # A product of matrices rounds differently for another number of rows.
            # The weakest variables are small differences of the towers' estimates, and magnify that a thousandfold.
            tolerance = 1e-2 if key.startswith("variable.") else 1e-3
            np.testing.assert_allclose(column, others[key], atol=tolerance, err_msg=key)
        else:
            np.testing.assert_array_equal(column, others[key], err_msg=key)


@pytest.mark.slow
def test_the_rows_are_those_of_replay_however_the_input_is_cut():
    replayed = []
    streams = {
        name: block._replace(t_ns=block.t_ns[:400], data=block.data[:400]) for name, block in RIG.streams.items()
    }
    replay(Recording.of(cheap(RIG), streams), [lambda rows: replayed.append(rows.table())])
    pipeline, rng, parts = Pipeline(CONFIG), np.random.default_rng(0), []
    cuts = {name: np.split(np.arange(400), np.sort(rng.choice(np.arange(1, 400), 30, replace=False))) for name in "ab"}
    for name in rng.permutation(list("ab" * 31)):
        rows = cuts[name].pop(0)
        parts.append(pipeline.feed({name: (streams[name].t_ns[rows] / 1e9, streams[name].data[rows])}))
    assert len(concatenated(replayed)["z"]) > 50
    assert_same(concatenated([*parts, pipeline.finish()]), concatenated(replayed))


def test_the_first_feed_names_the_sensors_and_a_frame_its_channels():
    pipeline = Pipeline()
    assert pipeline.feed(frames(0, 1))["z.b"].shape == (0, 16)
    assert pipeline.status()["sensors"]["a"]["channels"][:2] == ["a0", "a1"]


def test_the_holes_of_a_frame_with_nullable_types_are_missing_values():
    frame = pd.DataFrame({"count": [1, None], "is_on": [None, True], "flow": [0.5, None]}).convert_dtypes()
    np.testing.assert_array_equal(as_numbers("a", as_block("a", frame)).data, [[1, np.nan, 0.5], [np.nan, 1, np.nan]])


@pytest.mark.slow
def test_a_saved_one_is_shared_and_armed_from_its_first_row(learned):
    pipeline, rows, path = learned
    loaded = Pipeline.load(path)
    loaded.freeze()
    later = loaded.feed(frames(70, 72))
    assert (set(later["space"]), set(later["verdict"])) == ({rows["space"][-1]}, {"shared"})
    assert loaded.status()["armed"]
    assert loaded.status()["shared_dims"] == pipeline.status()["shared_dims"]


@pytest.mark.slow
def test_a_silent_sensor_holds_up_no_row(learned):
    pipeline = Pipeline.load(learned[2])
    assert not len(pipeline.feed(span(70, 71, "a"))["z"])
    assert len(pipeline.feed(span(71, 75, "a") | {"b": ([], [])})["z"]) > 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.iloc[:, ::-1], "columns of b"),
        (lambda frame: frame.iloc[::-1], "time of b goes back"),
        (lambda frame: frame.to_numpy(), "Give .seconds, samples."),
        (lambda frame: frame.assign(b0="high"), "more than numbers"),
        (lambda frame: (np.full(len(frame), np.nan), frame.to_numpy()), "times of b"),
        (lambda frame: (np.arange(3), frame.to_numpy()), "one for each"),
    ],
)
def test_bad_input_is_refused_and_nothing_of_that_call_is_taken(learned, spoil, message):
    pipeline, sound = Pipeline.load(learned[2]), frames(70, 72)
    with pytest.raises(UserError, match=message):
        pipeline.feed(sound | {"b": spoil(sound["b"])})
    assert_same(pipeline.feed(sound), Pipeline.load(learned[2]).feed(sound))
