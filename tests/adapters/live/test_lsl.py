"""LSL multicasts and listens on every interface, so its tests run in a network namespace that has only loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.examples import blocks
from tests.docs.references import DOCS


def test_in_a_network_namespace(tmp_path):
    ip = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")
    confined = ["unshare", "--map-root-user", "--net", "sh", "-ec", f'{ip} link set lo up; exec "$@"', "-"]
    if not (ip and shutil.which("unshare")) or subprocess.run([*confined, "true"], capture_output=True).returncode:
        pytest.skip("needs a network namespace")
    (tmp_path / "lsl.cfg").write_text(blocks(DOCS / "lsl.md", "ini")[0])
    cases = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("lsl_cases.py")]
    environment = os.environ | {"LSLAPICFG": str(tmp_path / "lsl.cfg")}
    done = subprocess.run([*confined, *cases], env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
