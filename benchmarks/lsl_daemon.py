"""Whether the daemon holds 64 channels at 2 kHz from LSL while it learns, and publishes its rows to LSL.

Run it in a network namespace: `unshare -rn sh -c 'ip link set lo up; python -m benchmarks.lsl_daemon'`.
"""

import socket
import sys
import time

import numpy as np

from benchmarks.live_rig import LiveRig
from coincide.daemon.control import ask

SECONDS = 40
CHUNK_S = 0.02
STREAMS = {"eeg": (64, 2000), "motion": (8, 100)}


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(__doc__)
    import pylsl

    rng = np.random.default_rng(0)
    mixing = {name: rng.normal(size=(2, channels)) for name, (channels, _) in STREAMS.items()}
    outlets = {
        name: pylsl.StreamOutlet(pylsl.StreamInfo(name, "", *form, "float32", "")) for name, form in STREAMS.items()
    }
    settings = [f'sensors.{name}.connect = "lsl://"' for name in STREAMS]
    with LiveRig([], *settings, 'output.lsl = "rig"', "security.allow_insecure = true") as rig:
        rig.start()
        rig.wait_for(lambda: all(outlet.have_consumers() for outlet in outlets.values()))
        rig.wait_for(lambda: ask(rig.state_dir, "status")["service"]["learner"]["up"])
        resolver = pylsl.ContinuousResolver("name", "rig")
        inlet = None
        rows = 0
        began_s = pylsl.local_clock()
        for chunk in range(round(SECONDS / CHUNK_S)):
            time.sleep(max(began_s + (chunk + 1) * CHUNK_S - pylsl.local_clock(), 0))
            for name, (channels, rate_hz) in STREAMS.items():
                times_s = chunk * CHUNK_S + np.arange(round(CHUNK_S * rate_hz)) / rate_hz
                hidden = np.column_stack([np.sin(7.1 * times_s + 3 * np.sin(times_s)), np.sin(11.3 * times_s**1.1)])
                samples = hidden @ mixing[name] + 0.3 * rng.normal(size=(len(times_s), channels))
                outlets[name].push_chunk(samples, (began_s + times_s).tolist())
            inlet = inlet or next((pylsl.StreamInlet(stream) for stream in resolver.results()), None)
            rows += len(inlet.pull_chunk()[1]) if inlet else 0
        time.sleep(3)
        status = ask(rig.state_dir, "status")
        rig.stop()
    for name, (_, rate_hz) in STREAMS.items():
        received = status["sensors"][name]["received"]
        dropped = sum(status["sensors"][name]["dropped"].values())
        print(f"{name}: {received:,} of {SECONDS * rate_hz:,} received, {dropped} dropped")
    print(f"{status['tuples']:,} tuples, {status['learning']['steps']:,} training steps, verdict {status['verdict']}")
    print(f"{status['service']['rows']:,} rows, {rows:,} of them heard by a late inlet")


if __name__ == "__main__":
    main()
