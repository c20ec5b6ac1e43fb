"""How far the verdict and the alarm can be trusted: python -m benchmarks.trust PART.

Every figure comes from the whole core, learning included. Simulated rigs are small, so that hundreds of them fit in
minutes. So are their towers, except in `unrelated`.
"""

import sys
from collections import Counter
from itertools import cycle, product
from pathlib import Path

import click
import numpy as np
from msgspec import to_builtins
from scipy.stats import beta, chi2

from benchmarks.run_downs import faded, slowing_machine
from coincide.adapters.recordings import Recording, open_recording
from coincide.fusion.lockstep import Lockstep
from coincide.fusion.values import NS_PER_S
from coincide.offline.fault_injection import negative_control, with_fault
from coincide.offline.replay import replay
from coincide.simulation import FAULT_KINDS, Fault, vector_rig

SMALL_RIG = {"rates_hz": (16,), "channels": (12, 16)}
SMALL_TOWER = {"tower": "mlp", "hidden": [32]}
SMALL_LEARNING = {"dims": 8, "steps_per_s": 1, "batch_size": 64, "rate": 0.01}
MOTIONS = {
    "white": {"memory_s": 0.02},
    "fast (0.3 s)": {"memory_s": 0.3},
    "slow (3 s)": {"memory_s": 3},
    "slow (30 s)": {"memory_s": 30},
    "random walk": {"motion": "walk", "memory_s": 1},
    "periodic": {"motion": "periodic", "memory_s": 0.4},
    "clockwork": {"motion": "clockwork", "memory_s": 0.4},
}
ARMED_BY_S = 150
FAULT_S = 15
FAULT_EVERY_S = 60
SKAB_SETTINGS = ("learning.min_lag_s=30", "learning.steps_per_s=0.1", "learning.dims=4", "learning.rate=0.01")
SKAB_SENSORS = (
    "shake1=Accelerometer1RMS",
    "shake2=Accelerometer2RMS",
    "motor=Current,Voltage",
    "heat=Temperature,Thermocouple",
)


class Run:
    """A replay's final status, and its events in seconds from the start."""

    def __init__(self, status, events, start_ns=0):
        self.status = status
        self.events = [
            (e["kind"], e.get("sensor") or e.get("value"), (e["t_ns"] - start_ns) / NS_PER_S) for e in events
        ]

    @classmethod
    def recorded(cls, recording):
        summary = replay(recording).summary
        return cls(summary, summary["events"], recording.start_ns())

    @classmethod
    def simulated(cls, simulation, seed, block_s=2.0, **tables):
        """Long blocks are cheaper, and only make events later."""
        sensors = dict.fromkeys(simulation.streams, SMALL_TOWER)
        lockstep = Lockstep(simulation.config(sensors=sensors, learning=SMALL_LEARNING, **tables), seed=seed)
        for now_ns, blocks in simulation.arrivals(block_s):
            for name, block in blocks.items():
                lockstep.core.timeline.push(name, block, now_ns)
            lockstep.step(now_ns)
        lockstep.flush()
        return cls(lockstep.core.status().as_tree(), to_builtins(lockstep.take_events()))

    def times(self, kind, about=...):
        return np.array([t_s for k, what, t_s in self.events if k == kind and about in (..., what)])

    def delay(self, start_s, kind, about=...):
        times = self.times(kind, about)
        return np.min(times[times >= start_s] - start_s, initial=np.inf)

    def __str__(self):
        told = [f"{kind} {what or ''} {t_s:.0f}" for kind, what, t_s in self.events if kind != "space"]
        return f"{self.status['verdict']}, pair AUC {self.status['pair_auc']:.2f}: {'; '.join(told)}"


def summarised(seconds):
    """The median and the worst."""
    return f"{np.median(seconds):.1f} s (worst {np.max(seconds):.1f})"


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--rigs", default=203, help="In all, shared between the kinds of motion.")
@click.option("--seconds", default=100)
@click.option("--rate", "rate_hz", default=4.0)
@click.option("--first-seed", default=0)
def unrelated(rigs, seconds, rate_hz, first_seed):
    """How often sensors that share nothing are ever called shared: with default towers, live and then by --final."""
    runs = {name: [] for name in MOTIONS}
    for seed, name in zip(range(first_seed, first_seed + rigs), cycle(MOTIONS)):
        rig = vector_rig(seed, seconds, unrelated="b", **SMALL_RIG | {"rates_hz": (rate_hz,)}, **MOTIONS[name])
        summary = replay(Recording.of(rig.config(), rig.streams), final=True, seed=seed).summary
        runs[name].append(Run(summary, summary["events"]))
        print(f"{seed}, {name}: {runs[name][-1]}", file=sys.stderr)
    fooled = {name: sum(len(run.times("verdict", "shared")) > 0 for run in kind) for name, kind in runs.items()}
    for name, kind in runs.items():
        endings = Counter(run.status["verdict"] for run in kind)
        print(f"{name}: {fooled[name]} of {len(kind)} ever shared; ends {dict(endings)}")
    wrong = sum(fooled.values())
    print(f"{wrong} of {rigs}; under {beta.ppf(0.95, wrong + 1, rigs - wrong):.1%} with 95% confidence")


