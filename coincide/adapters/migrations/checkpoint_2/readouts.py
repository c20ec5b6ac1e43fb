"""References, labels and marks, with the past that they are matched to."""

import numpy as np

from coincide.adapters.migrations.checkpoint_2.rig import feature_places, is_unmoved
from coincide.fusion.analysis.readouts.feature_rows import FeatureColumns
from coincide.fusion.analysis.readouts.lags import EDGES, WIDTHS
from coincide.fusion.analysis.readouts.moments import without_inputs
from coincide.fusion.analysis.readouts.training_data import packed
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.places import places_of, rearranged
from coincide.fusion.values import Array, Tree

_STALENESS_NOISE = 0.01
"""Of a term's variance. A scale was updated only eight times in its span, so it may be a little out of date."""


def read_outs_of(old: Tree, schema: Schema) -> Tree:
    """Every value keeps its moment. The models are left behind, and made anew from those when the rig starts."""
    past = old.get("past", {})
    history = _moments(past.get("history", {}), past.get("schema"), schema)
    background = _moments(past.get("background", {}), past.get("schema"), schema)
    if history and background and np.isnan(background["features"]).all():
        features = history["features"]
        background = {"number": history["number"], "features": features, "changes": np.full_like(features, np.nan, "f")}
    stores = {key: target["store"] for key, target in old.get("references", {}).get("targets", {}).items()}
    return {
        "past": past | {"levels": _levels(history, schema), "tower_inputs": _inputs(history), "background": background},
        "references": {
            "targets": {key: {"values": _values(store)} for key, store in stores.items()},
            "moments": _shared_moments(
                [store for store in stores.values() if len(store["values"].get("t_ns", ()))], schema
            ),
        },
        "marks": _marks(old.get("marks", {}), schema),
    }


def _levels(history: Tree, schema: Schema) -> Tree:
    """Only the latest rows, since the older ones were thinned whether or not that kept them true."""
    if not history:
        return {}
    first = int(np.flatnonzero(np.diff(history["number"], prepend=-2) != 1)[-1])
    levels = history["features"][first:, : sum(schema.features.channels)]
    return {name: history[name][first:] for name in ("t_ns", "segment", "number")} | {"levels": levels}


def _inputs(moments: Tree) -> Tree:
    return {name: column for name, column in moments.items() if name.startswith(("number", "input.", "present."))}


def _values(store: Tree) -> Tree:
    def table(rows: Tree, **more: Array) -> Tree:
        sides = np.zeros(len(rows["t_ns"]), np.int8)
        columns = {"t_ns": rows["t_ns"], "known_ns": rows["t_ns"], "value": rows["value"], "side": sides} | more
        order = rows["number" if "number" in rows else "t_ns"].argsort(kind="stable")
        return {name: column[order] for name, column in columns.items()}

    entered = store["values"]
    waiting = store["waiting"]
    return store | {
        "entered": table(entered, number=entered["number"]) if entered else {},
        "waiting": table(waiting, is_sifted=np.ones(len(waiting["t_ns"]), bool)) if waiting else {},
    }


def _shared_moments(stores: list[Tree], schema: Schema) -> Tree:
    """Each read-out had a table of its own."""
    if not stores:
        return {}
    tables = []
    for store in stores:
        own = _moments(store["values"], store["schema"], schema)
        table = without_inputs(schema.tower_specs, len(own["number"]))
        for tower in schema.tower_specs:
            names = f"input.{tower}", f"present.{tower}"
            if names[0] in own and own[names[0]].shape == table[names[0]].shape:
                table |= {name: own[name] for name in names}
        table |= {"number": own["number"], "features": own["features"], "lags": _lags(own["features"], schema)}
        tables.append(packed(table, schema))
    _, kept = np.unique(np.concatenate([table["number"] for table in tables]), return_index=True)
    return {name: np.concatenate([table[name] for table in tables])[kept] for name in tables[0]}


def _lags(features: Array, schema: Schema) -> Array:
    """The means over windows of lags, which format 2 lacks, of shape (moments, channels, windows).

    Each scale's level and trends are weighted sums of the past. So the windows are kriged from those, as the
    conditional mean of a random walk that runs backwards from the present reading.
    """
    layout = schema.features
    columns = FeatureColumns.of(layout)
    ages = np.arange(SPANS[-1])
    present = features[:, columns.span == 1]
    sums = []
    weights = []
    for span in SPANS[1:]:
        polynomials = layout.terms(span).polynomials
        terms = features[:, (columns.span == span) & (columns.low == 0)].reshape(*present.shape, -1)
        terms[..., 0] -= present
        sums.append(terms)
        weights.append(np.pad(polynomials[::-1], ((0, len(ages) - span), (0, 0))))
    seen = np.hstack(weights)
    wanted = ((ages[:, None] >= EDGES[:-1]) & (ages[:, None] < EDGES[1:])) / WIDTHS
    with_seen = np.minimum(ages[:, None], ages) @ seen
    among_seen = seen.T @ with_seen
    among_seen += _STALENESS_NOISE * np.diag(among_seen.diagonal())
    return present[..., None] + np.nan_to_num(np.concatenate(sums, 2)) @ np.linalg.solve(
        among_seen, with_seen.T @ wanted
    )


def _marks(marks: Tree, schema: Schema) -> Tree:
    named = [
        {"moments": [{"segment": segment, "t_ns": t_ns} for segment, t_ns in moments], "label": label, "alike": alike}
        for moments, label, alike in marks.get("marks", [])
    ]
    marks = marks | {"marks": named}
    slow = marks.get("slow")
    if not slow or _is_laid_out_alike(slow["schema"], schema):
        return marks
    return marks | {"slow": {"moments": _moments(slow["moments"], slow["schema"], schema)}}


def _is_laid_out_alike(old_schema: Tree | None, schema: Schema) -> bool:
    if old_schema is None:
        return False
    return is_unmoved(feature_places(old_schema["layout"], schema, SPANS), len(old_schema["columns"][0]))


def _moments(moments: Tree, old_schema: Tree | None, schema: Schema) -> Tree:
    """A tag's own reading is taken from its bundle's input, since the features may hold only averages of tags."""
    if not (moments and old_schema):
        return moments
    places = feature_places(old_schema["layout"], schema, SPANS)
    moved = {name: rearranged(moments[name], places, np.nan) for name in moments.keys() & {"features", "changes"}}
    starts = np.cumsum([0, *schema.features.channels])
    for bundle, tags in schema.bundles.items():
        inputs = moments.get(f"input.{bundle}")
        if inputs is not None and inputs.shape[1] == len(tags):
            columns = starts[places_of(tags, schema.features.sensors)]
            moved["features"][:, columns] = np.where(moments[f"present.{bundle}"][:, None], inputs, np.nan)
    return moments | moved
