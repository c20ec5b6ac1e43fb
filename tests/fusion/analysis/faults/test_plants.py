"""What real plants do every week, each of which once gave a wrong answer in silence."""

from itertools import groupby

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks.plant_rig import HOUR_NS, Plant, tags
from coincide.fusion.analysis.faults.episodes import episodes_of
from coincide.fusion.time_scale import TimeScale
from coincide.simulation.tags import plant_readings


def smooth(rng, rows, width=14):
    kernel = np.hanning(width + 2)[1:-1]
    return np.convolve(rng.standard_normal(rows + width - 1), kernel / np.linalg.norm(kernel), "valid")


def one_load(seed, rows, count=5):
    rng = np.random.default_rng(seed)
    return 20 + np.outer(smooth(rng, rows), np.ones(count)) + rng.normal(0, 0.04, (rows, count))


def played(readings, **tables):
    return Plant(tags(readings.shape[1]), **tables).play(readings)


def episodes(plant):
    """The sensor, symptom, first faulty row and first sound row of each alarm."""
    alarms = [each for each in episodes_of(plant.events) if each.kind == "disagrees"]
    return sorted((e.sensor, e.symptom, e.start_ns // HOUR_NS, e.end_ns and e.end_ns // HOUR_NS) for e in alarms)


def test_each_episode_has_the_start_and_end_of_its_own_fault():
    readings = one_load(0, 340)
    readings[200:300, 1] += 1
    readings[250:280, 3] -= 1
    assert episodes(played(readings)) == [("t01", "bias", 200, 300), ("t03", "bias", 250, 280)]


def test_evidence_for_a_small_bias_adds_up():
    rng = np.random.default_rng(1)
    readings = one_load(1, 560) + rng.normal(0, 0.2, (560, 5))
    readings[500:, 2] += 0.6
    ((kind, sensor, row),) = played(readings).alarms
    assert (kind, sensor) == ("disagrees", "t02")
    assert 505 <= row < 530


def test_tags_that_freeze_together_are_named_and_the_sound_ones_are_not():
    readings = one_load(2, 280)
    readings[240:, :3] = readings[240, :3]
    assert episodes(played(readings)) == [(name, "stuck", 240, None) for name in tags(3)]


def test_a_probe_that_is_logged_twice_does_not_vouch_for_itself():
    readings = one_load(3, 310, 4)
    readings[300:, 1] += 1
    plant = played(np.column_stack([readings, 1.8 * readings[:, 1] + 32]))
    assert episodes(plant) == [("t01", "bias", 300, None), ("t04", "bias", 300, None)]


@pytest.mark.parametrize(("rows", "change"), [(slice(200), np.nan), (slice(30, 70), 2)])
def test_a_tag_that_began_late_or_wrong_is_watched_all_the_same(rows, change):
    readings = one_load(4, 560)
    readings[rows, 1] += change
    readings[550:, 1] += 0.6
    assert episodes(played(readings)) == [("t01", "bias", 550, None)]


@pytest.mark.parametrize("seed", range(2))
def test_a_tag_that_read_zero_in_some_early_rows_is_watched_as_closely_as_any(seed):
    readings = one_load(seed, 440)
    usual = played(readings).status.sensors["t01"].detectable
    readings[20:60, 1] = 0
    assert played(readings).status.sensors["t01"].detectable == pytest.approx(usual, rel=0.3)


def test_a_tag_that_nothing_predicts_is_named_when_it_dies_or_freezes():
    rng = np.random.default_rng(50)
    readings = np.column_stack([one_load(5, 400, 3), 470 + 10 * smooth(rng, 400), 8 + smooth(rng, 400)])
    readings[250:, 3] = 20
    readings[300:, 4] = readings[300, 4]
    assert episodes(played(readings)) == [("t03", "jump", 250, None), ("t04", "stuck", 300, None)]


def test_a_jump_that_cannot_be_followed_stays_flagged_until_it_is_undone():
    readings = np.column_stack([one_load(6, 700, 3), smooth(np.random.default_rng(60), 700, 60)])
    readings[300:650, 3] += 0.8
    plant = played(readings[:640])
    assert [kind for kind, *_ in plant.said("disagrees", "changed", "agrees")] == ["disagrees", "agrees", "changed"]
    assert episodes(plant) == [("t03", "jump", 300, None)]
    assert plant.alarm.status().sensors["t03"].changed
    assert episodes(plant.play(readings[640:])) == [("t03", "jump", 300, 650)]
    assert not plant.alarm.status().sensors["t03"].changed


def test_a_clear_step_in_a_tag_that_others_predict_never_lapses():
    readings = one_load(24, 1000, 4)
    readings[:, 3] += 0.3 * smooth(np.random.default_rng(1), 1000, 40)
    readings[400:950, 3] += 0.8
    assert played(readings).alarms == [("disagrees", "t03", 402), ("agrees", "t03", 955)]


def test_a_lapse_is_no_all_clear_in_the_rows_or_the_status():
    readings = one_load(24, 1400, 4)
    readings[:, 3] += 0.3 * smooth(np.random.default_rng(1), 1400, 3)
    assert played(readings).status.sensors["t03"].vouched
    readings[300:, 3] += 0.8 * np.minimum(np.arange(1100) / 600, 1.3)
    plant = played(readings, expected=True)
    assert [each.outcome for each in episodes_of(plant.events) if each.kind == "disagrees"] == ["lapsed"]
    assert [flag for flag, _ in groupby(plant.column("disagrees.t03"))] == [0, 1, 2]
    assert not plant.status.sensors["t03"].vouched


@pytest.mark.parametrize(("size", "is_read"), [(0.8, True), (4, False)])
def test_a_step_like_one_that_has_lapsed_is_named_but_not_kept_from_the_read_outs(size, is_read):
    readings = np.column_stack([one_load(6, 520, 3), smooth(np.random.default_rng(60), 520, 60)])
    readings[300:, 3] += 0.8
    readings[500:, 3] += size
    blame = played(readings).alarm.blame
    assert blame.accused == {"t03"}
    assert ("t03" not in blame.faulty, blame.doubted["t03"] == 500 * HOUR_NS) == (is_read, is_read)


@pytest.mark.parametrize(("fall", "is_read"), [(60, True), (380, False)])
def test_a_lasting_step_that_comes_again_is_read_unless_the_transmitter_looks_dead(fall, is_read):
    readings = np.column_stack([one_load(6, 720, 3), 400 + 20 * smooth(np.random.default_rng(60), 720, 60)])
    readings[300:500, 3] -= fall
    readings[700:, 3] -= fall
    plant = played(readings[:450])
    assert plant.alarm.latch(np.array([450 * HOUR_NS]), TimeScale(2 * HOUR_NS, 60 * HOUR_NS))
    blame = plant.play(readings[450:]).alarm.blame
    assert (blame.accused, "t03" not in blame.faulty) == ({"t03"}, is_read)


@pytest.mark.parametrize(("size", "stop", "seen_stop"), [(2, 510, 510), (0.8, 640, None)])
def test_undoing_a_later_fault_does_not_clear_an_earlier_one(size, stop, seen_stop):
    readings = np.column_stack([one_load(6, 660, 3), smooth(np.random.default_rng(60), 660, 60)])
    readings[300:, 3] += 0.8
    readings[500:stop, 3] += size
    plant = played(readings)
    assert episodes(plant)[:2] == [("t03", "jump", 300, None), ("t03", "jump", 500, seen_stop)]
    assert plant.alarm.status().sensors["t03"].changed


def test_a_jump_is_followed_for_as_long_as_loose_witnesses_show_it():
    readings = one_load(24, 800, 4)
    readings[:, 3] += 0.8 * smooth(np.random.default_rng(1), 800, 20)
    readings[300:760, 3] += 3
    assert played(readings).alarms == [("disagrees", "t03", 302), ("agrees", "t03", 765)]


def test_a_step_in_a_witness_does_not_clear_a_jump():
    rng = np.random.default_rng(25)
    slow = smooth(rng, 340, 120)
    readings = np.column_stack([slow, slow + 0.8 * smooth(rng, 340, 120)]) + rng.normal(0, 0.003, (340, 2))
    readings[300:, 1] += 0.6
    readings[320:, 0] += 0.6 / np.polyfit(*readings[:300].T, 1)[0]
    plant = played(readings, sensors={"t00": {"explains_only": True}, "t01": {}})
    assert plant.alarms[-1] == ("disagrees", "t01", 302)


@pytest.mark.parametrize("rows", [1, 3])
def test_the_end_of_a_spike_does_not_clear_a_bias(rows):
    readings = one_load(0, 300)
    readings[200:, 1] += 1
    readings[250 : 250 + rows, 1] += 1
    assert episodes(played(readings)) == [("t01", "bias", 200, None)]


@pytest.mark.parametrize(("fading_rows", "outcome"), [(1, "ended"), (60, "lapsed")])
def test_a_bias_that_fades_no_faster_than_a_sound_tag_may_wander_is_not_cleared(fading_rows, outcome):
    readings = one_load(0, 900)
    readings[:, 1] += 0.15 * smooth(np.random.default_rng(1), 900, 20)
    readings[500:700, 1] += 0.8 * np.minimum(np.arange(200, 0, -1) / fading_rows, 1)
    alarms = [each for each in episodes_of(played(readings).events) if each.kind == "disagrees"]
    assert [(each.sensor, each.outcome) for each in alarms] == [("t01", outcome)]


def test_two_tags_that_disagree_are_not_cleared_while_they_do():
    readings = one_load(26, 900, 2)
    readings[300:, 0] += np.minimum(np.arange(600) / 60, 0.5)
    assert [alarm[:2] for alarm in played(readings).alarms] == [("disagrees", None)]


def test_a_sensor_is_not_cleared_while_one_of_its_channels_cannot_be_followed():
    readings = np.column_stack([smooth(np.random.default_rng(60), 520, 60), one_load(6, 520, 4)])
    readings[300:, 0] += 0.8
    readings[330:500, 1] += 2
    plant = Plant({"a": 2, "b": 1, "c": 1, "d": 1}).play(readings)
    assert episodes(plant) == [("a", "jump", 300, None)]
    assert plant.alarm.status().sensors["a"].changed


def test_a_tag_has_an_expected_value_after_an_episode_longer_than_the_history():
    true = one_load(27, 1420, 3)
    readings = true.copy()
    readings[150:1330, 1] += 2
    plant = played(readings, expected=True)
    assert episodes(plant) == [("t01", "bias", 150, 1330)]
    assert np.abs(plant.column("expected.t01") - true[:, 1])[150:].max() < 0.3


def test_a_wild_tag_does_not_hide_a_step_in_another():
    rng = np.random.default_rng(28)
    readings = np.column_stack([one_load(28, 310, 3), smooth(rng, 310, 60), rng.normal(0, 0.1, 310)])
    readings[297:303, 4] += [3, 1.2, 5, 2, 0.9, 3.5]
    readings[300:, 3] += 0.8
    plant = played(readings, sensors={name: {} for name in tags(4)} | {"t04": {"explains_only": True}})
    assert episodes(plant) == [("t03", "jump", 300, None)]


def test_a_step_in_most_tags_is_the_plant_changing_though_nothing_relates_them():
    rng = np.random.default_rng(29)
    readings = np.column_stack([smooth(rng, 330, 60) for _ in range(3)])
    readings[300:, :2] += [0.9, -0.9]
    assert not played(readings).alarms
    assert len(played(np.column_stack([readings, one_load(29, 330, 3)])).alarms) == 2


def test_an_inverter_that_reads_low_is_not_cleared_at_night():
    rng = np.random.default_rng(7)
    sun = np.sin(np.arange(480) * np.pi / 24).clip(0) * (0.8 + 0.1 * smooth(rng, 480))
    readings = sun[:, None] * rng.normal(1, 0.01, (480, 4))
    readings[320:, 1] *= 0.8
    assert [alarm[:2] for alarm in played(readings).alarms] == [("disagrees", "t01")]


def test_a_slow_drift_is_named_in_a_young_rig():
    readings = one_load(8, 1500)
    readings[150:, 4] += np.linspace(0, 1.6, 1350) * readings[:, 4].std()
    plant = played(readings)
    assert episodes(plant) == [("t04", "drift", pytest.approx(200, abs=80), None)]
    assert plant.alarms == [("disagrees", "t04", pytest.approx(650, abs=100))]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_slow_drift_is_named_in_a_plant_that_has_left_the_states_it_was_learned_in(seed):
    readings = one_load(seed, 2000) + np.random.default_rng(seed + 20).normal(0, 0.15, (2000, 5))
    readings += np.clip(np.arange(2000) - 1150, 0, 20)[:, None] / 4
    assert not played(readings).alarms
    readings[1250:, 2] += np.linspace(0, 3, 750)
    assert episodes(played(readings)) == [("t02", "drift", pytest.approx(1280, abs=60), None)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_ramp_that_every_tag_feels_is_no_drift(seed):
    ramp = np.maximum(np.arange(2000) - 600, 0) / 100
    assert not played(one_load(seed, 2000) + np.outer(ramp, [1, 0.5, 1, -1, 0.2])).alarms


def test_a_steady_rise_that_nothing_else_follows_is_no_drift():
    filling = 50 + np.arange(1300) / 100 + np.random.default_rng(0).normal(0, 0.05, 1300)
    assert not played(np.column_stack([one_load(0, 1300), filling])).alarms


@pytest.mark.parametrize("seed", range(2))
def test_daylight_that_fades_before_a_room_warms_is_no_drift(seed):
    readings = one_load(seed, 640, 3)
    readings[:, 0] -= np.minimum(np.arange(640) / 80, 3)
    warmth = 20 + np.maximum(np.arange(640) / 240 - 1, 0)[:, None] + np.random.default_rng(9).normal(0, 0.04, (640, 3))
    assert not played(np.hstack([readings, warmth])).alarms


def with_daily_cycle(period_s, days, amplitude):
    """The last tag feels the load as all do, and the ambient temperature too."""
    rows = int(days * 86_400 / period_s)
    readings = one_load(period_s, rows)
    readings[:, 4] += amplitude * np.sin(2 * np.pi * np.arange(rows) * period_s / 86_400 + period_s)
    return readings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("period_s", "days", "amplitude"), [(1, 0.04, 3), (4, 0.1, 2), (10, 1.5, 1), (30, 2, 3), (60, 3, 1)]
)
def test_a_tag_that_alone_follows_the_days_cycle_is_no_drift(period_s, days, amplitude):
    assert not played(with_daily_cycle(period_s, days, amplitude), period_ns=period_s * 10**9).alarms


@pytest.mark.parametrize(("period_s", "rows", "is_deferred"), [(1, 1500, False), (1, 2000, True), (60, 1600, False)])
def test_the_status_says_while_a_slow_drift_would_not_be_named(period_s, rows, is_deferred):
    assert played(one_load(0, rows), period_ns=period_s * 10**9).status.drift_deferred == is_deferred


def test_a_drift_that_is_too_fast_for_the_days_cycle_is_named_on_the_first_day():
    readings = one_load(8, 1500)
    readings[150:, 4] += np.linspace(0, 1.6, 1350)
    assert [alarm[:2] for alarm in played(readings, period_ns=10**9).alarms] == [("disagrees", "t04")]


@pytest.mark.slow
def test_a_slow_drift_of_the_first_day_is_doubted_at_once_and_named_when_the_day_is_over():
    hours = np.arange(9000) / 360
    readings = one_load(14, 9000)
    readings[:, 1] += 2 * np.clip((hours - 4) / 3, 0, 1)
    first = played(readings[:3000], period_ns=10**10)
    assert not first.alarms
    assert [name for name in tags(5) if not first.status.sensors[name].vouched] == ["t01"]
    second = Plant(tags(5), first.detector.state(), row=3000, period_ns=10**10).play(readings[3000:])
    assert episodes(second) == [("t01", "drift", 4, None)]
    assert second.status.sensors["t01"].deviation == pytest.approx(2, abs=0.2)


def with_sunshine(period_s, days, sunrise_hour=8):
    """The sun strikes the last tag for 12 hours of each day."""
    rows = int(days * 86_400 / period_s)
    readings = one_load(period_s, rows)
    hours = np.arange(rows) * period_s / 3600
    readings[:, 4] += 2.5 * np.sin((hours - sunrise_hour) * np.pi / 12).clip(0)
    return readings


@pytest.mark.slow
@pytest.mark.parametrize(("period_s", "sunrise_hour"), [(20, 8), (60, 8), (30, 15)])
def test_sunrise_on_one_tag_is_no_fault(period_s, sunrise_hour):
    assert not played(with_sunshine(period_s, 1.5, sunrise_hour), period_ns=period_s * 10**9).alarms


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hour", "size", "rising_rows"), [(6, 0.5, 1), (8, 0.5, 1), (32, 0.5, 1), (6, 2, 40), (8, 2, 40)]
)
def test_a_step_or_a_fast_ramp_is_named_in_a_tag_that_feels_the_sun(hour, size, rising_rows):
    start = 60 * hour + 10
    readings = with_sunshine(60, 1.5)[: start + 40]
    readings[start:, 4] += size * np.minimum(np.arange(1, 41) / rising_rows, 1)
    assert [alarm[:2] for alarm in played(readings, period_ns=60 * 10**9).alarms] == [("disagrees", "t04")]


@pytest.mark.slow
def test_the_days_cycle_is_known_after_a_restart():
    readings = with_daily_cycle(30, 2, 3)
    first = played(readings[:3000], period_ns=30 * 10**9)
    second = Plant(tags(5), first.detector.state(), row=3000, period_ns=30 * 10**9).play(readings[3000:])
    assert not second.alarms
    assert len(second.detector.state().watch.hourly.hours) == 47


@pytest.mark.slow
@pytest.mark.parametrize("amplitude", [0, 1])
def test_a_drift_is_named_each_time_though_it_was_mended_before_and_another_tag_has_a_cycle(amplitude):
    readings = with_daily_cycle(60, 5, amplitude)
    readings[1800:3000, 1] += np.linspace(0, 2, 1200)
    readings[6000:, 1] += np.linspace(0, 2, 1200)
    plant = played(readings, period_ns=60 * 10**9)
    first, second = plant.said("disagrees")
    assert first[1] == second[1] == "t01"
    assert 1800 < first[2] < 3000
    assert 6000 < second[2] < 7200


def test_vanes_pass_north_in_peace_and_one_that_is_turned_is_named():
    rng = np.random.default_rng(9)
    wind = 280 + 10 * smooth(rng, 420, 24) + np.linspace(0, 90, 420)
    vanes = wind[:, None] + [0, 6, -7, 14] + rng.normal(0, 1.5, (420, 4))
    vanes[400:, 2] += 25
    plant = played(vanes % 360, expected=True)
    assert episodes(plant) == [("t02", "bias", 400, None)]
    assert plant.status.sensors["t02"].kinds == ["angle"]
    errors = (plant.column("expected.t02") - wind + 7 + 180) % 360 - 180
    assert np.abs(errors[400:]).max() < 8


@pytest.mark.parametrize("turn", [150, 180, -170])
def test_a_vane_that_is_turned_right_round_is_named_at_once_but_a_wind_that_turns_is_not(turn):
    rng = np.random.default_rng(0)
    vanes = 350 + 10 * smooth(rng, 480, 24)[:, None] + [0, 6, -7, 14] + rng.normal(0, 1.5, (480, 4))
    vanes[400:450, 2] += turn
    assert episodes(played(vanes % 360)) == [("t02", "bias", 400, 450)]
    vanes[400:450, [0, 1, 3]] += turn
    assert not episodes(played(vanes % 360))


def test_a_reset_total_a_standby_pump_a_valve_at_its_end_and_a_new_high_accuse_nobody():
    readings = one_load(10, 600)
    readings[500:] += np.minimum(np.arange(100), 10)[:, None] * 0.6
    total = np.cumsum(readings[:, 0])
    total[330:] -= total[330]
    standby = np.arange(600) // 100 == 4
    plant = played(np.column_stack([readings, total, 35.0 * standby, np.minimum(5 * readings[:, 1] - 10, 100)]))
    assert not plant.alarms
    assert [plant.status.sensors[name].kinds for name in ("t05", "t06")] == [["total"], ["switch"]]


def test_a_total_that_is_corrected_and_jitters_is_still_watched():
    readings = one_load(30, 640)
    readings[600:, 4] -= 5
    readings[:, 4] = 1e6 + np.cumsum(readings[:, 4])
    readings[300:, 4] -= 200
    readings[400, 4] -= 25
    plant = played(readings)
    assert plant.status.sensors["t04"].kinds == ["total"]
    assert episodes(plant) == [("t04", "bias", 600, None)]


def test_a_total_that_is_reset_each_shift_is_watched():
    readings = one_load(30, 480)
    readings[450:, 4] -= 5
    readings[:, 4] = np.cumsum(readings[:, 4].reshape(-1, 8), axis=1).ravel()
    plant = played(readings)
    assert plant.status.sensors["t04"].kinds == ["total"]
    assert episodes(plant) == [("t04", "bias", 450, None)]


def with_two_pumps(seed, rows, spans, noise=0.0):
    """The flow of t05 goes through t06 in those spans. A pump that is off reads that noise about zero."""
    readings = one_load(seed, rows, 7)
    at_rest = np.random.default_rng(seed + 100).normal(0, noise, rows)
    is_changed_over = np.zeros(rows, bool)
    for start, stop in spans:
        is_changed_over[start:stop] = True
    readings[is_changed_over, 5] = at_rest[is_changed_over]
    readings[~is_changed_over, 6] = at_rest[~is_changed_over]
    return readings


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize("seed", range(3))
def test_a_change_over_to_a_standby_pump_accuses_nobody(seed, noise):
    assert not played(with_two_pumps(seed, 620, [(300, 380), (500, 580)], noise)).alarms


def test_a_change_over_accuses_nobody_when_the_last_one_has_been_forgotten():
    assert not played(with_two_pumps(3, 1530, [(200, 260), (1500, 1530)])).alarms


def test_a_standby_pump_may_share_the_flow_before_the_duty_pump_stops():
    readings = with_two_pumps(4, 340, [(300, 340)], noise=0.02)
    readings[296:300, 5:] = readings[296:300, 5:6] / 2
    assert not played(readings).alarms


@pytest.mark.parametrize("start", [200, 520])
def test_a_duty_flow_that_dies_while_the_standby_pump_rests_is_named(start):
    readings = with_two_pumps(0, 560, [(300, 380)])
    readings[start : start + 20, 5] = 0
    assert episodes(played(readings)) == [("t05", "bias", start, start + 20)]


def test_a_tag_that_dies_well_after_a_change_over_is_named_before_the_new_mode_is_learned():
    readings = with_two_pumps(1, 330, [(300, 330)])
    readings[315:, 1] = 0
    assert episodes(played(readings)) == [("t01", "bias", 315, None)]


@pytest.mark.slow
@pytest.mark.parametrize(("start", "size"), [(399, 10), (402, 1), (415, -0.5)])
@pytest.mark.parametrize("stop", [500, 1700])
def test_a_fault_that_begins_with_a_change_over_is_named_when_it_outlasts_that(start, size, stop):
    readings = with_two_pumps(0, stop + 140, [(400, stop)], noise=0.02)
    readings[start:, 1] += size
    plant = played(readings[:stop])
    assert [name for name in tags(5) if not plant.status.sensors[name].vouched] == ["t01"]
    restarted = Plant(tags(7), plant.detector.state(), row=stop).play(readings[stop:])
    assert episodes(restarted) == [("t01", "bias", start, None)]


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "settling_rows"), [(500, 1), (1700, 1), (1700, 40)])
def test_a_tag_that_the_standby_pump_moves_is_neither_accused_nor_doubted_afterwards(stop, settling_rows):
    readings = with_two_pumps(1, stop + 200, [(400, stop)], noise=0.02)
    is_changed_over = readings[:, 6] > 10
    readings[:, 1] += lfilter([1 / settling_rows], [1, 1 / settling_rows - 1], is_changed_over)
    plant = played(readings)
    assert not plant.alarms
    assert 1 not in [finding.channel for finding in plant.detector.state().watch.lapsed]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "start", "stop"), [(2, 467, 547), (7, 488, 788), (11, 326, 406), (18, 478, 778)])
