import json

import numpy as np
import pytest
from msgspec import to_builtins

from tests.fusion.alignment.driving import EPOCH, MS, Rig, S, messages, ticks

T = ticks(100, 6)


def test_nothing_received_is_said_within_seconds_and_once():
    rig = Rig({"a": {"connect": "tcp://127.0.0.1:1"}, "b": {"bind": "ipc://b"}})
    rig.step(EPOCH)
    rig.wait(EPOCH + 4 * S)

    assert "tcp://127.0.0.1:1" in rig.causes()["nothing-received", "a"]
    assert "sensors.b.connect" in rig.causes()["nothing-received", "b"]
    assert rig.wait(EPOCH + 60 * S).reported("diagnosis") == ["a", "b"]


def test_another_topic_is_named_and_the_finding_ends_with_its_cause():
    rig = Rig()
    rig.timeline.reception["b"].other_topics.append("pulse")
    rig.play(messages("a", T, size=5))

    assert '"pulse". Set sensors.b.topic' in rig.causes()["other-topic", "b"]
    assert not rig.play(*(messages(name, ticks(100, 12, 6), size=5) for name in "ab")).causes()


def test_rejected_messages_give_the_decoders_reason():
    rig = Rig()
    rig.timeline.reception["b"].rejected["malformed"] += 1
    rig.timeline.reception["b"].last_problem = "the header is JSON"

    assert "the header is JSON" in rig.play(messages("a", T, size=5)).causes()["rejected", "b"]


def test_too_tight_a_tolerance_gives_one_that_works():
    sent = messages("a", T, size=5), messages("b", T + 4 * MS, size=5)

    assert "align.tolerance_s to 0.005" in Rig(tolerance_s=0.001).play(*sent).causes()["tolerance", "b"]
    assert len(Rig(tolerance_s=0.005).play(*sent).finish().pairs()) == len(T)


@pytest.mark.parametrize("settings", [{}, {"window_s": 0.5}])
def test_too_short_a_wait(settings):
    rig = Rig({"a": {}, "b": settings}, max_wait_s=0.1).play(messages("a", T), messages("b", T[:550], delay=500 * MS))

    assert "align.max_wait_s" in rig.causes()["late", "b"]


def test_gaps_in_every_window():
    broken = T[np.arange(len(T)) % 100 < 70]
    rig = Rig({"a": {}, "b": {"window_s": 1}}).play(messages("a", T, size=5), messages("b", broken, size=5))

    assert "sensors.b.max_gap_s" in rig.causes()["gaps", "b"]


def test_stamps_that_jump_about():
    wild = np.random.default_rng(0).integers(0, 10**15, len(T))
    wild[:100] = T[:100]

    assert ("stray-stamps", "b") in Rig().play(messages("a", T), messages("b", wild, arrivals=T)).causes()


@pytest.mark.parametrize(
    ("b", "settings", "cause"),
    [(T + 600 * S, {}, "epochs-apart"), (T // 10**6, {}, "wrong-unit"), (T, {"window_s": 60}, "too-short")],
)
def test_the_end_of_a_recording_gives_the_cause(b, settings, cause):
    rig = Rig({"a": {}, "b": settings})
    for name, t in ("a", T), ("b", b):
        rig.timeline.push(name, messages(name, t, size=len(t))[0][2], EPOCH)

    assert list(rig.finish().causes()) == [(cause, "b")]


@pytest.mark.parametrize(("hz", "speed"), [(100, 1), (100, 8), (1 / 60, 1)])
@pytest.mark.parametrize("windowed", ["", "b", "ab"])
def test_a_sound_rig_has_no_finding(hz, speed, windowed):
    t = ticks(hz, 40 / hz if hz < 1 else 40)
    rig = Rig({name: {"window_s": 10 / hz if hz < 1 else 5} if name in windowed else {} for name in "ab"})
    rig.play(*(messages(name, t, size=5 if hz > 1 else 1, arrivals=t // speed) for name in "ab")).finish()

    assert not rig.events
    assert not rig.causes()
    json.dumps(to_builtins(rig.timeline.status()), allow_nan=False)
