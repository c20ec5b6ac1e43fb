"""The names that programs rely on. At a release, add them to `surface.txt`: python -m tests.released.surface."""

import inspect
import json
from pathlib import Path

import click
from prometheus_client.parser import text_string_to_metric_families

import coincide
from coincide import client
from coincide.cli import main
from coincide.config.keys import KNOWN_KEYS
from tests.daemon.plant import Plant

RELEASED = Path(__file__).with_name("surface.txt")


def _flags(command, context):
    yield context.command_path
    for option in command.params:
        yield from (f"{context.command_path} {flag}" for flag in option.opts + option.secondary_opts if flag[0] == "-")
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        inner = command.get_command(context, name)
        yield from _flags(inner, click.Context(inner, context, name))


def flags():
    return _flags(main, click.Context(main, info_name="coincide"))


def config_keys():
    return map(".".join, KNOWN_KEYS)


def python_parameters():
    """A parameter that may be given by position is listed with that position."""
    for module in (coincide, client):
        for name in module.__all__:
            public = getattr(module, name)
            members = inspect.getmembers(public, inspect.isroutine) if inspect.isclass(public) else []
            calls = {name: public} | {f"{name}.{key}": call for key, call in members if key[0] != "_"}
            for title, call in calls.items():
                yield title
                for place, each in enumerate(inspect.signature(call).parameters.values()):
                    yield f"{title} {each.name}" + (f" {place}" if each.kind < each.VAR_POSITIONAL else "")


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, inner in value.items():
            here = f"{path}.{'ENDPOINT' if '://' in key else key}"
            yield here[1:]
            yield from _keys(inner, here)


def status_keys(daemon):
    """Events are left out, since which have happened lately varies."""
    return _keys(json.loads(daemon.get("/status")[1]) | {"events": [], "diagnosis": [], "alarm": None}, "")


def message_fields(daemon):
    return _keys(daemon.fresh_rows(), "")


def metrics(daemon):
    for family in text_string_to_metric_families(daemon.get("/metrics")[1]):
        if family.name.startswith("coincide_"):
            yield from (" ".join([sample.name, *sorted(sample.labels)]) for sample in family.samples)


STATIC, LIVE = (flags, config_keys, python_parameters), (status_keys, message_fields, metrics)


def released(kind):
    lines = (line.split("\t") for line in RELEASED.read_text().splitlines())
    return {name for listed, name in lines if listed == kind.__name__}


if __name__ == "__main__":
    with Plant() as plant:
        plant.start()
        plant.fresh_rows()
        offered = {kind: set(kind()) for kind in STATIC} | {kind: set(kind(plant)) for kind in LIVE}
    lines = [f"{kind.__name__}\t{name}\n" for kind, names in offered.items() for name in sorted(names | released(kind))]
    RELEASED.write_text("".join(lines))
