import asyncio
import socket
from contextlib import suppress

import pytest

from coincide.config import RigConfig
from coincide.daemon import http
from coincide.daemon.http import web_server
from coincide.daemon.page.history import PageHistory
from coincide.errors import UserError


async def serve_on(listen):
    async with web_server(RigConfig(http={"listen": listen}), dict, PageHistory(), asyncio.to_thread) as url:
        return url


async def test_listening_beyond_loopback_needs_saying_so():
    with pytest.raises(UserError, match=r"security\.allow_insecure = true"):
        await serve_on("0.0.0.0:0")


async def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match=r"http\.listen.*in use"):
        await serve_on(f"127.0.0.1:{taken.getsockname()[1]}")


async def begin_request(url):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
    writer.write(b"GET /healthz HTTP/1.1\r\nHost: here\r\n")
    return reader, writer


async def hung_up(reader):
    with suppress(ConnectionResetError):
        return await asyncio.wait_for(reader.read(), 30) == b""
    return True


@pytest.mark.parametrize("answers_before", [0, 1])
async def test_headers_that_never_end_are_timed_out(monkeypatch, answers_before):
    monkeypatch.setattr(http, "REQUEST_TIMEOUT_S", 0.5)
    async with web_server(RigConfig(http={"listen": "127.0.0.1:0"}), dict, PageHistory(), asyncio.to_thread) as url:
        reader, writer = await begin_request(url)
        writer.write(b"\r\nGET /healthz HTTP/1.1\r\n" * answers_before)
        assert (await asyncio.wait_for(reader.read(), 30)).count(b"200 OK") <= answers_before


async def test_idle_connections_are_limited_and_lock_nobody_out(monkeypatch):
    monkeypatch.setattr(http, "REQUEST_TIMEOUT_S", 600)
    async with web_server(RigConfig(http={"listen": "127.0.0.1:0"}), dict, PageHistory(), asyncio.to_thread) as url:
        clients = [await begin_request(url) for _ in range(300)]
        for reader, _ in clients[: -http.MAX_CONNECTIONS]:
            assert await hung_up(reader)
        for reader, writer in clients[-http.MAX_CONNECTIONS :]:
            writer.write(b"\r\n")
            assert b"200 OK" in await reader.readline()
