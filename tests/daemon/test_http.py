import socket

import pytest

from coincide.config import RigConfig
from coincide.daemon.http import web_server
from coincide.daemon.page.history import PageHistory
from coincide.errors import UserError


async def serve_on(listen):
    async with web_server(RigConfig(http={"listen": listen}), dict, PageHistory()) as url:
        return url


async def test_listening_beyond_loopback_needs_saying_so():
    with pytest.raises(UserError, match=r"security\.allow_insecure = true"):
        await serve_on("0.0.0.0:0")


async def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match=r"http\.listen.*in use"):
        await serve_on(f"127.0.0.1:{taken.getsockname()[1]}")
