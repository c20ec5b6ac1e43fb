"""The core: blocks and the time go in; rows, events, mail for the learner and the next deadline come out.

A driver pushes blocks into `timeline`, calls `advance`, sends the rows, and only then calls `digest`. So the way from
a sample to its row holds nothing but alignment, the towers and fusion. Judging and storing follow in batches.
Every tuple is scored by the served model before the learner hears of it.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from msgspec import convert, to_builtins

from coincide.config import RigConfig
from coincide.fusion import runs
from coincide.fusion.alignment.queue import LONG_AGO_NS
from coincide.fusion.alignment.state import TimelineState
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.buffer.recent import Recent
from coincide.fusion.coordinator import TrainingCoordinator
from coincide.fusion.events import Event, EventKind
from coincide.fusion.models.backbones import import_backbone
from coincide.fusion.models.compatibility import check_fit, imprint
from coincide.fusion.models.devices import resolve_device
from coincide.fusion.models.model import Model
from coincide.fusion.models.versions import ModelVersions
from coincide.fusion.monitoring.monitor import Monitor
from coincide.fusion.readouts.marks import Marks
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.training.continual import SETTLING_STEPS
from coincide.fusion.values import Array, Rows, Tree, Tuples

REFUSALS = ("not-finite", "collapsed", "worse")

_BATCHES_PER_LEAST_LAG = 8
_MOST_UNJUDGED_RUNS = 512
_LONGEST_REST_NS = 200_000_000


class Core:
    def __init__(self, config: RigConfig, saved: Tree | None = None, *, seed: int = 0, frozen: bool = False) -> None:
        _check_learning(config)
        saved = saved or {}
        if saved.get("lineage", {}).get("model"):
            check_fit(saved["imprint"], config)
        elif saved.get("imprint") != imprint(config):
            saved = {}  # nothing had been learned, so nothing is lost
        self._config, self._seed = config, seed
        self.timeline = Timeline(config, convert(saved.get("timeline", {}), TimelineState))
        self._monitor = Monitor(config, saved.get("monitor"), seed=seed)
        self._versions = ModelVersions(config, saved.get("lineage"))
        self._coordinator = TrainingCoordinator(config, self._versions, _saved_chunks(saved, config))
        self._marks = Marks(saved.get("marks"), seed=seed)
        self._recent = Recent(config.memory.mail_bytes // 4)
        self._frozen_by_operator: bool = saved.get("frozen", False)
        self.frozen = frozen or self._frozen_by_operator
        self._unjudged: list[Tuples] = []
        self._unjudged_estimates: list[Array] = []
        self._lags: TimeScale | None = None
        self._t_ns, self._judged_at_ns = 0, LONG_AGO_NS
        self._events: list[Event] = []
        self._report: Tree = {}
        self._candidates: Counter[str] = Counter(dict.fromkeys(("served", *REFUSALS), 0))
        self._follow_marks()

    @property
    def model(self) -> Model | None:
        return self._versions.model

    def advance(self, now_ns: int) -> list[Rows]:
        return self._score(self.timeline.advance(now_ns))

    def finish(self) -> list[Rows]:
        """The last rows, at the end of the input."""
        rows = self._score(self.timeline.finish())
        self._judge()
        return rows

    def _score(self, batches: list[Tuples]) -> list[Rows]:
        versions, monitor, scored = self._versions, self._monitor, []
        for tuples in batches:
            if self._unjudged and not runs.joinable(self._unjudged[-1], tuples):
                self._judge()
            self._unjudged.append(tuples)
            if model := versions.model:
                estimates = model.embed(tuples)
                self._unjudged_estimates.append(estimates)
                z, agreement = monitor.fuse(estimates)
                own = dict(zip(model.sensors, estimates, strict=True))
                place = versions.version, versions.space, tuples.segment, monitor.verdict
                rows = Rows(tuples.t_ns, z, agreement, own, *place, self._marks.similarity(z))
                scored += [rows] if model.reads_all(tuples) else _with_estimates(rows)
        return scored

    def digest(self, now_ns: int) -> None:
        self.timeline.digest(now_ns)
        for event in self.timeline.take_events():
            self._events.append(event)
            if event.kind == "offset" and self._monitor.verdict != "shared" and not self.frozen:
                self._drop_misaligned_history()
        if unjudged := self._unjudged:
            span_ns = unjudged[-1].t_ns[-1] - unjudged[0].t_ns[0] + unjudged[-1].period_ns
            due_ns = self._lags.least_ns // _BATCHES_PER_LEAST_LAG if self._lags else 0
            # Judging costs by the call, so a backlog, in which data outruns the driver's clock, gets longer batches.
            is_due = span_ns >= due_ns and now_ns >= self._judged_at_ns + min(due_ns, _LONGEST_REST_NS)
            if is_due or len(unjudged) >= _MOST_UNJUDGED_RUNS:
                self._judged_at_ns = now_ns
                self._judge()

    def _drop_misaligned_history(self) -> None:
        """Until a clock's offset was found, no tuple was coincident. The model serves on, but learns as if new."""
        self._judge()
        self._versions.unsettle()
        self._coordinator.reset()

    def _judge(self) -> None:
        if not self._unjudged:
            return
        tuples, estimates = runs.join(self._unjudged), self._unjudged_estimates
        self._unjudged, self._unjudged_estimates = [], []
        self._lags, self._t_ns = TimeScale.of(self._config, tuples.period_ns), int(tuples.t_ns[-1])
        self._recent.add(tuples)
        if self.model:
            self._events += self._monitor.observe(tuples, np.concatenate(estimates, axis=1), self.model)
        if self.frozen or self._monitor.idle:
            self._coordinator.drop_held()
        elif event := self._coordinator.take(tuples, self._lags, self._monitor.alarm):
            self._events.append(event)

    def take_events(self) -> list[Event]:
        events, self._events = self.timeline.take_events() + self._events, []
        return events

    def take_mail(self) -> list[Tree]:
        mail, self._coordinator.mail = self._coordinator.mail, []
        return mail

    def briefing(self) -> Iterator[Tree]:
        return self._coordinator.briefing()

    def receive(self, letter: Tree) -> None:
        """Takes a letter from the learner."""
        if letter["kind"] == "shrunk":
            self._tell(EventKind.OUT_OF_MEMORY, letter["message"])
        elif letter["epoch"] == self._coordinator.epoch and not self.frozen:
            self._judge()  # what the old model scored is judged under the old model
            if letter["kind"] == "candidate":
                self._take_candidate(letter)
            elif self._coordinator.awaits(letter["episode"]):
                self._take_challenger(letter)

    def _take_candidate(self, letter: Tree) -> None:
        report = letter["report"]
        self._candidates[report["refused"] or "served"] += 1
        if report["refused"] in ("not-finite", "collapsed") and report["refused"] != self._report.get("refused"):
            remedy = "Check that the sensors vary, or lower learning.rate."
            self._tell(
                EventKind.REFUSED, f"A candidate was not served: {report['refused']}. {remedy}", value=report["refused"]
            )
        self._report |= report
        if "model" in letter:
            is_first = self._versions.version == 0
            self._versions.advance(letter["model"], letter["course"], new_space=report["new_space"])
            self._follow_marks()
            if is_first:
                self._tell(EventKind.SPACE, "The first model is trained, and rows begin.", value=self._versions.space)
            elif report["new_space"]:
                self._tell_space()

    def _take_challenger(self, letter: Tree) -> None:
        sensor, auc = letter["sensor"], round(letter["auc"], 3)
        if "model" not in letter:
            message = f"No challenger restored agreement (best pair AUC {auc}). The model stays; check the sensors."
            self._tell(EventKind.NOT_RELEARNED, message, value=auc)
            return
        assert self._lags is not None
        self._versions.advance(letter["model"], letter["course"], new_space=letter["new_space"], is_leap=True)
        self._coordinator.adopt(sensor, self._lags)
        self._monitor.restart(sensor)
        self._follow_marks()
        what = f"The tower of {sensor} was" if sensor else "All towers were"
        message = f"{what} relearned, with pair AUC {auc} on unseen data."
        if sensor and letter["new_space"]:
            message += " Relearning another sensor also restored agreement, so which one changed is unknown."
        self._tell(EventKind.RELEARNED, message, sensor, auc)
        if letter["new_space"]:
            self._tell_space()

    def freeze(self) -> None:
        """Goes on serving the present model, and stops learning."""
        self.frozen = self._frozen_by_operator = True
        self._coordinator.restart_learner()

    def resume(self) -> None:
        self.frozen = self._frozen_by_operator = False

    def rollback(self) -> None:
        self._judge()
        space, version = self._versions.space, self._versions.roll_back()
        self._coordinator.restart_learner()
        self._monitor.restart(None)
        self._follow_marks()
        self._tell(EventKind.ROLLBACK, f"The weights of version {version} are served again.", value=version)
        if self._versions.space != space:
            self._tell_space()

    def reset(self) -> None:
        """Forgets the model and the history, and learns a new space. Marks stay."""
        self._judge()
        self._versions.reset()
        self._coordinator.reset()
        self._monitor, self._report = Monitor(self._config, seed=self._seed), {}
        self.resume()
        self._tell(EventKind.RESET, "The model and its history were dropped. Rows resume with the first new model.")

    def name_moment(self, label: str, t_ns: int | None = None) -> None:
        self._marks.name(label, self._moment(t_ns))
        self._follow_marks()

    def relate(self, t1_ns: int, t2_ns: int | None, alike: bool) -> None:
        self._marks.relate(self._moment(t1_ns), self._moment(t2_ns), alike)
        self._follow_marks()

    def unmark(self, label: str | None = None) -> None:
        self._marks.remove(label)
        self._follow_marks()

    def _moment(self, t_ns: int | None) -> Tuples:
        self._judge()
        return self._recent.at(t_ns, self._lags, list(self._coordinator.buffer.chunks.values()))

    def _follow_marks(self) -> None:
        if model := self.model:
            self._marks.follow(lambda tuples: self._monitor.fuse(model.embed(tuples))[0])

    def _tell(self, kind: EventKind, message: str, sensor: str | None = None, value: str | float | None = None) -> None:
        self._events.append(Event(self._t_ns, kind, sensor, value, message))

    def _tell_space(self) -> None:
        self._tell(EventKind.SPACE, "The coordinates are new: refit whatever consumes z.", value=self._versions.space)

    def status(self) -> Tree:
        timing, judging = to_builtins(self.timeline.status()), self._monitor.status()
        sensors = {name: fields | judging["sensors"].get(name, {}) for name, fields in timing["sensors"].items()}
        report = {key: self._report.get(key) for key in ("loss", "exam_auc", "moved", "drift", "device", "batch_size")}
        steps = self._report.get("steps", self._versions.steps)
        progress = {"steps": steps, "settled": steps >= SETTLING_STEPS, "candidates": dict(self._candidates)}
        learning = report | self._coordinator.status() | progress
        place = {"model": self._versions.version, "space": self._versions.space, "frozen": self.frozen}
        return timing | judging | place | {"sensors": sensors, "learning": learning, "marks": self._marks.status()}

    def saved(self) -> Tree:
        return {
            "imprint": imprint(self._config),
            "frozen": self._frozen_by_operator,
            "timeline": to_builtins(self.timeline.state()),
            "lineage": self._versions.saved(),
            "buffer": self._coordinator.saved(),
            "monitor": self._monitor.saved(),
            "marks": self._marks.saved(),
        }


