"""The options with which a sender or a subscriber gets into a daemon that has keys."""

import click

from coincide.cli import _options

key = click.option("--key", type=_options.EXISTING_FILE, help="This client's .key_secret file, for a daemon with keys.")
server_key = click.option("--server-key", type=_options.EXISTING_FILE, help="The daemon's .key file.")
