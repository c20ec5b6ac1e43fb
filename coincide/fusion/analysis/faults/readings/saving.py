"""Between a `Watch` and the structs in which a checkpoint holds it."""

import numpy as np
from msgspec.structs import asdict

from coincide.fusion.analysis.faults.readings.channels import Angle, Coding, Declared
from coincide.fusion.analysis.faults.readings.daily_cycle import HourlyMeans
from coincide.fusion.analysis.faults.readings.drift import Anchor
from coincide.fusion.analysis.faults.readings.findings import Finding, Start, Symptom
from coincide.fusion.analysis.faults.readings.habits import Habits
from coincide.fusion.analysis.faults.readings.history import ReadingHistory
from coincide.fusion.analysis.faults.readings.regression import Regression, Relation
from coincide.fusion.analysis.faults.readings.watch import Watch
from coincide.fusion.analysis.kinds import Circle, Kind
from coincide.fusion.stored import faults as stored
from coincide.fusion.values import Tree


def state_of(watch: Watch) -> stored.WatchState:
    """It shares the watch's arrays, which are never changed in place."""
    return stored.WatchState(
        history=stored.HistoryState(**watch.history._asdict()),
        recent=stored.HistoryState(**watch.recent._asdict()),
        fitted=watch.fitted,
        learned=watch.learned,
        until_fit=watch.until_fit,
        kinds=[kind.value for kind in watch.coding.kinds],
        angles=[stored.AngleState(channel, *each.circle, each.centre) for channel, each in watch.coding.angles.items()],
        habits=stored.HabitsState(**watch.habits._asdict()) if watch.habits else None,
        flat=watch.flat,
        findings=[_stored_finding(finding) for finding in watch.cases.open.values()],
        lapsed=[_stored_finding(finding) for finding in watch.cases.unresolved.values()],
        deferred=[_stored_finding(finding) for finding in watch.cases.deferred.values()],
        silent=[_stored(relation) for relation in watch.cases.silent.values()],
        anchors=[
            stored.AnchorState(stored.RegressionState(*each.regression), each.errors, each.known, each.points)
            for each in watch.drifts.anchors
        ],
        hourly=stored.HourlyMeansState(*watch.drifts.hourly),
    )


def restored(saved: stored.WatchState, declared: Declared, strictness: float) -> Watch:
    watch = Watch(declared, strictness)
    watch.history = ReadingHistory(**asdict(saved.history))
    watch.recent = ReadingHistory(**asdict(saved.recent)) if saved.recent else watch.recent
    watch.fitted = saved.fitted
    watch.learned = saved.learned
    watch.until_fit = saved.until_fit
    angles = {each.channel: Angle(Circle(each.start, each.turn), each.centre) for each in saved.angles}
    watch.coding = Coding(tuple(map(Kind, saved.kinds)), angles)
    watch.habits = Habits(**asdict(saved.habits)) if saved.habits else None
    watch.flat = saved.flat
    watch.cases.open = {each.channel: _finding(each) for each in saved.findings}
    for each in saved.lapsed:
        watch.cases.set_aside(_finding(each))
    watch.cases.deferred = {each.channel: _finding(each) for each in saved.deferred}
    watch.cases.silent = {int(each.columns[0]): _relation(each) for each in saved.silent}
    watch.drifts.anchors = [
        Anchor(Regression(**asdict(each.regression)), each.errors, each.known, each.points) for each in saved.anchors
    ]
    watch.drifts.hourly = HourlyMeans(**asdict(saved.hourly)) if saved.hourly else watch.drifts.hourly
    # The engineer may have named a kind since.
    said = np.flatnonzero([kind not in (None, found) for kind, found in zip(declared.kinds, saved.kinds, strict=True)])
    watch.coding = watch.coding.revised(watch.history.sound, declared, said)
    watch.restore_baseline()
    return watch


def _stored_finding(finding: Finding) -> stored.FindingState:
    fields: Tree = finding._asdict() | {"symptom": finding.symptom.value, "relation": _stored(finding.relation)}
    fields["excuse"] = finding.excuse and stored.StartState(*finding.excuse)
    return stored.FindingState(**fields)


def _finding(saved: stored.FindingState) -> Finding:
    fields: Tree = asdict(saved) | {"symptom": Symptom(saved.symptom), "relation": _relation(saved.relation)}
    fields["excuse"] = saved.excuse and Start(**asdict(saved.excuse))
    return Finding(**fields)


def _stored(relation: Relation) -> stored.RelationState:
    return stored.RelationState(relation.columns, stored.RegressionState(*relation.regression))


def _relation(saved: stored.RelationState) -> Relation:
    return Relation(saved.columns, Regression(**asdict(saved.regression)))
