"""Hidden variables, as functions of time that sensors can sample at any rate."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from coincide.fusion.values import NS_PER_S, Array, Stamps

Variable = Callable[[Stamps], Array]
"""From n stamps, which start at zero, to an array of (n, dims)."""

Motion = Literal["smooth", "walk", "periodic", "clockwork"]
"""The rates of `periodic` variables wobble a little, as a heartbeat does. Those of `clockwork` are exact."""

STEPS_PER_MEMORY = 16


def moving(rng: np.random.Generator, motion: Motion, duration_s: float, dims: int, memory_s: float) -> Variable:
    """Variables of about unit variance that change noticeably within `memory_s`."""
    if motion in ("periodic", "clockwork"):
        angle = turning(rng, duration_s, 1 / (memory_s * rng.uniform(3, 6, dims)), wobble=0.02 * (motion == "periodic"))
        return lambda t_ns: np.sqrt(2) * np.sin(angle(t_ns))
    step_s = memory_s / STEPS_PER_MEMORY
    steps = int(duration_s / step_s) + 2
    if motion == "walk":
        path = rng.standard_normal((steps, dims)).cumsum(0)
        return _interpolated((path - path.mean(0)) / path.std(0), step_s)
    return _interpolated(_smooth_noise(rng, steps, dims), step_s)


def turning(rng: np.random.Generator, duration_s: float, rates_hz: Array, wobble: float = 0.25) -> Variable:
    """Angles in radians, whose speeds vary by the share `wobble` over about half a turn."""
    step_s = 0.5 / rates_hz.max() / STEPS_PER_MEMORY
    speeds = rates_hz * (1 + wobble * _smooth_noise(rng, int(duration_s / step_s) + 2, len(rates_hz)))
    return _interpolated(2 * np.pi * (rng.random(len(rates_hz)) + step_s * speeds.cumsum(0)), step_s)


def on_circle(angles: Array) -> Array:
    """Angles as cosines and sines, which a probe can be fitted to."""
    return np.hstack([np.cos(angles), np.sin(angles)])


def _smooth_noise(rng: np.random.Generator, steps: int, dims: int) -> Array:
    age = np.arange(6 * STEPS_PER_MEMORY) / STEPS_PER_MEMORY
    kernel = age * np.exp(-2 * age)
    kernel /= np.linalg.norm(kernel)
    shocks = rng.standard_normal((dims, steps + len(kernel) - 1))
    return np.column_stack([np.convolve(row, kernel, "valid") for row in shocks])


def _interpolated(path: Array, step_s: float) -> Variable:
    grid_ns = np.arange(len(path)) * step_s * NS_PER_S
    return lambda t_ns: np.column_stack([np.interp(t_ns, grid_ns, column) for column in path.T])
