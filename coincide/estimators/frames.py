"""What a data frame says beside its numbers: which column is which, and which row. No frame library is imported."""

import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from coincide.errors import UserError
from coincide.fusion.values import Array

Columns = tuple[str, ...]
"""Empty for an array."""


def is_pandas(values: object) -> bool:
    return hasattr(values, "iloc")


def columns_of(values: Any) -> Columns:
    """Of a pandas, Polars or Arrow table, or of a pandas Series."""
    if is_pandas(values):
        labels = values.columns if values.ndim == 2 else [0 if values.name is None else values.name]
    else:
        labels = getattr(values, "column_names", None) or getattr(values, "columns", ())
    return tuple(map(str, labels))


def names_of(columns: Columns) -> Array | None:
    """As scikit-learn gives them. None if the columns are only numbered, as in a frame made from an array."""
    return None if columns == tuple(map(str, range(len(columns)))) else np.array(columns, object)


def in_fitted_order(x: Array, given: Columns, fitted: Columns, name: str) -> Array:
    """The columns of `x`, which are labelled `given`, as `fit` had them."""
    if given == fitted:
        return x
    if sorted(given) == sorted(fitted):
        place = {column: index for index, column in enumerate(given)}
        if len(place) < len(given):
            raise UserError(f"{name} has its columns in another order than in fit, and names repeat. Make them differ.")
        return x[:, [place[column] for column in fitted]]
    is_named = names_of(given) is not None
    was_named = names_of(fitted) is not None
    if is_named and was_named:
        missing = list(Counter(fitted) - Counter(given))
        unknown = list(Counter(given) - Counter(fitted))
        raise UserError(
            f"{name} has other columns than in fit. Missing: {missing[:10]}. Unknown: {unknown[:10]}. "
            "Give those in feature_names_in_."
        )
    if is_named or was_named:
        which = "has column names, but had none" if is_named else "has no column names, but had them"
        warnings.warn(f"{name} {which} in fit. Its columns are taken by position.", stacklevel=2)
    return x


def require_one_index(parts: Mapping[str, Any]) -> None:
    """Rows are paired by position, which is wrong where their labels say otherwise. The keys are for the error."""
    indexes = [(name, part.index) for name, part in parts.items() if is_pandas(part)]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if not index.equals(first):
            raise UserError(
                f"{first_name} and {name} have different indexes. To pair their rows by label, use "
                'a.align(b, join="inner", axis=0). To pair them by position, use reset_index(drop=True) on each.'
            )
