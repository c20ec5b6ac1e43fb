"""Format 2 kept the readings' mean and covariance, and format 3 keeps the readings. So points are made up.

They have just that mean and covariance, so the alarm stays armed. True readings push them out as they come.
"""

import numpy as np

from coincide.fusion.values import Array, Tree

MADE_UP_POINTS = 512
PERSISTENCE = 0.9
"""Of each made-up point in the next. Were they independent, a true signal's slow swings would seem to be steps."""
MIN_LEARNED_POINTS = 128
"""Format 2 accused no channel before so many."""
MAX_LIVELY_REPEATS = 64
"""A channel that has stood still for longer may be a switch, which no Gaussian is like. It is learned anew."""
WITNESSES = 12
RIDGE = 3e-4


def watch_of(check: Tree, most_repeats: Array) -> Tree:
    baseline = check["baseline"]
    mean = baseline["moments"]["mean"]
    covariance = baseline["moments"]["covariance"]
    spread = np.sqrt(covariance.diagonal().clip(0))
    scale = np.maximum(spread, 1e-9 * np.abs(mean) + 1e-30)
    correlation = covariance / np.outer(scale, scale)
    inflation = baseline["fit"]["inflation"] if baseline["fit"] else np.ones(len(mean))
    faults = _faults_by_column(check)
    is_kept = (baseline["ages"] >= MIN_LEARNED_POINTS) & (most_repeats < MAX_LIVELY_REPEATS) & (spread > 0)
    is_kept[list(faults)] = True

    count = max(MADE_UP_POINTS, len(mean) + 8) if is_kept.any() else 0
    points = _with_correlation(correlation, count) if count else np.empty((0, len(mean)))
    precision = np.linalg.inv(correlation + RIDGE * np.eye(len(mean)))
    residuals = np.where(is_kept, points @ precision / precision.diagonal() * scale * inflation, np.nan)
    is_witness = is_kept & ~np.isin(np.arange(len(mean)), list(faults))
    findings = []
    for column, (fault, rival) in faults.items():
        others = np.flatnonzero(is_witness)[np.argsort(-np.abs(precision[column, is_witness]))[:WITNESSES]]
        columns = np.append(column, others)
        own = np.linalg.inv(correlation[np.ix_(columns, columns)] + RIDGE * np.eye(len(columns)))
        regression = {"mean": mean[columns], "scale": scale[columns], "precision": own}
        error = float(inflation[column] * scale[column] / np.sqrt(own[0, 0]))
        finding = {"channel": column, "relation": {"columns": columns, "regression": regression}, "rival": rival}
        findings.append(finding | _finding(fault, float(mean[column]), float(spread[column]), error))
    return {
        "history": {
            "t_ns": np.full(count, -(2**62)),
            "readings": np.where(is_kept, mean + scale * points, np.nan),
            "faulty": np.zeros(points.shape, bool),
            "residuals": residuals.astype(np.float32),
            "step_scores": np.zeros(points.shape, np.float32),
        },
        "fitted": count,
        "learned": count,
        "until_fit": 20,
        "kinds": ["level"] * len(mean),
        "habits": _habits(mean, spread, most_repeats, is_kept),
        "flat": np.zeros(len(mean), int),
        "findings": findings,
    }


def _faults_by_column(check: Tree) -> dict[int, tuple[Tree, int | None]]:
    """Each faulty column's fault, and its rival's column."""
    widths = check["layout"]["widths"]
    faults = check["tracker"]["faults"]
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]).tolist(), strict=False))
    first = {name: starts[name] + fault["channels"][0] for name, fault in faults.items()}
    return {
        starts[name] + channel: (fault, first.get(fault["rival"]))
        for name, fault in faults.items()
        for channel in fault["channels"]
    }


def _with_correlation(correlation: Array, count: int) -> Array:
    series = np.random.default_rng(0).standard_normal((count, len(correlation)))
    for row in range(1, count):
        series[row] += PERSISTENCE * series[row - 1]
    white = np.linalg.qr(series - series.mean(0)).Q * np.sqrt(count)
    strengths, axes = np.linalg.eigh(correlation)
    return white @ (axes * np.sqrt(strengths.clip(0))).T


def _finding(fault: Tree, mean: float, spread: float, error: float) -> Tree:
    is_noise = fault["scatter"] > abs(fault["offset"])
    is_many = len(fault["channels"]) > 1
    size = max(fault["scatter"], 6 * error) if is_noise else fault["offset"]
    symptom = "unrelated" if is_many else "noise" if is_noise else "bias"
    return {
        "symptom": symptom if fault["stuck_at"] is None else "stuck",
        "since_ns": fault["since_ns"],
        "size": 6 * error if is_many else size,
        "offset": fault["offset"],
        "reading": mean + size if fault["stuck_at"] is None else fault["stuck_at"],
        "error": error,
        "low": mean - 3 * spread,
        "high": mean + 3 * spread,
        "tolerance": 0.15 * spread,
    }


def _habits(mean: Array, spread: Array, most_repeats: Array, is_kept: Array) -> Tree:
    return {
        "counts": MADE_UP_POINTS * is_kept,
        "is_mature": is_kept,
        "low": mean - 3 * spread,
        "high": mean + 3 * spread,
        "spread": spread,
        "widest_spread": spread,
        "moving_share": np.ones(len(mean)),
        "small_change": 0.1 * spread,
        "large_change": spread,
        "longest_flat": most_repeats.astype(float),
    }
