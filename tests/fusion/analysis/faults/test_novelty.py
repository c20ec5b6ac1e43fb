import numpy as np
import pytest

from benchmarks.plant_rig import Plant, tags
from coincide.simulation.tags import plant_readings


def test_a_sound_plant_is_seldom_over_the_threshold():
    plant = Plant(tags(10)).play(plant_readings(0, 3000))
    assert (plant.column("novelty")[300:] > 1).mean() < 0.005
    assert not plant.events


def test_a_process_fault_is_told_with_its_tags_and_is_learned_only_when_it_has_lasted():
    readings = plant_readings(1, 1100, 20)
    readings[800:, 10:] += 3 * readings[:, 10:].std(0) * np.random.default_rng(0).standard_normal(10)
    plant = Plant(tags(20)).play(readings[:900])
    assert plant.status.novel
    assert min(plant.status.novelty_shares) >= "t10"
    novel, usual = plant.play(readings[900:]).said("novel", "usual", "disagrees")
    assert novel[1] >= "t10"
    assert (novel[2], usual[2]) == (pytest.approx(815, abs=2), pytest.approx(1000, abs=70))


def test_a_frozen_rig_goes_on_finding_it_novel():
    readings = plant_readings(2, 900)
    readings[600:] += 5 * readings.std(0)
    plant = Plant(tags(10)).play(readings[:600]).play(readings[600:], learning=False)
    assert (plant.column("novelty")[605:] > 1).all()
