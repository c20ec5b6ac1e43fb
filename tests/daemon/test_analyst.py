"""The Analyzer's thread: neither a slow call nor a bug in it costs a row."""

import asyncio
import threading
from contextlib import closing

import pytest

from coincide.daemon.analyst import Analyst
from coincide.errors import UserError
from coincide.fusion.core import Core
from tests.fusion.rigs import Run, cheap, joined, serve, small_rig


class NoValues:
    """In place of a journal, in which nobody has entered a value."""

    def hear(self, changes):
        assert not changes

    async def changes_after(self, serial):
        return []


@pytest.fixture(scope="module")
def learned():
    rig = small_rig(80)
    return rig, Run(cheap(rig)).play(rig, 0, 40).core.checkpoint()


@pytest.mark.slow
async def test_rows_go_on_while_the_analyzer_is_stuck(learned):
    rig, saved = learned
    core = Core(cheap(rig), saved)
    released = threading.Event()
    with closing(Analyst(core, lambda: saved, lambda events, requests: None, NoValues())) as analyst:
        stuck = asyncio.create_task(analyst.call(lambda analyzer: released.wait()))
        await asyncio.sleep(0)
        try:
            count = len(joined(serve(core, rig, 40, 50), "t_ns"))
        finally:
            released.set()
        await stuck

    assert core.analyzer.judging.waiting == count > 180


@pytest.mark.slow
async def test_a_failed_analyzer_is_replaced_and_owns_up_to_what_it_missed(learned, monkeypatch):
    rig, saved = learned
    core = Core(cheap(rig), saved)
    events = []
    with closing(Analyst(core, lambda: saved, lambda told, requests: events.extend(told), NoValues())) as analyst:
        await analyst.call(lambda analyzer: None)  # The first call restores the values, as at a daemon's start.
        before = serve(core, rig, 40, 50)
        monkeypatch.setattr(core.analyzer, "_judge", lambda page: 1 / 0)
        with pytest.raises(UserError, match="started again"):
            await analyst.call(lambda analyzer: analyzer.read(everything=True))
        after = serve(core, rig, 50, 60)
        await analyst.call(lambda analyzer: analyzer.read(everything=True))

    assert analyst.failures == 1
    assert after[-1].space == before[-1].space
    assert core.analyzer.judging.waiting == 0
    assert [event.value for event in events if event.kind == "unjudged"] == [len(joined(before, "t_ns"))]
