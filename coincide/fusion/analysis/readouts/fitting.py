"""The job that fits readers: a pure function of what was stored, so that it can run beside the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.ensemble import evenly
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.analysis.readouts.protocol import Embedded
from coincide.fusion.analysis.readouts.reader import LEAST_VALUES, Examples, Reader, fit_label, fit_quantity
from coincide.fusion.analysis.readouts.schema import Schema
from coincide.fusion.analysis.readouts.views import View, learn_views, tower_view
from coincide.fusion.values import Array, Tuples

MOST_FITTED = 1536
_PROBES = 48

Embed = Callable[[Tuples], Embedded]


class Labelled(NamedTuple):
    values: Moments
    chosen: Array
    """The rows to learn from, in order of time."""
    is_label: bool


def fit_readers(
    targets: dict[str, Labelled], background: Moments, history: Moments, schema: Schema, embed: Embed
) -> dict[str, Reader | None]:
    views = learn_views(background, schema.columns)
    probes = rows_of(moments.take(history, evenly(moments.count(history), 4 * _PROBES)), schema, embed)
    probes = probes[np.isnan(probes).sum(1).argsort(kind="stable")[:_PROBES]]
    dims = embed(moments.as_tuples(moments.take(history, slice(1)), schema)).z.shape[1]
    readers = {name: _fit(labelled, views, schema, embed, dims) for name, labelled in targets.items()}
    return {name: reader and replace(reader, probes=probes) for name, reader in readers.items()}


def with_estimates(features: Array, estimates: Array, schema: Schema) -> Array:
    """The rows that a reader reads."""
    if not schema.has_inputs:
        return features
    return np.concatenate([features, estimates.swapaxes(0, 1).reshape(len(features), -1)], axis=1)


def rows_of(stored: Moments, schema: Schema, embed: Embed) -> Array:
    return with_estimates(stored["features"], embed(moments.as_tuples(stored, schema)).estimates, schema)


def _fit(labelled: Labelled, views: list[View], schema: Schema, embed: Embed, dims: int) -> Reader | None:
    if len(labelled.chosen) < LEAST_VALUES:
        return None
    chosen = moments.take(labelled.values, labelled.chosen)
    rows = rows_of(chosen, schema, embed)
    readable = np.flatnonzero(np.isfinite(rows).any(1))
    examples = Examples(chosen["t_ns"], chosen["number"], rows, chosen["value"]).part(readable)
    if towers := tower_view(rows, len(schema.columns.span), dims):
        views = [*views, towers]
    if len(examples.rows) < LEAST_VALUES or not views:
        return None
    return (fit_label if labelled.is_label else fit_quantity)(views, examples)
