"""Times Gibbs sweeps and training of Potts models beside adabmDCA, in CPU seconds on one thread.

ADABMDCA_PYTHON=... OPENBLAS_NUM_THREADS=1 python benchmarks/potts.py DATA [sweeps training]
"""

import argparse
import math
import sys
import warnings
from pathlib import Path
from time import process_time

import numpy as np
from adabmdca_peer import call_worker

import boltzmachine as bm

sys.path.append(str(Path(__file__).parents[1] / "examples"))
lazy import contacts

FAMILIES = {"RF00379": "RF00379.fasta.gz", "PF00014": "PF00014_mgap6.fasta.gz"}
CHAIN_COUNT = 2048
# Of the models whose sweeps are timed.
TRAINING_CYCLES = 100
TIMING_ROUNDS, SWEEPS_PER_ROUND, PEER_SWEEPS_PER_ROUND = 5, 20, 2

TARGET_CORRELATION = 0.95
CYCLE_COUNTS = 50, 60, 80, 100, 150, 200
# The best of eight settings that were tried.
OUR_SETTINGS = {"step": "adam", "rate": 0.04, "l2": 0.005}
# Fresh samples: chains start at random, and are recorded several times after a burn-in.
BURN_IN_SWEEPS, RECORD_COUNT, THINNING = 300, 10, 20
# adabmDCA's time is a multiple of ours at each checkpoint. The last one stops it.
CHECKPOINT_RATIOS = 2, 3, 4, 6, 8, 11, 15, 21
PEER_STEPS_PER_CALL = 20
PEER_SETTINGS = {
    "default": {
        "chain_count": 10_240,
        "sweep_count": 10,
        "learning_rate": 0.01,
        "sampler": "metropolized_gibbs",
    },
    # The best of four settings that were tried.
    "tuned": {
        "chain_count": 512,
        "sweep_count": 2,
        "learning_rate": 0.03,
        "sampler": "metropolis",
    },
}


