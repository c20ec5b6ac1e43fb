"""What the core and its learner tell each other."""

from enum import StrEnum

from msgspec import Struct

from coincide.fusion import runs
from coincide.fusion.events import EventKind
from coincide.fusion.stored.towers import ModelSnapshot, TowerState, TrainingState
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.values import Tuples

_OVERHEAD_BYTES = 256


class _Message(Struct, tag=True):
    pass


class Clear(_Message):
    """Drop all data."""


class Start(_Message):
    """Go on from these towers, or begin anew without any."""

    generation: int
    """Replies carry it, so that those to an earlier start can be ignored."""
    towers: dict[str, TowerState]
    training: TrainingState


class Store(_Message):
    """Start or continue a chunk of the replay buffer."""

    chunk: int
    tuples: Tuples


class Evict(_Message):
    """Drop these chunks, and these sensors from all the others."""

    chunks: list[int]
    sensors: list[str] = []


class Train(_Message):
    """Take so many steps, and reply with a `Candidate`."""

    steps: int
    time_scale: TimeScale
    validation: Tuples | None
    until_ns: int


class Retrain(_Message):
    """Try to bring the suspects back into agreement, and reply with `Retrained`."""

    episode: int
    suspects: list[str]
    unfit: list[str]
    """Those of them that need a new tower."""
    time_scale: TimeScale
    tuples: Tuples
    validation: Tuples


class Refusal(StrEnum):
    NOT_FINITE = "not-finite"
    COLLAPSED = "collapsed"
    WORSE = "worse"


class Proposal(Struct, frozen=True):
    """A model that passed validation."""

    snapshot: ModelSnapshot
    training: TrainingState
    distance: float
    """Of its coordinates from those that the space is held to, as a share of their spread."""


class RoundReport(Struct, frozen=True):
    steps: int
    """How many training steps the towers have taken."""
    loss: float | None = None
    """The training loss in the latest round of steps."""
    exam_auc: float | None = None
    """How well the latest trained model told true pairs from false ones, on unseen tuples. 0.5 is chance."""
    moved: float | None = None
    """How far the latest trained model moved `z`, as a share of the spread of `z`."""
    drift: float | None = None
    """How far `z` has moved since the coordinates settled, as a share of its spread."""
    device: str | None = None
    """The device that the learner trains on, such as `cpu`."""
    batch_size: int | None = None
    """How many tuples one training step uses."""


class Candidate(_Message):
    generation: int
    report: RoundReport
    proposal: Proposal | None
    refusal: Refusal | None
    gain: float | None = None
    """Its pair AUC on unseen tuples, less that of the model before it."""


class Retrained(_Message):
    generation: int
    episode: int
    sensor: str | None
    """Whose tower was relearned; None for all."""
    auc: float
    proposal: Proposal | None


class Notice(_Message):
    """Something about the learner's machine that an operator should know."""

    kind: EventKind
    message: str


Request = Clear | Start | Store | Evict | Train | Retrain
Reply = Candidate | Retrained | Notice


def size_bytes(request: Request) -> int:
    """Roughly what a request holds while it waits. The weights in a `Start` are the served model's own."""
    tuples = [getattr(request, field, None) for field in ("tuples", "validation")]
    numbers = len(request.chunks) if isinstance(request, Evict) else 0
    return _OVERHEAD_BYTES + numbers + sum(runs.size_bytes(each) for each in tuples if each)
