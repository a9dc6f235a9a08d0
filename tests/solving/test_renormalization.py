"""Block spins against the states and energies of the original machine."""

import numpy as np
import pytest
from scipy import sparse

import boltzmachine as bm
from boltzmachine.solving.renormalization import Contraction, Renormalization
from support.solutions import assert_consistent, assert_local_minimum, create_glass


@pytest.mark.parametrize("form", ["spin", "binary"])
@pytest.mark.parametrize("parent_count", [1, 2, 4, 9])
def test_block_spins_keep_energies_and_contain_the_parents(form, parent_count):
    machine = create_glass(200, 4, parent_count, fields=0.25, form=form)
    parents = machine.chains(parent_count, rng=0).states
    contraction = Contraction(machine, parents)
    block_states = contraction.machine.chains(20, rng=1).states
    expected = machine.energy(contraction.expand_states(block_states))
    assert np.array_equal(contraction.machine.energy(block_states), expected)

    first, second = machine.links
    is_rigid = np.ptp(1 * (parents[:, first] == parents[:, second]), axis=0) == 0
    graph = sparse.coo_array(
        (is_rigid[is_rigid], (first[is_rigid], second[is_rigid])), shape=(200, 200)
    )
    block_count, blocks = sparse.csgraph.connected_components(graph, directed=False)
    assert len(contraction.machine) == block_count
    orientations = np.where(parents == parents[0], 1, -1).astype(np.int8)
    block_states = orientations[:, np.unique(blocks, return_index=True)[1]]
    assert np.array_equal(contraction.expand_states(block_states), parents)


def test_renormalization_improves_the_incumbent_of_a_lattice(monkeypatch):
    sites = np.arange(60 * 60).reshape(60, 60)
    neighbors = np.concatenate([np.roll(sites, 1, axis).ravel() for axis in (0, 1)])
    weights = np.random.default_rng(0).normal(size=len(neighbors))
    machine = bm.Machine.from_links(
        np.tile(sites.ravel(), 2), neighbors, weights, np.zeros(sites.size), form="spin"
    )
    gains, finish = [], Renormalization._finish

    def record_gain(operator, contraction, result):
        energy = operator._monitor.incumbent.energy
        outcome = finish(operator, contraction, result)
        gains.append(energy - operator._monitor.incumbent.energy)
        return outcome

    monkeypatch.setattr(Renormalization, "_finish", record_gain)
    solution = bm.solve(machine, sweeps=2000, rng=0)
    assert min(gains) >= 0 < max(gains)
    assert_consistent(machine, solution)
    assert_local_minimum(machine, solution.state)
