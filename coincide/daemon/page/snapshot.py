"""All that the page draws, as one tree for JSON."""

import numpy as np

from coincide.daemon.page.columns import drawable, rounded
from coincide.daemon.page.history import LATEST_ROWS, PageHistory
from coincide.daemon.page.projection import Projection
from coincide.daemon.page.trend import Trend
from coincide.fusion.values import NS_PER_S, Rows, Tree

MAX_NAMES = 8
MAX_TOWERS = 8
MAX_QUANTITIES = 8
MAX_ENTRIES = 500


class Snapshots:
    def __init__(self, history: PageHistory) -> None:
        self._history = history
        self._projection = Projection()

    def take(self, status: Tree) -> Tree:
        history = self._history
        variables = [f"variable.{each['variable']}" for each in status["quantities"][:MAX_QUANTITIES]]
        read_outs = [f"{kind}.{name}" for name in status["readouts"] for kind in ("readout", "low", "high", "beyond")]
        similarities = [f"similarity.{name}" for name in status["marks"]["names"]][:MAX_NAMES]
        runs = list(history.latest)  # The serving loop goes on adding to them.
        drawn = [*variables, *read_outs, *similarities, "novelty"]
        trended = [name for name in history.followed if name in drawn or name.startswith("class.")]
        return {
            "status": status | {"pairs": []},  # they grow with the square of the rig, and none is drawn
            "event_times_s": history.event_times_s(status["events"]),
            "origin_s": history.origin_ns / NS_PER_S,
            "was_rewound": history.was_rewound,
            "rows": self._rows(runs, [*variables, *read_outs]) if runs else None,
            "lately": _trend(history.lately, trended),
            "whole": _trend(history.whole, trended),
            "entries": {name: self._entries(name) for name in status["readouts"]},
            "tags": history.tags.present(),
        }

    def _rows(self, runs: list[Rows], columns: list[str]) -> Tree:
        history = self._history
        t_ns = np.concatenate([rows.t_ns for rows in runs])[-LATEST_ROWS:]
        z = np.concatenate([rows.z for rows in runs])[-LATEST_ROWS:]
        towers = list(runs[-1].sensors)[:MAX_TOWERS]
        own = {name: np.concatenate([rows.sensors[name] for rows in runs])[-LATEST_ROWS:] for name in towers}
        sound = np.nan_to_num(z.astype(np.float64), posinf=0, neginf=0)
        centre = sound.mean(0)
        axes = self._projection.axes(sound - centre, runs[-1].space)
        return {
            "t_s": rounded((t_ns - history.origin_ns) / NS_PER_S, 6),
            "z": rounded(((z - centre) @ axes).T),
            "sensors": [[name, rounded(((each - centre) @ axes).T)] for name, each in own.items()],
            "columns": {name: drawable(x[-LATEST_ROWS:]) for name, x in history.columns.of(runs, columns).items()},
        }

    def _entries(self, name: str) -> list[Tree]:
        """`t_ns` is text, since a script's numbers would round it."""
        core = self._history.core
        entries = core.analyzer.entries(name) if core else []
        kept = entries[:: -1 - len(entries) // MAX_ENTRIES][::-1]
        shown = {entry.t_ns: entry for entry in [*kept, *(entry for entry in entries if entry.use == "wild")]}
        return [{"t_ns": str(t_ns), "value": each.value, "use": each.use} for t_ns, each in sorted(shown.items())]


def _trend(trend: Trend, columns: list[str]) -> Tree:
    figures = {name: rounded(trend.column(name), 4) for name in ("t_s", "agreement", "threshold", "auc", "alarm")}
    return figures | {"columns": {name: drawable(trend.column(name)) for name in columns}}
