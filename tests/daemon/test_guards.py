"""The page's routes for orders and history, on a server of our own."""

import asyncio
import logging
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import aiohttp
import pytest

from coincide.config import RigConfig
from coincide.daemon import guards
from coincide.daemon.guards import Token
from coincide.daemon.http import web_server
from coincide.daemon.journal.keeper import Keeper
from coincide.daemon.page.history import PageHistory
from coincide.daemon.page.operating import operator_routes
from coincide.errors import UserError

TOKEN = "a-token-of-some-length"
RIGHT = {"Authorization": f"Bearer {TOKEN}"}


@asynccontextmanager
async def serving(folder, **http):
    async def obey(order):
        page.orders.append(order)
        return ["Done.", "Saved in a secret place."]

    async def request(path, headers=None, body=None):
        async with session.request("GET" if body is None else "POST", path, headers=headers, json=body) as reply:
            assert "Access-Control-Allow-Origin" not in reply.headers
            return reply.status, await reply.text()

    async def order(headers, command="acknowledge"):
        return (await request("/page-order", headers, {"command": command, "by": "ann"}))[0]

    config = RigConfig(state_dir=folder, http={"listen": "127.0.0.1:0", **http})
    page = SimpleNamespace(orders=[], request=request, order=order)
    with closing(Keeper(config)) as keeper:
        routes = operator_routes(keeper, Token(config.http), obey)
        async with (
            web_server(config, dict, PageHistory(), asyncio.to_thread, routes) as url,
            aiohttp.ClientSession(url) as session,
        ):
            yield page


async def test_without_a_token_in_the_config_the_page_is_read_only(tmp_path):
    async with serving(tmp_path) as page:
        assert [await page.order(headers) for headers in (None, RIGHT, {"Authorization": "Bearer "})] == [403] * 3
        assert (await page.request("/page-history.json"))[0] == 200
    assert page.orders == []


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
async def test_the_token_allows_an_operators_orders_and_no_others(tmp_path, encoding):
    (tmp_path / "token").write_text(f"{TOKEN}\r\n", encoding)
    async with serving(tmp_path, token_file=tmp_path / "token") as page:
        assert (await page.request(f"/page-order?token={TOKEN}", body={"command": "accept"}))[0] == 401
        assert [await page.order(RIGHT, command) for command in ("reset", "stop", [], "accept")] == [400, 400, 400, 200]
        assert await page.request("/page-order", RIGHT, {"command": "comment"}) == (200, "Done.")
        assert TOKEN not in (await page.request("/"))[1]
    assert page.orders == [{"command": "accept", "by": "ann (page)"}, {"command": "comment", "by": "somebody (page)"}]


async def test_wrong_tokens_are_rate_limited_and_never_logged(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    async with serving(tmp_path, token=TOKEN) as page:
        assert [await page.order({"Authorization": f"Bearer {TOKEN}x"}) for _ in range(6)] == [401] * 5 + [429]
        assert await page.order(RIGHT) == 429
        assert await page.order(RIGHT | {"Authorization": f"Bearer {TOKEN}" * 1000}) == 400
        monkeypatch.setattr(guards, "WRONG_TRIES_S", 0)
        assert await page.order(RIGHT) == 200
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "stranger.example:9464"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "rig.plant.example"}, 200),
        ({"Host": "localhost:9464", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
async def test_only_the_daemons_own_site_may_read_or_post(tmp_path, headers, status):
    async with serving(tmp_path, token=TOKEN, hosts=["rig.plant.example"]) as page:
        assert (await page.request("/page-history.json", headers))[0] == status
        assert await page.order(RIGHT | headers) == status
        assert (await page.request("/healthz", headers | {"Sec-Fetch-Mode": "navigate"}))[0] == 200


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("from=nan", 400),
        ("last=1e99", 400),
        ("to=x", 400),
        ("from=9&to=1", 200),
        ("series=';--&last=-8e9&to=-8e9", 200),
    ],
)
async def test_any_span_gets_an_answer(tmp_path, query, status):
    async with serving(tmp_path) as page:
        assert (await page.request(f"/page-history.json?{query}"))[0] == status


def test_a_short_token_is_refused():
    with pytest.raises(UserError, match="at least 16"):
        Token(RigConfig(http={"token": "short"}).http)
