"""Local search by ejection chains: compound moves that cross the barriers of penalty terms.

A move flips a random unit and then repeatedly the cheapest adjacent one, which repairs the
constraints that the first flip broke.
See Glover, "Ejection chains, reference structures and alternating path methods for traveling
salesman problems", Discrete Applied Mathematics 65 (1996), 223-253.
"""

import math

from .._bindings.local_search import LocalSearch, get_link_count
from .._types import States
from .monitor import SearchMonitor
from .operators import Outcome
from .recombination import Recombiner
from .run_queue import Poll, Run

# Work is counted in visits of a unit or a link.
_CYCLES_PER_VISIT = 5
# A few milliseconds between checks of the deadline.
_VISITS_PER_CALL = 1_000_000
# The first run makes this many passes over the graph, plus a fixed number of visits.
_FIRST_RUN_PASSES, _FIRST_RUN_EXTRA_VISITS = 20, 50_000
# The acceptance rates of uphill moves, which successive runs use in turn.
_ACCEPTANCE_RATES = (0.02, 0.005, 0.04)
# Caps `min_cycles_with_penalties`, which grows with units times links.
_MAX_REQUIRED_CYCLES = 1e8


class EjectionChainSearch:
    """Runs of growing length, alternately from the incumbent and from the last round's best state.

    Attributes
    ----------
    min_cycles_with_penalties : float
        The least work on a problem with penalties, where short runs can agree on a wrong state.
    """

    def __init__(self, monitor: SearchMonitor, recombiner: Recombiner) -> None:
        self._monitor, self._recombiner = monitor, recombiner
        machine = monitor.incumbent.machine
        self._visits_per_pass = len(machine) + 2 * get_link_count(machine)
        self._run_count = 0
        self.min_cycles_with_penalties = min(
            400 * len(machine) * self._visits_per_pass, _MAX_REQUIRED_CYCLES
        )

    def estimate_cycles(self) -> float:
        if not self._recombiner.has_time():
            return math.inf
        return self._plan_visits() * _CYCLES_PER_VISIT

    def start(self) -> Run[States, Outcome]:
        monitor, budget = self._monitor, self._monitor.budget
        visits = int(min(self._plan_visits(), budget.cycles_left / _CYCLES_PER_VISIT))
        budget.cycles += visits * _CYCLES_PER_VISIT
        acceptance_rate = _ACCEPTANCE_RATES[self._run_count % len(_ACCEPTANCE_RATES)]
        is_restart = self._run_count % 2 == 1
        self._run_count += 1
        start = self._recombiner.elite_archive[0] if is_restart else monitor.incumbent.state
        seed = int(monitor.context.rng.integers(2**63))

        def compute(poll: Poll) -> States:
            state, best_state = start.copy(), start.copy()
            local_search = LocalSearch(monitor.incumbent.machine)
            local_search.restart_ejection_chains(seed)
            visits_per_call = max(_VISITS_PER_CALL, self._visits_per_pass)
            for visits_left in range(visits, 0, -visits_per_call):
                if monitor.context.time_left <= 0:
                    break
                call_visits = min(visits_left, visits_per_call)
                local_search.run_ejection_chains(state, best_state, acceptance_rate, call_visits)
                poll()
            return best_state

        def finish(best_state: States) -> Outcome:
            state, energy = monitor.descend_and_observe(best_state[None])
            return Outcome(visits * _CYCLES_PER_VISIT, energy, is_restart, states=state[None])

        return Run(compute, finish)

    def _plan_visits(self) -> float:
        first_visits = _FIRST_RUN_PASSES * self._visits_per_pass + _FIRST_RUN_EXTRA_VISITS
        return first_visits * math.pow(1 + self._run_count, 1.5)
