import numpy as np

from coincide.fusion.analysis.readouts.schema import Columns, Schema
from coincide.fusion.scoring.features import Layout


def schema(**towers):
    layout = Layout(tuple(towers), tuple(map(len, towers.values())))
    return Schema(layout, Columns.of(layout), {}, {name: list(tags) for name, tags in towers.items()}, False)


def test_a_tag_keeps_its_features_when_the_bundles_are_dealt_anew():
    old, new = schema(one="ac", two="bd"), schema(one="ad", two="ce")
    rows = np.array([[1.0, 3], [2, 4]])[old.columns.sensor, old.columns.channel][None]
    np.testing.assert_equal(new.converted(rows, old)[0, :4], [1, 4, 3, np.nan])
