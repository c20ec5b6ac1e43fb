"""The page's routes to the journal: history for everybody, and orders for whoever has the token."""

import json
from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web

from coincide.adapters.journal.history import with_actions
from coincide.adapters.journal.journal import Journal, Span
from coincide.adapters.live.clock import unix_ns
from coincide.daemon.guards import Token
from coincide.daemon.journal.desk import ORDERS
from coincide.daemon.journal.keeper import Keeper
from coincide.daemon.page.columns import drawable
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Tree, to_ns

PAGE_ORDERS = ORDERS | {"value", "accept"}
MAX_LISTED = 100
MAX_SHADED = 300
MAX_VALUES = 500
MAX_SECONDS = 9e9
"""Stamps end soon after."""

_DRAWN_KINDS = {
    "reading": ("reading", "expected", "difference"),
    "readout": ("readout", "low", "high"),
    "class": ("class",),
    "novelty": ("novelty",),
}


def operator_routes(keeper: Keeper, token: Token, obey: Callable[[Tree], Awaitable[list[str]]]) -> list[web.RouteDef]:
    """The first sentence that `obey` returns says what was done. The others name files, and are not shown."""

    async def history(request: web.Request) -> web.Response:
        try:
            seconds = {key: float(request.query[key]) for key in ("from", "to", "last") if key in request.query}
            if not all(abs(value) < MAX_SECONDS for value in seconds.values()):
                raise ValueError
        except ValueError:
            raise web.HTTPBadRequest(text="`from`, `to` and `last` are in seconds.") from None
        series = request.query.get("series", "")
        try:
            body = await keeper.read(lambda journal: msgspec.json.encode(history_of(journal, seconds, series)))
        except UserError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from error
        return web.Response(body=body, content_type="application/json", headers={"Cache-Control": "no-store"})

    async def order(request: web.Request) -> web.Response:
        token.check(request)
        try:
            given = json.loads(await request.read())
        except (ValueError, RecursionError):
            given = None
        command = given.get("command") if isinstance(given, dict) else None
        if command == "unlock":
            return web.Response(text="The page now takes your orders.")
        if not isinstance(command, str) or command not in PAGE_ORDERS:
            raise web.HTTPBadRequest(text=f"The page takes only these orders: {', '.join(sorted(PAGE_ORDERS))}.")
        try:
            done, *_ = await obey(given | {"by": f"{str(given.get('by') or 'somebody')[:40]} (page)"})
        except UserError as error:
            raise web.HTTPBadRequest(text=str(error).encode(errors="replace").decode()) from error
        return web.Response(text=done.encode(errors="replace").decode())

    return [web.get("/page-history.json", history), web.post("/page-order", order)]


def history_of(journal: Journal, seconds: dict[str, float], series: str) -> Tree:
    """`seconds` has `from` and `to`, or the length of the `last` stretch, or nothing for all that there is."""
    first_ns, latest_ns = journal.trends.extent() or Span()
    stop_ns = to_ns(seconds["to"]) if "to" in seconds else latest_ns
    start_ns = to_ns(seconds["from"]) if "from" in seconds else first_ns
    if "last" in seconds:
        start_ns = max(first_ns, stop_ns - to_ns(abs(seconds["last"])))
    # What has just happened may be later than the latest point, and the first episode older than the first.
    listed = Span(start_ns if seconds else Span().start_ns, stop_ns if "to" in seconds else Span().stop_ns)

    choices = [name for name in journal.trends.names() if name.partition(".")[0] in _DRAWN_KINDS]
    episodes = journal.episodes(listed, limit=MAX_LISTED)
    if series not in choices:
        accused = [f"reading.{episode.sensor}/{episode.channel or 0}" for episode in episodes[::-1]]
        series = next((name for name in [*accused, *choices] if name in choices), "")
    kind, _, tag = series.partition(".")
    sensor = tag.partition("/")[0] or None
    kinds = _DRAWN_KINDS.get(kind, ())
    traces = journal.trends.read([f"{each}.{tag}".removesuffix(".") for each in kinds], start_ns, stop_ns)
    values = journal.values(listed, sensor, MAX_VALUES) if kind == "readout" else []
    shaded = journal.episodes(listed, sensor, MAX_SHADED)
    return {
        "span_s": [start_ns / NS_PER_S, stop_ns / NS_PER_S],
        "choices": choices,
        "series": series,
        "t_s": (traces.t_ns / NS_PER_S).tolist(),
        "width_s": (traces.width_ns / NS_PER_S).tolist(),
        "traces": {each: drawable(traces.figures[:, place]) for place, each in enumerate(kinds)},
        "values": [{"t_ns": value.t_ns, "words": value.words} for value in values],
        "shaded": [
            (each.start_ns, each.end_ns or each.cleared_ns) for each in shaded if sensor or each.kind == "novel"
        ],
        "episodes": with_actions(journal, episodes, unix_ns()),
        "events": journal.events(listed, limit=MAX_LISTED),
        "actions": journal.actions(listed, limit=MAX_LISTED),
        "max_listed": MAX_LISTED,
    }
