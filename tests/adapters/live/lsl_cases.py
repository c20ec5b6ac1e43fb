"""Against real outlets and inlets. `test_lsl.py` runs these, in a network namespace."""

import json
import socket
from contextlib import closing

import pytest

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    pytest.skip("LSL would reach the network from here", allow_module_level=True)

import numpy as np
import pylsl
import zmq

from coincide.adapters.live import lsl
from coincide.adapters.live.clock import unix_ns
from coincide.adapters.live.lsl_library import check_config, epoch_ns
from coincide.config import RigConfig, load_config
from coincide.daemon.output_publisher import OutputPublisher
from coincide.errors import UserError
from coincide.fusion.events import Event, EventKind
from tests.adapters.live.servers import follow_page, link_of, repeating, wait_for
from tests.adapters.wire.rig import listening, until
from tests.adapters.wire.test_output import rows

LSL = {"connect": "lsl://"}


def outlet(name, kind="EEG", labels=("C3", "Cz", "C4"), rate_hz=100, form="float32", source_id=""):
    info = pylsl.StreamInfo(name, kind, len(labels), rate_hz, form, source_id)
    info.set_channel_labels(list(labels))
    info.set_channel_units("microvolts")
    return pylsl.StreamOutlet(info)


async def linked(kept, *outlets):
    await until(lambda: all(each.have_consumers() for each in outlets) and not link_of(kept)["problem"])


async def test_streams_by_name_and_type_come_whole_and_on_unix_time():
    sensors = {
        "eeg": LSL | {"topic": "Amp"},
        "motor": LSL | {"topic": "Amp", "value_fields": ["C4", "C3"]},
        "task": LSL | {"match": {"type": "Markers"}, "role": "label"},
    }
    with listening(sensors) as kept:
        await until(lambda: kept.reception["eeg"].lapsed)
        amp, markers = outlet("Amp"), outlet("Stimuli", "Markers", ["marker"], 0, "string")
        await linked(kept, amp, markers)
        began_ns, began_s = unix_ns(), pylsl.local_clock()
        samples, times_s = np.arange(7500, dtype=np.float32).reshape(-1, 3), began_s + np.arange(2500) / 100
        amp.push_chunk(samples, times_s.tolist())
        for marker in ("left", "cue é"):
            markers.push_sample([marker], began_s)
        await until(lambda: (kept.count("eeg"), kept.count("motor"), kept.count("task")) == (2500, 2500, 2))
    assert (kept.reception["motor"].channels, kept.reception["motor"].units) == (["C4", "C3"], ["microvolts"] * 2)
    assert np.array_equal(kept.data("eeg"), samples)
    assert np.array_equal(kept.data("motor"), samples[:, [2, 0]])
    assert np.allclose((kept.t_ns("eeg") - epoch_ns()) / 1e9, times_s, rtol=0, atol=1e-3)
    assert began_ns - 10**6 < kept.t_ns("eeg")[0] < unix_ns()
    assert (kept.data("task").tolist(), len(set(kept.t_ns("task")))) == (["left", "cue é"], 1)


async def test_wrong_and_shared_names_are_refused_with_what_is_there():
    twins = [outlet("Twin", source_id=source_id) for source_id in ("one", "two")]
    sensors = {
        "both": LSL | {"topic": "Twin"},
        "none": LSL | {"topic": "Twine"},
        "second": LSL | {"topic": "Twin", "match": {"source_id": "two"}},
        "typo": LSL | {"topic": "Twin", "match": {"source_id": "two"}, "value_fields": ["c4"]},
    }
    with listening(sensors) as kept:
        await until(
            lambda: twins[1].have_consumers() and all(kept.reception[name].lapsed for name in ("both", "none", "typo"))
        )
    assert not twins[0].have_consumers()
    assert f"{socket.gethostname()} (source_id 'one')" in kept.reception["both"].last_problem
    assert "These were seen: 'Twin' of type 'EEG'" in kept.reception["none"].last_problem
    assert "Did you mean 'C4'" in kept.reception["typo"].last_problem


async def test_a_lost_stream_is_reported_and_found_again_and_gaps_are_counted():
    with listening({"Amp2": LSL}) as kept:
        for turn in (1, 2):
            amp = outlet("Amp2", source_id="same")
            await linked(kept, amp)
            for at_s in (0, 3):
                before = kept.count("Amp2")
                amp.push_sample([turn] * 3, 1000.0 + at_s)
                await until(lambda before=before: kept.count("Amp2") > before)
            del amp
            await until(lambda: kept.reception["Amp2"].lapsed)
    assert kept.reception["Amp2"].lost_messages == 2 * 299


async def test_a_silent_stream_is_kept(monkeypatch):
    monkeypatch.setattr(lsl, "SILENCE_S", 0.02)
    confirmed, confirm = [], lsl.Client._confirm

    async def counted(*arguments):
        confirmed.append(await confirm(*arguments))

    monkeypatch.setattr(lsl.Client, "_confirm", counted)
    _markers = outlet("Quiet", "Markers", ["marker"], 0, "string")
    with listening({"Quiet": LSL | {"role": "label"}}) as kept:
        await until(lambda: len(confirmed) >= 2)
    assert not kept.reception["Quiet"].lapsed


