from dataclasses import replace

import numpy as np
import pytest
import torch

from coincide.adapters.wire.trees import pack, unpack_as
from coincide.config.memory import PERCENT
from coincide.errors import UserError
from coincide.fusion.core import Core
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.towers.messages import Reply, Request, Store, Train
from coincide.fusion.towers.training.device_buffer import DeviceReplayBuffer
from coincide.fusion.towers.training.learner import Learner
from coincide.fusion.towers.training.trainer import Trainer
from coincide.fusion.values import Block
from tests.fusion.rigs import Run, cheap, r2, serve, small_rig

RIG = small_rig(140)


@pytest.fixture(scope="module")
def trained():
    return Run(cheap(RIG)).play(RIG, 0, 100)


@pytest.fixture
def saved(trained):
    return unpack_as(pack(trained.core.checkpoint()), Checkpoint)


@pytest.mark.slow
def test_one_pass_recovers_the_common_variable(trained):
    assert trained.rows[0].t_ns[0] < 30e9
    assert r2(RIG, trained.between(50, 70), trained.between(85, 100)) > 0.9
    versions = [rows.model for rows in trained.rows]
    assert versions == sorted(versions)
    assert len(set(versions)) > 10


@pytest.mark.slow
def test_new_weights_leave_no_gap(trained):
    assert np.diff(trained.between(0, 100).t_ns).max() < 0.075e9


@pytest.mark.slow
def test_a_learner_that_starts_late_takes_the_steps_that_were_asked_for():
    core = Core(cheap(RIG))
    for start_s in range(0, 30, 5):
        serve(core, RIG, start_s, start_s + 5)
        core.analyzer.read()
    assert any(isinstance(request, Train) for request in core.analyzer.take_requests())

    learner = Learner(cheap(RIG))
    core.analyzer.learning.coordinator.resend()
    for request in core.analyzer.take_requests():
        learner.receive(request)
    while learner.busy:
        for reply in learner.work():
            core.analyzer.receive(reply)
    assert core.model


@pytest.mark.slow
def test_each_tuple_is_scored_before_the_learner_hears_of_it():
    core, learner, scored_until_ns, rounds = Core(cheap(RIG)), Learner(cheap(RIG)), None, 0
    for now_ns, blocks in small_rig(40).arrivals():
        for name, block in blocks.items():
            core.timeline.push(name, block, now_ns)
        for rows in core.advance(now_ns):
            scored_until_ns = rows.t_ns[-1]
        core.digest(now_ns)
        core.analyzer.read()
        for request in core.analyzer.take_requests():
            if isinstance(request, Store) and core.model:
                taught_until_ns = request.tuples.t_ns[-1]
                assert taught_until_ns <= scored_until_ns - 5.5e9
            if isinstance(request, Train) and core.model:
                rounds += 1
                assert request.validation.t_ns[0] > taught_until_ns
            learner.receive(unpack_as(pack(request), Request))
        while learner.busy:
            for reply in learner.work():
                core.analyzer.receive(unpack_as(pack(reply), Reply))
    assert rounds >= 3


@pytest.mark.slow
def test_a_restart_keeps_the_space_the_history_and_old_consumers(trained, saved):
    again = Run(cheap(RIG), saved)
    assert (
        again.core.status().as_tree()["learning"]["buffer_tuples"]
        == trained.core.status().as_tree()["learning"]["buffer_tuples"]
    )
    again.play(RIG, 100, 140)
    assert {rows.space for rows in again.rows} == {trained.rows[-1].space}
    assert trained.rows[-1].model < again.rows[0].model < again.rows[-1].model
    assert r2(RIG, trained.between(70, 100), again.between(100, 140)) > 0.9


@pytest.mark.slow
def test_freezing_holds_the_model_until_it_is_resumed(saved):
    run = Run(cheap(RIG), saved)
    run.core.analyzer.freeze()
    assert len({rows.model for rows in run.play(RIG, 100, 120).rows}) == 1
    assert Core(cheap(RIG), run.core.checkpoint()).status().model.frozen
    run.core.analyzer.resume()
    assert len({rows.model for rows in run.play(RIG, 120, 140).rows}) > 1


