import numpy as np
from click.testing import CliRunner

from coincide.cli import main

S = 10**9


def test_values_are_written_for_samples_windows_and_held_tags_but_not_for_references(tmp_path):
    t_ns, rows = np.arange(40) * S, np.arange(40)
    streams = {
        "grid": (t_ns, np.arange(160.0).reshape(40, 2, 2) + 1e7 + 0.25),
        "wave": (t_ns, rows),
        "valve": (t_ns[[0, 25]], [3, 4]),
        "lab": (t_ns[[7]], [1.5]),
    }
    arrays = {
        f"{name}.{key}": part
        for name, parts in streams.items()
        for key, part in zip(("t_ns", "data"), parts, strict=True)
    }
    np.savez(tmp_path / "rig.npz", **arrays)
    keys = ["wave.window_s=4", "valve.hold=true", "lab.role=reference"]
    words = ["align", str(tmp_path / "rig.npz"), "--values", "--out", str(tmp_path / "out.npz")]
    result = CliRunner().invoke(main, [*words, *(f"--set=sensors.{key}" for key in keys)])

    assert result.exit_code == 0, result.output
    with np.load(tmp_path / "out.npz") as out:
        assert {key.partition(".")[2] for key in out} == {"grid", "wave", "valve"}
        np.testing.assert_array_equal(out["data.grid"], streams["grid"][1].reshape(40, 4)[3:])
        np.testing.assert_array_equal(out["data.wave"], rows[3:])
        np.testing.assert_array_equal(out["data.valve"], 3 + (rows[3:] >= 25))
