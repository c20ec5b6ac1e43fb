"""Seeded rigs whose hidden variables are known, and faults to inject into any stream."""

from coincide.simulation.faults import FAULT_KINDS, Fault, FaultInjector, rotated
from coincide.simulation.pictures import picture_and_tone, spinning_figures
from coincide.simulation.simulation import Simulation
from coincide.simulation.vectors import vector_rig

__all__ = [
    "FAULT_KINDS",
    "Fault",
    "FaultInjector",
    "Simulation",
    "picture_and_tone",
    "rotated",
    "spinning_figures",
    "vector_rig",
]
