"""Pairs of simulated devices on one clock. Each function gives two (seconds, samples) that share only one thing."""

import numpy as np
from scipy import signal
from scipy.spatial.transform import Rotation

from coincide.simulation import vector_rig


def ticks(rng, seconds, rate_hz):
    return (np.arange(int(seconds * rate_hz)) + rng.random()) / rate_hz


def wander(rng, seconds, memory_s, channels=1, rate_hz=1000):
    """A smooth random function of time, of unit variance."""
    keep = np.exp(-1 / (memory_s * rate_hz))
    lead = int(5 * memory_s * rate_hz)
    noise = rng.standard_normal((channels, lead + int((seconds + 1) * rate_hz)))
    x = signal.lfilter([1], np.poly([keep, keep]), noise)[:, lead:]
    x /= x.std()
    return lambda t: np.column_stack([np.interp(t * rate_hz, np.arange(len(row)), row) for row in x])


def noisy(rng, x, level):
    return x + level * rng.standard_normal(x.shape)


def bumps(t, events_s, width_s, ring_hz=0.0):
    """A bump around each event, which may ring."""
    since = t - events_s[np.searchsorted((events_s[1:] + events_s[:-1]) / 2, t)]
    return np.exp(-0.5 * (since / width_s) ** 2) * np.cos(2 * np.pi * ring_hz * since)


def waveform(rng, seconds=60):
    """One quantity, at two rates."""
    x = wander(rng, seconds, 0.05)
    a = ticks(rng, seconds, 100)
    b = ticks(rng, seconds, 73)
    return (a, noisy(rng, x(a), 0.05)), (b, noisy(rng, 5 - 3 * x(b), 0.15))


def velocity(rng, seconds=60):
    """A position and its rate of change."""
    x = wander(rng, seconds, 0.2)
    a = ticks(rng, seconds, 100)
    b = ticks(rng, seconds, 60)
    return (a, noisy(rng, x(a), 0.01)), (b, noisy(rng, (x(b + 0.001) - x(b - 0.001)) / 0.002, 0.2))


def orientation(rng, seconds=60):
    """A gyroscope, and motion capture's quaternions with their signs at random."""
    angles = wander(rng, seconds, 0.4, 3)
    a = ticks(rng, seconds, 200)
    b = ticks(rng, seconds, 100)
    turns = Rotation.from_rotvec(angles(a - 0.0025)).inv() * Rotation.from_rotvec(angles(a + 0.0025))
    quaternions = Rotation.from_rotvec(noisy(rng, angles(b), 0.002)).as_quat() * rng.choice([-1, 1], (len(b), 1))
    return (a, noisy(rng, turns.as_rotvec() / 0.005, 0.02)), (b, quaternions)


def activity(rng, seconds=120):
    """Two vibrations that have only their strength in common."""
    level = wander(rng, seconds, 0.15)
    a = ticks(rng, seconds, 400)
    b = ticks(rng, seconds, 250)
    return tuple((t, np.exp(level(t)) * rng.standard_normal((len(t), 3))) for t in (a, b))


def bouts(rng, seconds=60):
    """Rest, then one bout of motion, then rest."""
    (a, x), (b, y) = waveform(rng, seconds)
    start = seconds * rng.uniform(0.1, 0.4)
    stop = seconds * rng.uniform(0.5, 0.9)
    return tuple(
        (t, noisy(rng, (v - v.mean()) * ((start < t) & (t < stop))[:, None], 0.02)) for t, v in [(a, x), (b, y)]
    )


def heartbeat(rng, seconds=180):
    """Sharp beats and round ones, whose intervals vary by 4%."""
    beats = np.cumsum(rng.uniform(0.75, 0.85) * (1 + 0.04 * rng.standard_normal(int(2 * seconds))))
    a = ticks(rng, seconds, 250)
    b = ticks(rng, seconds, 64)
    return (a, noisy(rng, bumps(a, beats, 0.012), 0.02)), (b, noisy(rng, bumps(b, beats, 0.1), 0.02))


