import numpy as np
import pytest

from benchmarks.plant_rig import Plant, tags
from coincide.simulation.tags import plant_readings

FAULTS = {
    "bias": lambda x: x + x.std(),
    "drift": lambda x: x + np.linspace(0, 4, len(x)) * x.std(),
    "gain": lambda x: 1.05 * x,
    "stuck": lambda x: x[0] + 0 * x,
    "noise": lambda x: x + 2 * x.std() * np.random.default_rng(0).standard_normal(len(x)),
    "zero": lambda x: 0 * x,
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_faulty_tag_alone_is_named_and_its_expected_value_stays_right(kind):
    true = plant_readings(0, 420, 6)
    readings = true.copy()
    readings[300:380, 2] = FAULTS[kind](true[300:380, 2])
    plant = Plant(tags(6), expected=True).play(readings)
    assert plant.said("disagrees", "agrees", "novel") == [
        ("disagrees", "t02", pytest.approx(312, abs=10) if kind in ("drift", "stuck", "noise") else 302),
        ("agrees", "t02", pytest.approx(386, abs=3)),
    ]
    for index in (2, 3):
        errors = (plant.column(f"expected.t0{index}") - true[:, index])[320:380]
        assert np.abs(errors).mean() < 0.1 * true[:, index].std()


def test_the_event_gives_the_channel_and_the_size_in_its_units():
    readings = plant_readings(1, 260)
    readings[250:, 7] -= (bias := readings[:, 7].std())
    plant = Plant({"a": 4, "b": 6})
    plant.reception["b"].channels, plant.reception["b"].units = tuple("uvwxyz"), ("bar",) * 6
    (event,) = plant.play(readings).events
    assert (event.sensor, event.channel, event.value) == ("b", 3, pytest.approx(-bias, rel=0.15))
    assert event.message == f"b's channel x reads {-event.value:.3g} bar below what the others expect."
    assert plant.status.sensors["b"].faulty_channels == [3]


def test_several_tags_that_fail_at_once_are_all_named():
    readings = plant_readings(2, 320, 20)
    readings[300:, [1, 5, 14]] = 0
    assert sorted(Plant(tags(20)).play(readings).alarms) == [("disagrees", f"t{i:02}", 302) for i in (1, 5, 14)]


def test_of_two_copies_neither_is_named_unless_a_third_can_tell():
    readings = plant_readings(3, 320, 4)
    readings = np.column_stack([readings[:, 0], readings])
    readings[300:, 0] += np.linspace(0, 0.7, 20) * readings[:, 0].std()
    assert [alarm[:2] for alarm in Plant(tags(2)).play(readings[:, :2]).alarms] == [("disagrees", None)]
    assert Plant(tags(5)).play(readings).alarms[-1][:2] == ("disagrees", "t00")


def test_a_lasting_bias_is_never_learned():
    readings = plant_readings(4, 1500, 5)
    bias = readings[:, 1].std()
    readings[300:, 1] += bias
    plant = Plant(tags(5)).play(readings[:400])
    assert plant.status.sensors["t01"].deviation == pytest.approx(bias, rel=0.3)
    assert plant.play(readings[400:]).alarms == [("disagrees", "t01", 302)]


@pytest.mark.slow
def test_a_drift_that_is_slow_enough_to_be_learned_is_named_all_the_same():
    rng = np.random.default_rng(5)
    signals = rng.standard_normal((4000, 2)) @ rng.standard_normal((2, 6))
    readings = signals / signals.std(0) + 0.05 * rng.standard_normal(signals.shape)
    readings[1600:, 0] += np.linspace(0, 1, 2400) ** 2
    assert [event[:2] for event in Plant(tags(6)).play(readings).alarms] == [("disagrees", "t00")]


@pytest.mark.slow
@pytest.mark.parametrize("change", ["shift", "shutdown", "spikes"])
def test_what_all_tags_share_is_no_fault_and_does_not_dull_the_alarm(change):
    readings = plant_readings(6, 920, 8)
    readings[900:, 3] += readings[:, 3].std()
    match change:
        case "shift":
            readings[300:] += 15 * readings.std(0)
        case "shutdown":
            readings[300:400] = 0
        case "spikes":
            readings[[5, 50, 333], [3, 4, 3]] = -9999e3
    assert Plant(tags(8)).play(readings).alarms == [("disagrees", "t03", 902)]


def test_awkward_tags_give_finite_output_and_no_accusation():
    rng, readings = np.random.default_rng(0), plant_readings(7, 700, 6)
    switch, walk, step = (
        (readings[:, 0] > readings[:, 0].mean()),
        rng.standard_normal(700).cumsum(),
        np.arange(700) > 500,
    )
    readings = np.column_stack([readings, readings[:, 1], np.full(700, 1e7), np.zeros(700), switch, walk, step])
    readings[rng.random(readings.shape) < 0.1] = np.nan
    readings[:330, 2] = readings[400:600, 4] = np.nan
    plant = Plant(tags(12), expected=True).play(readings)
    assert not plant.alarms
    assert all(np.isfinite(plant.column(name)[-200:]).all() for name in plant.columns)
    assert [name for name, tag in plant.status.sensors.items() if tag.vouched] == [*tags(7)]
    assert plant.status.groups == [[*tags(7), "t09"]]


def test_more_tags_than_rows_accuse_nobody():
    plant = Plant(tags(200), expected=True).play(plant_readings(8, 180, 200))
    assert not plant.alarms
    assert np.isfinite(plant.column("expected.t07")[30:]).all()


def test_units_of_a_plant_are_groups_and_drifting_strangers_are_in_none():
    walks = np.random.default_rng(0).standard_normal((800, 5)).cumsum(0)
    plant = Plant(tags(25)).play(np.hstack([plant_readings(9, 800, 20), walks]))
    assert plant.status.groups == [[*tags(25)][:10], [*tags(25)][10:20]]
    assert not plant.alarms


def test_sensitivity_zero_turns_it_off():
    readings = plant_readings(0, 220, 5)
    readings[200:, 0] = 0
    assert not Plant(tags(5), alarm={"sensitivity": 0}).play(readings).alarms


def test_towers_supply_what_is_not_linear():
    x = np.random.default_rng(0).standard_normal(900)
    estimates = np.stack([np.column_stack([x**2, np.cos(x)])] * 2)
    plant = Plant(tags(2), expected=True).play(np.column_stack([x, x**2]), estimates=estimates)
    assert np.abs(plant.column("expected.t01") - x**2)[-200:].mean() < 0.2


def test_towers_that_run_astray_take_no_expected_value_out_of_its_bounds():
    x = np.random.default_rng(0).standard_normal(900)
    estimates = np.stack([np.column_stack([x**2, np.cos(x)])] * 2)
    estimates[:, -5:] = 1000
    plant = Plant(tags(2), expected=True).play(np.column_stack([x, x**2]), estimates=estimates)
    assert np.nanmax(np.abs(plant.column("expected.t01"))) <= 3 * np.max(x**2)
