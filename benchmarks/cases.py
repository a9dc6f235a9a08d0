"""A row of the benchmark of all public functions, and the families of machines that rows run on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np

import boltzmachine as bm

# "large" is ten times the links of "usual".
SIZES = ("tiny", "usual", "large")
FAMILIES = ("hubs", "lattice", "half-dense", "wide-range")
# The target ratio of rows bound by sweeps or pair counts, and of those bound by BLAS, files or
# start-up, where level means within the noise of the timing.
AHEAD, LEVEL = 2.0, 0.9


@dataclass(frozen=True)
class Row:
    """`calls()` prepares and returns `{"ours": call, peer's name: call, ...}`, at equal quality.

    Peers that do only a part of the work have their time multiplied by `peer_scale`.
    """

    name: str
    calls: Callable[[], dict[str, Callable[[], object]]]
    target_ratio: float = AHEAD
    peer_scale: float = 1.0


def save_durably(path: Path | str, write: Callable[[IO[bytes]], object]) -> None:
    """Write atomically and wait for the disk, as `save` and `write` do."""
    with open(temporary := f"{path}.tmp", "wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(temporary, path)


def condition_on_most_units(machine: bm.Machine) -> bm.Machine:
    """Clamp all but every tenth unit to on. The method of dimod takes quadratic time."""
    on = np.where(np.arange(len(machine)) % 10, 1, -1)
    weights, biases = machine.weights[::10, ::10], machine.activation(on)[::10]
    return bm.Machine(weights, biases, offset=machine.energy(on))


@cache
def create_machine(family: str, size: str) -> bm.Machine:
    """A spin glass in weak fields, with labels 0, 1, 2, ..."""
    rng, scale = np.random.default_rng(2027), SIZES.index(size)
    units = (16, 1000, 10_000)[scale]
    if family == "hubs":
        popularity = 1 / np.arange(1, units + 1) ** 0.9
        first = rng.choice(units, 4 * units, p=popularity / popularity.sum())
        second = rng.integers(units, size=len(first))
        couplings = rng.choice([-1.0, 1.0], len(first))
    elif family == "lattice":
        sites = np.arange(units := (3, 10, 22)[scale] ** 3).reshape([(3, 10, 22)[scale]] * 3)
        first = np.tile(sites.ravel(), 3)
        second = np.concatenate([np.roll(sites, 1, axis).ravel() for axis in range(3)])
        couplings = rng.normal(size=len(first))
    elif family == "half-dense":
        units = (16, 300, 950)[scale]
        first, second = np.nonzero(np.triu(rng.random((units, units)) < 0.5, 1))
        couplings = rng.integers(-9, 10, len(first)).astype(float)
    else:
        first, second = rng.integers(units, size=(2, 5 * units))
        couplings = rng.normal(size=len(first)) * 10 ** rng.uniform(-4, 4, len(first))
    fields = rng.integers(-1, 2, units) * (1.0 if family in ("hubs", "half-dense") else 0.1)
    is_link = first != second
    return bm.Machine.from_links(
        first[is_link], second[is_link], couplings[is_link], fields, form="spin"
    )
