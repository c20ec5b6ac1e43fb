"""Records and trends for the journal's tests."""

import numpy as np

from coincide.adapters.journal.records import EpisodeRecord, ValueRecord
from coincide.adapters.journal.trends import TrendPoint
from coincide.fusion.values import NS_PER_S

START_S = 1_900_000_000
"""2030-03-17 17:46:40 UTC."""


def at(seconds):
    return (START_S + seconds) * NS_PER_S


def episode(number, start_s, end_s=None, sensor="flow", **fields):
    end_ns = None if end_s is None else at(end_s)
    times = {"start_ns": at(start_s), "raised_ns": at(start_s + 1), "end_ns": end_ns, "cleared_ns": end_ns}
    about = {"kind": "disagrees", "channel": 0, "symptom": "bias", "size": 1.5, "message": f"{sensor} reads 1.5 high."}
    return EpisodeRecord(id=number, seen_ns=at(start_s), sensor=sensor, **times | about | fields)


def value(serial, t_s, word, name="lab", kind=ValueRecord):
    t_ns = None if t_s is None else at(t_s)
    return kind(serial=serial, name=name, t_ns=t_ns, words=word and [word], seen_ns=at(0))


def points(readings, names=("reading.flow/0",), start_s=0, period_s=1):
    """One for each row of `readings`."""
    rows = np.reshape(readings, (len(readings), len(names), 1)).repeat(3, axis=2)
    return [TrendPoint(at(start_s + n * period_s), period_s * NS_PER_S, names, row) for n, row in enumerate(rows)]
