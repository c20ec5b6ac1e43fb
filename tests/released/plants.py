"""The two made-up plants whose state the checkpoints of format 2 hold, as the release that wrote them was fed."""

import numpy as np

HOUR_S = 3600
ROWS, SAVED_ROWS, FAULT_ROW = 460, 400, 240
BIAS = 6.0


class Plant:
    """Hourly tags that follow a load and a grade. The tag `t1` reads high from `FAULT_ROW` on."""

    def __init__(self, tags, *, bundled):
        rng = np.random.default_rng(tags)
        load, grade = (np.convolve(rng.standard_normal(ROWS + 11), np.hanning(12), "valid") / 2 for _ in range(2))
        angles = np.pi * np.arange(tags) / tags
        self.true = 50 + 4 * (np.outer(load, np.cos(angles)) + np.outer(grade, np.sin(angles)))
        self.readings = self.true + rng.normal(0, 0.1, self.true.shape)
        self.readings[FAULT_ROW:, 1] += BIAS
        self.assay = 30 + 4 * grade
        self.duty = np.where(load > 0, "high", "low")
        self.tags = [f"t{tag}" for tag in range(tags)]
        sensors = {tag: {"bundle": True} if bundled else {"hidden": [8]} for tag in self.tags}
        self.config = {
            "sensors": sensors | {"assay": {"role": "reference"}, "duty": {"role": "label"}},
            "learning": {"dims": 2, "batch_size": 32},
            "memory": {"budget_mib": 16},
            "output": {"expected": True},
        }

    def samples(self, start, stop):
        rows = np.arange(start, stop)
        samples = {tag: (HOUR_S * rows, self.readings[rows, place]) for place, tag in enumerate(self.tags)}
        rows = rows[(rows % 10 == 5) & (rows < SAVED_ROWS)]
        return samples | {"assay": (HOUR_S * rows, self.assay[rows]), "duty": (HOUR_S * rows, self.duty[rows])}


PLANTS = {"plant": Plant(6, bundled=False), "bundled": Plant(10, bundled=True)}
