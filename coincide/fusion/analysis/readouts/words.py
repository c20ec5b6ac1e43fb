"""What a published status says of a read-out, for people to read."""

from coincide.fusion.alignment.durations import span
from coincide.fusion.analysis.readouts.status import MIN_VALUES, Quality
from coincide.fusion.values import NS_PER_S, Tree

_TOLD_DRIVERS = 3


def describe(name: str, status: Tree) -> list[str]:
    """A read-out's published status in words."""
    quality = Quality(status["quality"])  # type: ignore[call-arg]  # a lookup takes no meaning
    lines = [f"Read-out {name}, from {status['values']:,} values: {quality}. {_verdict(quality, status)}"]
    if status["drivers"] and quality != Quality.NO_BETTER:
        lines.append(f"{name} rests on {', '.join(map(_driver, status['drivers'][:_TOLD_DRIVERS]))}.")
    if status["lost_drivers"]:
        lines.append(f"{name} has lost the use of {', '.join(status['lost_drivers'])}, on which it rested.")
    if status["repeated"]:
        lines.append(f"{status['repeated']:,} values of {name} only repeated the one before, which was used once.")
    if status["interpolated"]:
        lines.append(f"{status['interpolated']:,} values of {name} were interpolated, so only the corners were used.")
    return [*lines, *filter(None, [status["last_problem"]])]


def _verdict(quality: Quality, status: Tree) -> str:
    if quality == Quality.NO_READER and status["role"] == "reference" and status["values"] >= MIN_VALUES:
        return "There is no estimate yet."
    if quality not in (Quality.USEFUL, Quality.NO_BETTER):
        return quality.meaning
    errors = [status[key] for key in ("error", "hold_error", "baseline_error")]
    if status["role"] == "label":
        words = "{:.0%} were misread, against {:.0%} by the label nearest in time and {:.0%} by the commonest class."
        return f"Of {status['tested']} new labels, {words.format(*errors)}"
    own, hold, mean = (f"{error:.3g} {status['unit'] or ''}".strip() for error in errors)
    rivals = f"{hold} for the last value and {mean} for the mean"
    return f"On {status['tested']} new values its error was {own}, against {rivals}."


def _driver(driver: Tree) -> str:
    notes = [f"{driver['share']:.0%}"]
    if driver["sign"]:
        notes.append("raises it" if driver["sign"] > 0 else "lowers it")
    if driver["delay_s"]:
        notes.append(f"{span(driver['delay_s'] * NS_PER_S)} later")
    return f"{driver['sensor']} ({', '.join(notes)})"
