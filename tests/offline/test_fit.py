import os
import re
import socket
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.live_rig import LiveRig
from coincide.adapters.checkpoints import read_checkpoint
from coincide.adapters.recordings import Recording
from coincide.cli import main
from coincide.fusion.values import NS_PER_S, Block
from coincide.offline.replay import replay
from coincide.simulation import vector_rig

RIG = vector_rig(0, 200, rates_hz=(40, 30), channels=(12, 16), memory_s=0.1)
STEPS = "--set=fit.steps=300"


def between(start_s, stop_s):
    spans = {
        name: slice(*b.t_ns.searchsorted([start_s * NS_PER_S, stop_s * NS_PER_S])) for name, b in RIG.streams.items()
    }
    return {name: Block(block.t_ns[spans[name]], block.data[spans[name]]) for name, block in RIG.streams.items()}


def saved(folder, streams):
    return str(type(RIG)(streams, RIG.common, RIG.private).save(folder / "rig.npz"))


def fit(recording, out, *options):
    return CliRunner().invoke(main, ["fit", recording, "--out", str(out), *options])


def pair_auc(rows):
    """Of some runs of rows, each a dict of the two sensors' estimates."""
    a, b = (np.concatenate([each[name] for each in rows]) for name in "ab")
    true, false = np.square(a - b).sum(1), np.square(a - np.roll(b, len(b) // 2, axis=0)).sum(1)
    return np.mean(true[np.isfinite(true), None] < false[np.isfinite(false)])


def quality_on_later_data(model):
    rows = []
    replay(Recording.of(RIG.config(), between(160, 200)), [rows.append], saved=read_checkpoint(model), frozen=True)
    return pair_auc([each.sensors for each in rows])


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("recording"), between(0, 160))


@pytest.fixture(scope="module")
def one_rank(recording, tmp_path_factory):
    model = tmp_path_factory.mktemp("one") / "model"
    result = fit(recording, model, STEPS)
    assert result.exit_code == 0, result.exception
    return model, result.stdout


@pytest.fixture(scope="module")
def two_ranks(recording, tmp_path_factory):
    model = tmp_path_factory.mktemp("two") / "model"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [
            sys.executable,
            *torchrun,
            "-m",
            "coincide",
            "fit",
            recording,
            "--out",
            model,
            STEPS,
            "--set=learning.device=cpu",
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return model, done.stderr


@pytest.mark.slow
def test_the_reported_auc_holds_on_later_data(one_rank):
    model, words = one_rank
    reported = float(re.search(r"tuples: ([\d.]+)", words)[1])
    assert reported > 0.9
    assert quality_on_later_data(model) == pytest.approx(reported, abs=0.04)


@pytest.mark.slow
def test_live_learning_goes_on_in_the_fitted_space(one_rank):
    checkpoint, rows = read_checkpoint(one_rank[0]), []
    replay(Recording.of(RIG.config(), between(160, 200)), [rows.append], saved=checkpoint)
    assert rows[-1].model > rows[0].model
    assert {each.space for each in rows} == {checkpoint.versions.space}


@pytest.mark.slow
@pytest.mark.long
def test_two_ranks_share_the_recording_and_reach_the_quality_of_one(one_rank, two_ranks):
    model, words = two_ranks
    shares = [int(count.replace(",", "")) for count in re.findall(r"Rank \d: Aligned ([\d,]+)", words)]
    assert shares == pytest.approx([160 * 30 / 2] * 2, rel=0.01)
    assert quality_on_later_data(model) > quality_on_later_data(one_rank[0]) - 0.01


@pytest.mark.slow
@pytest.mark.long
def test_a_daemon_serves_what_two_ranks_fitted(two_ranks):
    with LiveRig("ab") as rig:
        rig.start("--model", two_ranks[0], "--frozen")
        rig.play(RIG.streams, 160, 180, speed=10)
        rig.wait_for(lambda: sum(len(rows["t_ns"]) for rows in rig.messages("embedding")) > 400)
        assert pair_auc([rows["sensors"] for rows in rig.messages("embedding")]) > 0.9


@pytest.mark.slow
def test_unrelated_windows_are_not_flattered(tmp_path):
    unrelated = vector_rig(0, 120, channels=(2, 2), memory_s=0.1, unrelated="b").streams
    result = fit(saved(tmp_path, unrelated), tmp_path / "model", "--window=1", "--set=fit.steps=100")
    assert "may share nothing" in result.stdout


@pytest.mark.slow
def test_a_recording_beyond_the_budget_is_sampled(tmp_path):
    wide = vector_rig(0, 400, rates_hz=(20, 20), channels=(512, 512)).streams
    result = fit(saved(tmp_path, wide), tmp_path / "model", "--set=memory.budget_mib=16", "--set=fit.steps=1")
    assert result.exit_code == 0
    assert int(re.search(r"Only ([\d,]+) were kept", result.stderr)[1].replace(",", "")) * 1024 * 4 < 16 << 20


@pytest.mark.parametrize(
    ("streams", "out", "message"),
    [
        (between(0, 10), "model", "20 s are needed"),
        ({"a": between(0, 30)["a"], "b": between(60, 90)["b"]}, "model", "No tuple pairs a, b"),
        ({"a": RIG.streams["a"]}, "model", "two"),
        (between(0, 30), "rig.npz", "is an input"),
        (between(0, 30), "nowhere/model", "cannot be written"),
    ],
)
def test_mistakes_are_explained(tmp_path, streams, out, message):
    result = fit(saved(tmp_path, streams), tmp_path / out)
    assert result.exit_code == 2
    assert message in result.stderr
