"""The core and its learner in one loop. Time stands still while they learn, so a run repeats.

Tuples that are at hand are gathered, and scored many at a time. They are cut wherever the Analyzer says that its
snapshot will change, so the rows are those that a daemon with an infinitely quick Analyzer would have sent.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import product

from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.alignment.playback import Playback
from coincide.fusion.alignment.slices import Paced, Slice
from coincide.fusion.analysis.faults.blame import BlameRecord
from coincide.fusion.core import Core
from coincide.fusion.events import Event
from coincide.fusion.stored.checkpoint import Checkpoint
from coincide.fusion.towers.training.learner import Learner
from coincide.fusion.values import Block, Rows, Tuples

MAX_ROWS_AT_ONCE = 500
"""The Analyzer looks no further ahead than this, so that a long run costs no more for each row than a short one.
So many tuples are gathered first, since looking far ahead costs little more than looking near."""
MAX_GATHERED_BYTES = 1 << 20
"""Of wide tuples, fewer are gathered."""


class Lockstep:
    """What replay, `Pipeline` and the report's control all run."""

    def __init__(
        self,
        config: RigConfig,
        saved: Checkpoint | None = None,
        *,
        seed: int = 0,
        frozen: bool = False,
        again: bool = False,
        blames: BlameRecord | None = None,
        max_rows: int = MAX_ROWS_AT_ONCE,
    ) -> None:
        """It scores up to `max_rows` at once. That changes no row, only how often `onlookers` see the core.

        It notes in `blames` what its alarm finds. With `again`, it follows what is noted there instead.
        """
        self._blames = blames
        self._again = again
        self.onlookers: list[Callable[[Rows], object]] = []
        """Each is shown every run of rows as soon as it has been judged, and may give commands."""
        self._max_rows = max_rows
        self.core = Core(config, saved, seed=seed, frozen=frozen, again=again, is_live=False)
        self.playback = Playback(self.core.timeline, self.step)
        self._learner = Learner(config, seed)
        self._gathered: list[Tuples] = []
        self._fullness = 0.0
        """What has been gathered since the last scoring, as a share of its limit."""
        self._batch_end_ns = 0
        self._events: list[Event] = []
        self.core.analyzer.learning.coordinator.resend()
        self._learn()

    def play(self, now_ns: int, blocks: Mapping[str, Block]) -> list[Rows]:
        """Goes on to that time, at which these blocks arrive."""
        return [rows for step in self.playback.play(Slice(now_ns, dict(blocks))) for rows in step]

    def play_all(self, streams: Mapping[str, Iterator[Paced]]) -> list[Rows]:
        """All the rows that these samples complete."""
        return [rows for step in self.playback.play_all(streams) for rows in step] + self.flush()

    def step(self, now_ns: int) -> list[Rows]:
        """The rows of whole batches, once enough have gathered. `flush` gives the others."""
        return self._take(self.core.timeline.step(now_ns))

    def flush(self) -> list[Rows]:
        """The rows of all the tuples so far. It changes none of the later ones."""
        return self._score(may_wait=False)

    def finish(self) -> list[Rows]:
        """The last rows, at the end of the input."""
        rows = self._take(self.core.timeline.finish()) + self.flush()
        self.core.analyzer.finish()
        return rows

    def train_further(self) -> None:
        """After `finish`: many passes over a brief recording."""
        self.core.analyzer.train_further()
        self._learn()

    def take_events(self) -> list[Event]:
        events = self._events + self.core.analyzer.take_events()
        self._events = []
        return events

    def _take(self, batches: list[Tuples]) -> list[Rows]:
        core = self.core
        rows = []
        for tuples in batches:
            latest = self._gathered[-1] if self._gathered else tuples
            has_strangers = bool(core.analyzer.schema.strangers(tuples))
            if has_strangers or (tuples.segment, tuples.period_ns) != (latest.segment, latest.period_ns):
                rows += self.flush()
            self._gathered.append(tuples)
            self._fullness += max(len(tuples.t_ns) / self._max_rows, runs.size_bytes(tuples) / MAX_GATHERED_BYTES)
            if has_strangers or (self._fullness >= 1 and tuples.t_ns[-1] >= self._batch_end_ns):
                rows += self._score(may_wait=not has_strangers)
        events, notes = core.take_news()
        if events or notes:
            rows += self.flush()
            self._events += core.analyzer.take_events() + events
            for note in notes:
                core.log.post(note)
            core.analyzer.read()
        return rows

    def _score(self, *, may_wait: bool) -> list[Rows]:
        """If they `may_wait`, the tuples of a batch that is not yet whole go on waiting for the rest."""
        if not self._gathered:
            return []
        tuples = runs.join(self._gathered)
        self._gathered = []
        self._fullness = 0.0
        core = self.core
        analyzer = core.analyzer
        strangers = analyzer.schema.strangers(tuples)
        if strangers:
            analyzer.meet(strangers)
        rows = []
        start = 0
        while start < len(tuples.t_ns):
            coming = runs.part(tuples, start, min(start + self._max_rows, len(tuples.t_ns)))
            self._batch_end_ns = analyzer.batch_end_ns(coming)
            if may_wait and tuples.t_ns[-1] < self._batch_end_ns:
                self._gathered = [runs.part(tuples, start, len(tuples.t_ns))]
                break
            count = analyzer.horizon(coming, core.scorer.preview(coming, analyzer.schema))
            count = min(count, self._follow_blames(coming))
            scored = core.score([runs.part(coming, 0, count)])
            core.log_frames()
            analyzer.read()
            self._learn()
            for run, onlooker in product(scored, self.onlookers):
                onlooker(run)
            rows += scored
            start += count
        return rows

    def _follow_blames(self, coming: Tuples) -> int:
        """Returns how many of the coming tuples the record lets be scored at once."""
        count = len(coming.t_ns)
        if self._blames and self._again:
            blame, count = self._blames.recall(coming)
            self.core.analyzer.recall(blame)
        elif self._blames:
            self._blames.note(coming, self.core.analyzer.blame)
        return count

    def _learn(self) -> None:
        analyzer = self.core.analyzer
        requests = analyzer.take_requests()
        while requests or self._learner.busy:
            for request in requests:
                self._learner.receive(request)
            for reply in self._learner.work():
                analyzer.receive(reply)
            requests = analyzer.take_requests()
