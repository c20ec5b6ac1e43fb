"""Fits readers to the stored values, in views that are learned from the background."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.ensemble import evenly
from coincide.fusion.analysis.readouts.feature_rows import Columns, columns_of
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.analysis.readouts.past import Past
from coincide.fusion.analysis.readouts.reader import LEAST_VALUES, Examples, Reader, fit_label, fit_quantity
from coincide.fusion.analysis.readouts.views import View, learn_views, tower_view
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.snapshot import Embedding
from coincide.fusion.values import Array

MOST_FITTED = 1536
_PROBES = 48


class Labelled(NamedTuple):
    values: Moments
    chosen: Array
    """The rows to learn from, in order of time."""
    is_label: bool


def fit_readers(targets: dict[str, Labelled], past: Past, embedding: Embedding) -> dict[str, Reader | None]:
    schema, history = past.schema, past.history.rows
    background = past.background.rows
    background["features"] = _of_active_sensors(background["features"], schema)
    views = learn_views(background, Columns.of(schema.features))
    probes = rows_of(moments.take(history, evenly(moments.count(history), 4 * _PROBES)), schema, embedding)
    probes = probes[np.isnan(probes).sum(1).argsort(kind="stable")[:_PROBES]]
    readers = {name: _fit(labelled, views, schema, embedding) for name, labelled in targets.items()}
    return {name: reader and replace(reader, probes=probes) for name, reader in readers.items()}


def with_estimates(features: Array, estimates: Array) -> Array:
    """The rows that a reader reads."""
    return np.concatenate([features, estimates.swapaxes(0, 1).reshape(len(features), -1)], axis=1)


def rows_of(stored: Moments, schema: Schema, embedding: Embedding) -> Array:
    estimates = embedding(moments.as_tuples(stored, schema.tower_specs)).estimates
    return with_estimates(_of_active_sensors(stored["features"], schema), estimates)


def _of_active_sensors(features: Array, schema: Schema) -> Array:
    """A retired sensor's features stay in store for its return, but no reader may lean on them."""
    return np.where(columns_of(schema.features, schema.retired), np.nan, features) if schema.retired else features


def _fit(labelled: Labelled, views: list[View], schema: Schema, embedding: Embedding) -> Reader | None:
    if len(labelled.chosen) < LEAST_VALUES:
        return None
    chosen = moments.take(labelled.values, labelled.chosen)
    rows = rows_of(chosen, schema, embedding)
    readable = np.flatnonzero(np.isfinite(rows).any(1))
    examples = Examples(chosen["t_ns"], chosen["number"], rows, chosen["value"]).part(readable)
    if towers := tower_view(rows, chosen["features"].shape[1], schema.dims):
        views = [*views, towers]
    if len(examples.rows) < LEAST_VALUES or not views:
        return None
    return (fit_label if labelled.is_label else fit_quantity)(views, examples)
