"""`coincide.replay`: the command of that name, for a script or a notebook."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from coincide.adapters.moments import lacks_zone, stamp_of
from coincide.adapters.recordings import Recording, open_recording
from coincide.adapters.recordings.defaults import channel_name
from coincide.adapters.recordings.names import sensor_name, unused
from coincide.adapters.recordings.stream import Notes
from coincide.adapters.recordings.time_words import is_time_name
from coincide.adapters.results import concatenated
from coincide.errors import UserError, import_extra
from coincide.estimators.blocks import as_blocks, as_numbers
from coincide.estimators.frames import is_pandas
from coincide.estimators.pipeline import Config, as_config, as_seed, with_sensors
from coincide.fusion.values import Array, Block
from coincide.offline.excerpt import excerpt
from coincide.offline.replay import replay as replay_recording
from coincide.offline.result import ReplayResult
from coincide.offline.summary import progress_bar, why_no_rows
from coincide.offline.sync.automatic import with_measured_offsets
from coincide.offline.time_index import TimeIndex

Moment = float | str | datetime | timedelta | None


def replay(
    source: Any,
    config: Config = None,
    *,
    final: bool = True,
    random_state: int = 0,
    each: bool = False,
    start: Moment = None,
    stop: Moment = None,
    progress: bool = True,
) -> ReplayResult:
    """Finds what the sensors of a finished recording share.

        result = replay({"pump": pump_frame, "motor": (seconds, samples)})
        print(result)
        result.to_frame()

    Args:
        source: A file or a list of files; a dict with a DataFrame or `(times, samples)` for each sensor; or one
            DataFrame, each of whose columns is a sensor. A DataFrame is indexed by seconds or dates.
        config: The path of a config file, or a dict of the same keys.
        final: Learn from the whole recording first. Otherwise each row depends only on what came before it.
        random_state: The same seed gives the same result.
        each: Make a sensor of each column of the files.
        start, stop: Use only this stretch. Each is a date, or the seconds since the recording began. A date without
            a zone is in that of the DataFrame.
        progress: Show a progress bar, in a terminal or a notebook.

    Raises:
        ValueError: An argument is wrong, or the recording gave no rows. The message says what to do.
    """
    seed = as_seed(random_state)
    for name, flag in {"final": final, "each": each, "progress": progress}.items():
        if flag not in (True, False):
            raise UserError(f"{name} is {flag!r}. Give True or False.")
    paths = [source] if isinstance(source, str | PathLike) else source
    if isinstance(paths, list | tuple) and paths and all(isinstance(path, str | PathLike) for path in paths):
        recording = _of_files([Path(path) for path in paths], config, each)
        index = TimeIndex.of_stamps(recording.start_ns())
        zone = None
        names = {}
    elif each and isinstance(source, Mapping):
        raise UserError("each=True is for files. To make a sensor of each column, give one DataFrame with them all.")
    else:
        recording = _of_samples(source, config)
        index = TimeIndex.of_samples(source[next(iter(source))])
        zone = index.zone
        names = _sensor_names(list(source))
    recording = excerpt(with_measured_offsets(recording), _as_text(start, zone), _as_text(stop, zone))

    parts: list[Mapping[str, Array]] = []
    with progress_bar(recording, "Replaying") if progress else nullcontext():
        observers = [lambda rows: parts.append(rows.table())]
        status = replay_recording(recording, observers, final=final, seed=seed).summary
    if not parts:
        raise UserError(why_no_rows(status, None if final else "final=True"))
    return ReplayResult(concatenated(parts), status, recording, index, names, final=final, seed=seed)


def _as_text(moment: Moment, zone: tzinfo | None) -> str | None:
    """As the command line would have it."""
    if moment is None:
        return None
    text = str(moment.total_seconds() if isinstance(moment, timedelta) else moment)
    if zone is None or isinstance(moment, Real) or not lacks_zone(text):
        return text
    pandas = import_extra("pandas", "notebook", "A DataFrame")
    wall_time = pandas.Timestamp(stamp_of(text)).tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    if pandas.isna(wall_time):
        raise UserError(f"{text} falls where the clocks of {zone} change. Give its offset, as in +01:00.")
    return str(wall_time)


def _of_files(paths: list[Path], config: Config, each: bool) -> Recording:
    if isinstance(config, str | PathLike):
        return open_recording(paths, Path(config), each=each)
    as_config(config)  # Its messages speak of a config, and those of an override would speak of --set.
    return open_recording(paths, None, list(_overrides(config or {})), each=each)


def _overrides(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _overrides(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}={json.dumps(value, default=str, ensure_ascii=False)}"


def _of_samples(samples: Any, config: Config) -> Recording:
    for frame in samples.values() if isinstance(samples, Mapping) else [samples]:
        _require_time_in_index(frame)
    blocks = as_blocks(samples)
    if len(blocks) < 2:
        raise UserError(f"It takes two sensors, and the source has {len(blocks)}. Give each a key, or a column.")
    labels = {name: label for label, name in _sensor_names(blocks).items()}
    blocks = {name: blocks[label] for name, label in labels.items()}
    settings = with_sensors(as_config(config), blocks)
    missing = [name for name in settings.sensors if name not in blocks]
    if missing:
        raise UserError(f"The config names {', '.join(missing)}, but the source has only {', '.join(blocks)}.")
    blocks = {name: as_numbers(name, block, settings.sensors[name].role) for name, block in blocks.items()}
    for name in settings.inputs:
        blocks[name] = _oldest_first(name, blocks[name])
    recording = Recording.of(settings, blocks)
    for name, source in recording.sources.items():
        label = labels[name]
        channels = tuple(map(str, getattr(samples[label], "columns", [label] if label != name else ())))
        index = TimeIndex.of_samples(samples[label])
        is_local = index.kind == "M" and not index.zone
        notes = Notes(channels=channels, is_local=is_local, utc_offsets_ns=index.utc_offsets_ns(blocks[name].t_ns))
        recording.sources[name] = replace(source, notes=notes)
    return recording


def _require_time_in_index(frame: Any) -> None:
    """Row numbers would pass for seconds, and the real time for one more sensor."""
    if not is_pandas(frame) or frame.ndim != 2 or frame.index.name or frame.index.dtype.kind not in "iu":
        return
    for label, column in frame.items():
        if column.dtype.kind in "Mm" or (is_time_name(str(label)) and column.is_monotonic_increasing):
            raise UserError(
                f"The DataFrame is indexed by row number, and its time is in the column {label!r}. Index it by dates "
                f'or seconds, as in frame.set_index("{label}").'
            )


def _oldest_first(name: str, block: Block) -> Block:
    """As in a file, the newest may come first, and a clock may be reset now and then."""
    steps_ns = np.diff(block.t_ns)
    backs = (steps_ns < 0).sum()
    forwards = (steps_ns > 0).sum()
    if min(backs, forwards) > max(len(steps_ns) // 4, 2):
        raise UserError(f"The times of {name} are out of order. Sort them, as in frame.sort_index().")
    return Block(block.t_ns[::-1].copy(), block.data[::-1].copy()) if backs > forwards else block


def _sensor_names(labels: Collection[str]) -> dict[str, str]:
    """A label that cannot be a sensor's name is mended as a file's column would be."""
    names = {label: label for label in labels if sensor_name(label) == label}
    for label in labels:
        if label not in names:
            names[label] = unused(channel_name(label), names.values())
    return {label: names[label] for label in labels}
