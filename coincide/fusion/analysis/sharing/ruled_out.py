"""Hides the spans of `do_not_learn` from the variables, to which every sensor then seems absent.

To skip a span's own rows is not enough. A feature looks back over as many as 1,024 rows, so it would carry a shutdown
that all sensors have seen into the points after it, and they would seem to share something.
"""

import numpy as np

from coincide.fusion.analysis.faults.knowledge import Calendar
from coincide.fusion.scoring.features import MAX_STRETCH, SPANS, Scale
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.values import Array, Tuples


class RuledOutSpans:
    """Give it every run of frames once, in order."""

    def __init__(self) -> None:
        self._clear_rows: int | None = None
        """How many rows have come since the last that was ruled out."""
        self._holds_hidden: dict[int, bool] = {}
        """By the span of a scale, whether its latest update was hidden. It holds into the next run."""

    def hidden_from(self, frames: Frames, calendar: Calendar) -> Frames:
        """Without the estimates of the rows that are ruled out, and without the features that reach back to one."""
        if not len(calendar.unlearned_ns):
            return frames
        before = _clear_rows_at_start(frames.tuples, calendar) if self._clear_rows is None else self._clear_rows
        is_ruled_out = calendar.is_unlearned(frames.tuples.t_ns)
        rows = np.arange(len(is_ruled_out))
        clear_rows = rows - np.maximum.accumulate(np.where(is_ruled_out, rows, -1 - before))
        self._clear_rows = int(clear_rows[-1])

        scales = tuple(self._hide(scale, clear_rows) for scale in frames.features.scales)
        estimates = np.where(is_ruled_out[:, None], np.nan, frames.estimates)
        return frames._replace(estimates=estimates, features=frames.features._replace(scales=scales))

    def _hide(self, scale: Scale, clear_rows: Array) -> Scale:
        is_hidden = np.append(self._holds_hidden.get(scale.span, True), clear_rows[scale.rows] < scale.span)[:, None]
        self._holds_hidden[scale.span] = is_hidden.item(-1)
        return Scale(scale.span, scale.rows, np.where(is_hidden, np.nan, scale.values), scale.known & ~is_hidden)


def _clear_rows_at_start(tuples: Tuples, calendar: Calendar) -> int:
    """After a restart the features still hold earlier rows. A known one has lost no more of them than this allows."""
    now_ns = tuples.t_ns.item(0)
    ends_ns = [end_ns for _, end_ns in calendar.unlearned_ns.tolist() if end_ns < now_ns]
    if not ends_ns:
        return SPANS[-1]
    return int(now_ns - max(ends_ns)) // (MAX_STRETCH * tuples.period_ns)
