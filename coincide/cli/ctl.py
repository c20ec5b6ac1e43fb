import getpass
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coincide.cli import _options
from coincide.errors import UserError

if TYPE_CHECKING:
    from coincide.config import RigConfig


@click.group()
@_options.config_path
@click.option("--by", metavar="NAME", help="Who the journal says did it. Default: your login.")
@_options.overrides
def command(config_path: Path, by: str | None, overrides: tuple[str, ...]) -> None:
    """Inspect or steer a running daemon.

    CONFIG is the file that it was started with. Only the daemon's owner may do this, and every change is saved at once.

    A MOMENT is `now`, `now-90s`, `now-5m`, a row's t_ns or, if the stamps are Unix time, a time such as
    2031-05-04T14:30:00Z. A time without a zone is in the sensors' `time_zone`, or else UTC. For a mark it must still
    be in the replay buffer; for a value, within the read-out's `reach_s`.

    An ALARM is a sensor's name, or an episode's number as `status` and `coincide history` show it.
    """


@command.command()
@click.option("--json", "as_json", is_flag=True, help="Print all of it, as /status does.")
def status(as_json: bool) -> None:
    """Show the verdict, the model and each sensor."""
    from coincide.daemon.status_text import describe

    reply = _ask("status")
    click.echo(json.dumps(reply, indent=2) if as_json else describe(reply))


@command.command()
def freeze() -> None:
    """Stop learning, and keep serving the present model."""
    _order("freeze")


@command.command()
def resume() -> None:
    """Start learning again."""
    _order("resume")


@command.command()
def checkpoint() -> None:
    """Save a checkpoint now, and print its path."""
    _order("checkpoint")


@command.command()
def stop() -> None:
    """End the daemon with a checkpoint, as Ctrl-C does."""
    _order("stop")


@command.command()
def rollback() -> None:
    """Serve an earlier model again."""
    _order("rollback")


@command.command()
@click.argument("sensor")
def accept(sensor: str) -> None:
    """Take a sensor's changed behaviour as its new normal."""
    _order("accept", sensor=sensor)


@command.command()
@click.argument("alarm", required=False)
@click.option("--all", "everything", is_flag=True, help="Acknowledge every episode.")
@click.option("--comment", help="Say what was found.")
def acknowledge(alarm: str | None, everything: bool, comment: str | None) -> None:
    """Say that somebody has seen an alarm."""
    if everything == (alarm is not None):
        raise click.UsageError("Give either an ALARM or --all.")
    _order("acknowledge", target=alarm, text=comment)


@command.command()
@click.argument("alarm")
@click.argument("duration")
@click.option("--comment", help="Say why.")
def shelve(alarm: str, duration: str, comment: str | None) -> None:
    """Send no notice of a sensor's episodes for a while, such as 30m, 8h or 2d."""
    _order("shelve", target=alarm, duration=duration, text=comment)


@command.command()
@click.argument("alarm")
def unshelve(alarm: str) -> None:
    """Take an alarm off the shelf before its time is up."""
    _order("unshelve", target=alarm)


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("alarm")
@click.argument("text")
def comment(alarm: str, text: str) -> None:
    """Add a comment to an episode, or to a sensor's latest."""
    _order("comment", target=alarm, text=text)


@command.command()
@click.option("--yes", is_flag=True, help="Do not ask first.")
def reset(yes: bool) -> None:
    """Forget what was learned, and begin a new space."""
    if not yes and sys.stdin.isatty():
        click.confirm(
            "Embeddings will stop until a new model is trained, and will not match the old. Go on?", abort=True
        )
    _order("reset")


@command.command()
@click.argument("label")
@click.argument("moment", default="now")
def name(label: str, moment: str) -> None:
    """Name a moment (by default now), and publish each row's similarity to it."""
    _order("name", label=label, at=_stamped(moment))


@command.command()
@click.argument("one", metavar="MOMENT")
@click.argument("other", metavar="[MOMENT]", default="now")
def alike(one: str, other: str) -> None:
    """Mark two moments as alike. The second is now by default."""
    _order("alike", one=_stamped(one), other=_stamped(other))


@command.command()
@click.argument("one", metavar="MOMENT")
@click.argument("other", metavar="[MOMENT]", default="now")
def unlike(one: str, other: str) -> None:
    """Mark two moments as unlike. The second is now by default."""
    _order("unlike", one=_stamped(one), other=_stamped(other))


@command.command()
@click.argument("label", required=False)
@click.option("--all", "everything", is_flag=True, help="Remove every name, and every alike and unlike.")
def unmark(label: str | None, everything: bool) -> None:
    """Remove a name."""
    if everything == (label is not None):
        raise click.UsageError("Give either a LABEL or --all.")
    _order("unmark", label=label)


@command.command(context_settings={"ignore_unknown_options": True})  # or a negative number would be an option
@click.argument("name")
@click.argument("number")
@click.argument("moment", default="now")
def value(name: str, number: str, moment: str) -> None:
    """Enter a value of a reference, or a class of a label, as it was at a moment (by default now).

    A bound is written like '<0.5', and several channels like '31.4, 7'. A second value for one t_ns replaces the first.
    """
    _order("value", name=name, value=number, at=_stamped(moment, name))


@command.command()
@click.argument("name")
def values(name: str) -> None:
    """List the values of a reference or label: t_ns, use and value, with tabs between them."""
    for entry in _ask("values", name=name)["values"]:
        click.echo(f"{entry['t_ns']}\t{entry['use']}\t{entry['value']}")


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("t_ns", type=click.IntRange(-(2**63), 2**63 - 1), required=False)
@click.option("--all", "everything", is_flag=True, help="Remove every value.")
def unvalue(name: str, t_ns: int | None, everything: bool) -> None:
    """Remove a value of a reference or label, by the T_NS that `values` lists."""
    if everything == (t_ns is not None):
        raise click.UsageError("Give either a T_NS or --all.")
    _order("unvalue", name=name, t_ns=t_ns)


def _order(order: str, **arguments: object) -> None:
    from coincide.adapters.times import with_dates

    try:
        reply = _ask(order, **arguments, by=_operator())
    except UserError as error:
        raise UserError(with_dates(str(error))) from error
    click.echo(with_dates(reply["message"]))


def _operator() -> str | None:
    group = click.get_current_context().parent
    assert group
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return group.params["by"] or getpass.getuser()
    return None


def _stamped(moment: str, name: str = "") -> str:
    """A date becomes the stamp that it would be in the named sensor's file or message. Other moments stay."""
    from coincide.adapters import moments, operator_times

    if not operator_times.is_date(moment):
        return moment
    config = _config()
    own = config.sensors.get(name)
    zone = (own.time_zone if own else None) or config.time_zone
    order = (own.date_order if own else None) or config.date_order
    if moments.lacks_zone(moment):
        if not zone and any(sensor.time_zone for sensor in config.sensors.values()):
            raise UserError(f"{moment!r} has no zone, and the sensors have several. End it with Z or an offset.")
        click.echo(f"{moment} has no zone, and is taken as {zone or 'UTC'}.", err=True)
    return str(moments.stamp_of(moment, zone, order))


def _ask(order: str, **arguments: object) -> dict[str, Any]:
    from coincide.daemon.control import ask

    return ask(_config().state_dir, order, **arguments)


def _config() -> "RigConfig":
    from coincide.config import load_config

    group = click.get_current_context().parent
    assert group
    return load_config(group.params["config_path"], group.params["overrides"])
