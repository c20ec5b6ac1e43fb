"""The input that a `Pipeline` was fed and still needed when it was saved. A daemon neither writes nor reads it."""

from typing import Self

import numpy as np
from msgspec import Struct

from coincide.fusion.values import Array, Block


class StoredBlock(Struct, frozen=True):
    """Samples are kept as bytes, since they may be text or complex, and a checkpoint holds only real numbers."""

    t_ns: Array
    content: Array
    dtype: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, block: Block) -> Self:
        return cls(block.t_ns, np.frombuffer(block.data.tobytes(), np.uint8), block.data.dtype.str, block.data.shape)

    def block(self) -> Block:
        return Block(self.t_ns, self.content.view(self.dtype).reshape(self.shape))


class PendingInput(Struct, frozen=True, kw_only=True):
    blocks: dict[str, list[StoredBlock]]
    """By sensor, as they were fed."""
    newest_ns: dict[str, int]
    """The last stamp that each sensor was fed."""
    fed_until_ns: dict[str, int | None]
    """How far each regular sensor was fed, or said to be silent."""
    played_ns: int | None
    """The time until which samples had been handed to the timeline."""
    passed_ns: int | None
    """The time of the latest tuple."""
