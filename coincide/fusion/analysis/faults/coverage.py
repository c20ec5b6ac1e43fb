"""What the readings' alarm can see of each sensor, and what it sees now: for the status and the page."""

from collections.abc import Iterable, Sequence

import numpy as np

from coincide.fusion.analysis.faults.expected import ExpectedValues
from coincide.fusion.analysis.faults.findings import Comparison, Coverage, SensorCheck
from coincide.fusion.analysis.faults.groups import groups_of
from coincide.fusion.analysis.faults.readings.baseline import VOUCHED_SPREADS, Baseline
from coincide.fusion.analysis.faults.readings.watch import Watch
from coincide.fusion.analysis.faults.wording import by_sensor
from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.rig.schema import Schema
from coincide.fusion.values import Array

CLOSE_SPREADS = 0.35
"""A sensor whose expected values are all this close needs no second opinion from the towers."""
MAX_VOUCHED_BIAS_SPREADS = 4
"""In `VOUCHED_SPREADS`. A sensor is not vouched for if only a larger bias would be named."""
COMPARED_POINTS = 5


def coverage_of(watch: Watch, schema: Schema) -> Coverage:
    """A tower over one number knows no more than a regression on two tags that it is linked to."""
    baseline = watch.baseline
    if not baseline or np.isinf(watch.strictness):
        return Coverage()
    layout = schema.readings
    errors = errors_by_other_sensors(baseline, layout, watch.accused)
    tags = layout.wholly(baseline.armed & (baseline.linked.sum(1) > 1)) & schema.tag_towers
    close = layout.wholly(baseline.predicted & (errors < CLOSE_SPREADS * baseline.habits.spread))
    is_armed = bool(close) or bool((baseline.accusable & ~baseline.needs_witness).any())
    return Coverage(is_armed, close | tags)


def errors_by_other_sensors(baseline: Baseline, layout: ChannelLayout, accused: Array) -> Array:
    """How far each channel usually lies from its `expected` value, which its own sensor has no part in."""
    row = baseline.regression.mean[None]
    deviations = baseline.regression.predict(row, accused).deviation[0]
    for name, columns in layout.columns.items():
        if layout.widths[name] > 1:
            deviations[columns] = baseline.regression.predict(row, accused | layout.mask([name])).deviation[0, columns]
    return deviations * baseline.inflation


def sensor_checks(watch: Watch, schema: Schema) -> dict[str, SensorCheck]:
    layout = schema.readings
    gains = schema.gains_and_offsets[0]
    detectable = watch.detectable()
    is_vouched = np.zeros(layout.count, bool)
    if watch.baseline:
        bar = VOUCHED_SPREADS * watch.baseline.habits.spread
        is_close = errors_by_other_sensors(watch.baseline, layout, watch.accused) < bar
        is_vouched = watch.baseline.predicted & is_close & (detectable < MAX_VOUCHED_BIAS_SPREADS * bar)
    # The others predict these channels only because they have been learned with what may be a fault.
    is_vouched[[*watch.cases.unresolved, *watch.cases.deferred]] = False
    sizes = [None if np.isnan(size) else float(f"{size:.3g}") for size in detectable / np.abs(gains)]
    findings = by_sensor((each for each in watch.cases.open.values() if each.rival is None), layout)
    checks = {}
    for name in schema.active:
        columns = layout.columns.get(name, slice(0, 0))
        own = findings.get(name, [])
        checks[name] = SensorCheck(
            vouched=name in layout.columns and bool(is_vouched[columns].all()),
            detectable=sizes[columns],
            kinds=[kind.value for kind in watch.coding.kinds[columns]],
            deviation=float(own[0].offset / gains[own[0].channel]) if len(own) == 1 else None,
            faulty_channels=sorted(finding.channel - columns.start for finding in own),
        )
    return checks


def groups(watch: Watch, schema: Schema, shared_pairs: Iterable[Sequence[str]]) -> list[list[str]]:
    is_active = ~schema.readings.mask(schema.retired)
    linked = watch.baseline.linked if watch.baseline else False
    return groups_of(schema.readings, linked & is_active & is_active[:, None], shared_pairs)


def comparison_of(watch: Watch, expected: ExpectedValues, readings: Array | None) -> Comparison | None:
    """Of those calibrated readings, or else of the latest. None until some channel is old enough to be judged."""
    baseline = watch.baseline
    schema = expected.schema
    if not (baseline and baseline.accusable.any()):
        return None
    errors = errors_by_other_sensors(baseline, schema.readings, watch.accused)
    is_judged = (baseline.predicted & (errors < VOUCHED_SPREADS * baseline.habits.spread)) | watch.accused
    if readings is None:
        readings = watch.recent.readings[-COMPARED_POINTS:]
    values = expected.straight(readings)
    for channel, (circle, _) in watch.coding.angles.items():
        values[:, channel] = circle.around(values[:, channel], readings[:, channel])
    columns = {name: own for name, own in schema.readings.columns.items() if name in schema.active}
    errors = np.where(is_judged, errors / np.abs(schema.gains_and_offsets[0]), np.nan)
    return Comparison(columns, schema.as_read(readings), schema.as_read(values), errors)
