"""The equilibrium functions on machines with one-hot groups, against enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import boltzmachine as bm
from boltzmachine._types import MISSING
from boltzmachine.inference import completion, conditional_mcmc, likelihood, most_probable
from boltzmachine.inference.exact import sum_exactly
from support.grouped_models import (
    UNIT_COUNT,
    compute_chi_square_z_score,
    compute_distribution,
    draw_grouped_machine,
    enumerate_valid_states,
)

BOTH_PATHS = pytest.mark.parametrize("exact", [True, False])
# Nothing; units off; a unit on; a group with one unit left; a group that is off but for two units.
CLAMPS = [{}, {0: 0, 8: 0, 3: 1}, {6: 1}, {7: 0, 4: 0, 2: 0}]


def draw_sparse_machine(seed):
    """Ten units with random groups, a few links and so several components."""
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.normal(size=(10, 10)) * (rng.random((10, 10)) < rng.random() / 2), 1)
    groups = np.split(rng.permutation(10), np.unique(rng.integers(1, 10, size=4)))[:-1]
    machine = bm.Machine(weights + weights.T, rng.normal(size=10))
    return machine.replace(groups=groups, domain=(-1, 1) if seed % 2 else (0, 1))


def draw_partial_rows(machine, count, seed):
    rng, states = np.random.default_rng(seed), enumerate_valid_states(machine)
    rows = rng.choice(states, count).astype(float)[:, np.sort(machine.outputs)]
    return np.where(rng.random(rows.shape) < 0.6, np.nan, rows)


def get_clamp(row):
    return {unit: value for unit, value in enumerate(row) if not np.isnan(value)}


def assert_statistics_match(result, machine, temperature, clamp):
    states, probabilities, _ = compute_distribution(machine, temperature, clamp)
    energies, means = machine.energy(states), probabilities @ states
    pairs, energy = (states.T * probabilities) @ states, probabilities @ energies
    expected = {
        "means": means,
        "pairs": pairs,
        "covariance": pairs - np.outer(means, means),
        "energy": energy,
        "heat_capacity": probabilities @ np.square((energies - energy) / temperature),
    }
    for name, value in expected.items():
        bound = 5 * getattr(result, f"{name}_error") + 1e-9
        assert np.all(np.abs(getattr(result, name) - value) <= bound), name


@pytest.mark.parametrize("seed", range(40))
def test_exact_sums_match_brute_force(seed):
    machine = draw_sparse_machine(seed)
    clamp = get_clamp(draw_partial_rows(machine, 1, seed)[0]) if seed % 3 == 0 else {}
    options = {"temperature": 0.7, "clamp": clamp or None}
    result = bm.log_partition(machine, **options)
    assert result.exact
    assert result.value == pytest.approx(compute_distribution(machine, 0.7, clamp)[2], abs=1e-9)
    assert_statistics_match(bm.statistics(machine, pairs="all", **options), machine, 0.7, clamp)
    assert machine.is_feasible(bm.sample(machine, 50, rng=0, **options).states).all()


@BOTH_PATHS
@pytest.mark.parametrize("clamp", CLAMPS)
def test_functions_match_enumeration(clamp, exact):
    machine = draw_grouped_machine(penalty=40)
    options = {"clamp": clamp or None, "exact": exact, "rng": 0, "temperature": 0.8}
    states, probabilities, log_z = compute_distribution(machine, 0.8, clamp)
    samples = bm.sample(machine, 40_000, initial=states[:3], **options)
    assert (samples.diagnostics.method == "exact") == exact
    assert compute_chi_square_z_score(samples.states, states, probabilities) < 5
    if not clamp:
        other = compute_distribution(machine, 0.84)[:2]
        assert compute_chi_square_z_score(samples.states, *other) > 5
    result = bm.log_partition(machine, tolerance=0.01, **options)
    assert abs(result.value - log_z) <= 4 * result.error + 1e-9
    result = bm.statistics(
        machine, pairs="all", observables={"sum": lambda s: s[:, :5].sum(axis=1)}, **options
    )
    assert_statistics_match(result, machine, 0.8, clamp)
    value, error = result.observables["sum"]
    assert abs(value - probabilities @ states[:, :5].sum(axis=1)) <= 4 * error + 1e-9


@BOTH_PATHS
@pytest.mark.parametrize("row_count", [2, 12])
@pytest.mark.parametrize("hidden_count", [0, 2])
def test_likelihood_and_completion_match_enumeration(hidden_count, row_count, exact):
    visible = np.arange(UNIT_COUNT - hidden_count)
    machine = draw_grouped_machine(seed=1).replace(outputs=visible)
    rows, options = draw_partial_rows(machine, row_count, 2), {"exact": exact, "rng": 0}
    values, errors = bm.log_likelihood(machine, rows, return_error=True, **options)
    means, modes, draws = (
        bm.complete(machine, rows, output=output, **options)
        for output in ("probability", "mode", "sample")
    )
    for k, row in enumerate(rows):
        states, probabilities, log_z = compute_distribution(machine, clamp=get_clamp(row))
        assert abs(values[k] - log_z + compute_distribution(machine)[2]) <= 4 * errors[k] + 1e-9
        states = states[:, visible]
        np.testing.assert_allclose(means[k], probabilities @ states, atol=1e-9 if exact else 0.06)
        masses = (states[:, None] == states).all(axis=2) @ probabilities
        mode_mass = probabilities[(states == modes[k]).all(axis=1)].sum()
        assert mode_mass >= masses.max() * (1 - 1e-9 if exact else 0.7)
        assert (states == draws[k]).all(axis=1).any()


def make_potts_ferromagnet(site_count, colour_count, coupling):
    """Every pair of sites gains `coupling` if they have the same colour."""
    weights = coupling * np.kron(1 - np.eye(site_count), np.eye(colour_count))
    return bm.Machine(weights).replace(groups=np.arange(len(weights)).reshape(site_count, -1))


def compute_potts_log_z(site_count, colour_count, coupling, field=0.0):
    """Sum over the number of sites of each colour. The first colour has the bias `field`."""
    counts = np.array(list(product(range(site_count + 1), repeat=colour_count)))
    counts = counts[counts.sum(axis=1) == site_count]
    log_factorials = np.append(0, np.log(np.arange(1, site_count + 1)).cumsum())
    scores = (coupling * counts * (counts - 1) / 2 - log_factorials[counts]).sum(axis=1)
    scores += log_factorials[-1] + field * counts[:, 0]
    log_z = np.logaddexp.reduce(scores)
    return log_z, np.exp(scores - log_z) @ counts[:, 0] / site_count


def test_separated_colours_get_their_weights():
    machine = make_potts_ferromagnet(30, 3, 0.2)
    machine = machine.replace(biases=np.tile([0.02, 0, 0], 30))
    log_z, mean = compute_potts_log_z(30, 3, 0.2, 0.02)
    result = bm.log_partition(machine, rng=0)
    assert not result.exact
    assert abs(result.value - log_z) < 4 * result.error
    result = bm.statistics(machine, tolerance=0.02, rng=0)
    assert abs(result.means[0] - mean) < 4 * result.means_error[0]


def test_summed_and_sampled_components_combine():
    large, small = make_potts_ferromagnet(30, 3, 0.03), draw_grouped_machine()
    weights = np.zeros((90 + UNIT_COUNT,) * 2)
    for part, start in ((large, 0), (small, 90)):
        weights[tuple(start + np.array(part.links))] = part.link_weights
    groups = [*large.groups, *(90 + group for group in small.groups)]
    machine = bm.Machine(
        weights + weights.T, np.append(large.biases, small.biases), offset=small.offset
    )
    machine = machine.replace(groups=groups)
    states, probabilities, small_log_z = compute_distribution(small)
    result = bm.log_partition(machine, rng=0)
    assert abs(result.value - compute_potts_log_z(30, 3, 0.03)[0] - small_log_z) < 4 * result.error
    assert machine.is_feasible(bm.sample(machine, 100, rng=0).states).all()
    # By symmetry, each colour of one site has probability 1/3.
    rows = np.full((6, len(machine)), np.nan)
    rows[range(6), range(6)], rows[:, 93] = 1, 1
    values, errors = bm.log_likelihood(machine, rows, return_error=True, rng=0)
    assert np.all(np.abs(values - np.log(probabilities @ states[:, 3] / 3)) < 4 * errors)
    assert machine.is_feasible(bm.complete(machine, rows, output="sample", rng=0)).all()


def test_broken_groups_are_rejected():
    machine = draw_grouped_machine()
    rows = enumerate_valid_states(machine)[:3]
    rows[1, [2, 5]] = 1
    for function in (bm.log_likelihood, bm.complete, bm.log_partition):
        with pytest.raises(ValueError, match="row 1 of data turns on both 2 and 5 of 'group 1'"):
            function(machine, data=rows)
    for function, name in product((bm.statistics, bm.log_partition), ("clamp", "initial")):
        with pytest.raises(ValueError, match=f"{name} turns off 2 and every other unit"):
            function(machine, **{name: {2: 0, 5: 0}})
    with pytest.raises(ValueError, match="'constraint 0' is not a one-hot group"):
        bm.sample(machine.replace(constraints=LinearConstraint(np.ones(UNIT_COUNT), ub=4)), 1)


def draw_wide_machine(sizes, marginalised_count, scale):
    """Return a machine and its valid states. Size 1 is an ungrouped unit.

    The last `marginalised_count` sites are not linked to each other.
    """
    rng, sites = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    is_linked = (sites[:, None] < sites) & (sites[:, None] < len(sizes) - marginalised_count)
    weights = scale * rng.normal(size=is_linked.shape) * is_linked
    groups = [np.flatnonzero(sites == site) for site, size in enumerate(sizes) if size > 1]
    machine = bm.Machine(weights + weights.T, scale * rng.normal(size=len(sites)))
    options = [np.eye(max(size, 2), size, dtype=np.int8) for size in sizes]
    digits = np.indices([len(rows) for rows in options]).reshape(len(sizes), -1)
    states = np.hstack([rows[digit] for rows, digit in zip(options, digits, strict=True)])
    return machine.replace(groups=groups), states


# The larger scales leave room for few or no tabulated sites.
@pytest.mark.parametrize("scale", [0.3, 6, 400])
@pytest.mark.parametrize(
    ("sizes", "marginalised_count"),
    [((5, 1, 7, 3, 1, 6, 4), 1), ((4, 6, 1, 5, 5, 1, 1, 3, 1), 4), ((23, 30, 21), 1)],
)
def test_exact_sums_over_many_blocks_match_brute_force(sizes, marginalised_count, scale):
    machine, states = draw_wide_machine(sizes, marginalised_count, scale)
    scores = -machine.energy(states)
    log_z = np.logaddexp.reduce(scores)
    probabilities = np.exp(scores - log_z)
    assert bm.log_partition(machine).value == pytest.approx(log_z, abs=1e-8)
    means = bm.complete(machine, np.full((1, len(machine)), np.nan))[0]
    np.testing.assert_allclose(means, probabilities @ states, atol=1e-9)
    samples = bm.sample(machine, 20_000, rng=0).states.astype(float)
    assert machine.is_feasible(samples).all()
    pairs = (states.T * probabilities) @ states
    links, row = np.triu_indices(len(machine), 1), np.full((1, len(machine)), MISSING, np.int8)
    for selected in (machine.links, links):
        covariances = sum_exactly(machine, row, links=selected).covariances
        np.testing.assert_allclose(
            covariances, (pairs - np.outer(means, means))[selected], atol=1e-9
        )
    errors = np.sqrt((pairs + 1 / len(samples)) / len(samples))
    assert np.all(np.abs(samples.T @ samples / len(samples) - pairs) < 5 * errors)


@pytest.mark.parametrize("hidden_count", [0, 3])
def test_search_finds_the_most_probable_completions(hidden_count, monkeypatch):
    monkeypatch.setattr(most_probable, "_MAX_CALL_TERMS", 1)
    monkeypatch.setattr(most_probable, "_MAX_ROW_TERMS", 1)
    machine, states = draw_wide_machine((5, 1, 4, 3, 6, 4, *[1] * hidden_count), hidden_count, 1)
    machine = machine.replace(outputs=np.arange(len(machine) - hidden_count))
    masses = np.exp(-machine.energy(states)).reshape(-1, 2**hidden_count).sum(axis=1)
    states, rng = states[:: 2**hidden_count, machine.outputs], np.random.default_rng(0)
    rows = np.where(rng.random((40, states.shape[1])) < 0.8, np.nan, rng.choice(states, 40))
    actual = bm.complete(machine, rows, output="mode", exact=bool(hidden_count), rng=0)
    is_consistent = ((rows[:, None] == states) | np.isnan(rows[:, None])).all(axis=2)
    np.testing.assert_array_equal(actual, states[(masses * is_consistent).argmax(axis=1)])


def test_rows_on_their_own_conditional_machines_match_exact_sums(monkeypatch):
    machine = make_potts_ferromagnet(16, 3, 0.1).replace(biases=np.sin(np.arange(48)))
    rows = bm.sample(machine, 12, rng=0).states.astype(float)
    # The first rows have few enough free units; the others share the whole machine.
    for index, row in enumerate(rows):
        row[3 * index : 3 * index + (9 if index < 8 else 15)] = np.nan
    expected = bm.complete(machine, rows), bm.log_likelihood(machine, rows)
    monkeypatch.setattr(conditional_mcmc, "_CONDITIONING_SECONDS", 0)
    for module in (completion, likelihood):
        monkeypatch.setattr(module, "MAX_TABLE_ENTRIES", 6 * len(machine))
    options = {"exact": False, "rng": 0}
    np.testing.assert_allclose(bm.complete(machine, rows, **options), expected[0], atol=0.06)
    values, errors = bm.log_likelihood(machine, rows, return_error=True, **options)
    assert np.all(np.abs(values - expected[1]) < 4 * errors)
    draws = bm.complete(machine, rows, output="sample", **options)
    assert machine.is_feasible(draws).all()
    assert np.all((draws == rows) | np.isnan(rows))
