"""What each of an operator's orders does to the Analyzer."""

import re
from typing import TYPE_CHECKING

from coincide.adapters import moments
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Tree, to_ns

if TYPE_CHECKING:
    from coincide.fusion.analysis.analyzer import Analyzer

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhd])")
_STAMP = re.compile(r"-?\d{1,19}")


def carry_out(order: Tree, analyzer: "Analyzer", latest_t_ns: int | None, now_ns: int | None = None) -> str:
    """Returns a sentence that says what was done. The caller saves it."""
    match order:
        case {"command": "checkpoint"}:
            return "A checkpoint was asked for."
        case {"command": "freeze"}:
            analyzer.freeze()
            return "Learning is frozen."
        case {"command": "resume"}:
            analyzer.resume()
            return "Learning has resumed."
        case {"command": "rollback"}:
            analyzer.rollback()
            return f"Rolled back. The earlier weights are served as model {analyzer.learning.versions.version}."
        case {"command": "accept", "sensor": str(sensor)}:
            analyzer.accept(sensor)
            return f"The present behaviour of {sensor} is its new normal."
        case {"command": "reset"}:
            analyzer.reset()
            return "The model is forgotten, and the next one begins a new space."
        case {"command": "name", "label": str(label), "at": str(moment)}:
            analyzer.name_moment(label, parse_moment(moment, latest_t_ns))
            return f"That moment is named {label!r}."
        case {"command": "alike" | "unlike" as relation, "one": str(one), "other": str(other)}:
            analyzer.relate(parse_moment(one, latest_t_ns), parse_moment(other, latest_t_ns), relation == "alike")
            return f"Those moments are marked {relation}."
        case {"command": "unmark", "label": str() | None as label}:
            analyzer.unmark(label)
            return "All marks are removed." if label is None else f"The name {label!r} is removed."
        case {"command": "value", "name": str(name), "value": str(value), "at": str(moment)}:
            analyzer.read()
            # A sample is drawn whether or not tuples come, so its `now` is what the sensors' clock reads.
            t_ns = parse_moment(moment, analyzer.latest_ns if now_ns is None else now_ns)
            analyzer.enter_value(name, value, t_ns)
            is_taken = analyzer.latest_ns is not None and t_ns <= analyzer.latest_ns + NS_PER_S
            is_taken = is_taken or all(entry.use != "waiting" for entry in analyzer.entries(name) if entry.t_ns == t_ns)
            waits = " That is later than any tuple, so it waits. It is refused if none comes for that time."
            return f"{name} was {value} at t_ns = {t_ns}.{'' if is_taken else waits}"
        case {"command": "unvalue", "name": str(name), "t_ns": int() | None as stamp}:
            return f"Values of {name} removed: {analyzer.remove_value(name, stamp)}."
    raise UserError(f"This daemon knows no such order: {str(order)[:200]}. Use `coincide ctl` from its own release.")


def parse_duration(text: str) -> int:
    """In nanoseconds."""
    found = _DURATION.fullmatch(text)
    if not found:
        raise UserError(f"{text[:100]!r} is no duration. Write one such as 90s, 30m, 8h or 2d.")
    return to_ns(float(found[1]) * _UNITS_S[found[2]])


def parse_moment(text: str, latest_t_ns: int | None) -> int:
    """The stream time of `now`, `now-90s`, a row's `t_ns`, or a date and time if the stamps are Unix time."""
    ago = "0s" if text == "now" else text.removeprefix("now-")
    if ago != text and _DURATION.fullmatch(ago):
        if latest_t_ns is None:
            raise UserError("No row has been published yet, so there is no `now`. Wait for data and a first model.")
        t_ns = latest_t_ns - parse_duration(ago)
    elif _STAMP.fullmatch(text):
        t_ns = int(text)
    elif moments.read(text):
        t_ns = moments.stamp_of(text)
    else:
        forms = "now, now-90s, now-5m, a row's t_ns, or a time such as 2031-05-04T14:30:00Z"
        raise UserError(f"{text[:100]!r} is no moment. Write {forms}.")
    if abs(t_ns) >= 2**63:
        raise UserError(f"{text!r} lies beyond any stamp. Name a recent moment.")
    return t_ns
