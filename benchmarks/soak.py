"""Whether the daemon can be left alone: python -m benchmarks.soak PART. Linux only.

Each part prints a table, and exits with status 1 if what should stay flat has grown or what should survive has not.
"""

import ctypes
import gc
import os
import random
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from timeit import timeit

import click
import msgpack
import numpy as np
import psutil

from benchmarks.live_rig import LAP_S, LiveRig
from coincide.config import RigConfig
from coincide.config.memory import MIB
from coincide.simulation import vector_rig

READINGS = 8
MEMORY_SLACK = 0.02
OBJECT_SLACK = 0.005
"""Some 4,000 objects. The slowest time scales go on filling for days, each up to its limit."""
FLOOD_BLOCK = 256
FLOOD_HZ = 4000
"""A drain covers at most 10 s of stamps. At a lower rate, a quick daemon holds the flood back and never sheds it."""


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--hours", default=24.0)
def day(hours):
    """A slow rig with tiny towers, through the core and its learner in one loop."""
    from coincide.fusion.lockstep import Lockstep

    rig = vector_rig(0, hours * 3600, rates_hz=(1, 0.8), channels=(24, 32), memory_s=5, loss=0.01)
    tiny = {name: {"hidden": [16]} for name in rig.streams}
    slowly = {"dims": 4, "min_lag_s": 30, "steps_per_s": 0.2, "batch_size": 64}
    config = rig.config(sensors=tiny, learning=slowly, memory={"budget_mib": 16})
    lockstep = Lockstep(config)
    readings = []
    alarms = 0
    for now_ns, blocks in rig.arrivals(step_s=5):
        for name, block in blocks.items():
            lockstep.core.timeline.push(name, block, now_ns)
        lockstep.step(now_ns)
        alarms += sum(event.kind == "disagrees" for event in lockstep.take_events())
        if now_ns / 1e9 >= (len(readings) + 1) * hours * 3600 / READINGS:
            ctypes.CDLL(None).malloc_trim(0)  # or a leak could hide in the heap that making the simulation left free
            status = lockstep.core.status().as_tree()
            so_far = {"Hours": round(now_ns / 3.6e12, 1), **progress(status), "Alarms": alarms}
            readings.append(so_far | {"Process MiB": mib(os.getpid()), "Descriptors": descriptors(os.getpid())})
    report(readings, grown(readings, "Process MiB", MEMORY_SLACK) + grown(readings, "Descriptors"))


@main.command()
@click.option("--minutes", default=80.0)
def allocations(minutes):
    """The rig of `live` in simulated time. It counts what is allocated, which a process's size shows only roughly."""
    from coincide.fusion.lockstep import Lockstep

    rig = live_rig(minutes)
    lockstep = Lockstep(rig.config(learning={"steps_per_s": 0.5}, memory={"budget_mib": 16}))
    readings = []
    for now_ns, blocks in rig.arrivals(step_s=1):
        lockstep.play(now_ns, blocks)
        lockstep.take_events()
        if now_ns / 1e9 >= (len(readings) + 1) * minutes * 60 / READINGS:
            so_far = {"Minutes": round(now_ns / 6e10), **progress(lockstep.core.status().as_tree())}
            lockstep.core.checkpoint()
            gc.collect()
            readings.append(so_far | {"Python objects": sys.getallocatedblocks(), "Allocated MiB": allocated_mib()})
    report(readings, grown(readings, "Python objects", OBJECT_SLACK) + grown(readings, "Allocated MiB", MEMORY_SLACK))


@main.command()
@click.option("--days", default=90)
def age(days):
    """The longest pause of the event loop at each age of the replay buffer, which is filled without learning."""
    from coincide.fusion.core import Core
    from coincide.fusion.time_scale import TimeScale
    from coincide.fusion.values import InputSpec, SensorBatch, Tuples

    config = RigConfig(sensors={"a": {}, "b": {}})
    t_ns = np.arange(400) * 10**8
    core = Core(config)
    time_scale = TimeScale.of(config, 10**8)
    buffer = core.analyzer.learning.coordinator.buffer
    batch = SensorBatch(InputSpec((1,)), np.zeros((400, 1), "f"), np.arange(400), t_ns)
    readings = []
    chunks_a_day = 86_400 * 10**9 // time_scale.chunk_ns
    for day in range(1, days + 1):
        for chunk in range((day - 1) * chunks_a_day, day * chunks_a_day):
            tuples = Tuples(t_ns + chunk * time_scale.chunk_ns, 0, 10**8, {"a": batch, "b": batch})
            buffer.add(tuples, time_scale)
            if (chunk + 1) % 60 == 0:  # a daemon evicts at each chunk, which is timed below
                buffer.evict()
        if day in (1, 7, 30, days):
            buffer.add(tuples._replace(segment=1), time_scale)
            chores = {"Evict": buffer.evict, "Status": lambda: core.status().as_tree(), "Checkpoint": core.checkpoint}
            pauses = {
                f"{name} ms": round(1e3 * timeit(chore, timer=time.process_time, number=1), 1)
                for name, chore in chores.items()
            }
            readings.append({"Days": day, "Chunks": len(buffer.chunks)} | pauses)
    report(readings, [key for each in readings for key in pauses if each[key] > 50])


