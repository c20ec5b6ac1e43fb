"""The one memory budget, and each queue's share of it."""

from pydantic import Field

from coincide.config.base import Settings

MIB = 1 << 20

PERCENT = {
    "buffer": 25,
    "learner": 25,  # its copy of the buffer
    "intake": 10,  # messages that wait to be decoded or recorded, over all sources
    "timeline": 7,  # samples that wait for their partners, over all sensors
    "frames": 8,  # rows that wait to be judged
    "requests": 4,  # tuples on their way to the learner
    "quarantine": 3,
    "retraining": 3,  # the tuples of a lasting disagreement
    "recent": 1,  # moments that can still be marked
    "history": 4,  # past features, for late references and for views
    "references": 5,
    "output": 5,  # messages that wait for a slow subscriber
}


class MemorySettings(Settings):
    """How much data the daemon may hold."""

    budget_mib: int = Field(default=1024, ge=16)
    """All queued data, beyond the program itself. Half is the replay buffer and the learner's copy of it."""

    def bytes_for(self, use: str) -> int:
        return self.budget_mib * MIB * PERCENT[use] // 100

    @property
    def buffer_bytes(self) -> int:
        return self.bytes_for("buffer")

    @property
    def intake_bytes(self) -> int:
        return self.bytes_for("intake")

    @property
    def timeline_bytes(self) -> int:
        return self.bytes_for("timeline")

    @property
    def output_bytes(self) -> int:
        return self.bytes_for("output")
