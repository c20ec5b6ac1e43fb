"""Writes the reference pages from the code: python -m tests.docs.references."""

import json
from pathlib import Path, PurePath
from typing import Literal, get_args, get_origin

import click
from pydantic import BaseModel

from coincide.cli import main
from coincide.config import RigConfig
from coincide.fusion.alignment.counts import DropReason
from coincide.fusion.events import EventKind

DOCS = Path(__file__).parents[2] / "docs"

CONFIG_OPENING = """# Config

A config is a TOML file. Only the sensors' endpoints are needed, and `coincide init` writes one for you. Any key can
also be given as `--set table.key=value`. Relative paths start at the file's folder. A key's unit ends its name.
"""
COMMANDS_OPENING = """# Commands

The exit status is 0 when done, 2 after a mistake of yours, which one message names, and 1 after anything else. Progress
and logs go to standard error.
"""
EVENTS_OPENING = """# Events

An event has `t_ns` and `kind`, and where they apply `sensor`, `channel`, `value` and a `message` in words. Events go to
the log, the `event` topic, the status and a replay's summary.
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


def _table_in(annotation):
    return next((each for each in _nested(annotation) if isinstance(each, type) and issubclass(each, BaseModel)), None)


def _row(key, field):
    default = str(field.default) if isinstance(field.default, PurePath) else field.default
    shown = "" if default in (None, ()) else f"`{json.dumps(default)}`"
    choices = [word for each in _nested(field.annotation) if get_origin(each) is Literal for word in get_args(each)]
    meaning = " ".join(field.description.split())
    if any(f"`{word}`" not in meaning and f'"{word}"' not in meaning for word in choices):
        meaning += f" One of: {', '.join(f'`{word}`' for word in choices)}."
    return f"| `{key}` | {shown} | {meaning} |"


def _tables(model, path=()):
    inner = {key: table for key, field in model.model_fields.items() if (table := _table_in(field.annotation))}
    yield f"## `[{'.'.join(path)}]`\n\n{model.__doc__}\n" if path else "## At the top\n"
    rows = [_row(key, field) for key, field in model.model_fields.items() if key not in inner]
    yield "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows]) + "\n"
    for key, table in inner.items():
        yield from _tables(table, (*path, key, "NAME") if key == "sensors" else (*path, key))


def _helps(command, context):
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        inner = command.get_command(context, name)
        yield from _helps(inner, click.Context(inner, context, name))


def _terms(heading, terms):
    rows = [f"| `{term}` | {term.meaning} |" for term in terms]
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *rows]) + "\n"


def pages():
    root = click.Context(main, info_name="coincide", terminal_width=110, max_content_width=110)
    return {
        DOCS / "config.md": "\n".join([CONFIG_OPENING, *_tables(RigConfig)]),
        DOCS / "commands.md": "\n".join([COMMANDS_OPENING, *_helps(main, root)]),
        DOCS / "events.md": "\n".join([EVENTS_OPENING, _terms("Kind", EventKind), DROPS, _terms("Reason", DropReason)]),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
