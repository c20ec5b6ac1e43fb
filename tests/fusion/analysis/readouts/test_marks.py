import numpy as np
import pytest

from coincide.adapters.wire.trees import pack, unpack_as
from coincide.errors import UserError
from coincide.fusion.analysis.readouts.marks import MAX_MARKS, Marks
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.snapshot import Embedded
from coincide.fusion.stored.marks import MarksState
from coincide.fusion.values import NS_PER_S, InputSpec, SensorBatch, Tuples
from tests.fusion.analysis.readouts.feed import ROWS, Feed, tuples_of

RNG = np.random.default_rng(0)
STATES = np.arange(400) % 2
READINGS = np.column_stack([RNG.normal(STATES, 0.05), RNG.normal(0, 1, (400, 2))]).astype(np.float32)
"""The state moves one coordinate less than something irrelevant moves the others."""


def moment(second):
    t_ns = np.array([second * NS_PER_S])
    return Tuples(t_ns, 0, NS_PER_S, {"a": SensorBatch(InputSpec((3,)), READINGS[[second]], np.array([0]), t_ns)})


def new_marks(state=None):
    return Marks(state or MarksState(), Feed().past)


def embed(tuples):
    batch = tuples.sensors["a"]
    return batch.inputs(batch.ends)


def follow(marks, embed):
    marks.follow(lambda tuples: Embedded(None, embed(tuples), None))


def similarity(marks, z):
    return {
        name.removeprefix("similarity."): x for name, x in marks.snapshot().columns(Frames(None, None, z, None)).items()
    }


def named(count):
    marks = new_marks()
    for second in range(count):
        marks.name(["calm", "cavitation"][STATES[second]], moment(second))
    follow(marks, embed)
    return marks


def accuracy(marks, z=READINGS):
    return np.mean((similarity(marks, z)["cavitation"] > 0.5) == STATES)


def test_named_moments_become_a_detector():
    assert accuracy(named(20)) > 0.97


def test_relations_teach_what_one_name_means():
    marks = new_marks()
    marks.name("cavitation", moment(1))
    for second in range(2, 20):
        marks.relate(moment(second - 1), moment(second + 1), alike=True)
    marks.relate(moment(1), moment(2), alike=False)
    follow(marks, embed)
    assert accuracy(marks) > 0.97


def test_a_lone_name_goes_by_distance():
    marks = named(1)
    near, far = similarity(marks, READINGS[0] + np.float32([[0], [3]]))["calm"]
    assert near == 1
    assert far < 0.01


def test_marks_outlive_a_restart_and_a_change_of_coordinates():
    marks = new_marks(unpack_as(pack(named(20).state()), MarksState))
    follow(marks, lambda tuples: 5 - 3 * embed(tuples)[:, ::-1])
    assert marks.status() == named(20).status()
    assert accuracy(marks, 5 - 3 * READINGS[:, ::-1]) > 0.97


def test_a_name_that_the_model_cannot_read_scores_nan():
    marks = named(4)
    follow(marks, lambda tuples: embed(tuples) * (np.nan if STATES[tuples.t_ns[0] // NS_PER_S] else 1))
    scores = similarity(marks, READINGS)
    assert np.isnan(scores["cavitation"]).all()
    assert np.isfinite(scores["calm"]).all()
    assert marks.status().marks.unreadable == 2


@pytest.mark.parametrize(
    ("mark", "message"),
    [
        (lambda m: m.name("calm", moment(1)), "1.000 s is 'cavitation'; 1.000 s is 'calm'"),
        (lambda m: m.relate(moment(0), moment(1), True), "is 'cavitation'; 0.000 s is like 1.000 s"),
        (
            lambda m: m.relate(moment(0), moment(2), False),
            "hold: 0.000 s is 'calm'; 2.000 s is 'calm'; 0.000 s is unlike",
        ),
        (lambda m: m.relate(moment(9), moment(9), False), "hold: 9.000 s is unlike 9.000 s"),
        (lambda m: m.name("two\nlines", moment(9)), "printable"),
        (lambda m: m.remove("surge"), "The names are: calm, cavitation"),
    ],
)
def test_a_refused_mark_is_explained_and_changes_nothing(mark, message):
    marks = named(3)
    with pytest.raises(UserError, match=message):
        mark(marks)
    assert marks.status() == named(3).status()
    assert len(marks.state().inputs) == 3


def test_removing_frees_room_and_inputs():
    marks = named(MAX_MARKS)
    with pytest.raises(UserError, match="limit"):
        marks.name("surge", moment(99))
    marks.remove("calm")
    marks.name("surge", moment(99))
    follow(marks, embed)
    assert list(similarity(marks, READINGS)) == ["cavitation", "surge"]
    marks.remove(None)
    follow(marks, embed)
    assert similarity(marks, READINGS) == {}
    assert marks.state() == new_marks().state()


def test_states_that_no_single_moment_shows_are_told_apart_at_a_slow_scale():
    rough, rng = np.arange(ROWS) // 200 % 2, np.random.default_rng(1)
    signals = {name: rng.normal(0, 1 + 2 * rough)[:, None] for name in "ab"}

    def similarity_from(state, past, feed):
        marks, scores = Marks(state, past), []
        feed.follow(lambda x: np.hstack([x, x]), "space")
        marks.follow(feed.embed)
        marks.fit(is_learning=False)
        for start in range(1200, ROWS, 50):
            feed.play(start, start + 50, signals)
            scores.append(marks.snapshot().columns(feed.frames)["similarity.rough"])
        return marks, np.concatenate(scores)

    feed = Feed()
    feed.play(0, 1200, signals)
    marks = Marks(MarksState(), feed.past)
    for second in range(99, 1200, 100):
        marks.name(["calm", "rough"][rough[second]], tuples_of(signals, np.array([second])))
    _, by_z = similarity_from(MarksState(marks.state().inputs, marks.state().marks), Feed().past, Feed())
    marks, by_both = similarity_from(marks.state(), feed.past, feed)
    assert np.mean((by_z > 0.5) == rough[1200:]) < 0.75 < 0.85 < np.mean((by_both > 0.5) == rough[1200:])
    assert marks.status().marks.views
