"""Recombination of several parents by renormalisation.

Linked units whose relative orientation is the same in all parents merge into one block spin. The
machine of the block spins is much smaller, and contains every parent. See Houdayer and Martin,
"Renormalization for discrete optimization", Physical Review Letters 83 (1999), 1030-1033. Here the
smaller machine is annealed.
"""

import math
from functools import partial

import numpy as np

from .._bindings.flip_costs import FlipCostHistogram
from .._bindings.local_search import get_link_count
from .._bindings.machine import Machine
from .._runtime.sweeps import CYCLES_PER_SECOND
from .._types import Indices, States
from .annealing_operators import ROUND_CYCLES, Generations
from .annealing_rounds import AnnealingRounds, RoundResult
from .operators import Outcome
from .run_queue import Run

# Successive runs use these numbers of parents in turn. More give more blocks, and so a better
# optimum that is harder to find.
_PARENT_COUNTS = (5, 9, 3, 7)
# An estimate for the contraction and the crossovers of a run, which are NumPy calls.
_CYCLES_PER_LINK = 800
# This many of the best annealed states are crossed with one another and with the incumbent.
_OFFSPRING_COUNT = 32
# The first anneals have the length of the round after this many, and later ones grow likewise.
_SKIPPED_ROUND_COUNT = 3
# Gains were measured only on sparse graphs, and a run makes several copies of the links.
_MAX_MEAN_DEGREE = 12


class Contraction:
    """The machine of the block spins of `parents`. All blocks at +1 are the first parent."""

    def __init__(self, machine: Machine, parents: States) -> None:
        self._domain = np.array(machine.domain, np.int8)
        self._signs = signs = np.where(parents[0] > 0, np.int8(1), np.int8(-1))
        # Bit k of a unit's pattern says whether parent k differs from the first there.
        patterns = (1 << np.arange(len(parents))) @ (parents != parents[0])
        first, second = machine.links
        is_rigid = patterns[first] == patterns[second]
        self._blocks = blocks = _label_components(len(machine), first[is_rigid], second[is_rigid])
        couplings, fields, _ = machine.coefficients("spin")
        first, second = first[~is_rigid], second[~is_rigid]
        couplings = couplings[~is_rigid] * signs[first] * signs[second]
        fields = np.bincount(blocks, fields * signs)
        offset = float(machine.energy(parents[0])) + couplings.sum() + fields.sum()
        self.machine = Machine.from_links(
            blocks[first], blocks[second], couplings, fields, offset=offset, form="spin"
        )

    def expand_states(self, states: States) -> States:
        """Return the rows of the original machine for these rows of block spins."""
        rows: States = self._domain.take(states.take(self._blocks, axis=1) == self._signs)
        return rows


def _label_components(unit_count: int, first: Indices, second: Indices) -> Indices:
    """Number the connected components from 0, by hooking roots and pointer jumping."""
    roots = np.arange(unit_count)
    while len(first):
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(jumped := roots[roots], roots):
            roots = jumped
        first, second = roots[first], roots[second]
        is_open = first != second
        first, second = first[is_open], second[is_open]
    numbers: Indices = np.cumsum(roots == np.arange(unit_count)) - 1
    return numbers[roots]


class Renormalization:
    """Anneals the block spins of the incumbent and the best states of recent rounds."""

    def __init__(self, generations: Generations) -> None:
        self._generations, self._monitor = generations, generations.monitor
        link_count = get_link_count(self._monitor.incumbent.machine)
        self._overhead_cycles = _CYCLES_PER_LINK * link_count + 2 * ROUND_CYCLES
        self._is_sparse = 2 * link_count <= _MAX_MEAN_DEGREE * len(self._monitor.incumbent.machine)
        self._anneal_cycles, self._run_count = 0.0, 0

    def estimate_cycles(self) -> float:
        has_parents = len(self._generations.recombiner.elite_archive) >= 2
        # The contraction is not interruptible.
        has_time = self._monitor.context.time_left * CYCLES_PER_SECOND > 2 * self._overhead_cycles
        if not (self._is_sparse and has_parents and has_time):
            return math.inf
        return self._overhead_cycles + self._anneal_cycles

    def start(self) -> Run[RoundResult, Outcome]:
        monitor, archive = self._monitor, self._generations.recombiner.elite_archive
        pass_count, index = divmod(self._run_count, len(_PARENT_COUNTS))
        self._run_count += 1
        parents = np.array([monitor.incumbent.state, *archive][: _PARENT_COUNTS[index]])
        contraction = Contraction(monitor.incumbent.machine, parents)
        machine = contraction.machine
        rounds = AnnealingRounds(machine, FlipCostHistogram(machine), monitor)
        rounds.skip_plain_rounds(_SKIPPED_ROUND_COUNT + pass_count)
        return Run(rounds.start_round(with_selection=False), partial(self._finish, contraction))

    def _finish(self, contraction: Contraction, result: RoundResult) -> Outcome:
        states, energies = result.population
        best_states = states[energies.argsort(kind="stable")[:_OFFSPRING_COUNT]]
        self._generations.recombiner.merge_offspring(contraction.expand_states(best_states))
        self._anneal_cycles = result.cycles
        self._monitor.budget.cycles += self._overhead_cycles
        return Outcome(self._overhead_cycles + result.cycles)
