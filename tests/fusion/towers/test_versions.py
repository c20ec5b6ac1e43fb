"""`model` only rises, and `space` changes exactly when it must: over rollbacks, resets and edits of the config."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as with_fields

from coincide.config import RigConfig
from coincide.errors import UserError
from coincide.fusion.core import Core
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.stored.towers import TrainingState, VersionsState
from coincide.fusion.towers.coordinator import TrainingCoordinator
from coincide.fusion.towers.training.learner import Learner
from coincide.fusion.towers.versions import ModelVersions
from coincide.simulation import Fault
from tests.fusion.rigs import LAGS, Run, cheap, counting, r2, small_rig

RIG = small_rig(200)


@pytest.fixture(scope="module")
def trained():
    run = Run(cheap(RIG)).play(RIG, 0, 100)
    run.core.analyzer.name_moment("calm")
    return run


@pytest.fixture(scope="module")
def saved(trained):
    return trained.core.checkpoint()


def renamed(*names):
    return replace(RIG, streams=dict(zip(names, RIG.streams.values(), strict=True)))


@pytest.mark.slow
def test_a_rollback_to_an_unsettled_model_begins_a_new_space(saved):
    core = Core(cheap(RIG), saved)
    before, trained_until_ns = core.status().model, core.model.trained_until_ns
    core.analyzer.rollback()
    assert core.status().model.model == before.model + 1
    assert core.status().model.space != before.space
    assert not core.status().model.learning.settled
    assert core.model.trained_until_ns < trained_until_ns
    with pytest.raises(UserError, match="no earlier model"):
        core.analyzer.rollback()


@pytest.mark.slow
def test_a_rollback_that_keeps_the_coordinates_keeps_the_space(trained, saved, monkeypatch):
    monkeypatch.setattr("coincide.fusion.towers.versions._VERSIONS_PER_ROLLBACK_POINT", 1)
    run = Run(cheap(RIG), saved).play(RIG, 100, 120)
    run.core.analyzer.rollback()
    assert run.play(RIG, 120, 128).rows[-1].space == saved.versions.space
    assert r2(RIG, trained.between(70, 100), run.between(120, 128)) > 0.85


@pytest.mark.slow
def test_a_rollback_to_sensors_that_are_all_gone_is_refused_and_changes_nothing(saved):
    for start_s, rig in ((100, renamed("a", "y")), (150, renamed("x", "y"))):
        saved = Run(cheap(rig), saved).play(rig, start_s, start_s + 50).core.checkpoint()
    core = Core(cheap(rig), saved)
    core.analyzer.rollback()
    before = core.status()
    with pytest.raises(UserError, match="Nothing was changed"):
        core.analyzer.rollback()
    assert core.status() == before
    assert Core(cheap(rig), core.checkpoint()).model


@pytest.mark.slow
@pytest.mark.parametrize("edit", [{"channels": list(range(12))}, {"image_px": 40}, {"tower": "gated"}, {"filters": 3}])
def test_an_edit_with_no_effect_changes_nothing(saved, edit):
    run = Run(cheap(RIG, {"b": edit}), saved).play(RIG, 100, 103)
    assert not run.events
    assert run.rows[-1].space == saved.versions.space
    assert run.core.status().monitor.armed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "relearned"),
    [
        ({"channels": list(range(11, -1, -1))}, ["b"]),
        ({"channels": list(range(10))}, ["b"]),
        ({"tower": "mlp"}, ["b"]),
        ({"window_s": 0.2, "tower": "gated"}, ["b"]),
        ({"notch_hz": 9}, []),
    ],
)
def test_after_an_edit_only_that_tower_is_relearned_if_need_be_in_the_same_space(trained, saved, edit, relearned):
    run = Run(cheap(RIG, {"b": edit}), saved).play(RIG, 100, 170)
    assert {event.sensor for event in run.told("settings")} == {"b"}
    assert [event.sensor for event in run.told("relearned")] == relearned
    assert {rows.space for rows in run.rows} == {saved.versions.space}
    assert r2(RIG, trained.between(70, 100), run.between(150, 170, "b")) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("edit", [{"channels": [0, 1, 2, 3]}, {"window_s": 0.2}])
def test_an_edit_of_every_sensor_begins_a_new_space_and_keeps_the_marks(saved, edit):
    run = Run(cheap(RIG, {"a": edit, "b": edit}), saved).play(RIG, 100, 120)
    assert run.rows[0].space != saved.versions.space
    assert run.rows[0].model > saved.versions.version
    assert list(run.core.status().marks.marks.names) == ["calm"]


@pytest.mark.slow
def test_another_rig_altogether_is_refused_with_the_reason(saved):
    with pytest.raises(UserError, match=r"learning\.dims is 5"):
        Core(cheap(RIG, learning={"dims": 5}), saved)
    with pytest.raises(UserError, match="none of them is left"):
        Core(cheap(renamed("x", "y")), saved)


@pytest.mark.slow
def test_marks_and_the_version_outlive_a_reset_and_an_edit(saved):
    core = Core(cheap(RIG), saved)
    core.analyzer.reset()
    status = Core(cheap(RIG, {"b": {"channels": [0, 1]}}, learning={"dims": 5}), core.checkpoint()).status()
    assert status.model.model >= core.status().model.model
    assert list(status.marks.marks.names) == ["calm"]


@pytest.mark.slow
def test_a_model_that_was_never_validated_does_not_adopt_a_broken_sensor(saved):
    fitted = with_fields(saved, versions=with_fields(saved.versions, training=TrainingState(2500, 100)), buffer={})
    rig = RIG.with_fault("b", Fault("noise", 105, 200))
    run = Run(cheap(rig, learning={"relearn_after_s": 30}), fitted, frozen=True).play(rig, 100, 120)
    run.core.analyzer.resume()
    run.play(rig, 120, 170)
    assert run.told("not-relearned")
    assert run.core.status().alarm.alarm


def test_a_sensor_that_is_blamed_before_the_first_model_is_not_retrained():
    config = RigConfig(sensors={"a": {}, "w": {}})
    schema = first_schema(config, {name: batch.spec for name, batch in counting(0, 1).sensors.items()})
    coordinator = TrainingCoordinator(config, schema, ModelVersions(config, schema, VersionsState()), {})
    learner = Learner(config)

    for start in range(0, 4000, 50):
        coordinator.take(counting(start, 50), LAGS, {"w": 0})
    for request in coordinator.requests:
        learner.receive(request)

    assert learner.work() == []
