import numpy as np
import pytest
import torch

from coincide.config.learning import LearningSettings, TowerSettings
from coincide.fusion.towers.anchors import Anchors
from coincide.fusion.towers.batches import TrainingBatch
from coincide.fusion.towers.devices import generator_on
from coincide.fusion.towers.losses import OBJECTIVES, Pairs, default, siamese
from coincide.fusion.towers.towers import Tower, Towers
from coincide.fusion.towers.training.continual import ContinualTraining, anchors_of
from coincide.fusion.towers.training.device_buffer import DeviceReplayBuffer
from coincide.fusion.towers.training.trainer import Trainer
from coincide.fusion.towers.training.validation import ValidationSet
from coincide.fusion.values import InputSpec, SensorBatch, Tuples
from tests.fusion.rigs import LAGS, PERIOD_NS, settle_after

SPECS = {"a": InputSpec((4,)), "b": InputSpec((4,))}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def readings(seed, count=1000):
    """Two sensors whose first channels agree."""
    x = np.random.default_rng(seed).standard_normal((2, count, 4), np.float32)
    x[1, :, 0] = x[0, :, 0]
    t_ns = np.arange(count) * PERIOD_NS
    batches = {name: SensorBatch(SPECS[name], own, np.arange(count), t_ns) for name, own in zip(SPECS, x, strict=True)}
    return Tuples(t_ns, 0, PERIOD_NS, batches)


class Bench:
    def __init__(self, device="cpu", **settings):
        self.settings, self.device = LearningSettings(**{"rate": 0.02} | settings), torch.device(device)
        self.generator, self.buffer = generator_on(self.device, 0), DeviceReplayBuffer(self.device)
        self.buffer.add(1, readings(0))
        small = TowerSettings(hidden=[8])
        self.towers = Towers({name: Tower.seeded(SPECS[name], small, 2, i) for i, name in enumerate(SPECS)}).to(device)
        self.validation = ValidationSet(readings(1, 200), LAGS)

    def draw(self, count, size=64):
        return self.buffer.batches(SPECS, LAGS, count, size, self.generator)

    def train(self, steps, **options):
        trainer = Trainer(self.towers, self.settings, self.generator, **options)
        trainer.hold(anchors_of(trainer.averaged, next(self.draw(1))), 0.01)
        for batch in self.draw(steps):
            trainer.step(batch)
        return trainer

    def training(self):
        training = ContinualTraining(self.towers, None, self.settings, self.generator)
        training.begin_round(self.draw)
        training.train(self.draw(150))
        assert training.end_round(self.validation).refusal is None
        training.begin_round(self.draw)
        return training


def test_the_siamese_loss_is_equation_5():
    estimates = torch.tensor([[[0.0], [3.0]], [[1.0], [3.5]]])
    everyone = torch.ones(2, 1, 2, dtype=torch.bool)
    pairs = Pairs(estimates, TrainingBatch((), everyone, everyone[0], ~torch.eye(2, dtype=torch.bool)[None]))
    true, false = (1 / (1 + np.exp(-np.square(gaps))) for gaps in ([1, 0.5], [3.5, 2]))
    expected = 2 * np.mean((0.5 - true) ** 2) + 3 * np.mean((1 - false) ** 2)
    assert siamese(pairs, alpha=2, beta=3).item() == pytest.approx(expected)


@pytest.mark.parametrize("loss", OBJECTIVES)
def test_an_absent_sensor_has_no_say_in_the_loss(loss):
    estimates = torch.randn(3, 8, 2, generator=torch.Generator().manual_seed(0), requires_grad=True)
    present = torch.ones(3, 2, 4, dtype=torch.bool)
    present[1, 0] = False
    OBJECTIVES[loss](
        Pairs(estimates, TrainingBatch((), present, present[0], ~torch.eye(4, dtype=torch.bool)))
    ).backward()
    assert torch.equal(estimates.grad.abs().sum(-1) > 0, present.flatten(1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "settings"),
    [
        *(("cpu", {"loss": loss}) for loss in OBJECTIVES),
        ("cpu", {"mixed_precision": True}),
        pytest.param("cuda", {}, marks=needs_cuda),
        pytest.param("cuda", {"mixed_precision": True, "fused_optimiser": True, "cuda_graphs": True}, marks=needs_cuda),
    ],
)
def test_training_finds_the_shared_channel(device, settings):
    bench = Bench(device, **settings)
    assert bench.validation.scores(bench.train(150).averaged).mean() > 0.9


