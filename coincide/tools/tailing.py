"""A daemon's output as lines of text: a table for people, or JSON for programs."""

import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from coincide.client import Subscriber
from coincide.fusion.values import NS_PER_S, Tree
from coincide.text import printable

ROW_EVERY_S = 0.2
HEADING_EVERY = 25
SHOWN_DIMS = 4
QUIET_S = 3.0

_HEADING = f"{'time (s)':>16}  {'model':>6}  {'verdict':<14}  {'agreement':>9}  z"


def listen(
    subscriber: Subscriber, endpoint: str, topics: Collection[str], tell: Callable[[str], None]
) -> Iterator[Tree]:
    """The messages of those topics. Status comes each second, so it is used to explain a silence, once."""
    told = None
    while True:
        message = subscriber.receive(QUIET_S)
        note = None
        if message is None:
            note = f"Nothing from {endpoint}. Is the daemon running, and does it need --key and --server-key?"
        elif message["topic"] in topics:
            yield message
        elif message.get("model") == 0 and "embedding" in topics:
            note = "The daemon has no model yet, so it sends no rows."
        if note and note != told:
            told = note
            tell(note)


def json_lines(messages: Iterable[Tree]) -> Iterator[str]:
    """An embedding gives a line for each of its rows. NaN becomes null."""
    for message in messages:
        if message["topic"] == "embedding":
            for row in range(len(message["t_ns"])):
                yield msgspec.json.encode(_row_of(message, row)).decode()
        else:
            yield msgspec.json.encode(message, enc_hook=np.ndarray.tolist).decode()


def table_lines(messages: Iterable[Tree]) -> Iterator[str]:
    shown = 0
    shown_at = -math.inf
    for message in messages:
        if message["topic"] == "event":
            title = " ".join(str(message[key]) for key in ("kind", "sensor", "value") if key in message)
            yield printable(f"{_seconds(message['t_ns'])}  ** {title}  {message.get('message', '')}".rstrip())
        elif message["topic"] == "status":
            counts = ", ".join(f"{name} {sensor['received']}" for name, sensor in message["sensors"].items())
            yield printable(f"{'status':>16}  {message['model']:>6}  {message['verdict']:<14}  received: {counts}")
        elif time.monotonic() - shown_at >= ROW_EVERY_S:
            heading = "" if shown % HEADING_EVERY else f"{_HEADING}\n"
            shown += 1
            shown_at = time.monotonic()
            yield heading + printable(_table_row(_row_of(message, -1)))


def _table_row(row: Tree) -> str:
    z = " ".join(f"{value:+7.3f}" for value in row["z"][:SHOWN_DIMS]) + " ..." * (len(row["z"]) > SHOWN_DIMS)
    notes = [f"  {name} absent" for name, estimate in row["sensors"].items() if math.isnan(estimate[0])]
    notes += [f"  {label} {value:.2f}" for label, value in row.get("similarity", {}).items()]
    notes += [f"  {name} = {_read_out(row, name)}" for name in row.get("readout", {})]
    start = f"{_seconds(row['t_ns'])}  {row['model']:>6}  {row['verdict']:<14}  {row['agreement']:>9.2f}"
    return f"{start}  {z}{''.join(notes)}"


def _read_out(row: Tree, name: str) -> str:
    """A label with its confidence, or a reference with the half-width of its interval."""
    guess = row["readout"][name]
    if isinstance(guess, str):
        return f"{guess} ({row['confidence'][name]:.0%})" if guess else "?"
    channels = zip(np.atleast_1d(guess), np.atleast_1d(row["high"][name]), strict=True)
    return ", ".join("?" if math.isnan(value) else f"{value:.5g} ± {high - value:.2g}" for value, high in channels)


def _row_of(node: Any, row: int) -> Any:
    if isinstance(node, dict):
        return {key: _row_of(value, row) for key, value in node.items()}
    if isinstance(node, list):  # of text
        return node[row]
    return node[row].tolist() if isinstance(node, np.ndarray) else node


def _seconds(t_ns: int) -> str:
    return f"{t_ns / NS_PER_S:>16.3f}"
