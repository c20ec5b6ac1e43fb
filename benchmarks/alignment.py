"""Pairs found, pairs wrong and speed, beside ROS's message_filters on the same streams: python -m benchmarks.alignment.

ROS comes from Debian's python3-message-filters. Speeds are in CPU time, and leave out building the messages.
"""

import json
import subprocess
import time
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from coincide.adapters.recordings import Recording
from coincide.config import RigConfig
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.values import NS_PER_S, Block, to_ns
from coincide.simulation import vector_rig

PERIOD_NS = 10_000_000
TOLERANCE_S = 0.01
ROS_QUEUE = 10


class Case(NamedTuple):
    name: str
    block: int = 1
    jitter_s: float = 0.002
    loss: float = 0.02
    late_s: float = 0.0
    ros_queue: int = ROS_QUEUE


CASES = [
    Case("A sample a message"),
    Case("One stream 200 ms late", late_s=0.2),
    Case("32 samples a message", block=32),
    Case("The same, ROS's queue at 64", block=32, ros_queue=64),
    Case("Equal stamps, a sample a message", jitter_s=0, loss=0),
    Case("Equal stamps, 32 a message, queue at 64", block=32, jitter_s=0, loss=0, ros_queue=64),
]


def streams(case, samples, seed):
    """The messages as (arrival, sensor, stamps), in order, and for each sensor the true tick of each stamp."""
    rng = np.random.default_rng(seed)
    messages = []
    ticks = []
    for sensor in range(2):
        kept = np.flatnonzero(rng.random(samples) >= case.loss)
        t_ns = NS_PER_S + kept * PERIOD_NS + rng.normal(0, to_ns(case.jitter_s), len(kept)).astype(np.int64)
        ticks.append(dict(zip(t_ns.tolist(), kept.tolist(), strict=True)))
        blocks = np.split(np.sort(t_ns), range(case.block, len(t_ns), case.block))
        messages += [(int(block[-1]) + sensor * to_ns(case.late_s), sensor, block) for block in blocks]
    return sorted(messages, key=lambda message: message[0]), ticks


def drive(timeline, messages):
    """The tuples, and the CPU time that they took."""
    runs = []
    began = time.process_time()
    for now_ns, name, block in messages:
        while timeline.deadline_ns is not None and timeline.deadline_ns < now_ns:
            runs += timeline.advance(timeline.deadline_ns)
        timeline.push(name, block, now_ns)
        runs += timeline.advance(now_ns)
        timeline.digest(now_ns)
    return runs + timeline.finish(), time.process_time() - began


def ours(messages):
    config = RigConfig(sensors={"a": {}, "b": {}}, align={"tolerance_s": TOLERANCE_S})
    blocks = [(now_ns, "ab"[sensor], Block(t_ns, t_ns)) for now_ns, sensor, t_ns in messages]
    runs, cpu_s = drive(Timeline(config, stamps_only=True), blocks)
    pairs = []
    for a, b in (run.sensors.values() for run in runs if len(run.sensors) == 2):
        both = a.present & b.present
        pairs += zip(a.t_ns[both].tolist(), b.t_ns[both].tolist(), strict=True)
    return {"pairs": pairs, "cpu_s": cpu_s}


def ros(messages, queue, python):
    singles = [(sensor, stamp) for _, sensor, t_ns in messages for stamp in t_ns.tolist()]
    job = json.dumps({"slop_s": TOLERANCE_S, "queue": queue, "messages": singles})
    script = Path(__file__).with_name("ros_synchronizer.py")
    return json.loads(subprocess.run([python, script], input=job, text=True, stdout=subprocess.PIPE, check=True).stdout)


def scores(pairs, ticks):
    right = sum(ticks[0][a] == ticks[1][b] for a, b in pairs)
    possible = len(set(ticks[0].values()) & set(ticks[1].values()))
    return f"{right / possible:.2%}", f"{1 - right / len(pairs):.2%}" if pairs else "-"


