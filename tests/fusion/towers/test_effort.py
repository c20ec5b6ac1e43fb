from dataclasses import replace

import numpy as np
import pytest

from coincide.fusion.towers import budget
from coincide.fusion.towers.effort import MIN_SHARE, Effort
from coincide.fusion.values import Block
from tests.fusion.rigs import Run, cheap, r2, small_rig

FULL_GAIN = 1e-3


def after(gains):
    effort = Effort()
    for gain in gains:
        effort.note_round(50, gain, auc=0.9)
    return effort


def test_steady_gains_earn_everything_and_chance_gains_little():
    assert after([0.01] * 40).share(FULL_GAIN) == 1
    assert after([0.01, -0.01] * 20).share(FULL_GAIN) == MIN_SHARE


def test_estimates_that_part_wake_it_at_once():
    effort = after([0] * 40)
    for distance in (1.0, 1.3, 0.8):
        effort.note_distance(distance)
    assert effort.share(FULL_GAIN) == MIN_SHARE
    effort.note_distance(3)
    assert effort.share(FULL_GAIN) == 1


def test_steps_are_saved_up_for_a_round_and_none_is_lost():
    effort = Effort()
    rounds = [steps for _ in range(100) if (steps := effort.earn(2.5, 25))]
    assert rounds == [25] * 10


@pytest.mark.slow
def test_a_learner_rests_once_it_has_learned_and_wakes_when_a_sensor_changes(monkeypatch):
    monkeypatch.setattr(budget, "_FOR_VECTORS", budget._FOR_VECTORS._replace(youth=budget.Youth(400, 100, 1500)))
    rig = small_rig(330)
    t_ns, x, _ = rig.streams["b"]
    shifted = x + 0.5 * x.std(0) * np.random.default_rng(0).normal(size=x.shape[1]) * (t_ns > 300e9)[:, None]
    rig = replace(rig, streams=rig.streams | {"b": Block(t_ns, shifted.astype(np.float32))})
    run, steps = Run(cheap(rig, learning={"steps_per_s": None}, alarm={"sensitivity": 0})), []
    for start_s, stop_s in ((0, 240), (240, 300), (300, 330)):
        steps.append(run.play(rig, start_s, stop_s).core.status().model.learning.steps)
    resting, woken = np.diff(steps) / [60, 30]
    assert resting < 2 < 5 < woken
    assert r2(rig, run.between(240, 270), run.between(270, 300)) > 0.9
