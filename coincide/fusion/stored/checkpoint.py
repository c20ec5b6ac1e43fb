"""All that a core keeps over a restart. A new field needs a default; any other change needs a migration."""

from msgspec import Struct

from coincide.fusion.stored.alarm import AlarmState
from coincide.fusion.stored.faults import FaultsState
from coincide.fusion.stored.pending import PendingInput
from coincide.fusion.stored.readouts import ReadOutsState
from coincide.fusion.stored.rig import SchemaState
from coincide.fusion.stored.scoring import ScorerState
from coincide.fusion.stored.sharing import MonitorState
from coincide.fusion.stored.timeline import TimelineState
from coincide.fusion.stored.towers import VersionsState
from coincide.fusion.stored.variables import VariablesState
from coincide.fusion.values import Tree, Tuples


class Checkpoint(Struct, frozen=True, kw_only=True):
    schema: SchemaState
    """Everything else is laid out by it."""
    settings: Tree = {}
    """The config's keys that bear on the rows, for `Pipeline.load`. They hold no address, path or secret."""
    channels: dict[str, list[str]] = {}
    """Each sensor's names for all that it sends, where it gave any."""
    timeline: TimelineState = TimelineState()
    scorer: ScorerState = ScorerState()
    versions: VersionsState = VersionsState()
    buffer: dict[int, Tuples] = {}
    quarantine: Tuples | None = None
    """The tuples that were waiting to enter the buffer."""
    monitor: MonitorState | None = None
    variables: VariablesState | None = None
    faults: FaultsState | None = None
    alarm: AlarmState = AlarmState()
    read_outs: ReadOutsState = ReadOutsState()
    judged: int = 0
    """How many tuples have been judged since the rig was new or reset."""
    frozen: bool = False
    """By an operator's order."""
    value_serial: int = 0
    """It holds the values of a daemon's journal up to the change with this serial."""
    origin: str | None = None
    """The SHA-256 of the file that a daemon was first started from."""
    pending: PendingInput | None = None
