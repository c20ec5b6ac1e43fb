"""replay, align and inspect, as a user runs them."""

import subprocess
import sys
import time

import numpy as np
import pytest

from coincide.adapters.capture.recorder import Arrival, Recorder
from coincide.adapters.checkpoints import write_checkpoint
from coincide.adapters.recordings import Recording, open_recording
from coincide.adapters.recordings.marks import read_marks
from coincide.adapters.wire.native import encode
from coincide.config import RigConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Block
from coincide.offline import fault_injection
from coincide.offline.replay import replay
from coincide.simulation import vector_rig
from tests.adapters.recordings.files import EPOCH_NS, write_npz

CHEAP = ("learning.dims=4", "learning.steps_per_s=4", "learning.batch_size=64")
SMALL = tuple(f"--set={setting}" for setting in CHEAP)


def samples(seconds):
    """The beginning of one simulated rig."""
    streams = vector_rig(1, 40, rates_hz=(25, 20), channels=(4, 5)).streams
    end_ns = streams["a"].t_ns[0] + seconds * NS_PER_S
    return {name: (t_ns[t_ns < end_ns], data[t_ns < end_ns]) for name, (t_ns, data, _) in streams.items()}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return write_npz(tmp_path_factory.mktemp("rig") / "rig.npz", **samples(30))


@pytest.fixture(scope="module")
def learned(rig):
    """The rows of one replay, and its checkpoint."""
    rows = []
    replayed = replay(open_recording([rig], overrides=CHEAP), [rows.append], seed=3)
    write_checkpoint(rig.with_name("model.safetensors"), replayed.core.checkpoint())
    return np.concatenate([run.z for run in rows]), rig.with_name("model.safetensors")


@pytest.mark.slow
def test_replay_repeats_itself_and_cutting_off_the_future_changes_nothing(tmp_path, finish, learned):
    out, summary, said = finish("replay", write_npz(tmp_path / "cut.npz", **samples(26.03)), "--seed", 3, *SMALL)
    assert set(out) == {"t_ns", "z", "agreement", "model", "space", "segment", "verdict", "novelty", "z.a", "z.b"}
    assert len(out["z"]) > 100
    uncut = learned[0][: len(out["z"])]
    # The cut shortens the last batch, and some CPUs round a matrix product by its width.
    is_earlier = out["t_ns"] < out["t_ns"][-1] - NS_PER_S
    np.testing.assert_array_equal(out["z"][is_earlier], uncut[is_earlier])
    np.testing.assert_allclose(out["z"][:-4], uncut[:-4], rtol=0, atol=1e-6)
    assert summary["sensors"]["b"]["received"] == len(samples(26.03)["b"][0])
    assert f"{len(out['z'])} rows written" in said
    assert f"Verdict: {summary['verdict']}" in said


@pytest.mark.slow
def test_a_frozen_model_serves_from_the_start_and_takes_marks(tmp_path, finish, rig, learned):
    (tmp_path / "marks.csv").write_text("elapsed_s,mark\n10,calm\n12,rough\n10,alike,14\n99,never\n")
    out, summary, said = finish(
        "replay", rig, "--model", learned[1], "--frozen", "--marks", tmp_path / "marks.csv", *SMALL
    )
    elapsed_s = (out["t_ns"] - out["t_ns"][0]) / NS_PER_S
    assert len(out["z"]) == summary["tuples"]
    assert len(set(out["model"])) == 1
    assert np.isnan(out["similarity.rough"][elapsed_s < 11.9]).all()
    assert np.isfinite(out["similarity.rough"][elapsed_s > 12.5]).all()
    assert len(summary["marks"]["relations"]) == 1
    assert "marks.csv, line 5: the recording ends before it" in said


