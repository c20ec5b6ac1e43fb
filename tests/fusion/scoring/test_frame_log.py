"""The two sides of the core apart: rows go on whatever the Analyzer does, and it owns up to what it has missed."""

import numpy as np
import pytest

from coincide.fusion.core import Core
from tests.fusion.rigs import Run, cheap, joined, serve, small_rig


@pytest.fixture(scope="module")
def learned():
    rig = small_rig(140)
    return rig, Run(cheap(rig)).play(rig, 0, 40).core.checkpoint()


@pytest.mark.slow
def test_rows_go_on_while_nothing_is_judged_and_are_judged_later(learned):
    rig, saved = learned
    core = Core(cheap(rig), saved)
    count = len(joined(serve(core, rig, 40, 60), "t_ns"))
    assert count > 380
    assert core.status().as_tree()["judging"] == {"waiting": count, "skimmed": 0, "unjudged": 0, "unjudged_ns": None}

    core.analyzer.read(everything=True)

    assert core.status().as_tree()["judging"] == {"waiting": 0, "skimmed": 0, "unjudged": 0, "unjudged_ns": None}


@pytest.mark.slow
def test_the_log_stays_within_its_limit_and_the_rows_that_fell_out_are_counted(learned, monkeypatch):
    rig, saved = learned
    core = Core(cheap(rig), saved)
    monkeypatch.setattr(core.log, "_limit_bytes", 100_000)
    t_ns = joined(serve(core, rig, 40, 140), "t_ns")
    assert core.log.size_bytes <= 100_000

    core.analyzer.read(everything=True)

    judging = core.status().as_tree()["judging"]
    assert 1000 < judging["unjudged"] < len(t_ns)
    assert judging["unjudged_ns"][1] == t_ns[judging["unjudged"]]
    assert [event.value for event in core.analyzer.take_events() if event.kind == "unjudged"] == [judging["unjudged"]]


@pytest.mark.slow
def test_every_row_is_judged_or_counted_if_the_log_fills_in_the_middle_of_a_batch(learned, monkeypatch):
    rig, saved = learned
    core = Core(cheap(rig), saved)
    monkeypatch.setattr(core.log, "_limit_bytes", 100_000)
    serve(core, rig, 40, 60)
    core.analyzer.read(everything=True)
    serve(core, rig, 60, 60.3)
    core.analyzer.read()
    serve(core, rig, 60.3, 140)

    core.analyzer.read(everything=True)

    assert core.checkpoint().judged - saved.judged + core.analyzer.judging.unjudged == core.log.length


@pytest.mark.slow
def test_a_fault_is_named_in_a_backlog_that_is_several_times_too_long_for_the_log(monkeypatch):
    rig = small_rig(120, rates_hz=(400,), sensors=3)
    core = Core(cheap(rig), Run(cheap(rig)).play(rig, 0, 50).core.checkpoint())
    monkeypatch.setattr(core.log, "_limit_bytes", 3_000_000)
    name, (t_ns, samples, _) = next(iter(rig.streams.items()))
    samples[t_ns > 100e9] = samples[t_ns <= 100e9][-1]
    count = len(joined(serve(core, rig, 50, 120, pace_s=1), "t_ns"))
    assert core.log.size_bytes <= 3_000_000

    core.analyzer.read(everything=True)

    judging = core.analyzer.judging
    assert (judging.waiting, judging.unjudged) == (0, 0)
    assert 0.75 * count < judging.skimmed < count
    (alarm,) = [event for event in core.analyzer.take_events() if event.kind == "disagrees"]
    assert alarm.sensor == name
    assert 100e9 < alarm.t_ns < 110e9


@pytest.mark.slow
def test_the_rows_do_not_depend_on_how_the_tuples_are_cut(learned):
    rig, saved = learned
    fine = serve(Core(cheap(rig), saved), rig, 40, 60, pace_s=0.05)
    coarse = serve(Core(cheap(rig), saved), rig, 40, 60, pace_s=1)

    count = min(len(joined(fine, "t_ns")), len(joined(coarse, "t_ns")))
    assert count > 350
    for column in coarse[0].table().keys() - {"space", "verdict"}:
        np.testing.assert_allclose(joined(fine, column)[:count], joined(coarse, column)[:count], atol=1e-4)
