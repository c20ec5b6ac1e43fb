import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from coincide.config import load_config

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PATH = os.pathsep.join([str(ROOT / ".servers/deploy/bin"), str(Path(sys.executable).parent), os.environ["PATH"]])


def run(program, *arguments):
    found = shutil.which(program, path=PATH)
    if not found:
        pytest.skip(f"{program} is not installed")
    return subprocess.run([found, *arguments], capture_output=True, text=True)


def complaints(program, *arguments):
    done = run(program, *arguments)
    return done.returncode, done.stderr + (done.stdout if done.returncode else "")


def manifests(folder):
    done = run("kubectl", "kustomize", DEPLOY / folder)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/coincide.service").read_text()
    (tmp_path / "coincide.service").write_text(unit.replace("/opt/coincide/bin/coincide", sys.executable))
    status, warnings = complaints("systemd-analyze", "verify", tmp_path / "coincide.service")
    assert status == 0
    assert "coincide.service" not in warnings


def test_the_unit_waits_for_the_clock():
    unit = (DEPLOY / "systemd/coincide.service").read_text()
    assert re.findall(r"^(\w+)=.*time-sync\.target", unit, re.MULTILINE) == ["Wants", "After"]


@pytest.mark.parametrize("path", ["deploy/docker/Dockerfile", "docs/deployment.md"])
def test_every_extra_is_installed(path):
    assert re.findall(r"pip install -c constraints.txt (.*)", (ROOT / path).read_text()) == ['".[all]"']


def test_the_container_files_pass_their_linters():
    assert complaints("hadolint", DEPLOY / "docker/Dockerfile") == (0, "")
    assert complaints("docker-compose", "--file", DEPLOY / "docker/compose.yaml", "config", "--quiet") == (0, "")


@pytest.mark.slow
def test_the_manifests_fit_the_schemas_of_kubernetes(tmp_path):
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(manifests("kubernetes") + manifests("kubernetes/fleet")))
    assert complaints("kubernetes-validate", "--strict", tmp_path / "all.yaml") == (0, "")


def test_the_rigs_of_a_fleet_share_one_gpu_and_every_pod_has_the_certificates():
    fleet = manifests("kubernetes/fleet")
    names = {each["metadata"]["name"]: each for each in fleet}
    workloads = [each for each in fleet if each["kind"] in ("Deployment", "CronJob")]
    pods = [each["spec"].get("jobTemplate", each)["spec"]["template"]["spec"] for each in workloads]
    assert len(pods) == 6
    assert sum(pod["containers"][0]["resources"]["limits"].get("nvidia.com/gpu", 0) for pod in pods) == 1
    for pod in pods:
        assert pod["containers"][0]["volumeMounts"][-1]["mountPath"] == "/etc/dask"
        assert "tls.yaml" in names[pod["volumes"][-1]["projected"]["sources"][0]["configMap"]["name"]]["data"]
    services = [each["metadata"]["name"] for each in fleet if each["kind"] == "Service"]
    for rig in DEPLOY.glob("kubernetes/fleet/*/rig.toml"):
        assert load_config(rig).learning.scheduler in [f"tls://{service}:8786" for service in services]


@pytest.mark.slow
def test_the_alert_rules_pass_their_own_tests():
    assert complaints("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml") == (0, "")
    assert complaints("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml") == (0, "")


def test_every_alert_has_a_test_and_an_entry_in_the_operations_page():
    def alerts(path):
        return set(re.findall(r"\bCoincide[A-Z]\w+", path.read_text()))

    rules = alerts(DEPLOY / "prometheus/alerts.yml")
    assert rules
    assert rules == alerts(DEPLOY / "prometheus/alerts_test.yml") == alerts(ROOT / "docs/operations.md")


@pytest.mark.parametrize("path", sorted(DEPLOY.rglob("rig.toml")), ids=lambda path: path.parent.name)
def test_the_configs_load_and_keep_their_state_on_the_volume(path):
    assert load_config(path).state_dir.is_relative_to("/var/lib/coincide")


def test_the_container_files_refer_to_files_that_exist():
    copied = re.findall(r"^COPY (?!--from)(.*) \S+$", (DEPLOY / "docker/Dockerfile").read_text(), re.MULTILINE)
    mounted = re.findall(r"- (\.\./\S+?):", (DEPLOY / "docker/compose.yaml").read_text())
    paths = [ROOT / name for line in copied for name in line.split()] + [DEPLOY / "docker" / name for name in mounted]
    assert len(paths) > 5
    assert [path for path in paths if not path.exists()] == []


def test_the_pod_has_the_job_label_that_the_alerts_need():
    (job,) = set(re.findall(r'job="(\w+)"', (DEPLOY / "prometheus/alerts.yml").read_text()))
    assert re.search(rf"^ +job: {job}\b", (DEPLOY / "kubernetes/daemon/daemon.yaml").read_text(), re.MULTILINE)