@main.command()
@click.option("--minutes", default=48.0, help="Buffers fill for some 18, and must be full by half time.")
def live(minutes):
    """The live daemon in real time, scraped every 20 s, with each sender in turn silent for 3 s and then new."""
    streams = live_rig(minutes).streams
    with LiveRig(streams, "memory.budget_mib = 16", "checkpoint.every_s = 10") as rig:
        rig.start()
        readings = []
        sizes_mib = []
        for turn in range(int(minutes * 3)):
            start_s = 20 * turn
            restarting = "ab"[turn % 2]
            rig.senders[restarting].close()
            rig.play({name: block for name, block in streams.items() if name != restarting}, start_s, start_s + 3, 1)
            rig.restart_sender(restarting)
            rig.play(streams, start_s + 3, start_s + 20, speed=1)
            rig.heard.clear()
            series = sum(not line.startswith("#") for line in rig.get("/metrics")[1].splitlines())
            status = rig.status()
            pid = rig.process.pid
            learner = status["service"]["learner"]["pid"]
            sizes_mib.append((mib(pid), mib(learner)))
            if start_s + 20 >= (len(readings) + 1) * minutes * 60 / READINGS:
                # A single reading would depend on whether a refit has just been made.
                serving_mib, learner_mib = np.median(sizes_mib, axis=0).round(1)
                sizes_mib.clear()
                memory = {"Serving MiB": serving_mib, "Learner MiB": learner_mib}
                counts = {"Descriptors": descriptors(pid) + descriptors(learner), "Series": series}
                readings.append({"Minutes": round((start_s + 20) / 60, 1), **progress(status), **memory, **counts})
        failures = [problem for key in memory for problem in grown(readings, key, MEMORY_SLACK)]
        failures += grown(readings, "Descriptors", 0.1) + grown(readings, "Series")  # one may be mid-reconnection
        report(readings, failures + (["the exit status"] if rig.stop() else []))


@main.command()
@click.option("--seconds", default=40)
def overload(seconds):
    """Ten times the samples that the daemon can take, then a normal load, then SIGTERM in a second flood."""
    streams = vector_rig(0, LAP_S, rates_hz=[FLOOD_HZ], channels=[8], memory_s=0.05).streams
    with LiveRig(streams, "memory.budget_mib = 256", send_queue=1000) as rig:
        rig.start()
        rig.wait_for(lambda: rig.status()["model"] or rig.play_on(streams, speed=4))
        flood = Flood(rig, streams)
        with flood.at(float("inf")):
            capacity = watch(rig, flood, "As fast as it can be sent", 5)
        tenfold = 10 * capacity["Rows a second"]
        with flood.at(tenfold):
            rig.wait_for(lambda: rig.heard.clear() or shed(rig.status()))
            flooded = watch(rig, flood, "Ten times what it took", seconds)
        with flood.at(FLOOD_HZ):
            began = time.monotonic()
            calm_ns = flood.samples * 10**9 // FLOOD_HZ
            rig.wait_for(lambda: rig.heard.clear() or (rig.status()["sensors"]["a"]["newest_ns"] or 0) > calm_ns)
            print(f"Caught up {time.monotonic() - began:.1f} s after the flood.")
            calm = watch(rig, flood, "Normal again", 10)
        with flood.at(tenfold):
            time.sleep(3)
            began = time.monotonic()
            status = rig.stop()
            print(f"SIGTERM in a flood: exit status {status} after {time.monotonic() - began:.1f} s.\n")
        checks = {"recovery": calm["Rows a second"] > 0.9 * FLOOD_HZ and not calm["Messages shed"], "exit": not status}
        report([capacity, flooded, calm], [name for name, held in checks.items() if not held])


