"""Writes a checkpoint's towers as ONNX: raw float32 `samples` go in, and that sensor's estimates `z` come out."""

import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from msgspec import to_builtins

from coincide.config.timing import FrontEndSettings
from coincide.errors import UserError, import_extra
from coincide.fusion.rig.schema import Schema
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.stored.rig import SensorRecord
from coincide.fusion.towers.towers import Tower
from coincide.fusion.values import Tree

FORMAT_VERSION = 1
OPSET = 18


def export_towers(checkpoint: Checkpoint, folder: Path) -> Iterator[str]:
    """Writes a file for each sensor, and says what it takes."""
    import_extra("onnxscript", "onnx", "Exporting to ONNX")
    versions = checkpoint.versions
    if not versions.served:
        raise UserError("The checkpoint was saved before any model was trained. Take a later one.")
    schema = Schema(checkpoint.schema)
    for name, state in versions.served.towers.items():
        tower = Tower.from_state(state).eval()
        path = folder / f"{name}.onnx"
        front_end = _front_end(schema.sensors[name]) if name in schema.sensors else {}
        notes = {"v": FORMAT_VERSION, "sensor": name, "space": versions.space, "model": versions.version}
        program = _traced(tower)
        program.model.metadata_props["coincide"] = json.dumps(notes | {"grid_hz": tower.spec.grid_hz, **front_end})
        try:
            folder.mkdir(parents=True, exist_ok=True)
            program.save(path)
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error.strerror}. Give another --out.") from error
        line = f"{path}: samples {_dimensions(*tower.spec.input_shape)} -> z {_dimensions(tower.head.out_features)}"
        line += f"; windows at {tower.spec.grid_hz:g} Hz" if tower.spec.points else ""
        yield line + (f"; apply {json.dumps(front_end)} first" if front_end else "")


def _traced(tower: Tower) -> Any:
    # The exporter remarks on its own deprecations and on torchvision, none of which a user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        return torch.onnx.export(
            tower,
            (torch.zeros(2, *tower.spec.input_shape),),
            input_names=["samples"],
            output_names=["z"],
            dynamic_shapes=({0: torch.export.Dim("n")},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )


def _front_end(record: SensorRecord) -> Tree:
    """The settings that change a stream before its tower, and so are not in the file."""
    sensor = record.settings
    defaults = FrontEndSettings().model_dump(mode="json") | {"window_s": sensor.get("window_s")}
    changed = {key: sensor[key] for key, default in defaults.items() if sensor.get(key, default) != default}
    return changed | ({"calibrations": to_builtins(record.calibrations)} if record.calibrations else {})


def _dimensions(*sizes: int) -> str:
    return f"({', '.join(['n', *map(str, sizes)])})"
