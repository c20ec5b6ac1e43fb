import numpy as np
import pytest
from scipy import signal

from benchmarks import sync_cases as cases
from coincide.simulation import vector_rig
from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks


def play(simulation, ahead_ns, **settings):
    a, b = simulation.streams.values()
    sent = messages("a", a.t_ns, a.data, size=10), messages("b", b.t_ns + ahead_ns, b.data, size=8, arrivals=b.t_ns)
    return Rig({"a": {}, "b": settings}).play(*sent).finish()


@pytest.mark.slow
@pytest.mark.parametrize("ahead_ns", [1234 * MS, -2100 * MS, EPOCH])
def test_an_automatic_offset_is_found_applied_and_kept(ahead_ns):
    rig = play(vector_rig(0, 200), ahead_ns, offset_s="auto")

    assert rig.sensor("b")["offset_s"] == pytest.approx(-ahead_ns / S, abs=0.005)
    assert "b" in rig.reported("offset")
    assert rig.present("a")[-2000:-200].mean() > 0.98
    assert Rig({"a": {}, "b": {"offset_s": "auto"}}, rig.timeline.state()).sensor("b")["offset_s"] == pytest.approx(
        -ahead_ns / S, abs=0.005
    )


def test_a_delay_is_reported_but_not_removed_unasked():
    rig = play(vector_rig(1, 120), 350 * MS)
    found, (scanned,) = rig.sensor("b"), rig.timeline.lag_scans()

    assert scanned.offsets_s[scanned.scores.argmax()] == pytest.approx(-0.35, abs=0.02)
    assert found["offset_estimate_s"] == pytest.approx(-0.35, abs=0.01)
    assert found["offset_s"] == 0


def test_an_offset_that_chance_could_give_is_not_reported():
    assert play(vector_rig(1, 60), 0).sensor("b")["offset_estimate_s"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"unrelated": "b"}, {"unrelated": "b", "memory_s": 10}])
def test_unrelated_signals_give_no_offset(options):
    rig = play(vector_rig(2, 90, **options), 0, offset_s="auto")

    assert rig.sensor("b")["offset_estimate_s"] is None
    assert ("offset-unknown", "b") in rig.causes()


def test_a_periodic_signal_gives_no_offset():
    t = ticks(100, 200)
    wave = np.sin(2 * np.pi * 1.3 * np.arange(len(t)) / 100) ** 9
    noisy = wave + np.random.default_rng(0).normal(0, 0.05, (2, len(t)))
    rig = Rig().play(*(messages(name, t, x, size=20) for name, x in zip("ab", noisy, strict=True))).finish()

    assert rig.sensor("b")["offset_estimate_s"] is None


def wander(count, keep):
    return signal.lfilter([1], [1, -keep], np.random.default_rng(0).standard_normal(count)).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("offset_s", ["auto", 0.0])
def test_a_clock_that_is_50_ppm_fast_for_an_hour(offset_s):
    true, x = ticks(1000, 3600), wander(3_600_000, 0.99)
    fast = true + (true - EPOCH) // 20_000
    sent = messages("a", true[::10], x[::10], size=200), messages("b", fast, x, size=2000, arrivals=true)
    found = Rig({"a": {}, "b": {"offset_s": offset_s}}).play(*sent).sensor("b")

    assert found["drift_ppm"] == pytest.approx(50, abs=5)
    assert found["offset_estimate_s"] == pytest.approx(-0.18, abs=0.003 if offset_s else 0.015)
    assert found["offset_s"] == (found["offset_estimate_s"] if offset_s else 0)


def test_the_loudness_of_sound_is_enough_to_go_by():
    t, level = ticks(4000, 70), np.abs(np.repeat(wander(3500, 0.8), 80))
    sound = level * np.random.default_rng(1).standard_normal(len(t))
    sent = messages("a", t[40::80], level[40::80], size=5), messages("b", t + 400 * MS, sound, size=400, arrivals=t)
    rig = Rig({"a": {}, "b": {"window_s": 0.1}}).play(*sent)

    assert rig.sensor("b")["offset_estimate_s"] == pytest.approx(-0.4, abs=0.005)


def live(first, second, ahead_s, **align):
    """Both send on time, but the stamps of the second are ahead."""
    (t, x), (u, y) = ((EPOCH + np.rint(t * S).astype(np.int64), x) for t, x in (first, second))
    stamps = u + np.rint(ahead_s * S).astype(np.int64)
    sent = messages("a", t, x, size=len(t) // 300), messages("b", stamps, y, size=len(u) // 300, arrivals=u)
    return Rig({"a": {}, "b": {"offset_s": "auto"}}, **align).play(*sent)


@pytest.mark.parametrize(
    ("case", "ahead_s", "reach_s"),
    [(cases.orientation, 0.7, 3), (cases.heartbeat, 2.1, 3), (cases.waveform, 90, 3), (cases.waveform, -8, 10)],
)
def test_a_live_offset_is_measured(case, ahead_s, reach_s):
    found = live(*case(np.random.default_rng(0), 90), ahead_s, max_offset_s=reach_s).sensor("b")

    assert found["offset_s"] == pytest.approx(-ahead_s, abs=0.008 if case is cases.heartbeat else 0.003)


def test_a_live_step_is_followed_within_two_stretches():
    first, (t, x) = cases.waveform(np.random.default_rng(0), 110)
    rig = live(first, (t, x), np.where(t < 60, 0.62, 1.12))
    before, after = (event for event in rig.events if event.kind == "offset")

    assert (before.value, after.value) == pytest.approx((-0.62, -1.12), abs=0.002)
    assert after.t_ns - EPOCH < 102 * S


def test_a_live_rhythm_gives_no_offset():
    rig = live(*cases.pulses(np.random.default_rng(0), 90), 3.5)

    assert rig.sensor("b")["offset_estimate_s"] is None
    assert ("offset-unknown", "b") in rig.causes()


def test_a_guess_is_told_from_a_measurement():
    rig = live(cases.waveform(np.random.default_rng(0), 90)[0], cases.waveform(np.random.default_rng(1), 90)[1], 86_400)

    assert rig.sensor("b")["offset_s"] == pytest.approx(-86_400, abs=0.5)
    assert rig.sensor("b")["offset_source"] == "guessed"
    assert "only guessed from arrival times: the signals share nothing" in rig.causes()["offset-unknown", "b"]
