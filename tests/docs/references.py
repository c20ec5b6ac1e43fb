"""Writes the reference pages from the code: python -m tests.docs.references."""

import ast
import inspect
import json
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path, PurePath
from typing import Literal, get_args, get_origin

import click
from msgspec import Struct, structs
from pydantic import BaseModel

from coincide.cli import main
from coincide.cli._recordings import recording_options
from coincide.config import RigConfig
from coincide.fusion.alignment.counts import DropReason
from coincide.fusion.events import EventKind
from coincide.fusion.status import Status

DOCS = Path(__file__).parents[2] / "docs"

CONFIG_OPENING = """# Config

A config is a TOML file. Only the sensors' endpoints are needed, and `coincide init` writes one for you. Any key can
also be given as `--set table.key=value`. Relative paths start at the file's folder. A key's unit ends its name.
"""
COMMANDS_OPENING = """# Commands

The exit status is 0 when done, 2 after a mistake of yours, which one message names, and 1 after anything else. Progress
and logs go to standard error. Every command takes `--help`.
"""
EVENTS_OPENING = """# Events

An event has `t_ns` and `kind`, and where they apply `sensor`, `channel`, `value` and a `message` in words. Events go to
the log, the `event` topic, the status and a replay's summary.
"""
STATUS_OPENING = """# Status

These keys are in `/status`, the `status` topic, `ctl status --json`, `replay --summary` and `Pipeline.status()`. What
is not known yet is null. `events` has a daemon's latest 50 [events](events.md), or all of a replay's.

A daemon adds `run`, and under `service` its `endpoints`, `recording`, `learner`, `checkpoints` and load, most of which
are also [metrics](metrics.md), and its [alarms, journal and notices](journal.md#in-the-status).
A replay adds [`unseen`](fitting.md), and each sensor's `reading`, `skipped_rows`, `channels` and `units`.
Its `utc_offsets` are pairs of a stamp and how far the file's dates are ahead of UTC from then on, in nanoseconds.
"""
DROPS = """## Dropped samples

The status and the metrics count each sensor's dropped samples by these reasons.
"""


def _nested(annotation):
    """The annotation, and all that it is made of."""
    yield annotation
    if get_origin(annotation) is not Literal:
        for inner in get_args(annotation):
            yield from _nested(inner)


def _class_in(annotation, base):
    return next((each for each in _nested(annotation) if isinstance(each, type) and issubclass(each, base)), None)


def _row(key, field):
    default = str(field.default) if isinstance(field.default, PurePath) else field.default
    shown = "" if default in (None, ()) else f"`{json.dumps(default)}`"
    choices = [word for each in _nested(field.annotation) if get_origin(each) is Literal for word in get_args(each)]
    meaning = " ".join(field.description.split())
    if any(f"`{word}`" not in meaning and f'"{word}"' not in meaning for word in choices):
        meaning += f" One of: {', '.join(f'`{word}`' for word in choices)}."
    return f"| `{key}` | {shown} | {meaning} |"


def _tables(model, listed, path=()):
    """A row that is `listed` already is only named."""
    inner = {
        key: table for key, field in model.model_fields.items() if (table := _class_in(field.annotation, BaseModel))
    }
    yield f"## `[{'.'.join(path)}]`\n\n{model.__doc__}\n" if path else "## At the top\n"
    rows = {key: _row(key, field) for key, field in model.model_fields.items() if key not in inner}
    yield "\n".join(
        ["| Key | Default | Meaning |", "|---|---|---|", *(r for r in rows.values() if r not in listed), ""]
    )
    if again := [f"`{key}`" for key, row in rows.items() if row in listed]:
        yield f"Also, as above: {', '.join(again)}.\n"
    listed.update(rows.values())
    for key, table in inner.items():
        yield from _tables(table, listed, (*path, key, "NAME") if key == "sensors" else (*path, key))


def _options(command, context):
    """Pairs of flag and help, without --help and the ranges of numbers."""
    records = [option.get_help_record(context) for option in command.params if isinstance(option, click.Option)]
    return [
        (flag.removesuffix(" RANGE"), re.sub(r"; [^ ]*x[^ ]*(?=]$)|  \[x[^ ]*]$", "", text)) for flag, text in records
    ]


def _usage(name, command, context):
    return " ".join(piece for piece in (name, *command.collect_usage_pieces(context)) if piece != "[OPTIONS]")


def _listing(entries):
    formatter = click.HelpFormatter(width=110)
    formatter.write_dl(entries)
    return f"```text\n{formatter.getvalue()}```\n"


def _commands():
    context = click.Context(main)
    commands = {name: main.get_command(context, name) for name in main.list_commands(context)}
    recording = _options(click.command(recording_options(lambda: None)), context)
    uses = Counter(option for command in commands.values() for option in _options(command, context))
    common = [option for option, count in uses.items() if count > 1 and option not in recording]
    yield f"## Recording options\n\n{_listing(recording)}"
    yield f"## Other shared options\n\n{_listing(common)}"
    for name, command in commands.items():
        options, flags = _options(command, context), []
        if set(recording) <= set(options):
            options, flags = [option for option in options if option not in recording], ["[RECORDING OPTIONS]"]
        flags += [f"[{option[0].split()[0]}]" for option in options if uses[option] > 1]
        usage = _usage(" ".join([name, *flags]), command, context)
        yield f"## {name}\n\n`coincide {usage}`\n\n{inspect.cleandoc(command.help)}\n"
        if own := [option for option in options if uses[option] == 1]:
            yield _listing(own)
        if isinstance(command, click.Group):
            yield _listing(
                [entry for verb in sorted(command.commands) for entry in _verb(command.commands[verb], context)]
            )


def _verb(command, context):
    yield _usage(command.name, command, context), " ".join(command.help.split())
    yield from ((f"  {flag}", meaning) for flag, meaning in _options(command, context))


def _field_docstrings(struct):
    bodies = [
        ast.parse(inspect.getsource(each)).body[0].body
        for each in struct.__mro__
        if each.__module__.startswith("coincide.")
    ]
    return {
        field.target.id: " ".join(below.value.value.split())
        for body in bodies
        for field, below in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def status_keys():
    """Each key's meaning, by the path of the map that holds it. The parts are merged, as when published."""
    maps = {}

    def visit(struct, path):
        meanings, keys = _field_docstrings(struct), maps.setdefault(path, {})
        for field in structs.fields(struct):
            key = field.encode_name
            keys[key] = keys.get(key) or meanings.get(field.name, "")
            if inner := _class_in(field.type, Struct):
                visit(inner, (*path, key + {dict: ".NAME", list: "[]"}.get(get_origin(field.type), "")))

    for part in structs.fields(Status):
        visit(part.type, ())
    return maps


def _status():
    for path, keys in status_keys().items():
        yield f"## `{'.'.join(path)}`\n" if path else "## At the top\n"
        yield "".join(f"- `{key}`: {meaning}\n" for key, meaning in keys.items() if meaning)


def _terms(terms):
    return "".join(f"- `{term}`: {term.meaning}\n" for term in terms)


def pages():
    return {
        DOCS / "config.md": "\n".join([CONFIG_OPENING, *_tables(RigConfig, set())]),
        DOCS / "commands.md": "\n".join([COMMANDS_OPENING, *_commands()]),
        DOCS / "events.md": "\n".join([EVENTS_OPENING, _terms(EventKind), DROPS, _terms(DropReason)]),
        DOCS / "status.md": "\n".join([STATUS_OPENING, *_status()]),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
