"""Gives times back to a notebook in the form in which they came: seconds, durations, or dates in a zone."""

from datetime import UTC, tzinfo
from typing import Any, NamedTuple, Self

import numpy as np

from coincide.adapters.recordings.time_words import is_unix_time
from coincide.errors import import_extra
from coincide.fusion.values import NS_PER_S, Array, Stamps


class TimeIndex(NamedTuple):
    """The kind of time that the user gave, which is also the kind that they get back."""

    kind: str
    """NumPy's letter: `M` for dates, `m` for durations, and anything else for seconds."""
    zone: tzinfo | None = None

    @classmethod
    def of_stamps(cls, start_ns: int) -> Self:
        return cls("M", UTC) if is_unix_time(start_ns, 1) else cls("f")

    @classmethod
    def of_samples(cls, samples: Any) -> Self:
        times = samples[0] if isinstance(samples, tuple | list) else samples.index
        dtype = times.dtype if hasattr(times, "dtype") else np.asarray(times).dtype
        return cls(dtype.kind, getattr(dtype, "tz", None))

    def as_array(self, t_ns: Stamps) -> Array:
        return t_ns.astype(f"{self.kind}8[ns]") if self.kind in "Mm" else t_ns / NS_PER_S

    def utc_offsets_ns(self, t_ns: Stamps) -> dict[int, int]:
        """How far the zone is ahead of UTC, from the first stamp on and from each at which that changes."""
        if not self.zone:
            return {}
        t_ns = np.sort(t_ns)
        offsets_ns = self.frame(t_ns, {}).index.tz_localize(None).asi8 - t_ns
        changes = np.flatnonzero(np.diff(offsets_ns, prepend=offsets_ns[:1] - 1))
        return dict(zip(t_ns[changes].tolist(), offsets_ns[changes].tolist(), strict=True))

    def frame(self, t_ns: Stamps, columns: dict[str, Array]) -> Any:
        pandas = import_extra("pandas", "notebook", "A DataFrame")
        index = pandas.Index(self.as_array(t_ns), name="time")
        return pandas.DataFrame(columns, index.tz_localize(UTC).tz_convert(self.zone) if self.zone else index)
