import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from coincide.config import load_config

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def complaints(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    return done.returncode, done.stderr


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/coincide.service").read_text()
    (tmp_path / "coincide.service").write_text(unit.replace("/opt/coincide/bin/coincide", sys.executable))
    status, warnings = complaints("systemd-analyze", "verify", tmp_path / "coincide.service")
    assert status == 0
    assert "coincide.service" not in warnings


def test_the_alert_rules_pass_their_own_tests():
    assert complaints("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml") == (0, "")
    assert complaints("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml") == (0, "")


def test_every_alert_has_a_test_and_an_entry_in_the_operations_page():
    def alerts(path):
        return set(re.findall(r"\bCoincide[A-Z]\w+", path.read_text()))

    rules = alerts(DEPLOY / "prometheus/alerts.yml")
    assert rules
    assert rules == alerts(DEPLOY / "prometheus/alerts_test.yml") == alerts(ROOT / "docs/operations.md")


@pytest.mark.parametrize("path", ["rig.toml", "kubernetes/rig.toml"])
def test_the_configs_load_and_keep_their_state_on_the_volume(path):
    assert load_config(DEPLOY / path).state_dir.is_relative_to("/var/lib/coincide")


def test_the_container_files_refer_to_files_that_exist():
    copied = re.findall(r"^COPY (?!--from)(.*) \S+$", (DEPLOY / "docker/Dockerfile").read_text(), re.MULTILINE)
    mounted = re.findall(r"- (\.\./\S+?):", (DEPLOY / "docker/compose.yaml").read_text())
    paths = [ROOT / name for line in copied for name in line.split()] + [DEPLOY / "docker" / name for name in mounted]
    assert len(paths) > 5
    assert [path for path in paths if not path.exists()] == []


def test_the_pod_has_the_job_label_that_the_alerts_need():
    (job,) = set(re.findall(r'job="(\w+)"', (DEPLOY / "prometheus/alerts.yml").read_text()))
    assert re.search(rf"^ +job: {job}\b", (DEPLOY / "kubernetes/daemon.yaml").read_text(), re.MULTILINE)
