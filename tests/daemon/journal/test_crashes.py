"""A real daemon's journal across kills, and across an upgrade."""

import json
import lzma
from pathlib import Path

import pytest

from benchmarks.journal_kills import kills
from benchmarks.live_rig import LiveRig
from tests.adapters.live.servers import run
from tests.released import plants

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_nothing_that_was_acknowledged_is_lost_in_a_kill():
    promises, broken = kills(1)
    assert sum(promises.values()) > 0
    assert not broken


def test_the_values_of_a_released_checkpoint_move_in_whole():
    plant = plants.PLANTS["plant"]
    given = plant.samples(0, plants.SAVED_ROWS)
    saved = Path(plants.__file__).with_name("checkpoint-2-plant.safetensors.xz").read_bytes()
    settings = ['sensors.assay.role = "reference"', 'sensors.duty.role = "label"', "learning.dims = 2"]
    with LiveRig(plant.tags, *settings, *(f"sensors.{tag}.hidden = [8]" for tag in plant.tags)) as rig:
        rig.state_dir.mkdir()
        (rig.state_dir / "checkpoint-00000001.safetensors").write_bytes(lzma.decompress(saved))
        rig.start("--frozen")
        rig.kill()
        values = json.loads(run("history", rig.config, "--json")[1])["values"]
    assays = [each for each in values if each["name"] == "assay"]
    assert [each["t_ns"] / 1e9 for each in assays] == given["assay"][0].tolist()
    assert [float(each["value"]) for each in assays] == pytest.approx(given["assay"][1])
    assert [each["value"] for each in values if each["name"] == "duty"] == given["duty"][1].tolist()
