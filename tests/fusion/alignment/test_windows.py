import numpy as np
import pytest

from coincide.fusion.runs import join
from coincide.fusion.values import InputSpec
from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks


def seconds(t_ns):
    return (t_ns - EPOCH) / S


def tone(t_ns, hz):
    return np.sin(2 * np.pi * hz * seconds(t_ns)).astype(np.float32)


def test_windows_of_even_samples_are_those_samples_at_multiples_of_the_hop():
    t = ticks(125, 10)
    rig = Rig({name: {"window_s": 2} for name in "ab"}).play(*(messages(name, t, size=9) for name in "ab")).finish()

    np.testing.assert_array_equal(rig.t_ns, t[250::5])
    np.testing.assert_array_equal(rig.complete()[1]["a"], np.arange(250, 1250, 5)[:, None] + np.arange(-249, 1))
    assert rig.runs[0].sensors["a"].spec == InputSpec((), 250, 125.0)
    np.testing.assert_array_equal(join(rig.runs).sensors["a"].samples[:1245], np.arange(1, 1246))


def test_uneven_samples_are_resampled_and_nothing_after_the_tuple_is_used():
    t = ticks(100, 8) + np.random.default_rng(0).integers(-3 * MS, 3 * MS, 800)
    lead = ticks(30, 8)
    sent = messages("a", lead), messages("b", t, seconds(t), size=3)  # each sample holds its own time
    stamps, inputs = Rig({"a": {}, "b": {"window_s": 1}}).play(*sent).finish().complete()

    assert inputs["b"].shape[1] == 100
    np.testing.assert_allclose(np.diff(inputs["b"]), 0.01, atol=1e-3)
    assert (stamps["b"] <= stamps["a"]).all()
    age_s = seconds(stamps["a"]) - inputs["b"][:, -1]
    assert age_s.min() >= -1e-6
    assert age_s.max() < 0.027


def test_audio_beside_a_camera_and_an_imu_does_not_alias():
    audio, camera, imu = ticks(44_100, 3), ticks(30, 3) + MS, ticks(200, 3)
    rig = Rig({"camera": {}, "imu": {"window_s": 0.5}, "mic": {"window_s": 0.5}})
    rig.play(
        messages("camera", camera, np.zeros((90, 48, 64, 3), np.uint8)),
        messages("imu", imu, np.zeros((600, 6)), size=2),
        messages("mic", audio, np.column_stack([tone(audio, 440), tone(audio, 3000)]), size=1024),
    ).finish()

    stamps, inputs = rig.complete()
    np.testing.assert_array_equal(stamps["camera"], camera[15:])
    assert inputs["imu"].shape[1:] == (100, 6)
    assert 1500 < inputs["mic"].shape[1] <= 2048
    kept, beyond_the_grid = inputs["mic"][1:].std(axis=(0, 1))
    assert kept == pytest.approx(0.5**0.5, rel=0.01)
    assert beyond_the_grid < 0.002


@pytest.mark.parametrize(("lost", "absent"), [(5, 0), (30, 11)])
def test_a_short_gap_is_bridged_and_a_long_one_makes_windows_absent(lost, absent):
    lead, t = ticks(10, 6), np.delete(ticks(100, 6), slice(301, 301 + lost))
    rig = Rig({"a": {}, "b": {"window_s": 1}}).play(messages("a", lead), messages("b", t, seconds(t))).finish()

    assert (~rig.present("b")[10:]).sum() == absent
    np.testing.assert_allclose(np.diff(rig.complete()[1]["b"]), 0.01, atol=1e-5)


def test_windows_go_on_after_a_silence_of_years():
    t = np.concatenate([ticks(50, 3), ticks(50, 3) + 10**17])
    rig = Rig({name: {"window_s": 1} for name in "ab"})
    for now, name, block in sorted(messages("a", t, size=5) + messages("b", t, size=5), key=lambda m: m[0]):
        rig.timeline.push(name, block, now)
        rig.step(now)

    assert 0 <= (rig.finish().t_ns < t[150]).sum() - (rig.t_ns >= t[150]).sum() <= 5
    assert not rig.reported("clock-reset")


def test_a_window_keeps_its_form_when_the_rate_changes_and_after_a_restart():
    sensors = {"a": {}, "b": {"window_s": 1}}
    t = np.concatenate([ticks(100, 4), ticks(400, 10, 4)])
    rig = Rig(sensors).play(messages("a", ticks(10, 10)), messages("b", t, tone(t, 90) * (t >= t[400]), size=10))
    again = Rig(sensors, rig.timeline.state())
    again.play(messages("a", ticks(10, 22, 20)), messages("b", ticks(97, 22, 20), size=10))

    assert {run.sensors["b"].spec for run in rig.runs + again.runs if "b" in run.sensors} == {InputSpec((), 100, 100.0)}
    assert np.abs(rig.complete()[1]["b"][-1]).max() < 0.01
    assert again.present("b").any()


def test_windows_stand_in_for_a_lead_that_dies():
    rig = Rig({"a": {}, "b": {"window_s": 1}})
    rig.play(messages("a", ticks(10, 4)), messages("b", ticks(1000, 10), size=50)).finish()

    np.testing.assert_array_equal(rig.t_ns, ticks(10, 10))
