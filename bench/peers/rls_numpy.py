"""The network of compare_rls.py in NumPy, with BLAS updating both matrices in place."""

import time

import numpy as np
from scipy.linalg import blas
from threadpoolctl import threadpool_limits


def time_form(units: int, steps: int, is_symmetric: bool) -> tuple[float, float]:
    """The symmetric form reads and writes only one triangle of the inverse correlation matrix."""
    generator = np.random.default_rng(0)
    weights = generator.standard_normal((units, units), np.float32).T * np.float32(1.5 / units**0.5)
    inverse = np.eye(units, dtype=np.float32, order="F") * np.float32(10 / units)
    u = generator.standard_normal(units, np.float32)
    r = np.zeros(units, np.float32)
    phases = np.arange(units, dtype=np.float32)
    measure = 0.0
    start = time.perf_counter()
    for step in range(steps):
        u += 0.1 * (blas.sgemv(1, weights, r) - u)
        r = np.tanh(u)
        error = 0.8 * np.sin(0.05 * step + phases) - r
        gain = (blas.ssymv if is_symmetric else blas.sgemv)(1, inverse, r)
        scale = 1 / (1 + gain @ r)
        if is_symmetric:
            blas.ssyr(-scale, gain, a=inverse, overwrite_a=True)
        else:
            blas.sger(-scale, gain, gain, a=inverse, overwrite_a=True)
        blas.sger(scale, error, gain, a=weights, overwrite_a=True)
        measure += float(r @ r) / (units * steps)
    return (time.perf_counter() - start) / steps, measure


def simulate(units: int, steps: int, cores: int) -> tuple[float, float]:
    """The seconds a step of the fastest form, and the mean squared rate."""
    timings = []
    for thread_count in {1, cores}:
        with threadpool_limits(thread_count):
            timings += [time_form(units, steps, is_symmetric) for is_symmetric in (False, True)]
    return min(timings)