@pytest.mark.parametrize("settling_rows", [10, 40])
def test_a_tag_that_settles_slowly_after_a_change_over_accuses_nobody(seed, start, stop, settling_rows):
    readings = with_two_pumps(seed, stop + 200, [(start, stop)])
    readings[:, 1] += lfilter([1 / settling_rows], [1, 1 / settling_rows - 1], readings[:, 6] > 10)
    assert not played(readings).alarms


@pytest.mark.parametrize(("start", "rising_rows"), [(420, 1), (650, 40)])
def test_a_step_soon_after_a_change_over_is_named_and_so_is_a_ramp_long_after(start, rising_rows):
    readings = with_two_pumps(0, start + 40, [(300, 380)])
    readings[start:, 1] += np.minimum(np.arange(1, 41) / rising_rows, 1)
    assert [alarm[:2] for alarm in played(readings).alarms] == [("disagrees", "t01")]


@pytest.mark.parametrize(("seed", "start", "delay"), [(2, 414, 50), (5, 435, 25), (9, 463, 25), (3, 421, 75)])
def test_a_ramp_that_begins_well_after_a_change_over_is_named_while_the_standby_pump_runs(seed, start, delay):
    onset = start + delay
    readings = with_two_pumps(seed, onset + 200, [(start, onset + 200)])
    readings[onset : onset + 80, 1] += np.arange(80) / 40
    assert episodes(played(readings)) == [("t01", "bias", pytest.approx(onset, abs=10), onset + 80)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_tag_that_is_slow_to_begin_settling_after_a_change_over_accuses_nobody(seed):
    readings = with_two_pumps(seed, 700, [(400 + 20 * seed, 700)])
    lag = [1 / 20], [1, 1 / 20 - 1]
    readings[:, 1] += lfilter(*lag, lfilter(*lag, readings[:, 6] > 10))
    assert not played(readings).alarms


def test_a_new_fault_in_a_tag_whose_step_was_excused_has_its_own_onset():
    readings = with_two_pumps(0, 720, [(400, 720)], noise=0.02)
    readings[400:, 1] += 0.5
    readings[700:, 1] += 5
    assert episodes(played(readings)) == [("t01", "bias", 700, None)]


def test_a_second_standby_pump_may_take_over_from_the_first():
    readings = with_two_pumps(2, 900, [(300, 700)])
    readings = np.column_stack([readings, np.zeros(900)])
    readings[500:700, [6, 7]] = readings[500:700, [7, 6]]
    assert not played(readings).alarms


def test_a_fault_that_begins_with_a_change_over_and_is_mended_meanwhile_accuses_nobody():
    readings = with_two_pumps(0, 1000, [(400, 1000)], noise=0.02)
    readings[401:600, 1] += 2
    plant = played(readings)
    assert not plant.alarms
    assert plant.status.sensors["t01"].vouched


@pytest.mark.parametrize(("dark", "accused"), [([2], ["a"]), ([2, 5], [])])
def test_a_jump_that_two_devices_make_at_once_is_the_plants(dark, accused):
    readings = one_load(5, 330, 6)
    readings[:, [2, 5]] = 200 + np.random.default_rng(5).normal(0, 1, (330, 2))
    readings[300:, dark] -= [180, 30][: len(dark)]
    assert [sensor for sensor, *_ in episodes(Plant({"a": 3, "b": 3}).play(readings))] == accused


def test_a_tag_that_leaves_zero_all_alone_is_named():
    readings = with_two_pumps(2, 320, [], noise=0.02)
    readings[300:, 6] += 20
    assert episodes(played(readings)) == [("t06", "jump", 300, None)]


@pytest.mark.parametrize("seed", range(3))
def test_young_random_walks_accuse_nobody(seed):
    assert not Plant({"a": 12, "b": 16}).play(np.random.default_rng(seed).standard_normal((400, 28)).cumsum(0)).alarms


def test_a_fault_does_not_spoil_its_neighbours_before_it_is_named():
    true = one_load(11, 305)
    plant = played(true + 3 * np.outer(np.arange(305) >= 300, np.arange(5) == 0), expected=True)
    assert np.abs(plant.column("expected.t01") - true[:, 1])[300:].max() < 0.2


def test_what_is_called_detectable_is_named_and_a_switch_is_not_watched():
    readings = np.column_stack([plant_readings(12, 660, 6), np.arange(660) // 30 % 2])
    plant = played(readings[:600])
    *watched, switch = plant.status.sensors.values()
    assert (switch.detectable, switch.vouched) == ([None], False)
    assert all(tag.vouched for tag in watched)
    readings[:, 3] += watched[3].detectable[0]
    assert watched[3].detectable[0] < readings[:, 3].std()
    assert [alarm[:2] for alarm in plant.play(readings[600:]).alarms] == [("disagrees", "t03")]


def test_expected_values_stay_bounded_while_related_tags_are_accused_for_long():
    true = plant_readings(13, 1500, 8)
    readings = true.copy()
    for tag, start in enumerate([200, 230, 260]):
        readings[start:, tag] += 2 * true[:, tag].std()
    plant = played(readings, expected=True)
    assert [alarm[:2] for alarm in plant.alarms] == [("disagrees", name) for name in tags(3)]
    for tag, name in enumerate(tags(8)):
        assert np.abs(plant.column(f"expected.{name}") - true[:, tag])[200:].max() < 1.5 * true[:, tag].std()


def test_a_flow_that_starts_from_rest_does_not_throw_the_expected_values():
    readings = one_load(23, 320)
    standby = np.where(np.arange(320) < 300, 1e-6 * (readings[:, 0] - 20 + smooth(np.random.default_rng(0), 320)), 35)
    plant = played(np.column_stack([readings, standby]), expected=True)
    assert np.abs(plant.column("expected.t01") - readings[:, 1])[300:].max() < 0.2


def test_the_result_does_not_depend_on_how_the_points_are_cut_or_on_a_restart():
    readings = plant_readings(14, 300, 6)
    readings[250:270, 2] += readings[:, 2].std()
    whole = played(readings, expected=True)
    first = Plant(tags(6), expected=True)
    for part in np.array_split(readings[:200], 37):
        first.play(part)
    second = Plant(tags(6), first.detector.state(), row=200, expected=True).play(readings[200:])
    assert second.alarms == whole.alarms != []
    assert second.column("expected.t02") == pytest.approx(whole.column("expected.t02")[200:])


@pytest.mark.parametrize(
    ("said", "symptoms"),
    [
        ({}, ["bias"]),
        ({"tolerance": 1.5}, []),
        ({"explains_only": True}, []),
        ({"kind": "set-point"}, []),
        ({"explains_only": True, "range": [0, 20.5]}, ["range"]),
    ],
)
def test_what_the_engineer_says_of_a_tag_is_heeded(said, symptoms):
    readings = 20 + (one_load(15, 230) - 20) / 10
    readings[200:, 0] += 1
    plant = played(readings, sensors={name: {} for name in tags(5)} | {"t00": said})
    assert [symptom for _, symptom, *_ in episodes(plant)] == symptoms


def test_nothing_is_judged_while_the_plant_is_stopped():
    readings = np.column_stack([one_load(16, 330, 4), np.ones(330)])
    readings[200:260, [0, 4]] = 0
    readings[300:, 1] += 1
    assert episodes(played(readings, alarm={"running": "t04"})) == [("t01", "bias", 300, None)]


def test_a_span_that_is_not_to_be_learned_from_does_not_dull_the_alarm():
    readings = one_load(17, 420)
    readings[20:200] += np.random.default_rng(0).normal(0, 1, (180, 5))
    readings[400:, 1] += 0.25
    assert not played(readings).alarms
    plant = played(readings, alarm={"do_not_learn": [[20 * 3600, 200 * 3600]]})
    assert episodes(plant) == [("t01", "bias", 400, None)]


def test_a_sensor_whose_channels_all_turn_noisy_is_named_until_they_are_calm():
    rng = np.random.default_rng(18)
    hidden = np.column_stack([smooth(rng, 400) for _ in range(3)])
    one = hidden[:, :2] @ rng.normal(size=(2, 6))
    other = hidden[:, 1:] @ rng.normal(size=(2, 6))
    readings = np.hstack([one, other]) + rng.normal(0, 0.05, (400, 12))
    readings[300:330, 6:] += rng.normal(0, 1, (30, 6))
    assert episodes(Plant({"a": 6, "b": 6}).play(readings)) == [("b", "unrelated", 300, 330)]


def test_of_two_sensors_that_are_each_consistent_neither_is_named():
    rng = np.random.default_rng(22)
    hidden = np.column_stack([smooth(rng, 340) for _ in range(2)])
    readings = hidden @ rng.normal(size=(2, 12)) + rng.normal(0, 0.05, (340, 12))
    readings[300:, 6:] *= -1
    assert not {sensor for _, sensor, _ in Plant({"a": 6, "b": 6}).play(readings).alarms} - {None}


def test_a_short_fault_ends_when_the_tag_steps_back():
    readings = np.column_stack([one_load(6, 400, 3), smooth(np.random.default_rng(60), 400, 60)])
    readings[300:308, 3] += 0.8
    assert episodes(played(readings)) == [("t03", "jump", 300, 308)]


def test_a_tag_that_often_steps_by_itself_soon_stops_raising_alarms():
    rng = np.random.default_rng(19)
    moved_by_hand = 30 + np.repeat(np.cumsum(rng.choice([-1, 1], 10)), 90) + rng.normal(0, 0.06, 900)
    plant = played(np.column_stack([one_load(19, 900, 3), moved_by_hand]))
    assert max(row for *_, row in plant.said("disagrees")) < 500


def test_a_new_high_leaves_no_trace_on_a_later_episode():
    readings = one_load(20, 420, 6)
    readings[300:] += 7
    readings[390:, 2] += 1
    assert episodes(played(readings)) == [("t02", "bias", 390, None)]


def test_points_that_the_towers_have_found_faulty_are_taken_back():
    plant = played(one_load(21, 300))
    plant.detector.take_back(296 * HOUR_NS)
    assert plant.detector.state().watch.history.t_ns[-1] == 295 * HOUR_NS


@pytest.mark.parametrize(
    ("kind", "wrong", "words"),
    [
        ("total", -500.0, "t04 reads -500, which is 500 below its range."),
        ("angle", 9999.0, "t04 reads 9999, which is 9.64e+03 above its range."),
    ],
)
def test_a_total_or_an_angle_outside_its_range_is_quoted_as_it_was_read(kind, wrong, words):
    readings = one_load(20, 210)
    readings[:, 4] = np.cumsum(readings[:, 4]) / 20 if kind == "total" else readings[:, 4]
    readings[200:, 4] = wrong
    sensors = {name: {} for name in tags(4)} | {"t04": {"kind": kind, "range": [0, 360]}}
    (alarm,) = [event for event in played(readings, sensors=sensors).events if event.kind == "disagrees"]
    assert alarm.message == words


def test_an_alarm_on_a_total_says_that_its_size_is_of_the_rise_in_each_row():
    readings = one_load(21, 310)
    readings[300:, 4] -= 5
    readings[:, 4] = 1e6 + np.cumsum(readings[:, 4])
    (alarm,) = [event for event in played(readings).events if event.kind == "disagrees"]
    assert alarm.value == pytest.approx(-5, abs=0.2)
    assert alarm.message == f"t04's rise per row reads {-alarm.value:.3g} below what the others expect."
