"""The `coincide` command. Each public module here is one subcommand, which it exposes as `command`.

A subcommand imports its machinery inside its function, so that `--help` answers at once.
"""

import atexit
import gc
import io
import pkgutil
import sys
from importlib import import_module

import click

from coincide.errors import UserError

GC_THRESHOLD = 20_000
"""New objects between collections. Those of torch's import all stay, and those of a drain all die by themselves."""


class _Mistake(click.ClickException):
    exit_code = 2


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in self.list_commands(ctx) else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise _Mistake(str(error)) from error


@click.group("coincide", cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="coincide")
def main() -> None:
    """Align sensor streams, and learn the hidden variable that they share."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows cannot hold every channel's name
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # Collecting torch's objects at the end would only cost a second.
