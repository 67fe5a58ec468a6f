"""Checks and times every form of one peer. It has a process to itself, and so the device too."""

import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from peers import Floats, Form, Simulation
from workloads import HOLD, Case

TOLERANCE = 1e-4
SECONDS = 0.25  # of one timing
Result = TypeVar("Result")


@dataclass(frozen=True)
class Trace:
    """A small run of Hebbly's."""

    weights: Floats
    inputs: Floats
    rates: Floats


def cores() -> int:
    return len(os.sched_getaffinity(0))


def in_own_process(function: Callable[..., Result], *arguments: object) -> Result:
    """What it prints goes to standard error, out of the table."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.dup2, (2, 1)) as pool:
        return pool.submit(function, *arguments).result()


def require_agreement(name: str, form: Form, trace: Trace) -> None:
    simulation = form(trace.weights, trace.inputs)
    simulation.advance(len(trace.inputs))
    error = np.abs(simulation.rates() - trace.rates).max() / np.abs(trace.rates).max()
    if not error <= TOLERANCE:
        raise RuntimeError(f"{name} differs from Hebbly by {error:.1e}")


def seconds_a_step(simulation: Simulation, best: float) -> float:
    def timed(patterns: int) -> float:
        start = time.perf_counter()
        simulation.advance(patterns)
        return (time.perf_counter() - start) / (patterns * HOLD)

    timed(1)
    first = timed(1)
    if first > 2 * best and first * HOLD > SECONDS:
        return first
    patterns = max(1, round(SECONDS / (first * HOLD)))
    if (estimate := timed(max(1, patterns // 8))) > 1.2 * best:
        return estimate
    return statistics.median(timed(patterns) for _ in range(3))


def list_forms(peer: str, case: Case, device: str) -> dict[str, Form]:
    forms: dict[str, Form] = importlib.import_module(f"peers.{peer}").forms(case, device, cores())
    return forms


def draw_weights(case: Case) -> Floats:
    shape = (case.agents, case.units, case.inputs)
    return np.random.default_rng(0).standard_normal(shape, np.float32) / np.float32(shape[2] ** 0.5)


def compile_forms(peer: str, case: Case, device: str, trace: Trace) -> None:
    """Compiles concurrently what `fastest` runs, for a peer that keeps its compiled code."""
    forms, weights = list_forms(peer, case, device).values(), draw_weights(case)
    with ThreadPoolExecutor(4) as pool:
        pool.map(lambda form: form(weights, None).advance(1), forms)
        pool.map(lambda form: require_agreement(peer, form, trace), forms)


def fastest(peer: str, case: Case, device: str, trace: Trace) -> tuple[float, str]:
    """Seconds a step, and the form that took them."""
    forms, weights = list_forms(peer, case, device), draw_weights(case)
    best = (float("inf"), "")
    for name, form in forms.items():
        require_agreement(f"{peer} ({name})", form, trace)
        best = min(best, (seconds_a_step(form(weights, None), best[0]), name))
    return best
