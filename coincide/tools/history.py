"""`coincide history`: a span of the journal as a table to read, as JSON, or as a file."""

import sqlite3
import time
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
import polars as pl

from coincide.adapters import moments
from coincide.adapters.journal import database
from coincide.adapters.journal.history import with_actions
from coincide.adapters.journal.journal import Journal, Span
from coincide.adapters.operator_times import is_date, parse_moment
from coincide.adapters.results import FORMULA_STARTS, replacing
from coincide.adapters.times import MIN_DATED_NS, to_the_second
from coincide.config import RigConfig
from coincide.config.text import suggestion
from coincide.errors import UserError
from coincide.fusion.alignment import durations
from coincide.fusion.values import NS_PER_S, Tree
from coincide.text import printable

MAX_TREND_ROWS = 20_000_000

_TEXT = pl.String()
_WHOLE = pl.Int64()
_NUMBER = pl.Float64()
_COLUMNS: dict[str, dict[str, pl.DataType]] = {
    "episodes": {"id": _WHOLE, "kind": _TEXT, "sensor": _TEXT, "channel": _WHOLE, "symptom": _TEXT, "size": _NUMBER}
    | {"unit": _TEXT, "start_ns": _WHOLE, "end_ns": _WHOLE, "raised_ns": _WHOLE, "cleared_ns": _WHOLE}
    | {"state": _TEXT, "message": _TEXT, "actions": _TEXT},
    "events": {"t_ns": _WHOLE, "seen_ns": _WHOLE, "kind": _TEXT, "sensor": _TEXT, "channel": _WHOLE}
    | {"value": _TEXT, "message": _TEXT},
    "values": {"t_ns": _WHOLE, "seen_ns": _WHOLE, "name": _TEXT, "value": _TEXT},
    "actions": {"t_ns": _WHOLE, "seen_ns": _WHOLE, "who": _TEXT, "command": _TEXT, "sensor": _TEXT}
    | {"episode": _WHOLE, "text": _TEXT},
}
_SHOWN = {
    "events": ("t_ns", "kind", "sensor", "message"),
    "values": ("t_ns", "name", "value"),
    "actions": ("seen_ns", "who", "command", "sensor", "episode", "text"),
    "trends": ("t_ns", "series", "mean", "low", "high"),
}


