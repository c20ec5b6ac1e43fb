"""References, labels and marks, with the past that they are matched to."""

import numpy as np

from coincide.adapters.migrations.checkpoint_2.rig import feature_places, is_unmoved
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.features import SPANS
from coincide.fusion.stats.places import places_of, rearranged
from coincide.fusion.values import Tree


def read_outs_of(old: Tree, schema: Schema) -> Tree:
    past = old.get("past", {})
    history = _moments(past.get("history", {}), past.get("schema"), schema)
    background = _moments(past.get("background", {}), past.get("schema"), schema)
    if history and background and np.isnan(background["features"]).all():
        features = history["features"]
        background = {"number": history["number"], "features": features, "changes": np.full_like(features, np.nan, "f")}
    targets = old.get("references", {}).get("targets", {})
    return {
        "past": past | {"history": history, "background": background},
        "references": {"targets": {key: _target(target, schema) for key, target in targets.items()}},
        "marks": _marks(old.get("marks", {}), schema),
    }


def _target(target: Tree, schema: Schema) -> Tree:
    store = target["store"]
    target = target | {"store": store | {"values": _moments(store["values"], store["schema"], schema)}}
    if _is_laid_out_alike(store["schema"], schema) and store["schema"]["has_inputs"]:
        return target
    return target | {"reader": None, "is_changed": True}


def _marks(marks: Tree, schema: Schema) -> Tree:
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
