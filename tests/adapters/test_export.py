import json

import numpy as np
import onnxruntime
import pytest
import torch
from click.testing import CliRunner

from coincide.adapters.checkpoints import write_checkpoint
from coincide.cli import main
from coincide.config import RigConfig
from coincide.fusion.core import Core
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.towers import ModelSnapshot, VersionsState
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.values import InputSpec

SENSORS = {
    "scalar": (InputSpec(()), {"tower": "linear"}),
    "vector": (InputSpec((5,)), {}),
    "window": (InputSpec((2,), 100, 50.0), {"window_s": 2, "band_hz": (1, 10)}),
    "spectrum": (InputSpec((2,), 100, 50.0), {"window_s": 2, "spectrum": True}),
    "camera": (InputSpec((24, 32, 3)), {}),
}
CONFIG = RigConfig.model_validate({"sensors": {name: settings for name, (_, settings) in SENSORS.items()}})


def readings(name, count):
    return np.random.default_rng(count).normal(100, 20, (count, *SENSORS[name][0].input_shape)).astype(np.float32)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    towers = Towers({name: Tower.seeded(spec, CONFIG.sensors[name], 4) for name, (spec, _) in SENSORS.items()})
    for name, tower in towers.by_name.items():
        tower.follow(torch.from_numpy(readings(name, 64)))
    versions = VersionsState(1, "space", ModelSnapshot(towers.state(), 0))
    write_checkpoint(folder / "model", Checkpoint(schema=first_schema(CONFIG).state, versions=versions))
    result = CliRunner().invoke(main, ["export", str(folder / "model"), "--out", str(folder / "onnx")])
    assert result.exit_code == 0, result.exception
    return towers.requires_grad_(False), folder / "onnx", result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", SENSORS)
@pytest.mark.parametrize("count", [1, 7])
@pytest.mark.long
def test_onnxruntime_gives_the_towers_estimates_from_raw_readings(exported, name, count):
    towers, folder, _ = exported
    x = readings(name, count)
    (z,) = onnxruntime.InferenceSession(folder / f"{name}.onnx").run(["z"], {"samples": x})
    np.testing.assert_allclose(z, towers.by_name[name](torch.from_numpy(x)), atol=1e-3)


@pytest.mark.slow
@pytest.mark.long
def test_what_must_be_done_before_a_tower_is_stated(exported):
    _, folder, words = exported
    notes = onnxruntime.InferenceSession(folder / "window.onnx").get_modelmeta().custom_metadata_map["coincide"]
    assert json.loads(notes).items() >= {"grid_hz": 50, "band_hz": [1, 10]}.items()
    assert 'samples (n, 100, 2) -> z (n, 4); windows at 50 Hz; apply {"band_hz": [1.0, 10.0]} first' in words


@pytest.mark.slow
def test_a_checkpoint_without_a_model_is_refused(tmp_path):
    write_checkpoint(tmp_path / "early", Core(CONFIG).checkpoint())
    result = CliRunner().invoke(main, ["export", str(tmp_path / "early"), "--out", str(tmp_path)])
    assert result.exit_code == 2
    assert "before any model" in result.stderr
