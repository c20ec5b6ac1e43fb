import numpy as np
import pytest
from click.testing import CliRunner

from coincide.adapters.recordings import Recording
from coincide.adapters.results import concatenated
from coincide.cli import main
from coincide.config import RigConfig
from coincide.errors import UserError
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.values import Block
from coincide.offline.fault_injection import negative_control, with_fault
from coincide.offline.replay import replay
from coincide.offline.summary import closing_words
from coincide.simulation import FAULT_KINDS
from coincide.simulation.tags import plant_readings
from tests.fusion.plants import EPOCH_NS, HOUR_NS, tag_columns
from tests.fusion.rigs import cheap, small_rig

RIG = small_rig(50)


def recording(later_s=0):
    return Recording.of(
        cheap(RIG), {name: b._replace(t_ns=b.t_ns + later_s * 10**9) for name, b in RIG.streams.items()}
    )


@pytest.fixture(scope="module")
def final():
    parts = []
    return replay(recording(), [lambda rows: parts.append(rows.table())], final=True), concatenated(parts)


@pytest.mark.slow
def test_final_makes_every_row_with_the_last_model(final):
    replayed, rows = final
    assert len(rows["t_ns"]) == replayed.summary["tuples"]
    assert (set(rows["model"]), set(rows["segment"])) == ({replayed.summary["model"]}, {replayed.summary["segment"]})
    assert np.isfinite(rows["z"]).all()


@pytest.mark.slow
def test_final_accuses_only_those_that_its_events_name():
    """The last model knows the tag as it has become, and would find fault with all that went before."""
    readings = plant_readings(1, 1500, 5)
    readings[:60, 2] += 3 * readings[:, 2].std()
    readings[1200:1260, 0] += 3 * readings[:, 0].std()
    t_ns = EPOCH_NS + np.arange(1500) * HOUR_NS
    streams = {name: Block(t_ns, column) for name, column in tag_columns(readings).items()}
    config = RigConfig(sensors={name: {} for name in streams}, output={"expected": True})
    parts = []
    summary = replay(Recording.of(config, streams), [lambda rows: parts.append(rows.table())], final=True).summary
    rows = concatenated(parts)
    for name in streams:
        is_accused = np.zeros(len(rows["t_ns"]), bool)
        for event in summary["events"]:
            if event["kind"] in ("disagrees", "agrees") and event.get("sensor") == name:
                is_accused[rows["t_ns"] > event["t_ns"]] = event["kind"] == "disagrees"
        assert (rows[f"disagrees.{name}"] == is_accused).all()
    assert rows["disagrees.t000"].any()


@pytest.mark.slow
@pytest.mark.parametrize(("later_s", "is_unseen"), [(0, False), (60, True)])
def test_only_data_from_after_its_training_is_called_unseen(final, later_s, is_unseen):
    summary = replay(recording(later_s), saved=final[0].core.checkpoint(), frozen=True).summary
    assert ("unseen data" in closing_words(summary, "")) == is_unseen


@pytest.mark.parametrize("spoil", [negative_control, lambda sound: with_fault(sound, "b=noise@1-2")])
def test_a_spoiled_capture_keeps_what_its_daemon_knew(spoil):
    capture = recording()
    capture.timeline_state = TimelineState(lead="b", segment=4)
    assert spoil(capture).timeline_state == capture.timeline_state


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_a_fault_is_injected_around_a_message_of_another_shape(kind):
    t_ns = np.arange(400) * 10**7
    ramp = np.arange(800.0).reshape(400, 2)
    whole = Recording.of(RigConfig(sensors={"b": {}}), {"b": Block(t_ns, ramp)})
    pieces = [Block(t_ns[start : start + 10], ramp[start : start + 10]) for start in range(0, 400, 10)]
    odd = Block(t_ns[199:200] + 1, np.ones((1, 5)))

    def spoiled(blocks):
        faulty = with_fault(whole.transformed("b", lambda _: iter(blocks)), f"b={kind}@2-3")
        return np.concatenate([block.data for block in faulty.sources["b"].blocks() if block is not odd])

    assert np.array_equal(spoiled([*pieces[:20], odd, *pieces[20:]]), spoiled(pieces))


def test_a_fault_that_would_begin_after_the_end_is_refused():
    block = Block(np.arange(4) * 10**9, np.ones(4))
    recording = Recording.of(RigConfig(sensors={"a": {}, "b": {}}), {"a": block, "b": block})
    with pytest.raises(UserError, match="b ends before 200 s"):
        with_fault(recording, "b=freeze@200-230")


def test_a_fault_cannot_be_injected_into_text():
    config = RigConfig(sensors={"a": {}, "grade": {"role": "label"}})
    t_ns = np.arange(4) * 10**9
    graded = Recording.of(config, {"a": Block(t_ns, np.ones(4)), "grade": Block(t_ns, np.array(list("ABAB")))})
    with pytest.raises(UserError, match="grade holds text"):
        list(with_fault(graded, "grade=bias@1").sources["grade"].blocks())


@pytest.mark.slow
def test_a_trial_of_two_seconds_needs_final_and_no_other_setting(tmp_path):
    trial = small_rig(2, rates_hz=(200,), memory_s=0.02, jitter=0)
    arrays = {f"{name}.{part}": getattr(b, part) for name, b in trial.streams.items() for part in ("t_ns", "data")}
    np.savez(tmp_path / "trial.npz", **arrays)
    line = ["replay", str(tmp_path / "trial.npz")]

    streamed = CliRunner().invoke(main, line, catch_exceptions=False)
    assert streamed.exit_code == 1
    assert "--final learns from the whole recording" in streamed.stderr
    assert "learning.min_lag_s" in streamed.stderr

    whole = CliRunner().invoke(main, [*line, "--final"], catch_exceptions=False)
    assert whole.exit_code == 0
    assert "400 rows" in whole.output
    assert "Verdict: shared" in whole.output