def test_steps_stay_on_their_device_and_never_read_from_it():
    # The meta device holds no values: it refuses to mix with host tensors, and to be asked for a number.
    trainer = Bench("meta").train(2)
    assert trainer.steps == 2
    assert {weight.device.type for weight in (trainer.loss, *trainer.averaged.parameters())} == {"meta"}


@pytest.mark.parametrize("sensors", [2, 3, 5])
def test_the_gradients_by_hand_are_those_of_autograd(sensors):
    source = torch.Generator().manual_seed(sensors)
    specs = {f"s{place}": InputSpec((3 + place,)) for place in range(sensors)}
    inputs = tuple(torch.randn(32, *spec.shape, generator=source) for spec in specs.values())
    present, together, apart = (
        torch.rand(shape, generator=source) < 0.8 for shape in [(sensors, 4, 8), (4, 8), (4, 8, 8)]
    )
    batch = TrainingBatch(inputs, present, together, apart & ~torch.eye(8, dtype=torch.bool))
    anchors = Anchors(inputs, present.flatten(1), torch.randn(sensors, 32, 4, generator=source))

    def gradients(objective):
        towers = {name: Tower.seeded(spec, TowerSettings(hidden=[8, 6]), 4) for name, spec in specs.items()}
        generator = torch.Generator().manual_seed(0)
        trainer = Trainer(Towers(towers), LearningSettings(), generator, objective=objective, stack=True)
        trainer.hold(anchors, 0.3)
        trainer.step(batch)
        assert (trainer._backpropagation is None) == (objective is not None)
        return [trainer.loss, *(weight.grad for weight in trainer.network.weights)]

    torch.testing.assert_close(gradients(None), gradients(lambda pairs: default(pairs)), atol=1e-5, rtol=1e-3)


def test_frozen_towers_do_not_move():
    bench = Bench()
    before = {name: tower.head.weight.clone() for name, tower in bench.towers.by_name.items()}
    after = bench.train(10, free=["b"]).averaged.by_name
    assert torch.equal(after["a"].head.weight, before["a"])
    assert not torch.equal(after["b"].head.weight, before["b"])


def test_anchors_undo_a_rotation_and_measure_what_is_left():
    targets = torch.randn(2, 100, 3, generator=torch.Generator().manual_seed(0))
    anchors = Anchors((), torch.ones(2, 100, dtype=torch.bool), targets)
    turned = targets[..., [2, 0, 1]] + 5
    rotation, shift = anchors.procrustes(turned)
    assert anchors.movement(turned @ rotation + shift) < 0.01
    assert anchors.movement(1.5 * targets) == pytest.approx(0.5, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("not-finite", lambda weight: weight.fill_(np.nan)),
        ("collapsed", lambda weight: weight.zero_()),
        ("worse", lambda weight: weight.neg_()),
    ],
)
def test_a_spoiled_candidate_is_not_served(reason, spoil):
    bench = Bench()
    training = bench.training()
    served = training.served
    spoil(training.trainer.averaged.by_name["a"].head.weight.data)
    assert training.end_round(bench.validation).refusal == reason
    assert training.served is served

    training.begin_round(bench.draw)
    training.train(bench.draw(150))
    assert training.end_round(bench.validation).refusal is None


@pytest.mark.slow
def test_a_drifted_space_is_pulled_back_before_it_has_to_change(monkeypatch):
    settle_after(monkeypatch, 100)
    bench = Bench(rate=0.005)
    training = bench.training()
    # The sensors now agree in another channel, so the loss alone would give the old coordinates up.
    tuples = readings(2)
    batches = {name: batch._replace(samples=batch.samples[:, ::-1].copy()) for name, batch in tuples.sensors.items()}
    bench.buffer.add(2, tuples._replace(sensors=batches))
    bench.buffer.remove(1)
    drifts = []
    for _ in range(30):
        training.train(bench.draw(10))
        drifts.append(training.end_round(None).report.drift)
        training.begin_round(bench.draw)
    assert 0.3 < max(drifts) < 0.7


def test_a_candidate_says_how_far_it_has_moved():
    bench = Bench()
    training = bench.training()
    training.trainer.averaged.transform(3 * torch.eye(2), torch.zeros(2))
    report = training.end_round(bench.validation).report
    assert report.drift > 1
    assert report.moved > 1
