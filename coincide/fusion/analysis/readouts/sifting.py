"""Sifts the values from a source: a result that a historian fills forward counts once, and a fast source is thinned."""

from statistics import median_low

from coincide.fusion.stored.readouts import SieveState
from coincide.fusion.values import NS_PER_S

MAX_VALUES_PER_S = 4
"""Each value costs milliseconds. So past the first `UNTHINNED_VALUES`, a faster source is thinned."""
UNTHINNED_VALUES = 256
JUDGED_RUNS = 16
MIN_SPARSE_RUN = 4
"""Values that are rows apart often agree by chance, so their runs must be this long to be taken for filling."""
MAX_FILLED_PERIODS = 2
"""Values that come no further apart than so many periods of the tuples count as one in every row."""
MAX_COUNT = 9
"""A whole number up to this is taken for a count or a state, which truly stays the same. No lab reports so coarsely."""


class Sieve:
    def __init__(self, saved: SieveState, *, is_label: bool) -> None:
        self._is_label = is_label
        self._is_count = saved.is_count
        self._value = saved.value
        self._t_ns = saved.t_ns
        self._runs = list(saved.runs)
        self._passed = saved.passed
        self._passed_ns = saved.passed_ns
        self.repeated = saved.repeated
        self.thinned = saved.thinned

    def passes(self, t_ns: int, value: list[float], period_ns: int) -> bool:
        """`value` holds the channels and then the side."""
        is_repeat = value == self._value
        is_next_row = 0 <= t_ns - self._t_ns <= MAX_FILLED_PERIODS * period_ns
        self._value = value
        self._t_ns = t_ns
        if is_repeat:
            self._runs[-1] += 1
        else:
            self._runs = [*self._runs[-JUDGED_RUNS:], 1]

        # A label or a count holds for as long as it is given, so each repeat is another example of it.
        self._is_count = self._is_count and all(number % 1 == 0 and 0 <= number <= MAX_COUNT for number in value)
        if is_repeat and not (self._is_label or self._is_count):
            usual_run = median_low(self._runs[:-1] or self._runs)
            if usual_run >= (2 if is_next_row else MIN_SPARSE_RUN):
                self.repeated += 1
                return False
        is_too_soon = self._passed >= UNTHINNED_VALUES and 0 < t_ns - self._passed_ns < NS_PER_S / MAX_VALUES_PER_S
        if is_too_soon:
            self.thinned += 1
            return False
        self._passed += 1
        self._passed_ns = t_ns
        return True

    def state(self) -> SieveState:
        return SieveState(
            is_count=self._is_count,
            value=self._value,
            t_ns=self._t_ns,
            runs=list(self._runs),
            passed=self._passed,
            passed_ns=self._passed_ns,
            repeated=self.repeated,
            thinned=self.thinned,
        )
