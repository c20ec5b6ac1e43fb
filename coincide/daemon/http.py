"""The web server: probes, status, metrics and the page."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client.exposition import choose_encoder

from coincide.adapters.wire.sockets import is_loopback
from coincide.config import RigConfig
from coincide.daemon.guards import own_site_only
from coincide.daemon.metrics import registry_of
from coincide.daemon.page import GetStatus, OffTheLoop, add_page
from coincide.daemon.page.history import PageHistory
from coincide.errors import UserError

MAX_CONNECTIONS = 64
REQUEST_TIMEOUT_S = 10.0
"""For a request's headers to be complete, from the connection's start or its last answer."""

_log = logging.getLogger(__name__)
# The error about a malformed request quotes it, and so might quote the token.
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@asynccontextmanager
async def web_server(
    config: RigConfig,
    status: GetStatus,
    history: PageHistory,
    off_the_loop: OffTheLoop,
    routes: Iterable[web.RouteDef] = (),
) -> AsyncIterator[str]:
    """Serves until the block ends, and gives its URL."""
    host, port = config.http.address
    if not (is_loopback(host) or config.security.allow_insecure):
        raise UserError(
            f'http.listen = "{config.http.listen}" is open to other machines, and HTTP has no keys. '
            "Listen on 127.0.0.1, or set security.allow_insecure = true."
        )
    app = _application(status)
    app.middlewares.append(own_site_only(config.http))
    app.add_routes(routes)
    add_page(app, history, status, off_the_loop)
    connections = _Connections()
    app.on_response_prepare.append(connections.on_answer)
    runner = web.AppRunner(app, access_log=None, logger=_log, shutdown_timeout=0.5, keepalive_timeout=REQUEST_TIMEOUT_S)
    await runner.setup()
    assert runner.server
    try:
        try:
            admit = partial(connections.admit, runner.server)
            listener = await asyncio.get_running_loop().create_server(admit, host, port)
        except OSError as error:
            cause = "that address is in use" if error.errno == errno.EADDRINUSE else error.strerror
            remedy = "Stop what uses it, or choose another address."
            raise UserError(f'http.listen = "{config.http.listen}": {cause}. {remedy}') from error
        with closing(listener):
            yield f"http://{config.http.listen.rpartition(':')[0]}:{listener.sockets[0].getsockname()[1]}"
    finally:
        await runner.cleanup()


class _Connections:
    """Bounds how many there are, and the wait for a first request. aiohttp's keep-alive bounds that for later ones."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._unheard: dict[web.RequestHandler, asyncio.TimerHandle] = {}

    def admit(self, server: web.Server) -> web.RequestHandler:
        handler = server()
        self._unheard[handler] = self._loop.call_later(REQUEST_TIMEOUT_S, self._drop, handler)
        self._loop.call_later(0, self._make_room, server)  # by then the new one is listed
        return handler

    async def on_answer(self, request: web.Request, _: web.StreamResponse) -> None:
        self._forget(request.protocol)

    def _make_room(self, server: web.Server) -> None:
        """The oldest go, not the newest, so that idle ones cannot lock out a health probe."""
        for handler in [handler for handler in server.connections if handler.transport][:-MAX_CONNECTIONS]:
            self._drop(handler)

    def _drop(self, handler: web.RequestHandler) -> None:
        self._forget(handler)
        if handler.transport:
            handler.transport.abort()

    def _forget(self, handler: web.RequestHandler) -> None:
        timer = self._unheard.pop(handler, None)
        if timer:
            timer.cancel()


def _application(status: GetStatus) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")  # it shares the serving loop, so an answer shows that the loop turns

    async def readiness(_: web.Request) -> web.Response:
        has_model = (await status())["space"]
        return web.Response(text="ok\n") if has_model else web.Response(status=503, text="no model yet\n")

    async def whole_status(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(msgspec.json.encode, await status())
        return web.Response(body=body, content_type="application/json")

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        body = await asyncio.to_thread(encode, registry_of(await status()))
        return web.Response(body=body, headers={"Content-Type": content_type})

    app = web.Application()
    routes = {"/healthz": health, "/readyz": readiness, "/status": whole_status, "/metrics": metrics}
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    return app
