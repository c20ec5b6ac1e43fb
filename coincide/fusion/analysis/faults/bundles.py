"""Makes two sensors of many tags, so that towers, pairs and the buffer cost no more than they do for two."""

import math

import numpy as np

from coincide.fusion import runs
from coincide.fusion.analysis.faults.check import CrossCheck
from coincide.fusion.events import Event, EventKind
from coincide.fusion.values import Array, InputSpec, SensorBatch, Tuples


def bundled(tuples: Tuples, readings: Array, bundles: dict[str, list[str]], check: CrossCheck) -> Tuples:
    """Each tag is one channel of its bundle. Its expected value stands in while it is missing or at fault."""
    layout, fit, batches = check.layout, check.baseline.fit, {}
    if fit:
        whole = fit.regression.completed(readings, check.tracker.left_out(layout))
    else:
        whole = np.where(np.isnan(readings), np.ma.masked_invalid(readings).mean(0).filled(0), readings)
    for bundle, names in bundles.items():
        heard = [place for place, name in enumerate(names) if name in layout.columns]
        samples = np.zeros((len(whole), len(names)))
        samples[:, heard] = whole[:, [layout.columns[names[place]].start for place in heard]]
        ends = np.where(np.isnan(readings[:, layout.places_of(names)]).all(1), -1, np.arange(len(whole)))
        batches[bundle] = SensorBatch(InputSpec((len(names),)), samples, ends, tuples.t_ns)
    rest = runs.without(tuples, {name for names in bundles.values() for name in names})
    return rest._replace(sensors=rest.sensors | batches)


def oversized(shapes: dict[str, tuple[int, ...]], bundles: dict[str, list[str]], t_ns: int) -> list[Event]:
    """Tells of the sensors in bundles that have turned out to be more than a tag."""
    names = [name for tags in bundles.values() for name in tags if math.prod(shapes.get(name, ())) > 1]
    message = "{0} has several channels, and its bundle's tower reads one at most. Set sensors.{0}.bundle = false."
    return [Event(t_ns, EventKind.SETTINGS, name, message=message.format(name)) for name in names]
