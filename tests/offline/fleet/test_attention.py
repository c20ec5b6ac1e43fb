import pytest
from msgspec.structs import replace

from coincide.fusion.analysis.faults.episodes import Episode
from coincide.fusion.values import NS_PER_S
from coincide.offline.fleet import report
from coincide.offline.fleet.attention import digest_of, failed, ranked
from coincide.offline.fleet.orders import Receipt

RECEIPT = Receipt(fingerprint="", sizes_bytes={}, rows=120, start_ns=0)
SOUND = {"state": "live", "changed": False, "disagrees": False, "detectable": [0.1], "reading": {}}


def episode(start_s, end_s=None, kind="disagrees"):
    start_ns = start_s * NS_PER_S
    end_ns = end_s and end_s * NS_PER_S
    times = {"start_ns": start_ns, "raised_ns": start_ns, "end_ns": end_ns, "cleared_ns": end_ns}
    return Episode(kind=kind, sensor="flow", channel=None, symptom=None, size=None, message="flow is off.", **times)


def standing(rig, *episodes, armed=True, diagnosis=(), **flow):
    sensors = {"flow": SOUND | {"newest_ns": 120 * NS_PER_S} | flow}
    return digest_of(rig, {"sensors": sensors, "armed": armed, "diagnosis": diagnosis}, episodes, RECEIPT)


def test_rigs_rank_by_their_most_pressing_need_and_then_by_their_time_under_alarm():
    in_order = [
        standing("long in alarm", episode(20)),
        standing("lately in alarm", episode(110)),
        standing("changed", changed=True),
        failed("damaged", "It is not text."),
        standing("silent", state="stale"),
        standing("mended", episode(10, 100)),
        standing("new mode", episode(10, kind="novel")),
        standing("calm"),
    ]
    assert ranked(reversed(in_order)) == in_order
    needs = ["alarm"] * 3 + ["failed", "unwatched", "past-alarm", "novel", "none"]
    assert [each.need for each in in_order] == needs


@pytest.mark.parametrize(
    ("gap", "need", "words"),
    [
        ({"armed": False}, "unwatched", "not armed"),
        ({"diagnosis": [{"message": "The clocks are apart."}]}, "unwatched", "The clocks are apart."),
        ({"reading": {"warning": "its dates have no zone"}}, "unwatched", "flow: its dates have no zone"),
        ({"detectable": [None]}, "none", "Not watched for bias: flow."),
    ],
)
def test_what_could_not_have_raised_an_alarm_is_told(gap, need, words):
    found = standing("pump", **gap)
    assert found.need == need
    assert words in found.reason


def test_time_under_several_alarms_counts_once_and_is_drawn_in_its_place():
    found = standing("pump", episode(10, 40), episode(20, 30), episode(35, 50), episode(45, 60, "novel"), episode(110))
    assert (found.alarms, found.alarm_s, found.novel_s) == (4, 50, 15)
    assert found.strip == " " * 10 + "a" * 41 + "n" * 10 + " " * 49 + "a" * 10


def test_names_stay_text_on_the_page_and_in_the_terminal():
    standings = [failed("<b>\x1b[2J", "<script>"), standing('"><i>#')]
    page = report.document(standings, "<u>", "summary.json")
    assert not any(tag in page for tag in ("<b>", "<script>", "<i>", "<u>"))
    assert 'href="rigs/%22%3E%3Ci%3E%23/summary.json"' in page
    assert "\x1b" not in report.closing_words(standings)


def test_the_closing_words_name_every_rig_that_failed():
    standings = [standing(f"pump{number}", episode(20)) for number in range(30)] + [failed("fan", "It is empty.")]
    *_, last_rig, counts = report.closing_words(standings).splitlines()
    assert last_rig == "fan: not replayed. It is empty."
    assert counts == "In alarm: 30. Not replayed: 1."


def test_an_alarm_that_has_lapsed_is_not_said_to_have_ended():
    lapsed = replace(episode(10, 100), end_ns=None)
    assert standing("rig", lapsed).reason == "An alarm against flow lapsed, and its fault was not seen to end."
