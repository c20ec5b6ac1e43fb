import json
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from coincide.adapters import checkpoints
from coincide.adapters.checkpoints import DamagedCheckpoint, StateFolder, read_checkpoint, write_checkpoint
from coincide.errors import UserError


def state(count):
    return {"count": count, "weights": np.full(1000, count, np.float32)}


def names(folder):
    return sorted(file.name for file in folder.glob("checkpoint-*"))


def flip_last_bit(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


def test_every_kind_of_value_comes_back(tmp_path):
    arrays = [
        np.arange(3, dtype=np.uint8),
        np.array(2.5),
        np.empty((0, 4), np.float32),
        np.array([True, False]),
        np.arange(6).reshape(2, 3).T,
        np.arange(3, dtype=">i4"),
        np.float16([0.5]),
    ]
    plain = {"none": None, "wide": 2**100, "inf": float("inf"), "__metadata__": '"é"\n', "nested": [{"a": [1]}]}
    write_checkpoint(tmp_path / "model", {"arrays": {'a "label"': arrays}, "scalar": np.int64(7), **plain})
    tree = read_checkpoint(tmp_path / "model")
    for found, array in zip(tree.pop("arrays")['a "label"'], arrays, strict=True):
        assert (found.dtype.name, found.shape, found.tolist()) == (array.dtype.name, array.shape, array.tolist())
        assert found.flags.writeable
    assert tree == {"scalar": 7, **plain}


def test_other_programs_read_it_as_safetensors(tmp_path):
    write_checkpoint(tmp_path / "model", {"towers": [state(3)]})
    assert load_file(tmp_path / "model")[json.dumps(["towers", 0, "weights"])].sum() == 3000


def test_an_array_of_objects_is_never_stored(tmp_path):
    with pytest.raises(TypeError, match="real numbers only"):
        write_checkpoint(tmp_path / "model", {"objects": np.array([{}])})
    assert not list(tmp_path.iterdir())


def test_no_flipped_bit_or_cut_changes_what_is_read(tmp_path):
    path = tmp_path / "model"
    write_checkpoint(path, {"count": 1, "weights": np.float32([1, 2])})
    sound = path.read_bytes()
    flips = [sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1 :] for at in range(len(sound)) for bit in (0, 1)]
    for altered in [*flips, *(sound[:size] for size in range(len(sound)))]:
        path.write_bytes(altered)
        with pytest.raises(DamagedCheckpoint):
            read_checkpoint(path)


def test_what_is_no_checkpoint_is_refused_by_name(tmp_path):
    save_file({"weights": np.zeros(3)}, tmp_path / "foreign")
    with pytest.raises(UserError, match="foreign is damaged, or is no checkpoint"):
        read_checkpoint(tmp_path / "foreign")
    with pytest.raises(UserError, match="missing cannot be read: No such file"):
        read_checkpoint(tmp_path / "missing")
    with pytest.raises(UserError, match="holds no checkpoint"):
        read_checkpoint(tmp_path)


def test_a_newer_format_is_refused_and_not_passed_over(tmp_path, monkeypatch):
    with StateFolder(tmp_path, keep=3) as folder:
        folder.save(state(1))
        with monkeypatch.context() as later_release:
            later_release.setattr(checkpoints, "VERSION", 2)
            folder.save(state(2))
        with pytest.raises(UserError, match="format 2, and this coincide reads up to 1"):
            folder.load()


def test_only_the_newest_are_kept_and_other_files_are_left_alone(tmp_path):
    (tmp_path / "checkpoint-best.safetensors").touch()
    with StateFolder(tmp_path, keep=2) as folder:
        assert folder.load() is None
        for count in range(1, 6):
            folder.save(state(count))
    assert names(tmp_path) == [f"checkpoint-{name}.safetensors" for name in ("00000004", "00000005", "best")]
    assert read_checkpoint(tmp_path)["count"] == 5


def test_a_damaged_one_falls_back_and_does_not_push_out_a_sound_one(tmp_path, caplog):
    with StateFolder(tmp_path, keep=2) as folder:
        first, second = folder.save(state(1)), folder.save(state(2))
        flip_last_bit(second)
        assert folder.load()["count"] == 1
        assert f"{second} is damaged. Falling back to {first.name}" in caplog.text
        folder.save(state(3))
        assert first.exists()
        folder.save(state(4))
        assert len(names(tmp_path)) == 2


def test_with_nothing_sound_left_it_does_not_start_afresh(tmp_path):
    with StateFolder(tmp_path, keep=2) as folder:
        flip_last_bit(folder.save(state(1)))
        with pytest.raises(UserError, match="Every checkpoint"):
            folder.load()


def test_a_folder_has_one_user_at_a_time(tmp_path):
    with StateFolder(tmp_path, keep=2), pytest.raises(UserError, match="Another daemon"):
        StateFolder(tmp_path, keep=2)
    with StateFolder(tmp_path, keep=2) as folder:
        assert folder.load() is None


def test_a_write_that_runs_out_of_room_changes_nothing(tmp_path):
    with StateFolder(tmp_path, keep=2) as folder:
        folder.save(state(1))
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                folder.save(state(2))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert len(names(tmp_path)) == 1
        assert folder.load()["count"] == 1


# Forks a writer for each line of input, so that a hundred lives cost one start of Python.
NURSERY = """
import os, signal, sys, time
from pathlib import Path
import numpy as np
from coincide.adapters.checkpoints import StateFolder

for life_s in sys.stdin:
    reading, writing = os.pipe()
    if not (writer := os.fork()):
        folder = StateFolder(Path(sys.argv[1]), keep=2)
        count = (folder.load() or {"count": 0})["count"]
        while count := count + 1:
            folder.save({"count": count, "weights": np.full(100_000, count)})
            os.write(writing, b"%d " % count)
    os.close(writing)
    promised = os.read(reading, 4096)
    time.sleep(float(life_s))
    os.kill(writer, signal.SIGKILL)
    _, status = os.waitpid(writer, 0)
    print(os.WTERMSIG(status), int((promised + os.read(reading, 4096)).split()[-1]), flush=True)
    os.close(reading)
"""


def test_a_hundred_kills_at_random_moments_lose_nothing_that_was_saved(tmp_path, caplog):
    caught_writing = 0
    command = [sys.executable, "-c", NURSERY, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as nursery:
        for life_s in np.random.default_rng(0).uniform(0, 0.02, 100):
            print(life_s, file=nursery.stdin, flush=True)
            ended_by, promised = map(int, nursery.stdout.readline().split())
            caught_writing += any(tmp_path.glob("*.partial"))
            tree = read_checkpoint(tmp_path)
            assert ended_by == signal.SIGKILL
            assert tree["count"] in (promised, promised + 1)
            assert (tree["weights"] == tree["count"]).all()
            assert len(names(tmp_path)) <= 3
    assert caught_writing > 0
    assert "damaged" not in caplog.text
