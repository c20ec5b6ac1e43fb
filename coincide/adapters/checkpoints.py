"""Checkpoint files, and the folder in which a daemon keeps them.

A checkpoint is a safetensors file. Each array is a tensor named by its path in the tree; the rest of the tree is JSON
in the metadata, beside a SHA-256 of both. Three rules hold in every version of the format:

1. A file gets its name only once it is whole and on disk, so a crash leaves the old state or the new one.
2. The checksum is verified before the version is believed, so a flipped bit never passes for a newer format.
3. Older checkpoints are removed only after a newer one is safe.
"""

import fcntl
import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError, safe_open

from coincide.errors import UserError
from coincide.fusion.values import Array, Tree

VERSION = 1

_NUMBERED = re.compile(r"checkpoint-(\d+)\.safetensors")

log = logging.getLogger(__name__)


class DamagedCheckpoint(UserError):
    """The file is cut short, altered, or no checkpoint at all."""


def write_checkpoint(path: Path, tree: Tree) -> None:
    """Replaces the file at once or not at all. On a thread it holds up no other, and it copies no array."""
    arrays: dict[str, Array] = {}
    document = json.dumps({"version": VERSION, "state": _lift_arrays(tree, [], arrays)})
    header: Tree = {"__metadata__": {"coincide": document, "sha256": _checksum(document, arrays)}}
    widest_first = sorted(arrays, key=lambda name: -arrays[name].itemsize)  # keeps every tensor aligned
    offset = 0
    for name in widest_first:
        array = arrays[name]
        dtype = "BOOL" if array.dtype.kind == "b" else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset := offset + array.nbytes]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    # Not safetensors' own writer: in some releases it holds the GIL and a second copy of the data, and it never syncs.
    with _durably_replacing(path) as partial, partial.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(_bytes_of(arrays[name]) for name in widest_first)


def read_checkpoint(path: Path) -> Tree:
    """The tree in that file, or in the newest sound checkpoint of that state folder."""
    if not path.is_dir():
        return _read_file(path)
    tree, _ = _newest_sound(path)
    if tree is None:
        raise UserError(
            f"{path} holds no checkpoint. Name a checkpoint file, or the state_dir of a daemon that has run."
        )
    return tree


class StateFolder:
    """A daemon's numbered checkpoints. It holds the folder's lock until it is closed or its process ends."""

    def __init__(self, path: Path, keep: int) -> None:
        self.path, self._keep = path, keep
        self.damaged: list[Path] = []
        """The checkpoints that `load` had to pass over."""
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (path / "lock").open("a")
        except OSError as error:
            raise UserError(
                f"state_dir {path} cannot be used: {error.strerror}. Name a folder you can write."
            ) from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise UserError(f"Another daemon is using state_dir {path}. Stop it, or give this one its own.") from None
        for left_by_a_crash in path.glob("checkpoint-*.partial"):
            left_by_a_crash.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def load(self) -> Tree | None:
        """The newest sound state, or None in a folder that has never had one."""
        tree, self.damaged = _newest_sound(self.path)
        return tree

    def save(self, tree: Tree) -> Path:
        """Adds a checkpoint and prunes the old ones. After an OSError, such as a full disk, all is as it was."""
        earlier = _numbered(self.path)
        number = max(earlier, default=0) + 1
        path = self.path / f"checkpoint-{number:08d}.safetensors"
        write_checkpoint(path, tree)
        sound = [number, *(n for n, file in earlier.items() if file not in self.damaged)]
        oldest_kept = sound[: self._keep][-1]
        for n, file in earlier.items():
            if n < oldest_kept:
                file.unlink(missing_ok=True)
        return path


def _numbered(folder: Path) -> dict[int, Path]:
    """The folder's checkpoints, newest first."""
    found = {int(match[1]): file for file in folder.iterdir() if (match := _NUMBERED.fullmatch(file.name))}
    return dict(sorted(found.items(), reverse=True))


def _newest_sound(folder: Path) -> tuple[Tree | None, list[Path]]:
    damaged: list[Path] = []
    for file in _numbered(folder).values():
        try:
            tree = _read_file(file)
        except DamagedCheckpoint:
            damaged.append(file)
            continue
        for passed_over in damaged:
            log.warning("%s is damaged. Falling back to %s.", passed_over, file.name)
        return tree, damaged
    if damaged:
        raise UserError(
            f"Every checkpoint in {folder} is damaged. Restore a backup, or move them away to start afresh."
        )
    return None, damaged


def _read_file(path: Path) -> Tree:
    remedy = "Use a file from `coincide fit` or from a daemon's state_dir, or restore a backup."
    try:
        # Opened here first, because safetensors reports every failure to open as a missing file.
        with path.open("rb"), safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror or error}. {remedy}") from error
    except (SafetensorError, TypeError, ValueError) as error:
        raise DamagedCheckpoint(f"{path} is damaged, or is no checkpoint ({error}). {remedy}") from error
    if metadata.get("sha256") != _checksum(metadata.get("coincide", ""), arrays):
        raise DamagedCheckpoint(f"{path} is damaged, or is no checkpoint (its checksum does not match). {remedy}")
    document = json.loads(metadata["coincide"])
    if document["version"] > VERSION:
        raise UserError(
            f"{path} has checkpoint format {document['version']}, and this coincide reads up to {VERSION}. "
            "Upgrade coincide, or restore a backup from before the upgrade."
        )
    for name, array in arrays.items():
        *parents, leaf = json.loads(name)
        reduce(getitem, parents, document["state"])[leaf] = array
    return document["state"]


def _lift_arrays(value: Any, path: list[str | int], arrays: dict[str, Array]) -> Any:
    """The value with null for each array, which goes into `arrays`. No key is reserved, so any label can be one."""
    if isinstance(value, dict):
        return {key: _lift_arrays(inner, [*path, str(key)], arrays) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_lift_arrays(inner, [*path, index], arrays) for index, inner in enumerate(value)]
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            raise TypeError(f"A checkpoint holds real numbers only, but {path} is an array of {value.dtype}")
        arrays[json.dumps(path)] = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
        return None
    return value.item() if isinstance(value, np.generic) else value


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
        _sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
