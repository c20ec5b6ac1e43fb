import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import coincide
from coincide import CommonVariable, Pipeline
from coincide.estimators.fitting import Fitting
from coincide.fusion.lockstep import Lockstep
from tests.estimators.test_common_variable import TRAIN
from tests.estimators.test_pipeline import CONFIG, span

CALLS = {
    "feed": (lambda: Pipeline(CONFIG).feed(span(0, 2)), Lockstep, "flush"),
    "replay": (lambda: coincide.replay(span(0, 20), CONFIG, final=False), Lockstep, "flush"),
    "fit": (lambda: CommonVariable(steps=2).fit(TRAIN), Fitting, "train"),
    "partial_fit": (lambda: CommonVariable(steps=2).fit(TRAIN).partial_fit(TRAIN), Fitting, "fine_tune"),
}
"""Each public call, and a method that does its work."""


def threads_in_use():
    return torch.get_num_threads(), {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.parametrize(("call", "worker", "method"), CALLS.values(), ids=CALLS)
def test_a_call_runs_with_few_threads_and_the_callers_come_back(call, worker, method, monkeypatch):
    """With a thread for every core in each library, it ran several times slower."""
    seen = []
    work = getattr(worker, method)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr("coincide.threads.spare_cores", lambda: 1)
    monkeypatch.setattr(worker, method, lambda *given: seen.append(threads_in_use()) or work(*given))
    with threadpool_limits(2):
        callers = threads_in_use()
        call()
        assert threads_in_use() == callers != (1, {1})
    assert seen[0] == (1, {1})
