"""scikit-learn's conventions, without depending on it."""

import dataclasses
from abc import ABC, abstractmethod
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self, get_type_hints

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from coincide.adapters.state_files import Format
from coincide.errors import UserError
from coincide.fusion.values import Array

RandomState = int | np.random.RandomState | np.random.Generator | None


@dataclasses.dataclass(eq=False, repr=False)
class Estimator(ABC):
    """A subclass's fields are its parameters. They are checked by `fit`, whose results end in an underscore."""

    _FORMAT: ClassVar[Format[Any]]

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the parameters and all that was learned to one safetensors file."""
        self._require_fitted()
        params = self.get_params()
        if not isinstance(params["random_state"], int | np.integer):
            params["random_state"] = None  # a generator is the caller's, and goes on without us
        try:
            self._FORMAT.write(Path(path), self._state(params))
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error.strerror}. Choose another place.") from error

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The estimator that `save` wrote there. Nothing is unpickled."""
        state = cls._FORMAT.read(Path(path))
        estimator = cls(**state.params)
        estimator._restore(state)
        return estimator

    @abstractmethod
    def _state(self, params: dict[str, Any]) -> Struct: ...

    @abstractmethod
    def _restore(self, state: Any) -> None: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        unknown = sorted(params.keys() - self.get_params())
        if unknown:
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
    if array.dtype == object:  # such as a frame with booleans beside its floats
        with suppress(TypeError, ValueError):
            array = array.astype(float)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind not in "biuf":
        raise UserError(f"{name} has the type {array.dtype}. Give it numbers only, with none missing.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        where = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise UserError(f"{name}[{where}] is not finite. Drop that row or fill it in.")
    return array
