"""The daemon's speed while it learns, beside a script that only serves: python -m benchmarks.serving [PART...].

Run it on a quiet machine, since load hurts the script more than the daemon.
"""

import os
import signal
import sys
import time

import click
import numpy as np

from benchmarks import baselines, growth, pauses
from benchmarks.live_rig import LiveRig, frames, resident_bytes
from coincide.adapters.wire.trees import unpack
from coincide.config.memory import MIB
from coincide.simulation import spinning_figures, vector_rig

SENSORS = ("a", "b")
PERIOD_NS = 1_000_000
CAMERA_HZ = 30


class Pairs:
    """Two 64-channel sensors at 1 kHz with the same stamps, which go on for as long as is asked."""

    def __init__(self):
        rig = vector_rig(0, 64, rates_hz=[1e9 / PERIOD_NS], channels=[baselines.CHANNELS], memory_s=0.05, jitter=0)
        self._data = {name: rig.streams[name].data for name in SENSORS}
        self._sent = 0

    def take(self, pairs, block=None):
        """For each moment or block of them, its stamp and both sensors' messages."""
        first = self._sent
        self._sent += pairs
        for start in range(first, self._sent, block or 1):
            numbers = np.arange(start, start + block) if block else start
            t_ns = numbers * PERIOD_NS
            yield t_ns, [frames(name, t_ns, data[numbers % len(data)]) for name, data in self._data.items()]


def whole_rows(rig):
    """For each embedding message, when it came and the stamps of its rows that no sensor is absent from."""
    for at, topic, body in list(rig.heard):
        if topic == "embedding":
            message = unpack(body)
            whole = np.ones(len(message["t_ns"]), bool)
            for estimate in message.get("sensors", {}).values():
                whole &= np.isfinite(estimate[:, 0])
            yield at, message["t_ns"][whole]


def send_paced(rig, moments, period_s):
    """Returns when each moment's last message was sent."""
    began = time.perf_counter()
    sent = []
    for number, (_, (*earlier, last)) in enumerate(moments):
        time.sleep(max(0, began + number * period_s - time.perf_counter()))
        for message in earlier:
            rig.send(message)
        sent.append(time.perf_counter())
        rig.send(last)
    return sent


def wait_for_quiet(rig, expected=0):
    """Until rows have stopped, and 99% of those expected are in. Counting them any sooner would slow the receiver."""

    def is_over():
        last_s = next((at for at, topic, _ in reversed(rig.heard) if topic == "embedding"), np.inf)
        return time.perf_counter() - last_s > 1 and sum(len(rows) for _, rows in whole_rows(rig)) >= 0.99 * expected

    rig.wait_for(is_over)


