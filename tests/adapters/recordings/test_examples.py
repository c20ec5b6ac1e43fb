"""Each example config learns from a small recording of its kind of rig."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from coincide.config import load_config
from tests.adapters.recordings.files import EPOCH_NS, Ros, write_edf

EXAMPLES = Path(__file__).parents[3] / "config"
SECONDS = 22


def hidden(t_s):
    return np.sin(2.3 * t_s) + np.sin(5.1 * t_s + 1)


def bedside(folder):
    beat = hidden(np.arange(SECONDS * 25) / 25)
    return [write_edf(folder / "patient.edf", {"II": (beat**3, 25), "PLETH": (beat, 25)})]


def robot(folder):
    ros = Ros("ros1")

    def logged():
        for tick in range(SECONDS * 30):
            t_ns, turn = EPOCH_NS + tick * 10**9 // 30, hidden(tick / 30)
            yield "/imu/data", t_ns, ros.imu(t_ns, (0, 0, turn))
            if tick % 3 == 0:
                yield "/odom", t_ns, ros.odometry(t_ns, 1, turn)

    return [ros.write(folder, logged())]


def pump(folder):
    rows = ["datetime;Accelerometer1RMS;Accelerometer2RMS;Current;Pressure;Voltage;Volume Flow RateRMS"]
    for second in range(120):
        load = hidden(second) * np.arange(1, 7)
        rows.append(f"2020-03-09 10:{second // 60:02}:{second % 60:02};" + ";".join(f"{x:.3f}" for x in load))
    (folder / "log.csv").write_text("\n".join(rows))
    return [folder / "log.csv"]


def camera(folder):
    (folder / "frames").mkdir()
    for frame in range(SECONDS * 5):
        pixels = np.full((16, 16), 120 + 50 * hidden(frame / 5), np.uint8)
        Image.fromarray(pixels).save(folder / "frames" / f"{frame}.png")
    (folder / "frames" / "times.txt").write_text("\n".join(str(frame / 5) for frame in range(SECONDS * 5)))
    t_s = np.arange(SECONDS * 2000) / 2000
    soundfile.write(folder / "sound.wav", (0.5 + 0.2 * hidden(t_s)) * np.sin(1900 * t_s), 2000)
    return [folder / "frames", folder / "sound.wav"]


@pytest.mark.slow
@pytest.mark.parametrize("record", [bedside, robot, pump, camera])
def test_an_example_gives_every_sensor_an_estimate(tmp_path, finish, record):
    example = EXAMPLES / f"{record.__name__}.toml"
    out, summary, _ = finish("replay", *record(tmp_path), "--config", example, "--set", "learning.steps_per_s=2")
    assert summary["diagnosis"] == []
    assert len(out["z"]) >= 10
    for name, sensor in load_config(example).sensors.items():
        assert sensor.connect
        assert np.isfinite(out[f"z.{name}"]).all(axis=1).mean() > 0.9
