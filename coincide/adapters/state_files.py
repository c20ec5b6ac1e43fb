"""Any struct that holds NumPy arrays, as one file with a version and a checksum.

It is a safetensors file. Each array is a tensor named by its path in the struct; the rest is JSON in the metadata,
beside a SHA-256 of both. A read-only array that the struct holds in several places is written once, and is shared
again when it is read. Two rules hold in every version of every format:

1. A file gets its name only once it is whole and on disk, so a crash leaves the old state or the new one.
2. The checksum is verified before the version is believed, so a flipped bit never passes for a newer format.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open

from coincide.errors import UserError
from coincide.fusion.values import Array, Tree

State = TypeVar("State", bound=msgspec.Struct)


class DamagedFile(UserError):
    """The file is cut short, altered, or not one of ours."""


@dataclass(frozen=True)
class Format(Generic[State]):
    name: str
    """What users call such a file."""
    state: type[State]
    remedy: str
    """Where a sound file comes from."""
    migrations: Sequence[Callable[[Tree], Tree]] = ()
    """From version 1 to 2, from 2 to 3, and so on."""

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def write(self, path: Path, state: State) -> None:
        """Replaces the file at once or not at all. On a thread it holds up no other, and it copies no array."""
        tree = msgspec.to_builtins(state, builtin_types=[np.ndarray], str_keys=True, enc_hook=np.generic.item)
        arrays: dict[str, Array] = {}
        document = {"format": self.name, "version": self.version, "state": _lift_arrays(tree, [], arrays)}
        copies = _copies(arrays)
        originals = {place: array for place, array in arrays.items() if place not in copies}
        _write_tensors(path, json.dumps(document | {"copies": copies} if copies else document), originals)

    def read(self, path: Path) -> State:
        document, arrays = self._read_tensors(path)
        name = document.get("format", "checkpoint")  # The earliest checkpoints do not name their format.
        if name != self.name:
            raise UserError(f"{path} holds a {name}, and not a {self.name}. {self.remedy}")
        if document["version"] > self.version:
            raise UserError(
                f"{path} has {name} format {document['version']}, and this coincide reads up to {self.version}. "
                "Upgrade coincide, or restore a backup from before the upgrade."
            )
        tree = document["state"]
        for place, original in document.get("copies", {}).items():
            arrays[original].flags.writeable = False
            arrays[place] = arrays[original]
        for place, array in arrays.items():
            *parents, leaf = json.loads(place)
            reduce(getitem, parents, tree)[leaf] = array
        for migrate in self.migrations[document["version"] - 1 :]:
            tree = migrate(tree)
        return msgspec.convert(tree, self.state, str_keys=True)

    def _read_tensors(self, path: Path) -> tuple[Tree, dict[str, Array]]:
        damaged = f"{path} is damaged, or is no {self.name}"
        try:
            # Opened here first, because safetensors reports every failure to open as a missing file.
            with path.open("rb"), safe_open(path, "np") as file:
                metadata = file.metadata() or {}
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror or error}. {self.remedy}") from error
        except (SafetensorError, TypeError, ValueError) as error:
            raise DamagedFile(f"{damaged} ({error}). {self.remedy}") from error
        if metadata.get("sha256") != _checksum(metadata.get("coincide", ""), arrays):
            raise DamagedFile(f"{damaged} (its checksum does not match). {self.remedy}")
        return json.loads(metadata["coincide"]), arrays


def _write_tensors(path: Path, document: str, arrays: dict[str, Array]) -> None:
    header: Tree = {"__metadata__": {"coincide": document, "sha256": _checksum(document, arrays)}}
    widest_first = sorted(arrays, key=lambda name: -arrays[name].itemsize)  # keeps every tensor aligned
    offset = 0
    for name in widest_first:
        array = arrays[name]
        dtype = "BOOL" if array.dtype.kind == "b" else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset + array.nbytes]}
        offset += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    # Not safetensors' own writer: in some releases it holds the GIL and a second copy of the data, and it never syncs.
    with _durably_replacing(path) as partial, partial.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(_bytes_of(arrays[name]) for name in widest_first)


def _lift_arrays(value: Any, path: list[str | int], arrays: dict[str, Array]) -> Any:
    """The value with null for each array, which goes into `arrays`. No key is reserved, so any label can be one."""
    if isinstance(value, dict):
        return {key: _lift_arrays(inner, [*path, str(key)], arrays) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_lift_arrays(inner, [*path, index], arrays) for index, inner in enumerate(value)]
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            raise TypeError(f"A file of state holds real numbers only, but {path} is an array of {value.dtype}")
        arrays[json.dumps(path)] = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
        return None
    return value


def _copies(arrays: dict[str, Array]) -> dict[str, str]:
    """For each later place of a read-only array, its first."""
    firsts: dict[object, str] = {}
    copies = {}
    for place, array in arrays.items():
        if not array.flags.writeable:
            first = firsts.setdefault((array.ctypes.data, array.shape, array.dtype), place)
            if first != place:
                copies[place] = first
    return copies


def _checksum(document: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(document.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(_bytes_of(array))
    return digest.hexdigest()


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


@contextmanager
def _durably_replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes the place of `path` in a way that survives a power cut."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        _sync(partial, os.O_RDWR)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # Windows cannot open a folder
        _sync(path.parent, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