def taps(rng, seconds=60, count=4):
    """Knocks on a table, which each accelerometer feels along its own axes."""
    events = rng.uniform(0.3, 0.6) * seconds + np.cumsum(rng.uniform(0.4, 2, count))
    a = ticks(rng, seconds, 200)
    b = ticks(rng, seconds, 100)
    return tuple((t, noisy(rng, np.outer(bumps(t, events, 0.012), rng.normal(0, 1, 3)), 0.01)) for t in (a, b))


def sound(rng, seconds=30):
    """Two microphones in different places hear the same syllables."""
    level = wander(rng, seconds, 0.03)
    a = ticks(rng, seconds, 8000)
    b = ticks(rng, seconds, 11025)
    return tuple((t, (0.05 + level(t).clip(0)) * rng.standard_normal((len(t), 1))) for t in (a, b))


def pictures(rng, seconds=60):
    """A camera that pans over a texture, and a gyroscope on it."""
    pan = wander(rng, seconds, 0.3)
    a = ticks(rng, seconds, 200)
    b = ticks(rng, seconds, 30)
    waves = rng.normal(0, 0.3, (2, 6))
    phases = rng.uniform(0, 6.3, 6)
    rows, columns = np.indices((24, 32))
    angles = rows[..., None] * waves[0] + columns[..., None] * waves[1] + phases
    moved = 20 * pan(b) * waves[1]
    frames = np.cos(moved) @ np.sin(angles).reshape(-1, 6).T + np.sin(moved) @ np.cos(angles).reshape(-1, 6).T
    frames = noisy(rng, 128 + 20 * frames, 2).clip(0, 255).astype(np.uint8).reshape(-1, 24, 32)
    return (a, noisy(rng, (pan(a + 0.0025) - pan(a - 0.0025)) / 0.005, 0.05)), (b, frames)


def vectors(rng, seconds=60):
    """Many channels that respond nonlinearly to a common variable and to stronger private ones."""
    streams = vector_rig(int(rng.integers(2**31)), seconds).streams.values()
    return tuple((block.t_ns / 1e9, block.data) for block in streams)


def heading(rng, seconds=60):
    """A gyroscope, and a compass that passes north again and again."""
    yaw = wander(rng, seconds, 0.3)
    a = ticks(rng, seconds, 100)
    b = ticks(rng, seconds, 25)
    rate = 40 * (yaw(a + 0.005) - yaw(a - 0.005)) / 0.01 + 50
    return (a, noisy(rng, rate, 1)), (b, noisy(rng, 40 * yaw(b) + 50 * b[:, None], 0.1) % 360)


def edges(rng, seconds=120):
    """Two loggers that each write a row when a trigger line changes."""
    rises = np.cumsum(rng.uniform(0.5, 2, int(seconds / 1.25)))
    t = np.column_stack([rises, rises + 0.05]).ravel()
    return tuple((noisy(rng, t, 1e-4), np.tile([1.0, 0.0], len(rises))) for _ in range(2))


def motif(rng, seconds=60):
    """A quiet quantity. Both devices also hold the same loud 4 s, but at different moments."""
    quiet = wander(rng, seconds, 0.05)
    loud = wander(rng, 4, 0.03)
    t = ticks(rng, seconds, 25)

    def device(start_s):
        playing = (t > start_s) & (t < start_s + 4)
        return t, noisy(rng, quiet(t) + 8 * loud(t - start_s) * playing[:, None], 0.3)

    return device(0.05 * seconds), device(0.85 * seconds)


def pulses(rng, seconds=120):
    """A pulse of 0.2 s every 4 s, which fits at many offsets."""
    a = ticks(rng, seconds, 100)
    b = ticks(rng, seconds, 100)
    return tuple((t, noisy(rng, 1.0 * (t % 4 < 0.2), 0.02)) for t in (a, b))


RELATED = [waveform, velocity, orientation, activity, bouts, heartbeat, taps, sound, pictures, vectors]
RELATED += [heading, edges, motif]
