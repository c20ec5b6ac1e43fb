"""The demo's second part: a plant's history goes through `Pipeline`, with a few lab values and a biased transmitter."""

from collections.abc import Iterator

import numpy as np

from coincide.estimators.pipeline import Pipeline
from coincide.fusion.values import NS_PER_S
from coincide.simulation.tags import plant_readings

ROWS = 360
PERIOD_S = 60
TAGS = 5
ASSAYS = 14
ASSAYED_ROWS = 200
BIASED = "TI-3"
BIAS = 2.0
BIASED_FROM = 300
NORMAL_C = 80
SPREAD_C = 3
_LEARNING = {"steps_per_s": 0.002, "batch_size": 32}  # these tags are linear, so their towers have little to add

INTRODUCTION = f"""\
Now a plant: {TAGS} thermometers, a row a minute for {ROWS * PERIOD_S // 3600} hours. The lab gives {ASSAYS} assays
of the product and then stops. Later, we add {BIAS:.1f} °C to {BIASED}.
"""


def plant_results(seed: int) -> Iterator[tuple[str, str]]:
    """Titles, and what was found. The truth is used only to score it."""
    readings = plant_readings(seed, ROWS, TAGS + 1)
    standard = (readings - readings.mean(0)) / readings.std(0)
    t_s = PERIOD_S * np.arange(ROWS, dtype=float)
    assay = 30 + 4 * standard[:, -1]
    tags = {f"TI-{index + 1}": NORMAL_C + SPREAD_C * standard[:, index] for index in range(TAGS)}
    tags[BIASED][BIASED_FROM:] += BIAS
    assayed = np.linspace(0, ASSAYED_ROWS - 1, ASSAYS).astype(int)

    sensors = {name: {"tower": "linear"} for name in tags} | {"assay": {"role": "reference"}}
    pipeline = Pipeline({"sensors": sensors, "learning": _LEARNING}, random_state=seed)
    rows = pipeline.feed({name: (t_s, x) for name, x in tags.items()} | {"assay": (t_s[assayed], assay[assayed])})

    row = np.rint(rows["t_ns"] / NS_PER_S / PERIOD_S).astype(int)
    later = row >= ASSAYED_ROWS
    truth = assay[row[later]]
    guess, low, high = (rows[f"{kind}.assay"][later] for kind in ("readout", "low", "high"))
    error = np.abs(guess - truth).mean()
    naive = np.abs(assay[assayed].mean() - truth).mean()
    yield "Read-out", f"assay = {guess[-1]:.1f} ± {(high - low)[-1] / 2:.1f} in the last row; truly {truth[-1]:.1f}"
    yield "", f"off by {error:.2f} on average; the assays' mean by {naive:.2f}"
    yield "", f"the truth was in its 90% interval in {((low <= truth) & (truth <= high)).mean():.0%} of later rows"

    status = pipeline.status()
    alarms = [event for event in status["events"] if event["kind"] == "disagrees"]
    for alarm in alarms:
        delay_min = (alarm["t_ns"] / NS_PER_S - t_s[BIASED_FROM]) / 60
        yield "Alarm", f"{abs(delay_min):.0f} min {'before' if delay_min < 0 else 'after'} the fault"
        yield "", alarm["message"]
    if not alarms:
        yield "Alarm", "none"
    deviation = status["sensors"][BIASED]["deviation"]
    if deviation is not None:
        yield "Bias", f"{deviation:+.2f} °C by the end; truly {BIAS:+.2f} °C"
