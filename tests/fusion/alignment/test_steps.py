"""After a clock step: is the sensor now off against the others, or has it just been put right?"""

import numpy as np
import pytest

from coincide.fusion.values import Block
from tests.fusion.alignment.driving import MS, Rig, S, messages, ticks
from tests.fusion.alignment.test_resends import recorded

T = ticks(50, 60)
ELAPSED_S = (T - T[0]) / S


def between(start_s, stop_s=np.inf):
    return (start_s <= ELAPSED_S) & (stop_s > ELAPSED_S)


def played(errors_ms, delays_ms=None, sensors="ab", saved=None):
    """Each sample holds its own number, so a true pair is of equal values."""
    rng = np.random.default_rng(0)
    streams = []
    for name in sensors:
        delays_ns = (delays_ms or {}).get(name, 0) * MS + rng.integers(2 * MS, 8 * MS, len(T))
        arrivals = np.maximum.accumulate(T + delays_ns)
        streams.append(messages(name, T + errors_ms.get(name, 0) * MS, arrivals=arrivals))
    return Rig(sensors, saved).play(*streams)


def true_pairs(rig, start_s, stop_s=59):
    """As a share of the samples in that time."""
    a, b = (rig.complete()[1][name].ravel() for name in "ab")
    wanted = np.flatnonzero(between(start_s, stop_s))
    return np.isin(wanted, a[a == b]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("sensor", "ab")
@pytest.mark.parametrize("step_ms", [-200, -730, 5000])
def test_a_step_away_from_the_others_is_undone(sensor, step_ms):
    rig = played({sensor: step_ms * between(20)})

    assert true_pairs(rig, 26) == 1
    assert rig.sensor(sensor)["offset_s"] == pytest.approx(-step_ms / 1000, abs=0.005)
    assert list(rig.causes()) == [("step-undone", sensor)]
    rig.finish()


@pytest.mark.slow
@pytest.mark.parametrize("sensor", "ab")
@pytest.mark.parametrize("step_ms", [-200, 200, -730])
def test_when_the_clock_is_mended_the_correction_ends(sensor, step_ms):
    rig = played({sensor: step_ms * between(20, 40)})

    assert true_pairs(rig, 26, 39) == true_pairs(rig, 46) == 1
    assert (rig.sensor(sensor)["offset_s"], rig.causes()) == (0, {})


@pytest.mark.parametrize("error_ms", [200, -200])
def test_a_step_that_puts_the_clock_right_is_left_alone(error_ms):
    rig = played({"b": error_ms * between(0, 20)})

    assert true_pairs(rig, 22) == 1
    assert (rig.sensor("b")["offset_s"], rig.causes()) == (0, {})


@pytest.mark.slow
@pytest.mark.parametrize("later_s", [0, 15])
@pytest.mark.parametrize("step_ms", [-200, 200])
def test_a_step_of_all_clocks_leaves_no_doubt(step_ms, later_s):
    rig = played({"a": step_ms * between(20), "b": step_ms * between(20 + later_s)})

    assert true_pairs(rig, 26 + later_s) == 1
    assert (rig.sensor("a")["offset_s"], rig.sensor("b")["offset_s"], rig.causes()) == (0, 0, {})


@pytest.mark.parametrize("step_ms", [-200, 200])
def test_a_sensor_too_slow_to_show_the_same_step_is_no_witness_against_it(step_ms):
    stamps = T + step_ms * MS * between(21)
    rig = Rig().play(messages("a", stamps, arrivals=T), messages("b", stamps[::250], arrivals=T[::250]))

    assert ({run.segment for run in rig.runs}, rig.sensor("a")["offset_s"], rig.causes()) == ({0}, 0, {})


def test_a_gap_just_before_a_step_forward_is_not_undone_with_it():
    kept = ~between(20, 20.4)
    arrivals = (T + 400 * MS * between(15, 20))[kept]
    stepped = messages("b", (T + 3 * S * between(20))[kept], np.flatnonzero(kept), arrivals=arrivals)

    assert true_pairs(Rig().play(messages("a", T), stepped), 26) == 1


def test_a_clock_that_is_slowly_brought_back_is_no_longer_corrected():
    rig = played({"b": np.rint(np.interp(ELAPSED_S, [30, 50], [-200, 0])).astype(int) * between(10)})

    assert (true_pairs(rig, 52), rig.sensor("b")["offset_s"], rig.causes()) == (1, 0, {})


@pytest.mark.parametrize("step_ms", [-200, 200])
def test_where_the_delays_never_agreed_the_doubt_stays(step_ms):
    rig = played({"b": step_ms * between(20)}, {"b": 500})

    assert rig.sensor("b")["offset_s"] == 0
    assert list(rig.causes()) == [("clock-step", "b")]


def test_a_file_has_no_delays_to_tell_by_so_the_doubt_stays():
    numbers = np.arange(len(T))
    rig = recorded({"a": Block(T, numbers), "b": Block(T - 200 * MS * between(20), numbers)})

    assert rig.sensor("b")["offset_s"] == 0
    assert list(rig.causes()) == [("clock-step", "b")]


@pytest.mark.parametrize("delay_ms", [300 * between(20), 300 * between(20, 30)])
def test_a_slower_network_is_no_step(delay_ms):
    rig = played({}, {"b": delay_ms})

    assert (rig.sensor("b")["offset_s"], rig.reported("clock-step")) == (0, [])


def test_a_sender_that_drops_its_backlog_is_no_cause_for_a_correction():
    kept = ~between(20, 20.3)
    backed_up = messages("b", T[kept], np.flatnonzero(kept), arrivals=(T + 300 * MS * between(0, 20))[kept])
    rig = Rig().play(messages("a", T), backed_up)

    assert (true_pairs(rig, 22), rig.causes()) == (1, {})


def after_an_outage(errors_ms, delays_ms=0, silent="b"):
    """The `silent` sensors send nothing from 20 to 28 s, nor briefly at 6 s. The errors and delays are those of b."""
    streams = []
    for name in "ab":
        kept = ~(between(6, 6.2) | between(20, 28)) | (name not in silent)
        stamps = T + errors_ms * MS * (name == "b")
        arrivals = np.maximum.accumulate(T + delays_ms * MS * (name == "b"))
        streams.append(messages(name, stamps[kept], np.flatnonzero(kept), arrivals=arrivals[kept]))
    return Rig().play(*streams)


@pytest.mark.slow
@pytest.mark.parametrize("silent", ["b", "ab"])
@pytest.mark.parametrize("step_ms", [-200, 200, 730])
def test_a_step_inside_a_gap_is_put_in_doubt_but_not_undone(step_ms, silent):
    rig = after_an_outage(step_ms * between(24), silent=silent)

    assert list(rig.causes()) == [("clock-step", "b")]
    assert f"{abs(step_ms)} ms" in rig.causes()["clock-step", "b"]
    assert rig.sensor("b")["offset_s"] == 0


@pytest.mark.parametrize("errors_ms", [200 * between(0, 24), -200 * between(0, 24), 200 * between(24, 50)])
def test_a_clock_that_is_right_in_the_end_leaves_no_doubt_after_a_gap(errors_ms):
    assert after_an_outage(errors_ms).causes() == {}


@pytest.mark.parametrize("delays_ms", [0, 300 * between(28, 38)])
def test_a_gap_or_a_brief_backlog_after_it_is_no_step(delays_ms):
    rig = after_an_outage(0, delays_ms)

    assert "clock-step" not in [event.value for event in rig.events]
    assert true_pairs(rig, 42) == 1


@pytest.mark.slow
@pytest.mark.parametrize("step_ms", [-730, 5000])
@pytest.mark.parametrize("is_mended", [False, True])
def test_after_a_restart_a_step_is_undone_again_unless_the_clock_has_been_mended(step_ms, is_mended):
    saved = played({"b": step_ms * between(20)}).timeline.state()
    rig = played({} if is_mended else {"b": step_ms}, saved=Rig(saved=saved).timeline.state())

    assert true_pairs(rig, 15) == 1
    assert list(rig.causes()) == ([] if is_mended else [("step-undone", "b")])
