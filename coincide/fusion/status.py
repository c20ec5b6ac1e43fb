"""The core's status. Each part is its own stage's, and the names of their fields are the published keys."""

from functools import reduce

import numpy as np
from msgspec import Struct, to_builtins

from coincide.fusion.alignment.status import TimelineStatus
from coincide.fusion.analysis.faults.findings import RedundancyStatus
from coincide.fusion.analysis.readouts.marks import MarksStatus
from coincide.fusion.analysis.readouts.target_status import ReferencesStatus
from coincide.fusion.analysis.sharing.state import MonitorStatus
from coincide.fusion.analysis.sharing.variables.status import VariablesStatus
from coincide.fusion.channels import ChannelsStatus
from coincide.fusion.towers.coordinator import ModelStatus
from coincide.fusion.values import Tree


class Status(Struct, frozen=True, kw_only=True):
    timeline: TimelineStatus
    channels: ChannelsStatus
    monitor: MonitorStatus
    redundancy: RedundancyStatus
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