@pytest.mark.slow
def test_an_injected_fault_changes_one_sensor_for_its_span_alone(finish, rig, learned):
    options = ("replay", rig, "--model", learned[1], "--frozen", *SMALL)
    sound, spoiled = finish(*options)[0], finish(*options, "--inject", "b=noise@10-15")[0]
    # The fault changes how the rows are batched, and with that the last digit of every product of matrices.
    is_changed = ~np.isclose(sound["z.b"], spoiled["z.b"], atol=1e-5).all(axis=1)
    changed_ns = sound["t_ns"][is_changed] - sound["t_ns"][0]
    assert [changed_ns[0], changed_ns[-1]] == pytest.approx([10e9, 15e9], abs=0.15e9)
    np.testing.assert_allclose(sound["z.a"], spoiled["z.a"], atol=1e-5)


def test_the_negative_control_keeps_stamps_and_parts_all_sensors():
    block = Block(np.arange(90), np.arange(90))
    recording = Recording.of(RigConfig(sensors={name: {} for name in "abc"}), dict.fromkeys("abc", block))
    ((_, first), (_, rest)) = fault_injection.negative_control(recording).slices()
    assert [int(first[name].data[0]) for name in "abc"] == [0, 30, 60]
    assert all(rest[name].t_ns.tolist() == list(range(1, 90)) for name in "abc")


@pytest.mark.parametrize(
    ("content", "time_ns"),
    [
        ("1.5 hot\n", 1_500_000_000),
        ("time;name\n1,5;hot\n", 1_500_000_000),
        (f"t_ns,name\n{EPOCH_NS + 1},hot\n", EPOCH_NS + 1),
        ("2023-11-14 22:13:20,hot\n", EPOCH_NS),
        ("elapsed_s,name\n2,hot\n", 2 * NS_PER_S + 7),
    ],
)
def test_marks_are_on_the_recordings_clock(tmp_path, content, time_ns):
    (tmp_path / "marks.csv").write_text(content)
    assert [mark[1:3] for mark in read_marks(tmp_path / "marks.csv", 7)] == [((time_ns,), "hot")]


