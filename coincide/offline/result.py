"""What `coincide.replay` returns: it prints, plots and tabulates itself, and writes the report."""

from collections.abc import Mapping, Sequence
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from coincide.adapters.recordings import Recording
from coincide.adapters.results import flat
from coincide.errors import UserError, import_extra
from coincide.fusion.analysis.sharing.variables.words import quantity_in_words
from coincide.fusion.values import NS_PER_S, Array, Tree
from coincide.offline.outputs import outputs
from coincide.offline.replay import replay
from coincide.offline.residuals import residual
from coincide.offline.summary import closing_words, progress_bar
from coincide.offline.time_index import TimeIndex

MAX_PLOTTED = 8


class ReplayResult:
    """The rows and the findings of one replay.

    Attributes:
        status: What `replay --summary` writes. `status["quantities"]` lists what is shared.
        rows: The columns of `replay --out`, as arrays.
    """

    def __init__(
        self,
        rows: dict[str, Array],
        status: Tree,
        recording: Recording,
        index: TimeIndex,
        sensor_names: Mapping[str, str],
        *,
        final: bool,
        seed: int,
    ) -> None:
        self.rows = rows
        self.status = status
        self._recording = recording
        self._index = index
        self._sensor_names = sensor_names
        self._final = final
        self._seed = seed

    def __repr__(self) -> str:
        return closing_words(self.status, f"{len(self.rows['t_ns']):,} rows", answer_first=True)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>'

    def to_frame(self) -> Any:
        """A pandas DataFrame that is indexed by time, with the columns of `replay --out` as CSV."""
        return self._index.frame(self.rows["t_ns"], flat(self.rows))

    def residual(self, sensor: str, given: str | Sequence[str] | None = None) -> Any:
        """A DataFrame of the sensor's channels, less what the `given` sensors predict: by default, all others."""
        sensor = self._sensor_names.get(sensor, sensor)
        labels = [given] if isinstance(given, str) else given
        others = None if labels is None else [self._sensor_names.get(label, label) for label in labels]
        block = residual(self._recording, sensor, others)
        names = self._recording.sources[sensor].channels or (sensor,)
        if len(set(names)) != block.data.shape[1]:
            return self._index.frame(block.t_ns, flat({sensor: block.data}))
        return self._index.frame(block.t_ns, dict(zip(names, block.data.T, strict=True)))

    def plot(self) -> Any:
        """Draws the eight clearest quantities over time, and returns the matplotlib figure."""
        quantities = self.status["quantities"][:MAX_PLOTTED]
        if not quantities:
            raise UserError(f"There is no quantity to plot: the verdict is {self.status['verdict']}. Print the result.")
        pyplot = import_extra("matplotlib.pyplot", "notebook", "Plotting")
        size = (10, 0.6 + 1.7 * len(quantities))
        figure, axes = pyplot.subplots(len(quantities), sharex=True, squeeze=False, figsize=size, layout="constrained")
        times = self._index.as_array(self.rows["t_ns"]) if self._index.kind == "M" else self.rows["t_ns"] / NS_PER_S
        for quantity, panel in zip(quantities, axes[:, 0], strict=True):
            panel.plot(times, self.rows[f"variable.{quantity['variable']}"], linewidth=0.8)
            panel.set_title(quantity_in_words(quantity), loc="left", size="medium", parse_math=False)
        if self._index.kind == "M":
            panel.xaxis_date(self._index.zone)
        panel.set_xlabel(str(self._index.zone or "") if self._index.kind == "M" else "seconds")
        return figure

    def write_report(self, path: str | PathLike[str]) -> None:
        """Writes the HTML report of `replay --report`. It replays the recording again, to watch the model learn."""
        from coincide.offline.report import Report  # It takes seconds to import, and most results never need it.

        recording = self._recording
        with outputs(recording, {}, None, None, Path(path)) as files, progress_bar(recording, "Replaying"):
            report = Report(recording, self._seed)
            observers = [report.observe_final] if self._final else []
            replayed = replay(recording, observers, final=self._final, seed=self._seed, onlooker=report.observe)
            assert files.write_report
            files.write_report(report.document(replayed))
