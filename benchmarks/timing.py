"""Times calls in alternation, so that a change of the host's load affects all of them alike."""

import math
from collections.abc import Callable
from time import perf_counter

from openjij_peer import Result


def measure_best_times(
    calls: dict[str, Callable[[], object]],
    rounds: int = 3,
    seconds: float = 0.05,
    max_repeated_seconds: float = math.inf,
) -> dict[str, float]:
    """Return each call's shortest time. In each round a call repeats for `seconds`.

    A call that takes over `max_repeated_seconds` runs once.
    """
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            if max_repeated_seconds < best[name] < math.inf:
                continue
            stop = perf_counter() + seconds
            while (start := perf_counter()) < stop:
                result = call()
                duration = result.seconds if type(result) is Result else perf_counter() - start
                best[name] = min(best[name], duration)
    return best
