"""The peers of `solve`, behind one interface, and the settings that each may choose from.

A peer is called as `run(instance, setting, reads, seed)` and returns a `PeerResult`.
"""

from functools import cache
from time import perf_counter
from typing import NamedTuple

import numpy as np
import openjij_peer
lazy from dwave.samplers import SimulatedAnnealingSampler, TabuSampler

# Linear schedules, as fractions of the RMS local field. None is the default schedule of the peer.
RANGES = (None, (0.6, 0.06), (0.6, 0.15), (0.4, 0.12), (0.25, 0.04))


class PeerResult(NamedTuple):
    """`sampling_seconds` is the peer's own timing of its inner loop, if it has one."""

    energies: np.ndarray
    sampling_seconds: float
    call_seconds: float


class Instance:
    """A dimod model to minimise, and its best-known energy."""

    def __init__(self, name, bqm, best_energy):
        self.name, self.bqm, self.best_energy = name, bqm, best_energy
        self.spin = bqm.change_vartype("SPIN", inplace=False)
        self.fields, self.links, _ = self.spin.to_numpy_vectors(range(len(bqm.variables)))
        self.units = len(self.fields)
        squares = (self.fields**2).sum() + 2 * (self.links[2] ** 2).sum()
        self.rms_field = np.sqrt(squares / self.units)

    def compute_betas(self, setting):
        hot, cold = setting["range"]
        return 1 / (self.rms_field * np.linspace(hot, cold, setting["length"]))


def run_dwave_annealing(instance, setting, reads, seed):
    options = {"num_sweeps": setting["length"]}
    if setting["range"]:
        options = {"beta_schedule_type": "custom", "beta_schedule": instance.compute_betas(setting)}
    start = perf_counter()
    result = SimulatedAnnealingSampler().sample(
        instance.spin, num_reads=reads, seed=seed, **options
    )
    seconds = perf_counter() - start
    return PeerResult(result.record.energy, result.info["timing"]["sampling_ns"] / 1e9, seconds)


def run_dwave_tabu(instance, setting, reads, seed):
    """`length` is the time limit of a read in milliseconds; a read ends at the best-known value."""
    start = perf_counter()
    result = TabuSampler().sample(
        instance.bqm,
        num_reads=reads,
        seed=seed,
        timeout=setting["length"],
        tenure=min(setting["tenure"], instance.units // 4),
        energy_threshold=instance.best_energy - instance.bqm.binary.offset + 1e-6,
    )
    seconds = perf_counter() - start
    return PeerResult(result.record.energy, seconds, seconds)


@cache
def _create_openjij_model(instance):
    spin = instance.spin
    fields = {unit: float(field) for unit, field in spin.linear.items()}
    couplings = {pair: float(coupling) for pair, coupling in spin.quadratic.items()}
    return openjij_peer.create_model(fields, couplings, float(spin.offset), sparse=True)


def run_openjij_annealing(instance, setting, reads, seed):
    options = {"num_sweeps": setting["length"]}
    if setting["range"]:
        options = {"schedule": [[beta, 1] for beta in instance.compute_betas(setting).tolist()]}
    result = openjij_peer.sample(
        _create_openjij_model(instance), num_reads=reads, seed=seed, **options
    )
    return PeerResult(np.array(result.energies), result.sampling_seconds, result.seconds)


ANNEALING = [{"range": fractions} for fractions in RANGES]
# Each peer's function, and its settings apart from the length of a read.
PEERS = {
    "dwave-annealing": (run_dwave_annealing, ANNEALING),
    "dwave-tabu": (run_dwave_tabu, [{"tenure": 20}, {"tenure": 80}]),
    "openjij": (run_openjij_annealing, ANNEALING),
}
