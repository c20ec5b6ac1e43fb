"""Against servers that share no code with our clients: node-opcua, Aedes, Eclipse Tahu's edge node, and ROS 2."""

import asyncio
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from coincide.adapters.live import reconnecting
from coincide.config import load_config
from tests.adapters.live.servers import (
    INSTALLED,
    flood,
    free_port,
    link_of,
    needs_node_servers,
    needs_openssl,
    node_script,
    run,
    run_confined,
)
from tests.adapters.wire.rig import decoded, listening, until
from tests.docs.examples import blocks
from tests.docs.references import DOCS

pytestmark = pytest.mark.slow

ROS_PYTHON = INSTALLED / "ros/bin/python"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(reconnecting, "LAST_RETRY_S", 0.25)


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    """A test that restarts it leaves its namespaces in this order."""
    folder = tmp_path_factory.mktemp("controller")
    port = free_port()
    with node_script("opcua_server.cjs", port, folder, home=folder) as start:
        start("urn:line1 urn:line2")
        yield SimpleNamespace(start=start, folder=folder, endpoint=f"opc.tcp://127.0.0.1:{port}")


@needs_node_servers
async def test_an_index_follows_its_namespace_over_a_restart(controller, caplog):
    topics = {"by_index": "ns=2;s=Tag0", "by_uri": "nsu=urn:line2;s=Tag0"}
    with listening({name: {"connect": controller.endpoint, "topic": each} for name, each in topics.items()}) as kept:
        await until(lambda: all(map(kept.count, topics)))
        await asyncio.to_thread(controller.start, "urn:line2 urn:line1")
        await until(lambda: min(map(kept.count, topics)) > 1)
        await asyncio.to_thread(controller.start, "urn:line2")
        await until(lambda: "ns=2;s=Tag0 of urn:line1" in (kept.reception["by_index"].last_problem or ""))
    controller.start("urn:line1 urn:line2")
    assert (set(kept.data("by_index")), set(kept.data("by_uri"))) == ({1}, {2})
    assert "has moved ns=2;s=Tag0 to ns=3" in caplog.text


@needs_node_servers
async def test_init_writes_uris_and_the_servers_limits_and_revisions_are_heeded(controller, tmp_path, caplog):
    words = ("init", controller.endpoint, "--topic", "ns=3;s=Line", "--out", tmp_path / "rig.toml", "--listen", 0)
    status, output = await asyncio.to_thread(run, *words)
    assert status == 0, output
    sensors = load_config(tmp_path / "rig.toml").model_dump(exclude_unset=True)["sensors"]
    assert (len(sensors), sensors["Slow"]["topic"]) == (61, "nsu=urn:line2;s=Slow")
    sensors["Slow"]["rate_hz"] = 50
    with listening(sensors) as kept:
        await until(lambda: all(map(kept.count, sensors)) and link_of(kept)["revised"])
        link = link_of(kept)
    revision = "the server samples it at 1 Hz, and not at the 50 Hz asked for"
    assert (link["reopened"], link["revised"], revision in caplog.text) == (0, {"Slow": revision}, True)


@needs_node_servers
@needs_openssl
async def test_a_certificate_that_is_not_yet_trusted_is_explained(controller, tmp_path):
    subprocess.run(["sh", "-ec", blocks(DOCS / "opcua.md", "sh")[1]], cwd=tmp_path, check=True, capture_output=True)
    login = {"certificate": tmp_path / "client.pem", "private_key": tmp_path / "client.key"}
    login["server_certificate"] = controller.folder / "pki/own/certs/certificate.pem"
    with listening({"a": {"connect": controller.endpoint, "topic": "ns=2;s=Tag0"} | login}) as kept:
        await until(lambda: kept.reception["a"].last_problem)
        assert "client.pem, to those that it trusts" in kept.reception["a"].last_problem
        for refused in list((controller.folder / "pki/rejected").iterdir()):
            shutil.move(refused, controller.folder / "pki/trusted/certs")
        await until(lambda: kept.count("a"))


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    port = free_port()
    with node_script("sparkplug_plant.cjs", port, home=tmp_path_factory.mktemp("plant")) as tell:
        tell()
        flow = {"connect": f"mqtt://127.0.0.1:{port}", "topic": "spBv1.0/plant/NDATA/edge", "metric": "Flow Control/PV"}
        yield SimpleNamespace(tell=tell, port=port, flow=flow)


@needs_node_servers
def test_init_lists_the_metrics_of_a_node_that_compresses(plant, tmp_path):
    status, output = run("init", plant.flow["connect"], "--out", tmp_path / "rig.toml", "--listen", 2)
    assert status == 0, output
    assert [sensor.metric for sensor in load_config(tmp_path / "rig.toml").sensors.values()] == ["Flow Control/PV"]


@needs_node_servers
@pytest.mark.parametrize(("rebirth", "cause"), [(True, "may not publish NCMD"), (False, "rebirth = false, so")])
async def test_a_login_that_only_reads_costs_no_other_sensor(plant, rebirth, cause):
    login = {"connect": plant.flow["connect"], "username": "reader"}
    with listening({"flow": plant.flow | login | {"rebirth": rebirth}, "level": login}) as kept:
        await until(lambda: cause in (kept.reception["flow"].last_problem or ""))
        flood(plant.port, "level", [b'{"t": 1, "data": 5}'])
        plant.tell("", waits=False)
        await until(lambda: kept.count("level") and kept.count("flow") > 2)
        assert (link_of(kept)["reopened"], kept.reception["level"].last_problem) == (0, None)
    assert set(kept.data("flow")) == {2.5}


@pytest.mark.skipif(not ROS_PYTHON.exists(), reason="needs .ci/servers")
def test_the_manuals_ros_bridge_reads_joints_without_velocity_in_any_order(tmp_path):
    (tmp_path / "bridge.py").write_text(blocks(DOCS / "ros2.md", "python")[0])
    robot = Path(__file__).with_name("independent") / "ros_robot.py"
    # Shared memory would reach beyond the network namespace.
    environment = {"ROS_HOME": str(tmp_path), "PYTHONPATH": "", "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
    printed = run_confined(ROS_PYTHON, robot, tmp_path / "bridge.py", **environment)
    kept = decoded([list(map(bytes.fromhex, line.split())) for line in printed.splitlines()], topic="joints")
    assert kept.data("a").tolist() == [[1, 2]] * 4
    assert set(kept.t_ns("a") // 10**9 % 2) == {0, 1}
