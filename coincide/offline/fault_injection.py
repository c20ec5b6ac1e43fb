"""Spoils a recording on purpose, so that users can test the alarm and the verdict on their own data."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from coincide.adapters.recordings import Recording, Source
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.values import Block, to_ns
from coincide.simulation.faults import ARITHMETIC_KINDS, Fault, FaultInjector, rotated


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
    stamps = recording.sources[name].blocks(stamps_only=True)
    if not any(block.t_ns.max() >= origin_ns + to_ns(fault.start_s) for block in stamps):
        raise UserError(f"--inject {text}: {name} ends before {fault.start_s:g} s. Let the fault start earlier.")

    def spoil(blocks: Iterator[Block]) -> Iterator[Block]:
        # A capture may hold samples of several shapes, and the past of one cannot stand in for another.
        injectors = defaultdict[tuple[int, ...], FaultInjector](lambda: FaultInjector(fault, origin_ns, seed))
        for block in blocks:
            if block.data.dtype.kind in "US" and fault.kind in ARITHMETIC_KINDS:
                raise UserError(f"--inject {text}: {name} holds text. Choose freeze, slip or unrelated.")
            yield injectors[block.data.shape[1:]].apply(block)

    return recording.transformed(name, spoil)


def negative_control(recording: Recording) -> Recording:
    """Each sensor's readings are rotated by another share of the recording, so no two are of the same moment."""

    def rotate(source: Source, share: float, _blocks: Iterator[Block]) -> Iterator[Block]:
        return rotated(source.blocks, share)

    sources = recording.sources
    for index, (name, source) in list(enumerate(sources.items()))[1:]:
        recording = recording.transformed(name, partial(rotate, source, index / len(sources)))
    return recording
