"""`coincide.replay`: the command of that name, for a script or a notebook."""

import json
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from coincide.adapters.recordings import Recording, open_recording
from coincide.adapters.recordings.stream import Notes
from coincide.adapters.results import concatenated
from coincide.errors import UserError
from coincide.estimators.arrivals import as_blocks, as_numbers
from coincide.estimators.pipeline import Config, as_config, as_seed, with_sensors
from coincide.fusion.values import Array
from coincide.offline.excerpt import excerpt
from coincide.offline.replay import replay as replay_recording
from coincide.offline.result import ReplayResult, TimeIndex
from coincide.offline.summary import progress_bar, why_no_rows
from coincide.offline.sync.automatic import with_measured_offsets

Moment = float | str | datetime | None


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
        start, stop: Use only this stretch. Each is a date, or the seconds since the recording began.
        progress: Show a progress bar, in a terminal or a notebook.

    Raises:
        ValueError: An argument is wrong, or the recording gave no rows. The message says what to do.
    """
    seed = as_seed(random_state)
    paths = [source] if isinstance(source, str | PathLike) else source
    if isinstance(paths, list | tuple) and paths and all(isinstance(path, str | PathLike) for path in paths):
        recording = _of_files([Path(path) for path in paths], config, each)
        index = TimeIndex.of_stamps(recording.start_ns())
    else:
        recording = _of_samples(source, config)
        index = TimeIndex.of_samples(source[next(iter(source))])
    bounds = (None if moment is None else str(moment) for moment in (start, stop))
    recording = excerpt(with_measured_offsets(recording), *bounds)

    parts: list[Mapping[str, Array]] = []
    with progress_bar(recording, "Replaying") if progress else nullcontext():
        observers = [lambda rows: parts.append(rows.table())]
        status = replay_recording(recording, observers, final=final, seed=seed).summary
    if not parts:
        raise UserError(why_no_rows(status, None if final else "final=True"))
    return ReplayResult(concatenated(parts), status, recording, index, final=final, seed=seed)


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
    blocks = as_blocks(samples)
    settings = with_sensors(as_config(config), blocks)
    missing = [name for name in settings.sensors if name not in blocks]
    if missing:
        raise UserError(f"The config names {', '.join(missing)}, but the source has only {', '.join(blocks)}.")
    blocks = {name: as_numbers(name, block, settings.sensors[name].role) for name, block in blocks.items()}
    recording = Recording.of(settings, blocks)
    for name, source in recording.sources.items():
        channels = tuple(map(str, getattr(samples[name], "columns", ())))
        recording.sources[name] = replace(source, notes=Notes(channels=channels))
    return recording
