"""Reads the frame log for the Analyzer, at two paces.

Readings are watched as soon as they are logged, since on a slow rig a batch would take hours. All else costs by the
call, and so takes the frames a batch at a time. A batch ends at a stream time, so that a replay repeats itself.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from coincide.fusion.scoring.frame_log import FrameLog, Note, Page
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.values import Tuples


class Fresh(NamedTuple):
    """Frames that have not been seen before."""

    page: Page
    frames: Frames


class Batch(NamedTuple):
    """A whole page, all of which has been given as `Fresh` frames."""

    page: Page


class Gap(NamedTuple):
    """So many frames were dropped before they could be read."""

    frames: int
    until_ns: int


class LogReader:
    def __init__(self, log: FrameLog, batch_ns: Callable[[Tuples], int]) -> None:
        """`batch_ns` gives the length of a batch that begins with those tuples."""
        self._log = log
        self._batch_ns = batch_ns
        self._open: tuple[int, int] | None = None
        """The segment of the batch that is being filled, and the time at which it ends."""
        self.cursor = 0
        """The number of the next frame."""

    def batch_end_ns(self, coming: Tuples) -> int:
        """The first tuple at or after this time is the last of its batch."""
        if self._open and self._open[0] == coming.segment:
            return self._open[1]
        return coming.t_ns.item(0) + self._batch_ns(coming) - coming.period_ns

    def resume_at(self, cursor: int) -> None:
        """After a failure. The page that was being read may have caused it, and so becomes a gap."""
        self.cursor = cursor
        self._log.close_page()
        page = self._log.oldest_page()
        if page and page.start == cursor:
            self._log.release(page)

    def read(self, *, everything: bool) -> Iterator[Fresh | Batch | Gap | Note]:
        """What has been logged so far, in order. With `everything`, the batch that is being filled ends now."""
        until = self._log.length
        if everything or (self._open and self._log.newest_ns >= self._open[1]):
            self._log.close_page()
        page = self._log.oldest_page()
        while page and page.start < until:
            tuples = page.frames.tuples
            if not page.is_closed:
                self._open = tuples.segment, self.batch_end_ns(tuples)
                if tuples.t_ns[-1] >= self._open[1]:
                    self._log.close_page()
                    page = self._log.oldest_page()
                    continue
            yield from self._fresh(page)
            if not page.is_closed:
                break
            self._open = None
            self._log.release(page)
            yield Batch(page)
            page = self._log.oldest_page()
        yield from self._log.take_notes(self.cursor)

    def _fresh(self, page: Page) -> Iterator[Fresh | Gap | Note]:
        if page.start > self.cursor:
            gap = Gap(page.start - self.cursor, page.frames.tuples.t_ns.item(0))
            self.cursor = page.start
            yield gap
        end = page.start + page.length
        if page.is_thinned:
            yield from self._log.take_notes(self.cursor)
            self.cursor = end
            yield Fresh(page, page.frames)
        while self.cursor < end:
            yield from self._log.take_notes(self.cursor)
            start = self.cursor
            self.cursor = min(end, max(start + 1, self._log.next_note_at() or end))
            yield Fresh(page, page.frames.part(start - page.start, self.cursor - page.start))
