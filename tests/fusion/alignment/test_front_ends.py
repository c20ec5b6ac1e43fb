import numpy as np
import pytest
from pydantic import ValidationError

from coincide.config import SensorConfig
from coincide.fusion.alignment.images import shrink
from tests.fusion.alignment.driving import EPOCH, Rig, S, messages, ticks


def through(data, hz=500, size=50, **settings):
    t = ticks(hz, len(data) / hz)
    return Rig({"a": settings}).play(messages("a", t, data, size=size)).finish()


def tones(*hz):
    return np.sin(2 * np.pi * np.arange(5000)[:, None] / 500 * np.array(hz))


@pytest.mark.parametrize("window", [{}, {"window_s": 0.5}])
@pytest.mark.parametrize(
    ("settings", "gains"),
    [({"band_hz": [10, 80]}, [0, 1, 1, 0]), ({"band_hz": [0, 80]}, [1, 1, 1, 0]), ({"notch_hz": 50}, [1, 1, 0, 0])],
)
def test_filters_keep_and_remove_what_they_should(settings, gains, window):
    inputs = through(1000 + tones(2, 30, 50, 200), **settings, **window).complete()[1]["a"]

    settled = inputs[-1] if window else inputs[-1000:]
    np.testing.assert_allclose(settled.std(axis=0) * 2**0.5, gains, atol=0.03)


def test_filtering_does_not_depend_on_the_blocks():
    one, other = (through(tones(7, 31), size=size, band_hz=[5, 20]).complete()[1]["a"] for size in (13, 5000))

    np.testing.assert_array_equal(one, other)


def test_a_filter_beyond_the_rate_is_reported():
    assert "notch_hz" in through(tones(1), hz=50, notch_hz=60).causes()["filter", "a"]


def test_wild_values_are_masked_or_dropped_before_a_filter_sees_them():
    data = tones(5, 9)
    data[[100, 200, 300, 400], 1] = np.nan, -np.inf, 1e30, 1e300
    data[[500, 600]] = [np.nan, 1e30], [1e30, -1e30]
    rig = through(data, band_hz=[1, 20])

    assert (rig.dropped("a"), rig.sensor("a")["masked"]) == ({"not-finite": 1, "absurd": 1}, 4)
    assert np.abs(rig.complete()[1]["a"]).max() < 2
    assert rig.reported("masked") == ["a"]


def test_a_slow_channel_that_stays_masked_is_reported_once_and_again_after_a_sound_day():
    data = np.ones((40, 2))
    data[:20, 1] = data[30:, 1] = np.nan
    rig = through(data, hz=1 / 10_000, size=1)

    assert rig.reported("masked") == ["a", "a"]
    assert all(event.t_ns >= EPOCH for event in rig.events)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_masked_channel_holds_its_last_sound_value_and_is_absent_until_it_has_one(size):
    nan = np.nan
    data = np.array([[1, nan, 3], [nan, nan, 4], [nan, 7, np.inf], [nan, nan, nan], [5, nan, nan]])

    inputs = through(data, size=size).complete()[1]["a"]
    np.testing.assert_array_equal(inputs, [[1, nan, 3], [1, nan, 4], [1, 7, 4], [5, 7, 4]])


def test_holes_in_a_depth_image_are_left_out_of_its_squares():
    depth = np.full((3, 160, 160), 2.5, np.float32)
    depth[np.random.default_rng(0).random(depth.shape) < 0.3] = np.nan
    depth[1:, 40:80] = np.inf

    np.testing.assert_allclose(through(depth, image_px=20).complete()[1]["a"], np.full((3, 20, 20), 2.5), rtol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"window_s": 0.5}, {"notch_hz": 50}])
def test_a_faint_signal_on_a_huge_mean_is_not_rounded(settings):
    inputs = through(1e7 + 0.05 * tones(2), **settings).complete()[1]["a"]

    assert (inputs - 1e7).std() == pytest.approx(0.05 * 0.5**0.5, rel=0.03)


