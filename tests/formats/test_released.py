"""What a release stored opens in every later one. These files are never rewritten: a new version gets a new file."""

from pathlib import Path

import numpy as np

from coincide.adapters.checkpoints import read_checkpoint
from coincide.adapters.recordings import open_recording
from coincide.daemon.replay import align
from coincide.fusion import runs
from tests.learning.rigs import Run, cheap, r2, small_rig

HERE = Path(__file__).parent


def test_a_checkpoint_of_format_1_serves_and_learns_on():
    # It holds the first 60 s of this rig, and a moment named "early".
    rig, saved = small_rig(90), read_checkpoint(HERE / "checkpoint-1.safetensors")
    run = Run(cheap(rig), saved).play(rig, 60)
    assert run.rows[0].space == saved["lineage"]["space"]
    assert run.rows[0].verdict == "shared"
    assert set(run.rows[0].similarity) == {"early"}
    assert run.rows[-1].model > run.rows[0].model
    assert r2(rig, run.between(60, 85), run.between(85, 90)) > 0.7


def test_a_capture_of_format_1_gives_its_tuples():
    # It holds 40 samples of each sensor, at 10 Hz, whose values count them.
    batches = []
    align(open_recording([HERE / "capture-1.mcap"], overrides=["sensors.b.offset_s=auto"]), [batches.append])
    tuples = runs.join(batches)
    np.testing.assert_array_equal(tuples.t_ns, np.arange(40) * 10**8)
    np.testing.assert_array_equal(tuples.tracks["a"].samples, np.arange(40)[:, None] * [1, -1])
    np.testing.assert_array_equal(tuples.tracks["b"].samples, np.arange(40))
