"""Times every public function beside its fastest peer, on one thread.

python benchmarks/functions.py [WORD ...] [--sizes tiny usual large] [--rounds N]

Only rows whose area or name contains every word run. Each module `cases_AREA.py` has a function
`generate_rows(size)` that yields its `Row`s, for the size "tiny", "usual" or "large".
"""

import argparse
import importlib
import os
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

from cases import SIZES, Row
from timing import measure_best_times


def measure_row(row: Row, rounds: int) -> tuple[float, str, float]:
    """Our seconds, the fastest peer, and its seconds."""
    calls = row.calls()
    times = measure_best_times(calls, rounds, seconds=0.01, max_repeated_seconds=0.5)
    ours = times.pop("ours")
    peer = min(times, key=times.__getitem__)
    return ours, peer, times[peer] * row.peer_scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()

    print("| area | row | size | ours, ms | peer | times as fast | target |\n" + "|---" * 7 + "|")
    misses, count = [], 0
    for path in sorted(Path(__file__).parent.glob("cases_*.py")):
        area = path.stem.removeprefix("cases_")
        for size in arguments.sizes:
            for row in importlib.import_module(path.stem).generate_rows(size):
                if not all(word in f"{area} {row.name}" for word in arguments.words):
                    continue
                ours, peer, peer_seconds = measure_row(row, arguments.rounds)
                cells = (
                    area,
                    row.name,
                    size,
                    f"{1e3 * ours:.3g}",
                    peer,
                    f"{peer_seconds / ours:.3g}",
                )
                print(line := f"| {' | '.join(cells)} | {row.target_ratio:g} |", flush=True)
                count += 1
                if peer_seconds / ours < row.target_ratio:
                    misses.append((peer_seconds / ours / row.target_ratio, line))
    print(f"\n{len(misses)} of {count} rows miss their target, worst first:")
    print(*(line for _, line in sorted(misses)), sep="\n")


if __name__ == "__main__":
    main()
