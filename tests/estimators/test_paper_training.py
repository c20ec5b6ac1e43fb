from itertools import repeat

import pytest
import torch

from coincide.config.fit import FitSettings
from coincide.config.learning import TowerSettings
from coincide.estimators import paper_training
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.values import InputSpec

X = torch.randn(256, 6, generator=torch.Generator().manual_seed(0))


def new_tower():
    return Tower.seeded(InputSpec((6,)), TowerSettings(tower="mlp", hidden=(32, 32)), 2)


def test_the_penalty_falls_on_weights_and_spares_biases():
    towers = Towers({"a": new_tower()})
    paper_training.penalised(lambda _: 0, towers, 0.5)(None).backward()
    for name, parameter in towers.named_parameters():
        assert parameter.grad is None if name.endswith("bias") else torch.allclose(parameter.grad, parameter)


def test_dropout_silences_that_share_of_units():
    tower = new_tower()
    paper_training.add_dropout(tower, 0.25, torch.Generator().manual_seed(0))
    assert abs((tower.body(X) == 0).float().mean() - 0.25) < 0.03


@pytest.mark.slow
def test_pretraining_trains_every_hidden_layer_and_sparsity_quiets_them():
    def pretrained(sparsity):
        tower, settings = new_tower(), FitSettings(pretrain_steps=200, sparsity=sparsity)
        paper_training.pretrain(tower, repeat(X), settings, torch.Generator().manual_seed(0))
        return tower

    dense, sparse = pretrained(0), pretrained(10)
    assert not any(map(torch.equal, dense.body.parameters(), new_tower().body.parameters()))
    assert sparse.body(X).abs().mean() < dense.body(X).abs().mean() / 3
