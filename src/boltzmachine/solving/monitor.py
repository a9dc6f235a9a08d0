"""Receives the local minima that a search finds, reports progress and applies its budget."""

import math

import numpy as np

from .._types import Floats, States
from .incumbent import Incumbent
from .local_minima import Minima, Minimum, descend_to_local_minima
from .presolve import Reduction
from .results import SolveProgress, convert_to_objective
from .solution_pool import SolutionPool
from .termination import Budget, SearchTerminated
lazy from .._bindings.constraints.constraint_set import ConstraintSet

# Between improvements, progress is reported at this interval, which keeps a bar moving.
REPORT_SECONDS = 0.05


class SearchMonitor:
    """The observer that all operators of one search share.

    Attributes
    ----------
    pool : SolutionPool or None
        None unless several states are to be returned.
    constraints : ConstraintSet or None
        Those of the incumbent's machine.
    is_proved : bool
        Whether the states are proved to be the best, or the constraints to be infeasible.
    """

    def __init__(
        self, reduction: Reduction, budget: Budget, constraints: ConstraintSet | None = None
    ) -> None:
        self.budget, self.context = budget, budget.context
        self.incumbent = Incumbent(reduction, budget.target_energy)
        self.pool: SolutionPool | None = None
        self.constraints, self.is_proved = constraints, len(reduction.reduced) == 0
        self._next_report_time = 0.0

    @property
    def capacity(self) -> int:
        """The number of states to return."""
        return self.pool.capacity if self.pool else 1

    def get_best_states(self) -> States:
        """Return the rows of the pool, or the incumbent alone if it has none."""
        if self.pool and not self.incumbent.violation:
            return self.pool.states
        return self.incumbent.state[None]

    def start_pool(self, capacity: int) -> SolutionPool:
        """Keep the `capacity` best states from now on, starting with the incumbent."""
        incumbent = self.incumbent
        self.pool = SolutionPool(incumbent.machine, capacity)
        if incumbent.history:
            self.pool.add(incumbent.state[None], np.array([incumbent.energy]))
        return self.pool

    def observe(self, states: States, energies: Floats) -> None:
        """Update the incumbent and the pool with these feasible states."""
        best = energies.argmin()
        if energies[best] < self.incumbent.energy:
            self.incumbent.update(states[best], float(energies[best]), self.context.elapsed)
            self._next_report_time = 0
        if self.pool:
            self.pool.add(states, energies)

    def observe_states(self, states: States) -> float:
        """Observe any states, feasible or not, and return the lowest feasible energy."""
        if self.constraints is not None and len(states):
            violations = self.constraints.compute_violations(states > 0).sum(axis=1)
            if violations.all():
                self.incumbent.update_infeasible(states[violations.argmin()], violations.min())
            states = states[violations == 0]
        if not len(states):
            return math.inf
        energies = self.incumbent.machine.energy(states)
        self.observe(states, energies)
        return float(energies.min())

    def descend(self, states: States) -> Minima:
        """Return the local minima below `states`, without regard to constraints."""
        chains = self.incumbent.machine.chains(len(states), initial=states, rng=self.context.rng)
        return descend_to_local_minima(chains, self.context.threads)

    def descend_and_observe(self, states: States) -> Minimum:
        """Observe the local minima below `states`, check termination and return the best."""
        minima = self.descend(states)
        self.observe(*minima)
        self.check_termination()
        return minima.best

    def check_termination(self) -> None:
        """Report progress if it is due, and raise `SearchTerminated` if the search is over."""
        self.poll()
        if self.context.time_left <= 0 or self.budget.is_exhausted:
            raise SearchTerminated

    def poll(self) -> None:
        """The same without the limits, for an operator that paces itself to end within them."""
        context = self.context
        if context.has_listener and self.incumbent.violation < math.inf:
            elapsed = context.elapsed
            if elapsed >= self._next_report_time:
                self._report_progress(elapsed)
        if self.incumbent.reached_target or context.stop_requested:
            raise SearchTerminated

    def _report_progress(self, elapsed: float) -> None:
        context, incumbent = self.context, self.incumbent
        self._next_report_time = elapsed + REPORT_SECONDS
        total = context.time_limit if context.time_limit < math.inf else None
        state = incumbent.postsolve_state()
        energy = math.inf if incumbent.violation else incumbent.compute_original_energy()
        objective = convert_to_objective(incumbent.reduction.original, energy)
        context.report_progress(SolveProgress(elapsed, total, elapsed, state, energy, objective))