@pytest.mark.parametrize(("saved_hz", "rough"), [(500, 0), (None, 17), (None, 300)])
def test_a_notch_follows_the_true_rate(saved_hz, rough):
    sensors, true = {"a": {"notch_hz": 50}}, ticks(600, 6)
    saved = saved_hz and Rig(sensors).play(messages("a", ticks(saved_hz, 1), size=50)).timeline.state()
    t = true.copy()
    t[:rough] = np.sort(true[:rough] + np.random.default_rng(0).integers(-3_000_000, 3_000_000, rough))
    hum = np.sin(2 * np.pi * 50 * (true - EPOCH) / S)
    inputs = Rig(sensors, saved).play(messages("a", t, hum, size=30, arrivals=true)).finish().complete()[1]["a"]

    assert inputs[1200:].std() < 0.02 * hum.std()


def test_channels_leave_a_dead_one_out():
    data = np.tile([1, np.nan, 3], (5000, 1))

    assert ("bad-values", "a") in through(data, channels=[1]).causes()
    np.testing.assert_array_equal(through(data, channels=[2, 0]).complete()[1]["a"], np.tile([3, 1], (5000, 1)))
    assert "channels names 3" in through(data, channels=[3]).causes()["rejected", "a"]


@pytest.mark.parametrize(
    ("shape", "dtype", "settings", "expected"),
    [
        ((480, 640, 3), np.uint8, {}, ((60, 80, 3), np.uint8)),
        ((3, 480, 640), np.uint8, {"image_px": 32}, ((24, 32, 3), np.uint8)),
        ((101, 203), np.uint16, {}, ((33, 67), np.float32)),
        ((60, 80, 3), np.uint8, {"channels": [1]}, ((60, 80, 1), np.uint8)),
        ((4, 1000), np.uint8, {}, ((4, 1000), np.float32)),
        ((5,), np.complex64, {}, ((5, 2), np.float32)),
        ((5,), np.int16, {}, ((5,), np.float32)),
        ((5,), np.int32, {}, ((5,), np.float64)),
        ((), np.bool_, {}, ((), np.float32)),
    ],
)
def test_the_shape_and_type_that_a_tower_gets(shape, dtype, settings, expected):
    inputs = through(np.ones((2, *shape), dtype), **settings).complete()[1]["a"]

    assert (inputs.shape[1:], inputs.dtype) == expected
    assert inputs.max() == pytest.approx(1)


def test_pictures_are_shrunk_by_averaging_squares():
    images = np.random.default_rng(0).integers(0, 256, (2, 50, 67, 3), np.uint8)
    means = images[:, :48, :64].reshape(2, 12, 4, 16, 4, 3).mean(axis=(2, 4))

    np.testing.assert_allclose(shrink(images, 20), means, atol=0.5)


def test_a_first_message_of_the_wrong_shape_is_soon_overruled():
    t = ticks(100, 2)
    sent = messages("a", t[:1], np.zeros((1, 2))) + messages("a", t[1:], np.zeros((199, 3)))
    rig = Rig().play(sent, messages("b", t)).finish()

    assert rig.complete()[1]["a"].shape == (197, 3)
    assert rig.sensor("a")["rejected"] == {"shape": 2}
    assert rig.dropped("a") == {"reshaped": 1}
    assert rig.reported("shape") == ["a"]


@pytest.mark.parametrize("settings", [{}, {"window_s": 0.2}])
@pytest.mark.parametrize(("lasts_s", "shapes"), [(0.5, [(3,)]), (4, [(3,), (8,)])])
def test_a_new_shape_is_adopted_only_if_it_lasts(lasts_s, shapes, settings):
    t = ticks(100, 6)
    odd = (t >= EPOCH + 2 * S) & (t < EPOCH + (2 + lasts_s) * S)
    sent = [m for rows, width in ((~odd, 3), (odd, 8)) for m in messages("a", t[rows], np.ones((rows.sum(), width)))]
    rig = Rig({"a": settings, "b": {}}).play(sent, messages("b", t)).finish()

    assert list(dict.fromkeys(run.sensors["a"].spec.shape for run in rig.runs if "a" in run.sensors)) == shapes
    assert rig.sensor("a")["rejected"] == {"shape": min(100, odd.sum())}
    assert rig.present("a")[-100:].all()


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ({"time_source": "counter"}, "Set rate_hz"),
        ({"band_hz": [5, 1]}, "lower edge first"),
        ({"grid_hz": 1}, "Set window_s"),
        ({"window_s": 100, "grid_hz": 1000}, "Keep it from 1"),
    ],
)
def test_settings_that_cannot_work_are_refused(keys, remedy):
    with pytest.raises(ValidationError, match=remedy):
        SensorConfig(**keys)
