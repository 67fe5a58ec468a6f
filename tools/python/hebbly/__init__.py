"""Simulate rate and spiking networks that learn, for many agents at once.

An agent is one independent copy of a model, with its own random numbers, weights and state. Build a
`Model`, pass it to `run`, and read the records of the `Result` as xarray objects. `Simulation` runs
a model a few steps at a time, and `grad` differentiates a run. `Recording` reads experimental data,
which `analyze`, `compare`, `fit` and `fit_network` work on. `compile` prepares a model for many
runs, and `search` optimises its parameters. Invalid input raises `UserError`, a subclass of
`ValueError`.
"""

from hebbly._core import UserError, version
from hebbly.compiled import CompiledModel, MemoryResult, compile
from hebbly.gradients import Gradient, grad, to_jax, to_torch
from hebbly.matching import Comparison, Fit, analyze, compare, fit
from hebbly.model import Model
from hebbly.network_fit import FittedNetwork, fit_network
from hebbly.recording import Recording
from hebbly.result import Result
from hebbly.running import run
from hebbly.searching import Search, search
from hebbly.simulation import Simulation

__version__ = version()
__all__ = [
    "Comparison",
    "CompiledModel",
    "Fit",
    "FittedNetwork",
    "Gradient",
    "MemoryResult",
    "Model",
    "Recording",
    "Result",
    "Search",
    "Simulation",
    "UserError",
    "analyze",
    "compare",
    "compile",
    "fit",
    "fit_network",
    "grad",
    "run",
    "search",
    "to_jax",
    "to_torch",
]
