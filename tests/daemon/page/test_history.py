import asyncio

import msgspec
import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from coincide.daemon import page
from coincide.daemon.page.history import LATEST_ROWS, PageHistory
from coincide.daemon.page.snapshot import Snapshots
from coincide.daemon.page.trend import MAX_POINTS, Trend
from coincide.fusion.values import NS_PER_S, Rows

STATUS = {"agreement_threshold": 0.9, "pair_auc": 0.95, "alarm": None, "marks": {"names": {}}}
STATUS |= {"quantities": [], "readouts": {}, "events": [], "pairs": []}


def second(number, dims=4, segment=0, space="one"):
    """Ten rows of a point that circles in the last two dimensions."""
    t_s = number + np.arange(10) / 10
    z = np.zeros((10, dims), np.float32)
    z[:, -2:] = np.column_stack([np.cos(t_s), np.sin(t_s)])[:, :dims]
    t_ns = np.round(t_s * NS_PER_S).astype(np.int64)
    return Rows(t_ns, z, np.full(10, 0.75, np.float32), {"a": z, "b": z * np.nan}, 1, space, segment, "shared", {})


def played(history, runs):
    for rows in runs:
        history.add(rows)
        history.note(STATUS)
    return history


def test_a_full_trend_still_spans_everything_and_keeps_a_brief_alarm():
    trend = Trend()
    for t in range(10_000):
        trend.add({"t": t, "alarm": t == 1234, "unknown": None})
    t = np.array(trend.column("t"))
    assert MAX_POINTS // 2 <= len(t) <= MAX_POINTS
    assert len(set(np.diff(t[:-1]))) == 1
    assert (t[0], t[-1]) == pytest.approx((0, 10_000), abs=32)
    assert t[np.nonzero(trend.column("alarm"))] == pytest.approx([1234], abs=32)
    assert np.isnan(trend.column("unknown")).all()


def test_a_sliding_trend_keeps_the_latest_vectors_in_order_and_starts_again_with_another_length():
    trend = Trend(sliding=True)
    for t in range(MAX_POINTS + 7):
        trend.add({"pair": [t, np.nan if t % 2 else -t]})
    assert trend.column("pair", 0).tolist() == list(range(7, MAX_POINTS + 7))
    assert np.isnan(trend.column("pair", 1)[::2]).all()
    trend.add({"pair": [1, 2, 3]})
    assert np.isfinite(trend.column("pair")).sum() == 3


def test_history_stays_bounded():
    history = played(PageHistory(), map(second, range(2000)))
    seen = Snapshots(history).take(STATUS)
    assert sum(len(rows.t_ns) for rows in history.latest) == len(seen["rows"]["t_s"]) == LATEST_ROWS
    assert seen["lately"]["t_s"][0] == 2000 - MAX_POINTS + 0.9
    assert seen["whole"]["t_s"][0] < 5
    assert set(seen["whole"]["agreement"]) == {0.75}


def test_time_rises_across_a_clock_reset_and_ends_at_the_present_stamp():
    runs = [*map(second, range(1000, 1005)), *(second(n, segment=1) for n in range(3))]
    seen = Snapshots(played(PageHistory(), runs)).take(STATUS)
    assert (np.diff(seen["whole"]["t_s"]) > 0).all()
    assert seen["origin_s"] + seen["whole"]["t_s"][-1] == pytest.approx(2.9)
    assert len(seen["rows"]["t_s"]) == 30


def test_the_picture_finds_the_ring_and_holds_it_still():
    history = played(PageHistory(), map(second, range(60)))
    snapshots, before = Snapshots(history), None
    for number in range(60, 90):
        z = np.array(snapshots.take(STATUS)["rows"]["z"])
        assert np.hypot(*z) == pytest.approx(2**0.5, abs=0.1)
        assert before is None or np.abs(z[:, :-10] - before[:, 10:]).max() < 0.05
        before = z
        history.add(second(number))


def test_the_picture_shows_an_angle_and_not_its_wider_harmonics():
    angles = np.arange(600)[:, None] / 12 * [1, 2, 3]
    z = np.hstack([np.cos(angles), np.sin(angles)]) * np.tile([1, 1.2, 1.1], 2)
    rows = second(0)._replace(t_ns=np.arange(600) * 10**8, z=z, sensors={"a": z})
    history = PageHistory()
    history.add(rows)
    across, up = Snapshots(history).take(STATUS)["rows"]["z"]
    turned = np.unwrap(np.arctan2(up, across))
    assert abs(turned[-1] - turned[0]) == pytest.approx(angles[-1, 0], abs=0.3)


@pytest.mark.parametrize("dims", [1, 2, 7])
def test_a_new_space_may_have_any_width_and_an_absent_sensor_is_null(dims):
    history = played(PageHistory(), [second(0)])
    snapshots = Snapshots(history)
    snapshots.take(STATUS)
    history.add(second(1, dims, space="two"))
    rows = msgspec.json.decode(msgspec.json.encode(snapshots.take(STATUS)))["rows"]
    assert np.shape(rows["z"]) == (2, 10)
    assert np.std(rows["z"]) == pytest.approx(1, abs=0.01)
    assert dict(rows["sensors"])["b"] == [[None] * 10] * 2


async def test_all_viewers_share_one_snapshot(monkeypatch):
    monkeypatch.setattr(page, "SNAPSHOT_EVERY_S", 3600)
    app, asked = web.Application(), []
    page.add_page(app, PageHistory(), lambda: asyncio.sleep(0, asked.append(1) or STATUS), asyncio.to_thread)
    async with TestClient(TestServer(app)) as client:
        assert not asked
        for _ in range(20):
            assert (await (await client.get("/page.json")).json())["status"] == STATUS
    assert len(asked) == 1
