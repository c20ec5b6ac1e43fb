"""What a real core gives the journal's trends and the page, on a plant in which four of six tags fall silent."""

import numpy as np
import pytest

from coincide.adapters.recordings import Recording
from coincide.config import RigConfig
from coincide.daemon.page.history import PageHistory
from coincide.daemon.trend_points import TrendPoints
from coincide.fusion.values import NS_PER_S, Block
from coincide.offline.replay import replay
from coincide.simulation.tags import plant_readings

pytestmark = pytest.mark.slow

ROWS = 320
SILENT_ROW = 300
T_NS = 3600 * NS_PER_S * np.arange(ROWS)
READINGS = plant_readings(0, ROWS, 6)
HEARD = (0, 2)
SILENT = (1, 3, 4, 5)


@pytest.fixture(scope="module")
def watched():
    """The page's history, and each series' means by time."""

    def look(core, rows):
        if not makers:
            history.core = core
            makers.append(TrendPoints(core))
        history.add(rows)
        for point in makers[0].take(history.note(status)):
            for name, (mean, _, _) in zip(point.names, point.figures, strict=True):
                series.setdefault(name, {})[point.t_ns] = mean

    history = PageHistory()
    status = {"pair_auc": None, "agreement_threshold": None, "alarm": None}
    makers = []
    series = {}
    stops = [ROWS if tag in HEARD else SILENT_ROW for tag in range(6)]
    streams = {f"tag{tag}": Block(T_NS[:stop], READINGS[:stop, [tag]]) for tag, stop in enumerate(stops)}
    sensors = {name: {} for name in streams} | {"assay": {"role": "reference"}}
    streams["assay"] = Block(T_NS[5:200:10], 2 * READINGS[5:200:10, [0]])
    replay(Recording.of(RigConfig(sensors=sensors), streams), onlooker=look)
    return history, series


def test_the_trends_have_readings_expected_values_read_outs_and_novelty(watched):
    _, series = watched
    rows = np.arange(240, 280)

    def trend(name):
        return np.array([series[name][t_ns] for t_ns in T_NS[rows]])

    scale = READINGS[:, 0].std()
    assert trend("reading.tag0/0") == pytest.approx(READINGS[rows, 0], rel=1e-5)
    assert trend("expected.tag0/0") == pytest.approx(READINGS[rows, 0], abs=0.3 * scale)
    assert trend("difference.tag0/0") == pytest.approx(
        trend("reading.tag0/0") - trend("expected.tag0/0"), abs=1e-4 * scale
    )
    assert trend("readout.assay/0") == pytest.approx(2 * READINGS[rows, 0], abs=scale)
    assert (trend("low.assay/0") < trend("high.assay/0")).all()
    assert (trend("novelty") < 1).all()


def test_silent_tags_keep_their_expected_values(watched):
    history, _ = watched
    tags = history.tags.present()
    for tag in SILENT:
        assert np.isnan(tags[tag]["measured"])
        assert tags[tag]["expected"] == pytest.approx(READINGS[-5:, tag].mean(), abs=0.5 * READINGS[:, tag].std())
