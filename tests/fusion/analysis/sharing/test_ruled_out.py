"""Nothing in a span of `do_not_learn` may reach a proof."""

import numpy as np
import pandas as pd
import pytest

import coincide
from coincide.config import RigConfig
from coincide.fusion.analysis.sharing.ruled_out import RuledOutSpans
from tests.fusion.analysis.sharing.bench import linear_rig, watch
from tests.fusion.analysis.sharing.towerless import Rig, slow

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def site(seed, rows, load=0.0):
    """Two hourly machines that stop together, and the spans of those stops. They share so much of one load."""
    rng = np.random.default_rng(seed)
    common = load * slow(rng, rows, 5)
    machines = {name: 20 + common + slow(rng, rows, 5, 2) for name in "ab"}
    spans = []
    for earliest in range(20, rows - 60, 50):
        start = earliest + int(rng.integers(25))
        stop = start + int(rng.integers(3, 12))
        spans.append((3600 * start, 3600 * (stop - 1)))
        for readings in machines.values():
            readings[start:stop] -= 20
    return machines, spans


@pytest.mark.parametrize(("load", "is_shared"), [(0, False), (1, True)])
def test_machines_are_judged_by_what_they_do_between_the_spans(load, is_shared):
    machines, spans = site(0, 1500, load)
    stream = Rig(rate_hz=1 / 3600, do_not_learn=spans)
    stream.feed(**machines)
    assert ("shared" in stream.verdicts) == is_shared
    assert (Rig(rate_hz=1 / 3600, do_not_learn=spans).survey(**machines).verdict == "shared") == is_shared


@pytest.mark.slow
@pytest.mark.parametrize("restarts", [False, True])
def test_what_was_read_in_a_span_changes_no_variable_at_any_scale(restarts, tmp_path):
    def columns(error):
        rng = np.random.default_rng(0)
        load = slow(rng, 6000, 30)
        machines = {name: load + 0.3 * rng.normal(size=(6000, 2)) for name in "ab"}
        for readings in machines.values():
            readings[2950:2990] += error
        rig = Rig(do_not_learn=[(2950, 2989)])
        rig.feed(**{name: readings[:3000] for name, readings in machines.items()})
        if restarts:
            rig.restart(tmp_path / "state")
            rig.ruled_out = RuledOutSpans()
        return rig.feed(**{name: readings[3000:] for name, readings in machines.items()})

    plain = columns(0)
    assert "s64_1" in plain
    np.testing.assert_equal(columns(50), plain)


def test_the_towers_prove_nothing_from_a_span():
    rig = linear_rig(1, 60, memory_s=0.3, noise=0.02)
    assert watch(rig, alarm={"do_not_learn": [(0, 10)]}).monitor.verdict == "shared"
    assert watch(rig, alarm={"do_not_learn": [(0, 60)]}).monitor.verdict != "shared"


@pytest.mark.slow
def test_a_replay_does_not_call_shutdowns_shared_that_are_ruled_out():
    machines, spans = site(0, 1000)
    dates = pd.date_range("1970-01-01", periods=1000, freq="h", tz="UTC")
    settings = {
        "learning": {"steps_per_s": 0.0001, "dims": 2},
        "sensors": {name: {"tower": "linear"} for name in machines},
        "alarm": {"do_not_learn": spans},
    }
    tables = {name: pd.DataFrame(readings, dates, ["x", "y"]) for name, readings in machines.items()}
    assert coincide.replay(tables, settings, final=True).status["verdict"] != "shared"


def test_a_span_needs_its_offset_where_the_sensors_keep_local_time():
    def config(zone):
        span = [f"2031-03-02T06:00:00{zone}", f"2031-03-09T18:00:00{zone}"]
        return RigConfig(sensors={"a": {"time_zone": "Europe/Berlin"}, "b": {}}, alarm={"do_not_learn": [span]})

    assert config("+01:00").alarm.unlearned_spans_s[0][0] % 86_400 == 5 * 3600
    with pytest.raises(ValueError, match="could be in UTC or in Europe/Berlin"):
        config("")
