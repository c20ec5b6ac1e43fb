import numpy as np

from coincide.adapters.recordings import Recording
from coincide.config import RigConfig
from coincide.fusion.values import NS_PER_S, Block
from coincide.offline.excerpt import excerpt


def test_bounds_are_on_the_common_clock_and_a_held_sensor_keeps_its_value():
    def counting(seconds):
        return Block(np.array(seconds) * NS_PER_S, np.array(seconds, float)[:, None])

    config = RigConfig(sensors={"a": {}, "ahead": {"offset_s": -50}, "valve": {"hold": True}})
    streams = {"a": counting(range(100, 110)), "ahead": counting(range(150, 160)), "valve": counting([100, 101, 105])}
    cut = excerpt(Recording.of(config, streams), "3", "6")
    kept = {
        name: [(t_ns // NS_PER_S, x) for block in source.blocks() for t_ns, [x] in zip(*block[:2], strict=True)]
        for name, source in cut.sources.items()
    }
    assert kept == {
        "a": [(103, 103), (104, 104), (105, 105)],
        "ahead": [(153, 153), (154, 154), (155, 155)],
        "valve": [(103, 101), (105, 105)],
    }