async def test_the_clock_correction_is_added_once_and_never_turns_time_back(monkeypatch):
    correction_s = [500.0]
    monkeypatch.setattr(pylsl.StreamInlet, "time_correction", lambda *_: correction_s[0])
    amp = outlet("Far", rate_hz=2000)
    with listening({"Far": LSL}) as kept:
        await linked(kept, amp)
        times_s = 10 + np.arange(8000) / 2000
        for part in np.split(times_s, 2):
            amp.push_chunk(np.zeros((4000, 3)), part.tolist())
            await until(lambda part=part: kept.count("Far") > round((part[-1] - 10) * 2000))
            correction_s[0] -= 0.001
    added_s = (kept.t_ns("Far") - epoch_ns()) / 1e9 - times_s
    assert np.allclose(added_s[[0, -1]], [500, 499.999], rtol=0, atol=1e-6)
    assert np.diff(kept.t_ns("Far")).min() > 499_000


def test_rows_and_events_can_be_recorded():
    def inlet_of(name):
        inlet = pylsl.StreamInlet(pylsl.resolve_byprop("name", name, timeout=60)[0])
        inlet.open_stream(60)
        return inlet

    output = {"bind": "tcp://127.0.0.1:*", "lsl": "rig"}
    with zmq.Context() as context:
        with pytest.raises(UserError, match="allow_insecure"):
            OutputPublisher(RigConfig(output=output), context, "run1")
        config = RigConfig(output=output, security={"allow_insecure": True})
        with closing(OutputPublisher(config, context, "run1")) as publisher:
            columns = {
                "variable.slow": np.float32([1, 2]),
                "readout.lab": np.array([1e7 + 0.01, 2]),
                "readout.state": np.array(["a", "b"]),
            }
            batch = rows(2, unix_ns())._replace(columns=columns)
            publisher.rows(batch)
            inlets = {
                family: inlet_of(f"rig{family}") for family in ("", "-variables", "-readouts", "-labels", "-events")
            }
            batch = batch._replace(t_ns=batch.t_ns + np.array([10**6, 10**8]))
            publisher.rows(batch)
            publisher.event(Event(int(batch.t_ns[1]), EventKind.STALE, "a"))
            last_s, heard = (batch.t_ns[1] - epoch_ns()) / 1e9, {}
            for family, inlet in inlets.items():
                heard[family] = wait_for(lambda inlet=inlet: (got := inlet.pull_sample(1))[1] == last_s and got[0])
            assert inlets[""].info(60).get_channel_labels() == [*(f"z[{at}]" for at in range(16)), "agreement"]
            assert inlets["-readouts"].info(60).get_channel_labels() == ["readout.lab"]
    assert json.loads(heard.pop("-events")[0])["kind"] == "stale"
    assert heard == {"": [*range(16, 32), 1], "-variables": [2], "-readouts": [2], "-labels": ["b"]}


def test_the_manual(tmp_path):
    outlets = [outlet(name, labels=("C3", "Cz", "C4", "Pz"), rate_hz=20) for name in ("Amp-EEG", "Amp-EMG", "Other")]
    _markers = outlet("Amp-Markers", "Markers", ["marker"], 0, "string")
    with repeating(lambda count: [each.push_sample([count] * 4) for each in outlets]):
        printed, tuples = follow_page("lsl.md", tmp_path)
    assert "C3 [microvolts]" in printed[0]
    roles = {name: sensor.role for name, sensor in load_config(tmp_path / "rig.toml").sensors.items()}
    assert roles == {"Amp-EEG": "input", "Amp-EMG": "input", "Amp-Markers": "label"}
    assert len(tuples["t_ns.Amp-EEG"]) > 3


@pytest.mark.parametrize(
    "text",
    [
        None,
        "# mine\n[lab]\nSessionID = a",
        "[multicast]\nResolveScope = machine ; only here",
        "[multicast]\nResolveScope = machine\nResolveScope = site",
        "[multicast]\nresolvescope = machine",
        "[lab]\nResolveScope = machine",
    ],
)
def test_a_config_that_liblsl_would_pass_over_is_refused(tmp_path, text):
    if text:
        (tmp_path / "lsl.cfg").write_text(text)
    with pytest.raises(UserError, match="LSLAPICFG"):
        check_config(tmp_path / "lsl.cfg")


def test_keys_that_only_look_like_the_confining_ones_pass(tmp_path):
    keys = "LinkAddresses = {}\nSiteAddresses = {}\nMachineAddresses = {}\nIPv6MulticastGroup = x"
    (tmp_path / "lsl.cfg").write_text(f"; mine\n[multicast]\n{keys}\n[lab]\nResolveOverTCP = 1\n")
    check_config(tmp_path / "lsl.cfg")
