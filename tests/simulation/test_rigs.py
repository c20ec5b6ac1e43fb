import numpy as np
import pytest

from coincide.fusion.values import NS_PER_S
from coincide.simulation import picture_and_tone, spinning_figures, vector_rig


def explained(simulation, sensor, fit_s, test_s):
    """R² of the common variable, read from a sensor by a linear map."""
    t_ns, data, _ = simulation.streams[sensor]
    x, truth = np.column_stack([data.reshape(len(data), -1), np.ones(len(data))]), simulation.common(t_ns)
    fit, test = (slice(*np.searchsorted(t_ns, np.multiply(span, NS_PER_S))) for span in (fit_s, test_s))
    error = x[test] @ np.linalg.lstsq(x[fit], truth[fit])[0] - truth[test]
    return 1 - (error**2).mean() / truth[test].var()


def test_a_seed_fixes_the_rig():
    first, again, other = (vector_rig(seed, 5).streams["b"].data for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_only_related_sensors_see_the_common_variable():
    simulation = vector_rig(0, 200, sensors=3, unrelated="b")
    scores = [explained(simulation, name, (0, 150), (150, 200)) for name in "abc"]
    assert scores[1] < 0.1
    assert min(scores[0], scores[2]) > 0.7


def test_a_regime_returns_and_a_remount_lasts():
    simulation = vector_rig(0, 240, regimes=[(100, 1), (130, 0)], remounts_s={"b": 190})
    assert simulation.regime(np.array([99, 100, 130]) * NS_PER_S).tolist() == [0, 1, 0]
    for sensor, span, same in [("a", (100, 130), False), ("a", (190, 240), True), ("b", (190, 240), False)]:
        assert (explained(simulation, sensor, (0, 100), span) > 0.6) == same


def test_an_idle_machine_stands_still():
    common = vector_rig(0, 30, idle_s=(10, 20)).common(np.array([9, 10, 19, 21]) * NS_PER_S)
    assert (np.diff(common, axis=0) == 0).all(1).tolist() == [False, True, False]


def test_arrivals_deliver_every_sample_once_and_in_time():
    simulation = vector_rig(0, 5, loss=0.1)
    arrived = [(now_ns, blocks["b"].t_ns) for now_ns, blocks in simulation.arrivals(0.01) if "b" in blocks]
    assert all(t_ns[-1] < now_ns for now_ns, t_ns in arrived)
    np.testing.assert_array_equal(np.concatenate([t_ns for _, t_ns in arrived]), simulation.streams["b"].t_ns)


def test_both_cameras_see_the_shared_figure():
    simulation = spinning_figures(0, 40)
    for name, half in [("cam1", slice(40, 80)), ("cam2", slice(0, 40))]:
        block = simulation.streams[name]
        assert (block.data.shape, block.data.dtype) == ((1200, 60, 80, 3), np.uint8)
        simulation.streams[name] = block._replace(data=block.data[:, :, half][:, ::6, ::6, 0])
        assert explained(simulation, name, (0, 30), (30, 40)) > 0.9


def test_the_angle_sets_the_pitch():
    simulation = picture_and_tone(0, 5)
    t_ns, tone, _ = simulation.streams["mic"]
    cosine, sine = simulation.common(t_ns).T
    turn = np.arctan2(sine, cosine) / (2 * np.pi) % 1
    assert np.abs(np.fft.rfft(tone)).argmax(1) == pytest.approx(3 + 15 * turn, abs=0.7)
