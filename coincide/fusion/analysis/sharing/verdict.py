"""Whether each pair of sensors shares anything, in a way that may be asked at every moment for months.

Each pair bets on its tests, at several time scales. No bet is favourable to unrelated sensors, so by Ville's
inequality their e-value ever reaches 1 / risk with a probability of at most that risk. The risk is spent over time,
in shares that sum to one (alpha spending), so a pair that has lost for a month can still win in a minute or two.
"""

import numpy as np

from coincide.fusion.analysis.sharing.risks import TOWERS_RISK
from coincide.fusion.analysis.sharing.shift_test import SHIFT, Embedder, ShiftTest, ShiftTestResult
from coincide.fusion.stats.average import Average
from coincide.fusion.values import Array, Tuples

VERDICTS = ("learning", "cannot-tell", "nothing-shared", "shared")
LEARNING, CANNOT_TELL, NOTHING_SHARED, SHARED = range(4)

SCALES = (1, 2, 6, 18, 54)
"""The spacings of the tests' points, in points of the history."""
BET_SIZES = {1: 0.3, 3: 0.3}
"""The shares of the e-value that are bet on these ranks or better. Clocks wander, so a near shift often wins."""
MIN_MARGIN = 2.3
"""A sinusoid that happens to be in step has a margin of 1.4."""
CREDIT = 2.0**20
"""An e-value is capped at this multiple of what convinces, so that it can be lost again."""
LEARNING_LAGS = 30
"""How long a pair is judged before anything but `shared` is said of it."""
MIN_LOOKS = 40
"""Independent looks at a pair, without a sign, before it is said to share nothing."""
CHANCE_AUC = 0.53
USEFUL_AUC = 0.56
PROMISING_AUC = 0.6
CLOSE_AUC = 0.95
PARTED_AUC = 0.75
CLOSE_AFTER_LAGS = 20


class Verdicts:
    def __init__(self, sensors: int) -> None:
        shape = (sensors, sensors)
        self.pairs = np.zeros(shape, np.int8)
        self.valued = np.zeros(shape, bool)
        """The pairs with something to lose: those that are shared, or follow each other closely but too regularly."""
        self._e_values = np.zeros((*shape, len(SCALES)))
        self._spendings = np.zeros((*shape, len(SCALES)))
        self._looks = np.zeros(shape)
        self._is_pair = ~np.eye(sensors, dtype=bool)
        self._tests: list[list[ShiftTest]] = [[] for _ in SCALES]
        self._convincing = len(SCALES) * max(1, sensors * (sensors - 1) // 2) / TOWERS_RISK

    @property
    def shared(self) -> Array:
        return self.pairs == SHARED

    @property
    def convinced(self) -> Array:
        return self._e_values.sum(-1) >= self._convincing

    @property
    def overall(self) -> str:
        """Shared if any pair is. Otherwise the most doubtful verdict among the pairs that have one."""
        given = self.pairs[self.pairs != LEARNING]
        return VERDICTS[SHARED if SHARED in given else given.min() if len(given) else LEARNING]

    def observe(self, tuples: Tuples, rows: Array, estimates: Array, model: Embedder, spacing_ns: int) -> None:
        """Gives `rows` of the tuples to the test at each scale, and settles the bets on those that are complete.

        Each test costs calls of its model. So a scale rests while the finer ones convince of every pair, and its
        tests overlap only while it does not convince itself.
        """
        proven = self._e_values[self._is_pair].cumsum(-1).min(0) >= self._convincing
        for index, (scale, tests) in enumerate(zip(SCALES, self._tests, strict=True)):
            if index and proven[index - 1]:
                tests.clear()
                continue
            if not tests or (tests[-1].half_done and not proven[index]):
                start_ns = int(tuples.t_ns[rows[0]])
                shape = (estimates.shape[0], estimates.shape[2])
                tests.append(ShiftTest(model, start_ns, scale * spacing_ns, tuples.period_ns, shape))
            for test in tests:
                test.add(tuples, rows, estimates, model)
            while tests and tests[0].complete:
                self.settle(index, tests.pop(0).outcome())

    def drop_tests(self) -> None:
        for tests in self._tests:
            tests.clear()

    def decide(self, auc: Average, looks: Array) -> None:
        """`looks` is how many more independent looks at each pair there have been."""
        self._looks += looks
        shared = self.shared
        # The coarse scales would take hours to lose their e-value, so it counts only while the AUC bears it out.
        e_values = np.where(auc.mean >= CHANCE_AUC, self._e_values.sum(-1), self._e_values[..., 0])
        stays = shared & (e_values >= 1)
        proven = self.convinced & (auc.mean >= USEFUL_AUC)
        lost = shared & ~stays
        self._e_values[lost] = self._spendings[lost] = self._looks[lost] = 0
        limit = np.where(self.pairs == NOTHING_SHARED, PROMISING_AUC, USEFUL_AUC)
        judged = (auc.age_lags >= LEARNING_LAGS) | (self.pairs != LEARNING)
        has_no_sign = (self._looks >= MIN_LOOKS) & (auc.mean < limit)
        self.pairs[judged] = np.where(has_no_sign[judged], NOTHING_SHARED, CANNOT_TELL)
        self.pairs[stays | (proven & ~lost)] = SHARED
        close = (auc.mean >= np.where(self.valued, PARTED_AUC, CLOSE_AUC)) & (auc.age_lags >= CLOSE_AFTER_LAGS)
        self.valued = self.shared | close

    def tables(self) -> dict[str, Array]:
        return {
            "verdicts": self.pairs,
            "valued": self.valued,
            "e_values": self._e_values,
            "instalments": self._spendings,
            "looks": self._looks,
        }

    def settle(self, scale: int, outcome: ShiftTestResult) -> None:
        held = outcome.held & self._is_pair
        self._spendings[..., scale] += held
        paid = self._spendings[held, scale]
        ranks = np.where(outcome.margin >= MIN_MARGIN, outcome.rank, np.inf)[held]
        # Each bet is fair: it pays the inverse of the chance that an unrelated pair ranks so high.
        payouts = {rank: (SHIFT + 1) / rank * (ranks <= rank) for rank in BET_SIZES}
        gain = sum(bet * (payouts[rank] - 1) for rank, bet in BET_SIZES.items())
        e_value = (self._e_values[held, scale] + 1 / (paid * (paid + 1))) * (1 + gain)
        self._e_values[held, scale] = np.minimum(e_value, CREDIT * self._convincing)
