"""The similarity network itself: one hidden layer, whose units come in twins that see the pair in either order.

One twin computes tanh(A x + B y + b), the other tanh(B x + A y + b), and they share their weight to the sigmoid
output. Here the same is written as P (x + y) ± Q (x − y) + b: swapping x and y only swaps the twins, so the output
is symmetric to the last bit.

The gradient is written out in NumPy because a network this small spends its time on overhead, and a refit has to
be quick enough for the serving process.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit

from coincide.fusion.analysis.readouts.constraints import Constraints
from coincide.fusion.values import Array

_STARTS = 4
_OUTPUT_DECAY = 0.01
"""The output weights' share of the decay: they must grow for the sigmoid to near 0 and 1."""


class Perceptron(NamedTuple):
    on_sum: Array
    on_difference: Array
    output: Array
    bias: Array
    output_bias: Array

    @classmethod
    def unpack(cls, vector: Array, twins: int) -> Self:
        """Views of a flat vector, which holds the weights and then `twins + 1` biases."""
        hidden, output, bias, output_bias = np.split(vector, [-2 * twins - 1, -twins - 1, -1])
        on_sum, on_difference = hidden.reshape(2, -1, twins)
        return cls(on_sum, on_difference, output, bias, output_bias)

    def twins(self, total: Array, difference: Array) -> tuple[Array, Array]:
        even = total @ self.on_sum + self.bias
        odd = difference @ self.on_difference
        return np.tanh(even + odd), np.tanh(even - odd)

    def logits(self, one: Array, other: Array) -> Array:
        """The output before its sigmoid. Samples lie along the last axis, and the others broadcast."""
        first, second = self.twins(one + other, one - other)
        return (first + second) @ self.output + self.output_bias


class SquaredError:
    """The squared error summed over some pairs, plus weight decay, as a function of the flat vector."""

    def __init__(self, one: Array, other: Array, alike: Array, twins: int, decay: float) -> None:
        self._total = one + other
        self._difference = one - other
        self._alike = alike
        self._twins = twins
        self.decays = decay * np.repeat([1.0, _OUTPUT_DECAY, 0.0], [2 * one.shape[1] * twins, twins, twins + 1])

    def __call__(self, vector: Array) -> tuple[float, Array]:
        """The value and its gradient."""
        network = Perceptron.unpack(vector.astype(self._total.dtype), self._twins)
        first, second = network.twins(self._total, self._difference)
        hidden = first + second
        guess = expit(hidden @ network.output + network.output_bias)
        error = guess - self._alike
        at_logit = 2 * error * guess * (1 - guess)
        at_hidden = at_logit[:, None] * network.output
        at_first = at_hidden * (1 - first * first)
        at_second = at_hidden * (1 - second * second)
        at_even = at_first + at_second
        at_odd = at_first - at_second
        gradient = Perceptron(
            self._total.T @ at_even, self._difference.T @ at_odd, at_logit @ hidden, at_even.sum(0), at_logit.sum()
        )
        pull = self.decays * vector
        return error @ error + pull @ vector, np.concatenate(gradient, axis=None) + 2 * pull


def train(
    samples: Array, marks: Constraints, *, hidden: int, decay: float, iterations: int, rng: np.random.Generator
) -> Perceptron:
    """Fits a network by L-BFGS to marked pairs of samples, which should be centred and of about unit size."""
    twins = hidden // 2
    one, other = samples.astype(np.float32)[marks.pairs.T]
    loss = SquaredError(one, other, marks.alike, twins, decay)

    def descend(start: Array, steps: int) -> OptimizeResult:
        return minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": steps})

    # Narrow networks often stick in a poor minimum, so half of the effort goes into choosing among starts.
    starts = rng.normal(0, 0.3, (_STARTS, len(loss.decays)))
    starts[:, : -2 * twins - 1] /= np.sqrt(samples.shape[1])
    trials = [descend(start, iterations // (2 * _STARTS)) for start in starts]
    best = descend(min(trials, key=lambda trial: trial.fun).x, iterations // 2)
    return Perceptron.unpack(best.x.astype(np.float32), twins)
