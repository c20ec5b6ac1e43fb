"""The states of ISA-18.2, with a restart after every step."""

import pytest

from coincide.adapters.journal.history import with_actions
from coincide.adapters.journal.journal import Span
from coincide.errors import UserError
from coincide.fusion.events import Event, EventKind
from tests.adapters.journal.records import at

WALKS = [
    "raise:unacknowledged acknowledge:acknowledged clear:",
    "raise:unacknowledged clear:returned-unacknowledged acknowledge:",
    "raise:unacknowledged acknowledge:acknowledged shelve:shelved wait:unacknowledged",
    "raise:unacknowledged shelve:shelved unshelve:unacknowledged",
    "shelve: raise:shelved clear: raise:shelved wait:unacknowledged",
    "raise:unacknowledged clear:returned-unacknowledged raise:returned-unacknowledged,unacknowledged",
    "raise:unacknowledged lapse:lapsed-unacknowledged acknowledge:",
]


def episodes_in(room):
    return room.desk.keeper.read(lambda journal: with_actions(journal, journal.episodes(Span()), room.latest_ns))


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("walk", WALKS)
async def test_an_alarm_goes_through_its_states(room, walk, restarts):
    for step, states in (each.split(":") for each in walk.split()):
        match step:
            case "raise":
                room.raise_alarm()
            case "clear":
                room.clear()
            case "lapse":
                room.lapse()
            case "wait":
                room.now_s += 3600
            case _:
                await room.order(step, duration="1h")
        if restarts:
            room.restart()
        assert ",".join(room.states()) == states, step


async def test_an_episode_that_has_lapsed_is_not_normal_until_its_sensor_is_accepted(room):
    room.raise_alarm()
    await room.order("acknowledge")
    room.lapse()
    assert [episode["state"] for episode in await episodes_in(room)] == ["lapsed"]
    room.restart()
    room.desk.hear(Event(room.latest_ns, EventKind.ACCEPTED, "flow"))
    assert [episode["state"] for episode in await episodes_in(room)] == ["normal"]


async def test_an_episode_has_the_faults_own_times_and_who_did_what(room):
    room.raise_alarm()
    room.raise_alarm("level")
    await room.order("acknowledge", "#1", text="On my way.")
    accept = {"command": "accept", "sensor": "level", "by": "bob"}
    room.desk.note(accept, "Accepted.", room.desk.settled_by(accept))
    room.restart()
    room.clear()
    assert await room.order("comment", text="A loose wire.") == "The comment is on episode 1."
    flow, level = await episodes_in(room)
    assert [flow[key] for key in ("start_ns", "raised_ns", "end_ns", "cleared_ns")] == [at(7), at(10), at(28), at(30)]
    assert (flow["state"], flow["size"], flow["unit"], level["state"]) == ("normal", 1.5, "bar", "acknowledged")
    deeds = [(each["who"], each["command"], each["text"]) for each in flow["actions"] + level["actions"]]
    assert deeds == [
        ("ann", "acknowledge", "On my way."),
        ("ann", "comment", "A loose wire."),
        ("bob", "accept", "Accepted."),
    ]


async def test_after_a_crash_a_fault_that_is_found_again_keeps_its_episode_and_one_that_is_not_is_closed(room):
    room.raise_alarm()
    room.raise_alarm("level")
    room.restart()
    room.raise_alarm()
    sensors = {"flow": {"disagrees": True, "disagrees_since_ns": at(27)}, "level": {"disagrees": False}}
    status = {"armed": True, "alarm": {"since_ns": at(27)}, "novel": False, "sensors": sensors}
    room.desk.follow(status, rows=0)
    assert room.states() == ["unacknowledged"] * 2
    room.now_s += 100
    room.desk.follow(status, rows=100)
    times = [(each["start_ns"], each["end_ns"], each["cleared_ns"]) for each in await episodes_in(room)]
    assert times == [(at(7), None, None), (at(17), None, at(130))]


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ({"command": "acknowledge", "target": "flwo"}, "no sensor.*flow"),
        ({"command": "acknowledge", "target": "7"}, "no episode 7"),
        ({"command": "acknowledge", "target": "level", "text": "Seen."}, "comment was not kept"),
        ({"command": "shelve", "duration": "soon"}, "no duration"),
        ({"command": "shelve", "duration": "99d"}, "up to 31d"),
        ({"command": "comment", "text": " "}, "needs"),
        ({"command": "comment", "text": "x" * 1001}, "at most 1,000"),
        ({"command": "comment", "text": ["x"]}, "is text"),
    ],
)
async def test_a_mistaken_order_is_explained_and_does_nothing(room, order, words):
    room.raise_alarm()
    with pytest.raises(UserError, match=words):
        await room.order(**order)
    (episode,) = await episodes_in(room)
    assert (episode["state"], episode["actions"]) == ("unacknowledged", [])
