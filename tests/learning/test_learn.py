import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import boltzmachine as bm
from boltzmachine.cli import main
from boltzmachine.learning.encoders import Encoder, settings_of_1985
from support.exact_learning import (
    compute_log_likelihood,
    compute_phases,
    create_random_machine,
    draw_samples,
    get_parameters,
)
from support.threads import count_sweep_threads

XOR = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
SCHEDULE = bm.schedules.geometric(4, 1, 10)


def compute_gradient(machine, rows):
    clamped, free = compute_phases(machine, rows)
    return clamped[0] - free[0]


def test_proportional_step_is_rate_times_gradient():
    machine = create_random_machine(0, inputs=2, outputs=1, hidden=2)
    learned = bm.learn(machine, XOR, cycles=1, rate=0.3).machine
    np.testing.assert_allclose(
        get_parameters(learned) - get_parameters(machine),
        0.3 * compute_gradient(machine, XOR),
        atol=1e-12,
    )


def test_a_fixed_step_follows_the_sign():
    machine = create_random_machine(0, outputs=3, hidden=1)
    learned = bm.learn(machine, XOR, cycles=1, rate=0.3, step="fixed").machine
    np.testing.assert_allclose(
        get_parameters(learned) - get_parameters(machine),
        0.3 * np.sign(compute_gradient(machine, XOR)),
    )


def test_the_counting_temperature_is_divided_out():
    machine = bm.Machine.untrained(outputs=3, hidden=1)
    cold = bm.learn(machine, XOR, cycles=20, rate=0.5, schedule=SCHEDULE, rng=0)
    hot = bm.learn(machine, XOR, cycles=20, rate=4.0, schedule=8 * SCHEDULE, rng=0)
    np.testing.assert_array_equal(get_parameters(hot.machine), get_parameters(cold.machine))
    assert get_parameters(hot.machine).any()
    assert hot.settings["rate"] == 4.0


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "options",
    [{}, {"schedule": SCHEDULE}, {"schedule": SCHEDULE, "rate": 2.0, "cycles": 1000}],
    ids=["exact", "annealed", "classic"],
)
def test_xor(seed, options):
    machine = bm.Machine.untrained(inputs=2, outputs=1, hidden=3)
    learned = bm.learn(machine, XOR, rng=seed, **options).machine
    assert min(compute_log_likelihood(learned, [row]) for row in XOR) > np.log(0.9)
    assert not learned.biases[:2].any()


def test_the_encoder_of_1985():
    encoder = Encoder(4, 2)
    results = [
        bm.learn(
            encoder.untrained(),
            encoder.cases(),
            cycles=2000,
            callback=lambda cycle: encoder.code_count(cycle.machine) == 4,
            rng=seed,
            **settings_of_1985(),
        )
        for seed in range(250)
    ]
    assert np.mean([encoder.code_count(result.machine) == 4 for result in results]) >= 0.95
    assert 55 <= np.median([result.settings["cycles"] for result in results]) <= 220


def test_defaults_learn_eight_codes():
    encoder = Encoder(8, 3)
    for seed in range(3):
        machine = bm.learn(encoder.untrained(), encoder.cases(), rng=seed).machine
        assert encoder.code_count(machine) == 8


@pytest.mark.parametrize("options", [{}, {"schedule": SCHEDULE, "cycles": 400}, {"batch": 100}])
def test_learning_reaches_the_likelihood_of_the_true_machine(options):
    true_machine = create_random_machine(3, outputs=5, hidden=2, density=0.8, scale=1.5)
    rows = draw_samples(true_machine, 800, 0).astype(float)
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    untrained = true_machine.replace(
        link_weights=0 * true_machine.link_weights, biases=0 * true_machine.biases
    )
    learned = bm.learn(untrained, rows, rng=0, **options).machine
    assert (
        compute_log_likelihood(learned, rows) > compute_log_likelihood(true_machine, rows) - 0.005
    )


def test_penalized_fit_satisfies_optimality_conditions():
    rows = draw_samples(create_random_machine(4, outputs=6, density=0.4), 2000, 0)
    machine = bm.learn(bm.Machine.untrained(outputs=6), rows, l1=0.01, l2=0.02).machine
    weights = machine.link_weights
    smooth_gradient = compute_gradient(machine, rows)[: len(weights)] - 0.02 * weights
    assert 0 < np.count_nonzero(weights) < len(weights)
    np.testing.assert_allclose(
        smooth_gradient[weights != 0], 0.01 * np.sign(weights[weights != 0]), atol=5e-4
    )
    assert (abs(smooth_gradient[weights == 0]) < 0.0105).all()


def test_sparse_path_graph_learns_only_its_links():
    unit_count = 1000
    rng = np.random.default_rng(0)
    rows = np.cumsum(rng.random((2000, unit_count)) < 0.2, axis=1) % 2 ^ rng.integers(
        2, size=(2000, 1)
    )
    path = scipy.sparse.diags_array([np.ones(unit_count - 1)] * 2, offsets=[1, -1])
    machine = bm.learn(bm.Machine(path), rows, cycles=300, rng=0).machine
    assert len(machine.link_weights) == unit_count - 1
    assert machine.link_weights.mean() == pytest.approx(np.log(16), abs=0.05)


