"""Inputs that wrap, or only ever grow."""

import numpy as np
import pytest

from coincide.fusion.analysis.kinds import ChannelKinds
from coincide.fusion.analysis.readouts import lags, signals
from coincide.fusion.values import NS_PER_S
from tests.fusion.analysis.readouts.test_references import wandering
from tests.fusion.plants import EPOCH_NS, HOUR_NS, HourlyPlant


def test_no_wrap_and_no_reset_shows_in_the_signals():
    rows = np.arange(600)
    heading = 350 + 20 * (rows % 2)
    levels = np.column_stack([heading % 360, 3.0 * (rows % 50)])
    kinds = ChannelKinds(np.array([360.0, 0]), np.array([False, True]))
    every = signals.every_signal(kinds)
    means = signals.window_means(levels, kinds, rows * NS_PER_S, np.array([560]), NS_PER_S)
    ((cosine, sine, total, rate),) = signals.formed(means[:, every.channels], every)
    np.testing.assert_allclose(cosine, 1, atol=0.02)
    np.testing.assert_allclose(sine[:3], np.sin(np.radians([-10, 10, 0])), atol=1e-9)
    np.testing.assert_allclose(total, 30 - 3 * lags.MIDDLES)
    np.testing.assert_allclose(rate, 3)


@pytest.mark.slow
def test_a_quantity_is_read_from_a_vane_and_a_totaliser_with_no_setting():
    rows = np.arange(480)
    direction = np.radians(25 * wandering(0) + 35 * wandering(1).cumsum() / 4)[rows]
    flow = 10 + wandering(2)[rows]
    truth = 2 * np.sin(direction) + flow
    columns = {
        "vane": np.degrees(direction) % 360,
        "meter": flow.cumsum() % 1500,
        "other": wandering(3),
        "lab": np.where(rows % 8 == 0, truth, np.nan),
    }
    plant = HourlyPlant({name: {} for name in columns} | {"lab": {"role": "reference"}})
    plant.feed(columns, 320)
    table = plant.feed(columns, 480)
    assert np.abs(table["readout.lab"] - truth[(table["t_ns"] - EPOCH_NS) // HOUR_NS]).mean() < 0.15 * truth.std()
    drivers = plant.status()["readouts"]["lab"]["drivers"]
    assert {driver["sensor"]: driver["sign"] for driver in drivers[:2]} == {"vane": None, "meter": 1}
