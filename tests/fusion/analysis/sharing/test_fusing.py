import json

import numpy as np
import pytest
from msgspec import to_builtins
from scipy.stats import mannwhitneyu

from coincide.adapters.wire.trees import pack, unpack_as
from coincide.config import RigConfig
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.edits import SchemaEditor
from coincide.fusion.runs import select
from coincide.fusion.stored.sharing import MonitorState
from tests.fusion.analysis.sharing.bench import Judge, as_tuples, config_of, linear_rig, start, watch


def test_agreement_is_chance_at_first_and_nan_for_a_sensor_alone():
    monitor = Judge(config_of(linear_rig(0, 1, sensors=3)))
    estimates = np.arange(12, dtype=np.float32).reshape(3, 4, 1)
    estimates[0, 1:] = estimates[1, 2:] = estimates[2, 3:] = np.nan
    z, agreement = monitor.fuse(estimates)
    np.testing.assert_allclose(z[:, 0], [4, 7, 10, np.nan], rtol=1e-6)
    np.testing.assert_array_equal(agreement, [0.5, 0.5, np.nan, np.nan])
    assert z.dtype == agreement.dtype == np.float32


def test_a_row_is_fused_alike_whatever_rows_come_with_it():
    simulation = linear_rig(0, 40, sensors=3)
    session = watch(simulation)
    estimates = session.model.embed(as_tuples(simulation))[:, :10]
    whole = session.monitor.fuse(estimates[:, :9])
    estimates[1, 9] = np.nan
    for alone, beside in zip(whole, session.monitor.fuse(estimates), strict=True):
        np.testing.assert_allclose(alone, beside[:9], atol=1e-5)


@pytest.mark.slow
def test_mean_agreement_is_the_pair_auc():
    simulation = linear_rig(1, 150, noise=0.7)
    session = watch(simulation)
    first, second = session.model.embed(as_tuples(simulation))
    rows = np.arange(400, len(first))
    true = ((first[rows] - second[rows]) ** 2).sum(1)
    lagged = ((first[rows] - second[rows - np.random.default_rng(0).integers(32, 320, len(rows))]) ** 2).sum(1)
    auc = mannwhitneyu(lagged, true).statistic / len(rows) ** 2
    accuracy = max((true <= limit).mean() + (lagged > limit).mean() for limit in true) / 2

    status = session.monitor.status()
    assert 0.65 < auc < 0.9
    assert [session.agreement.mean(), status.pair_auc, status.pairs[0].auc] == pytest.approx([auc] * 3, abs=0.04)
    assert status.pair_accuracy == pytest.approx(accuracy, abs=0.04)
    assert 0.5 < status.agreement_threshold < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("sensors", [2, 4])
def test_the_agreement_of_unrelated_sensors_is_even(sensors):
    agreement = watch(linear_rig(2, 120, sensors=sensors, memory_s=0.05, unrelated="abcd")).agreement
    assert np.quantile(agreement, [0.25, 0.5, 0.75]) == pytest.approx([0.25, 0.5, 0.75], abs=0.07)


@pytest.mark.slow
def test_constant_sensors_do_not_agree():
    simulation = linear_rig(0, 100)
    session = start(simulation)
    for block in simulation.streams.values():
        block.data[:] = 1
    assert set(session.play(as_tuples(simulation)).agreement) == {0.5}
    assert session.monitor.verdict == "cannot-tell"


def test_weights_beat_the_plain_mean():
    simulation = linear_rig(3, 60, sensors=4)
    rng, tuples = np.random.default_rng(0), as_tuples(simulation)
    truth = simulation.common(tuples.t_ns)
    noise = np.array([0.1, 0.1, 0.2, 0.5])
    estimates = (truth + noise[:, None, None] * rng.standard_normal((4, *truth.shape))).astype(np.float32)
    monitor = Judge(config_of(simulation, {"dims": 2}))
    monitor.observe(tuples, estimates, model=None)
    weights = [sensor.weight for sensor in monitor.status().sensors.values()]
    assert weights == pytest.approx(noise**-2 / (noise**-2).sum(), abs=0.15)
    assert (monitor.fuse(estimates)[0] - truth).std() < 0.6 * (estimates.mean(0) - truth).std()


def test_what_was_learned_survives_a_restart_with_other_sensors():
    before = watch(linear_rig(4, 60, sensors=3)).monitor
    saved = unpack_as(pack(before.state()[0]), MonitorState), before.state()[1]
    same = Judge(config_of(linear_rig(4, 1, sensors=3)), saved).status()
    assert same == before.status()

    schema = (
        SchemaEditor(RigConfig(sensors={"0": {}, "a": {}, "c": {}}, learning={"dims": 4}), before.schema)
        .follow_config({})
        .schema()
    )
    pairs = before.status().pairs
    before.remap(RigChange(before.schema, schema))
    before.schema = schema
    status = before.status()
    assert [pair.verdict for pair in status.pairs] == ["learning", "learning", "shared"]
    assert status.pairs[2] == pairs[1]
    assert json.dumps(to_builtins(status), allow_nan=False)


def test_tuples_of_one_sensor_are_passed_over():
    simulation = linear_rig(5, 30)
    session = start(simulation)
    tuples = select(as_tuples(simulation, absent={"b": (0, 30)}), np.arange(100))
    assert session.monitor.observe(tuples, session.model.embed(tuples), session.model) == []
    assert session.monitor.status().pair_auc is None
