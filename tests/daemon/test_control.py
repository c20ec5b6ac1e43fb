import asyncio
import json
import os
import stat

import pytest

from coincide.adapters.operator_times import parse_moment
from coincide.daemon.control import ADDRESS_FILE, HOST, MAX_REQUEST_BYTES, MAX_UNHEARD_CONNECTIONS, ask, control_server
from coincide.errors import UserError


async def echo(order):
    if order["command"] == "refuse":
        raise UserError("not now")
    return order


def address_in(folder):
    return json.loads((folder / ADDRESS_FILE).read_text())


async def test_the_owner_alone_can_read_the_secret_and_is_answered(tmp_path):
    folder = tmp_path
    (folder / ADDRESS_FILE).parent.mkdir(mode=0o777)
    (folder / ADDRESS_FILE).touch()  # as a crash leaves it
    async with control_server(folder, echo):
        if os.name == "posix":
            assert stat.S_IMODE((folder / ADDRESS_FILE).parent.stat().st_mode) == 0o700
        assert await asyncio.to_thread(ask, folder, "name", label="é\n") == {"command": "name", "label": "é\n"}
        with pytest.raises(UserError, match="not now"):
            await asyncio.to_thread(ask, folder, "refuse")
    with pytest.raises(UserError, match="No daemon is running"):
        ask(folder, "status")


@pytest.mark.parametrize(
    ("request_bytes", "complaint"),
    [
        (b"freeze", "one line of JSON"),
        (b"\xff", "one line of JSON"),
        (b"[" * 50_000, "one line of JSON"),
        (b" " * (MAX_REQUEST_BYTES + 1), "at most"),
        (b"[1]", "version 2"),
        (b'{"v": 3, "command": "status"}', "version 2"),
        (b'{"v": 2, "command": "status"}', "owner alone"),
        ('{"v": 2, "secret": "é", "command": "status"}'.encode(), "owner alone"),
    ],
    ids=range(8),
)
async def test_a_bad_request_is_refused_and_the_next_is_answered(tmp_path, request_bytes, complaint):
    async with control_server(tmp_path, echo):
        reader, writer = await asyncio.open_connection(HOST, address_in(tmp_path)["port"])
        writer.write(request_bytes + b"\n")
        assert complaint in json.loads(await reader.readline())["error"]
        writer.close()
        assert await asyncio.to_thread(ask, tmp_path, "status") == {"command": "status"}


async def test_idle_connections_are_bounded_and_keep_nobody_out(tmp_path):
    async with control_server(tmp_path, echo):
        port = address_in(tmp_path)["port"]
        idle = [await asyncio.open_connection(HOST, port) for _ in range(MAX_UNHEARD_CONNECTIONS)]
        assert await asyncio.to_thread(ask, tmp_path, "status") == {"command": "status"}
        assert await idle[0][0].read() == b""
        for _, writer in idle:
            writer.close()


@pytest.mark.parametrize(
    ("text", "t_ns"),
    [
        ("now", 10**12),
        ("now-1.5s", 10**12 - 15 * 10**8),
        ("now-2m", 10**12 - 120 * 10**9),
        ("1700000000123456789", 1700000000123456789),
        ("-5", -5),
        ("2023-11-14T23:13:20.123456+01:00", 1700000000123456000),
    ],
)
def test_moments_are_exact(text, t_ns):
    assert parse_moment(text, latest_t_ns=10**12) == t_ns


@pytest.mark.parametrize(
    ("text", "complaint"), [("teatime", "no moment"), ("now+5s", "no moment"), ("9" * 19, "beyond"), ("now", "No row")]
)
def test_what_is_no_moment_is_refused(text, complaint):
    with pytest.raises(UserError, match=complaint):
        parse_moment(text, latest_t_ns=None)