class Family:
    """An alignment, with its sequence weights and the connected correlations of its letters."""

    def __init__(self, path: Path) -> None:
        self.alignment = contacts.read_fasta(path)
        self.row_weights = contacts.compute_sequence_weights(self.alignment)
        letters, self.codes = np.unique(self.alignment, return_inverse=True)
        self.shape = self.alignment.shape[1], len(letters)
        self.machine = contacts.create_potts_machine(self.alignment)
        self.links = self.machine.links

    def learn_machine(self, cycles: int) -> bm.Machine:
        with warnings.catch_warnings(action="ignore"):
            options = {"sample_weight": self.row_weights, "rng": 0, "threads": 1, **OUR_SETTINGS}
            return bm.learn(self.machine, self.alignment, cycles=cycles, **options).machine

    def compute_correlations(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each pair of letters in different columns, from one-hot rows."""
        weights = (weights / weights.sum()).astype(np.float32)
        centered = states - weights @ states
        return ((centered.T * weights) @ centered)[self.links]

    def encode_rows(self, codes: np.ndarray) -> np.ndarray:
        return np.eye(self.shape[1], dtype=np.int8)[codes].reshape(len(codes), -1)

    def measure_correlation(self, machine: bm.Machine) -> float:
        """The Pearson correlation between fresh samples and the weighted data."""
        chains = machine.chains(CHAIN_COUNT, rng=1)
        chains.run(np.ones(BURN_IN_SWEEPS))
        record = chains.run(np.ones(RECORD_COUNT * THINNING), record=True, every=THINNING)
        states = record.reshape(-1, len(machine))
        actual = self.compute_correlations(states, np.ones(len(states)))
        expected = self.compute_correlations(self.encode_rows(self.codes), self.row_weights)
        return float(np.corrcoef(actual, expected)[0, 1])

    def convert_peer_model(self, biases: np.ndarray, weights: np.ndarray) -> bm.Machine:
        link_weights = weights.reshape(biases.size, -1)[self.links]
        return self.machine.replace(link_weights=link_weights, biases=biases.ravel())


def compare_sweeps(name: str, family: Family) -> None:
    machine = family.learn_machine(TRAINING_CYCLES)
    chains = machine.chains(CHAIN_COUNT, rng=0)
    chains.run(np.ones(BURN_IN_SWEEPS // 3))
    biases = machine.biases.reshape(family.shape)
    weights = machine.weights.toarray().reshape(family.shape * 2)
    call_worker("load_model", biases, weights, chains.states.reshape(-1, *family.shape).argmax(2))
    our_energy, ours, peer = chains.energies.mean(), math.inf, math.inf
    for _ in range(TIMING_ROUNDS):
        start = process_time()
        chains.run(np.ones(SWEEPS_PER_ROUND), threads=1)
        ours = min(ours, (process_time() - start) / SWEEPS_PER_ROUND)
        peer = min(peer, call_worker("run_sweeps", PEER_SWEEPS_PER_ROUND) / PEER_SWEEPS_PER_ROUND)
    scale = 1e9 / (CHAIN_COUNT * family.shape[0])
    peer_energies = machine.energy(family.encode_rows(call_worker("get_codes")))
    print(
        f"{name}: {ours * scale:.1f} ns a site update, adabmDCA {peer * scale:.0f} ns, "
        f"ratio {peer / ours:.1f}; mean energy {our_energy:.1f} before its sweeps, "
        f"{peer_energies.mean():.1f} +- {peer_energies.std() / math.sqrt(CHAIN_COUNT):.1f} after"
    )


def time_learning(family: Family) -> float:
    """Return the seconds of the shortest run that reaches the target correlation."""
    for cycles in CYCLE_COUNTS:
        start = process_time()
        machine = family.learn_machine(cycles)
        seconds = process_time() - start
        correlation = family.measure_correlation(machine)
        print(f"learn, {cycles} cycles: {seconds:.2f} s, correlation {correlation:.4f}", flush=True)
        if correlation >= TARGET_CORRELATION:
            return seconds
    sys.exit(f"learn did not reach a correlation of {TARGET_CORRELATION}")


def time_peer_learning(family: Family, setting: str, our_seconds: float) -> None:
    call_worker("start_training", family.codes, family.row_weights, **PEER_SETTINGS[setting])
    seconds, step_count, failed_ratio = 0.0, 0, 0.0
    for ratio in CHECKPOINT_RATIOS:
        if seconds >= ratio * our_seconds:
            continue
        while seconds < ratio * our_seconds:
            remaining = step_count * (ratio * our_seconds / seconds - 1) if step_count else 1
            next_count = min(math.ceil(remaining), PEER_STEPS_PER_CALL)
            duration, biases, weights = call_worker("run_training", next_count)
            seconds, step_count = seconds + duration, step_count + next_count
        correlation = family.measure_correlation(family.convert_peer_model(biases, weights))
        print(
            f"adabmDCA, {setting}, {step_count} steps: {seconds:.1f} s, "
            f"correlation {correlation:.4f}",
            flush=True,
        )
        if correlation >= TARGET_CORRELATION:
            print(f"ratio, {setting}: between {failed_ratio:.1f} and {seconds / our_seconds:.1f}")
            return
        failed_ratio = seconds / our_seconds
    print(f"ratio, {setting}: over {failed_ratio:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the directory that contains categorical/")
    parser.add_argument("sections", nargs="*", choices=["sweeps", "training"])
    arguments = parser.parse_args()
    sections = arguments.sections or ["sweeps", "training"]
    directory = arguments.data / "categorical"
    if "sweeps" in sections:
        for name, file_name in FAMILIES.items():
            compare_sweeps(name, Family(directory / file_name))
    if "training" in sections:
        family = Family(directory / FAMILIES["RF00379"])
        our_seconds = time_learning(family)
        for setting in PEER_SETTINGS:
            time_peer_learning(family, setting, our_seconds)


if __name__ == "__main__":
    main()
