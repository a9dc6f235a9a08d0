"""The schedule of an annealing round: the automatic one, reparameterised by a pilot run."""

import numpy as np

from .._bindings.chains import Chains
from .._bindings.flip_costs import FlipCostHistogram
from .._types import Floats
from .monitor import SearchMonitor

# Positions on the automatic schedule, from 0 to 1. They are denser near the end, where its
# temperature falls steeply.
_PROBE_POINTS = 1 - np.array(
    [1, 0.97, 0.9, 0.8, 0.68, 0.55, 0.42, 0.3, 0.2, 0.12, 0.06, 0.03, 0.015, 0]
)
_SWEEPS_PER_PROBE = 4
PILOT_SWEEPS = len(_PROBE_POINTS) * _SWEEPS_PER_PROBE
_COMPARED_CHAIN_COUNT = 16
# Above this rate chains are in equilibrium, and more sweeps change nothing.
_MAX_DECORRELATION_RATE = 0.85
# The weight of the automatic schedule in the adapted one, in case the pilot misses an energy scale.
_BLEND_WEIGHT = 0.2
# Before the pilot, a round covers this part of the automatic schedule, without its extreme ends.
_DEFAULT_START, _DEFAULT_LENGTH = 0.05, 0.92


class AdaptiveSchedule:
    """Maps the progress of a round, from 0 to 1, to temperatures."""

    def __init__(self, histogram: FlipCostHistogram, progress_at_probes: Floats | None = None):
        self._histogram, self._progress_at_probes = histogram, progress_at_probes

    @property
    def is_adapted(self) -> bool:
        return self._progress_at_probes is not None

    def compute_temperatures(self, sweeps: int, start: float, stop: float) -> Floats:
        """Return the temperatures of `sweeps` sweeps from progress `start` to `stop`."""
        if self._progress_at_probes is None:
            start, stop = (_DEFAULT_START + _DEFAULT_LENGTH * end for end in (start, stop))
        else:
            start, stop = np.interp((start, stop), self._progress_at_probes, _PROBE_POINTS)
        return self._histogram.compute_schedule(sweeps, start, stop)

    def run_pilot(self, chains: Chains, monitor: SearchMonitor) -> AdaptiveSchedule:
        """Anneal `chains` quickly, and return a schedule over the fall of their decorrelation rate.

        The rate is the Hamming distance that a chain moves in a few sweeps, divided by its
        distance from another chain. The adapted schedule lowers its square root linearly.
        """
        rates = []
        before = chains.states[:_COMPARED_CHAIN_COUNT]
        for point in _PROBE_POINTS:
            temperatures = self._histogram.compute_schedule(_SWEEPS_PER_PROBE, point, point)
            chains.run(temperatures, threads=monitor.context.threads)
            after = chains.states[:_COMPARED_CHAIN_COUNT]
            distances = (before[1:] != after[:-1]).mean(axis=1)
            distance = np.minimum(distances, 1 - distances).mean()  # Up to a global spin flip.
            rates.append((before != after).mean() / (distance + 1e-9))
            before = after
            monitor.check_termination()
        rates[0] = _MAX_DECORRELATION_RATE
        root_rates = np.sqrt(np.minimum.accumulate(rates))
        progress = (root_rates[0] - root_rates) + _BLEND_WEIGHT * _PROBE_POINTS
        return AdaptiveSchedule(self._histogram, progress / progress[-1])
