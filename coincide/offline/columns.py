"""The columns of the files that replay and align write."""

from collections.abc import Iterable

import numpy as np

from coincide.adapters.recordings.marks import MarkRow
from coincide.adapters.results import Columns
from coincide.config import RigConfig
from coincide.fusion.values import Array, Rows, Tree, Tuples

_WORD = "U32"


def no_rows(config: RigConfig, saved: Tree | None = None, marks: Iterable[MarkRow] = ()) -> Columns:
    """Replay's columns, empty. Each moment that the checkpoint or the marks name has one."""
    kept = (saved or {}).get("marks", {}).get("marks", [])
    labels = {mark["label"] for mark in kept} | {mark.label for mark in marks}
    estimates, scores = np.empty((0, config.learning.dims), np.float32), np.empty(0, np.float32)
    integers, words = np.empty(0, np.int64), np.empty(0, _WORD)
    columns: dict[str, Array] = {"t_ns": integers, "z": estimates, "agreement": scores}
    columns |= {"model": integers, "space": words, "segment": integers, "verdict": words}
    columns |= {f"z.{name}": estimates for name in sorted(config.sensors)}
    columns |= {f"similarity.{label}": scores for label in sorted(filter(None, labels))}
    return columns


def of_rows(rows: Rows, empty: Columns) -> Columns:
    """What the rows lack, such as the similarity to a moment that is not named yet, is NaN."""
    count = len(rows.t_ns)
    columns: dict[str, Array] = {"t_ns": rows.t_ns, "z": rows.z, "agreement": rows.agreement}
    columns |= {key: np.full(count, getattr(rows, key)) for key in ("model", "space", "segment", "verdict")}
    columns |= {f"z.{name}": estimate for name, estimate in rows.sensors.items()}
    columns |= {f"similarity.{label}": scores for label, scores in rows.similarity.items()}
    return {
        key: columns[key] if key in columns else np.full((count, *form.shape[1:]), np.nan, form.dtype)
        for key, form in empty.items()
    }


def no_tuples(config: RigConfig) -> Columns:
    return {f"t_ns.{name}": np.empty(0, np.int64) for name in sorted(config.sensors)}


def of_tuples(tuples: Tuples, config: RigConfig) -> Columns:
    """The stamps of the tuples that hold every sensor."""
    if len(tuples.sensors) < len(config.sensors):
        return no_tuples(config)
    complete = np.logical_and.reduce([track.present for track in tuples.sensors.values()])
    return {f"t_ns.{name}": track.t_ns[complete] for name, track in tuples.sensors.items()}
