"""Rows for `solve`, its command and the dimod classes.

For equal quality, `solve` is given as its target the lowest energy in the peer's few reads.
With a clamp, the time to condition the model is not counted for the peer.
"""

import subprocess
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import FAMILIES, LEVEL, Row, condition_on_most_units, create_machine
from dwave.samplers import SimulatedAnnealingSampler as Original

import boltzmachine as bm
from boltzmachine.dimod import BoltzmannSolver, SimulatedAnnealingSampler

SWEEPS = 100
# The peer runs one read after another, so a few reads stand for many.
PEER_READS = 30
PEER_SEARCH = {"num_reads": 3, "seed": 0}
PEER_SCRIPT = f"""
import sys
from dimod.serialization import coo
from dwave.samplers import SimulatedAnnealingSampler
model = coo.load(open(sys.argv[1]))
print(SimulatedAnnealingSampler().sample(model, **{PEER_SEARCH}).first.energy)
"""


@cache
def convert_to_bqm(machine: bm.Machine) -> object:
    return machine.to_bqm()


def prepare_sampling(machine: bm.Machine, reads: int, peer_reads: int, **options: object) -> dict:
    model, options = convert_to_bqm(machine), {"num_sweeps": SWEEPS, **options}
    return {
        "ours": partial(SimulatedAnnealingSampler().sample, model, num_reads=reads, **options),
        "dwave-samplers": partial(Original().sample, model, num_reads=peer_reads, **options),
    }


def prepare_search(machine: bm.Machine, interface: str) -> dict:
    model = convert_to_bqm(condition_on_most_units(machine) if interface == "clamped" else machine)
    clamp = {unit: 1 for unit in range(len(machine)) if unit % 10 and interface == "clamped"}

    def run_peer() -> float:
        return Original().sample(model, **PEER_SEARCH).first.energy

    min_energy = run_peer()
    options = {
        "target": min_energy + 1e-9 * abs(min_energy),
        "clamp": clamp or None,
        "rng": 0,
        "threads": 1,
    }
    assert bm.solve(machine, **options).reached_target
    if interface == "dimod":
        return {
            "ours": partial(BoltzmannSolver().sample, model, **options),
            "dwave-samplers": run_peer,
        }
    return {"ours": partial(bm.solve, machine, **options), "dwave-samplers": run_peer}


def prepare_commands(machine: bm.Machine, path: Path) -> dict:
    bm.write(machine, path, format="coo")
    run = partial(subprocess.run, check=True, capture_output=True)
    peer = partial(run, [sys.executable, "-c", PEER_SCRIPT, path])
    options = [f"--target={float(peer().stdout)}", "--seed=0", "--threads=1"]
    ours = partial(run, [sys.executable, "-m", "boltzmachine", "solve", path, *options])
    return {"ours": ours, "dwave-samplers": peer}


def generate_rows(size: str) -> Iterator[Row]:
    for family in FAMILIES:
        machine = create_machine(family, size)
        for reads in (1, 3, 65, 1000):
            peer_reads = reads if size == "tiny" else min(reads, PEER_READS)
            calls = partial(prepare_sampling, machine, reads, peer_reads)
            yield Row(
                f"dimod annealer, {family}, {reads} reads", calls, peer_scale=reads / peer_reads
            )
        calls = partial(prepare_sampling, machine, 10, 10, randomize_order=True)
        yield Row(f"dimod annealer, {family}, random order", calls)
        for interface in ("Python", "clamped", "dimod"):
            yield Row(f"solve, {family}, {interface}", partial(prepare_search, machine, interface))
    with TemporaryDirectory() as directory:
        calls = partial(
            prepare_commands, create_machine("hubs", size), Path(directory) / "hubs.coo"
        )
        yield Row("command solve", calls, LEVEL)
