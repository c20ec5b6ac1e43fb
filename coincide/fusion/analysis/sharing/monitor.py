"""The part of the Analyzer that judges the towers' estimates, on tuples that the model has not seen.

It says whether the sensors share anything, how much each should weigh in `z`, and whether the machine is idle. Pairs
that stop agreeing become suspects, which it hands to the alarm.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.analysis.faults.alarm import Suspects
from coincide.fusion.analysis.faults.domain import Domains, Excuses
from coincide.fusion.analysis.faults.findings import Coverage, Release
from coincide.fusion.analysis.faults.pair_cusum import PairCusum
from coincide.fusion.analysis.faults.suspects import suspects_of, undecided_of
from coincide.fusion.analysis.sharing.agreement import Agreement, AgreementScale
from coincide.fusion.analysis.sharing.fuser import Fuser
from coincide.fusion.analysis.sharing.history import EstimateHistory, EstimatePoints
from coincide.fusion.analysis.sharing.hum import HumDetector
from coincide.fusion.analysis.sharing.idle import IdleDetector, fading
from coincide.fusion.analysis.sharing.levels import sampled
from coincide.fusion.analysis.sharing.moments import Moments
from coincide.fusion.analysis.sharing.shift_test import Embedder
from coincide.fusion.analysis.sharing.status import MonitorStatus, PairStatus, SensorTrust
from coincide.fusion.analysis.sharing.verdict import VERDICTS, Verdicts
from coincide.fusion.events import Event, EventKind
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.stats.decimation import Decimator
from coincide.fusion.stats.places import rearranged
from coincide.fusion.stored.sharing import MonitorState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Tuples, to_ns

MIN_STEP_POINTS = 8
MAX_STEP_POINTS = 64
"""A long run of tuples is judged in steps, which grow in a backlog: each costs about the same, whatever its length."""
MARGIN_LAGS = 0.5
"""A fault is dated this long before its CUSUM left zero."""

MESSAGES = {
    "learning": "It is too early to say whether the sensors share anything.",
    "shared": "The sensors share a hidden variable.",
    "nothing-shared": "The sensors share nothing at any time scale that could be judged. Do not rely on z.",
    "cannot-tell": "The signals are too slow, too regular or too weakly related to tell yet. Do not rely on z.",
}


class Standing(NamedTuple):
    """What the alarm and the readings' detectors say of the sensors, before a batch is judged."""

    suspects: frozenset[str | None] = frozenset()
    """The towers' own, as of the batch before."""
    proven: frozenset[str] = frozenset()
    """Singled out by their readings."""
    coverage: Coverage = Coverage()
    is_ruled_out: Array | bool = False
    """Marks the batch's rows that lie in a span of `do_not_learn`. They are judged, but are no proof of sharing."""


class Judgement(NamedTuple):
    events: list[Event]
    suspects: list[tuple[int, Suspects, Release]]
    """Each change of them or of the undecided, after its stream time."""


