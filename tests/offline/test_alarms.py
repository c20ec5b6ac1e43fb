"""The closing words on alarms, from a summary."""

from coincide.offline.alarms import MAX_ALARMS_SHOWN, alarm_lines, watch_lines
from coincide.offline.summary import closing_words


def test_alarms_are_listed_however_many_events_came_before():
    start_up = [{"t_ns": t_ns, "kind": "space", "message": "A new space."} for t_ns in range(50)]
    raised = [
        {"t_ns": 100 + tag, "kind": "disagrees", "sensor": f"t{tag}", "since_ns": 90, "message": f"t{tag} is stuck."}
        for tag in range(MAX_ALARMS_SHOWN + 1)
    ]
    cleared = {"t_ns": 300, "kind": "agrees", "sensor": "t0", "until_ns": 290}
    lapsed = {"t_ns": 301, "kind": "agrees", "sensor": "t1"}
    _, *lines, last = alarm_lines({"events": [*start_up, *raised, cleared, lapsed]}, str)
    assert [line.split()[:2] for line in lines[:3]] == [["90", "290"], ["90", "unknown"], ["90", "the"]]
    assert len(lines) == MAX_ALARMS_SHOWN
    assert "--episodes" in last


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
    words = closing_words({"sensors": {}, "events": events, "diagnosis": [], "lead": None, "tuples": 0}, "")
    assert "readout-shifted lab 9.16616. Since 2025-03-19 17:00:00.000, the values" in words
