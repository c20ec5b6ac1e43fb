import json
from typing import Any

import numpy as np
import pytest
from msgspec import Struct
from safetensors.numpy import load_file

from coincide.adapters.state_files import DamagedFile, Format
from coincide.errors import UserError
from coincide.fusion.values import Array


class Things(Struct):
    arrays: dict[str, list[Array]] = {}
    plain: Any = None


FORMAT = Format("list of things", Things, "Make another.")


def test_every_kind_of_value_comes_back(tmp_path):
    arrays = [
        np.arange(3, dtype=np.uint8),
        np.array(2.5),
        np.empty((0, 4), np.float32),
        np.array([True, False]),
        np.arange(6).reshape(2, 3).T,
        np.arange(3, dtype=">i4"),
        np.float16([0.5]),
    ]
    plain = {"none": None, "wide": 2**100, "inf": float("inf"), "__metadata__": '"é"\n', "nested": [{"a": [1]}]}
    FORMAT.write(tmp_path / "file", Things({'a "label"': arrays}, {"scalar": np.int64(7), **plain}))
    things = FORMAT.read(tmp_path / "file")
    for found, array in zip(things.arrays['a "label"'], arrays, strict=True):
        assert (found.dtype.name, found.shape, found.tolist()) == (array.dtype.name, array.shape, array.tolist())
        assert found.flags.writeable
    assert things.plain == {"scalar": 7, **plain}


def test_other_programs_read_it_as_safetensors(tmp_path):
    FORMAT.write(tmp_path / "file", Things({"threes": [np.full(1000, 3)]}))
    assert load_file(tmp_path / "file")[json.dumps(["arrays", "threes", 0])].sum() == 3000


def test_an_array_of_objects_is_never_stored(tmp_path):
    with pytest.raises(TypeError, match="real numbers only"):
        FORMAT.write(tmp_path / "file", Things({"objects": [np.array([{}])]}))
    assert not list(tmp_path.iterdir())


def test_no_flipped_bit_or_cut_changes_what_is_read(tmp_path):
    path = tmp_path / "file"
    FORMAT.write(path, Things({"weights": [np.float32([1, 2])]}, 1))
    sound = path.read_bytes()
    flips = [sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1 :] for at in range(len(sound)) for bit in (0, 1)]
    for altered in [*flips, *(sound[:size] for size in range(len(sound)))]:
        path.write_bytes(altered)
        with pytest.raises(DamagedFile):
            FORMAT.read(path)


def test_an_old_version_goes_through_each_later_migration_in_turn(tmp_path):
    migrations = [lambda tree, word=word: {"plain": tree["plain"] + word} for word in "abc"]
    Format(FORMAT.name, Things, "", migrations[:1]).write(tmp_path / "file", Things(plain="2"))
    assert Format(FORMAT.name, Things, "", migrations).read(tmp_path / "file").plain == "2bc"


def test_a_file_of_another_format_is_named_for_what_it_is(tmp_path):
    FORMAT.write(tmp_path / "file", Things())
    with pytest.raises(UserError, match="holds a list of things, and not a model"):
        Format("model", Things, "").read(tmp_path / "file")
