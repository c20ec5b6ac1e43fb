"""When nothing shared was found: are the recording's clocks apart?"""

from msgspec import Struct

from coincide.adapters.recordings import Recording
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S
from coincide.offline.sync.devices import solve
from coincide.offline.sync.reading import read_signals

MAX_COMPARED = 6
MIN_PERIODS = 2
MIN_NS = NS_PER_S
"""A smaller offset may as well be a physical delay."""


class ClockOffset(Struct, frozen=True):
    sensor: str
    reference: str
    offset_s: float
    """The `offset_s` that puts the sensor on the reference's clock."""
    is_measured: bool
    """From the signals. Otherwise the two hardly overlap, and it is the distance between their starts."""


def clocks_apart(recording: Recording) -> list[ClockOffset]:
    names = _one_for_each_clock(recording)
    try:
        signals = read_signals(recording, {name: recording.offset_ns(name) for name in names})
    except UserError:  # a clock that starts again has no one offset
        return []
    if len(signals) < 2:
        return []
    (reference, first), *others = signals.items()
    clocks = solve(signals, [(name,) for name in signals]).clocks()
    found = []
    for name, signal in others:
        overlap_ns = min(first.stop_ns, signal.stop_ns) - max(first.start_ns, signal.start_ns)
        clock = clocks.get(name)
        if clock:
            shift_ns = clock.at(clock.origin_ns)
        else:
            hardly_overlap = 2 * overlap_ns < min(first.duration_ns, signal.duration_ns)
            shift_ns = first.start_ns - signal.start_ns if hardly_overlap else 0
        if abs(shift_ns) > max(MIN_NS, MIN_PERIODS * max(first.period_ns, signal.period_ns)):
            found.append(ClockOffset(name, reference, (shift_ns + recording.offset_ns(name)) / NS_PER_S, bool(clock)))
    return found


def _one_for_each_clock(recording: Recording) -> list[str]:
    """A few sensors may each have their own. Of many, those of one file are taken to share one."""
    names = [name for name, sensor in recording.config.inputs.items() if not sensor.hold and name in recording.sources]
    if len(names) > MAX_COMPARED:
        names = list({recording.sources[name].path: name for name in names}.values())
    order = [*recording.paths, None]
    paths = {name: recording.sources[name].path for name in names}
    return sorted(names, key=lambda name: order.index(paths[name]) if paths[name] in order else 0)[:MAX_COMPARED]
