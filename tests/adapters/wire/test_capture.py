import asyncio
import errno
import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

from coincide.adapters.capture import layout
from coincide.adapters.capture.files import CaptureFiles
from coincide.adapters.capture.reader import Capture, is_capture
from coincide.adapters.capture.recorder import Arrival, Recorder
from coincide.adapters.recordings import open_recording
from coincide.config.memory import MIB
from coincide.config.rig import RigConfig
from coincide.errors import UserError
from coincide.fusion.alignment.timeline import Timeline
from tests.adapters.wire.aligning import described
from tests.adapters.wire.rig import sample, subscribed, until

MS = 1_000_000


def config_for(folder, **record):
    return RigConfig.model_validate({"sensors": {"a": {"connect": "ipc://a"}}, "record": {"folder": folder, **record}})


def write(folder, drains, start_ns=0, values=4, **record):
    files = CaptureFiles(folder, config_for(folder, **record), {}, start_ns)
    noise = np.random.default_rng(0).random(values + drains)
    for i in range(drains):
        files.write(start_ns + i, "ipc://a", "a", [sample("a", i, noise[i : i + values] * (i + 1))])
        files.write(start_ns + i, layout.STEPS)
        files.flush()
    files.close()


def stamps(capture):
    config = RigConfig.model_validate(capture.config_table)
    return [int(block.t_ns[0]) for _, blocks in capture.blocks(config) for _, block in blocks]


@pytest.mark.slow
async def test_a_run_that_is_killed_replays_to_the_same_tuples(xpub, ipc, tmp_path):
    """One sensor is often too late, so the tuples depend on timing."""
    sensors = {"a": {"connect": ipc("a")}, "b": {"connect": ipc("b")}}
    rig = {"sensors": sensors, "align": {"max_wait_s": 0.02}, "record": {"folder": str(tmp_path / "capture")}}
    a, b, rng, printed = xpub(ipc("a")), xpub(ipc("b")), np.random.default_rng(1), tmp_path / "live"
    line = [sys.executable, Path(__file__).with_name("aligning.py"), json.dumps(rig)]
    with printed.open("w") as out, subprocess.Popen(line, stdout=out) as process:
        try:
            await subscribed(a)
            await subscribed(b)
            held = []
            for i in range(400):
                a.send_multipart(sample("a", i * 5 * MS, rng.random(2)) if i % 50 else [b"a", b"broken"])
                held.append(sample("b", i * 5 * MS + MS, rng.random(3)))
                while held and i % 40 < 25:
                    b.send_multipart(held.pop(0))
                await asyncio.sleep(0.005)
                if i == 300:
                    await until(lambda: sum(len(got) for _, got in Capture([tmp_path / "capture"]).drains()) > 100)
        finally:
            process.kill()
    live = [json.loads(line) for line in printed.read_text().splitlines()]

    recording, replayed, last_ns = open_recording([tmp_path / "capture"]), [], 0
    timeline = Timeline(recording.config, recording.timeline_state)
    for last_ns in recording.drive(timeline, lambda now_ns: now_ns):
        replayed += [[last_ns, row] for row in described(timeline.advance(last_ns))]
        timeline.digest(last_ns)
    assert replayed == [entry for entry in live if entry[0] <= last_ns]
    assert {None in row for _, row in replayed} == {True, False}
    assert timeline.reception["a"].rejected["malformed"] >= 1


def test_a_finished_file_is_ordinary_mcap(tmp_path):
    write(tmp_path, 5)
    (path,) = tmp_path.iterdir()
    with path.open("rb") as file:
        assert [message.log_time for *_, message in make_reader(file).iter_messages("ipc://a")] == [0, 1, 2, 3, 4]
    assert is_capture(path)
    assert is_capture(tmp_path)
    assert not is_capture(Path(__file__))
    assert (stamps(capture := Capture([path])), capture.notes) == ([0, 1, 2, 3, 4], [])


def test_a_cut_or_damaged_file_gives_what_came_before(tmp_path):
    write(tmp_path, 20)
    (path,) = tmp_path.iterdir()
    whole, counts = path.read_bytes(), []
    for at in range(600, len(whole) * 2 // 3, 61):
        for damaged in (whole[:at], whole[:at] + bytes(8) + whole[at + 8 :]):
            path.write_bytes(damaged)
            capture = Capture([tmp_path])
            found = stamps(capture)
            assert found == list(range(len(found)))
            assert len(found) == 20 or "cut short or damaged" in capture.notes[0]
            counts.append(len(found))
    assert len(set(counts)) > 10


def test_files_rotate_within_the_budget_and_others_are_left_alone(tmp_path):
    (tmp_path / "mine.mcap").write_bytes(bytes(2 * MIB))
    write(tmp_path, 10, values=4000, budget_mib=1)
    write(tmp_path, 200, start_ns=10**9, values=4000, budget_mib=1)
    files = list(tmp_path.glob(layout.FILE_PATTERN))
    assert len(files) >= 3
    assert sum(path.stat().st_size for path in files) <= MIB
    assert (tmp_path / "mine.mcap").exists()
    found = stamps(capture := Capture([tmp_path]))
    assert found == list(range(found[0], 200))
    assert "are missing" in capture.notes[0]


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(layout, "VERSION", 2)
        write(tmp_path, 1)
    with pytest.raises(UserError, match="format '2'"):
        Capture([tmp_path])


def note(recorder, i):
    recorder.note(i, [Arrival("ipc://a", "a", [sample("a", i)])])


@pytest.mark.slow
async def test_a_full_disk_stops_recording_until_there_is_room(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    recorder = Recorder(config_for(tmp_path), {}, 0, MIB)
    note(recorder, 0)
    await until(lambda: recorder.status()["messages"] == 1)
    with monkeypatch.context() as patch:
        patch.setattr("mcap.writer.Writer.add_message", refuse)
        for i in (1, 2, 3):
            note(recorder, i)
            await until(lambda i=i: recorder.status()["unrecorded"] == i)
        assert "No space" in recorder.status()["problem"]
        assert len(list(tmp_path.iterdir())) <= 2
    note(recorder, 4)
    recorder.close()
    assert recorder.status() == {"messages": 2, "unrecorded": 3, "problem": None}
    assert stamps(capture := Capture([tmp_path])) == [0, 4]
    assert any("gap" in text for text in capture.notes)


async def test_a_stuck_disk_costs_a_bounded_queue(tmp_path, monkeypatch):
    stuck, freed = threading.Event(), threading.Event()
    monkeypatch.setattr(CaptureFiles, "flush", lambda _: stuck.set() or freed.wait(60))
    recorder = Recorder(config_for(tmp_path), {}, 0, 100_000)
    note(recorder, 0)
    await until(stuck.is_set)
    for i in range(1, 1000):
        note(recorder, i)
    freed.set()
    recorder.close()
    found = stamps(capture := Capture([tmp_path]))
    assert 10 < len(found) == 1000 - recorder.status()["unrecorded"] < 200
    assert "gap" in capture.notes[0]
