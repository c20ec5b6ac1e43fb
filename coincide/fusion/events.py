"""What an operator may want to know. The manual's table of events is made from the kinds here."""

from msgspec import Struct

from coincide.fusion.values import Term


class EventKind(Term):
    STALE = "stale", "`sensor` has been silent for too long, and tuples go on without it."
    RESUMED = "resumed", "`sensor` sends again."
    CLOCK_RESET = "clock-reset", "The clock of `sensor` jumped by `value` seconds, and a new segment began."
    CLOCK_STEP = "clock-step", "The stamps of `sensor` stepped by `value` seconds, and the diagnosis says what follows."
    HOST_CLOCK = "host-clock", "This machine slept or had its clock set, so arrivals moved by `value` seconds."
    OFFSET = "offset", "The offset of `sensor` was measured or guessed to be `value` seconds, and a new segment began."
    SHAPE = "shape", "The samples of `sensor` have a new shape."
    MASKED = "masked", "Some values of `sensor` are not finite, and their channels hold their last good value."
    DIAGNOSIS = "diagnosis", "Something is wrong with the input of `sensor`. `value` is the cause."
    SPACE = "space", "The coordinates are new, so whatever consumes `z` must be fitted again. `value` is the space."
    SETTINGS = "settings", "`sensor` has joined, left, or has a new name, settings or readings, as the message says."
    REFUSED = "refused", "A trained model was not served. `value` is the reason."
    ROLLBACK = "rollback", "The weights of version `value` are served again."
    RESET = "reset", "The model and its history were dropped."
    OUT_OF_MEMORY = "out-of-memory", "The learner ran out of memory, and makes do with less for a while."
    DEVICE = "device", "The GPU cannot be used, so the learner trains on the CPU."
    LEARNER_LOST = "learner-lost", "The learner has ended or cannot be reached. The last model goes on serving."
    LEARNER_BACK = "learner-back", "A new learner has taken over, and goes on from the last model."
    UNJUDGED = "unjudged", "`value` rows were sent but not judged, because judging fell behind or failed."
    VERDICT = "verdict", "The verdict is now `value`."
    DISAGREES = "disagrees", "The alarm is raised, against `sensor` if one stands out. `value` is its error, if known."
    AGREES = "agrees", "The alarm against `sensor`, or the rig, is over. Only with `until_ns` is the fault over."
    CHANGED = "changed", "`sensor` has disagreed for long, or lapsed. It is flagged until it is back or accepted."
    ACCEPTED = "accepted", "The behaviour of `sensor` was taken as its new normal."
    NOVEL = "novel", "The whole rig is unlike its usual self. `value` is the novelty, and `sensor` contributes most."
    USUAL = "usual", "The rig is as usual again, or its new state has been learned."
    IDLE = "idle", "All signals have gone quiet, so learning pauses."
    ACTIVE = "active", "The signals move again."
    HUM = "hum", "Much of what was learned is mains hum at `value` Hz."
    RELEARNING = "relearning", "Towers are being retrained, for a new sensor or after a lasting disagreement."
    RELEARNED = "relearned", "The tower of `sensor`, or every tower, was replaced. `value` is the new pair AUC."
    NOT_RELEARNED = "not-relearned", "Retraining did not restore agreement. `value` is its best pair AUC."
    VALUE_REFUSED = "value-refused", "A value of the reference or label `sensor` was not used. `value` is the reason."
    VALUE_WILD = "value-wild", "A value of the reference `sensor` is far from what the others imply, and is left out."
    READOUT_NO_BETTER = "readout-no-better", "The read-out of `sensor` does no better than the mean or the last value."
    READOUT_SHIFTED = "readout-shifted", "The values of the reference `sensor` have moved by `value`, and stay there."
    MARK_REFUSED = "mark-refused", "A row of `replay --marks` could not be used."


TROUBLE = frozenset(
    {
        EventKind.STALE,
        EventKind.CLOCK_RESET,
        EventKind.CLOCK_STEP,
        EventKind.HOST_CLOCK,
        EventKind.SHAPE,
        EventKind.MASKED,
        EventKind.DIAGNOSIS,
        EventKind.REFUSED,
        EventKind.OUT_OF_MEMORY,
        EventKind.DEVICE,
        EventKind.LEARNER_LOST,
        EventKind.UNJUDGED,
        EventKind.DISAGREES,
        EventKind.CHANGED,
        EventKind.NOVEL,
        EventKind.HUM,
        EventKind.VALUE_REFUSED,
        EventKind.VALUE_WILD,
        EventKind.READOUT_NO_BETTER,
        EventKind.READOUT_SHIFTED,
        EventKind.NOT_RELEARNED,
    }
)
"""The kinds that are logged as warnings."""


class Event(Struct, frozen=True, omit_defaults=True):
    t_ns: int
    """The stream time when it was detected."""
    kind: EventKind
    sensor: str | None = None
    value: str | float | None = None
    message: str | None = None
    channel: int | None = None
    """The channel at fault, in a sensor that has several."""
    symptom: str | None = None
    since_ns: int | None = None
    until_ns: int | None = None
    """The best estimates of when an episode's fault began, and of when it ended if it was seen to."""
