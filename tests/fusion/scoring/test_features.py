from itertools import pairwise

import numpy as np
import pytest

from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.scoring.features import SPANS, FeatureBank
from coincide.fusion.scoring.frames import FrameBuffer, Frames
from coincide.fusion.values import InputSpec, SensorBatch, Tuples

PERIOD_NS = 10**7


def tuples_of(segment=0, period_ns=PERIOD_NS, **sensors):
    """Each sensor is absent where its first value is NaN."""
    t_ns = np.arange(len(next(iter(sensors.values())))) * period_ns
    batches = {}
    for name, x in sensors.items():
        ends = np.where(np.isnan(x.reshape(len(x), -1)[:, 0]), -1, np.arange(len(x)))
        samples = x if x.dtype == np.uint8 else np.nan_to_num(x).astype(np.float32)
        batches[name] = SensorBatch(InputSpec(x.shape[1:]), samples, ends, t_ns)
    return Tuples(t_ns, segment, period_ns, batches)


def bank_for(tuples, *unseen):
    config = RigConfig(sensors={name: {} for name in (*tuples.sensors, *unseen)})
    return FeatureBank(first_schema(config, {name: batch.spec for name, batch in tuples.sensors.items()}).features)


def joined(bank, parts):
    frames = [Frames(part, np.zeros((0, len(part.t_ns), 1)), part.t_ns, bank.add(part)) for part in parts]
    buffer = FrameBuffer(frames[0])
    for each in frames[1:]:
        buffer.append(each)
    return buffer.frames().features


def mixed_rig(rows, period_ns):
    rng = np.random.default_rng(0)
    holes = rng.normal(1e4, 1, (rows, 3))
    holes[:40] = holes[300:700] = holes[rng.random(rows) < 0.1] = np.nan
    holes[0] = 1e4
    pictures = rng.integers(0, 255, (rows, 17, 20, 3), np.uint8)
    tuples = tuples_of(period_ns=period_ns, holes=holes, wide=rng.normal(size=(rows, 150)), camera=pictures)
    grid = rng.normal(size=5 * rows + 50).astype(np.float32)
    spec = InputSpec((), 50, 5e9 / period_ns)
    tuples.sensors["window"] = SensorBatch(spec, grid, 5 * np.arange(rows) + 49, tuples.t_ns)
    return tuples


@pytest.mark.parametrize("period_ns", [10**6, 10**9])
def test_features_do_not_depend_on_how_the_runs_are_cut(period_ns):
    tuples = mixed_rig(2600, period_ns)
    whole, bank = bank_for(tuples).add(tuples), bank_for(tuples)
    cuts = [0, 1, 2, 3, 50, 51, 320, 400, 1500, 1501, 2599, 2600]
    pieces = joined(bank, [runs.part(tuples, *ends) for ends in pairwise(cuts)])
    assert (pieces.layout, pieces.length) == (whole.layout, 2600)
    for one, other in zip(whole.scales, pieces.scales, strict=True):
        np.testing.assert_array_equal(one.rows, other.rows)
        np.testing.assert_array_equal(one.known, other.known)
        np.testing.assert_allclose(one.values, other.values, rtol=1e-4, atol=1e-5)
        assert one.values.shape[1] == sum(whole.layout.sizes(one.span))


def test_a_tone_shows_in_its_own_band_and_a_constant_in_none():
    rows = np.arange(2048)
    tuples = tuples_of(a=1e3 + np.sin(2 * np.pi * 0.1 * rows), b=np.full(2048, 7.0))
    features = bank_for(tuples).add(tuples)
    terms = features.layout.terms(1024)
    tone, constant = features.scales[-1].values[-1].reshape(2, -1)
    low, high = terms.bands[1 + tone[1:].argmax()]
    assert low <= 0.1 <= high
    assert tone[0] == pytest.approx(1e3, abs=0.05)
    np.testing.assert_array_equal(constant, [7] + [0] * (terms.count - 1))


def test_an_absence_a_gap_and_a_clock_reset_are_not_known():
    x = np.random.default_rng(0).normal(size=600)
    tuples = tuples_of(a=x, b=np.where((np.arange(600) // 100) == 2, np.nan, x))
    tuples.t_ns[450:] += 10**12
    bank = bank_for(tuples, "c")
    scale = bank.add(tuples).scales[SPANS.index(64)]
    known = scale.known[scale.index(np.array([10, 150, 280, 400, 470, 590]))]
    assert known.T.tolist() == [[0, 1, 1, 1, 0, 1], [0, 1, 0, 1, 0, 1], [0] * 6]
    after = bank.add(tuples_of(segment=1, a=np.full(20, 5.0))).scales[SPANS.index(64)]
    assert not after.known.any()
    assert after.values[-1, 0] == 5


@pytest.mark.parametrize(("sensors", "shape"), [(64, (100,)), (500, ()), (2, (60, 80)), (2, (5, 300))])
def test_features_are_bounded_and_finite(sensors, shape):
    x = np.random.default_rng(0).choice([-1e15, 1e15], (70, *shape))
    tuples = tuples_of(**{f"s{i}": x for i in range(sensors)})
    for scale in bank_for(tuples).add(tuples).scales:
        assert scale.values.shape[1] <= 512
        assert np.isfinite(scale.values[1:]).all()


def test_a_saved_history_gives_the_features_of_a_bank_that_never_stopped():
    tuples = mixed_rig(1400, 10**9)
    bank = bank_for(tuples)
    bank.add(runs.part(tuples, 0, 1280))
    later = runs.part(tuples, 1280, 1400)
    resumed = FeatureBank(bank.layout, bank.state()).add(later._replace(segment=1))
    for one, other in zip(bank.add(later).scales, resumed.scales, strict=True):
        np.testing.assert_array_equal(one.values[1:], other.values[1:])
        np.testing.assert_array_equal(one.known[1:], other.known[1:])


def test_readings_that_turn_out_faulty_are_taken_back():
    tuples = tuples_of(a=np.where(np.arange(100) < 60, 1.0, 500), b=np.ones(100))
    bank = bank_for(tuples)
    bank.add(runs.part(tuples, 0, 63))
    channels = range(bank.layout.channels[0])
    bank.withdraw(dict.fromkeys(channels, 60 * PERIOD_NS))
    scale = bank.add(runs.part(tuples, 63, 100), withheld=frozenset(channels)).scales[SPANS.index(64)]
    assert scale.values[-1, 0] == 1
