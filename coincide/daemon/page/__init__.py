"""The live page at `/`."""

import math
import time
from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web

from coincide.daemon.page.columns import rounded
from coincide.daemon.page.document import live_document
from coincide.daemon.page.history import PageHistory
from coincide.daemon.page.snapshot import Snapshots
from coincide.daemon.page.trend import Trend
from coincide.fusion.values import NS_PER_S, Tree

SNAPSHOT_EVERY_S = 0.9  # a little less than the page's polling, so that one viewer never gets the same one twice

GetStatus = Callable[[], Awaitable[Tree]]
OffTheLoop = Callable[[Callable[[], bytes]], Awaitable[bytes]]
"""Does that work on the Analyzer's thread, which is the one that writes the page's history."""


def add_page(app: web.Application, history: PageHistory, status: GetStatus, off_the_loop: OffTheLoop) -> None:
    """All viewers share one snapshot, and none is made while nobody looks."""
    document = live_document().encode()
    snapshots = Snapshots(history)
    latest = b""
    made_s = -math.inf

    async def page(_: web.Request) -> web.Response:
        return web.Response(body=document, content_type="text/html", charset="utf-8")

    async def data(_: web.Request) -> web.Response:
        nonlocal latest, made_s
        if time.monotonic() - made_s >= SNAPSHOT_EVERY_S:
            tree = await status()
            latest = await off_the_loop(lambda: msgspec.json.encode(snapshots.take(tree)))
            made_s = time.monotonic()
        return _json(latest)

    def traces_of(tag: str, trend: Trend) -> bytes:
        times = {"t_s": rounded(history.origin_ns / NS_PER_S + trend.column("t_s"), 4)}
        traces = history.tags.traces(trend, tag)
        return msgspec.json.encode(traces and times | traces)

    async def tag(request: web.Request) -> web.Response:
        trend = history.whole if "whole" in request.query else history.lately
        return _json(await off_the_loop(lambda: traces_of(request.query.get("tag", ""), trend)))

    app.add_routes([web.get("/", page), web.get("/page.json", data), web.get("/page-tag.json", tag)])


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json", headers={"Cache-Control": "no-store"})
