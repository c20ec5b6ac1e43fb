"""A plant's tags: units whose transmitters follow the unit's own loads and the weather, each in its own units."""

import numpy as np
from scipy.signal import lfilter

from coincide.fusion.values import Array

UNIT_TAGS = 10
UNIT_LOADS = 2
LOAD_MEMORY_ROWS = 10
SEASON_ROWS = 8760


def plant_readings(seed: int, rows: int, tags: int = UNIT_TAGS, noise: float = 0.05) -> Array:
    """Of shape (rows, tags). Each ten tags are a unit. `noise` is relative to each tag's signal."""
    rng = np.random.default_rng(seed)
    keep = 1 - 1 / LOAD_MEMORY_ROWS
    units = -(-tags // UNIT_TAGS)
    loads = lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.standard_normal((rows, units, UNIT_LOADS)), axis=0)
    angles = rng.uniform(0, 2 * np.pi, (units, 1)) + np.arange(UNIT_TAGS) * 0.7
    signals = np.einsum("rul,lut->rut", loads, [np.cos(angles), np.sin(angles)]).reshape(rows, -1)[:, :tags]
    season = np.sin(2 * np.pi * np.arange(rows) / SEASON_ROWS)[:, None] * rng.normal(0, 0.5, tags)
    readings = signals + season + noise * rng.standard_normal((rows, tags)) + rng.uniform(10, 30, tags)
    return readings * 10.0 ** rng.integers(-2, 4, tags)
