"""A topic that is given by its beginning may match several senders."""

import msgpack
import pytest

from coincide.adapters.wire.topic_router import TopicRouter
from tests.adapters.wire.rig import decoded
from tests.fusion.alignment.driving import Rig, messages, ticks


def pupil(topics):
    """Each message holds its own number."""
    return [
        [topic.encode(), msgpack.packb({"timestamp": n / 100, "norm_pos": [n, n], "id": n % 2})]
        for n, topic in enumerate(topics)
    ]


def test_two_eyes_are_not_mixed():
    kept = decoded(pupil(["pupil.0.2d", "pupil.1.2d"] * 50), sender="pupil", topic="pupil")

    assert kept.data("a")[2:, 0].tolist() == list(range(2, 100, 2))
    assert kept.reception["a"].rejected == {"mixed": 49}
    assert "'pupil.0.2d' and 'pupil.1.2d'" in kept.reception["a"].last_problem


@pytest.mark.parametrize(
    ("topic", "sent"),
    [
        ("gaze", ["gaze.3d.01.", "gaze.3d.0.", "gaze.3d.1."] * 4),
        ("pupil*", ["pupil.0.2d", "pupil.1.2d"] * 6),
        ("run", ["run1"] * 6 + ["run2"] * 6),
        ("shot", [f"shot{n}" for n in range(12)]),
    ],
)
def test_one_signal_under_several_topics_is_kept_whole(topic, sent):
    assert decoded(pupil(sent), sender="pupil", topic=topic).count("a") == 12


def test_a_topic_that_match_leaves_out_is_no_rival():
    kept = decoded(pupil(["pupil.0.2d", "pupil.1.2d"] * 5), sender="pupil", topic="pupil", match={"id": 1})

    assert (kept.data("a")[:, 0].tolist(), kept.reception["a"].rejected) == ([1, 3, 5, 7, 9], {})


def test_the_diagnosis_names_the_topics_for_as_long_as_they_come():
    rig = Rig({"a": {"sender": "pupil", "topic": "cam"}, "b": {}})
    router = TopicRouter(["a"], rig.config, rig.timeline.reception)

    def play(t, topics):
        for arrival in messages("b", t):
            payload = msgpack.packb({"timestamp": arrival[0] / 1e9, "norm_pos": [0, 0]})
            blocks = router.decode([[topic.encode(), payload] for topic in topics], arrival[0])
            rig.play([arrival, *((arrival[0], name, block) for name, block in blocks)])

    play(ticks(10, 10), ["cam1", "cam2"])
    assert "'cam1' and 'cam2'" in rig.causes()["several-topics", "a"]
    play(ticks(10, 20, 10), ["cam1"])
    assert not rig.causes()
