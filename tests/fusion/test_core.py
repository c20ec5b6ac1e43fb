from dataclasses import replace

import numpy as np
import pytest
import torch

from coincide.adapters.wire.trees import pack, unpack
from coincide.errors import UserError
from coincide.fusion.core import Core
from coincide.fusion.training.learner import Learner
from coincide.fusion.training.trainer import Trainer
from coincide.fusion.values import Block
from tests.fusion.rigs import Run, cheap, r2, small_rig

RIG = small_rig(140)


@pytest.fixture(scope="module")
def trained():
    return Run(cheap(RIG)).play(RIG, 0, 100)


@pytest.fixture
def saved(trained):
    return unpack(pack(trained.core.saved()))


def test_one_pass_recovers_the_common_variable(trained):
    assert trained.rows[0].t_ns[0] < 30e9
    assert r2(RIG, trained.between(50, 70), trained.between(85, 100)) > 0.9
    versions = [rows.model for rows in trained.rows]
    assert versions == sorted(versions)
    assert len(set(versions)) > 10


def test_new_weights_leave_no_gap(trained):
    assert np.diff(trained.between(0, 100).t_ns).max() < 0.075e9


def test_each_tuple_is_scored_before_the_learner_hears_of_it():
    core, learner, scored_until_ns, lessons = Core(cheap(RIG)), Learner(cheap(RIG)), None, 0
    for now_ns, blocks in small_rig(40).arrivals():
        for name, block in blocks.items():
            core.timeline.push(name, block, now_ns)
        for rows in core.advance(now_ns):
            scored_until_ns = rows.t_ns[-1]
        core.digest(now_ns)
        for letter in core.take_mail():
            if letter["kind"] == "chunk" and core.model:
                taught_until_ns = letter["tuples"]["t_ns"][-1]
                assert taught_until_ns <= scored_until_ns - 5.5e9
            if letter["kind"] == "lesson" and core.model:
                lessons += 1
                assert letter["exam"]["t_ns"][0] > taught_until_ns
            learner.receive(unpack(pack(letter)))
        while learner.busy:
            for reply in learner.work():
                core.receive(unpack(pack(reply)))
    assert lessons >= 3


def test_a_restart_keeps_the_space_the_history_and_old_consumers(trained, saved):
    again = Run(cheap(RIG), saved)
    assert again.core.status()["learning"]["buffer_tuples"] == trained.core.status()["learning"]["buffer_tuples"]
    again.play(RIG, 100, 140)
    assert {rows.space for rows in again.rows} == {trained.rows[-1].space}
    assert trained.rows[-1].model < again.rows[0].model < again.rows[-1].model
    assert r2(RIG, trained.between(70, 100), again.between(100, 140)) > 0.9


@pytest.mark.parametrize(
    ("change", "named"),
    [({"learning": {"dims": 5}}, "learning.dims is 5"), ({"sensors": {"a": {"window_s": 1}}}, "sensors.a.window_s")],
)
def test_a_config_that_no_longer_fits_is_refused_with_the_reason(saved, change, named):
    with pytest.raises(UserError, match=named):
        Core(cheap(RIG, **change), saved)


def test_freezing_holds_the_model_until_it_is_resumed(saved):
    run = Run(cheap(RIG), saved)
    run.core.freeze()
    assert len({rows.model for rows in run.play(RIG, 100, 120).rows}) == 1
    assert Core(cheap(RIG), run.core.saved()).frozen
    run.core.resume()
    assert len({rows.model for rows in run.play(RIG, 120, 140).rows}) > 1


def test_rollback_serves_older_weights_under_a_higher_version(saved):
    core = Core(cheap(RIG), saved)
    version, trained_until_ns = core.status()["model"], core.model.trained_until_ns
    core.rollback()
    assert core.status()["model"] == version + 1
    assert core.model.trained_until_ns < trained_until_ns
    with pytest.raises(UserError, match="no earlier model"):
        core.rollback()


def test_reset_learns_a_new_space(trained, saved):
    run = Run(cheap(RIG), saved)
    run.core.reset()
    assert run.core.status()["learning"]["buffer_bytes"] == 0
    run.play(RIG, 100, 120)
    assert run.rows[0].space != trained.rows[-1].space
    assert run.rows[0].model > trained.rows[-1].model


def test_a_flat_rig_is_never_served():
    flat = replace(RIG, streams={name: Block(t, np.ones_like(x)) for name, (t, x, _) in RIG.streams.items()})
    run = Run(cheap(flat)).play(flat, 0, 30)
    assert not run.rows
    assert [event.value for event in run.told("refused")] == ["collapsed"]


def test_a_gpu_out_of_memory_shrinks_the_batch_and_says_so(monkeypatch):
    def step(trainer, batch, pace, real=Trainer.step):
        if batch.together.numel() > 32:
            raise torch.OutOfMemoryError
        real(trainer, batch, pace)

    monkeypatch.setattr(Trainer, "step", step)
    run = Run(cheap(RIG)).play(RIG, 0, 30)
    assert "32 tuples" in run.told("out-of-memory")[0].message
    assert run.core.status()["learning"]["batch_size"] == 32
    assert run.rows


def test_asking_for_a_missing_gpu_is_a_clear_mistake():
    with pytest.raises(UserError, match=r"learning\.device = 'cuda:99'"):
        Core(cheap(RIG, learning={"device": "cuda:99"}))


def test_a_mark_reaches_back_into_the_buffer_but_not_into_the_future(saved):
    run = Run(cheap(RIG), saved).play(RIG, 100, 103)
    run.core.name_moment("earlier", 40 * 10**9)
    with pytest.raises(UserError, match="No tuple is kept"):
        run.core.name_moment("later", 999 * 10**9)
    assert set(run.play(RIG, 103, 105).rows[-1].similarity) == {"earlier"}
