"""The last stretch of a recording, on which models that have not learned from it are compared.

Every model is given the same tuples, and the same lagged partner for each.
"""

import math
from itertools import combinations
from typing import Self

import numpy as np
import torch

from coincide.adapters.recordings import Recording
from coincide.config import RigConfig, SensorConfig
from coincide.daemon.page.columns import rounded
from coincide.errors import UserError
from coincide.estimators.fitting import Fitting
from coincide.estimators.linear import solve_linear
from coincide.estimators.reduction import diffusion_map
from coincide.estimators.tuple_examples import TupleCollector
from coincide.fusion import runs
from coincide.fusion.alignment.durations import span
from coincide.fusion.core import Core
from coincide.fusion.stats.average import mean_and_count
from coincide.fusion.stats.decimation import first_in_slots
from coincide.fusion.time_scale import TimeScale
from coincide.fusion.towers.buffer.negatives import lagged_rows, pair_auc
from coincide.fusion.towers.model import Model
from coincide.fusion.values import Array, Tree, Tuples
from coincide.offline.final import aligned_again
from coincide.offline.report.snapshots import ModelSnapshots

MIN_ROWS = 16
MAX_ROWS = 2000
MAX_VALUES = 1 << 25
BINS = 40


class Untestable(Exception):
    """Says why, in a sentence for the report."""


class TestSet:
    def __init__(
        self,
        config: RigConfig,
        model: Model,
        tuples: Tuples,
        earlier: TupleCollector,
        time_scale: TimeScale,
        seed: int,
    ) -> None:
        self.model = model
        self.tuples = tuples
        self.span_ns = runs.span_ns(tuples)
        self.rng = np.random.default_rng(seed)
        self._config = config
        self._earlier = earlier
        self._seed = seed
        lagged = lagged_rows(tuples.t_ns, tuples.t_ns, 2, time_scale, self.rng)
        self.rows, self.partners = lagged[:, lagged[0] >= 0]
        """The halves of the false pairs."""

    @classmethod
    def of(cls, recording: Recording, snapshots: ModelSnapshots, core: Core, seed: int) -> Self:
        """Aligns the recording once more. Raises Untestable."""
        snapshot = snapshots.choose()
        if not snapshot:
            raise Untestable(_why_no_rows(core))
        values = sum(math.prod(spec.input_shape) for spec in snapshot.model.specs.values())
        max_rows = min(MAX_ROWS, max(4 * MIN_ROWS, MAX_VALUES // values))
        spacing_ns = max(1, (snapshots.end_ns - snapshot.since_ns) // max_rows)
        config = _of_the_towers(recording.config, snapshot.model)
        earlier = TupleCollector(config)
        last_slot = -1
        kept: list[Tuples] = []
        for tuples in map(core.as_towers_read, aligned_again(recording, core.timeline.state())):
            if kept and kept[-1].segment != tuples.segment:
                kept = []
                last_slot = -1
            if tuples.t_ns[-1] < snapshot.since_ns or tuples.t_ns[0] > snapshots.end_ns:
                earlier.add(tuples)
                continue
            slots = (tuples.t_ns - snapshot.since_ns) // spacing_ns
            due = first_in_slots(slots, last_slot)
            if len(due):
                kept.append(runs.select(tuples, due))
                last_slot = int(slots[-1])
        since = "the last segment began" if snapshots.segments > 1 else "the first model"
        held_out = span(max(0, snapshots.end_ns - snapshot.since_ns))
        too_little = Untestable(f"Only {held_out} of tuples came after {since}, which is too little to test on.")
        if not kept:
            raise too_little
        test_set = cls(config, snapshot.model, runs.join(kept), earlier, snapshots.time_scale, seed)
        if len(test_set.rows) < MIN_ROWS:
            raise too_little
        if len(test_set._true_and_lagged(snapshot.model)[0]) < MIN_ROWS:
            raise Untestable(f"In the last {held_out}, which are held out, hardly a tuple has two sensors.")
        return test_set

    def linear_model(self) -> Model:
        """Canonical correlation analysis of all that came before the test. Raises Untestable."""
        try:
            examples = self._earlier.examples(torch.device("cpu"), self._seed)
        except UserError as error:
            raise Untestable(error) from error
        towers = solve_linear(Fitting(examples, self._config.learning, self._config.fit, self._seed))
        return Model(towers, self.model.sensors, int(self.tuples.t_ns[0]))

    def distances(self, model: Model) -> Tree:
        """The pair AUC, and the histograms behind it, with the median lagged distance as their unit."""
        true, lagged = self._true_and_lagged(model)
        unit = np.median(lagged) or 1
        edges = np.linspace(0, np.quantile(lagged / unit, 0.99) or 1, BINS + 1)
        true_shares, lagged_shares = (np.histogram(each / unit, edges)[0] / len(each) for each in (true, lagged))
        return {
            "auc": pair_auc(true, lagged),
            "centres": rounded((edges[1:] + edges[:-1]) / 2),
            "true": rounded(true_shares),
            "lagged": rounded(lagged_shares),
        }

    def diffusion_map(self) -> list[object]:
        """Two coordinates for each tuple, in the order of time."""
        z, count = mean_and_count(self.model.embed(self.tuples), axis=0)
        return rounded(diffusion_map(z[count[:, 0] > 0]).T)

    def _true_and_lagged(self, model: Model) -> tuple[Array, Array]:
        """For each row with two sensors or more, the root mean square distance between them."""
        estimates = model.embed(self.tuples)
        pairs = list(combinations(estimates, 2))
        squares = [
            [np.square(one[self.rows] - other[rows]).sum(1) for one, other in pairs]
            for rows in (self.rows, self.partners)
        ]
        means, counts = mean_and_count(np.array(squares), axis=1)
        true, lagged = np.sqrt(means[:, counts.all(0)])
        return true, lagged


def _why_no_rows(core: Core) -> str:
    if not core.timeline.status().tuples:
        return "No tuples were formed."
    if not core.model:
        return "No model was trained. The first one needs up to 30 s of tuples that hold two sensors or more."
    return "No tuple that the model can read came after it was trained."


def _of_the_towers(config: RigConfig, model: Model) -> RigConfig:
    """The rig as if each of the model's towers were a sensor."""
    sensors = {name: config.sensors.get(name, SensorConfig()) for name in model.sensors}
    return config.model_copy(update={"sensors": sensors})