@main.command()
@click.option("--seeds", default=2)
@click.option("--seconds", default=300)
def related(seeds, seconds):
    """How soon sensors that share something are called shared."""
    for name, motion in MOTIONS.items():
        runs = [Run.simulated(vector_rig(seed, seconds, **SMALL_RIG, **motion), seed) for seed in range(seeds)]
        print(
            name,
            [(round(float(run.delay(0, "verdict", "shared")), 1), run.status["verdict"]) for run in runs],
            flush=True,
        )


@main.command()
@click.option("--hours", default=10, help="Of watching, in rigs of half an hour with two and three sensors in turn.")
@click.option("--sensitivity", default=1.0)
def calm(hours, sensitivity):
    """False alarms an hour, on sound rigs that are watched from 150 s on at the latest."""
    alarms = 0
    for seed in range(2 * hours):
        simulation = vector_rig(seed, ARMED_BY_S + 1800, sensors=2 + seed % 2, **SMALL_RIG)
        run = Run.simulated(simulation, seed, alarm={"sensitivity": sensitivity})
        assert run.status["armed"]
        assert run.delay(0, "verdict", "shared") < ARMED_BY_S
        alarms += len(run.times("disagrees"))
        print(run, file=sys.stderr)
    low, high = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * alarms, 2 * alarms + 2])) / (2 * hours)
    print(f"{alarms} in {hours} h: {alarms / hours:.2f} an hour, 95% interval {low:.2f} to {high:.2f}")


@main.command()
@click.option("--faults", "count", default=6, help="Of each kind, one after another on one rig.")
@click.option("--sensitivity", default=1.0)
def faults(count, sensitivity):
    """How soon each kind of fault is put down to the right one of three sensors, and how soon it is cleared."""
    schedule = [(ARMED_BY_S + FAULT_EVERY_S * index, "abc"[index % 3]) for index in range(count)]
    for seed, kind in enumerate(FAULT_KINDS):
        simulation = vector_rig(seed, schedule[-1][0] + FAULT_EVERY_S, sensors=3, **SMALL_RIG)
        for start_s, sensor in schedule:
            simulation = simulation.with_fault(sensor, Fault(kind, start_s, start_s + FAULT_S), seed)
        run = Run.simulated(simulation, seed, block_s=0.25, alarm={"sensitivity": sensitivity})
        named = np.array([run.delay(start_s, "disagrees", sensor) for start_s, sensor in schedule])
        cleared = [run.delay(start_s + FAULT_S, "agrees", sensor) for start_s, sensor in schedule]
        caught = (named < FAULT_S).sum()
        others = len(run.times("disagrees")) - caught
        print(f"{kind}: {caught} of {count} named in {summarised(named)}, cleared in {summarised(cleared)}", end="; ")
        print(f"{others} other alarms", flush=True)


@main.command()
@click.option("--first-seed", default=100)
def stops(first_seed):
    """False alarms while sound rigs of two to four sensors run down over 30 or 120 s, and later up in half the time."""
    for kind in ("slowing machine", "linear sensors that fade", "nonlinear sensors that fade"):
        runs = []
        for seed, (length_s, sensors) in enumerate(product((30, 120), (2, 3, 4)), first_seed):
            turns_s = ARMED_BY_S + np.cumsum([0, length_s, 40, length_s / 2])
            duration_s = turns_s[-1] + 40
            if kind == "slowing machine":
                rig = slowing_machine(seed, duration_s, sensors, turns_s)
            else:
                at_work = vector_rig(seed, duration_s, sensors=sensors, linear=kind.startswith("linear"), **SMALL_RIG)
                rig = faded(at_work, turns_s)
            runs.append(Run.simulated(rig, seed, block_s=1.0))
            print(runs[-1], file=sys.stderr)
        alarmed, changed = (sum(len(run.times(event)) > 0 for run in runs) for event in ("disagrees", "changed"))
        print(f"{kind}: {alarmed} of {len(runs)} raised an alarm, and {changed} marked a sensor as changed", flush=True)


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def patients(folder):
    """The events on untouched BIDMC recordings of ECG and pulse, at default settings."""
    for path in sorted(folder.glob("*_Signals.csv")):
        settings = {"window_s": 2, "time_source": "counter", "rate_hz": 125}
        print(path.stem, Run.recorded(open_recording([path], None, (), ("ecg=II", "ppg=PLETH"), settings)), flush=True)


@main.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def skab(folder):
    """The SKAB pump: with a valve closed, sound, and as a negative control."""
    valve, sound = (
        open_recording([folder / file], None, SKAB_SETTINGS, SKAB_SENSORS, SMALL_TOWER)
        for file in ("valve1_0.csv", "anomaly-free.csv")
    )
    spoiled = sound
    for index, kind in enumerate(("freeze", "noise", "slip:60", "unrelated")):
        spoiled = with_fault(spoiled, f"shake2={kind}@{6000 + 1000 * index}-{6200 + 1000 * index}")
    for name, recording in {"valve": valve, "sound, then faults": spoiled, "control": negative_control(sound)}.items():
        run = Run.recorded(recording)
        print(f"{name}: {run}", *(f"  {pair}" for pair in run.status["pairs"]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
