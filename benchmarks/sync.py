"""Accuracy, false claims and cost of `coincide sync`: python -m benchmarks.sync. Times are CPU times."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from itertools import permutations
from pathlib import Path

import click
import numpy as np
from scipy import signal
from scipy.spatial.transform import Rotation

from benchmarks import sync_cases as cases
from coincide import sync

PARTS = ["accuracy", "false-claims", "real", "clips", "cost"]
TAPS = [partial(cases.taps, count=count) for count in (1, 2, 3, 8)]


def attempt(first, second):
    try:
        return sync({"a": first, "b": second})["b"]
    except ValueError:
        return None


def spoiled(rng, t):
    """On a clock that is up to 100 s off, and up to 100 ppm fast or slow."""
    return rng.uniform(-100, 100) + t * (1 + rng.uniform(-1e-4, 1e-4))


def accuracy(seeds):
    print("| Shared | Found | Median error | Worst error | Within 2 stated errors | False steps |\n" + "|---" * 6 + "|")
    for case in cases.RELATED:
        errors_ms = []
        covered = 0
        steps = 0
        for rng in map(np.random.default_rng, seeds):
            first, (t, x) = case(rng)
            t, x = t[len(t) // 10 :], x[len(t) // 10 :]
            stamps = spoiled(rng, t)
            clock = attempt(first, (stamps, x))
            if clock:
                error_s = abs(clock.at_s + clock.offset_s - np.interp(clock.at_s, stamps, t))
                errors_ms.append(1e3 * error_s)
                covered += error_s < 2 * clock.offset_error_s
                steps += len(clock.steps)
        sizes = f"{np.median(errors_ms):.2f} ms | {max(errors_ms):.2f} ms"
        print(f"| {case.__name__} | {len(errors_ms)} of {len(seeds)} | {sizes} | {covered} | {steps} |", flush=True)


def false_claims(seeds):
    """Two runs of the same case are as alike as unrelated signals can be. Pulses match, but at no one offset."""
    claims = Counter()
    kinds = [*cases.RELATED, *TAPS, cases.pulses]
    for number, case in enumerate(kinds):
        for seed in seeds:
            first, second = (case(np.random.default_rng([seed, number, side]))[side] for side in (0, 1))
            claims[getattr(case, "__name__", None) or f"{case.keywords['count']} taps"] += bool(attempt(first, second))
    print(f"{claims.total()} false claims in {len(kinds) * len(seeds)} pairs", dict(+claims))


def real(data, seeds):
    motion = np.load(data / "sync/motion.npz")
    imu = (motion["imu_s"], motion["imu"])
    t = motion["mocap_s"]
    quaternions = motion["mocap"]
    own_s = gyro_delay_s(*imu, t, quaternions)
    errors_s = []
    for rng in map(np.random.default_rng, seeds):
        rows = slice(rng.integers(2000), -1 - rng.integers(1000))
        stamps = spoiled(rng, t[rows])
        fifth = len(t[rows]) // 5
        errors_s.append((attempt(imu, (stamps, quaternions[rows])).retime(stamps) - t[rows])[fifth:-fifth])
    errors_s = np.concatenate(errors_s)
    print(f"Gyro and orientation: {1e3 * np.abs(errors_s).max():.2f} ms from the stamps at worst;", end=" ")
    print(f"{1e3 * np.abs(errors_s - own_s).max():.2f} ms from the gyro's own delay of {1e3 * own_s:.2f} ms")

    patients = {}
    for path in sorted(data.glob("bidmc/*_Signals.csv")):
        table = np.genfromtxt(path, delimiter=",", names=True)
        patients[path.name[6:8]] = table["II"], table["PLETH"]
    t = np.arange(len(table)) / 125
    for name, (ecg, pulse) in patients.items():
        cuts = [np.random.default_rng(seed).integers(2000, 6000) for seed in seeds[:5]]
        clocks = [attempt((t, ecg), (t[:-cut], pulse[cut:])) for cut in cuts]
        found = [
            f"{clock.offset_s - t[cut]:+.2f}" if clock else "none" for clock, cut in zip(clocks, cuts, strict=True)
        ]
        print(f"ECG and pulse of {name}, in s:", *found, flush=True)
    pairs = list(permutations(patients.values(), 2))
    claims = sum(bool(attempt((t, one[0]), (t, other[1]))) for one, other in pairs)
    print(f"{claims} false claims in {len(pairs)} pairs of patients")


def clips(data):
    """Each clip whole, and eight halves of its second stream. An error is in periods of that stream."""
    for path in sorted(data.glob("lab/*.npz")):
        arrays = np.load(path)
        names = [key.removesuffix(".t_ns") for key in arrays if key.endswith(".t_ns")]
        first, (t, x) = ((arrays[f"{name}.t_ns"] / 1e9, arrays[f"{name}.data"]) for name in names)
        halves = [slice(start, start + len(t) // 2) for start in np.linspace(0, len(t) // 2, 8).astype(int)]
        errors = []
        for rows in [slice(None), *halves]:
            clock = attempt(first, (t[rows], x[rows]))
            errors.append(f"{(clock.offset_s - arrays['true_offset_s']) / (t[1] - t[0]):+.1f}" if clock else "none")
        print(f"{path.stem}, errors in frames:", *errors, flush=True)


def gyro_delay_s(imu_s, gyro, mocap_s, quaternions):
    """By a fit that knows the physics: the gyro's integral against each turn between frames, in the body's frame."""
    poses = Rotation.from_quat(np.roll(quaternions, -1, axis=1))
    gyro = gyro.astype(float)
    turns = (poses[:-1].inv() * poses[1:]).as_rotvec()
    angles = np.cumsum((gyro[1:] + gyro[:-1]) / 2 * np.diff(imu_s)[:, None], axis=0).T

    def misfit(delay_s):
        return np.square(np.diff([np.interp(mocap_s + delay_s, imu_s[1:], axis) for axis in angles]).T - turns).sum()

    return min(np.arange(-0.01, 0.01, 0.00005), key=misfit)


def cost(hours):
    """Two files of three channels at 1 kHz, through the command, the writing of the result included."""
    count = round(hours * 3_600_000)
    rng = np.random.default_rng(0)
    t_ns = np.arange(count) * 10**6
    with tempfile.TemporaryDirectory() as folder:
        shared = signal.lfilter(np.float32([0.2]), np.float32([1, -0.98]), rng.standard_normal(count, np.float32))
        for name, stamps_ns in ("a", t_ns), ("b", t_ns + 77 * 10**9 + t_ns // 10_000):
            data = rng.standard_normal((count, 3), np.float32)
            data[:, 0] += 3 * shared
            np.savez(Path(folder, name), **{f"{name}.t_ns": stamps_ns, f"{name}.data": data})
        del shared, data, stamps_ns, t_ns
        # A process inherits its parent's peak of memory, so a small one stands between.
        launch = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
            "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
            "print(f'{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1024:.0f} MiB', end='')"
        )
        line = [
            sys.executable,
            "-c",
            launch,
            sys.executable,
            "-m",
            "coincide",
            "sync",
            "a.npz",
            "b.npz",
            "--out",
            "o.npz",
        ]
        used = subprocess.check_output(line, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True)
        with np.load(Path(folder, "o.npz")) as out:
            print(f"{hours:g} h: {used}; worst error {np.abs(out['b.t_ns'] - out['a.t_ns']).max() / 1e6:.2f} ms")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, required=True, type=click.Choice(PARTS))
@click.option("--seeds", default=20, show_default=True, help="How many.")
@click.option("--first-seed", default=200, show_default=True)
@click.option("--hours", multiple=True, type=float, default=[1, 10], show_default=True)
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Holds sync/, lab/ and bidmc/.")
def main(parts, seeds, first_seed, hours, data):
    seeds = range(first_seed, first_seed + seeds)
    if "accuracy" in parts:
        accuracy(seeds)
    if "false-claims" in parts:
        false_claims(seeds)
    if "real" in parts:
        real(data, seeds)
    if "clips" in parts:
        clips(data)
    for length in hours if "cost" in parts else ():
        cost(length)


if __name__ == "__main__":
    main()