@main.command()
@click.option("--times", default=100)
def kills(times):
    """SIGKILL at a random moment of a daemon that saves without pause, and a new start after each."""
    streams = vector_rig(0, LAP_S).streams
    moments = random.Random(0)
    spaces = set()
    mid_write = 0
    with LiveRig(streams) as rig:

        def serve(*options):
            rig.heard.clear()
            rig.start(*options)
            spaces.add(rig.wait_for(lambda: rig.messages("embedding") or rig.play_on(streams, speed=4))[0]["space"])

        serve()
        rig.stop()
        for _ in range(times):
            serve("--set", "checkpoint.every_s=0.001")
            time.sleep(moments.uniform(0, 0.2))
            rig.kill()
            mid_write += any(rig.state_dir.glob("*.partial"))
        serve()
        damaged = rig.log.count("is damaged")
    outcome = {"Kills and restarts": times, "During a write": mid_write, "Damaged": damaged, "Spaces": len(spaces)}
    report([outcome], ["the state"] if damaged or len(spaces) > 1 else [])


class Flood:
    """Sends blocks from a thread, at any rate and with rising stamps."""

    def __init__(self, rig, streams):
        self._rig = rig
        self._streams = streams
        self.samples = rig.played_s * FLOOD_HZ

    @contextmanager
    def at(self, samples_per_s):
        over = threading.Event()
        sending = threading.Thread(target=self._send, args=(samples_per_s, over))
        sending.start()
        try:
            yield
        finally:
            over.set()
            sending.join()

    def _send(self, samples_per_s, over):
        began = time.monotonic()
        first = self.samples
        while not over.wait(max(0, began + (self.samples - first) / samples_per_s - time.monotonic())):
            for name, block in self._streams.items():
                data = block.data[self.samples % (len(block.data) - FLOOD_BLOCK) :][:FLOOD_BLOCK]
                header = {"t_ns": self.samples * 10**9 // FLOOD_HZ, "block_rate_hz": FLOOD_HZ}
                header |= {"dtype": data.dtype.name, "shape": data.shape}
                self._rig.send([name.encode(), msgpack.packb(header), data])
            self.samples += FLOOD_BLOCK


def shed(status):
    return sum(sensor["rejected"].get("overload", 0) for sensor in status["sensors"].values())


def watch(rig, flood, phase, seconds):
    before = rig.status()
    offered = flood.samples
    began = time.monotonic()
    answers_s = []
    memory_mib = []
    while time.monotonic() < began + seconds:
        time.sleep(0.5)
        rig.heard.clear()
        asked = time.monotonic()
        rig.get("/metrics")
        answers_s.append(time.monotonic() - asked)
        memory_mib.append(mib(rig.process.pid))
    after = rig.status()
    took_s = time.monotonic() - began
    return {
        "Load": phase,
        "Pairs offered a second": round((flood.samples - offered) / took_s),
        "Rows a second": round((after["service"]["rows"] - before["service"]["rows"]) / took_s),
        "Messages shed": shed(after) - shed(before),
        "Slowest /metrics, s": round(max(answers_s), 2),
        "Most serving MiB": max(memory_mib),
    }


def live_rig(minutes):
    return vector_rig(0, minutes * 60, rates_hz=(100, 80), channels=(48, 64), memory_s=0.1)


class MallocCounts(ctypes.Structure):
    """glibc's `mallinfo2`."""

    names = "arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in names)


def allocated_mib():
    """What malloc has handed out and not had back, which includes every NumPy array and tensor."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocCounts
    counts = mallinfo2()
    return round((counts.uordblks + counts.hblkhd) / MIB, 1)


def progress(status):
    auc = round(status["pair_auc"] or np.nan, 3)
    buffer_mib = round(status["learning"]["buffer_bytes"] / MIB, 1)
    return {"Tuples": status["tuples"], "Model": status["model"], "Pair AUC": auc, "Buffer MiB": buffer_mib}


def mib(pid):
    """The process's own memory. The pages of its libraries are left out, since the system takes them back at will."""
    memory = psutil.Process(pid).memory_info()
    return round((memory.rss - memory.shared) / MIB, 1)


def descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def grown(readings, key, slack=0.0):
    """The key, if the later half of the run went beyond the earlier half, which is left for buffers to fill."""
    values = [reading[key] for reading in readings]
    half = len(readings) // 2
    return [key] if max(values[half:]) > max(values[:half]) * (1 + slack) else []


def report(readings, failures):
    print("| " + " | ".join(readings[0]) + " |\n" + "|---" * len(readings[0]) + "|")
    for reading in readings:
        print("| " + " | ".join(f"{v:,}" if isinstance(v, int) else str(v) for v in reading.values()) + " |")
    if failures:
        raise SystemExit(f"Failed: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
