"""What a published status says is shared, for people to read."""

from coincide.fusion.alignment.durations import span
from coincide.fusion.values import NS_PER_S, Tree

MAX_NAMED_SENSORS = 8
MIN_CORRELATION = 0.3
"""A channel that follows a variable less closely is not said to carry it."""


def in_words(status: Tree) -> list[str]:
    """A line for each quantity, and one for the other variables; or how much more data it would take to tell."""
    if status["needed_s"]:
        return [f"Telling would take at least {span(status['needed_s'] * NS_PER_S)} more of such data."]
    quantities = status["quantities"]
    if not quantities:
        return []
    lines = ["One quantity is shared:" if len(quantities) == 1 else f"{len(quantities)} quantities are shared:"]
    for quantity in quantities:
        carriers = _carriers_in_words(status["variables"][quantity["variable"]])
        lines.append(f"  {quantity_in_words(quantity)}{carriers}.")
    others = len(status["variables"]) - len(quantities)
    if others:
        noun = "variable" if others == 1 else "variables"
        lines.append(f"The rows hold {others} more {noun}, which the status lists.")
    return lines


def quantity_in_words(quantity: Tree) -> str:
    *first, last = quantity["sensors"]
    if len(first) >= MAX_NAMED_SENSORS:
        first = first[: MAX_NAMED_SENSORS - 1]
        last = f"{len(quantity['sensors']) - len(first)} more"
    pace = span(quantity["scale_s"] * NS_PER_S)
    seen = f"seen by {', '.join(first)} and {last}"
    return f"variable.{quantity['variable']}, {seen}: it changes within {pace}, at strength {quantity['strength']:.2f}"


def _carriers_in_words(variable: Tree) -> str:
    """Each sensor's closest channel, where that says more than the sensor's name."""
    closest: dict[str, str] = {}
    for carrier in variable["carriers"]:
        if abs(carrier["correlation"]) >= MIN_CORRELATION:
            closest.setdefault(carrier["sensor"], _carrier_in_words(carrier))
    telling = [words for sensor, words in sorted(closest.items()) if words not in (sensor, f"{sensor}[0]")]
    return f". It follows {' and '.join(telling)}" if telling else ""


def _carrier_in_words(carrier: Tree) -> str:
    band = " at {:g} to {:g} Hz".format(*carrier["band_hz"]) if carrier["band_hz"] else ""
    channel = "" if carrier["channel"] == carrier["sensor"] else f"[{carrier['channel']}]"
    return f"{carrier['sensor']}{channel}{band}"
