"""Plots of machines and results. Needs matplotlib.

Each function draws on `ax`, or on a new figure, and returns the `Axes`.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("boltzmachine.plot needs matplotlib: pip install matplotlib")

from ._annealing import acceptance, best_value, energy
from ._figures import saved
from ._learning import correlations, learning_curve
from ._network import network
from ._weights import hinton, receptive_fields

__all__ = [
    "acceptance",
    "best_value",
    "correlations",
    "energy",
    "hinton",
    "learning_curve",
    "network",
    "receptive_fields",
    "saved",
]