def test_one_hot_machine_has_the_reported_likelihood():
    rows = np.hstack([XOR[:, :2], np.eye(3, dtype=int)[[0, 1, 1, 2]]])
    machine = bm.Machine.untrained(inputs=2, outputs=3, hidden=2)
    result = bm.learn(machine, rows, one_hot=True, l2=0.1, validation=rows, rng=0)
    score = result.settings["validation_log_likelihood"]
    assert -np.log(3) < score < -0.1
    assert result.machine.groups[0].tolist() == [2, 3, 4]
    assert bm.log_likelihood(result.machine, rows).mean() == pytest.approx(score, abs=1e-5)


def test_callback_receives_both_phases_and_can_stop():
    machine, records = create_random_machine(0, outputs=3, hidden=1), []
    result = bm.learn(machine, XOR, rate=0.1, callback=lambda c: records.append(c) or c.cycle == 3)
    clamped, free = compute_phases(machine, XOR)
    assert [cycle.cycle for cycle in records] == result.history["cycle"].tolist() == [1, 2, 3]
    assert records[0].clamped[1, 0] == pytest.approx(clamped[0][0])
    assert records[0].free[3, 3] == pytest.approx(free[0][-1])
    np.testing.assert_array_equal(
        get_parameters(records[-1].machine), get_parameters(result.machine)
    )
    assert result.settings["stopped"] == "callback"


def test_early_stopping_returns_the_best_validation_score():
    rows = draw_samples(create_random_machine(5, outputs=7), 540, 0)
    machine = bm.Machine.untrained(outputs=7, hidden=6)
    result = bm.learn(machine, rows[:100], validation=rows[100:], rng=0)
    assert result.settings["stopped"] == "validation"
    assert compute_log_likelihood(result.machine, rows[100:]) == pytest.approx(
        np.nanmax(result.history["validation"]), abs=1e-4
    )


def test_labels_and_spins_are_kept():
    machine = bm.Machine.from_ising({"a": 0, "b": 0}, {("a", "b"): 0.1})
    frame = pd.DataFrame({"b": [1, 1, 1, -1, -1, 1], "a": [1, 1, -1, -1, 1, -1]})
    learned = bm.learn(machine, frame).machine
    assert (learned.domain, list(learned.labels)) == ((-1, 1), ["a", "b"])
    np.testing.assert_allclose(get_parameters(learned), [0, 0, np.log(2)], atol=0.01)


def test_result_is_independent_of_thread_count():
    def train(seed, threads):
        with count_sweep_threads(force=True) as counter:
            result = bm.learn(machine, rows, cycles=10, rng=seed, threads=threads)
        assert bool(counter.started) == (threads > 1)
        return get_parameters(result.machine)

    rows = np.random.default_rng(0).integers(2, size=(300, 40))
    machine = bm.Machine.untrained(outputs=40, hidden=5)
    expected = train(seed=1, threads=1)
    np.testing.assert_array_equal(train(seed=1, threads=2), expected)
    assert (train(seed=2, threads=1) != expected).any()


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("options", [{}, {"schedule": SCHEDULE}, {"cycles": 0}, {"cycles": 300}])
def test_one_row_gives_a_finite_machine(outputs, options):
    machine = bm.Machine.untrained(outputs=outputs)
    assert np.isfinite(
        get_parameters(bm.learn(machine, [[1] * outputs], rng=0, **options).machine)
    ).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cycles": -1}, "cycles"),
        ({"rate": np.nan}, "rate"),
        ({"schedule": [2, 0]}, "end at a finite temperature"),
        ({"schedule": [-1, 1]}, "at least 0"),
        ({"schedule": []}, "schedule"),
        ({"step": "newton"}, "step"),
        ({"order": "backward"}, "order"),
        ({"noise": 2}, "noise"),
        ({"l1": -1}, "l1"),
        ({"batch": 0}, "batch"),
        ({"time_limit": -1}, "time_limit"),
        ({"one_hot": True}, "exactly one unit"),
        ({"validation": XOR[:0]}, "validation has no rows"),
        ({"validation": XOR[:, :2]}, "2 columns"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bm.learn(bm.Machine.untrained(outputs=3), XOR, **options)


def test_demo_command(capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert "Energy -800 (the lowest possible is -800)" in output
    assert "Found 4 codes" in output


@pytest.mark.parametrize("learns", [True, False])
def test_encoder_example_passes_only_if_learning_works(learns, monkeypatch):
    script = Path(__file__).parents[2] / "examples" / "encoders.py"
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    if not learns:
        learn = bm.learn
        monkeypatch.setattr(
            bm, "learn", lambda *args, **kwargs: learn(*args, **kwargs | {"cycles": 0})
        )
    with nullcontext() if learns else pytest.raises(AssertionError):
        runpy.run_path(str(script), run_name="__main__")
