"""Runs OpenJij, which has no build for Python 3.15, in an environment of its own.

Set OPENJIJ_PYTHON to that environment's interpreter. This file is both the client and, run as a
script, the worker. The worker times each call itself, so the pipe does not count against OpenJij.
"""

import os
import pickle
import subprocess
import sys
from functools import cache
from time import perf_counter
from typing import Any, NamedTuple


class Result(NamedTuple):
    """The energy of each read, the seconds of the whole call, and those of its inner loop."""

    energies: list[float]
    seconds: float
    sampling_seconds: float


@cache
def _start_worker() -> subprocess.Popen[bytes]:
    if "OPENJIJ_PYTHON" not in os.environ:
        sys.exit("set OPENJIJ_PYTHON to the python of an environment that has openjij installed")
    return subprocess.Popen(
        [os.environ["OPENJIJ_PYTHON"], "-I", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )


def call_worker(worker: subprocess.Popen[bytes], *request: object) -> Any:
    pickle.dump(request, worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def create_model(fields: dict, couplings: dict, offset: float, *, sparse: bool) -> int:
    """Convert an Ising model in the worker, and return its handle."""
    return call_worker(
        _start_worker(), "create_model", (fields, couplings, offset, "SPIN"), {"sparse": sparse}
    )


def sample(model: int, **options: object) -> Result:
    """Call `SASampler.sample` on the model with this handle."""
    return Result(*call_worker(_start_worker(), "sample", (model,), options))


def sample_ising(fields: dict, couplings: dict, **options: object) -> Result:
    """Call `SASampler.sample_ising`, whose time includes the conversion."""
    return Result(*call_worker(_start_worker(), "sample_ising", (fields, couplings), options))


def serve_requests() -> None:
    import openjij

    models, sampler = [], openjij.SASampler()
    while sys.stdin.buffer.peek(1):
        method, arguments, options = pickle.load(sys.stdin.buffer)
        if method == "create_model":
            reply = len(models)
            models.append(openjij.BinaryQuadraticModel(*arguments, **options))
        else:
            if method == "sample":
                arguments = (models[arguments[0]],)
            start = perf_counter()
            result = getattr(sampler, method)(*arguments, **options)
            seconds = perf_counter() - start
            sampling_seconds = float(result.info["list_exec_times"].sum()) / 1e6
            reply = result.record.energy.tolist(), seconds, sampling_seconds
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve_requests()
