import numpy as np
import pytest

from coincide.fusion.values import NS_PER_S, InputSpec, SensorBatch
from coincide.simulation import vector_rig
from tests.fusion.analysis.sharing.bench import as_tuples, linear_rig, start, watch
from tests.fusion.rigs import Run, cheap, small_rig


def with_hum(simulation, hum_hz):
    """Each channel picks up the hum at a phase of its own."""
    rng = np.random.default_rng(0)
    for t_ns, data, _ in simulation.streams.values():
        phases = 2 * np.pi * (hum_hz * t_ns[:, None] / NS_PER_S + rng.random(data.shape[1]))
        data += 2 * data.std(0) * np.sin(phases)
    return simulation


@pytest.mark.slow
@pytest.mark.parametrize(("hum_hz", "rate_hz", "told_hz"), [(50.02, 128, 50), (59.98, 73, 60), (100, 36, 50)])
def test_hum_and_its_aliases_are_told_once(hum_hz, rate_hz, told_hz):
    session = watch(with_hum(linear_rig(0, 100, rates_hz=(rate_hz,)), hum_hz))
    assert [(kind, value) for kind, value, _ in session.said("hum")] == [("hum", told_hz)]
    assert session.monitor.status().hum_hz == told_hz


@pytest.mark.slow
@pytest.mark.parametrize(("rate_hz", "memory_s"), [(50, 0.3), (49, 0.1), (73, 0.002)])
def test_signals_are_not_taken_for_hum(rate_hz, memory_s):
    assert not watch(linear_rig(1, 100, rates_hz=(rate_hz,), memory_s=memory_s)).said("hum")


@pytest.mark.slow
@pytest.mark.parametrize("hum_hz", [50.03, 17])
def test_hum_is_found_in_windows_whose_hop_hides_it(hum_hz):
    simulation = with_hum(vector_rig(2, 80, rates_hz=(250,), channels=(1,), jitter=0), hum_hz)
    samples = as_tuples(simulation)
    ends = np.arange(50, len(samples.t_ns), 10)
    t_ns = samples.t_ns[ends]
    batches = {
        name: SensorBatch(InputSpec((1,), 50, 250.0), batch.samples, ends, t_ns)
        for name, batch in samples.sensors.items()
    }
    tuples = samples._replace(t_ns=t_ns, period_ns=10 * samples.period_ns, sensors=batches)
    assert len(start(simulation, tuples).play(tuples).said("hum")) == (hum_hz > 50)


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "warnings"), [({}, 1), ({"notch_hz": 50}, 0)])
def test_real_towers_learn_hum_unless_it_is_notched(settings, warnings):
    rig = with_hum(small_rig(100, rates_hz=(128,), jitter=0), 50.02)
    run = Run(cheap(rig, sensors=dict.fromkeys("ab", settings))).play(rig)
    assert len(run.told("hum")) == warnings
