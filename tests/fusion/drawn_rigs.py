"""Draws ordinary rigs from a seed: slow, polled and held, with huge means, holes, level shifts and senders' faults.

The first channel of each sample is its true time in periods, so the truth of any tuple can be read from its values.
"""

from dataclasses import dataclass, field

import numpy as np

from coincide.fusion.values import Block

S = 10**9
EPOCH = 1_790_000_000 * S
ROWS, FAULT_ROW = 240, 120
FAULTS = ("none", "loss", "resend", "backlog", "overtaken", "reboot", "step", "dead")


@dataclass
class DrawnSensor:
    settings: dict
    fault: str = "none"
    true: np.ndarray = None
    """In periods, for each sample in the order in which it is sent."""
    stamps: np.ndarray = None
    arrivals: np.ndarray = None
    data: np.ndarray = None
    holes: int = 0


@dataclass
class DrawnRig:
    period_ns: int
    sensors: dict[str, DrawnSensor] = field(default_factory=dict)

    @property
    def settings(self):
        return {name: sensor.settings for name, sensor in self.sensors.items()}

    def messages(self):
        """(arrival, sensor, block), a sample each, in order of arrival."""
        sent = [
            (int(arrival), name, Block(sensor.stamps[i : i + 1], sensor.data[i : i + 1]))
            for name, sensor in self.sensors.items()
            for i, arrival in enumerate(sensor.arrivals)
        ]
        return sorted(sent, key=lambda message: message[0])


def draw(seed):
    """Two to four regular sensors, of which one has a fault, and perhaps a held tag."""
    rng = np.random.default_rng(seed)
    rig = DrawnRig(int(rng.choice([S // 10, S, 60 * S, 3600 * S])))
    names = "abcd"[: rng.integers(2, 5)]
    faulty, polled = rng.choice(list(names)), rng.random() < 0.5
    for name in names:
        true = np.arange(ROWS) + polled * rng.uniform(0, 0.3)
        fault = FAULTS[seed % len(FAULTS)] if name == faulty else "none"
        rig.sensors[name] = _sensor(rng, rig.period_ns, true, {}, fault)
    if rng.random() < 0.5:
        changes = np.append(0, np.sort(rng.choice(np.arange(1, ROWS), 12, replace=False))) - 0.4
        rig.sensors["tag"] = _sensor(rng, rig.period_ns, changes, {"hold": True}, "none")
    return rig


def _sensor(rng, period_ns, true, settings, fault):
    signal = np.sin(true[:, None] / 7 + [0, 1, 2]) + 15 * (true[:, None] > 170) * rng.integers(2)
    data = np.column_stack([true, rng.choice([0, 1e7]) + 0.05 * signal])
    data[:, 1:][rng.random(signal.shape) < rng.choice([0, 0.05])] = rng.choice([np.nan, np.inf])
    order, at = np.arange(len(true)), FAULT_ROW
    order = {
        "loss": np.delete(order, rng.choice(order[20:], min(5, len(order[20:])), replace=False)),
        "resend": np.r_[:at, at - 20 : len(true)],
        "overtaken": np.r_[:at, at + 40 : at + 45, at : at + 40, at + 45 : len(true)],
        "dead": order[:at],
    }.get(fault, order)
    true, data = true[order], data[order]
    stamps = EPOCH + np.rint(true * period_ns).astype(np.int64)
    arrivals = np.maximum.accumulate(stamps) + rng.integers(S // 50)
    if fault == "backlog":
        arrivals[at : at + 80] = arrivals[at + 80]
    if fault in ("reboot", "step"):
        stamps[at:] -= stamps[at] if fault == "reboot" else 6 * period_ns
    return DrawnSensor(settings, fault, true, stamps, arrivals, data, int((~np.isfinite(data)).sum()))
