"""Rows for constrained problems, through Python, dimod and the command.

The peer is dwave-samplers' annealer on dimod's penalty model, whose conversion is not timed. For
equal quality, `solve` is given as its target the best feasible objective of the peer's reads, and
needs only a feasible state where the peer finds none.
"""

import io
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import dimod
import numpy as np
from cases import LEVEL, SIZES, Row
from dwave.samplers import SimulatedAnnealingSampler

import boltzmachine as bm
from boltzmachine.cli import main
from boltzmachine.dimod import BoltzmannSolver

DIRECTORY = tempfile.TemporaryDirectory()
FILE = Path(DIRECTORY.name, "problem.lp")
FAMILIES = "selection", "placement"
HOST_COUNT = 5
PEER_SEARCH = {"num_reads": 3, "seed": 0}


@cache
def create_cqm(family: str, size: str) -> dimod.ConstrainedQuadraticModel:
    """Select a fifth of the items within a budget, or place linked tasks on hosts of a capacity."""
    rng, scale, cqm = np.random.default_rng(2027), SIZES.index(size), dimod.CQM()
    if family == "selection":
        count = (15, 150, 475)[scale]
        names = [f"x{k}" for k in range(count)]
        pairs = zip(combinations(names, 2), rng.integers(-9, 10, count**2).tolist(), strict=False)
        cqm.set_objective(dimod.BQM({}, dict(pairs), 0, "BINARY"))
        cqm.add_constraint([(name, 1) for name in names], "==", count // 5)
        cqm.add_constraint(
            zip(names, rng.integers(1, 10, count).tolist(), strict=True), "<=", count
        )
        return cqm
    count, objective = (5, 40, 400)[scale], dimod.BQM("BINARY")
    names = [[f"x{task}_{host}" for host in range(HOST_COUNT)] for task in range(count)]
    for task_names in names:
        objective.add_linear_from((name, int(rng.integers(9))) for name in task_names)
    for first, second in rng.integers(count, size=(3 * count, 2)):
        if first != second:
            for u, v in zip(names[first], names[second], strict=True):
                objective.add_quadratic(u, v, -5)
    cqm.set_objective(objective)
    for task_names in names:
        cqm.add_discrete(task_names)
    loads = rng.integers(1, 6, count).tolist()
    for host_names in zip(*names, strict=True):
        capacity = 5 + sum(loads) * 11 // (10 * HOST_COUNT)
        cqm.add_constraint(zip(host_names, loads, strict=True), "<=", capacity)
    return cqm


@cache
def prepare_peer(family: str, size: str) -> tuple[partial, float]:
    """Return the peer's call, and the target that its result sets."""
    cqm = create_cqm(family, size)
    bqm, invert = dimod.cqm_to_bqm(cqm)
    run_peer = partial(SimulatedAnnealingSampler().sample, bqm, **PEER_SEARCH)
    samples = [invert(sample) for sample in run_peer()]
    objectives = [cqm.objective.energy(s) for s in samples if cqm.check_feasible(s)]
    return run_peer, float(min(objectives, default=1e9))


def prepare_search(family: str, size: str, interface: str) -> dict:
    cqm, (run_peer, target) = create_cqm(family, size), prepare_peer(family, size)
    options = {"target": target, "rng": 0, "threads": 1}
    machine = bm.Machine.from_cqm(cqm)
    assert bm.solve(machine, **options).reached_target
    if interface == "Python":
        return {"ours": partial(bm.solve, machine, **options), "dwave-samplers": run_peer}

    def convert_and_sample(model: dimod.ConstrainedQuadraticModel) -> object:
        return SimulatedAnnealingSampler().sample(dimod.cqm_to_bqm(model)[0], **PEER_SEARCH)

    if interface == "sample_cqm":
        return {
            "ours": partial(BoltzmannSolver().sample_cqm, cqm, **options),
            "dwave-samplers": partial(convert_and_sample, cqm),
        }
    FILE.write_text(dimod.lp.dumps(cqm))

    def run_command() -> None:
        with redirect_stdout(io.StringIO()):
            assert main(["solve", str(FILE), f"--target={target}", "--seed=0", "--threads=1"]) == 0

    return {
        "ours": run_command,
        "dwave-samplers": lambda: convert_and_sample(dimod.lp.load(str(FILE))),
    }


def prepare_discrete_search(size: str) -> dict:
    """The peer anneals the same model with a penalty for each variable's one-hot constraint."""
    rng, dqm = np.random.default_rng(2027), dimod.DiscreteQuadraticModel()
    count, bqm = (5, 100, 1000)[SIZES.index(size)], dimod.BQM("BINARY")
    for variable in range(count):
        dqm.add_variable(4, variable)
        bqm.add_linear_equality_constraint([((variable, case), 1) for case in range(4)], 20, -1)
    for u, v in {tuple(sorted(pair)) for pair in rng.integers(count, size=(3 * count, 2)).tolist()}:
        if u != v:
            dqm.set_quadratic(u, v, costs := rng.normal(size=(4, 4)))
            bqm.add_quadratic_from(((u, i), (v, j), cost) for (i, j), cost in np.ndenumerate(costs))
    run_peer = partial(SimulatedAnnealingSampler().sample, bqm, **PEER_SEARCH)
    best = run_peer().first
    options = {"target": best.energy + 1e-6, "rng": 0, "threads": 1}
    return {
        "ours": partial(BoltzmannSolver().sample_dqm, dqm, **options),
        "dwave-samplers": run_peer,
    }


def prepare_conversion(family: str, size: str) -> dict:
    cqm = create_cqm(family, size)
    return {"ours": partial(bm.Machine.from_cqm, cqm), "cqm_to_bqm": partial(dimod.cqm_to_bqm, cqm)}


def prepare_reading(family: str, size: str) -> dict:
    FILE.write_text(dimod.lp.dumps(create_cqm(family, size)))
    return {
        "ours": partial(bm.read, FILE),
        "dimod.lp and cqm_to_bqm": lambda: dimod.cqm_to_bqm(dimod.lp.load(str(FILE))),
    }


def prepare_feasibility(family: str, size: str) -> dict:
    cqm = create_cqm(family, size)
    machine = bm.Machine.from_cqm(cqm)
    states = np.random.default_rng(0).integers(2, size=(1000, len(machine)), dtype=np.int8)
    (rows,) = machine.constraints

    def check_with_scipy() -> object:
        values = states @ rows.A.T
        is_feasible = ((rows.lb <= values) & (values <= rows.ub)).all(axis=1)
        if machine.groups:
            is_feasible &= (states[:, np.array(machine.groups)].sum(axis=2) == 1).all(axis=1)
        return is_feasible

    return {"ours": partial(machine.is_feasible, states), "SciPy": check_with_scipy}


def generate_rows(size: str) -> Iterator[Row]:
    warnings.filterwarnings("ignore", module="dimod")
    for family in FAMILIES:
        for interface in ("Python", "sample_cqm", "command"):
            calls = partial(prepare_search, family, size, interface)
            yield Row(f"solve, {family}, {interface}", calls)
        yield Row(f"from_cqm, {family}", partial(prepare_conversion, family, size), LEVEL)
        yield Row(f"read lp, {family}", partial(prepare_reading, family, size), LEVEL)
        yield Row(f"is_feasible, {family}", partial(prepare_feasibility, family, size), LEVEL)
    yield Row("solve, sample_dqm", partial(prepare_discrete_search, size))
