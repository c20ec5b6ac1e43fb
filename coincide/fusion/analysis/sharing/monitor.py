"""The judge of a rig: it fuses the sensors' estimates, and says how far they can be trusted."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from coincide.config import RigConfig
from coincide.fusion.analysis.faults.alarm import Alarm, AlarmTracker
from coincide.fusion.analysis.faults.findings import Coverage, Findings
from coincide.fusion.analysis.faults.pair_cusum import PairCusum
from coincide.fusion.analysis.sharing.agreement import Agreement
from coincide.fusion.analysis.sharing.fuser import Fuser
from coincide.fusion.analysis.sharing.history import EstimateHistory, Points, first_in_slots, point_spacing_ns
from coincide.fusion.analysis.sharing.hum import HumDetector
from coincide.fusion.analysis.sharing.idle import IdleDetector, fading
from coincide.fusion.analysis.sharing.levels import sampled
from coincide.fusion.analysis.sharing.moments import Moments
from coincide.fusion.analysis.sharing.shift_test import Embedder
from coincide.fusion.analysis.sharing.state import (
    AlarmState,
    AlarmStatus,
    MonitorState,
    MonitorStatus,
    PairStatus,
    SensorTrust,
)
from coincide.fusion.analysis.sharing.verdict import VERDICTS, Verdicts
from coincide.fusion.events import Event, EventKind
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Array, Tuples, to_ns

MIN_STEP_POINTS, MAX_STEP_POINTS = 8, 64
"""A long run of tuples is judged in steps, which grow in a backlog: each costs about the same, whatever its length."""
STOPPING_LAGS = 5
"""An alarm that began this shortly before the sensors went quiet was the machine stopping."""

MESSAGES = {
    "learning": "It is too early to say whether the sensors share anything.",
    "shared": "The sensors share a hidden variable.",
    "nothing-shared": "The sensors share nothing at any time scale that could be judged. Do not rely on z.",
    "cannot-tell": "The signals are too slow, too regular or too weakly related to tell yet. Do not rely on z.",
}


class Monitor:
    """Estimates have the shape (sensors, n, dims), with sensors sorted by name, and are NaN where one is absent."""

    def __init__(
        self,
        config: RigConfig,
        saved: MonitorState | None = None,
        *,
        seed: int = 0,
        findings: Findings | None = None,
        shared_scales_s: Sequence[float] = (),
    ) -> None:
        """`findings` are what the readings held against whom when `saved` was."""
        self._config, self._members = config.of_the_towers(), config.tower_members
        self._sensors = tuple(self._members)
        self._vetoed = np.zeros((len(self._sensors),) * 2, bool)
        self._coverage: Coverage | None = None
        self._window_ns = to_ns(max((sensor.window_s or 0 for sensor in config.sensors.values()), default=0))
        self._rng = np.random.default_rng(seed)
        count = len(self._sensors)
        self._fuser = Fuser(count)
        self._agreement = Agreement(count, self._rng)
        self._idle = IdleDetector(count)
        self._verdicts = Verdicts(count)
        self._cusum = PairCusum(count, config.alarm.sensitivity)
        self._alarms = AlarmTracker(self._sensors, saved.alarm if saved else AlarmState())
        self._hum = HumDetector(self._sensors)
        self._moments = Moments(count, config.learning.dims)
        self._history: EstimateHistory | None = None
        self._segment: int | None = None
        self._next_point_ns = 0
        if saved is not None:
            self._restore(saved, findings or {})
        self._shared_scales_s = shared_scales_s
        self.verdict = "shared" if shared_scales_s else self.towers_verdict

    @property
    def towers_verdict(self) -> str:
        return self._verdicts.overall

    @property
    def alarm(self) -> Alarm | None:
        return Alarm.of(self._alarms.since_ns)

    @property
    def blame(self) -> Alarm | None:
        """The alarm, as far as it keeps readings from the learner."""
        return Alarm.of(self._alarms.blamed)

    @property
    def sound(self) -> Array:
        """The towers that are not blamed by name."""
        return ~self._alarms.named

    @property
    def idle(self) -> bool:
        """Whether every sensor that shares something has gone quiet."""
        return self._idle.idle

    @property
    def faulty(self) -> frozenset[str]:
        """The sensors that the alarm holds against: all of them, if it can single out none."""
        episodes = self._alarms.blamed
        return (
            frozenset(name for name in self._sensors if name in episodes or None in episodes)
            if episodes
            else frozenset()
        )

    def fuse(self, estimates: Array) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """`z` and the agreement of each row. It is on the latency path, and changes nothing."""
        z, spreads = self._fuser.fuse(estimates)
        return z.astype(np.float32, copy=False), self._agreement.of(spreads).astype(np.float32)

    def report(self, now_ns: int, findings: Findings) -> list[Event]:
        """Joins what the readings hold against whom to the alarm."""
        events = self._alarms.report(now_ns, findings)
        self._fuser.reweigh(self._cusum.healthy_distances, self._alarms.named)
        return events

    def defer_to_readings(self, coverage: Coverage) -> None:
        """Expected values judge some sensors more surely than towers can, as they do all tags in bundles."""
        if coverage is not self._coverage:
            towers = np.array([name in coverage.settled or names != [name] for name, names in self._members.items()])
            self._coverage, self._vetoed = coverage, towers[:, None] & towers
            self._idle.all_shared = towers

    def note_scales(self, shared_scales_s: Sequence[float], t_ns: int) -> list[Event]:
        """Takes the time scales at which variables are shared. Any one of them makes the rig `shared`."""
        self._shared_scales_s = shared_scales_s
        return self._conclude(t_ns)

    def note_relearned(self, now_ns: int, sensor: str | None, *, is_culprit: bool) -> list[Event]:
        self.restart(sensor)
        return self._alarms.note_relearned(now_ns, sensor, is_culprit=is_culprit)

    def accept(self, sensor: str) -> None:
        self._alarms.forgive(sensor)

    def observe(self, tuples: Tuples, estimates: Array, model: Embedder) -> list[Event]:
        """Judges the estimates that `model` made of tuples that it has not seen."""
        if self._history is None or tuples.segment != self._segment:
            self._history = EstimateHistory(len(estimates), estimates.shape[2], self._rng)
            self._begin(tuples)
        time_scale = TimeScale.of(self._config, tuples.period_ns)
        spacing_ns = point_spacing_ns(time_scale, tuples.period_ns)
        rows = self._points_due(tuples, estimates, spacing_ns)
        events, size = [], min(max(MIN_STEP_POINTS, (len(rows) + 3) // 4), MAX_STEP_POINTS)
        for start in range(0, len(rows), size):
            step = rows[start : start + size]
            points = self._history.add(tuples.t_ns[step], estimates[:, step], time_scale, spacing_ns)
            events += self._watch_activity(points, sampled(tuples, self._sensors, step), self._history)
            if not self.idle:
                events += self._judge(tuples, points, time_scale)
            events += self._alarms.update(self._cusum, self._dead_lags(time_scale), int(points.t_ns[-1]), time_scale)
            self._fuser.reweigh(self._cusum.healthy_distances, self._alarms.named)
        if len(rows) and not self.idle:
            self._verdicts.observe(tuples, rows, estimates, model, spacing_ns)
            heard_lags = len(rows) * spacing_ns / time_scale.least_ns
            events += self._hum.add(tuples, estimates, model, heard_lags, self._moments.variance.mean)
        return events

    def restart(self, sensor: str | None) -> None:
        """Forgets what was normal for a sensor whose tower is new, or for all. Its episode ends at the next point."""
        index = slice(None) if sensor is None else self._sensors.index(sensor)
        for table in self._calibration().values():
            table[index] = 0
            if table.ndim > 1:
                table[:, index] = 0
        self._verdicts.drop_tests()
        for table in self._idle.levels.tables().values():
            table[index] = 0
        self._history, self._moments = None, Moments(len(self._sensors), self._config.learning.dims)

    def status(self) -> MonitorStatus:
        auc, shared, names = self._agreement.pair_auc, self._verdicts.shared, self._sensors
        pairs = [
            PairStatus(
                [names[i], names[j]],
                VERDICTS[self._verdicts.pairs[i, j]],
                float(auc.mean[i, j]) if auc.age_lags[i, j] else None,
            )
            for i, j in combinations(range(len(names)), 2)
        ]
        alarms = self._alarms
        sensors = {
            name: SensorTrust(
                round(float(weight) / len(members), 6),
                bool(shares.any()),
                name in alarms.since_ns,
                name in alarms.changed,
            )
            for members, weight, shares in zip(self._members.values(), self._fuser.weights, shared, strict=True)
            for name in members
        }
        return MonitorStatus(
            verdict=self.verdict,
            alarm=AlarmStatus(*self.alarm) if self.alarm else None,
            armed=bool(self._cusum.armed.any() or (self._coverage and self._coverage.vouched)),
            idle=self.idle,
            **self._agreement.scores()._asdict(),
            shared_dims=self._moments.shared_dims() if shared.any() else 0,
            hum_hz=self._hum.mains_hz,
            pairs=pairs,
            sensors=sensors,
        )

    def state(self) -> MonitorState:
        tables, moments = ({k: v.copy() for k, v in each.items()} for each in (self._tables(), self._long_run()))
        episodes = list(self._alarms.since_ns.items())
        spreads, alarm = self._agreement.spreads, self._alarms.state()
        return MonitorState(list(self._sensors), tables, *spreads, episodes, self.idle, moments, alarm)

    def _restore(self, saved: MonitorState, findings: Findings) -> None:
        """Sensors may have come or gone since."""
        kept = [name for name in self._sensors if name in saved.sensors]
        here, there = ([names.index(name) for name in kept] for names in (self._sensors, saved.sensors))
        for name, table in self._tables().items():
            if name in saved.tables:
                axes = min(table.ndim, 2)
                table[np.ix_(*[here] * axes)] = saved.tables[name][np.ix_(*[there] * axes)]
        if tuple(saved.sensors) == self._sensors:
            for name, table in saved.moments.items():
                self._long_run()[name][...] = table
        self._agreement.restore(saved.true_spreads, saved.lagged_spreads)
        known = {None, *kept, *findings}
        self._alarms.restore({name: t_ns for name, t_ns in saved.episodes if name in known}, findings)
        if saved.idle:
            self._idle.doze()
        self._fuser.reweigh(self._cusum.healthy_distances, self._alarms.named)

    def _calibration(self) -> dict[str, Array]:
        return self._cusum.tables() | self._idle.tables()

    def _long_run(self) -> dict[str, Array]:
        """These are not tables of sensors or pairs, so they are restored only to the same rig."""
        return self._moments.tables() | self._idle.levels.tables()

    def _tables(self) -> dict[str, Array]:
        return self._calibration() | self._verdicts.tables() | self._agreement.pair_auc.tables("auc")

    def _begin(self, tuples: Tuples) -> None:
        """Nothing spans a clock reset but what was learned, and an open episode, which is dated anew."""
        start_ns = int(tuples.t_ns[0])
        self._alarms.redate(start_ns)
        self._segment, self._next_point_ns = tuples.segment, start_ns
        self._verdicts.drop_tests()

    def _points_due(self, tuples: Tuples, estimates: Array, spacing_ns: int) -> Array:
        """The rows to judge: one with two sensors or more every `spacing_ns`."""
        rows = np.flatnonzero((~np.isnan(estimates[:, :, 0])).sum(0) > 1)
        slots = (tuples.t_ns[rows] - self._next_point_ns + tuples.period_ns // 2) // spacing_ns
        due = first_in_slots(slots, -1) if len(rows) else rows
        if len(due):
            self._next_point_ns += int(slots[-1] + 1) * spacing_ns
        return rows[due]

    @property
    def _trusted(self) -> Array:
        return self._verdicts.valued.any(1) & ~self._alarms.named

    def _dead_lags(self, time_scale: TimeScale) -> Array:
        """While the machine stands still no pair is judged, so a dead sensor is named by its readings alone."""
        dead = self._idle.dead(self._trusted, self._window_ns / time_scale.least_ns) & self._verdicts.valued.any(1)
        return self._idle.levels.flat_lags * (
            dead & (self._alarms.named | self.idle) & (self._config.alarm.sensitivity > 0)
        )

    def _watch_activity(self, points: Points, values: Array, history: EstimateHistory) -> list[Event]:
        was_idle, now_ns = self.idle, int(points.t_ns[-1])
        self._idle.add(points, values, history, self._moments.variance.mean, self._trusted)
        if self.idle == was_idle:
            return []
        self._verdicts.drop_tests()
        if not self.idle:
            return [
                Event(now_ns, EventKind.ACTIVE, message="The signals move again, so learning and the alarm resume.")
            ]
        self._cusum.relax(self._cusum.raised_lags < STOPPING_LAGS)
        return [
            Event(now_ns, EventKind.IDLE, message="The signals have all gone quiet, so learning and the alarm pause.")
        ]

    def _judge(self, tuples: Tuples, points: Points, time_scale: TimeScale) -> list[Event]:
        quiet, valued, pace = self._idle.quiet, self._verdicts.valued, self._idle.pace
        if not self._cusum.calm.all():
            quiet = quiet | [fading(tuples.sensors.get(name)) for name in self._sensors]
        resting = quiet[:, None] & quiet & valued
        self._cusum.add(points, self._window_ns / time_scale.least_ns, valued & ~self._vetoed, resting)
        if valued.any() and resting[valued].all():
            return []
        self._agreement.add(points)
        if None not in self._alarms.blamed:
            self._moments.add(points, self._trusted)

        together_lags = points.lags_each * (~np.isnan(points.true.distances)).sum(-1)
        self._verdicts.decide(self._agreement.pair_auc, np.minimum.outer(pace, pace) * together_lags)
        return self._conclude(int(points.t_ns[-1]))

    def _conclude(self, t_ns: int) -> list[Event]:
        verdict = "shared" if self._shared_scales_s else self.towers_verdict
        if verdict == self.verdict:
            return []
        self.verdict, message = verdict, MESSAGES[verdict]
        if verdict != self.towers_verdict:
            scales = " and ".join(f"{scale_s:.3g}" for scale_s in self._shared_scales_s)
            message = f"The sensors share a hidden variable, at a time scale of {scales} s. z may not hold it yet."
        return [Event(t_ns, EventKind.VERDICT, value=verdict, message=message)]
