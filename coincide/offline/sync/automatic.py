"""`offset_s = "auto"` for a recording: measured on the whole of it, and applied from the first sample."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial

from msgspec import to_builtins

from coincide.adapters.recordings import Recording, Source
from coincide.fusion.alignment.status import Diagnosis
from coincide.fusion.events import Event, EventKind
from coincide.fusion.sync.clock_map import ClockMap
from coincide.fusion.values import NS_PER_S, Block, Tree, to_ns
from coincide.offline.sync.devices import Solution, solve
from coincide.offline.sync.findings import offset_words, refusal, step_words
from coincide.offline.sync.reading import BrokenSignal, read_signals

MAX_REFERENCES = 4


class MeasuredRecording(Recording):
    """Each offset that was found is fixed at its last value, and the stamps are moved by its drift and steps."""

    def __init__(self, recording: Recording, solution: Solution) -> None:
        self._links = {name: links[0] for (name,), links in solution.links.items()}
        self._starts_ns = {name: signal.start_ns for name, signal in solution.signals.items()}
        sensors = dict(recording.config.sensors)
        sources = dict(recording.sources)
        # With no fixed offset the first sensor is the reference, and it must stay so.
        for name in solution.reference:
            sensors[name] = sensors[name].model_copy(update={"offset_s": recording.offset_ns(name) / NS_PER_S})
        for name, link in self._links.items():
            clock = link.clock
            if clock:
                offset_s = clock.at(solution.signals[link.sensor].stop_ns) / NS_PER_S
                sensors[name] = sensors[name].model_copy(update={"offset_s": offset_s})
                rest = ClockMap(offset_ns=-to_ns(offset_s))
                sources[name] = replace(sources[name], read=partial(_retimed, sources[name], clock.then(rest)))
        super().__init__(recording.config.model_copy(update={"sensors": sensors}), sources, recording.paths)

    def transformed(self, name: str, transform: Callable[[Iterator[Block]], Iterator[Block]]) -> Recording:
        changed = copy(self)
        changed.sources = super().transformed(name, transform).sources
        return changed

    def amend(self, summary: Tree) -> None:
        """Adds to a replay's summary what the timeline cannot know, since it saw only a fixed offset."""
        for name, link in self._links.items():
            sensor = summary["sensors"][name]
            if link.clock:
                offset_s = sensor["offset_s"]
                start_ns = self._starts_ns[link.sensor]
                sensor |= {
                    "offset_source": "measured",
                    "offset_estimate_s": offset_s,
                    "drift_ppm": link.clock.significant_drift_ppm,
                }
                words = "; ".join([offset_words(link.clock), *step_words(link.clock)])
                message = f"Measured against {link.via} on the whole recording: {words}."
                event = Event(start_ns + link.clock.at(start_ns), EventKind.OFFSET, name, offset_s, message)
                summary["events"].insert(0, to_builtins(event))
            elif sensor["offset_estimate_s"] is None:
                guess = " The offset in use is only a guess." if sensor["offset_s"] else ""
                others = [f for f in summary["diagnosis"] if (f["cause"], f["sensor"]) != ("offset-unknown", name)]
                finding = Diagnosis("offset-unknown", name, f"{name}: {refusal(link)}{guess}")
                summary["diagnosis"] = [*others, to_builtins(finding)]


def with_measured_offsets(recording: Recording) -> Recording:
    """Captures, sessions and recordings whose clock starts anew are left to the live search, which handles resets."""
    inputs = recording.config.inputs
    automatic = [name for name, settings in inputs.items() if settings.offset_s == "auto"]
    if not automatic or len(inputs) < 2 or type(recording) is not Recording:
        return recording
    reference = [name for name in inputs if name not in automatic][:MAX_REFERENCES] or [automatic.pop(0)]
    try:
        signals = read_signals(recording, {name: recording.offset_ns(name) for name in reference + automatic})
    except BrokenSignal:
        return recording
    return MeasuredRecording(recording, solve(signals, [tuple(reference), *((name,) for name in automatic)]))


def _retimed(source: Source, clock: ClockMap, stamps_only: bool) -> Iterator[Block]:
    return (block._replace(t_ns=clock(block.t_ns)) for block in source.blocks(stamps_only))
