"""Loads liblsl, and relates its clock to Unix time."""

import configparser
import difflib
import os
import re
from pathlib import Path

from coincide.adapters.live.clock import HOST, wall_ns
from coincide.adapters.secret_files import read_file
from coincide.errors import UserError, import_extra
from coincide.fusion.values import to_ns

_SECTIONS = {
    "IPv6": "ports",
    "ResolveScope": "multicast",
    "ListenAddress": "multicast",
    "KnownPeers": "lab",
    "SessionID": "lab",
}
_CONFINING_KEYS = {key.casefold(): (section, key) for key, section in _SECTIONS.items()}


def check_config(path: Path) -> None:
    """liblsl only logs a missing or malformed file, and then searches the whole site."""
    text = read_file(path, "LSLAPICFG").decode(errors="replace")
    parser = configparser.ConfigParser(delimiters="=", comment_prefixes=";", interpolation=None)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    remedy = "Write [sections] and KEY = VALUE, each once, and comments on lines of their own that begin with ;"
    try:
        parser.read_string(re.sub(r"(?m)^[ \t]+", "", text))
    except configparser.Error as error:
        raise UserError(f"LSLAPICFG: {path} is malformed ({' '.join(str(error).split())[:200]}). {remedy}") from error
    for section in parser.sections():
        for key, value in parser[section].items():
            if re.search(r"[;#]", key + value):
                raise UserError(f"LSLAPICFG: {path} has a comment at {key}, which liblsl would misread. {remedy}")
            for meant in difflib.get_close_matches(key.casefold(), _CONFINING_KEYS, n=1, cutoff=0.85):
                if (section, key) != _CONFINING_KEYS[meant]:
                    right = "[{}] {}".format(*_CONFINING_KEYS[meant])
                    raise UserError(f"LSLAPICFG: liblsl would ignore [{section}] {key} in {path}. Write {right}")


if "LSLAPICFG" in os.environ:
    check_config(Path(os.environ["LSLAPICFG"]))
try:
    pylsl = import_extra("pylsl", "lsl", "Lab Streaming Layer")
except RuntimeError as error:
    raise UserError("pylsl finds no liblsl for this platform. Install one, and set PYLSL_LIB to its path") from error


def _measured_epoch_ns() -> int:
    """The reading that was interrupted least."""
    readings = [(wall_ns(), to_ns(pylsl.local_clock()), wall_ns()) for _ in range(5)]
    before_ns, lsl_ns, after_ns = min(readings, key=lambda reading: reading[2] - reading[0])
    return (before_ns + after_ns) // 2 - lsl_ns


_FIRST_EPOCH_NS = _measured_epoch_ns() - HOST.stepped_ns()


def epoch_ns() -> int:
    """The Unix time at which this machine's LSL clock showed 0. That clock is never set, and stops in suspension."""
    return _FIRST_EPOCH_NS + HOST.stepped_ns()