class History:
    """A context manager, which turns the failures of the file into words."""

    def __init__(self, config: RigConfig, start: str | None, stop: str | None, sensor: str | None, points: int) -> None:
        self._config = config
        self._path = config.state_dir / database.FILE_NAME
        self._ends = start, stop
        self._sensor = sensor
        self._points = points
        self._zone = config.time_zone or "UTC"

    def __enter__(self) -> Self:
        try:
            if not self._path.exists():
                raise UserError(f"There is no journal in state_dir {self._path.parent}. `coincide run` begins one.")
            self._journal = Journal(database.open_to_read(self._path))
            self._extent = self._journal.trends.extent()
        except (sqlite3.Error, OSError) as error:
            raise self._unreadable(error) from error
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._journal.close()
        if isinstance(error, sqlite3.Error | msgspec.ValidationError):
            raise self._unreadable(error) from error

    def back_up(self, path: Path) -> None:
        if path.exists():
            raise UserError(f"{path} exists already. Name a new file.")
        with replacing(path) as draft:
            self._journal.back_up(draft)

    def as_json(self, *, with_trends: bool) -> str:
        lists = {kind: self._rows(kind) for kind in (*_COLUMNS, *(["trends"] if with_trends else []))}
        return msgspec.json.format(msgspec.json.encode(lists)).decode()

    def as_table(self, kind: str) -> str:
        rows = self._rows(kind)
        if not rows:
            return f"The journal holds no {kind}{' of that choice' if any([*self._ends, self._sensor]) else ''}."
        if kind == "episodes":
            table = [["id", "began", "lasted", "state", "what"], *(line for row in rows for line in self._lines(row))]
        else:
            table = [["time", *_SHOWN[kind][1:]]]
            table += [[self._cell(key, row[key]) for key in _SHOWN[kind]] for row in rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join(printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in table)

    def write(self, kind: str, path: Path) -> None:
        suffix = path.suffix.lower()
        if suffix not in (".csv", ".parquet"):
            raise UserError(f"{path}: the suffix chooses the format. Use .csv or .parquet.")
        frame = self._trends() if kind == "trends" else self._frame(kind)
        frame = frame.with_columns(self._dates(frame))
        with replacing(path) as draft:
            if suffix == ".parquet":
                frame.write_parquet(draft)
            else:
                texts = [_inert(name) for name, type_ in frame.schema.items() if type_ == _TEXT]
                frame.with_columns(texts).write_csv(draft, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")

    def _span(self) -> Span:
        latest_ns = self._extent[1] if self._extent else time.time_ns()
        now_ns = time.time_ns() if latest_ns >= MIN_DATED_NS else latest_ns

        def stamp(text: str) -> int:
            if is_date(text):
                return moments.stamp_of(text, self._zone, self._config.date_order)
            return parse_moment(text, now_ns)

        span = Span(*(stamp(text) if text else end for text, end in zip(self._ends, Span(), strict=True)))
        if span.start_ns > span.stop_ns:
            raise UserError(f"--from {self._ends[0]} is later than --to {self._ends[1]}. Swap them.")
        return span

    def _rows(self, kind: str) -> list[Tree]:
        journal = self._journal
        span = self._span()
        sensor = self._sensor
        self._check_sensor()
        match kind:
            case "episodes":
                return with_actions(journal, journal.episodes(span, sensor), time.time_ns())
            case "events":
                return msgspec.to_builtins(journal.events(span, sensor))
            case "actions":
                return msgspec.to_builtins(journal.actions(span, sensor))
            case "values":
                values = journal.values(span, sensor)
                return [{key: getattr(value, key) for key in _COLUMNS[kind]} for value in values]
        return self._trends().to_dicts()

    def _check_sensor(self) -> None:
        """One that has left the config may still be in the journal."""
        sensor = self._sensor
        if not sensor or sensor in self._config.sensors or self._series():
            return
        if not (self._journal.events(Span(), sensor, 1) or self._journal.values(Span(), sensor, 1)):
            raise UserError(f"--sensor {sensor}: there is no such sensor. {suggestion(sensor, self._config.sensors)}")

    def _frame(self, kind: str) -> pl.DataFrame:
        rows = self._rows(kind)
        for row in rows:
            if kind == "episodes":
                row["actions"] = "\n".join(map(self._action_line, row["actions"]))
            elif kind == "events" and row["value"] is not None:
                row["value"] = str(row["value"])
        return pl.DataFrame([{key: row[key] for key in _COLUMNS[kind]} for row in rows], _COLUMNS[kind])

    def _series(self) -> list[str]:
        return [name for name in self._journal.trends.names() if not self._sensor or f".{self._sensor}/" in name]

    def _trends(self) -> pl.DataFrame:
        """A row for each point of each series."""
        self._check_sensor()
        names = self._series()
        if len(names) * self._points > MAX_TREND_ROWS:
            raise UserError(f"{len(names):,} trends of {self._points:,} points are too many. Use --sensor or --points.")
        span = self._span()
        first_ns, last_ns = self._extent or (0, 0)
        traces = self._journal.trends.read(names, max(span[0], first_ns), min(span[1], last_ns), self._points)
        points, series = np.nonzero(np.isfinite(traces.figures[..., 0]))
        figures = traces.figures[points, series]
        return pl.DataFrame(
            {
                "t_ns": traces.t_ns[points],
                "width_s": traces.width_ns[points] // NS_PER_S,
                "series": pl.Series(names, dtype=_TEXT).gather(series),
                **{name: figures[:, place] for place, name in enumerate(("mean", "low", "high"))},
            }
        )

    def _dates(self, frame: pl.DataFrame) -> list[pl.Expr]:
        """A spreadsheet would round a stamp, so those that are Unix time are also given as dates."""
        names = {"t_ns": "time", "start_ns": "start", "end_ns": "end"}
        dated = [key for key in names if key in frame and frame[key].ge(MIN_DATED_NS).all()]
        return [pl.col(key).cast(pl.Datetime("ns", "UTC")).alias(names[key]) for key in dated]

    def _lines(self, episode: Tree) -> list[list[str]]:
        unended = "so far" if episode["cleared_ns"] is None else "unknown"
        lasted = unended if episode["end_ns"] is None else durations.span(episode["end_ns"] - episode["start_ns"])
        first = [str(episode["id"]), self._time(episode["start_ns"]), lasted, episode["state"], episode["message"]]
        return [first, *(["", "", "", "", f"  {self._action_line(action)}"] for action in episode["actions"])]

    def _action_line(self, action: Tree) -> str:
        return f"{self._time(action['seen_ns'])}, {action['who']}: {action['command']}. {action['text']}".rstrip()

    def _cell(self, key: str, value: object) -> str:
        if isinstance(value, int) and key.endswith("_ns"):
            return self._time(value)
        return f"{value:.6g}" if isinstance(value, float) else str("" if value is None else value)

    def _time(self, t_ns: int) -> str:
        return to_the_second(t_ns, moments.zone_named(self._zone))

    def _unreadable(self, error: Exception) -> UserError:
        remedy = "Run this as the daemon's owner."
        if database.is_damage(error):
            remedy = "Restore a backup, or let the daemon save what it can when it next meets the damage."
        return UserError(f"The journal {self._path} cannot be read: {error}. {remedy}")


def _inert(name: str) -> pl.Expr:
    """A spreadsheet would run text that begins like a formula, but shows it as text after an apostrophe."""
    text = pl.col(name)
    is_formula = text.str.head(1).is_in(list(FORMULA_STARTS)) & text.cast(_NUMBER, strict=False).is_null()
    return pl.when(is_formula).then("'" + text).otherwise(text).alias(name)
