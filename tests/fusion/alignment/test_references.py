"""References and labels pass by the tuples."""

import numpy as np

from coincide.fusion.values import Block
from tests.fusion.alignment.driving import EPOCH, Rig, S, messages, ticks


def test_rare_late_and_unordered_samples_change_no_tuple():
    inputs = [messages(name, ticks(10, 30)) for name in "ab"]
    stamps, words = EPOCH + np.array([20, 3, 3, 11]) * S, np.array(["run", "idle", "jam", "cleaning"])
    labels = messages("Mode", stamps, words, arrivals=EPOCH + np.array([21, 22, 23, 29]) * S)
    plain = Rig().play(*inputs).finish()
    rig = Rig({"a": {}, "b": {}, "Mode": {"role": "label", "offset_s": -2}, "lab": {"role": "reference"}})
    rig.play(*inputs, labels)

    (block,) = rig.timeline.take_references().values()
    assert (block.t_ns.tolist(), block.data.tolist()) == ((stamps - 2 * S).tolist(), words.tolist())
    assert rig.timeline.take_references() == {}
    rig.finish()
    assert (rig.t_ns.tolist(), rig.left_at) == (plain.t_ns.tolist(), plain.left_at)
    assert (rig.events, rig.causes()) == ([], {})
    assert (rig.sensor("Mode")["used"], rig.sensor("Mode")["state"], rig.sensor("lab")["state"]) == (
        4,
        "live",
        "waiting",
    )


def test_samples_of_another_shape_come_with_the_next_call():
    timeline = Rig({"a": {}, "lab": {"role": "reference"}}).timeline
    for data in np.ones(1), np.ones((1, 2)):
        timeline.push("lab", Block(np.array([EPOCH]), data), EPOCH)
    assert [timeline.take_references()["lab"].data.shape for _ in range(2)] == [(1,), (1, 2)]


def test_samples_that_nobody_takes_are_bounded():
    rig = Rig({"a": {}, "lab": {"role": "reference"}})
    data = np.broadcast_to(np.zeros(1), (1, 1 << 20))
    count = rig.config.memory.timeline_bytes // data.nbytes
    for second in range(count):
        rig.timeline.push("lab", Block(np.array([EPOCH + second * S]), data), EPOCH)
    rig.check_counts()
    assert rig.dropped("lab")["overflow"] > count / 2
