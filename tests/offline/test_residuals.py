import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from coincide.adapters.recordings import Recording
from coincide.cli import main
from coincide.config import RigConfig
from coincide.errors import UserError
from coincide.fusion.values import Block
from coincide.offline.residuals import residual
from tests.docs.examples import blocks
from tests.docs.references import DOCS

T_NS = np.arange(2000) * 10**7


def recording(**streams):
    return Recording.of(RigConfig(sensors={name: {} for name in streams}), streams)


@pytest.mark.slow
def test_the_guide_leaves_the_fetal_beat_and_ten_seconds_of_leads_are_shared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = {}
    exec(blocks(DOCS / "residuals.md", "python")[0], made)
    _, *words = shlex.split(blocks(DOCS / "residuals.md", "sh")[0])
    cheap = ["--set=learning.steps_per_s=1", "--set=sensors.*.tower=linear"]
    said = CliRunner().invoke(main, [*words, *cheap], catch_exceptions=False).output
    assert "2,500 rows" in said
    assert "Verdict: shared" in said
    left_over = pd.read_csv("left-over-abdomen.csv").iloc[:, -1]
    assert np.corrcoef(made["leads"][:, 0], made["fetus"])[0, 1] < 0.3
    assert np.corrcoef(left_over, made["fetus"])[0, 1] > 0.97


def test_a_slower_sensor_with_a_gap_is_taken_away_where_it_was_read():
    own = np.random.default_rng(0).normal(size=(2000, 2))
    blinks = 30 * np.sin(T_NS[:, None] / 4e8) ** 8
    read = np.r_[0:1000:2, 1200:2000:2, 1999]
    eeg = Block(T_NS, 1e6 + own + blinks * [1, -2])
    left_over = residual(recording(eeg=eeg, eye=Block(T_NS[read], blinks[read])), "eeg").data
    assert np.isnan(left_over[1000:1200]).all()
    assert np.isnan(left_over[:, 0]).sum() < 215
    assert np.nanstd(left_over - own) < 0.1


def test_unrelated_sensors_take_little_away():
    own, other = np.split(np.random.default_rng(1).normal(size=(2000, 13)), [1], axis=1)
    left_over = residual(recording(a=Block(T_NS, own), b=Block(T_NS, other)), "a").data
    assert 0.97 < left_over.var() / own.var() < 1


@pytest.mark.parametrize(
    ("sensor", "given", "message"),
    [
        ("eggs", None, "'eggs' is no sensor of this recording"),
        ("eeg", ["eeg"], "needs other sensors"),
        ("eeg", ["camera"], "camera is larger, complex or a picture"),
        ("eeg", ["wide"], "can be predicted from 1 to 40 channels, and 41 of wide"),
    ],
)
def test_what_cannot_be_done_says_why(sensor, given, message):
    shapes = {"eeg": (1,), "camera": (8, 8), "wide": (41,)}
    streams = {name: Block(T_NS, np.ones((2000, *shape))) for name, shape in shapes.items()}
    with pytest.raises(UserError, match=message):
        residual(recording(**streams), sensor, given)


def test_channels_that_a_sensor_lacks_are_named():
    config = RigConfig(sensors={"eeg": {}, "eye": {"channels": [3]}})
    streams = dict.fromkeys(config.sensors, Block(T_NS, np.ones((2000, 2))))
    with pytest.raises(UserError, match=r"sensors\.eye\.channels names 3, but samples have 2"):
        residual(Recording.of(config, streams), "eeg")
