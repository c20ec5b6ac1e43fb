import numpy as np
import pytest
import torch
from torch import nn

from coincide.adapters.wire.trees import pack, unpack_as
from coincide.config.learning import TowerSettings
from coincide.errors import UserError
from coincide.fusion.stored.towers import TowerState
from coincide.fusion.towers.numpy_tower import NumpyTower
from coincide.fusion.towers.scaling import Scaler
from coincide.fusion.towers.towers import Tower
from coincide.fusion.values import InputSpec


class Own(nn.Module):
    def __init__(self, shape, dims):
        super().__init__()
        self.recurrent = nn.GRU(shape[-1], dims, batch_first=True)

    def forward(self, x):
        return self.recurrent(x)[0][:, -1]


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "settings", "kind"),
    [
        (InputSpec(()), {}, "gated"),
        (InputSpec((3, 3)), {}, "gated"),
        (InputSpec((600,)), {"tower": "conv"}, "window"),
        (InputSpec((5,)), {"tower": "linear"}, "linear"),
        (InputSpec((5,)), {"tower": "mlp", "hidden": [7, 9]}, "mlp"),
        (InputSpec((), 250, 125.0), {}, "window"),
        (InputSpec((3,), 2, 10.0), {}, "window"),
        (InputSpec((2,), 2048, 8000.0), {}, "window"),
        (InputSpec((3,), 128, 64.0), {"spectrum": True}, "gated"),
        (InputSpec((3,), 1024, 64.0), {"spectrum": True, "tower": "conv"}, "window"),
        (InputSpec((60, 80, 3)), {}, "image"),
        (InputSpec((16, 50)), {}, "image"),
        (InputSpec((16, 16, 3)), {"tower": "mlp"}, "mlp"),
        (InputSpec((20, 20), 4, 10.0), {}, "image"),
        (InputSpec((3,), 10, 10.0), {"tower": f"{__name__}:Own"}, f"{__name__}:Own"),
    ],
)
def test_a_tower_suits_its_sensor_and_is_stored_whole(spec, settings, kind):
    tower, x = Tower.seeded(spec, TowerSettings(**settings), 6, seed=3), 50 + 9 * noise(40, *spec.input_shape)
    tower.follow(x)
    restored = Tower.from_state(unpack_as(pack(tower.state()), TowerState))
    assert tower.kind == kind
    assert tower(x).shape == (40, 6)
    assert tower(x).std(0).min() > 0
    assert torch.equal(restored(x), tower(x))


@pytest.mark.parametrize(("shape", "kind"), [((), "gated"), ((3, 5), "gated"), ((600,), "gated"), ((7,), "linear")])
def test_the_shortcut_computes_what_its_tower_does(shape, kind):
    tower, x = Tower.seeded(InputSpec(shape), TowerSettings(tower=kind), 6), 50 + 9 * noise(80, *shape)
    tower.follow(x)
    x[0] = 1e6
    assert NumpyTower.suits(tower)
    np.testing.assert_allclose(NumpyTower(tower)(x.numpy()), tower(x).detach(), atol=1e-3, rtol=1e-4)


def test_making_a_tower_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    Tower.seeded(InputSpec((4,)), TowerSettings(), 2)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("settings", "remedy"), [({"tower": "nowhere.at_all:Net"}, "PYTHONPATH"), ({"spectrum": True}, "window_s")]
)
def test_an_impossible_tower_names_the_remedy(settings, remedy):
    with pytest.raises(UserError, match=remedy):
        Tower.seeded(InputSpec((4,)), TowerSettings(**settings), 2)


def test_scaling_copes_with_units_constants_and_wild_values():
    x = noise(1000, 4) * torch.tensor([1e-9, 1e9, 0, 1]) + torch.tensor([0, 0, 7, 1e4])
    x[17, :2] = 1e15
    scaler = Scaler((4,))
    scaler.follow(x, 1.0)
    scaled = scaler(x)
    np.testing.assert_allclose(scaled[18:].std(0), [1, 1, 0, 1], atol=0.06)
    assert scaled.abs().max() == 8


def test_scaling_follows_a_drift_and_a_channel_that_wakes_up():
    scaler = Scaler((2,))
    scaler.follow(noise(500, 2) * torch.tensor([1, 0]), 1.0)
    drifted = 40 + 5 * noise(500, 2)
    for _ in range(100):
        scaler.follow(drifted, 0.05)
    np.testing.assert_allclose(scaler(drifted).mean(0), 0, atol=0.1)
    np.testing.assert_allclose(scaler(drifted).std(0), 1, atol=0.1)


@pytest.mark.parametrize("x", [noise(3, 20), torch.ones(50, 20)], ids=["fewer rows than channels", "flat"])
def test_degenerate_input_leaves_a_tower_finite(x):
    tower = Tower.seeded(InputSpec((20,)), TowerSettings(), 4)
    tower.follow(x)
    assert tower(noise(10, 20)).isfinite().all()
