"""Moments and durations as an operator types them, for `ctl`, `history` and the page."""

import re

from coincide.adapters import moments
from coincide.errors import UserError
from coincide.fusion.values import to_ns

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhd])")
_STAMP = re.compile(r"-?\d{1,19}")


def is_date(text: str) -> bool:
    """Bare digits are a row's `t_ns`, even if they would make a date."""
    return bool(moments.days_of(text)) and not text.isdigit()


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