class Monitor:
    """Estimates have the shape (towers, n, dims), and are NaN where a tower's sensor is absent."""

    def __init__(self, config: RigConfig, schema: Schema, saved: MonitorState | None = None, *, seed: int = 0) -> None:
        self._config = config
        self._window_ns = to_ns(config.longest_window_s)
        self._rng = np.random.default_rng(seed)
        self._scales_verdict = "cannot-tell"
        self._is_whole = False
        self._build(schema, saved)
        self.verdict = self.towers_verdict

    def _build(self, schema: Schema, saved: MonitorState | None) -> None:
        self._schema = schema
        self._towers = tuple(schema.towers)
        count = len(self._towers)
        self._agreement = Agreement(count, self._rng)
        self._idle = IdleDetector(count)
        self._verdicts = Verdicts(count)
        self._cusum = PairCusum(count, self._config.alarm.sensitivity)
        self._domains = Domains(count)
        self._hum = HumDetector(self._towers)
        self._moments = Moments(count, schema.dims)
        self._history: EstimateHistory | None = None
        self._segment: int | None = None
        self._fuser: Fuser | None = None
        self._culprits = np.zeros(count, bool)
        self._undecided: frozenset[str | None] | None = None
        """As the alarm was last told, if it has been."""
        if saved is None:
            return
        stored = saved.pair_tables | saved.tower_tables | saved.rig_tables
        for tables in self._tables():
            for name in tables.keys() & stored.keys():
                tables[name][...] = stored[name]
        self._agreement.restore(saved.true_spreads, saved.lagged_spreads)
        if saved.idle:
            self._idle.begin_idling()

    @property
    def towers_verdict(self) -> str:
        return self._verdicts.overall

    @property
    def idle(self) -> bool:
        """Whether every sensor that shares something has gone quiet."""
        return self._idle.idle

    @property
    def idle_lags(self) -> float:
        return self._idle.idle_lags

    @property
    def is_calm(self) -> bool:
        """Whether no pair that is armed shows the least sign of a fault."""
        return not self._cusum.raised_lags[self._cusum.armed].any()

    def learn(self, tuples: Tuples, estimates: Array, model: Embedder, standing: Standing) -> Judgement:
        """Judges the estimates that `model` made of tuples that it has not seen."""
        self._take(standing)
        if self._history is None or tuples.segment != self._segment:
            self._history = EstimateHistory(len(estimates), estimates.shape[2], self._rng)
            self._segment = tuples.segment
            self._points = Decimator()
            self._verdicts.drop_tests()
        time_scale = TimeScale.of(self._config, tuples.period_ns)
        spacing_ns = time_scale.point_spacing_ns(tuples.period_ns)
        paired = np.flatnonzero((~np.isnan(estimates[:, :, 0])).sum(0) > 1)
        rows = paired[self._points.take(tuples.t_ns[paired], spacing_ns, tuples.period_ns // 2)]
        judgement = Judgement([], [])
        least = 2 * MIN_STEP_POINTS if self.is_calm else MIN_STEP_POINTS
        steps = max(1, min(round(len(rows) / least), 4), -(-len(rows) // MAX_STEP_POINTS))
        for step in np.array_split(rows, steps) if len(rows) else ():
            points = self._history.add(tuples.t_ns[step], estimates[:, step], time_scale, spacing_ns)
            was_idle = self.idle
            values = sampled(tuples, self._towers, step)
            self._idle.add(points, values, self._history, self._moments.variance.mean, self._trusted)
            self._domains.add(values, self._history, points.lags_each, learning=not self.idle)
            if self.idle != was_idle:
                judgement.events.append(self._note_activity(points.t_ns.item(-1)))
            if self.idle:
                self._cusum.come_to_rest(np.outer(self._idle.quiet, self._idle.quiet))
            else:
                excuses = self._domains.excuses(self._history, self._idle.levels)
                judgement.events.extend(self._judge(tuples, points, excuses, time_scale))
            judgement.suspects.extend(self._review_suspects(points.t_ns.item(-1), time_scale))
        proving = rows[~np.broadcast_to(standing.is_ruled_out, len(tuples.t_ns))[rows]]
        if len(proving) and not self.idle:
            self._verdicts.observe(tuples, proving, estimates, model, spacing_ns)
        if len(rows) and not self.idle:
            heard_lags = len(rows) * spacing_ns / time_scale.least_ns
            judgement.events.extend(self._hum.add(tuples, estimates, model, heard_lags, self._moments.variance.mean))
        self._fuser = None
        return judgement

    def snapshot(self, culprits: Array) -> tuple[Fuser, AgreementScale]:
        """`culprits` marks the towers to keep out of `z`."""
        if self._fuser is None or not np.array_equal(culprits, self._culprits):
            self._fuser = Fuser(self._cusum.healthy_distances, culprits)
            self._culprits = culprits
        return self._fuser, self._agreement.scale

    def note_scales(self, verdict: str, t_ns: int, *, is_whole: bool = False) -> list[Event]:
        """Takes the verdict of the variables' scales. That of a whole recording does not wait for the towers'."""
        self._scales_verdict = verdict
        self._is_whole = is_whole
        return self._conclude(t_ns)

    def note_standstill(self, t_ns: int) -> list[Event]:
        """No sensor has changed for so long that no more tuples are made."""
        if self.idle:
            return []
        self._idle.begin_idling()
        return [self._note_activity(t_ns)]

    def restart(self, tower: str | None) -> None:
        """Forgets what was normal for a tower that is new, or for all. It is no suspect from the next point on."""
        index = slice(None) if tower is None else self._towers.index(tower)
        for table in self._cusum.tables().values():
            table[index] = table[:, index] = 0
        for table in (self._idle.tables() | self._domains.tables()).values():
            table[index] = 0
        self._verdicts.drop_tests()
        self._history = self._fuser = None
        self._moments = Moments(len(self._towers), self._schema.dims)

    def remap(self, change: RigChange) -> None:
        self._schema = change.new
        if not change.has_other_towers and change.old.dims == change.new.dims:
            return
        places = change.tower_places
        old = self.state()
        state = MonitorState(
            {name: rearranged(table, places, axes=(0, 1)) for name, table in old.pair_tables.items()},
            {name: rearranged(table, places, axes=(0,)) for name, table in old.tower_tables.items()},
            old.rig_tables,
            old.true_spreads,
            old.lagged_spreads,
            old.idle,
        )
        self._build(change.new, state if change.towers and change.old.dims == change.new.dims else None)
        for tower in set(change.towers.values()) - set(change.tower_inputs.values()):
            self.restart(tower)

    def status(self, fuser: Fuser, coverage: Coverage) -> MonitorStatus:
        auc = self._agreement.pair_auc
        pairs = [
            PairStatus(
                [self._towers[i], self._towers[j]],
                VERDICTS[self._verdicts.pairs[i, j]],
                float(auc.mean[i, j]) if auc.age_lags[i, j] else None,
            )
            for i, j in combinations(range(len(self._towers)), 2)
        ]
        shared = self._verdicts.shared
        sensors = dict.fromkeys(self._schema.active, SensorTrust(0.0, False))
        for members, weight, shares in zip(self._schema.towers.values(), fuser.weights, shared, strict=True):
            active = sensors.keys() & members
            sensors |= dict.fromkeys(active, SensorTrust(round(float(weight) / len(active), 6), bool(shares.any())))
        return MonitorStatus(
            verdict=self.verdict,
            armed=bool(self._cusum.armed.any() or coverage.is_armed),
            idle=self.idle,
            **self._agreement.scores()._asdict(),
            shared_dims=self._moments.shared_dims() if shared.any() else 0,
            hum_hz=self._hum.mains_hz,
            pairs=pairs,
            sensors=sensors,
        )

    def state(self) -> MonitorState:
        pair_tables, tower_tables, rig_tables = ({k: v.copy() for k, v in each.items()} for each in self._tables())
        return MonitorState(pair_tables, tower_tables, rig_tables, *self._agreement.spreads, self.idle)

    def _tables(self) -> tuple[dict[str, Array], dict[str, Array], dict[str, Array]]:
        """Of pairs, of towers, and of the whole rig."""
        of_pairs = self._cusum.tables() | self._verdicts.tables() | self._agreement.pair_auc.tables("auc")
        of_towers = self._idle.tables() | self._domains.tables() | self._moments.tower_tables()
        return of_pairs, of_towers, self._moments.rig_tables()

    def _take(self, standing: Standing) -> None:
        """Expected values judge some sensors more surely than towers can, and all tags."""
        self._suspects = standing.suspects
        self._proven = self._mask(standing.proven)
        self._named = self._proven | self._mask(standing.suspects)
        self._idle.all_shared = self._mask(standing.coverage.settled.union(self._schema.bundles))
        self._idle.has_only_tags = self._schema.has_only_tags
        deferring = self._idle.all_shared | self._mask(self._schema.tag_towers)
        self._vetoed = deferring[:, None] & deferring

    def _mask(self, names: frozenset[str | None]) -> Array:
        return np.array([tower in names for tower in self._towers], bool)

    @property
    def _related(self) -> Array:
        """A long run-down can cost a pair its verdict. The pair must still be able to show that the machine stopped."""
        return self._verdicts.valued | self._cusum.broken | self._cusum.suspended

    @property
    def _trusted(self) -> Array:
        return self._related.any(1) & ~self._named

    def _name(self, place: int | None) -> str | None:
        return None if place is None else self._towers[place]

    def _review_suspects(self, now_ns: int, time_scale: TimeScale) -> list[tuple[int, Suspects, Release]]:
        dead_lags = self._dead_lags(time_scale)
        undecided = frozenset(map(self._name, undecided_of(self._cusum)))
        is_known = undecided == self._undecided
        if is_known and not (self._suspects or self._cusum.broken.any() or dead_lags.any()):
            return []
        suspects = {
            self._name(place): now_ns - round((lags + MARGIN_LAGS) * time_scale.least_ns)
            for place, lags in suspects_of(self._cusum, self._named, self._proven, dead_lags).items()
        }
        if is_known and suspects.keys() == self._suspects:
            return []
        self._undecided = undecided
        self._suspects = frozenset(suspects)
        self._named = self._proven | self._mask(self._suspects)
        sound_since_ns = now_ns - round(self._cusum.falling_lags.max(initial=0) * time_scale.least_ns)
        return [(now_ns, suspects, Release(sound_since_ns, undecided))]

    def _dead_lags(self, time_scale: TimeScale) -> Array:
        """While the machine stands still no pair is judged, so a dead sensor is named by its readings alone."""
        dead = self._idle.dead(self._trusted, self._window_ns / time_scale.least_ns) & self._related.any(1)
        return self._idle.levels.flat_lags * (dead & (self._named | self.idle) & (self._config.alarm.sensitivity > 0))

    def _note_activity(self, now_ns: int) -> Event:
        self._verdicts.drop_tests()
        if not self.idle:
            return Event(
                now_ns, EventKind.ACTIVE, message="The signals move again, so the towers learn and judge again."
            )
        return Event(
            now_ns, EventKind.IDLE, message="The signals have all gone quiet, so the towers neither learn nor judge."
        )

    def _judge(self, tuples: Tuples, points: EstimatePoints, excuses: Excuses, time_scale: TimeScale) -> list[Event]:
        quiet = self._idle.quiet
        related = self._related
        if not self._cusum.calm.all():
            quiet = quiet | [fading(tuples.sensors.get(name)) for name in self._towers]
        resting = quiet[:, None] & quiet & related
        valued = self._verdicts.valued & ~self._vetoed
        self._cusum.add(points, self._window_ns / time_scale.least_ns, valued, resting, excuses)
        if related.any() and resting[related].all():
            return []
        self._agreement.add(points)
        if None not in self._suspects:
            self._moments.add(points, self._trusted)

        together_lags = points.lags_each * (~np.isnan(points.true.distances)).sum(-1)
        pace = self._idle.pace
        self._verdicts.decide(self._agreement.pair_auc, np.minimum.outer(pace, pace) * together_lags)
        return self._conclude(points.t_ns.item(-1))

    def _joint_verdict(self) -> str:
        """Either test can show sharing. Only the scales know whether they had the power to show its absence."""
        towers = self.towers_verdict
        if "shared" in (towers, self._scales_verdict):
            return "shared"
        # The towers' doubt holds `nothing-shared` back, but it comes and goes, and so withdraws nothing.
        is_decided = self._is_whole or "nothing-shared" in (towers, self.verdict)
        return self._scales_verdict if is_decided else towers

    def _conclude(self, t_ns: int) -> list[Event]:
        verdict = self._joint_verdict()
        if verdict == self.verdict:
            return []
        self.verdict = verdict
        message = MESSAGES[verdict]
        if verdict == "shared" and self.towers_verdict != "shared":
            message += " It is among the variables, and z may not hold it yet."
        return [Event(t_ns, EventKind.VERDICT, value=verdict, message=message)]
