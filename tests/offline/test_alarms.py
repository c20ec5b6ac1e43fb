"""The closing words on alarms, from a summary."""

import pandas as pd

from benchmarks.plant_rig import Plant, tags
from coincide.adapters.recordings import open_recording
from coincide.offline.alarms import MAX_ALARMS_SHOWN, alarm_lines, episode_columns, episodes_in, watch_lines
from coincide.offline.replay import align
from coincide.offline.summary import closing_words
from coincide.simulation.tags import plant_readings


def test_alarms_are_listed_however_many_events_came_before():
    start_up = [{"t_ns": t_ns, "kind": "space", "message": "A new space."} for t_ns in range(50)]
    raised = [
        {"t_ns": 100 + tag, "kind": "disagrees", "sensor": f"t{tag}", "since_ns": 90, "message": f"t{tag} is stuck."}
        for tag in range(MAX_ALARMS_SHOWN + 1)
    ]
    cleared = {"t_ns": 300, "kind": "agrees", "sensor": "t0", "until_ns": 290}
    lapsed = {"t_ns": 301, "kind": "agrees", "sensor": "t1"}
    _, *lines, last = alarm_lines({"events": [*start_up, *raised, cleared, lapsed]}, str)
    assert [line.split()[:2] for line in lines[:3]] == [["90", "290"], ["90", "no"], ["90", "the"]]
    assert len(lines) == MAX_ALARMS_SHOWN
    assert "--episodes" in last


def test_the_file_of_episodes_tells_a_lapse_from_an_end():
    raised = [{"t_ns": 100, "kind": "disagrees", "sensor": name} for name in "abcd"]
    closed = [
        {"t_ns": 300, "kind": "agrees", "sensor": "a", "until_ns": 290},
        {"t_ns": 300, "kind": "agrees", "sensor": "b"},
        {"t_ns": 300, "kind": "agrees", "sensor": "c"},
        {"t_ns": 400, "kind": "accepted", "sensor": "c"},
    ]
    columns = episode_columns(episodes_in({"events": raised + closed}))
    assert columns["outcome"].tolist() == ["ended", "lapsed", "ended", "raised"]
    assert columns["end_ns"].tolist() == ["290", "", "400", ""]


def test_the_rows_at_which_the_plant_stood_still_are_told():
    readings = plant_readings(0, 200, 4)
    readings[50:100, 3] = -1e3
    status = Plant(tags(4), alarm={"running": "t03", "running_above": -999}).play(readings).status
    assert watch_lines({"sensors": {}, "stopped_share": status.stopped_share}) == [
        "Not judged: 25% of the rows, in which alarm.running says that the plant stood still."
    ]


def test_a_recording_of_under_a_day_says_that_slow_drift_was_not_watched():
    status = Plant(tags(4), period_ns=60 * 10**9).play(plant_readings(0, 200, 4)).status
    assert watch_lines({"sensors": {}, "drift_deferred": status.drift_deferred}) == [
        "Not watched for slow drift: it takes a whole day to tell one from the day's cycle."
    ]


def test_what_is_not_watched_for_bias_is_said():
    sound = {"changed": False, "disagrees": False, "state": "live"}
    sensors = {
        "flow": sound | {"detectable": [0.5]},
        "pump_on": sound | {"detectable": [None]},
        "imu": sound | {"detectable": [1.0, None, None]},
    }
    assert watch_lines({"sensors": sensors}) == ["Not watched for bias: pump_on, 2 of imu's 3 channels."]


def test_a_sensor_that_has_fallen_silent_is_named_beside_the_alarms():
    sound = {"changed": False, "disagrees": False, "detectable": [0.5]}
    sensors = {"flow": sound | {"state": "live"}, "air": sound | {"state": "stale"}, "lab": {"state": "stale"}}
    assert watch_lines({"sensors": sensors}) == ["Silent at the end, and so not watched: air."]


def test_the_closing_words_give_dates_and_round_numbers():
    message = "Since t_ns = 1742403600000000000, the values of lab lie 9.17 above what the sensors imply."
    shift = {"kind": "readout-shifted", "sensor": "lab", "value": 9.166164453303523, "message": message}
    events = [shift | {"t_ns": 1742490000000000000}]
    summary = {"sensors": {}, "events": events, "diagnosis": [], "lead": None, "tuples": 0, "utc_offsets": []}
    words = closing_words(summary, "")
    assert "readout-shifted lab 9.16616. Since 2025-03-19 17:00:00.000, the values" in words


def test_the_closing_words_give_the_files_own_times_on_both_sides_of_a_change_to_summer_time(tmp_path):
    hours = pd.date_range("2026-03-28", periods=48, freq="h", tz="Europe/Berlin")
    pd.DataFrame({"a": range(48), "b": range(48)}, hours.rename("time")).to_csv(tmp_path / "plant.csv")
    summary = align(open_recording([tmp_path / "plant.csv"], None, (), ["a=a", "b=b"]))
    events = [{"t_ns": hour.value, "kind": "idle"} for hour in hours[[12, 40]]]

    words = closing_words(summary | {"events": events}, "")

    assert "At 2026-03-28 12:00:00.000+01:00: idle\nAt 2026-03-29 17:00:00.000+02:00: idle" in words
