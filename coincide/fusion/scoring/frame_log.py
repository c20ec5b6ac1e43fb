"""The frame log: the one queue from the Scorer to the Analyzer, which may be on another thread.

1. Frames are numbered from 0, and lie in columnar *pages*. All frames of a page have one segment, schema and model.
2. A *note* is anything else that the Analyzer must take in order with them, such as a lab value.
3. Writing never waits for reading. Beyond the limit in bytes the oldest unread pages are *thinned* to what the alarm
   needs. Only when that is not enough is the oldest page dropped, and the reader finds a gap.
4. A page that the reader has begun is neither thinned nor dropped, since it is judged only at the end of its batch.
"""

from collections import deque
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

from coincide.fusion.events import Event
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import FrameBuffer, Frames, size_bytes
from coincide.fusion.scoring.snapshot import Snapshot
from coincide.fusion.towers.model import Model
from coincide.fusion.values import Block, InputSpec

MIN_PAGES = 8
"""A full log has at least so many, so that dropping one loses little."""
LONG_RUN_ROWS = 512
"""A run this long, as in a backlog, begins a page and so is not copied. Replay's runs are shorter."""
MAX_NOTES = 1 << 16


class Values(NamedTuple):
    """The samples of references and labels, by name."""

    blocks: dict[str, Block]


Note = Values | Event


class Page(NamedTuple):
    start: int
    """The number of its first frame."""
    length: int
    """How many frames were logged in it. If it `is_thinned`, it holds fewer."""
    schema: Schema
    model: Model | None
    """The one that scored it."""
    frames: Frames
    is_closed: bool
    """No more frames will be added."""
    is_thinned: bool


@dataclass
class _Page:
    start: int
    schema: Schema
    model: Model | None
    segment: int
    buffer: FrameBuffer
    length: int = 0
    size_bytes: int = 0
    unread_bytes: int = 0
    is_begun: bool = False
    is_closed: bool = False
    is_thinned: bool = False


class FrameLog:
    def __init__(self, limit_bytes: int) -> None:
        self.length = 0
        """How many frames have ever been logged."""
        self.size_bytes = 0
        self.newest_ns = 0
        self._limit_bytes = limit_bytes
        self._lock = Lock()
        self._pages: deque[_Page] = deque()
        self._thinnable: deque[_Page] = deque()
        """The latest pages: those that are whole, and that the reader has not begun."""
        self._notes: deque[tuple[int, Note]] = deque()
        self._strangers: dict[str, InputSpec] = {}

    @property
    def fullness(self) -> float:
        return self.size_bytes / self._limit_bytes

    @property
    def takes_notes(self) -> bool:
        """While it does not, values wait in their own sensors' queues, which count what they have to drop."""
        return len(self._notes) < MAX_NOTES

    def append(self, frames: Frames, snapshot: Snapshot) -> None:
        """`snapshot` is the one that they were scored under."""
        size = size_bytes(frames)
        origin = (snapshot.schema, snapshot.embedding.model, frames.tuples.segment)
        with self._lock:
            page = self._pages[-1] if self._pages else None
            is_open = page and not page.is_closed and (page.schema, page.model, page.segment) == origin
            has_room = page and page.unread_bytes < self._limit_bytes // MIN_PAGES
            if page and is_open and has_room and len(frames.z) < LONG_RUN_ROWS:
                page.buffer.append(frames)
            else:
                if page:
                    page.is_closed = True
                page = _Page(self.length, *origin, FrameBuffer(frames))
                self._pages.append(page)
                self._thinnable.append(page)
            page.length += len(frames.z)
            page.size_bytes += size
            page.unread_bytes += size
            self.size_bytes += size
            self.length += len(frames.z)
            self.newest_ns = frames.tuples.t_ns.item(-1)
            self._make_room()

    def post(self, note: Note) -> None:
        """It will be read after the frames so far, and before any later ones."""
        self._notes.append((self.length, note))

    def report_strangers(self, specs: dict[str, InputSpec]) -> None:
        """A *stranger* is a sensor whose samples the schema does not know yet, or knows in another shape."""
        with self._lock:
            self._strangers |= specs

    def close_page(self) -> None:
        with self._lock:
            if self._pages:
                self._pages[-1].is_closed = True

    def oldest_page(self) -> Page | None:
        with self._lock:
            if not self._pages:
                return None
            page = self._pages[0]
            page.unread_bytes = 0
            page.is_begun = True
            if self._thinnable and self._thinnable[0] is page:
                self._thinnable.popleft()
            frames = page.buffer.frames()
            return Page(page.start, page.length, page.schema, page.model, frames, page.is_closed, page.is_thinned)

    def release(self, page: Page) -> None:
        """Frees a closed page that has been read."""
        with self._lock:
            if self._pages and self._pages[0].start == page.start:
                self.size_bytes -= self._pages.popleft().size_bytes

    def next_note_at(self) -> int | None:
        """The number of the frame that the next note comes before."""
        return self._notes[0][0] if self._notes else None

    def take_notes(self, until: int) -> list[Note]:
        """Those that come before the frame with that number."""
        notes = []
        while self._notes and self._notes[0][0] <= until:
            notes.append(self._notes.popleft()[1])
        return notes

    def take_strangers(self) -> dict[str, InputSpec]:
        with self._lock:
            strangers = self._strangers
            self._strangers = {}
        return strangers

    def _make_room(self) -> None:
        """The newest page stays as it is, since frames may still be added to it."""
        while self.size_bytes > self._limit_bytes and len(self._thinnable) > 1:
            page = self._thinnable.popleft()
            frames = page.buffer.frames().thinned()
            page.buffer = FrameBuffer(frames)
            page.is_thinned = True
            self.size_bytes -= page.size_bytes
            page.size_bytes = size_bytes(frames)
            self.size_bytes += page.size_bytes
        oldest_unread = 1 if self._pages[0].is_begun else 0
        while self.size_bytes > self._limit_bytes and oldest_unread < len(self._pages) - 1:
            self.size_bytes -= self._pages[oldest_unread].size_bytes
            del self._pages[oldest_unread]