def matching(samples, seed, python, repeats):
    print("| Streams | Found | ROS | Wrong | ROS | Pairs a second | Times ROS |\n|---|---|---|---|---|---|---|")
    for case in CASES:
        messages, ticks = streams(case, samples, seed)
        in_turn = [(ours(messages), ros(messages, case.ros_queue, python)) for _ in range(repeats)]
        one, other = (min(results, key=itemgetter("cpu_s")) for results in zip(*in_turn, strict=True))
        found, wrong = zip(scores(one["pairs"], ticks), scores(other["pairs"], ticks), strict=True)
        speed = f"{len(one['pairs']) / one['cpu_s']:,.0f}", f"{other['cpu_s'] / one['cpu_s']:.1f}"
        print("|", " | ".join([case.name, *found, *wrong, *speed]), "|", flush=True)


def tags(count, rows, period_s, blank, seed):
    """A config, and the blocks of one-channel sensors that share their stamps but for blank cells."""
    rng = np.random.default_rng(seed)
    t_ns = (470_000 + np.arange(rows)) * period_s * NS_PER_S
    kept = {f"tag{i:04}": rng.random(rows) >= blank for i in range(count)}
    blocks = {name: Block(t_ns[rows], rng.normal(size=(rows.sum(), 1))) for name, rows in kept.items()}
    return RigConfig(sensors={name: {} for name in blocks}), blocks


def scale(seed):
    print("| Sensors | Live at 1 Hz, a message | A year of hourly rows | With 2% of cells blank |\n|---|---|---|---|")
    for count in 5, 50, 500:
        config, blocks = tags(count, 100 + 10_000 // count, 1, 0, seed)
        singles = [
            (t_ns.item(i), name, Block(t_ns[i : i + 1], data[i : i + 1]))
            for name, (t_ns, data, _) in blocks.items()
            for i in range(len(t_ns))
        ]
        cells = [f"{1e6 * drive(Timeline(config), sorted(singles, key=itemgetter(0)))[1] / len(singles):.0f} µs"]
        for blank in 0, 0.02:
            config, blocks = tags(count, 8760, 3600, blank, seed)
            timeline = Timeline(config)
            began = time.process_time()
            for _ in Recording.of(config, blocks).drive(timeline, timeline.step):
                pass
            cells.append(f"{time.process_time() - began:.1f} s")
        print("|", " | ".join([str(count), *cells]), "|", flush=True)


def offsets(seeds=range(5), duration_s=300):
    print("| Seed | Clock ahead | Found after | Error at the end |\n|---|---|---|---|")
    for seed in seeds:
        rig = vector_rig(seed, duration_s)
        ahead_s = np.random.default_rng(seed).uniform(0.3, 2)
        timeline = Timeline(rig.config(sensors={"b": {"offset_s": "auto"}}))
        messages = [
            (now_ns, name, block._replace(t_ns=block.t_ns + to_ns(ahead_s) * (name == "b")))
            for now_ns, blocks in rig.arrivals(0.1)
            for name, block in blocks.items()
        ]
        drive(timeline, messages)
        found = next((f"{e.t_ns / NS_PER_S:.0f} s" for e in timeline.take_events() if e.kind == "offset"), "never")
        error_s = timeline.status().sensors["b"].offset_s + ahead_s
        print(f"| {seed} | {ahead_s:.3f} s | {found} | {1e3 * error_s:+.1f} ms |", flush=True)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["matching", "scale", "offsets"]))
@click.option("--samples", default=20_000, show_default=True, help="For each stream.")
@click.option("--repeats", default=3, show_default=True, help="Each matcher's fastest run counts.")
@click.option("--seed", default=0, show_default=True)
@click.option("--ros-python", default="/usr/bin/python3", show_default=True, help="A Python with message_filters.")
def main(parts, samples, repeats, seed, ros_python):
    if "matching" in parts or not parts:
        matching(samples, seed, ros_python, repeats)
    if "scale" in parts or not parts:
        scale(seed)
    if "offsets" in parts or not parts:
        offsets()


if __name__ == "__main__":
    main()
