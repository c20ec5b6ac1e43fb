"""All that a core keeps over a restart. A new field needs a default; any other change needs a migration."""

from msgspec import Struct

from coincide.fusion.alignment.state import TimelineState
from coincide.fusion.analysis.faults.monitor import RedundancyState
from coincide.fusion.analysis.readouts.marks import MarksState
from coincide.fusion.analysis.readouts.past import PastState
from coincide.fusion.analysis.readouts.references import ReferencesState
from coincide.fusion.analysis.sharing.state import MonitorState
from coincide.fusion.analysis.sharing.variables.readout import VariablesState
from coincide.fusion.scoring.features import Layout
from coincide.fusion.towers.state import Signature, VersionsState
from coincide.fusion.values import Tree, Tuples


class Checkpoint(Struct, frozen=True, kw_only=True):
    signature: Signature
    settings: Tree = {}
    """The config's keys that bear on the rows, for `Pipeline.load`. They hold no address, path or secret."""
    channels: dict[str, list[str]] = {}
    """Each sensor's names for all that it sends, where it gave any."""
    timeline: TimelineState = TimelineState()
    versions: VersionsState = VersionsState()
    buffer: dict[int, Tuples] = {}
    monitor: MonitorState | None = None
    redundancy: RedundancyState | None = None
    marks: MarksState = MarksState()
    layout: Layout | None = None
    variables: VariablesState | None = None
    past: PastState = PastState()
    references: ReferencesState = ReferencesState()
    frozen: bool = False
    """By an operator's order."""
    origin: str | None = None
    """The SHA-256 of the file that a daemon was first started from."""
