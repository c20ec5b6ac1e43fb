"""scikit-learn's conventions, without depending on it."""

import dataclasses
from typing import Any, Self, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from coincide.errors import UserError
from coincide.fusion.values import Array

RandomState = int | np.random.RandomState | np.random.Generator | None


@dataclasses.dataclass(eq=False, repr=False)
class Estimator:
    """A subclass's fields are its parameters. They are checked by `fit`, whose results end in an underscore."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := sorted(params.keys() - self.get_params()):
            known = ", ".join(self.get_params())
            raise UserError(f"{type(self).__name__} has no parameter {unknown[0]!r}. Use one of: {known}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = {field.name: repr(field.default) for field in dataclasses.fields(self)}
        changed = [f"{name}={value!r}" for name, value in self.get_params().items() if repr(value) != defaults[name]]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in vars(self))

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn itself calls this

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))

    def _check_params(self) -> None:
        """Holds each parameter to its annotation."""
        hints = get_type_hints(type(self), include_extras=True)
        for name, value in self.get_params().items():
            try:
                if name != "random_state":
                    TypeAdapter(hints[name]).validate_python(_plain(value), strict=True)
            except ValidationError as error:
                raise UserError(f"{type(self).__name__}({name}={value!r}): {error.errors()[0]['msg']}.") from None

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise UserError(f"This {type(self).__name__} is not fitted yet. Call fit first.")


def _plain(value: object) -> object:
    """A grid of parameters is often made of NumPy's numbers."""
    return value.item() if isinstance(value, np.generic) else value


def finite_numbers(values: ArrayLike, name: str) -> Array:
    """The values as an array of their own type; complex ones get a last axis of 2. `name` is for errors."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise UserError(f"The samples in {name} differ in shape. Give them all one shape.") from error
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} has the type {array.dtype}. Give it numbers.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        where = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise UserError(f"{name}[{where}] is not finite. Drop that row or fill it in.")
    return array
