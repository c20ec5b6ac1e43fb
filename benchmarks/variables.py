"""The shared variables: python -m benchmarks.variables PART."""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale

from coincide.adapters.recordings import open_recording
from coincide.adapters.results import concatenated
from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.analysis.conditions import Conditions
from coincide.fusion.analysis.sharing.variables.variables import Variables
from coincide.fusion.rig.edits import first_schema
from coincide.fusion.scoring.features import FeatureBank
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.values import NS_PER_S, InputSpec, SensorBatch, Tuples
from coincide.offline.replay import replay
from coincide.simulation.hidden import moving

ROWS = 3000
RUN_ROWS = 200
HOUR_S = 3600
DAY_S = 86_400
BEDSIDE_HZ = 125
PUMP_ROWS = 1000
PUMP_MEMORY_ROWS = 20


def wander(rng, memory_rows, motion="smooth"):
    return moving(rng, motion, ROWS, 3, memory_rows)(np.arange(ROWS) * NS_PER_S)


def sine(t_s):
    return np.sin(2 * np.pi * t_s / DAY_S)[:, None]


def shifts(t_s):
    """On from 8 to 17 on working days."""
    return ((t_s % DAY_S >= 8 * HOUR_S) & (t_s % DAY_S < 17 * HOUR_S) & (t_s // DAY_S % 7 < 5))[:, None]


def schedule(t_s):
    """Another level for each hour of the day."""
    return np.random.default_rng(0).normal(size=24)[t_s // HOUR_S % 24, None]


def with_cycle(cycle):
    return lambda rng, t_s: cycle(t_s) * rng.normal(0, 3, 3) + 10 ** rng.uniform(-1.5, 0) * wander(rng, 30)


UNRELATED = {  # the period in seconds, and what makes one sensor's hidden variables
    "white": (1, lambda rng, _: rng.normal(size=(ROWS, 3))),
    "slow (10 rows)": (1, lambda rng, _: wander(rng, 10)),
    "slow (100 rows)": (1, lambda rng, _: wander(rng, 100)),
    "slow (1,000 rows)": (1, lambda rng, _: wander(rng, 1000)),
    "random walks with one trend": (1, lambda rng, t_s: wander(rng, 16, "walk") + t_s[:, None] / 500),
    "rare steps": (1, lambda rng, _: (rng.normal(size=(ROWS, 3)) * (rng.random((ROWS, 1)) < 0.01)).cumsum(0)),
    "sparse counts": (1, lambda rng, _: rng.poisson(0.05 * np.exp(wander(rng, 100)))),
    "periodic": (1, lambda rng, _: wander(rng, 5, "periodic")),
    "daily sine, hourly": (HOUR_S, with_cycle(sine)),
    "daily sine, each 2 min": (120, with_cycle(sine)),
    "working hours, hourly": (HOUR_S, with_cycle(shifts)),
    "working hours, each 5 min": (300, with_cycle(shifts)),
    "daily schedule, hourly": (HOUR_S, with_cycle(schedule)),
    "daily noise level, each 10 min": (600, lambda rng, t_s: rng.normal(size=(ROWS, 3)) * (1.1 + sine(t_s))),
    "working hours, each 3 min": (180, with_cycle(shifts)),
    "still outside working hours, hourly": (HOUR_S, lambda rng, t_s: shifts(t_s) * wander(rng, 3)),
    "still outside working hours, each 5 min": (300, lambda rng, t_s: shifts(t_s) * wander(rng, 5)),
}


def tuples_of(period_ns, **sensors):
    rows = np.arange(len(sensors["a"]))
    t_ns = rows * period_ns
    return Tuples(
        t_ns, 0, period_ns, {n: SensorBatch(InputSpec(x.shape[1:]), x, rows, t_ns) for n, x in sensors.items()}
    )


def without_towers(tuples):
    """Yields the variables after each run of the stream, and then after the test of the whole recording."""
    config = RigConfig(sensors={name: {} for name in tuples.sensors}, learning={"dims": 1})
    schema = first_schema(config, {name: batch.spec for name, batch in tuples.sensors.items()})
    bank = FeatureBank(schema.features)
    variables = Variables(schema)
    seen = []
    for start in range(0, len(tuples.t_ns), RUN_ROWS):
        run = runs.select(tuples, slice(start, start + RUN_ROWS))
        nothing = np.full((2, len(run.t_ns), 1), np.nan, np.float32)
        seen.append(Frames(run, nothing, nothing[0], bank.add(run)))
        variables.learn(seen[-1], Conditions(None))
        variables.note_scored()
        yield variables
    survey = variables.survey(len(tuples.t_ns))
    for frames in seen:
        survey.add(frames)
    variables.adopt(survey, Conditions(None))
    yield variables


def read(rng, hidden):
    channels = rng.integers(1, 5)
    return hidden @ rng.normal(size=(3, channels)) + 10 ** rng.uniform(-2, -0.5) * rng.normal(size=(ROWS, channels))


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--seeds", default=15, help="Rigs of each kind.")
@click.option("--first-seed", default=100)
def unrelated(seeds, first_seed):
    """How often unrelated sensors are ever called shared, by the scales that need no towers."""
    print("| Kind | Live | With --final |")
    for number, (kind, (period_s, hidden)) in enumerate(UNRELATED.items()):
        fooled = []
        for seed in range(first_seed, first_seed + seeds):
            rng = np.random.default_rng([number, seed])
            sensors = {name: read(rng, hidden(rng, np.arange(ROWS) * period_s)) for name in "ab"}
            *live, final = (each.sharing.verdict for each in without_towers(tuples_of(period_s * NS_PER_S, **sensors)))
            fooled.append(["shared" in live, final == "shared"])
        print(f"| {kind} | {' | '.join(f'{count} of {seeds}' for count in np.sum(fooled, 0))} |", flush=True)


def pump(rng, second):
    """Two sensors of one load and of their own disturbances, which agree by `second` on one more thing."""
    keep = np.exp(-1 / PUMP_MEMORY_ROWS)
    hidden = lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=(PUMP_ROWS, 6)), axis=0)
    other = second * hidden[:, 1] + np.sqrt(1 - second**2) * hidden[:, 5]
    vibration = np.tanh(0.3 * hidden[:, :4] @ rng.normal(size=(4, 4)))
    power = np.column_stack([hidden[:, [0, 4]], other]) @ rng.normal(size=(3, 3))
    return tuples_of(NS_PER_S, a=vibration, b=power)


@main.command()
@click.option("--seeds", default=200, help="Rigs of each kind.")
@click.option("--first-seed", default=2000)
def second(seeds, first_seed):
    """How often a brief recording lists a second quantity, by the scales that need no towers."""
    print("| Agreement on a second | At the end of a stream | With --final |")
    for agreement in (0.0, 0.5):
        listed = []
        for seed in range(first_seed, first_seed + seeds):
            stages = without_towers(pump(np.random.default_rng(seed), agreement))
            counts = [len(each.status(lambda _: [], "shared").quantities) for each in stages]
            listed.append([count > 1 for count in counts[-2:]])
        print(f"| {agreement} | {' | '.join(f'{count} of {seeds}' for count in np.sum(listed, 0))} |", flush=True)


@main.command()
@click.argument("data", type=Path)
@click.option("--seed", default=1)
@click.option("--patients", default="*", help="A pattern for the number in the files' names.")
def breathing(data, seed, patients):
    """Breathing, which coincide never sees, read from one causal pass over ECG and pulse. DATA holds bidmc/."""
    table = []
    print("| Patient | z, linear | z, neighbours | variables, linear | variables, neighbours | supervised |")
    for path in sorted(data.glob(f"bidmc/bidmc_{patients}_Signals.csv")):
        settings = {"rate_hz": BEDSIDE_HZ, "time_source": "counter", "window_s": 2}
        recording = open_recording([path], None, (), ["ecg=II", "ppg=PLETH"], settings)
        parts = []
        summary = replay(recording, [lambda rows, parts=parts: parts.append(rows.table())], seed=seed).summary
        table.append(breathing_scores(path, concatenated(parts), summary))
        print(f"| {path.name[6:8]} | {' | '.join(f'{r2:.2f}' for r2 in table[-1])} |", flush=True)
    print(f"| Mean | {' | '.join(f'{r2:.2f}' for r2 in np.mean(table, 0))} |")


def breathing_scores(path, rows, summary):
    signals = pd.read_csv(path, skipinitialspace=True)
    samples = np.rint(rows["t_ns"] / NS_PER_S * BEDSIDE_HZ).astype(int).clip(max=len(signals) - 1)
    truth = signals["RESP"].to_numpy()[samples]
    place = samples / len(signals)
    variables = [rows[f"variable.{name}"] * about["strength"] for name, about in summary["variables"].items()]
    scores = [r2 for x in (rows["z"], np.transpose(variables)) for r2 in readers(x, truth, place)]
    return [*scores, supervised(signals, samples, truth, place)]


def supervised(signals, samples, truth, place):
    """The better of two models that are shown the breathing, on the usual features of the last five seconds."""
    both = signals[["II", "PLETH"]]
    windows = [both.rolling(length, min_periods=1) for length in (BEDSIDE_HZ // 5, BEDSIDE_HZ)]
    features = np.hstack([windows[0].mean(), windows[0].std(ddof=0), windows[1].min(), windows[1].max()])
    lags = np.arange(0, 5 * BEDSIDE_HZ, BEDSIDE_HZ // 4)
    x = scale(features[(samples[:, None] - lags).clip(0)].reshape(len(samples), -1))
    fitted = np.flatnonzero(place < 0.7)[::4]
    scored = place >= 0.7
    models = RidgeCV(np.logspace(1, 3, 3)), HistGradientBoostingRegressor(max_bins=32, max_features=0.3, random_state=0)
    return max(model.fit(x[fitted], truth[fitted]).score(x[scored], truth[scored]) for model in models)


def readers(x, truth, place):
    """R² over the last 30%, of readers that were fitted on the 35% before."""
    fitted = (place > 0.35) & (place < 0.7)
    scored = place >= 0.7
    x = np.nan_to_num(x[:, np.isfinite(x[fitted]).mean(0) > 0.5])
    for reader in (RidgeCV(np.logspace(1, 3, 3)), KNeighborsRegressor(20)):
        yield reader.fit(x[fitted], truth[fitted]).score(x[scored], truth[scored])


if __name__ == "__main__":
    main()
