"""Which pairs of sensors have stopped agreeing.

A point counts against a pair if it could pass for a lagged one, and for it otherwise. Being worse than usual is not
enough: real signals have their bad minutes, which the towers must be allowed to learn from. No point counts for more
than its own duration, so one wild value is no fault. The sum, which never falls under zero, is the pair's CUSUM
(Page, 1954). The pair *breaks* when the sum passes its limit, and mends when it is back at zero. What is normal is
learned only while the sum is low.

A run-down can break pairs just as a fault does, since `Domains` cannot excuse every one. So a broken pair is
*suspended* when it has come to rest. Its sum starts again halfway to the limit, and the pair breaks or mends by what it
shows once the machine runs.

Distances are taken relative to the estimates' own sizes, since towers err most on the rare moments far from the centre,
and compared on a log scale.
"""

import numpy as np

from coincide.fusion.analysis.faults.domain import Excuses
from coincide.fusion.analysis.sharing.history import EstimatePoints, PairDistances
from coincide.fusion.stats.average import Average, mean_and_count
from coincide.fusion.values import Array

MEMORY_LAGS = 60
MIN_CONTRAST = 0.3
"""Between the mean log distances of lagged and healthy points. With less there is nothing to lose."""
CLOSE_SHARE = 0.07
"""Of lagged points, which lie too close to count against a pair."""
MIN_DEPTH = 0.6
"""That line lies at least so far under their mean, or a dead sensor whose estimate rests at the centre would pass."""
DEPTH_SHARES = (0.25, 0.6)
"""The least and the most of the way from the lagged points to the healthy ones. Else a close pair would be credited
with points that are fifty times worse than its usual ones, and a weak pair would always be past the line."""
MIN_LIMIT_LAGS = 0.6
MIN_LIMIT_POINTS = 8
MENDING_LAGS = 2.0
"""How far the sum may rise past its limit."""
SUMMIT_LAGS = 0.1
"""A sum this near to its highest has not begun to fall."""
EXCURSION_LAGS = 2.5
KEPT_EXCURSIONS = 128
MIN_EXCURSIONS = 4
"""An excursion lasts until the sum is back at zero, and its peak is kept. A pair is armed once it has a few."""
USUAL_PEAK = 0.9
HEADROOM = 5
"""The limit is at least this multiple of that quantile of the peaks: a restless rig needs more evidence. Their tail
is exponential, so one excursion in 10 ** HEADROOM passes it, which is about one a week.

What a window adds counts half.
"""
DOUBTFUL_EXCURSIONS = 8
"""With so few the limit is doubled, and it falls fast as more come: a young model has bad excursions still to show."""


