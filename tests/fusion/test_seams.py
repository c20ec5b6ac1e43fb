"""A seeded simulation across the seams: edits, restarts, resets and `accept`, at random, while tags fail and recover.

Whatever happens, these hold:
1. Each hour is published at most once, in order, with finite values.
2. A subscriber that follows only the events knows exactly which episodes are open.
3. The space changes only with an event, and the model's version never falls.
4. No value that was entered is lost.
5. Nothing that was learned grows without bound, and a checkpoint can always be written and opened.
"""

import numpy as np
import pytest

from coincide.simulation.tags import plant_readings
from tests.fusion.plants import EPOCH_NS, HOUR_NS, HourlyPlant, tag_columns

ROWS = 520
QUIET_ROWS = 200


class Simulation:
    def __init__(self, seed, folder):
        self.rng = np.random.default_rng(seed)
        self.folder = folder
        self.true = tag_columns(plant_readings(seed, ROWS, 12 if seed % 2 else 6))
        self.sent = {name: column.copy() for name, column in self.true.items()}
        self.assay = self.true["t000"] / self.true["t000"].std()
        sensors = {name: {} for name in self.true} | {"assay": {"role": "reference"}}
        self.plant = HourlyPlant(sensors, output={"expected": True})
        self.removed = []
        self.entered = 0
        self.open_episodes = set()
        self.latest_ns = 0
        self.version = 0
        self.space = None
        self.is_space_announced = False

    @property
    def tags(self):
        return sorted(self.plant.sensors.keys() - {"assay"})

    def any_tag(self):
        return str(self.rng.choice(self.tags))

    def spoil(self):
        name = self.any_tag()
        true = self.true[name][self.plant.row :]
        faults = [true + 4 * self.true[name].std(), 1.8 * true, np.full_like(true, true[0]), np.full_like(true, np.nan)]
        self.sent[name][self.plant.row :] = faults[self.rng.integers(len(faults))]

    def mend(self):
        self.sent = {name: column.copy() for name, column in self.true.items()}

    def accept(self):
        self.plant.analyzer.accept(min(self.open_episodes & set(self.tags), default=self.any_tag()))

    def reset(self):
        self.plant.analyzer.reset()

    def restart(self, sensors=None):
        earlier = self.plant
        self.plant = earlier.restarted(self.folder, sensors)
        self.hear(earlier)

    def rename(self):
        old = self.any_tag()
        new = f"{old}-{self.plant.row}"
        self.true[new] = self.true[old]
        self.sent[new] = self.sent[old]
        self.restart(self.sensors_without(old) | {new: {"was": old} if self.rng.random() < 0.5 else {}})

    def remove(self):
        if len(self.tags) > 4:
            self.removed.append(self.any_tag())
            self.restart(self.sensors_without(self.removed[-1]))

    def restore(self):
        self.restart(self.plant.sensors | {name: {} for name in self.removed})
        self.removed = []

    def sensors_without(self, gone):
        return {name: settings for name, settings in self.plant.sensors.items() if name != gone}

    def go_on(self, stop):
        rows = self.plant.feed(self.sent, stop)
        row = stop - 2
        self.plant.analyzer.enter_value("assay", f"{self.assay[row]:.4f}", EPOCH_NS + row * HOUR_NS)
        self.entered += 1
        self.hear(self.plant)
        self.check_status(self.plant.status())
        if rows:
            self.check_rows(rows)

    def hear(self, plant):
        plant.told()
        for event in plant.events:
            if event.kind == "disagrees":
                assert event.sensor not in self.open_episodes
                self.open_episodes = (self.open_episodes - {None}) | {event.sensor}
            elif event.kind == "agrees":
                self.open_episodes.discard(event.sensor)
            elif event.kind == "space":
                self.is_space_announced = True
        plant.events = []

    def check_status(self, status):
        accused = {name for name, sensor in status["sensors"].items() if sensor.get("disagrees")}
        assert accused == {name for name in self.open_episodes if name and not name.startswith("bundle+")}
        assert bool(status["alarm"]) == bool(self.open_episodes)
        assert len(self.plant.analyzer.entries("assay")) == self.entered

    def check_rows(self, rows):
        assert (np.diff(rows["t_ns"], prepend=self.latest_ns) > 0).all()
        assert (np.diff(rows["model"], prepend=self.version) >= 0).all()
        assert np.isfinite(rows["z"]).all()
        if rows["space"][-1] != self.space:
            assert self.is_space_announced
            self.is_space_announced = False
        for name in self.tags:
            errors = np.abs(rows.get(f"expected.{name}", np.nan) - self.true[name].mean())
            assert not np.any(errors > 10 * np.abs(self.true[name]).max())
        self.latest_ns = rows["t_ns"][-1]
        self.version = rows["model"][-1]
        self.space = rows["space"][-1]


STEPS = {"spoil": 5, "mend": 1, "accept": 2, "reset": 0.5, "restart": 2, "rename": 2, "remove": 1, "restore": 1}
"""What may happen, and how often."""


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_rules_hold_whatever_happens_to_the_rig(seed, tmp_path):
    simulation = Simulation(seed, tmp_path)
    chances = np.array(list(STEPS.values())) / sum(STEPS.values())
    for stop in range(20, ROWS, 20):
        simulation.go_on(stop)
        if stop >= QUIET_ROWS:
            getattr(simulation, simulation.rng.choice(list(STEPS), p=chances))()

    assert simulation.version > 0
