import sqlite3
from contextlib import closing

import numpy as np
import pytest

from coincide.adapters.journal import database
from coincide.adapters.journal.journal import BYTES_PER_EVENT, Journal, Span
from coincide.adapters.journal.records import Action, EventRecord, HeldValue
from coincide.errors import UserError
from tests.adapters.journal.records import at, episode, points, value


@pytest.fixture
def journal():
    with closing(Journal(database.open_to_write(":memory:"))) as journal:
        yield journal


def test_a_span_has_the_episodes_that_touch_it(journal):
    episodes = [episode(1, 0, 10), episode(2, 5, 500), episode(3, 50), episode(4, 120, 130, "level"), episode(5, 300)]
    journal.write(episodes)
    assert journal.episodes(Span(at(100), at(200))) == episodes[1:4]
    assert journal.episodes(Span(), "level") == [episodes[3]]
    assert journal.episodes(Span(), limit=2) == episodes[3:]


def test_a_value_that_is_replaced_or_removed_is_not_listed_but_stays_on_record(journal):
    changes = [value(1, 1, "3.0"), value(2, 2, "4.0"), value(3, 1, "3.5"), value(4, 2, None)]
    journal.write([*changes, value(5, 1, "9", kind=HeldValue), value(6, 1, "calm", "state")])
    assert [each.value for each in journal.values(Span(), "lab")] == ["3.5"]
    assert journal.value_changes(0, 10)[:4] == changes
    journal.write([value(7, None, None)])
    assert [each.name for each in journal.values(Span())] == ["state"]


def test_text_stays_text(journal):
    text = "'); DROP TABLE actions; -- 007 \N{SNOWMAN}"
    journal.write([Action(t_ns=0, seen_ns=0, who="007", command="comment", sensor=text, text="a\udcffb")])
    (action,) = journal.actions(Span(), text)
    assert (action.who, action.sensor, action.text) == ("007", text, r"a\udcffb")


def test_a_renamed_sensor_keeps_its_values_and_trends(journal):
    journal.write([value(1, 1, "3.0", "flow")])
    journal.write_trends(points([7.0]), 1 << 20)
    journal.rename("flow", "feed")
    assert len(journal.values(Span(), "feed")) == 1
    assert journal.trends.read(["reading.feed/0"], at(0), at(1)).figures.tolist() == [[[7, 7, 7]]]


@pytest.mark.slow
def test_a_span_of_any_length_has_few_points_with_the_true_mean_and_extremes(journal):
    readings = np.random.default_rng(0).normal(20, 1, 5000)
    readings[1234] = 99
    journal.write_trends(points(readings), 1 << 30)
    for count, max_points in (5000, 100), (5000, 10), (50, 100):
        traces = journal.trends.read(["reading.flow/0", "other"], at(5000 - count), at(4999), max_points)
        means, lows, highs = traces.figures[:, 0].T
        assert max_points / 4 <= len(means) <= max_points + 15
        assert (lows.min(), highs.max()) == pytest.approx((readings[-count:].min(), readings[-count:].max()))
        assert np.median(means) == pytest.approx(np.median(readings[-count:]), abs=0.2)
        assert np.isnan(traces.figures[:, 1]).all()


@pytest.mark.slow
def test_within_the_bound_old_trends_and_events_give_way_and_nothing_else_does(journal):
    bound = 1 << 19
    names = tuple(f"reading.tag{number}/0" for number in range(40))
    readings = np.zeros((6000, 40))
    readings[10, 3] = -5
    journal.write([episode(1, 0, 10), value(1, 0, "3.0"), Action(t_ns=0, seen_ns=0, who="ann", command="freeze")])
    journal.write(EventRecord(t_ns=number, seen_ns=0, kind="stale") for number in range(1000))
    for start in range(0, 6000, 500):
        journal.write_trends(points(readings[start : start + 500], names, start), bound)
        assert journal.used_bytes <= bound
    traces = journal.trends.read(names, at(0), at(6000), max_points=10_000)
    assert traces.width_ns[0] >= 16 * traces.width_ns[-1]
    assert traces.figures[:, 3, 1].min() == -5
    assert [len(listing(Span())) for listing in (journal.episodes, journal.values, journal.actions)] == [1, 1, 1]
    assert journal.events(Span())[0].t_ns == 1000 - bound // BYTES_PER_EVENT


def test_an_earlier_format_is_migrated_but_not_by_a_reader_and_a_later_one_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "journal.sqlite"
    with closing(Journal(database.open_to_write(path))) as journal:
        journal.write([episode(1, 0)])
    version = len(database.MIGRATIONS)
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, "UPDATE episodes SET unit = 'bar';"])
        with closing(Journal(database.open_to_read(path))) as journal:
            assert journal.episode(1).unit == "bar"
        with closing(sqlite3.connect(path)) as untouched:
            assert untouched.execute("PRAGMA user_version").fetchone() == (version,)
        database.open_to_write(path).close()
    for opening in database.open_to_read, database.open_to_write:
        with pytest.raises(
            UserError, match=rf"format {version + 1}, and this coincide reads up to {version}\. Upgrade"
        ):
            opening(path)


def test_the_values_of_the_first_format_are_kept_by_a_migration_and_by_a_rescue(tmp_path):
    path = tmp_path / "journal.sqlite"
    with closing(sqlite3.connect(path)) as first:
        first.executescript(f"{database.MIGRATIONS[0]} PRAGMA user_version = 1;")
        with first:
            first.execute("INSERT INTO entered VALUES (1, 'lab', 5, NULL, 0, 0)")
    for opened in database.open_to_read(path), database.begin_anew(path)[0]:
        with closing(Journal(opened)) as journal:
            assert [(each.t_ns, each.is_withdrawn) for each in journal.value_changes(0, 9)] == [(5, False)]
