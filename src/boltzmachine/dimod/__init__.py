"""Samplers for dimod: a replacement for dwave-samplers' annealer, and `solve`."""

from importlib.util import find_spec

if find_spec("dimod") is None:
    raise ImportError("boltzmachine.dimod needs dimod: pip install dimod")

from .annealer import SimulatedAnnealingSampler
from .solver import BoltzmannSolver

__all__ = ["BoltzmannSolver", "SimulatedAnnealingSampler"]
