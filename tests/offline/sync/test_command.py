import json
import shlex
import tomllib
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from benchmarks import sync_cases as cases
from coincide.adapters.recordings import open_recording
from coincide.cli import main
from tests.docs.examples import blocks
from tests.docs.references import DOCS

(T, X), (U, Y) = cases.waveform(np.random.default_rng(0))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, **streams):
    arrays = {f"{name}.t_ns": np.rint(t * 1e9).astype(np.int64) for name, (t, _) in streams.items()}
    np.savez(path, **arrays, **{f"{name}.data": x for name, (_, x) in streams.items()})


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.mark.slow
def test_the_guide():
    page = DOCS / "sync.md"
    make, use = blocks(page, "python")
    names = {}
    exec(make, names)
    command, *shown = blocks(page, "console")[0].splitlines()
    assert run(command.removeprefix("$ coincide")).output.splitlines() == shown
    with np.load("synced.npz") as synced:
        np.testing.assert_allclose(synced["camera.t_ns"] / 1e9, names["frame_s"], atol=0.002)
    assert Path("sync.html").read_text().count("<figure") == 4
    assert "The clock of camera is 42 s ahead of that of imu." in Path("sync.html").read_text()
    exec(use, names)
    np.testing.assert_allclose(names["on_imu_clock_s"], names["frame_s"], atol=0.002)


@pytest.mark.parametrize("out", ["out.npz", "out.csv", "out.parquet"])
def test_the_first_file_gives_the_clock_and_a_files_sensors_move_together(out):
    save("first.npz", z=(T, X))
    save("second.npz", b=(U + 1.7e9, Y), idle=(T[::50] + 1.7e9, np.ones((120, 2), np.int16)))
    assert run(f"sync first.npz second.npz --out {out} --summary s.json").exit_code == 0

    written = sorted(Path().glob("out*"))
    sources = open_recording(written).sources.values()
    for source, (t, x) in zip(sources, [(U, Y[:, 0]), (T[::50], np.ones((120, 2))), (T, X[:, 0])], strict=True):
        t_ns, data = (np.concatenate([block[part] for block in source.blocks()]) for part in (0, 1))
        np.testing.assert_allclose(t_ns / 1e9, t, atol=0.001)
        np.testing.assert_allclose(data, x, rtol=1e-6)
    config = tomllib.loads(json.loads(Path("s.json").read_text())["config"])
    assert config == {"sensors": {name: {"offset_s": pytest.approx(-1.7e9, abs=0.001)} for name in ("b", "idle")}}


@pytest.mark.slow
def test_a_refusal_writes_its_reasons_but_no_recording():
    first, (t, x) = cases.pulses(np.random.default_rng(0), 60)
    save("rig.npz", a=first, b=(t + 3.5, x))
    done = run("sync rig.npz --out out.npz --summary s.json --report r.html")

    assert done.exit_code == 1
    assert not Path("out.npz").exists()
    found = json.loads(Path("s.json").read_text())["sensors"]["b"]
    assert found["outcome"] == "ambiguous"
    assert pytest.approx(-3.5, abs=0.02) in found["candidates_s"]
    assert "<svg" in Path("r.html").read_text()


@pytest.mark.parametrize("video_is_longer", [False, True])
def test_a_wrong_frame_rate_is_found_and_named(video_is_longer):
    level, frames = cases.wander(np.random.default_rng(0), 62, 0.05), np.arange(1450 if video_is_longer else 1000)
    true = 1 + frames / 23.976
    save(
        "rig.npz",
        a=(T[:5000], level(T[:5000])),
        b=(frames / 25, cases.noisy(np.random.default_rng(1), level(true), 0.1)),
    )

    assert "what b stamps as 25 Hz is 23.97" in run("sync rig.npz --out out.npz").output
    with np.load("out.npz") as out:
        np.testing.assert_allclose(out["b.t_ns"] / 1e9, true, atol=0.01)


def test_a_videos_sound_is_matched_with_an_mp3_to_the_digits_that_are_known():
    sound = 0.2 * np.random.default_rng(0).standard_normal(24_000).astype(np.float32)
    soundfile.write("mic.mp3", sound, 8000)
    with av.open("cam.mkv", "w") as container:
        pictures = container.add_stream("ffv1", 25, width=32, height=16)
        track = container.add_stream("pcm_s16le", 8000, layout="mono")
        heard = av.AudioFrame.from_ndarray(sound[None, 4001:], "flt", "mono")
        heard.sample_rate = 8000
        for _ in range(60):
            container.mux(pictures.encode(av.VideoFrame.from_ndarray(np.zeros((16, 32, 3), np.uint8))))
        container.mux([*pictures.encode(), *track.encode(heard), *track.encode()])

    assert "cam's sound matches mic" in run("sync mic.mp3 cam.mkv --summary s.json").output
    config = tomllib.loads(json.loads(Path("s.json").read_text())["config"])
    assert config == {"sensors": {"cam": {"offset_s": pytest.approx(0.500125, abs=1e-5)}}}


def test_pairs_that_contradict_each_other_are_reported():
    p, q = (cases.wander(np.random.default_rng(seed), 60, 0.05) for seed in (1, 2))
    save("rig.npz", a=(T, np.c_[X, p(T)]), b=(U, np.c_[Y, q(U)]), c=(U, np.c_[p(U), q(U + 0.3)]))

    assert "gives an offset that differs by" in run("sync rig.npz").output


@pytest.mark.parametrize(
    ("options", "message"),
    [("--out rig.npz", "would be overwritten"), ("--out o.txt", "suffix"), ("--out no/o.npz", "does not exist")],
)
def test_a_wrong_output_is_refused(options, message):
    save("rig.npz", a=(T, X), b=(U, Y))
    done = run(f"sync rig.npz {options}")

    assert done.exit_code == 2
    assert message in done.output
