import numpy as np
import pytest

from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks


def stamps_made(t_ns, arrivals=None, size=1, **settings):
    return Rig({"a": settings}).play(messages("a", t_ns, size=size, arrivals=arrivals)).finish().t_ns


def test_a_fixed_offset_is_added():
    t = ticks(100, 2)
    rig = Rig({"a": {"offset_s": -0.25}, "b": {"offset_s": 1.5}})
    rig.play(messages("a", t + 250 * MS, arrivals=t), messages("b", t - 1500 * MS, arrivals=t)).finish()

    assert rig.pairs() == [(stamp, stamp) for stamp in t.tolist()]
    assert rig.sensor("b")["offset_s"] == 1.5


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 64, 6000])
def test_dejitter_recovers_an_even_clock_on_both_sides_of_a_break(size):
    true = np.concatenate([ticks(100.01, 30), ticks(100.01, 65, 35)])
    rough = true + np.random.default_rng(0).normal(0, 4 * MS, len(true)).astype(np.int64)
    errors = stamps_made(rough, true, size, dejitter=True) - true

    assert np.abs(errors[np.r_[500:3000, 3500:6000]]).max() < 1.2 * MS


def test_dejitter_spreads_stamps_that_were_rounded_until_they_repeat():
    true = ticks(125, 20)
    made = stamps_made(true // (20 * MS) * (20 * MS), true, 10, dejitter=True)

    np.testing.assert_allclose(np.diff(made[500:]), 8 * MS, rtol=0.02)


@pytest.mark.parametrize("rate", [{}, {"rate_hz": 100}])
def test_samples_that_arrive_together_are_spread_back_in_time(rate):
    true = ticks(100, 3)
    made = stamps_made(np.repeat(true[9::10], 10), size=10, time_source="arrival", **rate)

    np.testing.assert_array_equal(made[-290:], true[-290:])


def test_a_counter_ignores_uneven_arrivals_and_catches_up_after_a_real_loss():
    true = np.concatenate([ticks(100, 5), ticks(100, 30, 20)])
    delays = np.append(0, np.random.default_rng(0).integers(0, 90 * MS, 149))
    made = stamps_made(np.repeat(true[9::10] + delays, 10), size=10, time_source="counter", rate_hz=100)

    np.testing.assert_array_equal(made[:500], true[:500])
    np.testing.assert_allclose(made[-500:] - true[-500:], 0, atol=90 * MS)


@pytest.mark.parametrize(("jump_s", "resets"), [(20, []), (3600, ["a", "b"])])
def test_a_jump_forward_loses_nothing_and_is_a_reset_only_if_large(jump_s, resets):
    arrivals = ticks(100, 6)
    t = arrivals + jump_s * S * (arrivals >= EPOCH + 3 * S)
    rig = Rig().play(*(messages(name, t, size=5, arrivals=arrivals) for name in "ab")).finish()

    assert len(rig.pairs()) == 600
    assert rig.reported("clock-reset") == resets


@pytest.mark.parametrize("dies", "ab")
def test_the_survivor_of_two_epochs_goes_on(dies):
    t = ticks(50, 12)
    stamps = {"a": t, "b": t - EPOCH}
    sent = (messages(name, stamps[name][: 200 if name == dies else None], arrivals=t) for name in "ab")
    rig = Rig().play(*sent).finish()

    assert rig.t_ns[-1] == stamps["b" if dies == "a" else "a"][-1]


def test_stamps_at_the_ends_of_int64_are_absurd():
    t = ticks(100, 1)
    wild = t.copy()
    wild[[3, 50]] = np.iinfo(np.int64).min, np.iinfo(np.int64).max
    rig = Rig().play(messages("a", wild, arrivals=t), messages("b", t)).finish()

    assert rig.dropped("a") == {"absurd": 2}
    assert len(rig.pairs()) == 98
