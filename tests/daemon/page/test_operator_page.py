"""An operator's shift in real Chromium, on a real daemon whose tags, names and units come from an OPC UA server."""

import asyncio
import json
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from os import environ, pathsep
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from asyncua import sync, ua

from benchmarks.live_rig import LiveRig
from tests.adapters.live.servers import free_port, run
from tests.daemon.page.looking import IMAGE, headline, ink, reads

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.long]

TOKEN = "a-token-of-some-length"
UNITS = {"Flow": "m³/h", "Pressure": "bar", "Level": "%", "Current": "A"}
ROWS = 420
FAULT_ROW = 380
STEP = timedelta(minutes=1)


@contextmanager
def opcua_server(port):
    """Gives a function that writes a row of readings."""
    server = sync.Server()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    index = server.register_namespace("urn:rig")
    nodes = [server.nodes.objects.add_variable(ua.NodeId(name, index), f"Pump {name}", 0.0) for name in UNITS]
    for node, (name, unit) in zip(nodes, UNITS.items(), strict=True):
        information = ua.EUInformation(DisplayName=ua.LocalizedText(unit))
        node.add_property(ua.NodeId(f"{name}.Unit", index), ua.QualifiedName("EngineeringUnits", 0), information)

    def write(moment, readings):
        for node, reading in zip(nodes, readings, strict=True):
            node.write_value(ua.DataValue(ua.Variant(float(reading)), SourceTimestamp=moment))

    with server:
        yield write


@pytest.fixture(scope="module")
def rig():
    """Seven hours of a pump have been served, and for the last 40 minutes its pressure has read 1 bar high."""
    rng = np.random.default_rng(0)
    load = np.sin(np.arange(ROWS) / 9) + 0.5 * np.sin(np.arange(ROWS) / 3.7)
    readings = [40, 5, 60, 12] + (load[:, None] + rng.normal(0, 0.04, (ROWS, 4))) * [8, 0.5, -9, 2]
    readings[FAULT_ROW:, 1] += 1
    port = free_port()
    began = datetime.now(UTC).replace(second=0, microsecond=0) - ROWS * STEP
    with opcua_server(port) as write, LiveRig("", 'sensors.assay = {role = "reference", unit = "g/l"}') as rig:
        rig.began = began
        write(began - STEP, readings[0])
        found = tomllib.loads(run("init", f"opc.tcp://127.0.0.1:{port}", "--out", "-", "--listen", 0)[1])["sensors"]
        with rig.config.open("a") as config:
            for name, own in found.items():
                config.write(f'\nsensors.{name} = {{connect="{own["connect"]}", topic="{own["topic"]}", hold=false}}')
        rig.start("--set", f"http.token={TOKEN}")
        rig.wait_for(lambda: all(rig.status()["sensors"][name]["units"] for name in found))
        for row, own in enumerate(readings):
            write(began + row * STEP, own)
            if row % 20 == 19:
                rig.wait_for(lambda row=row: rig.status()["tuples"] >= row - 2)
        rig.wait_for(lambda: rig.status()["service"]["alarms"]["episodes"])
        yield rig


async def confirm(tab, **fields):
    for name, text in fields.items():
        await tab.fill(f"#order [name={name}]", text)
    await tab.click("#order-confirm")


async def test_another_site_can_neither_read_nor_post_through_the_browser(tab, rig):
    """The other site is a server of our own, on another port. It is even given the token."""

    async def blank(_request):
        return web.Response(text='<meta name="viewport" content="width=device-width">', content_type="text/html")

    url = rig.status()["service"]["url"]
    comment = {"method": "POST", "body": json.dumps({"command": "comment", "text": "From elsewhere."})}
    token = {"headers": {"Authorization": f"Bearer {TOKEN}"}}
    fetch = "([url, options]) => fetch(url, options).then((reply) => reply.text(), () => '')"
    other_site = web.Application()
    other_site.router.add_get("/", blank)
    async with TestServer(other_site, host="127.0.0.1") as server:
        await tab.goto(str(server.make_url("/")))
        for path in "/status", "/page.json", "/page-history.json":
            assert await tab.evaluate(fetch, [url + path, {}]) == ""
        for mode in "cors", "no-cors":
            assert await tab.evaluate(fetch, [f"{url}/page-order", comment | token | {"mode": mode}]) == ""
    assert json.loads(run("history", rig.config, "--json")[1])["actions"] == []


