"""Rows for machines with one-hot groups: `anneal`, `Chains`, `learn` and equilibrium.

The baseline is a Gibbs sampler in NumPy, with the burn-in, thinning and AIS step count that our
call chose.
"""

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from cases import SIZES, Row

import boltzmachine as bm

CHAINS, STATES, SWEEPS, CYCLES = 128, 1000, 20, 10
# The AIS baseline runs one step in this many.
STRIDE = 5
OPTIONS = {"threads": 1, "rng": 0}
# The category counts that the sites cycle through, and the fraction of site pairs that are linked.
FAMILIES = {"mixed sizes": ((3, 5, 8, 12), 1.0), "sparse": ((4,), 0.05)}


@cache
def create_potts_machine(family: str, size: str) -> bm.Machine:
    """Random couplings, weak enough for Gibbs chains to mix at T = 1."""
    (category_counts, density), rng = FAMILIES[family], np.random.default_rng(2027)
    site_count = round((12, 40, 126)[SIZES.index(size)] / math.sqrt(density))
    sites = np.arange(site_count).repeat(np.resize(category_counts, site_count))
    is_linked = np.triu(rng.random((site_count, site_count)) < density, 1)
    first, second = np.nonzero(is_linked[sites][:, sites])
    weights = rng.normal(size=len(first)) * 0.7 / math.sqrt(density * site_count)
    machine = bm.Machine.from_links(first, second, weights, rng.normal(size=len(sites)) / 2)
    return machine.replace(groups=[np.flatnonzero(sites == site) for site in range(site_count)])


class NumpyPotts:
    """One group at a time, over all chains at once. States are units x chains of 0 and 1."""

    def __init__(self, machine: bm.Machine, chain_count: int) -> None:
        self.weights = machine.weights.toarray().astype(np.float32)
        self.biases = machine.biases.astype(np.float32)[:, None]
        self.groups = []
        for group in machine.groups:
            neighbours = np.flatnonzero(self.weights[group].any(axis=0))
            if 2 * len(neighbours) > len(machine):
                neighbours = slice(None)
            units = slice(group[0], group[-1] + 1)
            self.groups.append((units, neighbours, self.weights[units][:, neighbours].copy()))
        self.states = np.zeros((len(machine), chain_count), np.float32)
        self.rng = np.random.default_rng(0)

    def run_sweeps(self, betas: list[float]) -> np.ndarray:
        for beta in betas:
            noise = -np.log(self.rng.standard_exponential(self.states.shape, np.float32) + 1e-30)
            noise += beta * self.biases
            for units, neighbours, weights in self.groups:
                scores = beta * (weights @ self.states[neighbours]) + noise[units]
                np.equal(scores, scores.max(axis=0), out=self.states[units])
        return self.states

    def compute_energies(self) -> np.ndarray:
        return -np.einsum("uc,uc->c", self.weights @ self.states / 2 + self.biases, self.states)


def prepare_annealing(machine: bm.Machine, reads: int) -> dict:
    schedule, peer = bm.schedules.geometric(2, 0.1, SWEEPS), NumpyPotts(machine, reads)
    return {
        "ours": partial(bm.anneal, machine, schedule, reads=reads, **OPTIONS),
        "NumPy": lambda: (peer.run_sweeps((1 / schedule).tolist()), peer.compute_energies()),
    }


def prepare_counting(machine: bm.Machine) -> dict:
    peer, counts = NumpyPotts(machine, CHAINS), bm.PairCounts(machine)
    chains = machine.chains(CHAINS, rng=0)

    def count_with_numpy() -> object:
        return sum(peer.run_sweeps([1.0]) @ peer.states.T for _ in range(SWEEPS))

    return {
        "ours": partial(chains.run, np.ones(SWEEPS), counts=counts, threads=1),
        "NumPy": count_with_numpy,
    }


def prepare_sample(machine: bm.Machine) -> dict:
    ours = partial(bm.sample, machine, STATES, exact=False, **OPTIONS)
    diagnostics, peer = ours().diagnostics, NumpyPotts(machine, CHAINS)
    lengths = [diagnostics.burn_in] + [diagnostics.thinning] * (STATES // CHAINS)
    return {
        "ours": ours,
        "NumPy": lambda: [
            (peer.run_sweeps([1.0] * length).astype(np.int8), peer.compute_energies())
            for length in lengths
        ],
    }


def prepare_partition(machine: bm.Machine) -> dict:
    ours = partial(bm.log_partition, machine, tolerance=0.1, exact=False, **OPTIONS)
    diagnostics = ours().diagnostics
    peer = NumpyPotts(machine, diagnostics.chains)
    betas = np.linspace(0, 1, math.ceil(max(diagnostics.rungs) / STRIDE), endpoint=False).tolist()
    return {
        "ours": ours,
        "NumPy": lambda: [(peer.run_sweeps([beta]), peer.compute_energies()) for beta in betas],
    }


def prepare_learning(machine: bm.Machine) -> dict:
    """Plain steps on persistent chains."""
    rows = bm.sample(machine, STATES, rng=0).states
    untrained = machine.replace(link_weights=0 * machine.link_weights)

    def train_with_numpy() -> None:
        peer, data = NumpyPotts(machine, 2 * CHAINS), np.float32(rows)
        is_linked, data_statistics = peer.weights != 0, data.T @ data / len(data)
        for _ in range(CYCLES):
            products = sum(peer.run_sweeps([1.0]) @ peer.states.T for _ in range(4))
            step = 0.01 * is_linked * (data_statistics - products / (8 * CHAINS))
            for units, neighbours, weights in peer.groups:
                weights += step[units][:, neighbours]

    options = {"cycles": CYCLES, "rate": 0.01, "sweeps": 4, "repeats": 1, **OPTIONS}
    return {"ours": partial(bm.learn, untrained, rows, **options), "NumPy": train_with_numpy}


def generate_rows(size: str) -> Iterator[Row]:
    for family in FAMILIES:
        machine = create_potts_machine(family, size)
        for reads in (1, 65, 1000):
            calls = partial(prepare_annealing, machine, reads)
            yield Row(f"anneal, {family}, {reads} reads", calls)
        yield Row(f"Chains with counts, {family}", partial(prepare_counting, machine))
        yield Row(f"learn, {family}", partial(prepare_learning, machine))
        yield Row(f"sample, {family}", partial(prepare_sample, machine))
        calls = partial(prepare_partition, machine)
        yield Row(f"log_partition, {family}", calls, peer_scale=STRIDE)
