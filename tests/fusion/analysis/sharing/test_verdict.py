import numpy as np
import pytest

from coincide.fusion.analysis.sharing import shift_test
from coincide.fusion.analysis.sharing.verdict import Verdicts
from coincide.simulation import Fault
from tests.fusion.analysis.sharing.bench import as_tuples, linear_rig, start, watch


def verdicts(session):
    return [value for _, value, _ in session.said("verdict")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("motion", "memory_s", "within_s"),
    [("smooth", 0.01, 45), ("smooth", 0.3, 45), ("smooth", 3, 120), ("walk", 1, 150)],
)
def test_related_sensors_are_called_shared(motion, memory_s, within_s):
    session = watch(linear_rig(1, within_s, motion=motion, memory_s=memory_s, noise=0.02), refit_on_s=100)
    assert verdicts(session)[-1] == session.monitor.verdict == "shared"


@pytest.mark.slow
@pytest.mark.parametrize(("motion", "memory_s"), [("smooth", 3), ("smooth", 30), ("walk", 1), ("periodic", 1)])
def test_towers_that_chase_the_recent_past_prove_nothing(motion, memory_s):
    """A model refitted on the last few seconds makes unrelated slow signals agree, even on unseen tuples."""
    session = watch(linear_rig(2, 200, motion=motion, memory_s=memory_s, unrelated="b", noise=0.01), refit_on_s=15)
    assert verdicts(session)
    assert "shared" not in verdicts(session)
    assert not session.said("disagrees", "idle")


@pytest.mark.slow
def test_nothing_shared_needs_signals_that_move():
    fast, slow = (watch(linear_rig(3, 200, memory_s=memory_s, unrelated="b", noise=0.01)) for memory_s in (0.3, 30))
    assert fast.monitor.verdict == "cannot-tell", "the towers alone do not know their power"
    for session in fast, slow:
        session.monitor.note_scales("nothing-shared", 0)
    assert (fast.monitor.verdict, slow.monitor.verdict) == ("nothing-shared", "cannot-tell")
    assert fast.monitor.status().shared_dims == 0


@pytest.mark.slow
def test_a_sensor_that_shares_nothing_stands_out():
    monitor = watch(linear_rig(4, 160, sensors=3, unrelated="b")).monitor
    status = monitor.status()
    assert status.verdict == "shared"
    assert {"".join(pair.sensors): pair.verdict for pair in status.pairs} == {
        "ab": "nothing-shared",
        "ac": "shared",
        "bc": "nothing-shared",
    }
    assert [sensor.shares for sensor in status.sensors.values()] == [True, False, True]
    assert status.sensors["b"].weight < 0.1
    assert status.shared_dims == 2
    assert monitor.alarm is None


@pytest.mark.slow
def test_the_verdict_follows_a_rig_that_changes():
    session = watch(linear_rig(5, 620).with_fault("b", Fault("unrelated", 100, 500)))
    assert verdicts(session)[-3:] == ["shared", "cannot-tell", "shared"]
    assert [kind for kind, *_ in session.said("disagrees", "agrees")] == ["disagrees", "agrees"]


@pytest.mark.slow
def test_a_shift_test_keeps_its_model_when_the_model_changes():
    """Each of these models moves both estimates to a place of its own, which is all that they have in common."""

    class Jumpy:
        def __init__(self, model, seed):
            self.model, self.place = model, np.random.default_rng(seed).normal(0, 10, 4).astype(np.float32)

        def embed(self, tuples):
            return self.model.embed(tuples) + self.place

    simulation = linear_rig(6, 110, unrelated="b")
    session, tuples = start(simulation), as_tuples(simulation)
    model = session.model
    for quarter in range(80, 440):
        session.model = Jumpy(model, quarter)
        session.play(tuples, quarter / 4, (quarter + 1) / 4)
    assert session.monitor.status().pair_auc > 0.9
    assert verdicts(session) == ["cannot-tell"]


def test_random_walks_win_shift_tests_no_more_often_than_the_bets_assume():
    walks = np.random.default_rng(0).standard_normal((40, shift_test.POINTS, 3)).cumsum(1).cumsum(1)
    ranks = shift_test.judge(walks).rank[np.triu_indices(40, 1)]
    assert 0 < (ranks == 1).mean() < 1 / (shift_test.SHIFT + 1)


def test_constant_or_absent_sensors_win_nothing():
    path = np.zeros((3, shift_test.POINTS, 2))
    path[2] = np.nan
    outcome = shift_test.judge(path)
    assert outcome.rank[0, 1] == 2 * shift_test.SHIFT + 1
    assert outcome.held[0].tolist() == [True, True, False]


def test_a_long_run_of_losses_is_soon_made_up():
    def outcome(rank):
        return shift_test.ShiftTestResult(np.ones((2, 2), bool), np.full((2, 2), rank), np.full((2, 2), 9))

    judge = Verdicts(2)
    for _ in range(5000):
        judge.settle(0, outcome(9))
    wins = 0
    while not judge.convinced[0, 1]:
        judge.settle(0, outcome(1))
        wins += 1
    assert 5 < wins < 15
