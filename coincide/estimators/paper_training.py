"""The parts of Shaham and Lederman's training that live learning does without."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, pairwise

import torch
from torch import Tensor, nn

from coincide.config.fit import FitSettings
from coincide.config.learning import Loss
from coincide.errors import UserError
from coincide.fusion.towers.losses import OBJECTIVES, Objective, siamese
from coincide.fusion.towers.towers import Tower, Towers

_PRETRAINING_RATE = 1e-3
_STARTING_VARIANCE = 0.25


class Momentum(torch.optim.SGD):
    """SGD as a `Trainer` drives it."""

    def set_rate(self, rate: float) -> None:
        self.param_groups[0]["lr"] = rate


def objective_of(loss: Loss, settings: FitSettings) -> Objective:
    if loss == "siamese":
        return partial(siamese, alpha=settings.alpha, beta=settings.beta)
    if (settings.alpha, settings.beta) != (1, 1):
        raise UserError(f'alpha and beta weigh the terms of the loss "siamese", but the loss is "{loss}". Set it.')
    return OBJECTIVES[loss]


def penalised(objective: Objective, towers: Towers, weight_penalty: float) -> Objective:
    """Adds the last term of equation 5."""
    if not weight_penalty:
        return objective
    weights = [weight for weight in towers.parameters() if weight.ndim > 1]
    return lambda pairs: objective(pairs) + weight_penalty * sum(weight.square().sum() for weight in weights)


def add_dropout(tower: Tower, share: float, generator: torch.Generator) -> None:
    """By hooks, so that the tower is stored like any other."""
    for _, encoder in _hidden_layers(tower, "dropout"):
        encoder[-1].register_forward_hook(lambda _, __, x: _blanked(x, share, generator) / (1 - share))


def pretrain(tower: Tower, inputs: Iterator[Tensor], settings: FitSettings, generator: torch.Generator) -> None:
    """Trains each dense layer in turn to restore its input from a spoiled copy, with few units active."""
    for below, encoder in _hidden_layers(tower, "pretrain_steps"):
        weight = torch.zeros_like(encoder.get_parameter("0.weight").T, requires_grad=True)
        bias = torch.zeros_like(weight[:, 0], requires_grad=True)
        optimiser = torch.optim.Adam([*encoder.parameters(), weight, bias], _PRETRAINING_RATE)
        for x in islice(inputs, settings.pretrain_steps):
            with torch.no_grad():
                clean = below(tower.prepare(x))
            code = encoder(_blanked(clean, settings.corruption, generator))
            error = nn.functional.mse_loss(nn.functional.linear(code, weight, bias), clean)
            optimiser.zero_grad()
            (error / clean.square().mean().clamp(min=1e-12) + settings.sparsity * code.abs().mean()).backward()
            optimiser.step()
    # The new features are large. Left so, every pair would lie far apart, where the sigmoid has no slope.
    with torch.no_grad():
        features = tower.body(tower.prepare(next(inputs)))
        tower.head.weight.div_((tower.head(features).var(0).sum() / _STARTING_VARIANCE).sqrt().clamp(min=1))
        tower.head.bias.sub_(tower.head(features).mean(0))


def lbfgs(weights: list[Tensor], losses: Callable[[], Iterable[Tensor]]) -> Callable[[int], None]:
    """A function that goes on for some iterations. The loss is the sum of `losses`, which are held one at a time."""
    optimiser = torch.optim.LBFGS(weights, history_size=10, line_search_fn="strong_wolfe")

    def evaluate() -> float:
        optimiser.zero_grad()
        total = 0.0
        for loss in losses():
            loss.backward()
            total += loss.item()
        return total

    def descend(iterations: int) -> None:
        optimiser.param_groups[0].update(max_iter=iterations, max_eval=2 * iterations + 25)
        optimiser.step(evaluate)

    return descend


def _hidden_layers(tower: Tower, key: str) -> list[tuple[nn.Sequential, nn.Sequential]]:
    """For each dense layer of the body: all that lies below it, and the layer with its activation."""
    modules = list(tower.body.children())
    layers = [
        (nn.Sequential(*modules[:index]), nn.Sequential(layer, after))
        for index, (layer, after) in enumerate(pairwise(modules))
        if isinstance(layer, nn.Linear) and isinstance(after, nn.GELU)
    ]
    if not layers:
        raise UserError(f'{key} needs plain hidden layers, which a {tower.kind!r} tower lacks. Set tower = "mlp".')
    return layers


def _blanked(x: Tensor, share: float, generator: torch.Generator) -> Tensor:
    return x * (torch.rand(x.shape, generator=generator, device=x.device) >= share)
