"""The limits and the target of a search, and the exception that ends it."""

import math
from dataclasses import dataclass

from .._runtime.context import RunContext
from .results import SolveProgress

# The manual allows an overrun of 5% or 20 ms. Plans use half of it, since costs are estimates.
_OVERRUN_FRACTION = 0.025
_MIN_OVERRUN_SECONDS = 0.01
# Presolve may take this fraction of the time limit, so that most is left for the search.
_PRESOLVE_FRACTION = 1 / 8
_MIN_PRESOLVE_SECONDS = 0.005
# The estimated cost of a pass over the links with random memory access.
_SECONDS_PER_LINK = 5e-8


class SearchTerminated(Exception):
    """Unwinds a search at its target, at its deadline, on stagnation or at a callback's request."""


@dataclass(slots=True)
class Budget:
    """The termination criteria of one search.

    Attributes
    ----------
    context : RunContext
        Holds the deadline.
    target_energy : float
        The highest energy that reaches the target; minus infinity without a target.
    use_full_time_limit : bool
        If false, the search also ends on stagnation, unless `max_sweeps` is finite.
    max_sweeps : float
        The limit on work, in sweeps of the search that calls `set_sweep_cycles`.
    cycles : float
        The estimated work of the runs that have started.
    has_pending_runs : bool
        Whether some of those have not finished.
    """

    context: RunContext[SolveProgress]
    target_energy: float = -math.inf
    use_full_time_limit: bool = False
    max_sweeps: float = math.inf
    cycles: float = 0.0
    sweep_cycles: float = 1.0
    has_pending_runs: bool = False

    @property
    def cycles_left(self) -> float:
        return self.max_sweeps * self.sweep_cycles - self.cycles

    @property
    def is_exhausted(self) -> bool:
        return self.cycles_left <= 0 and not self.has_pending_runs

    @property
    def ends_on_stagnation(self) -> bool:
        return not self.use_full_time_limit and self.max_sweeps == math.inf

    @property
    def allowed_overrun(self) -> float:
        """The seconds past the deadline for which work may be planned."""
        return max(_OVERRUN_FRACTION * self.context.deadline, _MIN_OVERRUN_SECONDS)

    def set_sweep_cycles(self, sweep_cycles: float) -> None:
        """Set the cost of a sweep. The work so far keeps its number of sweeps."""
        self.cycles *= sweep_cycles / self.sweep_cycles
        self.sweep_cycles = sweep_cycles

    def allows_link_pass(self, link_count: int) -> bool:
        """Whether an uninterruptible pass over `link_count` links may start."""
        seconds = link_count * _SECONDS_PER_LINK
        return self.context.time_left > max(0, seconds - self.allowed_overrun)

    def allows_presolve(self, link_count: int) -> bool:
        """Whether presolve may continue and then build a machine with `link_count` links."""
        max_seconds = max(_PRESOLVE_FRACTION * self.context.deadline, _MIN_PRESOLVE_SECONDS)
        return self.context.elapsed + link_count * _SECONDS_PER_LINK < max_seconds


def compute_energy_tolerance(energy: float) -> float:
    """Return the difference that summing the terms of `energy` in another order may cause.

    The relative bound is capped, so that large penalties do not hide small real costs.
    """
    return max(8 * math.ulp(energy), min(1e-13 * abs(energy), 1e-6))
