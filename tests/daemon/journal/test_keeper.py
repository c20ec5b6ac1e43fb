"""The journal's thread, when the disk is slow, full or damaged."""

import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest

from coincide.adapters.journal.journal import Journal, Span
from coincide.config import RigConfig
from coincide.daemon.journal import keeper as keeping
from coincide.daemon.journal.keeper import Keeper
from coincide.daemon.journal.values import ValueKeeper
from coincide.errors import UserError
from coincide.fusion.analysis.readouts.status import Entry
from coincide.fusion.stored.readouts import ValueChange
from tests.adapters.journal.records import at, episode, value


@pytest.fixture
def start(tmp_path):
    return lambda: closing(Keeper(RigConfig(state_dir=tmp_path)))


def values_in(keeper):
    return keeper.read(lambda journal: journal.values(Span()))


async def test_the_loop_turns_while_the_disk_hangs_and_a_flush_waits_for_it(start, monkeypatch):
    entered = threading.Event()
    released = threading.Event()
    write = Journal.write
    monkeypatch.setattr(Journal, "write", lambda *arguments: (entered.set(), released.wait(60), write(*arguments)))
    with start() as keeper:
        keeper.add(value(1, 1, "3.0"))
        flush = asyncio.create_task(keeper.flush())
        await asyncio.to_thread(entered.wait, 60)
        keeper.add(value(2, 2, "4.0"))
        assert (flush.done(), keeper.status().waiting) == (False, 2)
        released.set()
        await flush
        assert len(await values_in(keeper)) == 2


async def test_a_full_disk_is_reported_and_what_waited_is_written_once_there_is_room(start, monkeypatch, caplog):
    def limit_pages(count):
        return keeper.read(lambda journal: journal._database.execute(f"PRAGMA max_page_count = {count}").fetchall())

    monkeypatch.setattr(keeping, "MAX_WAITING_RECORDS", 500)
    with start() as keeper:
        await limit_pages(1)
        keeper.add(*(value(serial, serial, "3.0") for serial in range(1, 504)))
        with pytest.raises(UserError, match=r"cannot be written \(database or disk is full\).*Make room"):
            await keeper.flush()
        assert (keeper.status().waiting, keeper.status().lost) == (500, 3)
        assert keeper.status().problem in caplog.text
        await limit_pages(10**6)
        await keeper.flush()
        assert (keeper.status().problem, len(await values_in(keeper))) == (None, 500)


@pytest.mark.parametrize(("harm", "min_saved"), [("header", 0), ("page", 2800), ("cut", 1000)])
async def test_a_damaged_file_is_reported_and_kept_and_what_can_be_read_is_saved(start, harm, min_saved):
    with start() as keeper:
        keeper.add(episode(1, 0), *(value(serial, serial, "3.0") for serial in range(1, 3001)))
    sound = keeper.path.read_bytes()
    page = sound.index(b"lab" + at(1500).to_bytes(8) + b'["3.0"]') // 4096 * 4096
    damaged = {"header": bytes(100) + sound[100:], "page": sound[:page] + bytes(4096) + sound[page + 4096 :]}
    keeper.path.write_bytes(damaged.get(harm, sound[:page]))
    with start() as keeper:
        assert min_saved <= len(await values_in(keeper)) < 3000
        assert "was damaged" in keeper.status().problem
        assert keeper.path.with_suffix(".damaged-1.sqlite").exists()
        keeper.add(value(4000, 4000, "5.0"))
        await keeper.flush()
    with start() as keeper:
        assert ((await values_in(keeper))[-1].value, keeper.status().problem) == ("5.0", None)


async def test_a_later_releases_journal_is_left_alone_and_nothing_is_called_saved(start, tmp_path):
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as later:
        later.execute("PRAGMA user_version = 99")
    before = (tmp_path / "journal.sqlite").read_bytes()
    with start() as keeper:
        keeper.add(value(1, 1, "3.0"))
        with pytest.raises(UserError, match=r"format 99.*only in memory"):
            await keeper.flush()
        assert len(await values_in(keeper)) == 1
    assert keeper.path.read_bytes() == before


async def test_a_checkpoint_gives_its_values_once_and_gets_the_changes_that_came_after_it(start):
    held = [Entry(at(1), 0.1 + 0.2, "used"), Entry(at(2), 0.5, "below"), Entry(at(3), [1.0, 2.0], "wild")]
    with start() as keeper:
        values = ValueKeeper(keeper, lambda: 0)
        values.adopt("lab", held)
        saved_serial = values.serial
        later = [ValueChange("lab", at(4), ["7"]), ValueChange("lab", at(5), ["8"]), ValueChange("lab", at(5), None)]
        later += [ValueChange("lab", at(6), ["9"]), ValueChange("lab", at(6), None, is_withdrawn=True)]
        values.hear(later)
    with start() as keeper:
        values = ValueKeeper(keeper, lambda: 0)
        assert await values.changes_after(saved_serial) == later
        values.adopt("lab", held)
        assert [each.value for each in await values_in(keeper)] == ["0.30000000000000004", "<0.5", "1.0,2.0", "7"]
        assert (await values.listed("lab", held, is_label=False))[3:] == [{"t_ns": at(4), "value": 7, "use": "stored"}]
        assert await values.remove_stored({"command": "unvalue", "name": "lab", "t_ns": at(4)})
        assert len(await values.listed("lab", held, is_label=False)) == 3
