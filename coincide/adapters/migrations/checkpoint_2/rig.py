"""The schema, which format 2 left to the config and to each part's own layout."""

import msgspec
import numpy as np

from coincide.config.timing import FrontEndSettings
from coincide.fusion.rig.schema import Schema
from coincide.fusion.scoring.feature_channels import channel_count
from coincide.fusion.scoring.feature_terms import Terms
from coincide.fusion.stats.places import places_of
from coincide.fusion.stored.rig import SchemaState, SensorRecord, TowerRecord
from coincide.fusion.values import Array, InputSpec, Tree

_BUNDLES = ("bundle+1", "bundle+2")


def schema_of(old: Tree) -> Schema:
    towers = old["signature"]["sensors"]
    configured = old.get("settings", {}).get("sensors", {})
    own = sorted(towers.keys() - set(_BUNDLES))
    tags = sorted(name for name, s in configured.items() if s.get("role", "input") == "input" and name not in towers)
    widths = _widths(old.get("layout"))
    records = {}
    for number, name in enumerate([*own, *tags], 1):
        given = {key: value for key, value in configured.get(name, {}).items() if key in FrontEndSettings.model_fields}
        settings = towers.get(name) or FrontEndSettings(**given).model_dump(mode="json")
        spec = _spec(old, name)
        width = widths.get(name) or (channel_count(spec, len(towers)) if spec else 1)
        records[name] = SensorRecord(
            number=number, lineage=number, name=name, settings=settings, spec=spec, feature_channels=width
        )
    members = [TowerRecord([records[name].number]) for name in own]
    if _BUNDLES[0] in towers:
        members += [TowerRecord([records[tag].number for tag in tags[first::2]], 1 + first) for first in (0, 1)]
    state = SchemaState(
        dims=old["signature"]["dims"],
        sensors=list(records.values()),
        towers=members,
        term_channels=max(1, sum(record.feature_channels for record in records.values())),
        issued=len(records),
    )
    return Schema(state)


def versions_of(old: Tree, schema: Schema) -> Tree:
    """An earlier tower is taken to read the same sensor if it had the same name and the same channels."""
    versions = old.get("versions", {})
    now = old["signature"]["sensors"]
    points = []
    for point in versions.get("rollback_points", []):
        then = point["signature"]["sensors"]
        same = [name for name in then.keys() & now.keys() if then[name].get("channels") == now[name].get("channels")]
        points.append(point | {"lineages": {name: schema.lineages[name] for name in sorted(same)}})
    return versions | {"rollback_points": points}


def feature_places(layout: Tree, schema: Schema, spans: tuple[int, ...]) -> Array:
    """For each of the schema's features of those spans, its place in that old layout of towers, or -1.

    A bundle had a channel for each of its tags, unless it had so many that neighbours were averaged.
    """
    old_channels: list[tuple[str, int, int] | None] = []
    for tower, width in _widths(layout).items():
        tags = schema.bundles.get(tower)
        if tags is None:
            old_channels += [(tower, width, channel) for channel in range(width)]
        else:
            old_channels += [(tag, 1, 0) for tag in tags] if len(tags) == width else [None] * width
    new = schema.features
    new_channels = [
        (name, width, i) for name, width in zip(new.sensors, new.channels, strict=True) for i in range(width)
    ]
    old_keys = [
        (s, channel, term) for s in spans for channel in old_channels for term in Terms.of(s, len(old_channels)).keys
    ]
    new_keys = [(s, channel, term) for s in spans for channel in new_channels for term in new.terms(s).keys]
    return places_of(new_keys, old_keys)


def is_unmoved(places: Array, old_count: int) -> bool:
    return np.array_equal(places, np.arange(old_count))


def _widths(layout: Tree | None) -> dict[str, int]:
    return dict(zip(layout["sensors"], layout["channels"], strict=True)) if layout else {}


def _spec(old: Tree, name: str) -> InputSpec | None:
    """The readings' shapes decide, where they were kept, since the table of readings is laid out by them."""
    served = old.get("versions", {}).get("served") or {"towers": {}}
    spec = msgspec.convert(served["towers"][name]["spec"], InputSpec) if name in served["towers"] else None
    shapes = (old.get("redundancy") or {}).get("shapes")
    if not shapes:
        return spec
    if name not in shapes:
        return None
    return spec if spec and spec.shape == tuple(shapes[name]) else InputSpec(tuple(shapes[name]))
