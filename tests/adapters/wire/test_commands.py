"""play, record and tail, as a user runs them."""

import asyncio
import contextlib
import json
import subprocess
import sys

import numpy as np
import pytest
import zmq
from click.testing import CliRunner

from coincide.adapters.capture.reader import Capture
from coincide.cli import main
from coincide.config.rig import RigConfig
from coincide.daemon.output_publisher import OutputPublisher
from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import Rows
from coincide.tools import player
from coincide.tools.tailing import table_lines
from tests.adapters.wire.rig import listening, until

MS = 1_000_000
T_NS = {"a": np.arange(-1000, 3000) * 10 * MS + 1, "b": np.arange(-100, 300) * 100 * MS + 1}


@pytest.fixture
def npz(tmp_path):
    arrays = {f"{name}.t_ns": t_ns for name, t_ns in T_NS.items()}
    np.savez(tmp_path / "rig.npz", **arrays, **{"a.data": np.arange(8000).reshape(-1, 2), "b.data": np.arange(400.0)})
    return tmp_path / "rig.npz"


@contextlib.contextmanager
def running(*arguments):
    line = [sys.executable, "-m", "coincide", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


async def finished(process):
    await until(lambda: process.poll() is not None)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out


def write_config(path, sensors):
    tables = (
        f"[sensors.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for name, keys in sensors.items()
    )
    path.write_text("".join(tables))
    return path


@pytest.mark.slow
async def test_play_waits_for_the_daemon_and_loses_nothing(npz, ipc, tmp_path):
    sensors = {"a": {"connect": ipc("a"), "topic": "lead/II"}, "b": {"bind": ipc("b"), "socket": "pull"}}
    with running("play", npz, "--config", write_config(tmp_path / "rig.toml", sensors), "--speed", "inf") as process:
        assert any("Waiting" in line for line in process.stderr)
        with listening(sensors) as kept:
            await finished(process)
            await until(lambda: kept.count("a") == 4000 and kept.count("b") == 400)
    assert all(np.array_equal(kept.t_ns(name), t_ns) for name, t_ns in T_NS.items())
    assert kept.data("a").ravel().tolist() == list(range(8000))
    assert kept.reception["a"].lost_messages == 0


@pytest.mark.slow
async def test_play_loops_over_a_range(npz, ipc):
    options = ["--endpoint", ipc("s"), "--start", 5, "--stop", 7, "--speed", 10, "--loop"]
    with running("play", npz, *options), listening({name: {"connect": ipc("s")} for name in "ab"}) as kept:
        await until(lambda: kept.count("b") >= 40)
    assert kept.t_ns("b")[:40].tolist() == T_NS["b"][50:70].tolist() * 2
    assert kept.reception["b"].lost_messages == 0


def test_play_keeps_the_pace(npz, ipc, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(player.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(player.time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    monkeypatch.setattr(player.SenderSocket, "wait", lambda *_: True)
    assert CliRunner().invoke(main, ["play", str(npz), "--endpoint", ipc("s"), "--speed", "4"]).exit_code == 0
    assert clock[0] == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--start", "50"], "nothing lies from 50 s"), (["--set", "sensors.a.sender=pyzmq"], "--endpoint")],
)
def test_play_names_a_mistake_before_it_waits(npz, ipc, options, words):
    result = CliRunner().invoke(main, ["play", str(npz), "--set", f"sensors.*.connect={ipc('s')}", *options])
    assert result.exit_code == 2
    assert words in result.output


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="there, terminate() gives a process no say")
async def test_what_is_recorded_plays_back_in_its_senders_format(context, ipc, tmp_path):
    sensors = {"a": {"bind": ipc("s"), "socket": "rep", "sender": "json", "time_field": "t", "value_fields": ["x"]}}
    with running("record", write_config(tmp_path / "rig.toml", sensors), "--out", tmp_path / "day1") as process:
        sender = context.socket(zmq.REQ)
        sender.rcvtimeo = 60_000
        sender.connect(ipc("s"))
        for i in range(5):
            sender.send_json({"t": i, "x": [i, 1]})
            assert sender.recv() == b"OK"
        process.terminate()
        assert "Recorded 5 messages" in await finished(process)
    assert not Capture([tmp_path / "day1"]).notes
    with listening(sensors) as kept, running("play", tmp_path / "day1") as process:
        await finished(process)
    assert kept.data("a").tolist() == [[i, 1] for i in range(5)]


@pytest.mark.slow
async def test_record_ends_by_itself_when_the_time_is_up(context, ipc, tmp_path):
    config = write_config(tmp_path / "rig.toml", {"a": {"bind": ipc("s"), "socket": "pull", "sender": "json"}})
    sender = context.socket(zmq.PUSH)
    sender.reconnect_ivl = 10
    sender.connect(ipc("s"))
    sender.send_json({"x": 1})
    with running("record", config, "--out", tmp_path / "day1", "--seconds", 2) as process:
        assert "Recorded 1 messages" in await finished(process)


async def test_tail_prints_a_json_line_for_each_row(context, ipc):
    z, absent = np.float32([[1, 2], [3, 4]]), np.full((2, 2), np.nan, np.float32)
    rows = Rows(np.array([2**62 + 1, 2**62 + 2]), z, absent[0], {"a": z, "b": absent}, 3, "s", 0, "shared", {})
    config = RigConfig.model_validate({"output": {"bind": ipc("out")}})
    with (
        contextlib.closing(OutputPublisher(config, context, "run")) as publisher,
        running("tail", ipc("out"), "--json", "--count", 6) as process,
    ):
        while process.poll() is None:
            publisher.event(Event(5, EventKind.STALE, "b"))
            publisher.rows(rows)
            await asyncio.sleep(0.05)
        lines = [json.loads(line) for line in (await finished(process)).splitlines()]
    assert len(lines) == 6
    assert any(line.get("kind") == "stale" for line in lines)
    row = next(line for line in lines if line["t_ns"] == 2**62 + 2)
    assert (row["z"], row["agreement"], row["sensors"]) == ([3, 4], None, {"a": [3, 4], "b": [None, None]})


def test_the_table_thins_rows_and_keeps_text_as_text():
    z = np.ones((1, 16), np.float32)
    rows = {"topic": "embedding", "t_ns": np.array([1500 * MS]), "z": z, "agreement": z[:, 0], "model": 3}
    rows |= {"verdict": "shared", "sensors": {"a": z, "b": z * np.nan}}
    event = {"topic": "event", "t_ns": 0, "kind": "stale", "sensor": "b", "message": "\x1b[2Jgone"}
    first, *_, last = lines = list(table_lines([*[rows] * 1000, event]))
    assert len(lines) < 500
    assert first.splitlines()[1].split() == ["1.500", "3", "shared", "1.00", *["+1.000"] * 4, "...", "b", "absent"]
    assert last.endswith(r"** stale b  \x1b[2Jgone")
