"""Text as people's editors and spreadsheets save it, and as people mistype it."""

import difflib
from collections.abc import Iterable

from charset_normalizer import from_bytes

HEAD_BYTES = 1 << 16

# Left to choose among all, it takes a lone degree sign for Japanese.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MAX_LISTED = 24


def encoding_of(head: bytes) -> str:
    """The encoding of a text file that begins with these bytes."""
    whole_characters = head.rstrip(bytes(range(128, 256))) if len(head) == HEAD_BYTES else head
    matches = from_bytes(whole_characters, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False)
    # Among digits, a typographic minus looks no better to it than the three letters that Windows-1252 makes of it.
    fitting = sorted(matches, key=lambda match: "utf_8" not in match.could_be_from_charset or 0 in head[:16])
    return fitting[0].encoding if fitting else "cp1252"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a wrong word, or else lists the choices."""
    known = {choice.casefold(): choice for choice in choices}
    longer = [key for key in known if key.startswith(f"{word.casefold()}_")]
    near = longer or difflib.get_close_matches(word.casefold(), known, n=1, cutoff=0.7)
    if near:
        return f"Did you mean {known[near[0]]!r}?"
    more = f" and {len(known) - _MAX_LISTED} more" if len(known) > _MAX_LISTED else ""
    return f"Choose from: {', '.join(list(known.values())[:_MAX_LISTED])}{more}." if known else ""