class PairCusum:
    """Every table is of pairs."""

    def __init__(self, sensors: int, sensitivity: float) -> None:
        shape = (sensors, sensors)
        self._sensitivity = sensitivity
        self._size = Average(shape, MEMORY_LAGS)
        self._healthy = Average(shape, MEMORY_LAGS)
        self._lagged = Average(shape, MEMORY_LAGS)
        self._depth = Average(shape, MEMORY_LAGS)
        """How far under their mean the closest lagged points begin."""
        self._peaks = np.zeros((*shape, KEPT_EXCURSIONS), np.float32)
        self._excursion_lags = np.zeros(shape)
        self._excursions = np.zeros(shape)
        self._usual_peak = np.zeros(shape)
        self._cusum = np.zeros(shape)
        self._absent_lags = np.zeros(shape)
        self.calm = np.zeros(shape, bool)
        """The sum is under half its limit."""
        self.armed = np.zeros(shape, bool)
        self.broken = np.zeros(shape, bool)
        self.suspended = np.zeros(shape, bool)
        self._half_limit = np.zeros(shape)
        self.raised_lags = np.zeros(shape)
        """How long ago the sum was last zero."""
        self._summit = np.zeros(shape)
        self.falling_lags = np.zeros(shape)
        """Of a pair that is broken or has just mended: how long ago its sum was highest. The fault ended about then."""

    def add(self, points: EstimatePoints, window_lags: float, valued: Array, resting: Array, excuses: Excuses) -> None:
        """Only pairs that are `valued` are armed. Nothing counts for `resting` pairs, nor against excused ones."""
        true = self._measured(points.true)
        contrast = self._lagged.mean - self._healthy.mean
        in_doubt = self.broken | self.suspended
        watched = (contrast >= MIN_CONTRAST) | in_doubt
        least_depth, most_depth = np.multiply.outer(DEPTH_SHARES, contrast)
        line = self._lagged.mean - np.maximum(self._depth.mean, MIN_DEPTH).clip(least_depth, most_depth)
        against, count = mean_and_count(np.sign(true - line[..., None]))
        is_overruled = excuses.excused & (against > 0)
        is_deferred = excuses.deferred & (against > 0) & ~is_overruled & ~in_doubt
        # Were the sum only held, each passing doubt would add to it, and any long run-down would break the pair.
        against = np.where(is_overruled, -against, against)
        # An excuse is no proof that a fault is over, since a bias is excused too.
        paused = resting | is_deferred | (is_overruled & in_doubt)
        lags = points.lags_each * count * ~paused
        self._absent_lags = (self._absent_lags + points.lags_each * len(points.t_ns)) * (count == 0)

        was_armed = self.armed
        self.armed = watched & (valued | in_doubt) & (self._excursions >= MIN_EXCURSIONS)
        self.armed &= self._sensitivity > 0

        limit = self._limit(window_lags, points.lags_each)
        ceiling = limit + MENDING_LAGS
        self._cusum = np.clip(self._cusum + against * lags, 0, ceiling)
        # A pair that has just been armed starts from zero.
        self._cusum *= watched & (was_armed | ~self.armed)
        self.raised_lags = (self.raised_lags + lags) * (self._cusum > 0)
        self._summit = np.clip(self._summit * self.broken, self._cusum, ceiling)
        self.falling_lags = (self.falling_lags + lags) * (self._cusum < self._summit - SUMMIT_LAGS)
        self.broken = self.armed & np.where(self.broken, self._cusum > 0, self._cusum >= limit)
        self.suspended &= self.armed & ~self.broken & (self._cusum > 0)
        self._half_limit = limit / 2
        self.calm = ~self.broken & ~self.suspended & (self._cusum < self._half_limit)

        # A lasting fault is no precedent.
        self._peaks[self.broken & (self._cusum >= ceiling), 0] = 0
        self._note_peaks(lags * (watched & ~self.broken))
        is_normal = (self.calm | ~self.armed) & ~resting & ~is_overruled & ~is_deferred
        self._learn(points, true, points.lags_each * is_normal)

    @property
    def comparable(self) -> Array:
        """The armed pairs, less those whose calm is out of date because a sensor has gone."""
        return self.armed & (self.broken | (self._absent_lags < 1))

    @property
    def healthy_distances(self) -> Array:
        """The usual relative distance of each pair, NaN if unknown."""
        return np.where(self._healthy.age_lags > 0, np.exp(self._healthy.mean), np.nan)

    def come_to_rest(self, pairs: Array) -> None:
        """What has counted against these pairs may have been the machine stopping."""
        newly_suspended = pairs & self.broken
        self.suspended |= newly_suspended
        self.broken &= ~pairs
        self._cusum[newly_suspended] = self._half_limit[newly_suspended]
        self._cusum[pairs & ~self.suspended] = 0
        self.raised_lags[pairs] = 0

    def tables(self) -> dict[str, Array]:
        return {
            **self._size.tables("size"),
            **self._healthy.tables("healthy"),
            **self._lagged.tables("lagged"),
            **self._depth.tables("depth"),
            "peaks": self._peaks,
            "spells": self._excursions,
            "usual_peak": self._usual_peak,
            "cusum": self._cusum,
            "raised_lags": self.raised_lags,
            "armed": self.armed,
            "broken": self.broken,
            "suspended": self.suspended,
            "half_limit": self._half_limit,
        }

    def _limit(self, window_lags: float, lags_each: float) -> Array:
        # A moment's artefact stays in view for as long as a window lasts.
        least = max(MIN_LIMIT_LAGS + window_lags, MIN_LIMIT_POINTS * lags_each)
        usual_peak = np.maximum(self._usual_peak - window_lags / 2, self._usual_peak / 2)
        caution = 1 + (DOUBTFUL_EXCURSIONS / np.maximum(self._excursions, MIN_EXCURSIONS)) ** 2
        return caution * np.maximum(least, HEADROOM * usual_peak) / (self._sensitivity or 1)

    def _measured(self, pairs: PairDistances) -> Array:
        return np.log(pairs.distances / (pairs.sizes + self._size.mean[..., None] / 2 + 1e-30) + 1e-9)

    def _learn(self, points: EstimatePoints, true: Array, lags_each: Array) -> None:
        lagged = self._measured(points.lagged)
        sizes = np.minimum(points.true.sizes, self._size.ceiling[..., None])
        for average, values in ((self._size, sizes), (self._healthy, true), (self._lagged, lagged)):
            mean, count = mean_and_count(values)
            average.add(mean, lags_each * count)
        # A Newton step towards the quantile, given that about a sixth of the points lie within one unit there.
        side, count = mean_and_count(np.sign((self._lagged.mean - self._depth.mean)[..., None] - lagged))
        self._depth.add(self._depth.mean + 6 * ((1 + side) / 2 - CLOSE_SHARE), lags_each * count)

    def _note_peaks(self, lags: Array) -> None:
        """An excursion ends only at zero, or a slow fault would raise its own limit. The newest peak comes first."""
        np.maximum(self._peaks[..., 0], self._cusum * (lags > 0), out=self._peaks[..., 0])
        self._excursion_lags += lags
        ended = (self._excursion_lags >= EXCURSION_LAGS) & (self._cusum == 0)
        if ended.any():
            self._excursion_lags[ended] = 0
            self._excursions += ended
            peaks = self._peaks[ended]
            above = ((1 - USUAL_PEAK) * np.minimum(self._excursions[ended], KEPT_EXCURSIONS)).astype(np.intp)
            self._usual_peak[ended] = np.sort(peaks)[np.arange(len(peaks)), -1 - above]
            self._peaks[ended] = np.pad(peaks[:, :-1], ((0, 0), (1, 0)))
