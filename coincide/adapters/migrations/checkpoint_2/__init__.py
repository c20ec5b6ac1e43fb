"""From checkpoint format 2 to 3, in which one schema lays out every part, and features are by sensor, not by tower."""

from coincide.adapters.migrations.checkpoint_2.faults import alarm_of, faults_of, novelty_history_of
from coincide.adapters.migrations.checkpoint_2.readouts import read_outs_of
from coincide.adapters.migrations.checkpoint_2.rig import schema_of, versions_of
from coincide.adapters.migrations.checkpoint_2.sharing import monitor_of, variables_of
from coincide.fusion.values import Tree

_UNCHANGED = ("settings", "channels", "timeline", "buffer", "frozen", "origin")


def checkpoint_2_to_3(old: Tree) -> Tree:
    """Whatever format 1 lacked is missing here too."""
    schema = schema_of(old)
    return {key: old[key] for key in _UNCHANGED if key in old} | {
        "schema": schema.state,
        "scorer": {"novelty": novelty_history_of(old)},
        "versions": versions_of(old, schema),
        "monitor": monitor_of(old),
        "variables": variables_of(old, schema),
        "faults": faults_of(old),
        "alarm": alarm_of(old),
        "read_outs": read_outs_of(old, schema),
        "judged": old.get("past", {}).get("tuples", 0),
    }
