"""Feed, save, load, feed: the rows are those of a pipeline that never stopped."""

import numpy as np
import pytest

from coincide import Pipeline
from coincide.adapters.checkpoints import read_checkpoint
from coincide.adapters.results import concatenated
from tests.fusion.rigs import Run, cheap, small_rig

pytestmark = pytest.mark.slow

RIG = small_rig(60, rates_hz=(20, 13))
KINDS = {
    "matched": {},
    "dejittered": {"a": {"dejitter": True}, "b": {"dejitter": True}},
    "windowed": {"a": {"window_s": 0.5}, "b": {"window_s": 0.5}},
    "held": {"b": {"hold": True}},
}


def span(start_s, stop_s, names="ab"):
    parts = {}
    for name in names:
        seconds = RIG.streams[name].t_ns / 1e9
        kept = (seconds >= start_s) & (seconds < stop_s)
        parts[name] = seconds[kept], RIG.streams[name].data[kept]
    return parts


def restarted(pipeline, folder):
    pipeline.save(folder / "state.safetensors")
    return Pipeline.load(folder / "state.safetensors")


def trained(sensors=None):
    pipeline = Pipeline(cheap(RIG, sensors).of_the_rows())
    pipeline.feed(span(0, 30))
    return pipeline


@pytest.mark.parametrize("kind", KINDS)
def test_no_row_is_lost_or_repeated_and_no_sensor_goes_missing(kind, tmp_path):
    steady = trained(KINDS[kind])
    resumed = restarted(steady, tmp_path)
    expected = []
    found = []
    for start_s in 30 + 1.37 * np.arange(5):
        samples = span(start_s, start_s + 1.37, "a" if kind == "held" else "ab")
        expected.append(steady.feed(samples))
        found.append(resumed.feed(samples))
        resumed = restarted(restarted(resumed, tmp_path), tmp_path)
    expected = concatenated([*expected, steady.finish()])
    found = concatenated([*found, resumed.finish()])

    assert len(found["t_ns"]) == len(expected["t_ns"]) > 50
    np.testing.assert_allclose(found["t_ns"], expected["t_ns"], rtol=0, atol=10**7 if kind == "dejittered" else 0)
    for column in ("z.a", "z.b"):
        np.testing.assert_array_equal(np.isfinite(found[column]), np.isfinite(expected[column]))


def test_a_sensor_that_was_fed_ahead_and_a_label_still_wait(tmp_path):
    config = cheap(RIG).of_the_rows()
    pipeline = Pipeline(config | {"sensors": config["sensors"] | {"duty": {"role": "label"}}})
    pipeline.feed(span(0, 40, "a") | span(0, 30, "b") | {"duty": ([35.0], ["idle"])})
    resumed = restarted(pipeline, tmp_path)

    np.testing.assert_array_equal(resumed.feed(span(30, 40, "b"))["t_ns"], pipeline.feed(span(30, 40, "b"))["t_ns"])
    assert resumed.status()["sensors"]["duty"]["received"] == 1


def test_a_slow_table_with_fractional_stamps_keeps_every_row(tmp_path):
    rng = np.random.default_rng(0)
    seconds = 0.37 + 60 * np.arange(710)
    values = np.cumsum(rng.normal(size=(710, 1)), 0) + rng.normal(size=(710, 3))

    def table(start, stop):
        return {name: (seconds[start:stop], values[start:stop, k]) for k, name in enumerate("abc")}

    pipeline = Pipeline({"learning": {"dims": 2}, "sensors": {name: {"hidden": [8]} for name in "abc"}})
    parts = [pipeline.feed(table(0, 600))]
    pipeline.freeze()
    for start in range(600, 710, 22):
        pipeline = restarted(pipeline, tmp_path)
        parts.append(pipeline.feed(table(start, start + 22)))
    t_ns = concatenated([*parts, pipeline.finish()])["t_ns"]

    np.testing.assert_allclose(t_ns[-120:] / 1e9, seconds[-120:])


def test_the_samples_of_a_dead_sensor_do_not_pile_up(tmp_path):
    pipeline = trained()
    seconds, samples = span(30, 60)["b"]
    pipeline.feed(span(30, 60, "a") | {"b": (seconds, samples * np.nan)})
    pipeline.save(tmp_path / "state.safetensors")

    pending = read_checkpoint(tmp_path / "state.safetensors").pending
    assert sum(len(block.t_ns) for block in pending.blocks["b"]) < 10


def test_another_recording_gets_no_row_of_the_first(tmp_path):
    resumed = restarted(trained(), tmp_path)
    rows = concatenated([resumed.feed(span(0, 5)), resumed.finish()])

    assert len(rows["t_ns"]) > 50
    assert rows["t_ns"].max() < 5e9


def test_nothing_waits_after_the_end(tmp_path):
    pipeline = trained(KINDS["windowed"])
    pipeline.finish()

    assert not len(restarted(pipeline, tmp_path).finish()["t_ns"])


def test_a_daemon_takes_over_the_model_and_leaves_the_waiting_samples(tmp_path):
    pipeline = trained()
    pipeline.save(tmp_path / "state.safetensors")
    saved = read_checkpoint(tmp_path / "state.safetensors")
    core = Run(cheap(RIG), saved).play(RIG, 30, 35).core

    assert saved.pending.blocks
    assert core.status().as_tree()["space"] == pipeline.status()["space"]
    assert core.checkpoint().pending is None
