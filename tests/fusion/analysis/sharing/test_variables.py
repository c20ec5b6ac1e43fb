import numpy as np
import pytest
from msgspec import to_builtins

from coincide.adapters.state_files import Format
from coincide.fusion.analysis.sharing.variables.evidence import beats_its_shifts, weigh
from coincide.fusion.analysis.sharing.variables.harmonics import independent
from coincide.fusion.analysis.sharing.variables.words import in_words
from coincide.fusion.stored.variables import VariablesState
from tests.fusion.analysis.sharing.towerless import DIMS, RUN_ROWS, Rig, follows, slow

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def levels(seed, rows, sensors="ab"):
    rng = np.random.default_rng(seed)
    load = slow(rng, rows, 10)
    return load, {name: 1e6 + 1e-3 * (load + 0.3 * rng.normal(size=(rows, 1))) for name in sensors}


def test_what_is_shared_only_in_amplitude_is_found_and_attributed():
    rng, rows = np.random.default_rng(0), 8000
    load = slow(rng, rows, 100)
    tones = [np.sin(np.cumsum(2 * np.pi * hz + 0.1 * rng.normal(size=(rows, 1)), axis=0)) for hz in (0.2, 0.35)]
    a, b = (np.exp(0.5 * load) * tone + 0.3 * rng.normal(size=(rows, 1)) for tone in tones)
    rig = Rig()
    columns = rig.feed(a=np.hstack([a, np.ones_like(a)]), b=b)
    assert [rig.verdict_at(scale_s) for scale_s in (2, 16, 1024)] == ["nothing-shared", "shared", "cannot-tell"]
    name = rig.first(16)
    assert abs(follows(columns[name][-2000:], load[-2000:])) > 0.85
    about = rig.status.variables[name]
    assert about.sensors == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.1)
    for sensor, channel, hz in [("a", "hum", 0.2), ("b", "0", 0.35)]:
        carrier = next(carrier for carrier in about.carriers if carrier.sensor == sensor)
        assert (carrier.channel, carrier.feature) == (channel, "band")
        assert carrier.band_hz[0] - 0.07 < hz < carrier.band_hz[1] + 0.07
    words = "\n".join(in_words(to_builtins(rig.status)))
    assert f"One quantity is shared:\n  variable.{name}, seen by a and b: it changes within " in words
    assert f"at strength {about.strength:.2f}. It follows a[hum] at 0." in words


@pytest.mark.parametrize("kind", ["walks", "schedule"])
def test_unrelated_sensors_get_no_variable(kind):
    rng, rig = np.random.default_rng(1), Rig()
    day = np.tile(rng.normal(size=(24, 1)), (100, 1))
    noise = rng.normal(size=(2, 2400, 2))
    a, b = noise.cumsum(1) if kind == "walks" else day + 0.2 * noise
    assert not rig.feed(a=a, b=b)
    assert rig.verdict == "cannot-tell"


@pytest.mark.slow
def test_a_curled_embedding_is_straightened_and_counted():
    rng, rows = np.random.default_rng(2), 4000
    hidden = slow(rng, rows, 12)
    curled = np.sin(hidden * rng.uniform(2, 4, DIMS) + rng.uniform(0, 6, DIMS))
    rig, nothing = Rig(), np.zeros((rows, 1))
    rig.variables.follow("one")
    columns = rig.feed(curled + 0.1 * rng.normal(size=(2, rows, DIMS)), a=nothing, b=nothing)
    assert max(abs(follows(coordinate, hidden)) for coordinate in curled.T) < 0.4
    assert abs(follows(columns[rig.first(1)][-1000:], hidden[-1000:])) > 0.9
    assert rig.status.hidden_variables == 1
    rig.variables.follow("two")
    assert (rig.status.variables, rig.status.hidden_variables) == ({}, 0)


def test_name_and_sign_survive_learning_a_wild_value_and_a_restart(tmp_path):
    (load, sensors), rig = levels(3, 2400), Rig()
    sensors["b"][900] = 1e12
    before = rig.feed(**{name: x[:2000] for name, x in sensors.items()})
    name, file = rig.first(2), Format("state", VariablesState, "")
    early = follows(before[name][600:880], load[600:880])
    file.write(tmp_path / "state", rig.variables.state())
    restarted = Rig(saved=file.read(tmp_path / "state"))
    assert restarted.status.variables.keys() == rig.status.variables.keys()
    after = restarted.feed(**{name: x[2000:] for name, x in sensors.items()}, segment=1)
    assert follows(after[name], load[2000:]) * np.sign(early) > 0.95
    assert after[name].std() == pytest.approx(1, abs=0.3)


