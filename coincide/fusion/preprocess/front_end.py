"""The first look at a sensor's samples: their shape, the choice of channels, and values that nothing should see."""

import numpy as np

from coincide.config.timing import FrontEndSettings
from coincide.fusion.alignment.counts import WRONG_SHAPE, DropReason, SampleCounts
from coincide.fusion.preprocess.images import MAX_COLOURS, is_image, shrink
from coincide.fusion.values import NS_PER_S, Array, Block, Reception, Stamps

LARGEST_VALUE = 1e15
"""Beyond this a reading is a fill value or a fault, and sums of its squares would overflow float32."""

MESSAGES_TO_RESHAPE = 3
RESHAPE_AFTER_NS = NS_PER_S

SampleLayout = tuple[tuple[int, ...], str]
"""The shape of a sample as it is sent, and "complex" or "8-bit" where its type changes what a tower gets."""


class FrontEnd:
    """Holds a sensor to one shape, and turns its samples into finite float32, or uint8 for 8-bit pictures.

    The first message sets the shape, and others are rejected. A new shape takes over once it alone has come for three
    messages and a second. The second is waived if the old shape never lasted three messages itself.
    """

    def __init__(
        self, settings: FrontEndSettings, reception: Reception, counts: SampleCounts, layout: SampleLayout | None
    ) -> None:
        self.layout = layout
        self._settings, self._reception, self._counts = settings, reception, counts
        self._messages = MESSAGES_TO_RESHAPE if layout else 0
        self._rival: tuple[SampleLayout, int, int] | None = None  # with when it began, and its messages since

    def accepts(self, block: Block, now_ns: int) -> bool:
        """Whether the block has the sensor's shape, which it may just have become. If not, it is counted."""
        data = block.data
        kind = data.dtype.kind
        layout = (
            data.shape[1:],
            "complex" if kind == "c" else "8-bit" if data.ndim > 2 and data.dtype == np.uint8 else "",
        )
        if layout != self.layout or kind not in "fiubc":
            problem = self._unusable(data) or self._contest(layout, block.messages, now_ns)
            if problem:
                self._reception.rejected[WRONG_SHAPE] += block.messages
                self._reception.last_problem = problem
                return False
            self.layout, self._messages = layout, 0
        self._messages += block.messages
        self._rival = None
        return True

    def prepare(self, t_ns: Stamps, data: Array) -> tuple[Stamps, Array]:
        """The samples as a tower takes them, without those that are not finite or absurd."""
        if self._settings.channels:
            data = data.reshape(len(data), *(data.shape[1:] or (1,)))[..., self._settings.channels]
        if data.ndim > 2:
            data = self._picture(data)
            filtered = self._settings.band_hz or self._settings.notch_hz
            if data.dtype == np.uint8 and is_image(data.shape[1:]) and not filtered:
                return t_ns, data
        if data.dtype.kind == "c":
            data = np.stack([data.real, data.imag], axis=-1)
        if data.dtype.kind != "f" or data.itemsize < 4:
            data = data.astype(np.float32)
        if not np.vdot(data, data) <= LARGEST_VALUE**2:  # one product vouches for the block, and NaN fails it
            t_ns, data = self._screen(t_ns, data)
        return t_ns, data.astype(np.float32, copy=False)

    def _picture(self, data: Array) -> Array:
        if data.ndim == 4 and data.shape[1] <= MAX_COLOURS and is_image(data.shape[2:]):
            data = np.moveaxis(data, 1, -1)
        return shrink(data, self._settings.image_px) if is_image(data.shape[1:]) and data.dtype.kind != "c" else data

    def _screen(self, t_ns: Stamps, data: Array) -> tuple[Stamps, Array]:
        peaks = np.abs(data).reshape(len(data), -1).max(axis=1)
        finite, sound = np.isfinite(peaks), peaks <= LARGEST_VALUE
        self._counts.dropped[DropReason.NOT_FINITE] += int((~finite).sum())
        self._counts.dropped[DropReason.ABSURD] += int((finite & ~sound).sum())
        return t_ns[sound], data[sound]

    def _unusable(self, data: Array) -> str | None:
        if data.dtype.kind not in "fiubc" or not data.size:
            return f"samples of type {data.dtype} and shape {data.shape[1:]} hold no numbers to learn from"
        width = data.shape[-1] if data.ndim > 1 else 1
        if self._settings.channels and max(self._settings.channels) >= width:
            return f"channels names {max(self._settings.channels)}, but samples have {width}, counted from 0"
        return None

    def _contest(self, layout: SampleLayout, messages: int, now_ns: int) -> str | None:
        """Why the new layout is refused, or None once it has won."""
        if self.layout is None:
            return None
        _, since_ns, before = self._rival if self._rival and self._rival[0] == layout else (layout, now_ns, 0)
        self._rival = (layout, since_ns, before + messages)
        patient = self._messages >= MESSAGES_TO_RESHAPE and now_ns - since_ns < RESHAPE_AFTER_NS
        if before + messages >= MESSAGES_TO_RESHAPE and not patient:
            return None
        return f"samples of shape {describe(layout)} came, not {describe(self.layout)}. A shape that lasts is adopted"


def describe(layout: SampleLayout) -> str:
    shape, kind = layout
    return f"{list(shape)} ({kind})" if kind else str(list(shape))
