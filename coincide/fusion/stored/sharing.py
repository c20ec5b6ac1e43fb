"""What is known of how the towers' estimates follow each other."""

from msgspec import Struct

from coincide.fusion.values import Array


class MonitorState(Struct, frozen=True):
    pair_tables: dict[str, Array]
    """Their first two axes are the towers. One that is missing starts from zeros."""
    tower_tables: dict[str, Array]
    """Their first axis is the towers."""
    rig_tables: dict[str, Array]
    true_spreads: Array
    lagged_spreads: Array
    idle: bool
