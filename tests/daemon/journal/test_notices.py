"""Real Apprise, against a webhook and a mail server of our own on loopback."""

import asyncio
import email
import email.policy
import logging
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from coincide.config import load_config
from coincide.config.service import NotifySettings
from coincide.daemon.journal import notices
from coincide.daemon.journal.notices import Notices, destinations_of
from coincide.errors import UserError
from tests.adapters.wire.rig import until

SECRET = "hunter2hunter2"


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    for name in ("LOOK_EVERY_S", "PAUSE_S", "FIRST_RETRY_S", "MAX_RETRY_S"):
        monkeypatch.setattr(notices, name, 0.02)


@pytest.fixture
async def hook():
    async def hear(request):
        if request.match_info["path"] in hook.failing:
            return web.Response(status=500, text=SECRET)
        hook.heard.append(await request.json() | {"path": request.match_info["path"]})
        return web.Response()

    app = web.Application()
    app.router.add_post("/{path}", hear)
    server = TestServer(app, host="127.0.0.1")
    await server.start_server(access_log=None)
    hook = SimpleNamespace(heard=[], failing=set(), url=f"json://ann:{SECRET}@127.0.0.1:{server.port}/")
    yield hook
    await server.close()


@asynccontextmanager
async def telling(room, urls):
    teller = Notices(destinations_of(NotifySettings(url=urls)), "Pump 7", room.desk.alarms, lambda: room.latest_ns)
    task = asyncio.create_task(teller.run())
    yield teller
    task.cancel()


@pytest.mark.slow
async def test_a_notice_names_rig_tag_and_size_and_comes_once_even_across_a_restart(room, hook):
    async with telling(room, hook.url + "a") as teller:
        room.raise_alarm()
        await until(lambda: teller.status()["sent"])
    room.clear()
    room.restart()
    async with telling(room, hook.url + "a") as teller:
        await room.order("shelve", duration="1h")
        room.raise_alarm()
        room.raise_alarm("level")
        await until(lambda: teller.status()["sent"])
    titles = [notice["title"] for notice in hook.heard]
    assert titles == [f"Pump 7: {sensor} disagrees with the others" for sensor in ("flow", "level")]
    began = "Episode 1 began at 2030-03-17 17:46:47 UTC."
    assert hook.heard[0]["message"] == f"flow reads 1.5 bar above what the others expect. {began}"


async def test_a_flood_is_one_notice(room, hook):
    for number in range(300):
        room.raise_alarm(f"tag{number}")
    async with telling(room, hook.url + "a") as teller:
        await until(lambda: teller.status()["sent"])
    (notice,) = hook.heard
    assert notice["title"] == "Pump 7: 300 alarms, on tag0, tag1, tag2 and 297 more"
    assert len(notice["message"].splitlines()) == notices.MAX_LINES + 1


async def test_a_failure_is_retried_alone_and_shows_no_secret(room, hook, caplog):
    caplog.set_level(logging.DEBUG)
    hook.failing = {SECRET}
    room.raise_alarm()
    async with telling(room, f"{hook.url}a {hook.url}{SECRET}") as teller:
        await until(lambda: teller.status()["sent"] and teller.status()["problem"])
        problem = teller.status()["problem"]
        hook.failing = set()
        await until(lambda: teller.status() == {"sent": 2, "problem": None})
    assert [notice["path"] for notice in hook.heard] == ["a", SECRET]
    assert "URL 2 of notify.url" in problem
    assert SECRET not in problem + caplog.text


async def test_a_notice_comes_by_mail(room):
    mails = []

    async def converse(reader, writer):
        writer.write(b"220 ready\r\n")
        async for line in reader:
            if line.upper().startswith(b"DATA"):
                writer.write(b"354 go on\r\n")
                mails.append(email.message_from_bytes(await reader.readuntil(b"\r\n.\r\n"), policy=email.policy.SMTP))
            writer.write(b"250 ok\r\n")
        writer.close()

    async with await asyncio.start_server(converse, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        room.raise_alarm()
        async with telling(room, f"mailto://127.0.0.1:{port}?from=rig@plant.test&to=ann@plant.test") as teller:
            await until(lambda: teller.status()["sent"])
    assert mails[0]["Subject"] == "Pump 7: flow disagrees with the others"
    assert "1.5 bar" in mails[0].get_body().get_content()


@pytest.mark.parametrize(
    "line",
    ['notify.url = "nonsense://{}"', "notify.url = json://{}", 'notify.url = ["{}"]', 'http.tokn = "{}"'],
)
def test_a_mistake_in_the_config_quotes_no_secret(tmp_path, line):
    (tmp_path / "rig.toml").write_text(line.format(SECRET))
    with pytest.raises(UserError, match=r"notify|http") as mistake:
        destinations_of(load_config(tmp_path / "rig.toml").notify)
    assert SECRET not in str(mistake.value)