@pytest.mark.parametrize("row", ["3,alike", "3,hot,4", "soon,hot"])
def test_a_wrong_mark_is_refused_with_its_line(tmp_path, row):
    (tmp_path / "marks.csv").write_text(f"1,hot\n2,cold\n{row}\n")
    with pytest.raises(UserError, match="line 3"):
        read_marks(tmp_path / "marks.csv", 0)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time;mark\n95;hot\n1,420;cold\n", "line 3: '1,420' may have"),
        ("95,hot\n1.420,cold\n", "line 2: '1.420' may have"),
        ("time,mark\n9S,hot\n140,cold\n150,hot\n", "line 2: '9S' is no time"),
        ("time,mark\nsoon,hot\n140,cold\n150,hot\n", "line 2: 'soon' is no time"),
        ("9S,hot\n140,cold\n150,hot\n", "line 1: '9S' is no time"),
        ("\n# by Ann\n95,hot\n\n140,alike,later\n", "line 5: 'later' is no time"),
    ],
)
def test_a_doubtful_or_spoiled_mark_is_never_guessed_or_dropped(tmp_path, content, message):
    (tmp_path / "marks.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        read_marks(tmp_path / "marks.csv", 0)


def test_align_needs_only_stamps_and_no_torch(tmp_path):
    (tmp_path / "rgb.txt").write_text("".join(f"{i / 10 + 0.001:.3f} rgb/{i}.png\n" for i in range(50)))
    (tmp_path / "imu.txt").write_text("".join(f"{i / 100}\n" for i in range(300)))
    script = "import sys; sys.modules['torch'] = None; from coincide.cli import main; main()"
    line = [sys.executable, "-c", script, "align", "rgb.txt", "imu.txt", "--out", "pairs.csv"]
    subprocess.run([*line, "--set", "align.tolerance_s=0.005"], cwd=tmp_path, check=True)
    header, *rows = (tmp_path / "pairs.csv").read_text().split()
    assert header == "t_ns.imu,t_ns.rgb"
    assert rows == [f"{i * 10**8},{i * 10**8 + 10**6}" for i in range(30)]


def test_our_own_recording_is_played_as_it_arrived(tmp_path, finish, run):
    """b comes a second late for a while. Its stamps do not show that; the recorded arrivals do."""
    sensors = {name: {"connect": "ipc://unused"} for name in "ab"}
    config = RigConfig(sensors=sensors, align={"max_wait_s": 0.2}, record={"folder": tmp_path / "taken"})
    recorder = Recorder(config, {}, time.time_ns(), 1 << 24)
    for tick in range(100):
        sent = [("a", tick)] + [("b", i) for i in ([] if 50 <= tick < 60 else range(50, 61) if tick == 60 else [tick])]
        messages = [encode(name, np.zeros(2), t_ns=i * 10**8) for name, i in sent]
        recorder.note(EPOCH_NS + tick * 10**8, [Arrival("ipc://unused", "a,b", messages)])
    recorder.close()
    out, summary, _ = finish("align", tmp_path / "taken")
    assert [sensor["received"] for sensor in summary["sensors"].values()] == [100, 100]
    assert 90 <= len(out["t_ns.b"]) <= 94
    assert len(finish("align", tmp_path / "taken", "--set", "align.max_wait_s=2")[0]["t_ns.b"]) > 94
    assert "b: 100 samples, shape (2,)" in run("inspect", tmp_path / "taken")


def test_a_resend_in_our_own_recording_is_no_clock_step(tmp_path, finish):
    sensors = {name: {"connect": "ipc://unused"} for name in "ab"}
    recorder = Recorder(RigConfig(sensors=sensors, record={"folder": tmp_path / "taken"}), {}, time.time_ns(), 1 << 24)
    for tick in range(100):
        sent = [("a", tick)] + [("b", i) for i in (range(43, 51) if tick == 50 else [tick])]
        messages = [encode(name, np.full(2, i), t_ns=i * 10**8) for name, i in sent]
        recorder.note(EPOCH_NS + tick * 10**8, [Arrival("ipc://unused", "a,b", messages)])
    recorder.close()
    summary = finish("align", tmp_path / "taken")[1]
    assert (summary["events"], summary["diagnosis"], summary["sensors"]["b"]["dropped"]["repeated"]) == ([], [], 7)


def test_inspect_gives_rate_shape_span_and_gaps(tmp_path, run):
    t_ns = np.delete(np.arange(10_001), np.s_[6001:6250]) * 10**7
    said = run("inspect", write_npz(tmp_path / "rig.npz", imu=(t_ns, np.zeros((len(t_ns), 3), np.int16))))
    assert said.splitlines() == [
        "imu: 9,752 samples, shape (3,), int16",
        "  100 Hz, 100 s, from 0.000 s to 100.000 s",
        "  gaps: 1, the longest 2.5 s at 60.000 s",
        "  parts: 1, 2, 3",
    ]


def test_a_files_text_cannot_command_the_terminal(tmp_path, run):
    (tmp_path / "rig.csv").write_text("t,[bold]x\x1b]0;title\n0.1,1\n0.2,2\n")
    assert r"[bold]x\x1b]0;title" in run("inspect", tmp_path / "rig.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["replay"], "Name a recording"),
        (["replay", "nothing.csv"], "nothing.csv: no such file"),
        (["replay", "{rig}", "--sensor", "a"], "it takes two"),
        (["replay", "{rig}", "--frozen"], "--model"),
        (["replay", "{rig}", "--inject", "c=noise@1"], "Choose from: a, b"),
        (["align", "{rig}", "--out", "{rig}"], "would be overwritten"),
        (["align", "{rig}", "--set", "align.tolerence_s=1"], "Did you mean 'tolerance_s'"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(run, rig, words, message):
    assert message in run(*(word.format(rig=rig) for word in words), status=2)
