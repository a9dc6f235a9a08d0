"""The equilibrium functions on tables of binary and categorical columns, against enumeration."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

import boltzmachine as bm
from support.grouped_models import compute_chi_square_z_score

VALUES = {
    "region": ["east", "north", "south"],
    "smokes": ["no", "yes"],
    "rating": [1, 2, 4, 5],
    "insured": [0, 1],
    "colour": ["blue", "green", "red"],
}
ALL_ROWS = pd.DataFrame(product(*VALUES.values()), columns=list(VALUES))
BOTH_PATHS = pytest.mark.parametrize("exact", [True, False])
MODELS = pytest.mark.parametrize(("inputs", "hidden"), [(0, 0), (0, 3), (2, 0), (1, 2)])


@cache
def build_model(inputs, hidden):
    """Return a machine with random parameters, and the unnormalised mass of each of ALL_ROWS."""
    options = {"inputs": inputs, "hidden": hidden, "categorical": ["rating"], "rng": 0}
    machine, rng = bm.fit(ALL_ROWS, **options).machine, np.random.default_rng(0)
    weights = np.triu(rng.normal(0, 0.7, (len(machine),) * 2), 1)
    machine = machine.replace(weights=weights + weights.T, biases=rng.normal(size=len(machine)))
    states = np.zeros((len(ALL_ROWS), 2**hidden, len(machine)), dtype=np.int8)
    states[..., machine.hidden] = list(product((0, 1), repeat=hidden))
    for unit in (*machine.inputs, *machine.outputs):
        states[..., unit] = select_rows(machine.labels[unit])[:, None]
    energies = machine.energy(states.reshape(-1, len(machine))).reshape(len(ALL_ROWS), -1)
    return machine, np.exp(-energies).sum(axis=1)


def select_rows(label):
    """Return which of ALL_ROWS have the unit `label` on."""
    column, value = label if isinstance(label, tuple) else (label, VALUES[label][1])
    return (ALL_ROWS[column] == value).to_numpy()


def match_rows(row):
    """Return which of ALL_ROWS agree with the observed values of `row`."""
    observed = pd.Series(row, dtype=object).dropna()
    return (ALL_ROWS[observed.index] == observed).all(axis=1).to_numpy()


def draw_incomplete_table(inputs):
    table = ALL_ROWS.sample(12, random_state=0)
    is_missing = np.random.default_rng(0).random(table.shape) < 0.5
    is_missing[0], is_missing[1], is_missing[:, :inputs] = True, False, False
    return table.mask(is_missing)


@MODELS
@BOTH_PATHS
def test_likelihoods_match_enumeration(inputs, hidden, exact):
    (machine, masses), table = build_model(inputs, hidden), draw_incomplete_table(inputs)
    actual, errors = bm.log_likelihood(machine, table, return_error=True, exact=exact, rng=0)
    expected = [
        np.log(masses @ match_rows(row) / (masses @ match_rows(row.iloc[:inputs])))
        for _, row in table.iterrows()
    ]
    assert errors.any() != exact
    assert np.all(np.abs(actual - expected) <= 4 * errors + 1e-9)


@MODELS
@BOTH_PATHS
def test_completions_match_enumeration(inputs, hidden, exact):
    (machine, masses), table = build_model(inputs, hidden), draw_incomplete_table(inputs)
    means, modes, draws = (
        bm.complete(machine, table, output=output, exact=exact, rng=0)
        for output in ("probability", "mode", "sample")
    )
    indicators = np.array([select_rows(label) for label in means.columns])
    for index, row in table.iterrows():
        probabilities = masses * match_rows(row) / (masses @ match_rows(row))
        tolerance = 1e-9 if exact else 0.06
        np.testing.assert_allclose(means.loc[index], indicators @ probabilities, atol=tolerance)
        [mode_probability] = probabilities[match_rows(modes.loc[index])]
        assert mode_probability >= probabilities.max() * (1 - 1e-9 if exact else 0.7)
        [draw_probability] = probabilities[match_rows(draws.loc[index])]
        assert draw_probability > 0


@MODELS
@BOTH_PATHS
def test_clamped_samples_and_marginals_match_enumeration(inputs, hidden, exact):
    machine, masses = build_model(inputs, hidden)
    clamp = {"region": "north", "smokes": "yes"} if inputs else {"rating": 4}
    probabilities = masses * match_rows(clamp) / (masses @ match_rows(clamp))
    result = bm.statistics(machine, clamp=clamp, exact=exact, rng=0)
    for unit in machine.outputs:
        expected = probabilities @ select_rows(machine.labels[unit])
        assert abs(result.means[unit] - expected) <= 4 * result.means_error[unit] + 1e-9
    table = bm.sample(machine, 10_000, clamp=clamp, exact=exact, rng=0).to_table()
    indices = table.merge(ALL_ROWS.reset_index())["index"].to_numpy()
    assert len(indices) == len(table)
    assert probabilities[indices].all()
    codes = np.arange(len(ALL_ROWS))[:, None] >> np.arange(8) & 1
    assert compute_chi_square_z_score(codes[indices], codes, probabilities) < 4
