"""The read-only web server: probes, status, metrics and the page."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from functools import partial

import msgspec
from aiohttp import web
from prometheus_client.exposition import choose_encoder

from coincide.adapters.wire.sockets import is_loopback
from coincide.config import RigConfig
from coincide.daemon.metrics import registry_of
from coincide.daemon.page import add_page
from coincide.daemon.page.history import PageHistory
from coincide.errors import UserError
from coincide.fusion.values import Tree

MAX_CONNECTIONS = 64
REQUEST_TIMEOUT_S = 10.0
"""For a request's headers to be complete, from the connection's start or its last answer."""


@asynccontextmanager
async def web_server(config: RigConfig, status: Callable[[], Tree], history: PageHistory) -> AsyncIterator[str]:
    """Serves until the block ends, and gives its URL."""
    host, port = config.http.address
    if not (is_loopback(host) or config.security.allow_insecure):
        raise UserError(
            f'http.listen = "{config.http.listen}" is open to other machines, and HTTP has no keys. '
            "Listen on 127.0.0.1, or set security.allow_insecure = true."
        )
    app = _application(status)
    add_page(app, history, status)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5, keepalive_timeout=REQUEST_TIMEOUT_S)
    await runner.setup()
    assert runner.server
    try:
        try:
            listener = await asyncio.get_running_loop().create_server(partial(_admit, runner.server), host, port)
        except OSError as error:
            remedy = "Stop what uses that address, or choose another."
            raise UserError(f'http.listen = "{config.http.listen}": {error.strerror}. {remedy}') from error
        with closing(listener):
            yield f"http://{config.http.listen.rpartition(':')[0]}:{listener.sockets[0].getsockname()[1]}"
    finally:
        await runner.cleanup()


def _admit(server: web.Server) -> asyncio.Protocol:
    """Past the limit the oldest connections go, not the newest, so that idle ones cannot lock out a health probe."""

    def make_room() -> None:
        transports = [handler.transport for handler in server.connections if handler.transport]
        for transport in transports[:-MAX_CONNECTIONS]:
            transport.abort()

    asyncio.get_running_loop().call_later(0, make_room)  # by then the new one is listed
    return server()


def _application(status: Callable[[], Tree]) -> web.Application:
    registry = registry_of(status)

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")  # it shares the serving loop, so an answer shows that the loop turns

    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ok\n") if status()["space"] else web.Response(status=503, text="no model yet\n")

    async def whole_status(_: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(status()), content_type="application/json")

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    app = web.Application()
    routes = {"/healthz": health, "/readyz": readiness, "/status": whole_status, "/metrics": metrics}
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    return app
