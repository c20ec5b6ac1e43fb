"""`ctl` on a core in this process, and what `tail` makes of read-outs."""

import json

import numpy as np
from click.testing import CliRunner
from msgspec import to_builtins

from coincide.adapters.checkpoints import read_checkpoint, write_checkpoint
from coincide.adapters.wire.trees import pack, unpack
from coincide.cli import ctl
from coincide.config import RigConfig
from coincide.daemon.commands import carry_out
from coincide.daemon.stream_clock import StreamClock
from coincide.fusion.core import Core
from coincide.fusion.values import NS_PER_S, Block, Rows
from coincide.tools.tailing import json_lines, table_lines
from tests.fusion.analysis.readouts.feed import SIGNALS

CONFIG = RigConfig.model_validate({"sensors": {"a": {}, "b": {}, "lab": {"role": "reference"}}})


def test_typed_values_need_no_model_and_outlive_a_reset_and_a_restart(tmp_path, monkeypatch):
    def ask(command, **arguments):
        request = {"command": command, **arguments}
        if command == "values":
            return {"values": to_builtins(core.analyzer.entries(request["name"]))}
        return {"message": carry_out(request, core.analyzer, None)}

    def typed(line):
        return CliRunner().invoke(ctl.command, ["rig.toml", *line.split()], catch_exceptions=False).output

    monkeypatch.setattr(ctl, "_ask", ask)
    core = Core(CONFIG)
    for second in range(40):
        for name in "ab":
            core.timeline.push(name, Block(np.array([second * NS_PER_S]), SIGNALS[name][[second]]), second * NS_PER_S)
        core.advance(second * NS_PER_S)
        core.digest(second * NS_PER_S)
        core.analyzer.read()
    assert not core.analyzer.is_worth_saving
    for second in (5, 10, 15):
        assert typed(f"value lab -{second}.5 {second * NS_PER_S}").startswith(f"lab was -{second}.5 at t_ns =")
    assert "it waits" in typed(f"value lab 7 {10**12}")
    assert "it waits" not in typed("value lab 7")
    assert "removed: 1" in typed(f"unvalue lab {10**12}")
    assert core.analyzer.is_worth_saving

    # The sensors have been silent for three hours, so only a sample from before that can be matched.
    order = {"command": "value", "name": "lab", "value": "8"}
    now_ns = (3 * 3600 + 20) * NS_PER_S
    assert carry_out(order | {"at": "now-3h"}, core.analyzer, None, now_ns) == f"lab was 8 at t_ns = {20 * NS_PER_S}."
    assert f"{now_ns}. That is later than any tuple" in carry_out(order | {"at": "now"}, core.analyzer, None, now_ns)

    typed("reset --yes")
    write_checkpoint(tmp_path / "saved", core.checkpoint())
    core = Core(CONFIG, read_checkpoint(tmp_path / "saved"))
    assert typed("values lab").splitlines()[:2] == ["5000000000\tused\t-5.5", "10000000000\tused\t-10.5"]
    assert core.status().references.readouts["lab"].quality == "untested"


def test_now_goes_on_through_an_outage_and_a_backlog():
    clock = StreamClock()
    assert clock.read(0) is None
    hour_ns = 3600 * NS_PER_S
    clock.note(10 * hour_ns, 0)
    assert clock.read(5 * hour_ns) == 15 * hour_ns
    clock.note(11 * hour_ns, 5 * hour_ns)
    assert abs(clock.read(5 * hour_ns) - 15 * hour_ns) < 2 * NS_PER_S
    clock.note(0, 6 * hour_ns)
    assert clock.read(7 * hour_ns) == hour_ns


def test_tail_shows_an_interval_and_a_label_as_text():
    z = np.zeros((2, 2), np.float32)
    columns = {"readout.lab": [np.nan, 31.4], "low.lab": [np.nan, 31], "high.lab": [np.nan, 31.8]}
    columns |= {"readout.state": ["", "007"], "confidence.state": [np.nan, 0.9]}
    rows = Rows(np.arange(2), z, z[:, 0], {}, 1, "s", 0, "shared", {key: np.array(x) for key, x in columns.items()})
    message = unpack(pack(rows.fields())) | {"topic": "embedding"}
    assert next(table_lines([message])).endswith("lab = 31.4 ± 0.4  state = 007 (90%)")
    assert [json.loads(line)["readout"] for line in json_lines([message])] == [
        {"lab": None, "state": ""},
        {"lab": 31.4, "state": "007"},
    ]
