"""How much of its budget the learner should spend: all while unseen data still gains, and little once it does not.

The share follows a lower confidence bound on the recent rounds' gain per step: their discounted sum, less one standard
deviation.
"""

import math

MIN_SHARE = 1 / 32
"""A resting learner still follows slow drift, and would notice that there is more to gain."""

_MEMORY = 0.85
"""The share of the earlier rounds' evidence that is kept at each new round."""
_FRESH_STEPS = 100
"""After waking, it is as if so many steps had just gained enough to earn the whole budget."""
_NEGLIGIBLE_ERROR = 0.01
"""Added to the pair error, so that chance gains of a nearly perfect model do not look large."""
_CHANGE = 2.0
"""It wakes when the sensors' estimates lie this many times as far apart as usual."""
_USUAL_ROUNDS = 20


class Effort:
    """Counts the steps that new tuples earn, and hands them out a round at a time."""

    def __init__(self) -> None:
        self._earned_steps = 0.0
        self._usual_distance = math.nan
        self.wake()

    def wake(self) -> None:
        self._steps = float(_FRESH_STEPS)
        self._fresh_steps = float(_FRESH_STEPS)
        self._gain = self._variance = 0.0

    def share(self, full_gain: float) -> float:
        """`full_gain` is the share of its pair error that a model must lose at each step to earn the whole budget."""
        sure_gain = self._gain - math.sqrt(self._variance)
        return min(max((self._fresh_steps + max(sure_gain, 0) / full_gain) / self._steps, MIN_SHARE), 1)

    def earn(self, steps: float, round_steps: int) -> int:
        """The steps to take now: none until they fill a round."""
        self._earned_steps += steps
        if self._earned_steps < round_steps:
            return 0
        steps, self._earned_steps = divmod(self._earned_steps, 1)
        return int(steps)

    def note_round(self, steps: int, gain: float, auc: float) -> None:
        """So many steps raised the pair AUC on unseen tuples by `gain`, to `auc`."""
        relative_gain = gain / (1 - auc + _NEGLIGIBLE_ERROR)
        self._steps = _MEMORY * self._steps + steps
        self._fresh_steps *= _MEMORY
        self._gain = _MEMORY * self._gain + relative_gain
        self._variance = _MEMORY**2 * self._variance + relative_gain**2

    def note_distance(self, distance: float) -> None:
        """Takes how far apart the sensors' latest estimates lie. A rise shows a change before any round could."""
        if distance > _CHANGE * self._usual_distance:
            self.wake()
        if math.isnan(self._usual_distance):
            self._usual_distance = distance
        self._usual_distance += (distance - self._usual_distance) / _USUAL_ROUNDS
