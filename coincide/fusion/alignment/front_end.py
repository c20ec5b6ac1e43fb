"""The first look at a sensor's samples: their shape, the choice of channels, and values that nothing should see."""

from dataclasses import dataclass

import numpy as np

from coincide.config.timing import FrontEndSettings
from coincide.fusion.alignment.channels import channels_problem, chosen_channels
from coincide.fusion.alignment.counts import WRONG_SHAPE, DropReason, SampleCounts
from coincide.fusion.alignment.images import MAX_COLOURS, is_image, shrink
from coincide.fusion.stats.holding import held_forward
from coincide.fusion.values import NS_PER_S, Array, Block, Reception, Stamps

MAX_VALUE = 1e15
"""Beyond this a reading is a fill value or a fault, and sums of its squares would overflow float32."""

MESSAGES_TO_RESHAPE = 3
RESHAPE_AFTER_NS = NS_PER_S

SampleLayout = tuple[tuple[int, ...], str]
"""The shape of a sample as it is sent, and "complex" or "8-bit" where its type changes what a tower gets."""


@dataclass
class _Candidate:
    """Another layout, which has come without a break since some moment."""

    layout: SampleLayout
    since_ns: int
    messages: int = 0


class FrontEnd:
    """Holds a sensor to one shape, and turns its samples into floats, or uint8 for 8-bit pictures.

    They are float64 if float32 could round what was sent. A value that is not finite, or is absurd, is masked: its
    channel holds its last sound value, or is NaN if it has had none. A sample with no sound value at all is dropped.

    The first message sets the shape, and others are rejected. A new shape takes over once it alone has come for three
    messages and a second. The second is waived if the old shape never lasted three messages itself.
    """

    def __init__(
        self, settings: FrontEndSettings, reception: Reception, counts: SampleCounts, layout: SampleLayout | None
    ) -> None:
        self.layout = layout
        self._settings = settings
        self._reception = reception
        self._counts = counts
        self._messages = MESSAGES_TO_RESHAPE if layout else 0
        self._candidate: _Candidate | None = None
        self._dtype: np.dtype[np.floating] = np.dtype(np.float32)
        self._latest: Array | None = None  # ends with the last sample that was passed on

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
            self.layout = layout
            self._messages = 0
            self._latest = None
        self._messages += block.messages
        self._candidate = None
        return True

    def prepare(self, t_ns: Stamps, data: Array) -> tuple[Stamps, Array]:
        """The samples as a tower takes them."""
        if self._settings.channels:
            data = chosen_channels(data, self._settings.channels)
        if data.ndim > 2:
            data = self._picture(data)
            filtered = self._settings.band_hz or self._settings.notch_hz
            if data.dtype == np.uint8 and is_image(data.shape[1:]) and not filtered:
                return t_ns, data
        if data.dtype.kind == "c":
            data = np.stack([data.real, data.imag], axis=-1)
        if data.dtype != self._dtype:
            if not np.can_cast(data.dtype, np.float32):
                self._dtype = np.dtype(np.float64)
            data = data.astype(self._dtype, copy=False)
        if not np.vdot(data, data) <= MAX_VALUE**2:  # One product checks all values, and a NaN fails it too.
            t_ns, data = self._mask(t_ns, data)
        if len(data):
            self._latest = data
        return t_ns, data

    def forget_values(self) -> None:
        self._latest = None

    def _picture(self, data: Array) -> Array:
        if data.ndim == 4 and data.shape[1] <= MAX_COLOURS and is_image(data.shape[2:]):
            data = np.moveaxis(data, 1, -1)
        if not is_image(data.shape[1:]) or data.dtype.kind == "c":
            return data
        small = shrink(data, self._settings.image_px)
        if small is data or data.dtype.kind != "f" or np.isfinite(small).all():
            return small
        # A square is the mean of its sound pixels, so that scattered holes in a depth image do not spoil them all.
        sound = np.abs(data) <= MAX_VALUE
        sums = shrink(np.where(sound, data, 0), self._settings.image_px)
        shares = shrink(sound.astype(np.float32), self._settings.image_px)
        self._counts.masked += int(sound.size - np.count_nonzero(sound))
        return np.divide(sums, shares, out=np.full_like(sums, np.nan), where=shares > 0)

    def _mask(self, t_ns: Stamps, data: Array) -> tuple[Stamps, Array]:
        values = data.reshape(len(data), -1)
        sound = np.abs(values) <= MAX_VALUE
        kept = sound.any(axis=1)
        if not kept.all():
            absurd = int(np.isfinite(values[~kept]).all(axis=1).sum())
            self._counts.dropped[DropReason.ABSURD] += absurd
            self._counts.dropped[DropReason.NOT_FINITE] += int((~kept).sum()) - absurd
            t_ns = t_ns[kept]
            values = values[kept]
            sound = sound[kept]
        if not sound.all():
            self._counts.masked += int(sound.size - np.count_nonzero(sound))
            before = np.nan if self._latest is None else self._latest[-1].reshape(-1)
            values = held_forward(np.where(sound, values, np.nan), before).astype(data.dtype, copy=False)
        return t_ns, values.reshape(len(values), *data.shape[1:])

    def _unusable(self, data: Array) -> str | None:
        if data.dtype.kind not in "fiubc" or not data.size:
            return f"samples of type {data.dtype} and shape {data.shape[1:]} hold no numbers to learn from"
        return channels_problem(data, self._settings.channels)

    def _contest(self, layout: SampleLayout, messages: int, now_ns: int) -> str | None:
        """Why the new layout is refused, or None once it has won."""
        if self.layout is None:
            return None
        if not self._candidate or self._candidate.layout != layout:
            self._candidate = _Candidate(layout, now_ns)
        self._candidate.messages += messages
        is_established = self._messages >= MESSAGES_TO_RESHAPE
        has_lasted = now_ns - self._candidate.since_ns >= RESHAPE_AFTER_NS
        if self._candidate.messages >= MESSAGES_TO_RESHAPE and (has_lasted or not is_established):
            return None
        return f"samples of shape {describe(layout)} came, not {describe(self.layout)}. A shape that lasts is adopted"


def describe(layout: SampleLayout) -> str:
    shape, kind = layout
    return f"{list(shape)} ({kind})" if kind else str(list(shape))
