"""The monitor's tables, and the variables."""

import numpy as np

from coincide.adapters.migrations.checkpoint_2.rig import feature_places
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.places import rearranged
from coincide.fusion.values import Array, Tree


def monitor_of(old: Tree) -> Tree | None:
    monitor = old.get("monitor")
    if not monitor:
        return None
    tables = monitor["tables"]
    moments = monitor.get("moments", {})
    of_the_rig = {name: table for name, table in moments.items() if name.startswith("covariances")}
    of_towers = {name: table for name, table in tables.items() if table.ndim == 1}
    return {key: monitor[key] for key in ("true_spreads", "lagged_spreads", "idle")} | {
        "pair_tables": {name: table for name, table in tables.items() if name not in of_towers},
        "tower_tables": of_towers | {name: table for name, table in moments.items() if name not in of_the_rig},
        "rig_tables": of_the_rig,
    }


def variables_of(old: Tree, schema: Schema) -> Tree | None:
    variables = old.get("variables")
    if not variables or variables["layout"]["sensors"] != list(schema.towers):
        return None
    layout = variables["layout"]
    towers, *slower = variables["scales"]
    towers = towers | {"loadings": rearranged(towers["loadings"], feature_places(layout, schema, (1,)), axes=(0,))}
    slower = [_scale(scale, layout, schema, span) for scale, span in zip(slower, SPANS, strict=True)]
    scales = [
        each | {"proof": each["proof"] | {"scores": 0 * each["proof"]["strengths"]}} for each in (towers, *slower)
    ]
    return {"space": variables["space"], "period_ns": variables["period_ns"], "scales": scales}


def _scale(scale: Tree, layout: Tree, schema: Schema, span: int) -> Tree:
    """Each tag of a bundle becomes a set of its own, with an even part of the bundle's share."""
    places = feature_places(layout, schema, (span,))
    model = scale["model"]
    towers = {sensor: place for place, sensors in enumerate(schema.towers.values()) for sensor in sensors}
    owners = np.array([towers[sensor] for sensor in schema.features.sensors])
    shares = model["shares"][owners] / np.bincount(owners)[owners, None]
    model = model | {
        "sizes": schema.features.sizes(span),
        "origin": rearranged(model["origin"], places, np.nan),
        "levels": _moments(model["levels"], places),
        "steps": _moments(model["steps"], places),
        "weights": rearranged(model["weights"], places, axes=(0,)),
        "shares": shares,
    }
    proof = scale["proof"]
    if not model["weights"].any():  # They were of averages of tags, which no longer exist, so they are found anew.
        proof = proof | {"numbers": 0 * proof["numbers"], "passed": proof["passed"] & False}
    loadings = rearranged(scale["loadings"], places, axes=(0,))
    return scale | {"model": model, "proof": proof, "shares": shares, "loadings": loadings}


def _moments(moments: Tree, places: Array) -> Tree:
    covariance = rearranged(moments["covariance"], places, axes=(0, 1))
    return moments | {"mean": rearranged(moments["mean"], places), "covariance": covariance}