async def test_an_operator_works_from_the_page_and_all_of_it_outlives_a_crash(tab, rig):
    addresses = []
    tab.on("request", lambda request: addresses.append(request.url))
    start = rig.began + FAULT_ROW * STEP
    await tab.goto(rig.status()["service"]["url"])
    await reads(tab, "#standing", "Unacknowledged")
    assert await headline(tab) == ("bad", "Pump_Pressure disagrees with the others")
    await reads(tab, "#history-chart .legend", "Measured, in bar")
    for place in "#advice", "#standing", "#history-episodes":
        assert f"Since {start:%Y-%m-%d %H:%M:%S} UTC" in await tab.inner_text(place)
    assert await ink(tab, "history-chart") > 50
    assert await ink(tab, "history-difference", 0.3, 0.7) < await ink(tab, "history-difference", 0.7, 1)

    await tab.click("#standing >> text=Acknowledge >> nth=-1")
    await confirm(tab, by="Ann", text=IMAGE, token="wrong")
    await reads(tab, "#order-problem", "That is not the token.")
    await confirm(tab, token=TOKEN)
    await reads(tab, "#history-episodes", f"Ann (page): acknowledge. {IMAGE}")
    await tab.click("#standing [data-order=shelve]")
    await confirm(tab)
    await reads(tab, "#shelves", "is shelved until")

    sampled = rig.began + 300 * STEP
    await tab.fill("#entry-form [name=value]", "31.4")
    await tab.fill("#entry-form [name=at]", f"{sampled:%Y-%m-%dT%H:%M}")
    await tab.click("#entry-button")
    await confirm(tab)
    await reads(tab, "#entry-outcome", "Saved: 31.4 for assay")
    await tab.click("#standing [data-order=accept]")
    await confirm(tab)
    await tab.locator("#order").wait_for(state="hidden")
    assert TOKEN not in "".join(addresses) + rig.log + json.dumps(rig.status())

    rig.kill()
    journal = json.loads(run("history", rig.config, "--json")[1])
    (episode,) = [each for each in journal["episodes"] if each["kind"] == "disagrees"]
    assert (episode["start_ns"] / 1e9, episode["unit"]) == (start.timestamp(), "bar")
    assert [action["command"] for action in episode["actions"]] == ["acknowledge", "shelve", "accept"]
    assert [(value["t_ns"] / 1e9, value["value"]) for value in journal["values"]] == [(sampled.timestamp(), "31.4")]

    await asyncio.to_thread(rig.start)
    await tab.goto(rig.status()["service"]["url"])
    await reads(tab, "#shelves", "is shelved until")
    await reads(tab, "#history-episodes", "Ann (page): accept")
    await tab.fill("#entry-form [name=value]", "-2")
    await tab.fill("#entry-form [name=at]", f"{sampled + STEP:%Y-%m-%dT%H:%M}")
    assert await tab.is_hidden("#entry-button")
    pasted = await tab.inner_text("#entry-command .command")
    path = f"{Path(sys.executable).parent}{pathsep}{environ['PATH']}"
    subprocess.run(pasted, shell=True, check=True, cwd="/", env=environ | {"PATH": path})
    listed = [line.split("\t") for line in run("ctl", rig.config, "values", "assay")[1].splitlines()]
    assert [(int(t_ns) / 1e9 - sampled.timestamp(), float(value)) for t_ns, _, value in listed] == [(0, 31.4), (60, -2)]