def test_the_others_stand_in_for_an_absent_or_faulty_sensor():
    (load, sensors), rig = levels(4, 1400, "abc"), Rig("abcd")
    rig.feed(**{name: x[:1000] for name, x in sensors.items()})
    name, rest = rig.first(2), {name: x[1000:] for name, x in sensors.items()}
    assert rig.status.variables[name].sensors.keys() == set("abc")
    points = rig.status.scales[1].points
    after = rig.feed(**rest | {"b": rest["b"] * np.nan, "c": rest["c"] + 1}, faulty="c", learning=False)[name]
    assert abs(follows(after[RUN_ROWS:], load[1000 + RUN_ROWS :])) > 0.9
    assert after[RUN_ROWS:].std() == pytest.approx(load[1000 + RUN_ROWS :].std(), rel=0.3)
    assert rig.status.scales[1].points == points


def test_the_verdict_is_taken_back_but_no_name_is_and_none_is_given_twice():
    (_, sensors), rig = levels(5, 1800), Rig()
    rig.feed(**{name: x[:800] for name, x in sensors.items()})
    name = rig.first(2)
    rig.feed(a=sensors["a"][800:], b=levels(6, 1000)[1]["b"])
    assert rig.verdict_at(2) != "shared"
    assert rig.status.variables[name].strength < 0.3
    rig.feed(a=np.tile(sensors["a"][:800], 2), b=np.tile(sensors["b"][:800], 2))
    assert rig.first(2) != name


def test_chance_scores_are_standard_however_slow_the_series():
    rng = np.random.default_rng(7)
    for memory_rows in (0.1, 5, 500):
        scores = weigh(np.diff(slow(rng, 200, memory_rows, 1000), axis=0).reshape(199, 2, -1)).score
        assert scores.std() == pytest.approx(1, abs=0.15)
        assert scores.mean() == pytest.approx(0, abs=0.15)


def test_a_cycle_does_not_beat_its_shifts():
    rng = np.random.default_rng(8)
    common = np.column_stack([rng.normal(size=200), np.sin(np.arange(200) / 3.3), np.arange(200) % 24 < 9])
    assert beats_its_shifts(common[:, None] + 0.1 * rng.normal(size=(200, 2, 3)))[:3].tolist() == [True, False, False]


def test_many_weak_relations_beat_their_shifts_together():
    rng = np.random.default_rng(8)
    beats = beats_its_shifts(0.42 * rng.normal(size=(400, 1, 8)) + rng.normal(size=(400, 2, 8)))
    assert beats[8]
    assert beats[:8].mean() < 0.5


def test_the_towers_points_spread_out_while_uneven_timing_holds_the_proof_back():
    """Points that lay close together until the proof came would leave an angle mixed with its harmonics."""
    rng = np.random.default_rng(0)
    ticks = np.flatnonzero(rng.random(700) > 0.05)
    angle = np.cumsum(0.05 + 0.02 * rng.normal(size=700))[ticks, None]
    circle = np.hstack([np.cos(angle), np.sin(angle), np.zeros((len(ticks), DIMS - 2))])
    estimates = 2 * circle + 0.02 * rng.normal(size=(2, *circle.shape))
    meters = (1 + 0.1 * slow(rng, 700, 30, 2)).cumsum(axis=0)[ticks]
    rig = Rig(ticks=ticks, run_rows=50)
    rig.feed(estimates, a=meters[:, :1], b=meters[:, 1:])
    assert rig.verdict != "shared"
    assert rig.variables.state().scales[0].stride > 1


def test_harmonics_and_noise_are_not_counted():
    rng = np.random.default_rng(9)
    x, y = rng.normal(size=(2, 384))
    series = np.column_stack([x, x**2, y, x * y, 0 * x])[:, None] + 0.3 * rng.normal(size=(384, 2, 5))
    assert independent(series).tolist() == [True, False, True, False, False]
