"""LSL multicasts and listens on every interface, so its tests run in a network namespace that has only loopback."""

import sys
from pathlib import Path

import pytest

from tests.adapters.live.servers import run_confined
from tests.docs.examples import blocks
from tests.docs.references import DOCS


@pytest.mark.slow
@pytest.mark.long
def test_in_a_network_namespace(tmp_path):
    (tmp_path / "lsl.cfg").write_text(blocks(DOCS / "lsl.md", "ini")[0])
    cases = Path(__file__).with_name("lsl_cases.py")
    run_confined(sys.executable, "-m", "pytest", "-q", "--tb=short", cases, LSLAPICFG=str(tmp_path / "lsl.cfg"))
