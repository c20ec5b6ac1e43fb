"""Camera rigs after the experiments of Shaham and Lederman (2018), rendered with figures made of coloured balls."""

import numpy as np

from coincide.fusion.values import Array, Block
from coincide.simulation.hidden import on_circle, turning
from coincide.simulation.simulation import Simulation, sample_times

HEIGHT = 60
WIDTH = 40
"""Of one figure. A frame holds two, side by side."""
VIEWS = 360
BALLS = 9
TONE_POINTS = 100


class Figure:
    """A lopsided toy on a turntable, seen from a little above. Every view is drawn once."""

    def __init__(self, rng: np.random.Generator) -> None:
        down, across = np.indices((HEIGHT, WIDTH), dtype=np.float32)
        turn = np.linspace(0, 2 * np.pi, VIEWS, endpoint=False, dtype=np.float32)[:, None, None]
        self._views = np.full((VIEWS, HEIGHT, WIDTH, 3), 24, dtype=np.uint8)
        nearest = np.full((VIEWS, HEIGHT, WIDTH), -np.inf, dtype=np.float32)
        for level in np.linspace(12, HEIGHT - 12, BALLS).tolist():
            radius, arm, bearing = rng.uniform((5, 4, 0), (8, 11, 2 * np.pi)).tolist()
            x = arm * np.sin(turn + bearing)
            depth = arm * np.cos(turn + bearing)
            squared = radius**2 - (across - WIDTH / 2 - x) ** 2 - (down - level - 0.3 * depth) ** 2
            bulge = np.sqrt(np.maximum(squared, 0))
            seen = (squared > 0) & (depth + bulge > nearest)
            nearest[seen] = (depth + bulge)[seen]
            self._views[seen] = (0.35 + 0.65 * bulge[seen, None] / radius) * rng.uniform(50, 255, 3)

    def at(self, angles: Array) -> Array:
        return self._views[np.round(angles * VIEWS / (2 * np.pi)).astype(np.intp) % VIEWS]


def spinning_figures(seed: int = 0, duration_s: float = 60.0, *, rate_hz: float = 30.0, cameras: int = 2) -> Simulation:
    """Cameras `cam1`, `cam2`... of 60 × 80 × 3 bytes. Each sees a figure of its own, and from its side a shared one."""
    rng = np.random.default_rng(seed)
    shared = Figure(rng)
    angle = turning(rng, duration_s, np.array([0.27]))
    own_angles = turning(rng, duration_s, rng.uniform(0.15, 0.45, cameras))
    streams = {}
    for index in range(cameras):
        t_ns = sample_times(rng, duration_s, rate_hz, jitter=0.05, loss=0)
        halves = [Figure(rng).at(own_angles(t_ns)[:, index]), shared.at(angle(t_ns)[:, 0] + 2 * index)]
        streams[f"cam{index + 1}"] = Block(t_ns, np.concatenate(halves[:: -1 if index % 2 else 1], axis=2))
    return Simulation(streams, lambda t_ns: on_circle(angle(t_ns)), lambda t_ns: on_circle(own_angles(t_ns)))


def picture_and_tone(seed: int = 0, duration_s: float = 60.0, *, rate_hz: float = 30.0) -> Simulation:
    """`cam` sees two figures in grey. The left one's angle sets the pitch that `mic` hears, 100 points at a time."""
    rng = np.random.default_rng(seed)
    angles = turning(rng, duration_s, np.array([0.27, 0.36]))
    t_ns = sample_times(rng, duration_s, rate_hz, jitter=0.05, loss=0)
    picture = np.concatenate([Figure(rng).at(angle)[..., 1] for angle in angles(t_ns).T], axis=2)
    cycles = 3 + 15 * (angles(t_ns)[:, :1] / (2 * np.pi) % 1)
    phase = rng.uniform(0, 2 * np.pi, cycles.shape)
    tone = np.sin(cycles * np.linspace(0, 2 * np.pi, TONE_POINTS, endpoint=False) + phase)
    return Simulation(
        {"cam": Block(t_ns, picture), "mic": Block(t_ns, tone.astype(np.float32))},
        lambda t_ns: on_circle(angles(t_ns)[:, :1]),
        lambda t_ns: on_circle(angles(t_ns)[:, 1:]),
    )
