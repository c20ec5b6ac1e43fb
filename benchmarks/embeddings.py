"""One streaming pass against offline CCA: python -m benchmarks.embeddings DATA [RIG...] [--set KEY=VALUE].

DATA holds bidmc/*_Signals.csv, daphnet/S*.txt and ros/husky.bag. Every method gets the same tuples. The offline ones
are fitted on the first 70% of them, and all are scored on the rest; they get whichever number of components, up to 8,
scores best there. Deep CCA needs: pip install "cca-zoo[deep]".
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from torch import nn

from coincide.adapters.recordings import Recording, open_recording
from coincide.config import load_config
from coincide.fusion import runs
from coincide.fusion.alignment.timeline import Timeline
from coincide.offline.replay import replay
from coincide.simulation import picture_and_tone, spinning_figures, vector_rig

FITTED_SHARE = 0.7
COMPONENTS = 8
MAX_ROWS = 15_000


class Case(NamedTuple):
    recording: Recording
    truth: Callable | None
    """A variable that no method sees, as a function of stamps."""


def signal_of(recording, sensor):
    t_ns, data = (np.concatenate(parts) for parts in list(zip(*recording.sources[sensor].blocks(), strict=True))[:2])
    return lambda at_ns: np.interp(at_ns - t_ns[0], t_ns - t_ns[0], data.ravel())


def patients(data, _seed, overrides):
    for path in sorted(data.glob("bidmc/*_Signals.csv")):
        timing = {"rate_hz": 125, "time_source": "counter"}
        recording = open_recording([path], None, overrides, ["ecg=II", "ppg=PLETH"], timing | {"window_s": 2})
        yield Case(recording, signal_of(open_recording([path], None, (), ["breath=RESP"], timing), "breath"))


def daphnet(data, _seed, overrides):
    for path in sorted(data.glob("daphnet/S*.txt")):
        every_sensor = {"window_s": 2, "time_unit": "ms"}
        yield Case(open_recording([path], None, overrides, ["ankle=2,3,4", "trunk=8,9,10"], every_sensor), None)


def husky(data, _seed, overrides):
    bag = [data / "ros/husky.bag"]
    odometry = "/husky_velocity_controller/odom:twist.twist"
    sensors = ["imu=/imu/data:angular_velocity,/imu/data:linear_acceleration", f"wheels={odometry}"]
    turn_rate = signal_of(open_recording(bag, None, (), [f"turn={odometry}.angular.z"]), "turn")
    yield Case(open_recording(bag, None, overrides, sensors), turn_rate)


def simulated(build, _data, seed, overrides):
    rig = build(seed)
    config = load_config(None, [*(f"sensors.{name}.topic={name}" for name in rig.streams), *overrides])
    yield Case(Recording.of(config, rig.streams), rig.common)


RIGS = {
    "patients": patients,
    "daphnet": daphnet,
    "husky": husky,
    "vectors": partial(simulated, partial(vector_rig, duration_s=400)),
    "linear": partial(simulated, partial(vector_rig, duration_s=400, linear=True, noise=0.3)),
    "figures": partial(simulated, partial(spinning_figures, duration_s=300)),
    "tone": partial(simulated, partial(picture_and_tone, duration_s=300)),
}


def streamed(recording, seed):
    batches = []
    replay(recording, [batches.append], seed=seed)
    t_ns, z = (np.concatenate([getattr(rows, field) for rows in batches]) for field in ("t_ns", "z"))
    return t_ns, z, *(np.concatenate([rows.sensors[name] for rows in batches]) for name in batches[0].sensors)


def offline_views(recording):
    """The stamps of the complete tuples, and each sensor's inputs, flattened and standardised."""
    timeline = Timeline(recording.config)
    tuples = runs.join([run for step in recording.drive(timeline, timeline.advance) for run in step])
    tuples = runs.thin(runs.select(tuples, runs.presence(tuples, list(tuples.sensors)).all(0)), MAX_ROWS)
    fitted = int(FITTED_SHARE * len(tuples.t_ns))
    views = []
    for batch in tuples.sensors.values():
        x = batch.inputs(batch.ends)
        x = (x[:, ::2, ::2] if x.dtype == np.uint8 else x).reshape(len(x), -1).astype(np.float32)
        views.append((x - x[:fitted].mean(0)) / (x[:fitted].std(0) + 1e-6))
    return tuples.t_ns, views, fitted


