"""Finds how two clocks relate from the signals alone, for `coincide sync` and for `offset_s = "auto"`.

1. `traces` thins a sensor's samples to a bounded size, and `features` makes white signals of them at any time step.
2. `search` cross-correlates those at every lag, from coarse steps to fine ones, until one lag stands alone.
3. `tracking` follows that lag through the whole overlap at ever finer steps, which gives offset, drift and steps.
4. `pair` does so for each aspect of the signals in turn, and prefers the match that lasts longest.

SciPy is imported bare, so that its submodules load on first use: aligning by stamps alone needs none.
"""
