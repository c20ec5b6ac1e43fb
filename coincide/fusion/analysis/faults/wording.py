"""From the findings against channels to what the alarm says of sensors, in the units that they now send."""

from collections.abc import Iterable, Sequence

import numpy as np

from coincide.fusion.analysis.faults.findings import Accusation, Accusations, NoveltyFinding
from coincide.fusion.analysis.faults.readings.findings import Finding, Symptom
from coincide.fusion.analysis.faults.readings.levels import MAX_PICKS_IN_SENSOR
from coincide.fusion.analysis.kinds import Kind
from coincide.fusion.rig.layout import ChannelLayout
from coincide.fusion.rig.names import Channels
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.withheld import Channel
from coincide.fusion.values import Array

_SYMPTOMS = {
    Symptom.BIAS: "reads {size} {side} what the others expect",
    Symptom.DRIFT: "has drifted to {size} {side} what the others expect",
    Symptom.NOISE: "is noisy: it scatters by {size} about what the others expect",
    Symptom.STUCK: "is stuck at {reading}",
    Symptom.JUMP: "has jumped to {size} {side} where it was, and nothing else explains that",
    Symptom.RANGE: "reads {reading}, which is {size} {side} its range",
    Symptom.UNRELATED: "lies {size} from what the others expect",
}


def by_sensor(findings: Iterable[Finding], layout: ChannelLayout) -> dict[str, list[Finding]]:
    """Each sensor's findings, the oldest first."""
    grouped: dict[str, list[Finding]] = {}
    for finding in findings:
        grouped.setdefault(layout.locate(finding.channel)[0], []).append(finding)
    return grouped


def accusations_of(
    findings: Iterable[Finding], kinds: Sequence[Kind], schema: Schema, channels: Channels
) -> Accusations:
    accusations: Accusations = {}
    for name, own in by_sensor(findings, schema.readings).items():
        certain = [finding for finding in own if finding.rival is None]
        since_ns = min(finding.since_ns for finding in own)
        if len(certain) > MAX_PICKS_IN_SENSOR:
            message = f"{name} disagrees with the others in many channels."
            traced = {(name, number): since_ns for number in range(schema.readings.widths[name])}
            accusations[name] = Accusation((name,), since_ns, message, Symptom.UNRELATED, traced)
        elif certain:
            accusation = _of_one_channel(certain[0], kinds[certain[0].channel], schema, channels)
            accusations[name] = accusation._replace(since_ns=since_ns, traced=_traced(own, schema.readings))
        elif own[0].rival is not None:
            first, second = sorted([name, schema.readings.locate(own[0].rival)[0]])
            message = f"{first} and {second} disagree, and the other sensors cannot tell which is right."
            traced = _traced([*own, own[0]._replace(channel=own[0].rival)], schema.readings)
            accusations.setdefault(None, Accusation((first, second), since_ns, message, own[0].symptom, traced))
    return accusations


def novelty_finding(novelty: float, causes: Array, layout: ChannelLayout, channels: Channels) -> NoveltyFinding:
    """`causes` is each channel's contribution."""
    leading = [layout.locate(place) for place in np.argsort(-causes)[:3]]
    names = ", ".join(_channel_name(*each, channels) for each in leading)
    return NoveltyFinding(round(novelty, 2), *leading[0], f"The rig is unlike its usual self, most of all in {names}.")


def _of_one_channel(finding: Finding, kind: Kind, schema: Schema, channels: Channels) -> Accusation:
    name, channel = schema.readings.locate(finding.channel)
    gain, offset = (float(each[finding.channel]) for each in schema.gains_and_offsets)
    size = finding.size / (abs(gain) if finding.symptom == Symptom.NOISE else gain)
    unit = "".join(channels.units(name)[channel or 0 :][:1])
    symptom = _SYMPTOMS[finding.symptom].format(
        size=f"{abs(size):.3g} {unit}".strip(),
        side="above" if size > 0 else "below",
        reading=f"{(finding.reading - offset) / gain:.6g} {unit}".strip(),
    )
    subject = _channel_name(name, channel, channels)
    if kind == Kind.TOTAL and finding.symptom != Symptom.RANGE:
        subject += "'s rise per row"
    message = f"{subject} {symptom}."
    traced = _traced([finding], schema.readings)
    return Accusation((name,), finding.since_ns, message, finding.symptom, traced, size, channel, finding.looks_dead)


def _traced(findings: Iterable[Finding], layout: ChannelLayout) -> dict[Channel, int]:
    traced = {}
    for finding in findings:
        name, number = layout.locate(finding.channel)
        traced[name, number or 0] = finding.since_ns
    return traced


def _channel_name(sensor: str, channel: int | None, channels: Channels) -> str:
    if channel is None:
        return sensor
    names = channels.names(sensor)
    # The brackets are those of the rows' columns, and show that the count is from 0.
    name = names[channel] if channel < len(names) else f"[{channel}]"
    return f"{sensor}'s channel {name}"
