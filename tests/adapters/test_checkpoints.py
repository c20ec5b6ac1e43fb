import resource
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from coincide.adapters import checkpoints
from coincide.adapters.checkpoints import StateFolder, read_checkpoint
from coincide.errors import UserError
from tests.adapters.counted import state


def names(folder):
    return sorted(file.name for file in folder.glob("checkpoint-*"))


def flip_last_bit(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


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
            later_release.setattr(checkpoints, "FORMAT", replace(checkpoints.FORMAT, migrations=[dict] * 8))
            folder.save(state(2))
        with pytest.raises(UserError, match="format 9, and this coincide reads up to"):
            folder.load()


def test_only_the_newest_are_kept_and_other_files_are_left_alone(tmp_path):
    (tmp_path / "checkpoint-best.safetensors").touch()
    with StateFolder(tmp_path, keep=2) as folder:
        assert folder.load() is None
        for count in range(1, 6):
            folder.save(state(count))
    assert names(tmp_path) == [f"checkpoint-{name}.safetensors" for name in ("00000004", "00000005", "best")]
    assert read_checkpoint(tmp_path).versions.version == 5


def test_a_damaged_one_falls_back_and_does_not_push_out_a_sound_one(tmp_path, caplog):
    with StateFolder(tmp_path, keep=2) as folder:
        first, second = folder.save(state(1)), folder.save(state(2))
        flip_last_bit(second)
        assert folder.load().versions.version == 1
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
        assert folder.load().versions.version == 1


# Forks a writer for each line of input, so that a hundred lives cost one start of Python.
NURSERY = """
import os, signal, sys, time
from pathlib import Path
from coincide.adapters.checkpoints import StateFolder
from tests.adapters.counted import state

for life_s in sys.stdin:
    reading, writing = os.pipe()
    if not (writer := os.fork()):
        folder = StateFolder(Path(sys.argv[1]), keep=2)
        count = (folder.load() or state(0)).versions.version
        while count := count + 1:
            folder.save(state(count, 100_000))
            os.write(writing, b"%d " % count)
    os.close(writing)
    promised = os.read(reading, 4096)
    time.sleep(float(life_s))
    os.kill(writer, signal.SIGKILL)
    _, status = os.waitpid(writer, 0)
    print(os.WTERMSIG(status), int((promised + os.read(reading, 4096)).split()[-1]), flush=True)
    os.close(reading)
"""


@pytest.mark.slow
@pytest.mark.long
def test_a_hundred_kills_at_random_moments_lose_nothing_that_was_saved(tmp_path, caplog):
    caught_writing = 0
    command = [sys.executable, "-c", NURSERY, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as nursery:
        for life_s in np.random.default_rng(0).uniform(0, 0.02, 100):
            print(life_s, file=nursery.stdin, flush=True)
            ended_by, promised = map(int, nursery.stdout.readline().split())
            caught_writing += any(tmp_path.glob("*.partial"))
            saved = read_checkpoint(tmp_path)
            assert ended_by == signal.SIGKILL
            assert saved.versions.version in (promised, promised + 1)
            assert (saved.buffer[1].t_ns == saved.versions.version).all()
            assert len(names(tmp_path)) <= 3
    assert caught_writing > 0
    assert "damaged" not in caplog.text
