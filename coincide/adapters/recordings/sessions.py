"""Successive recordings of one rig, such as trials or days. Each is a segment of its own, on its own clock."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from coincide.adapters.recordings.formats import is_recording, is_whole_folder
from coincide.adapters.recordings.names import natural_order
from coincide.adapters.recordings.recording import Recording, SegmentReceiver
from coincide.adapters.recordings.source import Source
from coincide.adapters.recordings.stream import Notes
from coincide.errors import UserError
from coincide.fusion.alignment.playback import Result
from coincide.fusion.alignment.slices import SLICE_NS, Slice
from coincide.fusion.values import Block

MAX_SESSIONS = 10_000


def recordings_in(path: Path) -> list[Path]:
    """Those in a folder, in their natural order, unless the path is itself one recording."""
    if not path.is_dir() or is_whole_folder(path):
        return [path]
    return sorted(filter(is_recording, path.iterdir()), key=lambda entry: natural_order(entry.name))


def sessions_in(files: Sequence[Path]) -> list[list[Path]]:
    """The files of each session. A folder that is named alone holds the sessions; any other holds one's files."""
    named = recordings_in(files[0]) if len(files) == 1 else files
    sessions = list(filter(None, map(recordings_in, named)))
    if not 0 < len(sessions) <= MAX_SESSIONS:
        raise UserError(
            f"--sessions takes 1 to {MAX_SESSIONS:,} recordings or their folder, and found {len(sessions):,}."
        )
    return sessions


class Sessions(Recording):
    """Only one session is open at a time. A sensor may be missing from some."""

    def __init__(self, count: int, open_session: Callable[[int], Recording]) -> None:
        self._count = count
        self._open = lru_cache(1)(open_session)
        first = self._open(0)
        sensors = dict(first.config.sensors)
        sources = dict[str, Source]()
        paths = list(first.paths)
        for session in map(self._open, range(count)):
            session.start_ns()  # channels are known once a block has been read
            if sources and not sources.keys() & session.sources.keys():
                raise UserError(
                    f"{session.paths[0]} has none of the sensors of {first.paths[0]}: {', '.join(first.sources)}. "
                    "Name them with --sensor or --each, or put each session's files in a folder."
                )
            for name, own in session.sources.items():
                notes = Notes(channels=own.channels, units=own.units)
                source = sources.get(name, Source(partial(self._read, name), 0, notes, own.path))
                if _named_channels(own) != _named_channels(source):
                    raise UserError(
                        f"Sensor {name} is {', '.join(own.channels)} in {own.path}, but {', '.join(source.channels)} "
                        f"in {source.path}. Choose the same ones with --sensor {name}=PART,..."
                    )
                sources[name] = replace(source, length=source.length + own.length)
            sensors |= session.config.sensors
            paths += session.paths
        super().__init__(first.config.model_copy(update={"sensors": sensors}), sources, dict.fromkeys(paths))

    def transformed(self, name: str, transform: Callable[[Iterator[Block]], Iterator[Block]]) -> Recording:
        def open_session(number: int) -> Recording:
            session = self._open(number)
            return session.transformed(name, transform) if name in session.sources else session

        return Sessions(self._count, open_session)

    def slices(self, slice_ns: int = SLICE_NS, *, stamps_only: bool = False) -> Iterator[Slice]:
        clock = _DriverClock(slice_ns)
        for session in self._in_turn():
            clock.begin_session()
            for now_ns, blocks in session.slices(slice_ns, stamps_only=stamps_only):
                yield Slice(clock.shifted(now_ns), blocks)

    def drive(
        self, timeline: SegmentReceiver, step: Callable[[int], Result], *, stamps_only: bool = False
    ) -> Iterator[Result]:
        clock = _DriverClock(SLICE_NS)
        for session in self._in_turn():
            if clock.now_ns is not None:
                timeline.end_segment()
                yield step(clock.now_ns)
            clock.begin_session()
            shifted = _ShiftedReceiver(timeline, clock)
            yield from session.drive(shifted, lambda now_ns: step(clock.shifted(now_ns)), stamps_only=stamps_only)

    def _in_turn(self) -> Iterator[Recording]:
        """Gathers what the readers noted of each."""
        played: Counter[str] = Counter()
        for source in self.sources.values():
            source.notes.skipped.clear()
        for number in range(self._count):
            self.progress = number / self._count
            session = self._open(number)
            yield session
            for name, own in session.sources.items():
                notes = self.sources[name].notes
                played[name] += 1
                notes.skipped.update(own.notes.skipped)
                notes.remarks |= {"sessions": f"in {played[name]} of {self._count}"} | own.notes.remarks

    def _read(self, name: str, stamps_only: bool) -> Iterator[Block]:
        for session in map(self._open, range(self._count)):
            yield from session.sources[name].blocks(stamps_only) if name in session.sources else ()


def _named_channels(source: Source) -> tuple[str, ...] | int:
    """A lone channel may be named after its file."""
    return source.channels if len(source.channels) > 1 else 1


class _DriverClock:
    """Goes on from one session to the next, whatever their stamps."""

    def __init__(self, pause_ns: int) -> None:
        self.now_ns: int | None = None
        self.shift_ns = 0
        self._pause_ns = pause_ns
        self._is_beginning = False

    def begin_session(self) -> None:
        self._is_beginning = True

    def shifted(self, own_ns: int) -> int:
        if self._is_beginning and self.now_ns is not None:
            self.shift_ns = self.now_ns + self._pause_ns - own_ns
        self.now_ns = own_ns + self.shift_ns
        self._is_beginning = False
        return self.now_ns


class _ShiftedReceiver:
    """The timeline, as seen on one session's clock."""

    def __init__(self, timeline: SegmentReceiver, clock: _DriverClock) -> None:
        self._timeline = timeline
        self._clock = clock
        self.reception = timeline.reception

    def end_segment(self) -> None:
        self._timeline.end_segment()

    @property
    def deadline_ns(self) -> int | None:
        deadline_ns = self._timeline.deadline_ns
        return None if deadline_ns is None else deadline_ns - self._clock.shift_ns

    def push(self, sensor: str, block: Block, now_ns: int) -> None:
        self._timeline.push(sensor, block, self._clock.shifted(now_ns))

    def steady_period_ns(self, stamps_ns: Mapping[str, int]) -> int:
        return self._timeline.steady_period_ns(stamps_ns)
