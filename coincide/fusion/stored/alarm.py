"""The alarm's open episodes, and the sensors that it has flagged."""

from msgspec import Struct


class AlarmState(Struct, frozen=True):
    episodes: list[tuple[str | None, int]] = []
    """The culprit of each, or None for the whole rig, and when its fault began."""
    changed: list[str] = []
    relearned: list[str | None] = []
    forgiven: list[str] = []
    is_novel: bool = False
    unverified: list[str] = []
    """The sensors whose episodes have lapsed."""
    known_steps: list[tuple[str, int, float]] = []
    """The sensor, channel and size of each step that has lasted or lapsed."""
    suspended: list[tuple[str | None, int]] = []
    """As `episodes`, of those that have lapsed because the machine stopped."""
    witnessed_since_ns: int = 0
    """When the towers last ceased to hold something against the whole rig."""
