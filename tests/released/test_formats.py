"""What a release stored opens in every later one. These files are never rewritten: a new version gets a new file."""

import lzma
from pathlib import Path

import numpy as np
import pytest

from coincide import Pipeline
from coincide.adapters.checkpoints import read_checkpoint
from coincide.adapters.recordings import open_recording
from coincide.fusion import runs
from coincide.offline.replay import align
from tests.fusion.rigs import Run, cheap, r2, small_rig
from tests.released.plants import BIAS, PLANTS, ROWS, SAVED_ROWS

HERE = Path(__file__).parent


@pytest.mark.slow
def test_a_checkpoint_of_format_1_serves_and_learns_on():
    # It holds the first 60 s of this rig, and a moment named "early".
    rig, saved = small_rig(90), read_checkpoint(HERE / "checkpoint-1.safetensors")
    run = Run(cheap(rig), saved).play(rig, 60)
    assert run.rows[0].space == saved.versions.space
    assert run.rows[0].verdict == "shared"
    assert set(run.rows[0].named("similarity")) == {"early"}
    assert run.rows[-1].model > run.rows[0].model
    assert r2(rig, run.between(60, 85), run.between(85, 90)) > 0.7


def test_a_capture_of_format_1_gives_its_tuples():
    # It holds 40 samples of each sensor, at 10 Hz, whose values count them.
    batches = []
    align(open_recording([HERE / "capture-1.mcap"], overrides=["sensors.b.offset_s=auto"]), [batches.append])
    tuples = runs.join(batches)
    np.testing.assert_array_equal(tuples.t_ns, np.arange(40) * 10**8)
    np.testing.assert_array_equal(tuples.sensors["a"].samples, np.arange(40)[:, None] * [1, -1])
    np.testing.assert_array_equal(tuples.sensors["b"].samples, np.arange(40))


def test_a_settled_checkpoint_of_format_1_gives_the_rows_that_its_release_gave():
    # It holds the first 120 s of this rig, with a window on b, two named moments and a relation.
    rig, saved = small_rig(130), read_checkpoint(HERE / "checkpoint-1-settled.safetensors")
    config = cheap(rig, {"b": {"window_s": 0.5, "filters": 2, "hidden": [8]}})
    run = Run(config, saved, frozen=True).play(rig, 120, 123)
    with np.load(HERE / "checkpoint-1-settled-rows.npz") as then:
        np.testing.assert_allclose(np.concatenate([rows.z for rows in run.rows]), then["z"], atol=1e-4)
        np.testing.assert_allclose(np.concatenate([rows.agreement for rows in run.rows]), then["agreement"], atol=0.02)
        # Marks are fitted anew on opening, and that fit magnifies the rounding of each CPU's kernels.
        similarity = np.concatenate([rows.columns["similarity.one"] for rows in run.rows])
        assert np.abs(similarity - then["one"]).mean() < 0.1 * then["one"].std()
    status = run.core.status().as_tree()
    assert (status["space"], status["model"], status["armed"]) == ("391aefc1f3577a8a", 1020, True)
    assert (status["learning"]["buffer_tuples"], status["learning"]["steps"]) == (2175, 3105)
    assert len(status["marks"]["relations"]) == 1
    run.core.analyzer.rollback()


def test_a_capture_of_format_1_keeps_what_the_daemon_knew_when_it_began():
    # The daemon had made four segments before, with b as the lead, and had found b's clock 0.7 s ahead.
    batches = []
    summary = align(open_recording([HERE / "capture-1-resumed.mcap"]), [batches.append])
    tuples = runs.join(batches)
    assert (summary["lead"], tuples.segment, len(tuples.t_ns)) == ("b", 5, 60)
    np.testing.assert_array_equal(tuples.sensors["a"].samples, tuples.sensors["b"].samples)


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTS)
def test_a_checkpoint_of_format_2_opens_whole_and_gives_the_rows_that_its_release_gave(name, tmp_path):
    plant, path = PLANTS[name], tmp_path / "plant.safetensors"
    path.write_bytes(lzma.decompress((HERE / f"checkpoint-2-{name}.safetensors.xz").read_bytes()))
    pipeline = Pipeline.load(path)
    pipeline.freeze()
    rows = pipeline.feed(plant.samples(SAVED_ROWS, ROWS))
    with np.load(HERE / f"checkpoint-2-{name}-rows.npz") as stored:
        then = dict(stored)

    assert then.keys() <= rows.keys()
    for column in ("t_ns", "space", "model", "verdict"):
        np.testing.assert_array_equal(rows[column], then[column])
    # The sensors' weights in z go on adapting in a frozen rig, so only its first row must be the same.
    # A bundle reads the expected value of its faulty tag, which is fitted anew.
    tolerance = 0.05 if name == "bundled" else 1e-4
    np.testing.assert_allclose(rows["z"][0], then["z"][0], atol=tolerance)
    for column in (column for column in then if column.startswith("z.")):
        np.testing.assert_allclose(rows[column], then[column], atol=tolerance)
    assert np.corrcoef(rows["variable.s4_1"][4:], then["variable.s4_1"][4:])[0, 1] > 0.99
    assert np.abs(rows["expected.t1"][:, 0] - plant.true[SAVED_ROWS:, 1]).mean() < 0.05 * BIAS
    errors = [np.abs(each["readout.assay"] - plant.assay[SAVED_ROWS:]).mean() for each in (rows, then)]
    assert errors[0] < 1.5 * errors[1]
    assert (rows["readout.duty"] == plant.duty[SAVED_ROWS:]).mean() > 0.85

    status = pipeline.status()
    assert [tag for tag in plant.tags if status["sensors"][tag]["changed"]] == ["t1"]
    assert status["sensors"]["t1"]["deviation"] == pytest.approx(BIAS, rel=0.1)
    assert status["armed"]
    assert [status["readouts"][read_out]["values"] for read_out in ("assay", "duty")] == [40, 40]
    assert {label: len(moments) for label, moments in status["marks"]["names"].items()} == {"early": 2, "late": 1}
    assert (len(status["marks"]["relations"]), status["marks"]["unreadable"]) == (1, 0)
    assert status["learning"]["buffer_tuples"] == {"plant": 370, "bundled": 382}[name]
    assert not [event for event in status["events"] if event["kind"] in ("disagrees", "agrees", "settings", "space")]
