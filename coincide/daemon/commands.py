"""What each of an operator's orders does to the Analyzer."""

from typing import TYPE_CHECKING

from coincide.adapters.operator_times import parse_moment
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, Tree

if TYPE_CHECKING:
    from coincide.fusion.analysis.analyzer import Analyzer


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
