"""Words for what is wrong with a config: the place, the key, the value and the remedy."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from coincide.config.keys import KNOWN_KEYS, Keys, generic
from coincide.config.text import suggestion

_TABLE = re.compile(r"\s*\[+([^\[\]=,]+)\]+\s*(#.*)?$")
_ASSIGNMENT = re.compile(r"\s*([^=#]+)=")
_SECRET = re.compile(r"\b(token|notify|urls?)\b", re.IGNORECASE)
_SYNTAX_REMEDIES = {
    r"[\u2018\u2019\u201c\u201d]": 'Use straight quotes: ".',
    r"[\u00a0\u200b\u202f\u3000\ufeff]": "The line holds an invisible character: type it again.",
    r"=\s*-?\d+,\d": "Write numbers with a decimal point.",
    r"=\s*-?[\d.]+\s*[a-zA-Zµ]+\s*(#|$)": "Give the number alone, in the unit that ends the key's name.",
    r"=\s*(True|False|TRUE|FALSE|yes|no)\b": "Write true or false.",
    r'=\s*".*\\': "Put a path with backslashes in 'single quotes'.",
    r"=\s*[^\s\"'\[{\d]": 'Put text in "quotes".',
    r"^(;|//)": "Comments begin with #.",
}


def without_secret(line: str) -> str:
    """A line that cannot be parsed is quoted, but only up to a key whose value may be a secret."""
    secret = _SECRET.search(line)
    return f"{line[: secret.end()]}…" if secret else line


def syntax_remedy(line: str, reason: str) -> str:
    if "twice" in reason or "overwrite" in reason:
        return "Give each table and key once."
    remedies = (remedy for pattern, remedy in _SYNTAX_REMEDIES.items() if re.search(pattern, line))
    return next(remedies, 'A config is TOML: lines like [sensors.ecg], window_s = 2.0 and topic = "ecg".')


def lines_of_keys(text: str) -> dict[Keys, int]:
    """Where each table and key of a valid TOML text is first written. The parser does not tell."""

    def split(dotted: str) -> Keys:
        return tuple(key.strip().strip("\"'") for key in dotted.split("."))

    lines: dict[Keys, int] = {}
    table: Keys = ()
    for number, line in enumerate(text.split("\n"), start=1):
        header = _TABLE.match(line)
        assignment = _ASSIGNMENT.match(line)
        if header:
            keys = table = split(header[1])
        elif assignment:
            keys = table + split(assignment[1])
        else:
            continue
        for depth in range(len(keys)):
            lines.setdefault(keys[: depth + 1], number)
    return lines


def explain(error: ValidationError, table: Mapping[str, Any], origins: Mapping[Keys, str], whole: str) -> str:
    """One line for each wrong key. `whole` names the place of a mistake that belongs to no one key."""
    remedies: dict[Keys, list[str]] = {}
    values: dict[Keys, object] = {}
    for problem in error.errors():
        keys, value = _locate(problem["loc"], table)
        values[keys] = value
        remedies.setdefault(keys, []).append(_remedy(problem))
    lines = []
    order = {keys: index for index, keys in enumerate(origins)}
    for keys, options in sorted(remedies.items(), key=lambda item: order.get(item[0], len(order))):
        places = (origins[keys[:depth]] for depth in range(len(keys), 0, -1) if keys[:depth] in origins)
        inner = (origin for known, origin in origins.items() if keys and known[: len(keys)] == keys)
        place = origins.get(keys) or next(inner, None) or next(places, whole)
        value = (
            ""
            if isinstance(values[keys], dict) or _SECRET.search(" ".join([*keys, *options]))
            else f" = {json.dumps(values[keys], default=str, ensure_ascii=False)[:80]}"
        )
        remedy = ", or ".join(dict.fromkeys(options))
        subject = f"{place}: {'.'.join(keys)}{value}" if keys else place
        lines.append(f"{subject}: {remedy}{'' if remedy.endswith(('.', '?')) else '.'}")
    return lines[0] if len(lines) == 1 else "\n  ".join([f"The config has {len(lines)} mistakes:", *lines])


def _locate(location: tuple[int | str, ...], value: Any) -> tuple[Keys, object]:
    """The keys that the user wrote, without the names that pydantic adds for the branches of a union."""
    keys = []
    for key in map(str, location):
        if isinstance(value, dict) and key in value:
            keys.append(key)
            value = value[key]
    return tuple(keys), value


def _remedy(problem: ErrorDetails) -> str:
    location = problem["loc"]
    kind = problem["type"]
    if kind == "extra_forbidden":
        return f"no such key. {_offer(tuple(map(str, location)))}"
    if kind == "missing":
        return f"add the key {location[-1]}"
    if location and location[-1] == "[key]":
        return "a sensor's name is up to 128 letters, digits, _ and -"
    if kind in ("model_type", "dict_type"):
        name = "sensors.NAME" if location == ("sensors",) else ".".join(map(str, location))
        return f"should be a table: write [{name}] on a line, and its keys below"
    if kind in ("tuple_type", "list_type"):
        return "should be a list, in [square brackets]"
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").replace("a valid ", "a ")
    return message.partition(", unable to")[0].replace("a integer", "an integer").replace("a string", "text")


def _offer(unknown: Keys) -> str:
    *table, key = generic(unknown)
    elsewhere = [keys[:-1] for keys in KNOWN_KEYS if keys[-1] == key]
    if elsewhere:
        return f"It belongs under [{'.'.join(elsewhere[0])}]." if elsewhere[0] else "It belongs above the first table."
    return suggestion(key, [keys[-1] for keys in KNOWN_KEYS if list(keys[:-1]) == table])
