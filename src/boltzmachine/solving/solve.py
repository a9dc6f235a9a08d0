"""`solve`: validates its arguments, presolves the machine and searches the reduced problem."""

import math
from collections.abc import Callable
from contextlib import suppress
lazy from concurrent.futures import Executor

import numpy as np

from .._bindings.arguments import EncodedStates, encode_partial_states, validate_count
from .._bindings.chains import BLOCK
from .._bindings.machine import Machine
from .._runtime.context import RunContext
from .._runtime.validation import parse_partial_states, validate_machine, validate_number
from .._types import MISSING, PartialStates, Seed, States, UnitValues
from .local_minima import descend_to_local_minima, enumerate_lowest_states
from .monitor import SearchMonitor
from .postsolve import build_solution
from .presolve import Reduction, split_constraints
from .results import NoFeasibleSolution, Solution, SolveInterrupted, SolveProgress
from .search import start_search
from .solution_pool import SolutionPool
from .termination import Budget, SearchTerminated, compute_energy_tolerance
lazy from .._bindings.constraints.constraint_set import ConstraintSet
lazy from .._runtime.executors import validate_executor
lazy from .constrained.propagation import propagate_bounds
lazy from .constrained.search import MAX_ENUMERATED_UNITS
lazy from .distributed import search_on_executor

# Enumerating 65,536 states takes milliseconds.
_MAX_LISTED_UNITS = 16
# Once infeasibility is proved, this much work goes into reducing the violation.
_SWEEPS_IF_INFEASIBLE = 1000


def solve(
    machine: Machine,
    *,
    time_limit: float | None = None,
    sweeps: int | None = None,
    target: float | None = None,
    clamp: UnitValues | None = None,
    initial: UnitValues | None = None,
    keep: int = 1,
    rng: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
    callback: Callable[[SolveProgress], object] | None = None,
    executor: Executor | None = None,
) -> Solution:
    """Search for the machine's lowest-energy state. There are no parameters to tune.

    Presolve removes units exactly, and a memetic algorithm searches the rest. If the machine has
    groups or constraints, the result satisfies them, and no penalty needs to be chosen.

    Parameters
    ----------
    machine : Machine
    time_limit : float, optional
        Search for this many seconds. Without it, the search ends when it stagnates.
    sweeps : int, optional
        Search for the estimated work of this many sweeps. Unlike a time limit, this repeats with
        the seed. With both, the search ends at whichever comes first.
    target : float, optional
        Stop at an objective at least as good. Without a time limit the search then tolerates far
        longer stagnation, but still ends if the target is unreachable.
    clamp : mapping or array, optional
        Units that keep a value. In an array, NaN marks a free unit.
    initial : mapping or array, optional
        A state, or rows of states, to start from. The result is never worse than a feasible one.
    keep : int
        How many of the best distinct states to return.
    rng : int or numpy.random.Generator, optional
        Without a time limit or an executor, a seed fixes the result for any number of threads.
    threads : int, optional
        By default the usable cores, once the search has taken tens of milliseconds; with an
        executor, one per task.
    progress : bool, optional
        By default a bar appears on a terminal after a second.
    callback : callable, optional
        Receives a `SolveProgress` after each improvement and about every 50 ms. Returning true
        stops the search.
    executor : concurrent.futures.Executor, optional
        Each of its workers runs searches, and their results are recombined.

    Returns
    -------
    Solution
        Its state is a local minimum: no feasible flip of one free unit improves it.

    Raises
    ------
    NoFeasibleSolution
        If no state was found that satisfies the constraints. It names those that fail.
    SolveInterrupted
        On Ctrl-C. It is a `KeyboardInterrupt` whose `solution` holds the best states so far.

    Examples
    --------
    >>> solution = solve(Machine.from_qubo({("a", "a"): -1, ("b", "b"): -2, ("a", "b"): 3}))
    >>> solution.objective, solution.assignment
    (-2.0, {'a': 0, 'b': 1})
    """
    validate_machine(machine, allow_constraints=True)
    context = RunContext(
        "solve",
        "s",
        time_limit=time_limit,
        rng=rng,
        threads=threads,
        progress=progress,
        callback=callback,
    )
    # Seeding costs a fifth of a tiny solve, which may never draw. Other values may be invalid.
    if not (rng is None or (type(rng) is int and rng >= 0)):
        np.random.default_rng(rng)
    return solve_in_context(
        machine,
        context,
        sweeps=sweeps,
        target=target,
        clamp=clamp,
        initial=initial,
        keep=keep,
        executor=executor,
    )