def latency_ms(rig, source, pairs):
    """The median and the 99th percentile, from sending the later sample to hearing its row."""
    moments = list(source.take(pairs))
    rig.heard.clear()
    sent = dict(zip((t_ns for t_ns, _ in moments), send_paced(rig, moments, PERIOD_NS / 1e9), strict=True))
    wait_for_quiet(rig, pairs)
    delays = [at - sent[t_ns] for at, stamps in whole_rows(rig) for t_ns in stamps.tolist() if t_ns in sent]
    return 1e3 * np.quantile(delays[pairs // 8 :], [0.5, 0.99])


def pairs_per_s(rig, source, pairs, block=None):
    """The rate through a backlog, which is queued while the receiver is stopped so that sending costs it nothing."""
    rig.process.send_signal(signal.SIGSTOP)
    for _, messages in source.take(pairs, block):
        for message in messages:
            rig.send(message)
    rig.heard.clear()
    began = time.perf_counter()
    rig.process.send_signal(signal.SIGCONT)
    wait_for_quiet(rig, pairs)
    times, stamps = zip(*whole_rows(rig), strict=True)
    done = np.cumsum([len(rows) for rows in stamps])
    nearly_all = np.searchsorted(done, 0.98 * pairs)  # the last few wait for a deadline
    return done[nearly_all] / (times[nearly_all] - began)


def launch_baseline(rig, kind):
    rig.launch([sys.executable, "-m", baselines.__name__, kind, *map(rig.endpoint, [*SENSORS, "out"])])
    time.sleep(0.5)  # it sends nothing by which to tell that the subscriber has joined


def memory_mib(rig):
    """Both processes, less the replay buffer and the learner's copy. Libraries that they share are counted twice."""
    status = rig.status()
    both = resident_bytes(rig.process.pid) + status["service"]["learner"]["memory_bytes"]
    return (both - 2 * status["learning"]["buffer_bytes"]) / MIB


def vectors(scale):
    source = Pairs()
    paced, few, many, blocked = (max(1, round(scale * size)) * 8000 for size in (1, 2, 20, 64))
    with LiveRig(SENSORS) as rig:
        launch_baseline(rig, "script")
        script_ms = latency_ms(rig, source, paced)
        script_rate = pairs_per_s(rig, source, few)
    with LiveRig(SENSORS) as rig:
        launch_baseline(rig, "bare")
        bare_rate = pairs_per_s(rig, source, many)
    with LiveRig(SENSORS) as rig:
        rig.start()
        while rig.status()["model"] < 2:
            send_paced(rig, source.take(4000, block=50), period_s=0.0125)
        wait_for_quiet(rig)
        steps = rig.status()["learning"]["steps"]
        daemon_ms = latency_ms(rig, source, paced)
        memory = memory_mib(rig)
        steps = rig.status()["learning"]["steps"] - steps
        rates = {"a sample": pairs_per_s(rig, source, many), "64 samples": pairs_per_s(rig, source, blocked, 64)}
    for size, rate in rates.items():
        yield f"Pairs a second, {size} a message", f"{rate:,.0f}", f"{script_rate:,.0f}", f"{rate / script_rate:.1f} ×"
    single = rates["a sample"]
    yield (
        "Pairs a second, beside a bare receive loop",
        f"{single:,.0f}",
        f"{bare_rate:,.0f}",
        f"{single / bare_rate:.0%}",
    )
    for name, ours, theirs in zip(("Median", "99th percentile"), daemon_ms, script_ms, strict=True):
        yield f"{name} latency at 1 kHz", f"{ours:.2f} ms", f"{theirs:.2f} ms", f"{ours / theirs:.2f} ×"
    yield "Training steps while latency was measured", str(steps), "0", ""
    yield "Memory outside the replay buffer, both processes", f"{memory:.0f} MiB", "", ""


def cameras(scale):
    for count in (2, 4):
        yield f"{count} colour cameras, 640 × 480 at {CAMERA_HZ} fps", film(count, round(scale * 15) + 1), "", ""


def film(count, seconds):
    streams = spinning_figures(0, 40, rate_hz=CAMERA_HZ, cameras=count).streams

    def moments(start_s, stop_s):
        for number in range(start_s * CAMERA_HZ, stop_s * CAMERA_HZ):
            t_ns = number * 10**9 // CAMERA_HZ
            small = {name: block.data[number % len(block.data)] for name, block in streams.items()}
            yield t_ns, [frames(name, t_ns, frame.repeat(8, axis=1).repeat(8, axis=0)) for name, frame in small.items()]

    with LiveRig(streams) as rig:
        rig.start()
        start_s = 0
        while not rig.status()["model"]:
            send_paced(rig, moments(start_s, start_s := start_s + 1), 1 / CAMERA_HZ)
        sent = send_paced(rig, moments(start_s, start_s + seconds), 1 / CAMERA_HZ)
        wait_for_quiet(rig)
        embedded = sum(int((stamps >= start_s * 10**9).sum()) for _, stamps in whole_rows(rig))
        sent_hz = (len(sent) - 1) / (sent[-1] - sent[0])
        lacking = f"{len(sent) - embedded} of {len(sent)} moments lack a frame"
        return f"{lacking}, at {sent_hz:.1f} fps; {memory_mib(rig):.0f} MiB"


PARTS = {
    "vectors": (("Work", "Daemon", "Baseline", "Ratio"), vectors),
    "cameras": (("Work", "Daemon", "", ""), cameras),
    "pauses": (pauses.COLUMNS, pauses.rows),
    "growth": (growth.COLUMNS, growth.rows),
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--scale", default=1.0, help="Make every measurement this much longer or shorter.")
def main(parts, scale):
    print(f"{os.cpu_count()} cores; load average {os.getloadavg()[0]:.1f} at the start.")
    for part in parts or PARTS:
        columns, measure = PARTS[part]
        print("", "| " + " | ".join(columns) + " |", "|---" * len(columns) + "|", sep="\n")
        for cells in measure(scale):
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
