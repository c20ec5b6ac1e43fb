"""The guide's fleet and a damaged file, replayed once with little training. Each test goes on from a copy."""

import csv
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from filelock import FileLock

from coincide.adapters.checkpoints import read_checkpoint
from coincide.cli import main
from tests.adapters.live.servers import wait_for
from tests.docs.examples import blocks
from tests.docs.references import DOCS

pytestmark = pytest.mark.slow

GUIDE = DOCS / "fleet.md"
CHEAP = ["--set", "learning.steps_per_s=0.00001", "--set", "sensors.*.tower=linear"]
COMMAND = [*shlex.split(blocks(GUIDE, "sh")[0])[1:], *CHEAP]


def fleet(*more):
    return CliRunner().invoke(main, [*COMMAND, *more], catch_exceptions=False)


def table(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def done_in(run):
    return sorted(line.split()[1].rstrip(":") for line in run.stderr.splitlines() if line.endswith(": done"))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with chdir(folder):
        Path("export.py").write_text(blocks(GUIDE, "python")[0])
        runpy.run_path("export.py")
        Path("pumps/broken.csv").write_bytes(np.random.default_rng(0).bytes(500))
        Path("pumps/notes.docx").touch()
        return folder, fleet("--workers", "1")


@pytest.fixture(autouse=True)
def in_a_copy(first, tmp_path, monkeypatch):
    shutil.copytree(first[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_the_faulty_tag_comes_first_and_a_damaged_file_costs_only_its_own_rig(first):
    _, run = first
    assert run.exit_code == 1
    assert run.stdout.startswith("pump2: in alarm. pressure reads")
    assert "broken: not replayed" in run.stdout
    assert "notes.docx" in run.stderr
    ranking = [(row["rig"], row["need"]) for row in table("results/rigs.csv")]
    assert ranking == [("pump2", "alarm"), ("broken", "failed"), ("pump1", "none"), ("pump3", "none")]
    (episode,) = table("results/episodes.csv")
    assert (episode["rig"], episode["kind"], episode["sensor"]) == ("pump2", "disagrees", "pressure")
    assert int(episode["start_ns"]) == (1_700_000_000 + 180 * 3600) * 10**9
    assert "2 of 4 rigs need attention" in Path("results/report.html").read_text(encoding="utf-8")


def test_a_rig_gets_what_replay_gives_it():
    words = ["replay", "pumps/pump3.csv", "--each", *CHEAP, "--out", "rows.npz", "--summary", "summary.json"]
    CliRunner().invoke(main, [*words, "--set", "learning.device=cpu"], catch_exceptions=False)
    for name in ("rows.npz", "summary.json"):
        assert Path(name).read_bytes() == Path("results/rigs/pump3", name).read_bytes()
    assert read_checkpoint(Path("results/rigs/pump3/state.safetensors")).schema


def test_a_second_run_does_only_what_is_missing_or_has_changed():
    episodes = Path("results/episodes.csv").read_bytes()
    Path("pumps/broken.csv").unlink()
    run = fleet("--set", "security.allow_insecure=true")
    assert (run.exit_code, done_in(run)) == (0, [])

    os.utime("pumps/pump1.csv")
    Path("results/rigs/pump3/summary.json").write_text("{")
    assert done_in(fleet("--workers", "1")) == ["pump1", "pump3"]
    assert Path("results/episodes.csv").read_bytes() == episodes


def test_other_options_replay_a_rig_anew_and_leave_no_old_result_beside_the_new():
    shutil.rmtree("pumps")
    Path("pumps/pump2").mkdir(parents=True)
    Path("pumps/empty").mkdir()
    Path("results/rigs/pump2/mine.txt").touch()
    lines = (f"{3600 * row},{np.sin(row / 5):.4f}\n" for row in range(100))
    Path("pumps/pump2/flow.csv").write_text("time,flow\n" + "".join(lines))
    Path("pumps/pump2/speed.csv").write_text(Path("pumps/pump2/flow.csv").read_text().replace("flow", "speed"))
    run = fleet("--format", "csv", "--time-unit", "s", "--workers", "1")
    assert done_in(run) == ["pump2"]
    assert "empty holds no recording" in run.stdout
    kept = {path.name for path in Path("results/rigs/pump2").iterdir()}
    assert kept == {"episodes.csv", "mine.txt", "receipt.json", "rows.csv", "state.safetensors", "summary.json"}
    assert table("results/episodes.csv") == []


def test_a_rig_that_now_fails_does_not_keep_its_old_standing():
    shutil.copy("pumps/broken.csv", "pumps/pump2.csv")
    assert "pump2: not replayed" in fleet("--workers", "1").stdout
    assert table("results/episodes.csv") == []


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--out", "pumps"], "would put results among the recordings"),
        (["--set", "learning.dims=-1"], "learning.dims"),
        (["--model", "none.safetensors"], "none.safetensors: no such file"),
        (["--scheduler", "tcp://127.0.0.1:1", "--workers", "2"], "--workers is for this machine"),
        (["--scheduler", "nonsense"], "is no scheduler's address"),
    ],
)
def test_a_mistake_that_every_rig_would_meet_is_told_once(words, complaint):
    run = fleet(*words)
    assert run.exit_code == 2
    assert run.stderr.count(complaint) == 1


def test_two_fleets_do_not_write_to_one_folder():
    with FileLock("results/.lock"):
        assert "Another fleet is writing" in fleet().stderr


@pytest.mark.long
def test_a_cluster_gives_the_same_results_though_a_worker_is_killed_in_a_rig(first):
    distributed = pytest.importorskip("distributed")
    shutil.rmtree("results/rigs/pump2")
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **on_loopback) as cluster:
        worker = psutil.Process(cluster.workers[0].pid)
        line = [sys.executable, "-m", "coincide", *COMMAND, "--scheduler", cluster.scheduler_address]
        with subprocess.Popen(line, env=os.environ | {"PYTHONPATH": str(DOCS.parent)}) as driver:
            wait_for(lambda: any(Path("results/rigs/pump2").glob(".rows.*")), timeout_s=300)
            replayers = worker.children()
            worker.kill()
        assert (driver.returncode, len(replayers)) == (1, 1)
        assert not replayers[0].is_running() or replayers[0].status() == psutil.STATUS_ZOMBIE
    assert not any(Path("results/rigs/pump2").glob(".*"))
    for name in ("episodes.csv", "rigs/pump2/rows.npz", "rigs/pump2/summary.json"):
        assert Path("results", name).read_bytes() == (first[0] / "results" / name).read_bytes()
