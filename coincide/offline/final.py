"""What `--final` does beyond a replay: it suits the lags to a brief recording, and judges the recording as a whole."""

from collections.abc import Iterator

import numpy as np

from coincide.adapters.recordings import Recording
from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.analysis.faults.knowledge import Calendar
from coincide.fusion.analysis.sharing.ruled_out import RuledOutSpans
from coincide.fusion.core import Core
from coincide.fusion.lockstep import MAX_ROWS_AT_ONCE
from coincide.fusion.scoring.scorer import Scorer
from coincide.fusion.scoring.withheld import NOTHING
from coincide.fusion.stored.scoring import ScorerState
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import NS_PER_S, Tuples

MIN_LAGS = 30
"""A recording should last this many least lags, so that false pairs can be drawn from many moments."""


def with_suitable_lags(recording: Recording) -> RigConfig:
    """The usual least lag of 2 s would leave a trial of a few seconds with no false pairs to learn from."""
    config = recording.config
    if config.learning.min_lag_s or config.learning.max_lag_s:
        return config
    usual_ns = TimeScale.of(config, 0).least_ns
    extents = [_extent_ns(recording, name, MIN_LAGS * usual_ns) for name in config.inputs]
    duration_ns = max(duration_ns for duration_ns, _ in extents)
    period_ns = max(period_ns for _, period_ns in extents)
    lag_s = max(duration_ns / MIN_LAGS / NS_PER_S, 4 * period_ns / NS_PER_S, config.longest_window_s)
    if not 0 < lag_s < usual_ns / NS_PER_S:
        return config
    return config.model_copy(update={"learning": config.learning.model_copy(update={"min_lag_s": lag_s})})


def _extent_ns(recording: Recording, name: str, enough_ns: int) -> tuple[int, int]:
    """A sensor's duration, which is read only up to `enough_ns`, and its period."""
    duration_ns = 0
    count = 0
    last_ns = None
    for block in recording.sources[name].blocks(stamps_only=True):
        gaps_ns = np.diff(block.t_ns, prepend=block.t_ns[0] if last_ns is None else last_ns)
        duration_ns += int(gaps_ns.clip(0).sum())
        count += len(gaps_ns)
        last_ns = block.t_ns[-1]
        if duration_ns >= enough_ns:
            break
    return duration_ns, duration_ns // max(1, count - 1)


def judge_whole(recording: Recording, core: Core, timeline: TimelineState) -> None:
    """Scores the recording again with the last model, and lets the variables learn from all of it at once."""
    snapshot = core.analyzer.snapshot._replace(withheld=NOTHING)
    scorer = Scorer(recording.config, snapshot.schema, ScorerState())
    scorer.makes_rows = False
    calendar = Calendar.of(recording.config, snapshot.schema)
    ruled_out = RuledOutSpans()
    survey = core.analyzer.survey()
    for tuples in _long_runs(aligned_again(recording, timeline)):
        tuples = runs.without(tuples, snapshot.schema.strangers(tuples))
        if tuples.sensors:
            _, frames = scorer.score(tuples, snapshot)
            survey.add(ruled_out.hidden_from(frames, calendar))
    core.analyzer.adopt(survey)


def aligned_again(recording: Recording, state: TimelineState) -> Iterator[Tuples]:
    """The tuples of a later pass, whose timeline starts with what an earlier one found."""
    timeline = Timeline(recording.config, state)
    for batches in recording.drive(timeline, timeline.step):
        timeline.take_references()  # They are not needed, and would fill their queues.
        yield from batches
    yield from timeline.finish()


def _long_runs(short_runs: Iterator[Tuples]) -> Iterator[Tuples]:
    gathered: list[Tuples] = []
    rows = 0
    for tuples in short_runs:
        if gathered and (rows >= MAX_ROWS_AT_ONCE or not _continues(gathered[-1], tuples)):
            yield runs.join(gathered)
            gathered = []
            rows = 0
        gathered.append(tuples)
        rows += len(tuples.t_ns)
    if gathered:
        yield runs.join(gathered)


def _continues(before: Tuples, after: Tuples) -> bool:
    def form(tuples: Tuples) -> object:
        return tuples.segment, tuples.period_ns, {name: batch.spec for name, batch in tuples.sensors.items()}

    return form(before) == form(after)
