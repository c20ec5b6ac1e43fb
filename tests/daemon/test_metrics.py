"""Metrics are a public interface: a golden scrape, the docs and the deployment files are all held to the daemon's."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.live_rig import fetch

ROOT = Path(__file__).parents[2]
GOLDEN = Path(__file__).with_name("golden_scrape.txt")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def outline(scrape):
    """Our own lines, without the values or the release."""
    lines = [re.sub(r'version=".*"', "version", line) for line in scrape.splitlines() if "coincide_" in line]
    return [line if line.startswith("#") else line.rpartition(" ")[0] for line in lines]


@pytest.mark.slow
def test_the_series_are_those_of_the_golden_scrape_whatever_has_happened(daemon):
    daemon.send([b"a", b"not msgpack"])
    daemon.wait_for(lambda: 'rejected_total{reason="malformed",sensor="a"} 1.0' in daemon.get("/metrics")[1])
    assert outline(daemon.get("/metrics")[1]) == GOLDEN.read_text().splitlines()


@pytest.mark.slow
def test_the_docs_list_every_metric_with_its_labels_and_meaning(daemon):
    families = [f for f in text_string_to_metric_families(daemon.get("/metrics")[1]) if f.name.startswith("coincide_")]
    rows = {f"| `{f.samples[0].name}` | {', '.join(f.samples[0].labels)} | {f.documentation} |" for f in families}
    assert {
        row for row in (ROOT / "docs/metrics.md").read_text().splitlines() if row.startswith("| `coincide_")
    } == rows


@pytest.mark.slow
@needs("promtool")
def test_promtool_accepts_a_scrape(daemon):
    check = ["promtool", "check", "metrics"]
    done = subprocess.run(check, input=daemon.get("/metrics")[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.long
@needs("prometheus")
def test_a_real_prometheus_answers_every_query_of_the_dashboard_and_knows_every_metric_of_the_alerts(daemon, tmp_path):
    target = daemon.status()["service"]["url"].removeprefix("http://")
    job = {"job_name": "coincide", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (tmp_path / "config").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def answer(query):
        query = query.replace("$instance", target).replace("$__rate_interval", "1m")
        with suppress(OSError):
            code, text = fetch(f"http://{address}/api/v1/query?{urlencode({'query': query})}")
            assert code in (200, 503), text
            return code == 200 and json.loads(text)["data"]["result"]

    panels = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    queries += re.findall(r"\b(?:coincide|process)_\w+", (ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert daemon.ctl("checkpoint").exit_code == 0
    options = [f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"]
    with subprocess.Popen(["prometheus", *options, f"--web.listen-address={address}"]) as prometheus:
        try:
            daemon.wait_for(lambda: answer("rate(coincide_rows_total[1m])"))
            assert [query for query in queries if not answer(query)] == []
        finally:
            prometheus.kill()
