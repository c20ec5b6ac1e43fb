import numpy as np
import pytest

from coincide.fusion.analysis.kinds import Circle, Kind, find_circle, find_kind, increments

rng = np.random.default_rng(0)
WAVE = np.sin(np.arange(300) / 9) + rng.normal(0, 0.03, 300)
IS_ON = np.arange(300) % 60 < 30

COLUMNS = {
    "a temperature": (20 + 5 * WAVE, Kind.LEVEL),
    "a vane about north": ((350 + 40 * WAVE) % 360, Kind.ANGLE),
    "a heading in signed radians": ((0.1 * np.arange(300) + WAVE + np.pi) % (2 * np.pi) - np.pi, Kind.ANGLE),
    "a speed that dies at 355": (np.where(np.arange(300) < 200, 355 + 4 * WAVE, 0), Kind.LEVEL),
    "a pump of 340 m3/h": (np.where(IS_ON, 340, 1) + 0.2 * WAVE, Kind.LEVEL),
    "a meter that is reset": (np.cumsum(2 + WAVE) % 400, Kind.TOTAL),
    "a meter that rests at night": (np.cumsum(IS_ON * (2 + WAVE)), Kind.TOTAL),
    "a meter that is reset each shift": (np.cumsum((9 + WAVE)[:296].reshape(-1, 8), axis=1).ravel(), Kind.TOTAL),
    "a meter that is corrected": (5000 + np.cumsum(2 + WAVE) - 30 * (np.arange(300) > 200), Kind.TOTAL),
    "a meter that jitters at rest": (5000 + np.cumsum(IS_ON * (2 + WAVE)) + rng.normal(0, 0.1, 300), Kind.TOTAL),
    "a level that is interpolated between its steps": (50 + 0.1 * (np.arange(300) % 120), Kind.LEVEL),
    "a level that rises and then sinks slowly": (np.interp(np.arange(300), [0, 200, 300], [50, 70, 69]), Kind.LEVEL),
    "a level that was dead at first": ((np.arange(300) > 20) * (9000 + rng.normal(0, 1, 300)), Kind.LEVEL),
    "a sump that is pumped down each shift": (20 + 8 * (np.arange(300) % 8) + WAVE, Kind.LEVEL),
    "showers": (np.maximum(WAVE, 0) * (np.arange(300) % 2), Kind.LEVEL),
    "a contact": (1.0 * IS_ON, Kind.SWITCH),
    "a set point": (np.repeat([55.0, 65, 58, 40, 55, 71], 50), Kind.SET_POINT),
    "a coarse thermometer": (np.round(20 + 2 * np.sin(np.arange(300) / 40)), Kind.LEVEL),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_the_kind_is_found_despite_gaps(name):
    column, kind = COLUMNS[name]
    assert find_kind(np.where(np.arange(len(column)) % 17, column, np.nan)) == kind


def test_an_angle_is_unwrapped_and_a_total_gives_its_increments():
    heading = 170 + 40 * WAVE
    wrapped = Circle(-180, 360).wrapped(heading)
    assert find_circle(wrapped) == (-180, 360)
    assert Circle(-180, 360).around(wrapped, 170) == pytest.approx(heading)
    assert increments(np.array([5.0, 7, 10, 1, 2])) == pytest.approx([np.nan, 2, 3, np.nan, 1], nan_ok=True)
