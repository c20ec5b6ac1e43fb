"""Learns the hidden variable that sensors share, from what happened at the same moment.

The public Python interface is the names below and `coincide.client`. Every other module is
private and may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coincide.estimators.common_variable import CommonVariable
    from coincide.estimators.pipeline import Pipeline
    from coincide.estimators.similarity_network import SimilarityNetwork
    from coincide.offline.notebook import replay
    from coincide.offline.sync.arrays import sync

__all__ = ["CommonVariable", "Pipeline", "SimilarityNetwork", "replay", "sync"]

_HOMES = {
    "CommonVariable": "coincide.estimators.common_variable",
    "Pipeline": "coincide.estimators.pipeline",
    "SimilarityNetwork": "coincide.estimators.similarity_network",
    "replay": "coincide.offline.notebook",
    "sync": "coincide.offline.sync.arrays",
}


def __getattr__(name: str) -> object:
    """Imports an estimator on first use, so that a subscriber never waits for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
