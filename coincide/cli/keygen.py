from pathlib import Path

import click


@click.command()
@click.argument("name", type=click.Path(path_type=Path))
def command(name: Path) -> None:
    """Make a pair of CURVE keys, for a daemon or a client.

    It writes NAME.key, which is public, and NAME.key_secret, which stays with its owner. NAME may include a folder.
    """
    from coincide.adapters.wire.security import write_keys

    public, secret = write_keys(name)
    click.echo(f"{public}  is public. Give a daemon's to its clients, and put a client's in security.clients.")
    click.echo(f"{secret}  is secret. A daemon's is its security.key.")