def solve_in_context(
    machine: Machine,
    context: RunContext[SolveProgress],
    *,
    sweeps: int | None = None,
    target: float | None = None,
    clamp: UnitValues | None = None,
    initial: UnitValues | None = None,
    keep: int = 1,
    executor: Executor | None = None,
    only_local_minima: bool = False,
) -> Solution:
    """Run `solve` in a context whose clock has already started.

    With `only_local_minima`, the `keep` states are local minima, not their neighbours.
    """
    budget = Budget(context, _parse_target(machine, target), context.has_time_limit)
    keep = validate_count(keep, "keep", 1)
    if executor is not None:
        validate_executor(executor)
    clamp_row = None if clamp is None else parse_partial_states(machine, clamp, "clamp")[0]
    if sweeps is not None:
        budget.max_sweeps = validate_count(sweeps, "sweeps", 0)
    objective, constraints = split_constraints(machine)
    initial_states = _parse_initial_states(machine, objective, initial, context)

    if constraints is None:
        monitor = SearchMonitor(Reduction(machine, clamp_row, budget), budget)
    else:
        monitor = _presolve_constrained(objective, constraints, clamp_row, budget)
    with context:
        try:
            if keep == 1:
                _search(monitor, initial_states, executor)
            else:
                if monitor.incumbent.reduction.used_rules:
                    # Reduction rules preserve the best state, but not the next best.
                    _search_for_half_budget(monitor, initial_states, executor)
                    monitor.incumbent.set_reduction(Reduction(machine, clamp_row, None))
                _fill_pool(monitor, keep, initial_states, executor, only_local_minima)
        except KeyboardInterrupt:
            if not monitor.incumbent.history:
                raise
            raise SolveInterrupted(build_solution(monitor, machine.encoding)) from None
    solution = build_solution(monitor, machine.encoding)
    if solution.violations:
        raise NoFeasibleSolution(solution, monitor.is_proved)
    return solution


def _presolve_constrained(
    objective: Machine, constraints: ConstraintSet, clamp: PartialStates | None, budget: Budget
) -> SearchMonitor:
    """Remove the clamped units and those that the constraints then force."""
    if clamp is None:
        clamp = np.full(len(objective), MISSING, np.int8)
    is_infeasible = False
    # Enumeration finds the least violating state, which need not have the forced values.
    if np.count_nonzero(clamp == MISSING) > MAX_ENUMERATED_UNITS:
        implied = propagate_bounds(constraints, clamp)
        clamp, is_infeasible = (clamp, True) if implied is None else (implied, False)
    if (clamp == MISSING).all():
        monitor = SearchMonitor(Reduction(objective, None, None), budget, constraints)
    else:
        reduction = Reduction(objective, clamp, None)
        monitor = SearchMonitor(reduction, budget, constraints.condition(clamp))
    if is_infeasible:
        monitor.is_proved = True
        budget.max_sweeps = min(budget.max_sweeps, _SWEEPS_IF_INFEASIBLE)
    return monitor


def _fill_pool(
    monitor: SearchMonitor,
    capacity: int,
    initial_states: States | None,
    executor: Executor | None,
    only_local_minima: bool,
) -> None:
    pool, machine = monitor.start_pool(capacity), monitor.incumbent.machine
    if monitor.constraints is not None:  # Its chains keep the best states that they visit.
        _search(monitor, initial_states, executor)
    elif 0 < len(machine) <= _MAX_LISTED_UNITS:
        monitor.observe(*enumerate_lowest_states(machine, capacity, only_local_minima))
        monitor.is_proved = True
    else:
        _search(monitor, initial_states, executor)
        if only_local_minima:
            _fill_pool_with_local_minima(monitor, pool)
        else:
            pool.expand_neighbors(monitor.context)


def _search(
    monitor: SearchMonitor, initial_states: States | None, executor: Executor | None
) -> None:
    if initial_states is not None:
        initial_states = monitor.incumbent.reduction.restrict_states(initial_states)
    with suppress(SearchTerminated):
        search = start_search(monitor, initial_states)
        if executor is None:
            search.run()
        else:
            search_on_executor(search, executor)


def _search_for_half_budget(
    monitor: SearchMonitor, initial_states: States | None, executor: Executor | None
) -> None:
    """Search for half of the time and the sweeps or, if those are infinite, until stagnation."""
    context, budget = monitor.context, monitor.budget
    context.deadline = context.time_limit / 2
    budget.use_full_time_limit = context.time_limit < math.inf
    budget.max_sweeps /= 2
    _search(monitor, initial_states, executor)
    budget.max_sweeps *= 2
    context.deadline, budget.use_full_time_limit = context.time_limit, context.has_time_limit


def _fill_pool_with_local_minima(monitor: SearchMonitor, pool: SolutionPool) -> None:
    """Descend from random states until the pool is full or a block finds nothing new.

    Annealing may reach only the few lowest minima, or end early at the target.
    """
    context, machine = monitor.context, monitor.incumbent.machine
    while not pool.is_full and not context.should_stop:
        count_before = pool.insertion_count
        chains = machine.chains(BLOCK, rng=context.rng)
        monitor.observe(*descend_to_local_minima(chains, context.threads))
        if pool.insertion_count == count_before:
            return


def _parse_target(machine: Machine, target: float | None) -> float:
    """Return the highest energy that reaches the objective `target`."""
    if target is None:
        return -math.inf
    energy = validate_number(target, "target") * (-1 if machine.sense == "max" else 1)
    if not math.isfinite(energy):
        return energy
    # The offset is added once, after the sum whose rounding the tolerance covers.
    return energy + compute_energy_tolerance(energy - machine.coefficients()[2])


def _parse_initial_states(
    machine: Machine,
    objective: Machine,
    initial: UnitValues | None,
    context: RunContext[SolveProgress],
) -> States | None:
    """Return complete states. Units that `initial` omits get random values."""
    if initial is None:
        return None
    rows = encode_partial_states(machine, initial, "initial")
    if not len(rows):
        return None
    return objective.chains(len(rows), initial=EncodedStates(rows), rng=context.rng).states
