"""Image files, and the tables that name them."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coincide.adapters.recordings.stream import Request
from coincide.errors import UserError, import_extra
from coincide.fusion.values import Array, Block

MAX_PIXELS = 1 << 26

_SUFFIX = re.compile(r"\.(png|jpe?g|bmp|tiff?|p[bgp]m|webp)$", re.IGNORECASE)
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP")


def is_picture(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def are_named_in(block: Block) -> bool:
    return block.data.dtype.kind == "U" and block.data.size > 0 and is_picture(block.data[0, 0])


def decoded(source: Path | bytes) -> Array:
    """Grey as (height, width) and colour as (height, width, 3), with the depth that the file has."""
    image_module = import_extra("PIL.Image", "images", "Reading images")
    with image_module.open(source if isinstance(source, Path) else io.BytesIO(source), formats=_FORMATS) as image:
        deep = image.mode.startswith(("I", "F"))
        return np.asarray(image if deep else image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))


def loaded(names: Block, listing: Path, request: Request) -> Iterator[Block]:
    """The pictures that a block names, one to a block. They lie beside the listing, or in a folder of its name."""
    if request.stamps_only:
        yield names
        return
    for index, name in enumerate(names.data[:, 0].tolist()):
        places = [folder / name.replace("\\", "/") for folder in (listing.parent, listing.with_suffix(""))]
        path = next((place for place in places if place.is_file()), None)
        if path is None:
            raise UserError(f"{listing} names the picture {name!r}, but there is no {places[0]}. Put it there.")
        try:
            yield Block(names.t_ns[index : index + 1], decoded(path)[None])
        except OSError as error:
            raise UserError(f"{path} cannot be read as a picture ({error}). Mend it, or take it out.") from error
