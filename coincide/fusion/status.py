"""The core's status. Each part is its own stage's, and the names of their fields are the published keys."""

from functools import reduce

import numpy as np
from msgspec import Struct, to_builtins

from coincide.fusion.alignment.status import TimelineStatus
from coincide.fusion.analysis.faults.findings import AlarmStatus, FaultsStatus
from coincide.fusion.analysis.readouts.marks import MarksStatus
from coincide.fusion.analysis.readouts.status import ReferencesStatus
from coincide.fusion.analysis.sharing.status import MonitorStatus
from coincide.fusion.analysis.sharing.variables.status import VariablesStatus
from coincide.fusion.rig.names import ChannelsStatus
from coincide.fusion.towers.coordinator import ModelStatus
from coincide.fusion.values import Tree


class Judging(Struct, frozen=True):
    waiting: int
    """How many rows have been sent and are still to be judged."""
    skimmed: int
    """How many rows came in so long a backlog that only the alarm has judged them, and nothing learned from them."""
    unjudged: int
    """How many rows were sent but never judged, because judging fell behind or failed. No alarm covers them."""
    unjudged_ns: tuple[int, int] | None
    """The latest stretch of such rows, from the last row judged before it to the first one after."""


class JudgingStatus(Struct, frozen=True):
    judging: Judging


class Status(Struct, frozen=True, kw_only=True):
    timeline: TimelineStatus
    channels: ChannelsStatus
    monitor: MonitorStatus
    alarm: AlarmStatus
    faults: FaultsStatus
    judging: JudgingStatus
    model: ModelStatus
    variables: VariablesStatus
    marks: MarksStatus
    references: ReferencesStatus

    def as_tree(self) -> Tree:
        """As it is published: one map, in which what the parts say of a sensor stands together."""
        return reduce(_merged, to_builtins(self, enc_hook=np.generic.item).values())


def _merged(tree: Tree, more: Tree) -> Tree:
    shared = {key for key in tree.keys() & more.keys() if isinstance(tree[key], dict)}
    return tree | more | {key: _merged(tree[key], more[key]) for key in shared}