def saved_from(config: RigConfig, model: Model, timeline: TimelineState) -> Tree:
    """A checkpoint that starts a core from towers that were fitted offline."""
    versions = ModelVersions(config)
    versions.advance(model.to_tree(), {"steps": SETTLING_STEPS, "rounds": 100})
    return {"imprint": imprint(config), "timeline": to_builtins(timeline), "lineage": versions.saved()}


def _check_learning(config: RigConfig) -> None:
    """Finds at the start what would otherwise fail in the learner, a while later."""
    resolve_device(config.learning.device)
    for sensor in config.sensors.values():
        if ":" in sensor.tower:
            import_backbone(sensor.tower)


def _saved_chunks(saved: Tree, config: RigConfig) -> dict[int, Tuples]:
    gone = saved.get("imprint", {}).get("sensors", {}).keys() - config.sensors.keys()
    chunks = {int(n): runs.without(runs.from_tree(chunk), gone) for n, chunk in saved.get("buffer", {}).items()}
    return {number: chunks[number] for number in sorted(chunks) if len(chunks[number].sensors) > 1}


def _with_estimates(rows: Rows) -> list[Rows]:
    """Leaves out the rows in which only sensors without a tower were present."""
    kept = np.isfinite(rows.z[:, 0])
    return [rows.part(kept)] if kept.any() else []
