"""Runs `anneal` of another build of the package, in a process of its own.

This file is both the client and, run as a script, the worker, which times each call itself.
"""

import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np
from openjij_peer import Result, call_worker

import boltzmachine as bm


@cache
def _start_worker(directory: Path) -> subprocess.Popen[bytes]:
    if not (directory / "boltzmachine").is_dir():
        sys.exit(f"--baseline must contain the package boltzmachine; got {directory}")
    return subprocess.Popen(
        [sys.executable, __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(directory)},
    )


def prepare_annealer(directory: Path, machine: bm.Machine, schedule: np.ndarray):
    """Replace the worker's machine, and return a function that anneals a number of reads."""
    worker = _start_worker(directory)
    weights, biases, _ = machine.coefficients(machine.form)
    call_worker(worker, *machine.links, weights, biases, machine.form, schedule)
    return lambda reads: Result(*call_worker(worker, reads))


def serve_requests() -> None:
    while sys.stdin.buffer.peek(1):
        request, reply = pickle.load(sys.stdin.buffer), None
        if len(request) > 1:
            *arrays, form, schedule = request
            machine = bm.Machine.from_links(*arrays, form=form)
        else:
            start = perf_counter()
            samples = bm.anneal(
                machine, schedule, reads=request[0], rule="metropolis", threads=1, rng=1
            )
            seconds = perf_counter() - start
            reply = samples.energies.tolist(), seconds, seconds
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve_requests()
