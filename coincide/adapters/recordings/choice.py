"""Decides which streams and channels of the files make up which sensor."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from coincide.adapters.capture.reader import Capture, is_capture
from coincide.adapters.recordings.captured import CapturedRecording
from coincide.adapters.recordings.defaults import each_channel, groups_of, whole_streams, without
from coincide.adapters.recordings.formats import streams_of
from coincide.adapters.recordings.names import sensor_name
from coincide.adapters.recordings.parts import parts_named
from coincide.adapters.recordings.recording import Recording
from coincide.adapters.recordings.sessions import Sessions, sessions_in
from coincide.adapters.recordings.source import Part, Source, source_of
from coincide.adapters.recordings.stream import Stream
from coincide.adapters.recordings.time_words import is_unix_time
from coincide.config import SensorConfig
from coincide.config.load import Draft
from coincide.config.rig import MAX_SENSORS
from coincide.config.text import suggestion
from coincide.errors import UserError


def open_recording(
    files: Sequence[Path],
    config_path: Path | None = None,
    overrides: Iterable[str] = (),
    sensors: Iterable[str] = (),
    every_sensor: Mapping[str, object] | None = None,
    *,
    each: bool = False,
    sessions: bool = False,
) -> Recording:
    """The sensors are those of the config and of `sensors`, each `NAME=PART,...`; without any, each stream is one.

    With `each`, every channel that none of those sensors takes is a sensor too. With `sessions`, the files are
    played one after the other.
    """
    if sessions:
        groups = sessions_in(files)
        same = (config_path, tuple(overrides), tuple(sensors), every_sensor)
        return Sessions(len(groups), lambda number: open_recording(groups[number], *same, each=each))
    if any(map(is_capture, files)):
        return _open_capture(files, config_path, overrides, sensors, every_sensor or {})
    return _open_files(files, config_path, overrides, sensors, every_sensor or {}, each=each)


def every_stream(
    path: Path, overrides: Sequence[str], settings: Mapping[str, object]
) -> Iterator[tuple[str, tuple[str, ...], Source]]:
    """The name, the channels and the samples of each stream in a file, empty ones too."""
    if is_capture(path):
        sources = _open_capture([path], None, overrides, (), settings).sources
        yield from ((name, (), source) for name, source in sources.items())
        return
    draft = Draft()
    draft.override(overrides, settings)
    for stream in streams_of(path, _for_opening(draft)):
        sensor = draft.for_sensor(sensor_name(stream.name))
        for name, part in groups_of(stream.name, stream, sensor):
            yield name, part.names if part.channels else stream.channels, source_of(name, [part], sensor)


def _open_files(
    files: Sequence[Path],
    config_path: Path | None,
    overrides: Iterable[str],
    sensors: Iterable[str],
    every_sensor: Mapping[str, object],
    *,
    each: bool,
) -> Recording:
    draft = Draft(config_path)
    for text in sensors:
        name, _, listed = text.partition("=")
        draft.set(("sensors", name.strip(), "parts"), list(filter(None, map(str.strip, listed.split(",")))), "--sensor")
    listed_sensors = set(draft.sensors)
    draft.override(overrides, every_sensor)
    config = draft.validated(partial=True)
    opened = cache(partial(streams_of, settings=_for_opening(draft)))
    streams = [stream for path in files for stream in opened(path)]

    def parts_of(name: str, settings: SensorConfig) -> list[Part]:
        own = [stream for stream in streams if settings.file and stream.path.name == settings.file.name]
        return parts_named(name, settings, own or streams or (opened(settings.file) if settings.file else []))

    # A sensor that --set merely names is one of those that the files make by themselves.
    chosen = {
        name: parts_of(name, settings)
        for name, settings in config.sensors.items()
        if name in listed_sensors or settings.parts or settings.role != "input"
    }
    empty: list[str] = []
    if each or not chosen.keys() & config.inputs.keys():
        taken = [part for parts in chosen.values() for part in parts]
        unasked = _default_sensors(streams, taken, draft, each=each)
        empty = _without_samples(unasked, draft) if len(unasked) > 1 else []
        chosen = {name: [part] for name, part in unasked.items() if name not in empty} | chosen
    if len(chosen) > MAX_SENSORS:
        raise UserError(f"The files hold {len(chosen)} sensors, and the limit is {MAX_SENSORS}. Choose with --sensor.")
    for name in sorted(chosen.keys() - draft.sensors.keys()):
        draft.set(("sensors", name), {}, "the files")
    config = draft.validated()
    if not config.sensors:
        raise UserError("Name a recording with samples in it, or a --config whose sensors each have a `file`.")

    read_out_parts = [part for name in config.sensors.keys() - config.inputs.keys() for part in chosen[name]]
    sources = {}
    settled = {}
    for name, settings in sorted(config.sensors.items()):
        parts = chosen.get(name) or parts_of(name, settings)
        if settings.role == "input":
            parts = _as_input(name, parts, read_out_parts, settings)
        sources[name] = source_of(name, parts, settings)
        # The readers have applied the unit and the source of time, so the core sees plain stamps.
        settled[name] = settings.model_copy(update={"time_source": "stamp", "time_unit": None})
    if empty:
        next(iter(sources.values())).notes.remarks["left out"] = f"{', '.join(empty)}, which never had a value"
    paths = list(filter(None, (*files, *(settings.file for settings in settled.values()))))
    if len(set(paths)) > 1:
        _warn_of_mixed_zones(sources)
    paths += [config_path] if config_path else []
    return Recording(config.model_copy(update={"sensors": settled}), sources, paths)


def _default_sensors(streams: Sequence[Stream], taken: Sequence[Part], draft: Draft, *, each: bool) -> dict[str, Part]:
    """Those that the files make by themselves, of what no other sensor has `taken`."""
    wholes = whole_streams(streams, draft)
    rest = {name: without(part, taken, draft.for_sensor(name)) for name, part in wholes.items()}
    found = each_channel(rest, draft) if each else rest
    return {name: part for name, part in found.items() if part}


def _as_input(name: str, parts: Sequence[Part], read_out_parts: Sequence[Part], settings: SensorConfig) -> list[Part]:
    """A reference's or a label's own channels are left out, or its read-out would be given the answer."""
    remainders = [without(part, read_out_parts, settings) for part in parts]
    if not any(remainders):
        raise UserError(f"Sensor {name} holds only a reference or label, which is no input. Choose other parts.")
    return [part for part in remainders if part]


def _without_samples(parts: Mapping[str, Part], draft: Draft) -> list[str]:
    """A sensor that never has a value would leave every tuple incomplete. One that the user names is kept."""
    sources = {name: source_of(name, [part], draft.for_sensor(name)) for name, part in parts.items()}
    empty = [name for name, source in sources.items() if next(source.blocks(stamps_only=True), None) is None]
    return [name for name in empty if name not in draft.sensors] if len(empty) < len(parts) else []


def _warn_of_mixed_zones(sources: Mapping[str, Source]) -> None:
    firsts = {name: next(source.blocks(stamps_only=True), None) for name, source in sources.items()}
    absolute = [name for name, block in firsts.items() if block and is_unix_time(int(block.t_ns[0]), 1)]
    in_utc = next((name for name in absolute if not sources[name].notes.is_local), None)
    for source in (sources[name] for name in absolute if in_utc and sources[name].notes.is_local):
        source.notes.remarks["warning"] = (
            f"its dates have no zone and were taken as UTC, which {in_utc} is in. If they are local time, the pairs "
            "are hours off: give --time-zone, as in Europe/Berlin."
        )


def _open_capture(
    files: Sequence[Path],
    config_path: Path | None,
    overrides: Iterable[str],
    sensors: Iterable[str],
    every_sensor: Mapping[str, object],
) -> Recording:
    """The config that was recorded holds unless another is given, and `sensors` keeps only some of its sensors."""
    others = [path for path in files if not is_capture(path)]
    if others:
        raise UserError(f"{others[0]} cannot be played along with coincide's own recordings. Give one kind at a time.")
    capture = Capture(files)
    draft = Draft(config_path)
    for key, table in ({} if config_path else capture.config_table).items():
        draft.set((key,), table, str(files[0]))
    recorded = capture.config_table.get("sensors", {})
    kept = [text.strip() for text in sensors]
    for name in kept:
        if name not in recorded:
            raise UserError(f"--sensor {name}: give the bare name of a recorded sensor. {suggestion(name, recorded)}")
    if kept:
        draft.set(("sensors",), {name: draft.sensors.get(name, recorded[name]) for name in kept}, "--sensor")
    draft.override(overrides, every_sensor)
    return CapturedRecording(draft.validated(), capture, filter(None, (*files, config_path)))


def _for_opening(draft: Draft) -> SensorConfig:
    """How a table is cut into streams and columns cannot differ between its sensors."""
    shared = {key: table[key] for table in draft.sensors.values() for key in ("decimal", "tag_column") if key in table}
    return draft.for_sensor("_").model_copy(update=shared)