def ridge_cca(views, fitted, _seed):
    whitened = []
    for x in views:
        x = x - x[:fitted].mean(0)
        power, axes = np.linalg.eigh(x[:fitted].T @ x[:fitted] / fitted)
        whitened.append(x @ (axes / np.sqrt(power.clip(0) + 0.01 * power.mean())))
    left, _, right = np.linalg.svd(whitened[0][:fitted].T @ whitened[1][:fitted], full_matrices=False)
    return whitened[0] @ left[:, :COMPONENTS], whitened[1] @ right[:COMPONENTS].T


def deep_cca(views, fitted, seed, steps=800):
    from cca_zoo.deep import DCCA

    torch.manual_seed(seed)
    xs = [torch.from_numpy(x) for x in views]
    encoders = [
        nn.Sequential(nn.Linear(x.shape[1], 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, COMPONENTS))
        for x in xs
    ]
    model = DCCA(COMPONENTS, encoders, reg_covar=1e-4)
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(steps):
        rows = torch.randint(fitted, (256,))
        optimiser.zero_grad()
        model.loss({"views": [x[rows] for x in xs]})["objective"].backward()
        optimiser.step()
    with torch.no_grad():
        return ridge_cca([z.numpy() for z in model(xs)], fitted, seed)


def pair_auc(t_ns, one, other, scored_from_ns):
    """The chance that a true pair lies closer than one that is 2 to 20 s apart."""
    rows = np.flatnonzero(t_ns >= scored_from_ns)
    earlier = np.searchsorted(t_ns, t_ns[rows] - np.random.default_rng(0).integers(2 * 10**9, 20 * 10**9, len(rows)))
    distances = np.linalg.norm(np.concatenate([one[rows] - other[rows], one[rows] - other[earlier]]), axis=1)
    known = np.isfinite(distances)
    return roc_auc_score(np.repeat([0, 1], len(rows))[known], distances[known])


def probes(t_ns, z, truth, scored_from_ns):
    """R² of a linear reader and of a 20-nearest-neighbour reader, fitted on the later half of the rows before."""
    scored = t_ns >= scored_from_ns
    y = truth(t_ns)
    fitted = ~scored & (t_ns > (t_ns[0] + scored_from_ns) // 2)
    readers = RidgeCV(np.logspace(-2, 3, 6)), KNeighborsRegressor(20)
    return [reader.fit(z[fitted], y[fitted]).score(z[scored], y[scored]) for reader in readers]


def scores(case, seed, rivals):
    """For each method: its pair AUC, and the two readers' R² where there is a truth."""
    t_ns, views, fitted = offline_views(case.recording)
    our_t_ns, z, one, other = streamed(case.recording, seed)
    cut_ns = t_ns[fitted]
    results = {"coincide": (pair_auc(our_t_ns, one, other, cut_ns), our_t_ns, z)}
    for name, method in rivals.items():
        one, other = method(views, fitted, seed)
        best = max(pair_auc(t_ns, one[:, :k], other[:, :k], cut_ns) for k in range(1, COMPONENTS + 1))
        results[name] = best, t_ns, (one + other) / 2
    for name, (auc, stamps, z) in results.items():
        yield name, [auc, *(probes(stamps, z, case.truth, cut_ns) if case.truth else [np.nan] * 2)]


def table_row(rig, method, figures):
    """`figures` has the shape (seeds, cases, 3)."""
    auc, linear, neighbours = figures.mean((0, 1))
    aucs = figures[..., 0].mean(1)
    cases = ", ".join(f"{a:.3f}/{b:.2f}/{c:.2f}" for a, b, c in figures.mean(0))
    cells = rig, method, f"{auc:.4f}", f"{aucs.min():.4f} to {aucs.max():.4f}", f"{linear:.2f}", f"{neighbours:.2f}"
    return f"| {' | '.join(cells)} | {cases} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rigs", nargs="*", default=list(RIGS), help=", ".join(RIGS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    parser.add_argument("--no-deep", action="store_true", help="leave deep CCA out")
    options = parser.parse_args()
    torch.set_num_threads(1)
    rivals = {"ridge CCA": ridge_cca} | ({} if options.no_deep else {"deep CCA": deep_cca})
    print("| Rig | Method | Pair AUC | Seeds' range | R², linear | R², neighbours | Each case |\n|" + "---|" * 7)
    for rig in options.rigs:
        table = defaultdict(lambda: defaultdict(list))
        for seed in options.seeds:
            for case in RIGS[rig](options.data, seed, options.overrides):
                for method, figures in scores(case, seed, rivals):
                    table[method][seed].append(figures)
                    print(rig, seed, method, np.round(figures, 4), file=sys.stderr)
        for method, by_seed in table.items():
            print(table_row(rig, method, np.array(list(by_seed.values()))), flush=True)


if __name__ == "__main__":
    main()
