"""The operators that anneal a population of chains and recombine its local minima."""

import math

import numpy as np

from .._bindings.flip_costs import FlipCostHistogram
from .annealing_rounds import AnnealingRounds, RoundResult
from .local_minima import Minimum
from .monitor import SearchMonitor
from .operators import Outcome
from .presolve import Reduction
from .recombination import Recombiner
from .run_queue import Run
from .variable_fixing import fix_persistent_units

# The Python overhead of a round.
ROUND_CYCLES = 4e5
# The expected range of 64 normal variates, in standard deviations.
_EXPECTED_RANGE = 4.7
# A round reserves the time of the last recombination with this margin, up to a fraction of the
# time that is left.
_RESERVE_FACTOR, _MAX_RESERVED_FRACTION = 1.3, 0.25


class Generations:
    """Runs a round of annealing and then recombination: what the three operators below share."""

    def __init__(
        self, monitor: SearchMonitor, histogram: FlipCostHistogram, descent_seconds: float
    ):
        self.monitor, self._descent_seconds = monitor, descent_seconds
        self.rounds = AnnealingRounds(monitor.incumbent.machine, histogram, monitor)
        self.recombiner = Recombiner(monitor)
        self._reserve_time(0)

    def estimate_cycles(self, *, with_selection: bool) -> float:
        sweeps = self.rounds.plan_sweeps(with_selection=with_selection)
        return sweeps * self.rounds.sweep_cycles + ROUND_CYCLES

    def recombine(self, result: RoundResult) -> Minimum:
        """Observe the population of a round, and return its offspring."""
        monitor = self.monitor
        monitor.observe(*result.population)
        monitor.check_termination()
        start_time = monitor.context.elapsed
        best = self.recombiner.recombine_population(result.population, result.cycles + ROUND_CYCLES)
        self._reserve_time(_RESERVE_FACTOR * (monitor.context.elapsed - start_time))
        return best

    def _reserve_time(self, seconds: float) -> None:
        """Make rounds leave `seconds` for recombination, and at least the time of one descent."""
        seconds = min(seconds, _MAX_RESERVED_FRACTION * self.monitor.context.time_left)
        min_seconds = self._descent_seconds - self.monitor.budget.allowed_overrun
        self.rounds.reserved_seconds = max(seconds, min_seconds)


class IndependentRestart:
    """Anneals without selection, which keeps the diversity that crossover and variable fixing need.

    It runs only while one of those two applies, or while `is_requested`.

    Attributes
    ----------
    has_penalty_structure : bool
        Whether local minima differ by little relative to the temperature, which follows the flip
        costs. Penalties have that effect.
    is_requested : bool
        Whether the stagnation criterion needs independent chains.
    """

    def __init__(self, generations: Generations) -> None:
        self._generations = generations
        self._is_applicable, self.has_penalty_structure = True, False
        self.is_requested = False

    def estimate_cycles(self) -> float:
        if not (self._is_applicable or self.is_requested):
            return math.inf
        return self._generations.estimate_cycles(with_selection=False)

    def start(self) -> Run[RoundResult, Outcome]:
        return Run(self._generations.rounds.start_round(with_selection=False), self._finish)

    def _finish(self, result: RoundResult) -> Outcome:
        monitor, rounds = self._generations.monitor, self._generations.rounds
        population, cycles = result
        best = self._generations.recombine(result)
        if rounds.has_time() and (
            subproblem := fix_persistent_units(population.states, monitor.incumbent, monitor.budget)
        ):
            cycles += self._anneal_subproblem(subproblem, cycles)
        else:
            energies = np.sort(population.energies)
            energy_std = (energies[-1] - energies[0]) / _EXPECTED_RANGE
            self._is_applicable = energies[0] - best.energy >= energy_std > 0
            quartile_gap = energies[len(energies) // 4] - energies[0]
            self.has_penalty_structure |= bool(0 < quartile_gap < 2 * rounds.typical_temperature)
        states = population.states[population.energies <= best.energy + monitor.incumbent.tolerance]
        states = states if len(states) else best.state[None]
        return Outcome(cycles + ROUND_CYCLES, best.energy, is_restart=True, states=states)

    def _anneal_subproblem(self, subproblem: Reduction, max_cycles: float) -> float:
        """Anneal until a round repeats the best energy or `max_cycles` pass; return the cycles."""
        machine, monitor = subproblem.reduced, self._generations.monitor
        histogram = FlipCostHistogram(machine)
        if not len(machine):
            monitor.descend_and_observe(subproblem.postsolve(histogram.local_minimum[None]))
            return 0
        rounds = AnnealingRounds(machine, histogram, monitor)
        total_cycles, best_energy = 0.0, math.inf
        while total_cycles < max_cycles and rounds.has_time():
            population, cycles = rounds.start_round(with_selection=True)(monitor.poll)
            total_cycles += cycles
            states = subproblem.postsolve(population.best.state[None])
            energy = monitor.descend_and_observe(states).energy
            if energy == best_energy:
                break
            best_energy = min(best_energy, energy)
        return total_cycles


class SelectionRestart:
    """Anneals from random states with truncation selection."""

    def __init__(self, generations: Generations) -> None:
        self._generations = generations

    def estimate_cycles(self) -> float:
        return self._generations.estimate_cycles(with_selection=True)

    def start(self) -> Run[RoundResult, Outcome]:
        return Run(self._generations.rounds.start_round(with_selection=True), self._finish)

    def _finish(self, result: RoundResult) -> Outcome:
        state, energy = self._generations.recombine(result)
        return Outcome(result.cycles + ROUND_CYCLES, energy, is_restart=True, states=state[None])


class Reheat:
    """Anneals from the incumbent, at an intermediate temperature, with truncation selection."""

    def __init__(self, generations: Generations, *, has_warm_start: bool) -> None:
        self._generations, self._has_warm_start = generations, has_warm_start

    def estimate_cycles(self) -> float:
        # The final round is far longer than those that found the incumbent, so it starts afresh.
        rounds = self._generations.rounds
        if rounds.is_final_round(with_selection=True) and not self._has_warm_start:
            return math.inf
        return self._generations.estimate_cycles(with_selection=True)

    def start(self) -> Run[RoundResult, Outcome]:
        self._has_warm_start = False
        rounds, state = self._generations.rounds, self._generations.monitor.incumbent.state
        return Run(rounds.start_round(with_selection=True, initial_state=state), self._finish)

    def _finish(self, result: RoundResult) -> Outcome:
        return Outcome(result.cycles + ROUND_CYCLES, self._generations.recombine(result).energy)