@pytest.mark.slow
def test_reset_learns_a_new_space(trained, saved):
    run = Run(cheap(RIG), saved)
    run.core.analyzer.reset()
    assert run.core.status().as_tree()["learning"]["buffer_bytes"] == 0
    run.play(RIG, 100, 120)
    assert run.rows[0].space != trained.rows[-1].space
    assert run.rows[0].model > trained.rows[-1].model


@pytest.mark.slow
def test_a_flat_rig_is_never_served():
    flat = replace(RIG, streams={name: Block(t, np.ones_like(x)) for name, (t, x, _) in RIG.streams.items()})
    run = Run(cheap(flat)).play(flat, 0, 30)
    assert not run.rows
    assert [event.value for event in run.told("refused")] == ["collapsed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        MemoryError(),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_running_out_of_memory_shrinks_the_batch_for_a_while_and_says_so(saved, monkeypatch, error):
    monkeypatch.setattr(Trainer, "step", failing_once(Trainer.step, error))
    run = Run(cheap(RIG), saved).play(RIG, 100, 118)
    assert "32 tuples" in run.told("out-of-memory")[0].message
    assert run.core.status().model.learning.batch_size == 32
    assert run.play(RIG, 118).core.status().model.learning.batch_size == 64


@pytest.mark.slow
def test_a_learner_that_could_not_store_its_first_tuples_still_learns(monkeypatch):
    monkeypatch.setattr(DeviceReplayBuffer, "add", failing_once(DeviceReplayBuffer.add, MemoryError()))
    run = Run(cheap(RIG)).play(RIG, 0, 30)
    assert len(run.told("out-of-memory")) == 1
    assert run.rows


def failing_once(method, error):
    errors = [error]

    def failing(*arguments):
        if errors:
            raise errors.pop()
        return method(*arguments)

    return failing


@pytest.mark.parametrize(
    ("is_available", "complaint"),
    [(True, "CUDA error: no kernel image is available"), (False, "The NVIDIA driver on your system is too old")],
)
def test_a_gpu_that_is_listed_but_unusable_gives_way_to_the_cpu(monkeypatch, is_available, complaint):
    def ones(*shape, device=None, real=torch.ones, **options):
        if str(device) == "cuda":
            raise RuntimeError(complaint)
        return real(*shape, device=device, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    run = Run(cheap(RIG)).play(RIG, 0, 15)
    assert complaint in run.told("device")[0].message
    assert run.core.status().model.learning.device == "cpu"
    with pytest.raises(UserError, match="cannot be used"):
        Run(cheap(RIG, learning={"device": "cuda"}))


@pytest.mark.slow
def test_a_faint_signal_on_a_huge_mean_is_learned():
    streams = {name: Block(t, 1e7 + 0.05 * x.astype(float) / x.std()) for name, (t, x, _) in RIG.streams.items()}
    run = Run(cheap(RIG)).play(replace(RIG, streams=streams), 0, 60)
    assert r2(RIG, run.between(35, 50), run.between(50, 60)) > 0.8


def test_the_shares_of_the_memory_budget_fit_within_it():
    assert sum(PERCENT.values()) <= 100


def test_asking_for_a_missing_gpu_is_a_clear_mistake():
    with pytest.raises(UserError, match=r"learning\.device = 'cuda:99'"):
        Core(cheap(RIG, learning={"device": "cuda:99"}))
    assert Core(cheap(RIG, learning={"device": "cuda:99", "scheduler": "tcp://127.0.0.1:8786"}))


@pytest.mark.slow
def test_a_mark_reaches_back_into_the_buffer_but_not_into_the_future(saved):
    run = Run(cheap(RIG), saved).play(RIG, 100, 103)
    run.core.analyzer.name_moment("earlier", 40 * 10**9)
    with pytest.raises(UserError, match="No tuple is kept"):
        run.core.analyzer.name_moment("later", 999 * 10**9)
    assert set(run.play(RIG, 103, 105).rows[-1].named("similarity")) == {"earlier"}
