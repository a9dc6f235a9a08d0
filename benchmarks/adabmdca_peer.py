"""Runs adabmDCA on one CPU thread, in an environment of its own.

Set ADABMDCA_PYTHON to the interpreter of an environment with `adabmDCA[cpu]`. This file is both the
client and, run as a script, the worker. The worker times each call itself, in CPU seconds, after it
has compiled its Numba kernels.
"""

import os
import pickle
import subprocess
import sys
from functools import cache
from time import process_time
from typing import Any

import numpy as np


@cache
def _start_worker() -> subprocess.Popen[bytes]:
    if "ADABMDCA_PYTHON" not in os.environ:
        sys.exit("set ADABMDCA_PYTHON to the python of an environment that has adabmDCA[cpu]")
    thread_limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
    return subprocess.Popen(
        [os.environ["ADABMDCA_PYTHON"], "-I", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | thread_limits,
    )


def call_worker(method: str, *arguments: object, **options: object) -> Any:
    """Call a method of the `Worker` in adabmDCA's environment."""
    worker = _start_worker()
    pickle.dump((method, arguments, options), worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


class Worker:
    """Models are biases of shape (L, q) and weights of shape (L, q, L, q). Codes are (rows, L)."""

    def load_model(self, biases: np.ndarray, weights: np.ndarray, codes: np.ndarray) -> None:
        self.parameters = {
            "bias": torch.tensor(biases, dtype=torch.float32),
            "coupling_matrix": torch.tensor(weights, dtype=torch.float32),
        }
        self.codes = torch.tensor(codes, dtype=torch.int32)
        self.run_sweeps(1)  # compiles the kernel, and caches its layout of the weights

    def run_sweeps(self, sweep_count: int) -> float:
        """Time its fastest Gibbs sampler, which takes integer states."""
        start = process_time()
        self.codes = numba_kernels.sample_categorical(
            "gibbs", self.codes, self.parameters, sweep_count
        )
        return process_time() - start

    def get_codes(self) -> np.ndarray:
        return self.codes.numpy()

    def start_training(
        self,
        codes: np.ndarray,
        row_weights: np.ndarray,
        *,
        chain_count: int,
        sweep_count: int,
        learning_rate: float,
        sampler: str,
    ) -> None:
        """Prepare bmDCA by PCD as `train_model` does, which cannot be paused between steps."""
        torch.manual_seed(0)
        rows = torch.nn.functional.one_hot(torch.tensor(codes, dtype=torch.int64)).float()
        _, length, letter_count = rows.shape
        weights = torch.tensor(row_weights, dtype=torch.float32)[:, None]
        pseudocount = 1 / float(row_weights.sum())
        means = stats.get_freq_single_point(rows, weights, pseudocount)
        mask = torch.ones((length, letter_count) * 2, dtype=torch.bool)
        mask[range(length), :, range(length), :] = False
        self.parameters = utils.init_parameters(means)
        self.chains = utils.init_chains(
            chain_count, length, letter_count, torch.device("cpu"), fi=means
        )
        self.training_options = {
            "sampler": numba_kernels.onehot_sampler(sampler),
            "mask": mask,
            "fi_target": means,
            "fij_target": stats.get_freq_two_points(rows, weights, pseudocount),
            "nsweeps": sweep_count,
            "lr": learning_rate,
            "target_pearson": 1.0,
        }
        self.training_options["sampler"](self.chains[:1], self.parameters, 1)

    def run_training(self, step_count: int) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the seconds of these further steps, and the model after them."""
        start = process_time()
        self.chains, self.parameters, _ = training.train_graph(
            chains=self.chains,
            params=self.parameters,
            max_epochs=step_count,
            **self.training_options,
        )
        seconds = process_time() - start
        return seconds, self.parameters["bias"].numpy(), self.parameters["coupling_matrix"].numpy()


def serve_requests() -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    torch.set_num_threads(1)
    worker = Worker()
    while sys.stdin.buffer.peek(1):
        method, arguments, options = pickle.load(sys.stdin.buffer)
        pickle.dump(getattr(worker, method)(*arguments, **options), replies)
        replies.flush()


if __name__ == "__main__":
    import torch
    from adabmDCA import numba_kernels, stats, training, utils

    serve_requests()
