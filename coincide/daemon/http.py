"""The read-only web server: probes, status, metrics and the page."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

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
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            remedy = "Stop what uses that address, or choose another."
            raise UserError(f'http.listen = "{config.http.listen}": {error.strerror}. {remedy}') from error
        yield f"http://{config.http.listen.rpartition(':')[0]}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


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
