"""A published status's variables, for people to read."""

import numpy as np

from coincide.fusion.values import Tree


def in_words(status: Tree) -> list[str]:
    """A line for each time scale whose variables still hold, and one for those that could not be judged."""
    by_scale: dict[float, list[str]] = {}
    refuted = {scale["scale_s"] for scale in status.get("scales", []) if scale["verdict"] == "nothing-shared"}
    for name, about in status.get("variables", {}).items():
        if about["scale_s"] not in refuted:
            by_scale.setdefault(about["scale_s"], []).append(name)
    lines = []
    for scale_s, (first, *others) in by_scale.items():
        about = status["variables"][first]
        carriers = {carrier["sensor"]: carrier for carrier in reversed(about["carriers"])}
        where = " and ".join(_carrier_in_words(carrier) for _, carrier in sorted(carriers.items()))
        more = f", and {len(others)} more" if others else ""
        lines.append(
            f"At {_rounded(scale_s)} s: variable.{first} (strength {about['strength']:.2f}, in {where}){more}."
        )
    if waiting := [_rounded(s["scale_s"]) for s in status.get("scales", []) if s["verdict"] == "cannot-tell"]:
        lines.append(f"Time scales that could not be judged: {', '.join(waiting)} s.")
    return lines


def _rounded(scale_s: float) -> str:
    return np.format_float_positional(scale_s, 4, fractional=False, trim="-")


def _carrier_in_words(carrier: Tree) -> str:
    band = " at {:g} to {:g} Hz".format(*carrier["band_hz"]) if carrier["band_hz"] else ""
    channel = "" if carrier["channel"] == carrier["sensor"] else f"[{carrier['channel']}]"
    return f"{carrier['sensor']}{channel}{band}"
