"""`coincide init` and `coincide inspect CONFIG`, against a sender on a real socket."""

import itertools
import threading
import time

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.live_rig import free_port
from coincide.cli import main
from coincide.client import Publisher
from coincide.config import load_config
from coincide.simulation import vector_rig


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def endpoint():
    """Publishes a number as `ecg` and a vector as `imu/raw`, stamped at 100 Hz, at up to that pace."""
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    stop = threading.Event()

    def publish():
        with Publisher(endpoint, wait_s=0) as publisher:
            for t_ns in itertools.count(time.time_ns(), 10**7):
                publisher.send("ecg", 1.0, t_ns)
                publisher.send("imu/raw", np.ones(9), t_ns)
                if stop.wait(0.01):
                    return

    sender = threading.Thread(target=publish)
    sender.start()
    yield endpoint
    stop.set()
    sender.join()


@pytest.mark.slow
def test_init_finds_the_topics_on_an_endpoint(endpoint, tmp_path):
    result = run("init", endpoint, "--out", tmp_path / "rig.toml", "--listen", 2)

    assert result.exit_code == 0, result.output
    sensors = load_config(tmp_path / "rig.toml").sensors
    assert {name: (s.connect, s.topic, s.window_s) for name, s in sensors.items()} == {
        "ecg": (endpoint, None, 2.0),
        "imu_raw": (endpoint, "imu/raw", None),
    }
    assert "# Seen: 100 Hz, shape: 9." in (tmp_path / "rig.toml").read_text()


@pytest.mark.slow
def test_inspect_describes_each_sensor_and_advises(endpoint, tmp_path):
    config = tmp_path / "rig.toml"
    run("init", f"ecg={endpoint}", f"imu={endpoint}", "--listen", 0, "--out", config, "--set", "record.folder=kept")
    result = run("inspect", config, "--listen", 5)

    assert result.exit_code == 0, result.output
    row = next(line for line in result.output.splitlines() if line.startswith("ecg "))
    assert row.split()[2:5] == ["100", "Hz", "number"]
    assert "sensors.ecg.window_s = 2.0" in result.output
    assert '"imu/raw". Set sensors.imu.topic' in result.output
    assert not (tmp_path / "kept").exists()


def test_init_from_a_recording_gives_a_config_that_reads_it(tmp_path):
    vector_rig(0, 10).save(tmp_path / "rig.npz")
    config = tmp_path / "rig.toml"
    run("init", tmp_path / "rig.npz", "--out", config, "--window", 0.5, "--set", "sensors.b.band_hz=[1, 5]")

    assert load_config(config).sensors["b"].band_hz == (1, 5)
    assert load_config(config).sensors["a"].window_s == 0.5
    assert run("align", "--config", config).exit_code == 0


@pytest.mark.parametrize(
    ("sources", "remedy"),
    [
        (["a=ipc://a", "rig.npz"], "either endpoints"),
        (["a=ipc://a", "a=ipc://b"], "its own name"),
        (["a=udp://a"], "tcp://HOST:PORT"),
    ],
)
def test_init_names_a_mistake_and_writes_nothing(sources, remedy, tmp_path):
    result = run("init", *sources, "--listen", 0, "--out", tmp_path / "rig.toml")

    assert (result.exit_code, remedy in result.output) == (2, True)
    assert not (tmp_path / "rig.toml").exists()


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "rig.toml").write_text("mine")

    assert run("init", "a=ipc://a", "--listen", 0, "--out", tmp_path / "rig.toml").exit_code == 2
    assert (tmp_path / "rig.toml").read_text() == "mine"
