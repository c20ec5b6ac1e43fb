"""Decides which tower reads which sensors.

A tower for each of many tags costs far more than it finds, so those tags are dealt into bundles. A tower's inputs never
change once it has learned, so no edit of one tag disturbs the others: a tag that leaves keeps its place in its bundle,
where its expected value stands in, and tags that join wait until they are enough for a bundle of their own.
"""

from collections.abc import Sequence

from coincide.config import RigConfig, SensorConfig
from coincide.fusion.rig.schema import is_scalar
from coincide.fusion.stored.rig import SensorRecord, TowerRecord

MAX_TOWERS = 64
MAX_UNBUNDLED_TAGS = 8
MIN_NEW_BUNDLE_SHARE = 0.25
"""Of the tags that are bundled already. It keeps the number of bundles small, however the tags trickle in."""


def deal_towers(
    config: RigConfig, sensors: Sequence[SensorRecord], earlier: Sequence[TowerRecord], *, has_model: bool
) -> list[TowerRecord]:
    """`sensors` are the active ones, sorted by name. The `earlier` towers stay, as far as the config allows."""
    settings = {sensor.number: config.sensors[sensor.name] for sensor in sensors}
    tags = _tags_to_bundle(sensors, settings)
    towers = [tower for tower in earlier if _may_stay(tower, settings, tags, has_model=has_model)]
    dealt = {number for tower in towers for number in tower.members}
    bundled = sum(len(tower.members) for tower in towers if tower.bundle)
    seen = [sensor.number for sensor in sensors if sensor.number in tags and sensor.spec]
    waiting = [number for number in seen if number not in dealt]
    are_enough = len(waiting) > MIN_NEW_BUNDLE_SHARE * bundled

    if are_enough and (not has_model or dealt.isdisjoint(tags)):
        towers = [tower for tower in towers if not (tower.bundle and tags.intersection(tower.members))]
        towers = _with_bundles(towers, [seen[::2], seen[1::2]])
    elif are_enough and len(waiting) >= MAX_UNBUNDLED_TAGS:
        towers = _with_bundles(towers, [waiting])
    dealt = {number for tower in towers for number in tower.members}
    towers += [TowerRecord([number]) for number in settings if number not in dealt and number not in tags]
    return towers[:MAX_TOWERS]


def _tags_to_bundle(sensors: Sequence[SensorRecord], settings: dict[int, SensorConfig]) -> set[int]:
    """A sensor that has not been seen yet is taken for a tag, unless its settings say otherwise."""
    tags = {
        sensor.number: settings[sensor.number]
        for sensor in sensors
        if is_scalar(sensor.spec) or not (sensor.spec or settings[sensor.number].window_s)
    }
    plain = {number for number, tag in tags.items() if tag.bundle is None and tag.tower == "auto"}
    chosen = {number for number, tag in tags.items() if tag.bundle}
    if len(plain) > MAX_UNBUNDLED_TAGS:
        chosen |= plain
    return chosen if len(chosen) > 1 else set()


def _may_stay(tower: TowerRecord, settings: dict[int, SensorConfig], tags: set[int], *, has_model: bool) -> bool:
    members = [settings[number] for number in tower.members if number in settings]
    if tower.bundle:
        is_wanted = all(member.bundle is not False for member in members)
        has_learned_or_suits = has_model or tags.issuperset(tower.members)
        return is_wanted and has_learned_or_suits and 2 * len(members) > len(tower.members)
    return bool(members) and (tower.members[0] not in tags or (has_model and not members[0].bundle))


def _with_bundles(towers: list[TowerRecord], groups: list[list[int]]) -> list[TowerRecord]:
    """Each new bundle gets the lowest number that is free."""
    taken = {tower.bundle for tower in towers}
    free = (number for number in range(1, len(towers) + len(groups) + 1) if number not in taken)
    return towers + [TowerRecord(members, next(free)) for members in groups if members]
