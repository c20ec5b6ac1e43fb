"""What references and marks need of the tuples that have gone by, and the moments that are worked out from that."""

from collections.abc import Mapping

import numpy as np

from coincide.config import RigConfig
from coincide.fusion.analysis.kinds import ChannelKinds
from coincide.fusion.analysis.readouts import lags, moments, signals
from coincide.fusion.analysis.readouts.feature_rows import columns_of, described, levels_of
from coincide.fusion.analysis.readouts.input_history import InputHistory
from coincide.fusion.analysis.readouts.level_history import LevelHistory, variance_of
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.analysis.readouts.unlabelled_sample import UnlabelledSample
from coincide.fusion.rig.change import RigChange
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.frames import Frames
from coincide.fusion.scoring.withheld import Withheld
from coincide.fusion.stored.readouts import PastState
from coincide.fusion.values import Array

LEVELS_PERCENT = 45
INPUTS_PERCENT = 15
UNLABELLED_PERCENT = 40
"""These three divide the history's share of the memory."""
MAX_STAND_IN_DISTANCE = 0.3
"""A nearby moment's pictures may stand in for a value's own if the levels differ by so many standard deviations."""


class FeatureHistory:
    def __init__(self, config: RigConfig, schema: Schema, saved: PastState, *, has_values: bool) -> None:
        """Only a rig that `has_values`, or may get some, keeps its towers' inputs."""
        self.schema = schema
        self.tuples = saved.tuples
        self.period_ns = saved.period_ns
        self._has_values = has_values
        self._percent_bytes = config.memory.bytes_for("history") // 100
        self.levels = LevelHistory(saved.levels, LEVELS_PERCENT * self._percent_bytes)
        self._inputs = InputHistory(saved.tower_inputs, INPUTS_PERCENT * self._percent_bytes)
        self.unlabelled = UnlabelledSample(
            saved.background, saved.background_tails, UNLABELLED_PERCENT * self._percent_bytes
        )
        self.withheld = Withheld(frozenset(saved.withheld), dict(saved.withheld_channels))
        self.doubted = dict(saved.doubted)
        """Since when each sensor has been read again, though its fault was never seen to end."""
        self.kinds = ChannelKinds.plain(sum(schema.features.channels))
        self._kinds_of_readings: ChannelKinds | None = None

    @property
    def latest_ns(self) -> int | None:
        return int(self.levels.rows["t_ns"][-1]) if len(self.levels) else None

    def add(self, frames: Frames) -> None:
        tuples = frames.tuples
        layout = frames.features.layout
        finest = frames.features.scales[0]
        numbers = self.tuples + np.arange(len(tuples.t_ns))
        levels = levels_of(layout, finest.values[1:], finest.known[1:])
        levels[:, [*self.withheld.channels]] = np.nan
        segments = np.full(len(numbers), tuples.segment, np.int32)
        self.levels.add({"t_ns": tuples.t_ns.copy(), "segment": segments, "number": numbers, "levels": levels})
        if self._has_values:
            rows = self._inputs.wanted(numbers)
            inputs = moments.inputs_of(tuples, rows, self.schema.tower_specs)
            # A bundle is kept, since it is given the expected value of a tag that is at fault.
            for tower in self.withheld.sensors & self.schema.tower_specs.keys():
                inputs[f"present.{tower}"] = np.zeros(len(rows), bool)
            self._inputs.add({"number": numbers[rows]} | inputs)
        self.unlabelled.add(frames.features, self.tuples, columns_of(layout, self.withheld.channels))
        self.tuples += len(numbers)
        self.period_ns = tuples.period_ns

    def withhold(self, withheld: Withheld) -> Withheld:
        """Those channels count as absent from the time at which each went wrong. Returns what is new of them."""
        new = {place: t_ns for place, t_ns in withheld.channels.items() if place not in self.withheld.channels}
        for since_ns in set(new.values()):
            channels = [place for place in new if new[place] == since_ns]
            self.levels.withdraw(channels, since_ns)
            self.unlabelled.withdraw(columns_of(self.schema.features, channels), self.levels.numbers_since(since_ns))
        self.withheld = withheld
        places = self.schema.feature_places
        return Withheld(frozenset(name for name in withheld.sensors if new.keys() & places.get(name, ())), new)

    def doubt(self, doubted: Mapping[str, int]) -> None:
        """A doubt dates from when the sensor was read again, or from the start of a later episode."""
        read = doubted.keys() - self.withheld.sensors
        self.doubted = {name: max(self.doubted.get(name, self.latest_ns or 0), doubted[name]) for name in read}

    def follow_kinds(self, of_readings: ChannelKinds) -> None:
        if of_readings is not self._kinds_of_readings:
            self._kinds_of_readings = of_readings
            self.kinds = signals.kinds_of_features(of_readings, self.schema)

    def features_at(self, number: int) -> Array:
        """Of a tuple that the level history holds, of shape (1, columns)."""
        return described(self.schema.features, *self.levels.window(number), self.period_ns)

    def moment_at(self, number: int) -> Moments:
        """All that a model may read of a tuple that the level history holds, as a table of one row."""
        t_ns, levels, exact_rows = self.levels.window(number)
        features = described(self.schema.features, t_ns, levels, exact_rows, self.period_ns)
        recent = slice(-lags.DEPTH, None)
        last = np.array([len(t_ns[recent]) - 1])
        means = signals.window_means(levels[recent], self.kinds, t_ns[recent], last, self.period_ns)
        moment = {"number": np.array([number]), "features": features, "lags": means}
        return moment | self._inputs_at(number, levels[-1])

    def remap(self, change: RigChange) -> None:
        self.schema = change.new
        sensors, channels = self.withheld
        channels = {new: channels[old] for new, old in enumerate(change.channel_places.tolist()) if old in channels}
        self.withheld = Withheld(frozenset(change.by_sensor(dict.fromkeys(sensors))), channels)
        self.doubted = change.by_sensor(self.doubted)
        if change.has_other_features:
            self.levels.remap(change.channel_places)
            self.kinds = ChannelKinds.plain(len(change.channel_places))
        self._kinds_of_readings = None
        inputs = moments.remapped(self._inputs.rows, change, change.new.tower_specs)
        self._inputs = InputHistory(inputs, INPUTS_PERCENT * self._percent_bytes)
        unlabelled = moments.remapped(self.unlabelled.rows, change, {})
        tails = [] if change.has_other_features else self.unlabelled.tails
        self.unlabelled = UnlabelledSample(unlabelled, tails, UNLABELLED_PERCENT * self._percent_bytes)

    def state(self, *, has_marks: bool) -> PastState:
        """A rig without values or marks has no use for the history, so its checkpoints leave that out."""
        if not (self._has_values or has_marks):
            return PastState(tuples=self.tuples)
        return PastState(
            levels=self.levels.rows,
            tower_inputs=self._inputs.rows,
            background=self.unlabelled.rows,
            background_tails=list(self.unlabelled.tails),
            withheld=sorted(self.withheld.sensors),
            withheld_channels=sorted(self.withheld.channels.items()),
            doubted=self.doubted,
            tuples=self.tuples,
            period_ns=self.period_ns,
        )

    def _inputs_at(self, number: int, levels: Array) -> Moments:
        place = self._inputs.nearest(number)
        if place is not None:
            inputs = moments.take(self._inputs.rows, slice(place, place + 1))
            if self._can_stand_in(int(inputs.pop("number")[0]), number, levels):
                return inputs
        return moments.without_inputs(self.schema.tower_specs, 1)

    def _can_stand_in(self, other: int, number: int, levels: Array) -> bool:
        if other == number:
            return True
        if other < self.levels.rows["number"][0]:
            return False
        variance = variance_of(self.unlabelled.rows["features"][:, : len(levels)])
        _, others_window, _ = self.levels.window(other)
        squares = np.square(others_window[-1] - levels) / variance
        return bool(np.nansum(squares) <= MAX_STAND_IN_DISTANCE**2 * np.isfinite(squares).sum())
