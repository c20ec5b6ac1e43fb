"""Spoils a recording on purpose, so that users can test the alarm and the verdict on their own data."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from coincide.adapters.recordings import Recording, Source
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.values import Block
from coincide.simulation.faults import Fault, FaultInjector, rotated


def with_fault(recording: Recording, text: str, seed: int = 0) -> Recording:
    """`text` is `SENSOR[:CHANNEL]=KIND@START-STOP`."""
    where, equals, what = text.partition("=")
    name, colon, channel = where.partition(":")
    if not equals or name not in recording.sources or (colon and not channel.isdecimal()):
        offer = suggestion(name, recording.sources)
        raise UserError(
            f"--inject {text}: write SENSOR=KIND@START-STOP, beginning with a sensor's name. "
            f"SENSOR:NUMBER spoils one channel. {offer}"
        )
    fault = replace(Fault.parse(what), channel=int(channel) if colon else None)
    origin_ns = recording.start_ns() - recording.offset_ns(name)
    return recording.transformed(name, lambda blocks: map(FaultInjector(fault, origin_ns, seed).apply, blocks))


def negative_control(recording: Recording) -> Recording:
    """Each sensor's readings are rotated by another share of the recording, so no two are of the same moment."""

    def rotate(source: Source, share: float, _blocks: Iterator[Block]) -> Iterator[Block]:
        return rotated(source.blocks, share)

    sources = recording.sources
    for index, (name, source) in list(enumerate(sources.items()))[1:]:
        recording = recording.transformed(name, partial(rotate, source, index / len(sources)))
    return recording
