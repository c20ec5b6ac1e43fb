import asyncio
import threading
from contextlib import closing

import pytest

from coincide.adapters.checkpoints import StateFolder, write_checkpoint
from coincide.daemon.checkpointer import Checkpointer
from coincide.errors import UserError
from tests.adapters.counted import state


@pytest.fixture
def folder(tmp_path):
    with StateFolder(tmp_path / "state", keep=3) as folder:
        yield folder


async def test_the_same_model_resumes_and_another_is_refused(folder, tmp_path):
    fitted, refitted = tmp_path / "fitted", tmp_path / "refitted"
    write_checkpoint(fitted, state(1))
    write_checkpoint(refitted, state(2))
    with closing(Checkpointer(folder)) as checkpointer:
        assert checkpointer.load(fitted).versions.version == 1
        await checkpointer.save(lambda: asyncio.sleep(0, state(7)))
    for model in (None, fitted):
        with closing(Checkpointer(folder)) as checkpointer:
            assert checkpointer.load(model).versions.version == 7
            await checkpointer.save(lambda: asyncio.sleep(0, state(7)))
    with pytest.raises(UserError, match="did not start from"):
        Checkpointer(folder).load(refitted)


async def test_the_latest_state_is_found_after_the_model_file_has_changed(folder, tmp_path):
    fitted = tmp_path / "fitted"
    write_checkpoint(fitted, state(1))
    with closing(Checkpointer(folder)) as checkpointer:
        checkpointer.load(fitted)
        assert checkpointer.latest().versions.version == 1
        await checkpointer.save(lambda: asyncio.sleep(0, state(7)))
        write_checkpoint(fitted, state(2))
        assert checkpointer.latest().versions.version == 7
        fitted.unlink()
        assert checkpointer.latest().versions.version == 7


async def test_the_loop_turns_while_the_disk_is_slow(folder, monkeypatch):
    disk_answers, save = threading.Event(), folder.save
    monkeypatch.setattr(folder, "save", lambda tree: disk_answers.wait(60) and save(tree))
    with closing(Checkpointer(folder)) as checkpointer:
        saving = asyncio.create_task(checkpointer.save(lambda: asyncio.sleep(0, state(1))))
        for _ in range(10):
            await asyncio.sleep(0)
        assert not saving.done()
        disk_answers.set()
        assert (await saving).exists()
